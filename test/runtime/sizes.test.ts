/** One plan for all sizes. */
import { expect, test, vi } from 'vitest';
import { CpuBackend } from '../../src/backends/cpu/backend.js';
import { Random } from '../../src/ir/random.js';
import { range } from '../../src/ir/shape.js';
import { crossEntropy, differentiate, Executor, GraphBuilder, layers, Trainer, tensor } from '../../src/node.js';
import { expectClose, randomTensor } from '../ops/harness.js';

const GRAPHS = Number(process.env.RANDOM_GRAPHS ?? 60);
const NATIVE_GRAPHS = Math.ceil(GRAPHS / 30);
const STEPS_IN_A_GRAPH = 6;
const RUNS = 7;
const SIZES = [0, 1, 1, 2, 3, 5, 8, 17];

/** Every value has rank 3. Its sizes are open, or follow from open ones, or from the data. */
function randomGraph(random) {
  const b = new GraphBuilder();
  const pick = (list) => list[random.below(list.length)];
  const axis = () => random.below(3);
  const lengthOf = (x, along) => b.gather(b.shape(x), along);
  const positions = (x, along) => b.range(0, lengthOf(x, along), 1);
  const swapped = (x) => b.transpose(x, { perm: [0, 2, 1] });
  const steps = [
    (x) => b.mul(b.tanh(x), b.cos(x)),
    (x) =>
      b.transpose(x, {
        perm: pick([
          [2, 0, 1],
          [1, 0, 2],
          [0, 2, 1],
        ]),
      }),
    (x) => b.softmax(x, { axis: axis() }),
    (x) => b.add(x, b.tanh(b.reduceSum(x, [axis()]))),
    (x) => b.slice(x, [pick([1, -2])], [9999], [axis()], [pick([1, 2])]),
    (x) => b.slice(x, [0], b.unsqueeze(b.div(lengthOf(x, axis()), 2), [0]), [axis()]),
    (x) => b.concat([x, b.sin(x)], { axis: axis() }),
    (x) => b.pad(x, [0, 1, 0, 0, 0, 2], 0.5),
    (x) => b.reshape(x, b.gather(b.shape(x), [1, 0, 2]), { allowzero: true }),
    (x) => b.tanh(b.matMul(x, swapped(x))),
    (x) => b.add(x, b.mul(b.cast(positions(x, 2), { to: 'float32' }), 0.1)),
    (x) => b.where(b.less(positions(x, 2), b.unsqueeze(positions(x, 1), [1])), 0, x),
    (x) => b.div(x, b.cast(b.add(b.size(x), 1), { to: 'float32' })),
    (x) => b.compress(x, b.equal(b.mod(positions(x, 1), 3), 0), { axis: 1 }),
    (x) => {
      const plan = {
        inputs: [x],
        carried: [b.reduceSum(b.sin(x), [0], { keepdims: false })],
        reverse: pick([true, false]),
      };
      return b.scan(plan, (inner, [state], [row]) => {
        const next = inner.tanh(inner.add(state, row));
        return { carried: [next], outputs: [inner.mul(next, state)] };
      }).outputs[0];
    },
  ];
  const values = [b.add(b.input('x', 'float32', ['a', 'b', 'c']), b.input('bias', 'float32', ['c']))];
  while (values.length <= STEPS_IN_A_GRAPH) values.push(pick(steps)(pick(values.slice(-2))));
  const last = values.at(-1);
  const model = b.build({ loss: b.reduceSum(b.sin(last), { keepdims: false }), last: b.identity(last) });
  return differentiate(model, { of: ['loss'], wrt: ['x', 'bias'] });
}

test.each(range(0, GRAPHS))('graph %i agrees with the reference as its sizes change', async (seed) => {
  const random = new Random(seed);
  const model = randomGraph(random);
  const backends = ['reference', 'wasm', ...(seed < NATIVE_GRAPHS ? ['native'] : [])];
  const [plain, ...compiled] = await Promise.all(
    backends.map((backend) => Executor.create(model, { backend, threads: 1 })),
  );
  for (const _ of range(0, RUNS)) {
    const dims = range(0, 3).map(() => SIZES[random.below(SIZES.length)]);
    const feeds = { x: randomTensor(random, dims), bias: randomTensor(random, dims.slice(2)) };
    const want = await plain.run(feeds);
    for (const executor of compiled) expectClose(await executor.run(feeds), want, `${executor.backend} ${dims}`);
  }
  for (const executor of [plain, ...compiled]) executor.dispose();
});

/** How many segments are planned during some work. */
async function segmentsPlanned(work) {
  const compile = vi.spyOn(CpuBackend.prototype, 'compile');
  try {
    await work();
    return compile.mock.calls.length;
  } finally {
    compile.mockRestore();
  }
}

test('attention with a causal mask is planned once for all batch sizes and lengths', async () => {
  const b = new GraphBuilder();
  const y = layers.attention(b, 'attention', b.input('x', 'float32', ['batch', 'time', 8]), { heads: 2, causal: true });
  const executor = await Executor.create(b.build({ y }), { backend: 'wasm', fallback: false });
  const planned = await segmentsPlanned(async () => {
    for (const time of range(1, 12)) await executor.run({ x: randomTensor(new Random(0), [1 + (time % 3), time, 8]) });
  });
  expect(planned).toBe(1);
});

test('training an LSTM plans nothing for a new length', async () => {
  const b = new GraphBuilder();
  const { last } = layers.lstm(b, 'memory', b.input('x', 'float32', ['batch', 'time', 3]), { units: 4 });
  const model = b.build({ logits: layers.dense(b, 'head', last, { units: 2 }) });
  const create = (backend) => Trainer.create(model, { loss: crossEntropy(), backend, fallback: false });
  const [plain, compiled] = [await create('reference'), await create('wasm')];
  const step = async (time) => {
    const batch = { x: randomTensor(new Random(time), [2, time, 3]), label: tensor([0, 1], 'int64') };
    expect((await compiled.step(batch)).loss).toBeCloseTo((await plain.step(batch)).loss, 5);
  };
  await step(3);
  const planned = await segmentsPlanned(async () => {
    for (const time of [1, 9, 4, 20]) await step(time);
  });
  expect(planned).toBe(0);
});

test('what follows a count that depends on data, and each branch on a flag, is planned once', async () => {
  const b = new GraphBuilder();
  const x = b.input('x', 'float32', [6]);
  const kept = b.exp(b.compress(x, b.greater(b.neg(x), 0)));
  const [y] = b.if(
    b.input('flag', 'bool', []),
    (inner) => [inner.neg(kept)],
    (inner) => [inner.concat([kept, kept], { axis: 0 })],
  );
  const executor = await Executor.create(b.build({ y }), { backend: 'wasm' });
  const sizeFor = async (count, flag) =>
    (await executor.run({ x: tensor(range(0, 6).map((i) => i - count + 0.5)), flag: tensor(flag) })).y.size;
  expect([await sizeFor(2, true), await sizeFor(2, false)]).toEqual([2, 4]);
  const planned = await segmentsPlanned(async () => {
    for (const count of range(0, 7))
      expect([await sizeFor(count, true), await sizeFor(count, false)]).toEqual([count, 2 * count]);
  });
  expect(planned).toBe(0);
});

test('sizes that do not fit are refused by node and shape, after a run that fitted', async () => {
  const b = new GraphBuilder();
  const y = b.matMul(b.input('a', 'float32', ['m', 'k']), b.input('b', 'float32', ['j', 'n']), { name: 'product' });
  const executor = await Executor.create(b.build({ y }), { backend: 'wasm' });
  const feeds = (k, j) => ({ a: randomTensor(new Random(0), [2, k]), b: randomTensor(new Random(1), [j, 3]) });
  await executor.run(feeds(4, 4));
  await expect(executor.run(feeds(4, 5))).rejects.toThrow(
    /MatMul "product".*\[2, 4\].*\[5, 3\].*4 and 5 must be equal/s,
  );
  expect((await executor.run(feeds(5, 5))).y.dims).toEqual([2, 3]);
});

test('a result past the limit is refused, also from a node that fits all sizes', async () => {
  const b = new GraphBuilder();
  const table = b.constant(randomTensor(new Random(0), [2, 2 ** 16]));
  const y = b.reduceMax(b.gather(table, b.input('rows', 'int32', ['n'])));
  const executor = await Executor.create(b.build({ y }), { backend: 'wasm' });
  const runOn = (count) => executor.run({ rows: tensor(new Int32Array(count), 'int32') });
  await runOn(3);
  await expect(runOn(2 ** 17)).rejects.toThrow(expect.objectContaining({ code: 'LIMIT_EXCEEDED' }));
});
