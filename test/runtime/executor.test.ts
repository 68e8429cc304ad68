import { describe, expect, test } from 'vitest';
import { Random } from '../../src/ir/random.js';
import { differentiate, Executor, GraphBuilder, Tensor, tensor } from '../../src/node.js';
import { randomTensor } from '../ops/harness.js';

function modelOf(make) {
  const b = new GraphBuilder();
  return b.build(make(b));
}

const doubling = modelOf((b) => ({ y: b.mul(b.named('hidden', b.abs(b.input('input', 'float32', ['n', 2]))), 2) }));

describe.each(['reference', 'wasm', 'native'])('on %s', (backend) => {
  const create = (model, options = {}) => Executor.create(model, { backend, ...options });

  test('each input shape gets a plan, and earlier results stay as they were', async () => {
    const executor = await create(doubling);
    const rows = (count) => Array.from({ length: count }, (_, i) => [-i, count]);
    const counts = [1, 500, 0, 3, 1];
    const results = counts.map(
      (count) => executor.runSync({ input: new Tensor('float32', rows(count).flat(), [count, 2]) }).y,
    );
    expect(results.map((y) => y.toArray())).toEqual(
      counts.map((count) => rows(count).map(([a, b]) => [2 * Math.abs(a), 2 * b])),
    );
  });

  test('an inner value is fetched by its name', async () => {
    const { hidden } = await (await create(doubling)).run({ input: tensor([[-1, 2]]) }, { outputs: ['hidden'] });
    expect(hidden.toArray()).toEqual([[1, 2]]);
  });

  test('results share no memory with feeds, weights or each other', async () => {
    const model = modelOf((b) => {
      const [x, w] = [b.input('x', 'float32', [2]), b.parameter('w', tensor([5, 6]))];
      const sum = b.add(x, w);
      return { same: b.identity(x), weight: b.reshape(w, [1, 2]), sum, again: b.identity(sum) };
    });
    const [executor, x] = [await create(model), tensor([1, 2])];
    const first = await executor.run({ x });
    for (const name of ['same', 'weight', 'sum']) first[name].data.fill(0);
    expect([x.toArray(), first.again.toArray()]).toEqual([
      [1, 2],
      [6, 8],
    ]);
    expect((await executor.run({ x })).weight.toArray()).toEqual([[5, 6]]);
  });

  test('an input that decides a shape gets a plan for each of its values', async () => {
    const executor = await create(
      modelOf((b) => ({ y: b.reduceSum(b.input('x', 'float32', [2, 2]), b.abs(b.input('axes', 'int64', [1]))) })),
    );
    const sums = [0n, -1n, 0n].map((axis) =>
      executor
        .runSync({
          x: tensor([
            [1, 2],
            [3, 4],
          ]),
          axes: tensor([axis]),
        })
        .y.toArray(),
    );
    expect(sums).toEqual([[[4, 6]], [[3], [7]], [[4, 6]]]);
  });

  test('work goes on after a shape that depends on the data', async () => {
    const executor = await create(modelOf((b) => ({ y: b.mul(b.nonZero(b.relu(b.input('x', 'float32', [3]))), 10) })));
    expect(executor.runSync({ x: tensor([1, -1, 2]) }).y.toArray()).toEqual([[0n, 20n]]);
    expect(executor.runSync({ x: tensor([0, 1, 0]) }).y.toArray()).toEqual([[10n]]);
    expect(executor.fallbacks.map(({ op }) => op)).toEqual(backend === 'reference' ? [] : ['NonZero']);
  });

  test.each([3n, -4n, 2n ** 32n, -(2n ** 63n)])(
    'the index %s is an error, after which the executor still works',
    async (index) => {
      const make = {
        gather: (b, x, at) => b.gather(x, at),
        gatherElements: (b, x, at) => b.gatherElements(x, at),
        scatterElements: (b, x, at) => b.scatterElements(x, at, [0]),
      };
      for (const build of Object.values(make)) {
        const executor = await create(
          modelOf((b) => ({ y: build(b, b.input('x', 'float32', [3]), b.input('at', 'int64', [1])) })),
        );
        const x = tensor([7, 8, 9]);
        await expect(executor.run({ x, at: tensor([index]) })).rejects.toMatchObject({ code: 'INDEX_OUT_OF_RANGE' });
        expect((await executor.run({ x, at: tensor([-3n]) })).y.data[0]).toBe(build === make.scatterElements ? 0 : 7);
      }
    },
  );

  test('a tensor past the limit is refused before it is allocated', async () => {
    const executor = await create(
      modelOf((b) => ({ y: b.expand(b.input('x', 'float32', []), b.input('shape', 'int64', [2])) })),
    );
    await expect(executor.run({ x: tensor(1), shape: tensor([2n ** 20n, 2n ** 20n]) })).rejects.toMatchObject({
      code: 'LIMIT_EXCEEDED',
    });
  });

  test('a seed decides what is drawn, and each run draws anew', async () => {
    const model = modelOf((b) => ({ y: b.randomUniformLike(b.input('x', 'float32', [3, 5])) }));
    const x = randomTensor(new Random(0), [3, 5]);
    const [executor, twin] = [
      await create(model, { seed: 4 }),
      await Executor.create(model, { backend: 'reference', seed: 4 }),
    ];
    const [first, second] = [executor.runSync({ x }).y, executor.runSync({ x }).y];
    expect([twin.runSync({ x }).y, twin.runSync({ x }).y]).toEqual([first, second]);
    expect(new Set([...first.data, ...second.data]).size).toBe(30);
  });
});

test('long runs on native leave the event loop free, and may overlap with their feeds reused', async () => {
  const size = 1152;
  const model = modelOf((b) => {
    const x = b.input('x', 'float32', [size, size]);
    return { y: b.matMul(x, x), same: b.identity(x), places: b.nonZero(b.reduceSum(x)) };
  });
  // What counts as long grows with the threads.
  const executor = await Executor.create(model, { backend: 'native', threads: 1 });
  const x = new Tensor('float32', new Float32Array(size * size), [size, size]);
  const runs = [1, 2, 3].map((value) => {
    x.data.fill(value);
    return executor.run({ x });
  });
  x.data.fill(0);
  expect(() => executor.runSync({ x })).toThrow(/under way/);
  executor.dispose();
  const results = await Promise.all(runs);
  expect(results.map(({ y, same }) => [y.data.at(-1), same.data.at(-1)])).toEqual(
    [1, 2, 3].map((value) => [size * value ** 2, value]),
  );
  await expect(executor.run({ x })).rejects.toMatchObject({ code: 'DISPOSED' });
});

test.each([
  ['missing', {}, /"input", float32\[n, 2\], was not fed/],
  ['misspelt', { Input: tensor([[1, 2]]) }, /no input "Input"\. Choose from "input"/],
  ['mistyped', { input: tensor([[1n, 2n]]) }, /takes float32\[n, 2\], but was fed int64\[1, 2\]/],
  ['misshapen', { input: tensor([1, 2]) }, /but was fed float32\[2\]/],
  ['bare', { input: new Float32Array(2) }, /needs type, data and dims/],
  ['short', { input: { type: 'float32', data: new Float32Array(1), dims: [1, 2] } }, /needs data of length 2, not 1/],
])('a %s feed is a coded error', async (_kind, feeds, message) => {
  const executor = await Executor.create(doubling, { backend: 'reference' });
  await expect(executor.run(feeds)).rejects.toMatchObject({
    code: 'INVALID_FEED',
    message: expect.stringMatching(message),
  });
});

test('a gradient model refuses one name as both 1 and more, which would broadcast in silence', async () => {
  const model = modelOf((b) => ({
    y: b.reduceSum(b.add(b.input('a', 'float32', ['n']), b.input('b', 'float32', ['n'])), { keepdims: false }),
  }));
  const executor = await Executor.create(differentiate(model, { of: ['y'], wrt: ['a'] }), { backend: 'reference' });
  await expect(executor.run({ a: tensor([1]), b: tensor([1, 2]) })).rejects.toThrow(/"n" is 1 in "a", but 2 in "b"/);
});

test('without fallback, an op that has no kernel is an error that names its node', async () => {
  const model = modelOf((b) => ({ y: b.nonZero(b.input('x', 'float32', [2]), { name: 'places' }) }));
  const executor = await Executor.create(model, { backend: 'wasm', fallback: false });
  await expect(executor.run({ x: tensor([1, 2]) })).rejects.toMatchObject({
    code: 'NO_KERNEL',
    message: expect.stringContaining('"places"'),
  });
});

test.each([{ backend: 'cuda' }, { threads: 0 }, { disable: ['fusing'] }, { seed: Number.NaN }])(
  'the option %j is refused',
  async (options) => {
    await expect(Executor.create(doubling, options)).rejects.toMatchObject({ code: 'INVALID_ARGUMENT' });
  },
);

test('a chain of 100,000 nodes is planned and run', async () => {
  const model = modelOf((b) => {
    let y = b.input('x', 'float32', [2]);
    for (let i = 0; i < 100_000; i++) y = b.add(y, 1);
    return { y };
  });
  const executor = await Executor.create(model, { backend: 'wasm' });
  expect(executor.runSync({ x: tensor([0, 1]) }).y.toArray()).toEqual([100_000, 100_001]);
});
