/** What plans keep and share, and graphs that are unusually deep or wide. */

import { setImmediate } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect, test, vi } from 'vitest';
import { Tracer } from '../../src/backends/compiled/tracer.js';
import { define } from '../../src/ir/definition.js';
import { Op } from '../../src/ir/graph.js';
import { Random } from '../../src/ir/random.js';
import { range } from '../../src/ir/shape.js';
import { differentiate, Executor, encodeModel, GraphBuilder, Tensor, tensor } from '../../src/node.js';
import { InferenceSession } from '../../src/ort/node.js';
import { expectClose, randomTensor, run } from '../ops/harness.js';

const customDefinition = (type, more = {}) =>
  define({ domain: 'test', type, since: [1], inputs: ['x: float32'], outputs: ['y: float32'], ...more });

test.each(['reference', 'wasm'])('a custom random op on a constant draws on each run on %s', async (backend) => {
  let draws = 0;
  class DrawOp extends Op {
    static definition = customDefinition('Draw', { random: true });
    setup = ({ x }) => [x.type];
    evaluate = () => [tensor([draws++])];
  }
  const b = new GraphBuilder();
  const [drawn] = b.append(new DrawOp(), [tensor([0])]);
  const executor = await Executor.create(b.build({ y: b.mul(drawn, 2) }), { backend });
  expect(range(0, 3).map(() => executor.runSync({}).y.data[0])).toEqual([0, 2, 4]);
  expect(executor.fallbacks.map(({ op }) => op)).toEqual(backend === 'reference' ? [] : ['test.Draw']);
});

test('a model of more parts than an engine usually keeps plans is planned once', async () => {
  let plans = 0;
  class CountOp extends Op {
    static definition = customDefinition('Count');
    setup = ({ x }) => [x.type];
    specialize(_b, { x }) {
      plans++;
      return [x];
    }
  }
  const b = new GraphBuilder();
  let [y] = b.append(new CountOp(), [b.input('x', 'float32', [1])]);
  for (const _ of range(0, 260)) y = b.nonZero(y);
  const executor = await Executor.create(b.build({ y }), { backend: 'reference' });
  expect(range(0, 2).map(() => executor.runSync({ x: tensor([2]) }).y.size)).toEqual([0, 0]);
  expect(plans).toBe(1);
});

async function collectGarbage() {
  await setImmediate();
  setFlagsFromString('--expose-gc');
  runInNewContext('gc')();
}

test('traces for shapes that do not come again are let go', async () => {
  const b = new GraphBuilder();
  const y = b.maxPool(b.input('x', 'float32', [1, 1, 'n']), { kernelShape: [1] });
  const executor = await Executor.create(b.build({ y }), { backend: 'wasm' });
  const trace = vi.spyOn(Tracer.prototype, 'trace');
  for (const length of range(1, 1200)) executor.runSync({ x: tensor([[range(0, length)]]) });
  const traces = trace.mock.results.map(({ value }) => new WeakRef(value));
  trace.mockRestore();
  await collectGarbage();
  expect([traces.length, !!traces[0].deref(), !!traces.at(-1).deref()]).toEqual([1199, false, true]);
  executor.dispose();
});

test.each(['wasm', 'native'])(
  'on %s a weight is held once, and comes back for a plan that lays it out anew',
  async (backend) => {
    const random = new Random(0);
    const x = randomTensor(random, [3, 150]);
    const start = async () => {
      const b = new GraphBuilder();
      const w = b.parameter('w', randomTensor(random, [131, 150]));
      const model = b.build({
        y: b.matMul(b.input('x', 'float32', [3, 150]), b.transpose(w)),
        sums: b.reduceSum(w, [1]),
      });
      const file = new WeakRef(model.parameters.get('w').data.buffer);
      return { file, want: await run(model, { x }), executor: await Executor.create(model, { backend }) };
    };
    const { file, want, executor } = await start();
    expectClose((await executor.run({ x }, { outputs: ['y'] })).y, want.y);
    // While V8 optimizes a function in the background, it holds on to what that function has seen.
    const isFreed = () => collectGarbage().then(() => file.deref() === undefined);
    await expect.poll(isFreed, { timeout: 5000 }).toBe(true);
    expectClose(await executor.run({ x }), want);
    executor.dispose();
  },
);

test('custom ops that differ in a field are not merged', async () => {
  class ShiftOp extends Op {
    static definition = customDefinition('Shift');
    constructor(readonly by) {
      super();
    }
    setup({ x }) {
      return [x.type];
    }
    evaluate({ x }) {
      return [tensor(x.toArray().map((value) => value + this.by))];
    }
  }
  const b = new GraphBuilder();
  const x = b.input('x', 'float32', [1]);
  const y = b.concat(
    [1, 2].map((by) => b.append(new ShiftOp(by), [x])[0]),
    { axis: 0 },
  );
  expect((await run(b.build({ y }), { x: tensor([10]) }, { backend: 'wasm' })).y.toArray()).toEqual([11, 12]);
});

test('the gradient of a chain of 6,000 activations is planned and run', async () => {
  const b = new GraphBuilder();
  let y = b.input('x', 'float64', []);
  let [point, slope] = [1, 1];
  for (const _ of range(0, 6000)) [y, point, slope] = [b.sin(y), Math.sin(point), slope * Math.cos(point)];
  const model = differentiate(b.build({ y }), { wrt: ['x'] });
  const results = await run(model, { x: tensor(1, 'float64') });
  expect(results['x.grad'].toArray() / slope).toBeCloseTo(1, 9);
});

test.each([
  ['sum', 3000, [4_498_500, -4_498_500]],
  ['mean', 101, [50, -50]],
  ['min', 101, [0, -100]],
  ['max', 101, [100, 0]],
])('%s takes %i inputs', async (method, count, expected) => {
  const b = new GraphBuilder();
  const y = b[method](range(0, count).map((i) => b.input(`x${i}`, 'float32', [2])));
  const feeds = Object.fromEntries(range(0, count).map((i) => [`x${i}`, tensor([i, -i])]));
  expectClose((await run(b.build({ y }), feeds, { backend: 'wasm', fallback: false })).y, tensor(expected));
});

test('a session of onnxgrad/ort frees each weight that it has packed, and leaves the bytes that it was given', async () => {
  const random = new Random(0);
  const b = new GraphBuilder();
  const w = b.parameter('w', randomTensor(random, [1024, 2048]));
  const model = b.build({ y: b.matMul(b.input('x', 'float32', ['rows', 1024]), w), sums: b.reduceSum(w, [1]) });
  const x = randomTensor(random, [2, 1024]);
  const file = encodeModel(model);
  const { byteLength } = file;
  const session = await InferenceSession.create(file, { executionProviders: ['wasm'] });
  await collectGarbage();
  const before = process.memoryUsage().arrayBuffers;
  await session.run({ x }, ['y']);
  expect(before - process.memoryUsage().arrayBuffers).toBeGreaterThan(byteLength / 2);
  expect(file.byteLength).toBe(byteLength);
  const { sums } = await session.run({ x });
  expectClose({ sums: new Tensor('float32', sums.data, sums.dims) }, { sums: (await run(model, { x })).sums });
  await session.release();
});

test('a large feed is read where it lies, whatever comes after it, and is left as it was', async () => {
  const b = new GraphBuilder();
  const input = b.input('x', 'float32', ['n']);
  const executor = await Executor.create(b.build({ y: b.neg(input), same: b.identity(input) }), { backend: 'native' });
  const whole = Float32Array.from({ length: 2 ** 19 }, (_, i) => i);
  // The ends fall on many places of a page, some of which leave no room to read past them.
  for (let cut = 0; cut < 1100; cut += 50) {
    const x = new Tensor('float32', whole.slice(0, whole.length - cut).subarray(cut % 3), [
      whole.length - cut - (cut % 3),
    ]);
    const { y, same } = await executor.run({ x });
    expect(y.data.every((value, i) => value === -x.data[i] && same.data[i] === i + (cut % 3))).toBe(true);
    expect(same.data.buffer).not.toBe(x.data.buffer);
  }
});

test("large results are the caller's, to keep or to hand on, also where several are views of one value", async () => {
  const b = new GraphBuilder();
  const y = b.neg(b.input('x', 'float32', ['n', 2]));
  const outputs = { y, flat: b.reshape(y, [-1]), turned: b.transpose(y), head: b.slice(y, [0], [-1], [0]) };
  const model = b.build(outputs);
  const executor = await Executor.create(model, { backend: 'native' });
  const feeds = [2 ** 12, 2 ** 17 + 1, 2 ** 17 + 1, 5, 2 ** 12 + 510].map((n, seed) => ({
    x: randomTensor(new Random(seed), [n, 2]),
  }));
  const results = [];
  for (const fed of feeds) results.push(await executor.run(fed));
  for (const [at, result] of results.entries()) {
    expectClose(result, await run(model, feeds[at]));
    const buffers = Object.values(result).map(({ data }) => data.buffer);
    structuredClone(buffers, { transfer: buffers });
    expect(buffers.map(({ byteLength }) => byteLength)).toEqual([0, 0, 0, 0]);
  }
});
