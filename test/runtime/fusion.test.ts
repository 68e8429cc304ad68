/** Seeded graphs of views, elementwise ops, reductions, products and pools, at sizes around vector and tile edges. */
import { expect, test } from 'vitest';
import { sharedHost } from '../../src/backends/native/host.js';
import { Random } from '../../src/ir/random.js';
import { differentiate, Executor, GraphBuilder } from '../../src/node.js';
import { OPTIMIZATIONS } from '../../src/passes/optimize.js';
import { expectClose, randomTensor, run } from '../ops/harness.js';

const GRAPHS = Number(process.env.RANDOM_GRAPHS ?? 120);
const TARGETS = (await sharedHost()).targets;
const STEPS_IN_A_GRAPH = 8;
const MOST_ELEMENTS = 30_000;
const SIZES = [1, 1, 2, 3, 4, 7, 8, 9, 17, 33, 300, 4100];

function randomGraph(seed) {
  const [b, random] = [new GraphBuilder({ seed }), new Random(seed)];
  const pick = (list) => list[random.below(list.length)];
  const axesOf = (x) => x.dims.map((_, axis) => axis);
  const someAxes = (x) => axesOf(x).filter(() => random.below(2));
  const shuffled = (list) =>
    list
      .map((item) => [random.uniform(), item])
      .sort(([a], [b]) => a - b)
      .map(([, item]) => item);
  const feeds = {};
  const input = (dims) => {
    const name = `x${Object.keys(feeds).length}`;
    feeds[name] = randomTensor(random, dims);
    return b.input(name, 'float32', dims);
  };
  /** A weight or an input that broadcasts to `x`, and may lie transposed in memory. */
  const partner = (x) => {
    const dims = x.dims.map((size) => pick([size, size, 1])).slice(pick([0, 0, 1]));
    if (random.below(3) === 0) return b.constant(randomTensor(random, dims));
    return random.below(3) === 0 ? b.transpose(input(dims.toReversed())) : input(dims);
  };
  const steps = [
    (x) => b.add(x, partner(x)),
    (x) => b.mul(b.tanh(x), partner(x)),
    (x) => b.mul(b.mul(x, b.add(b.erf(b.div(x, Math.SQRT2)), 1)), 0.5),
    (x) => b.transpose(x, { perm: shuffled(axesOf(x)) }),
    (x) => b.softmax(x, { axis: pick(axesOf(x)) }),
    (x) => b.sub(x, b.reduceMean(x, someAxes(x))),
    (x) => b.div(x, b.sqrt(b.add(b.reduceMean(b.mul(x, x), [-1]), 1))),
    (x) => b.reduceMean(b.sin(x), someAxes(x)),
    (x) => b.add(x, b.reduceLogSumExp(x, someAxes(x))),
    (x) => b.slice(x, [-1], [-9999], [pick(axesOf(x))], [pick([-1, -2])]),
    (x) => b.concat([x, b.cos(x)], { axis: pick(axesOf(x)) }),
    (x) => b.pad(x, [...x.dims.map(() => pick([0, 1])), ...x.dims.map(() => 0)], 0.5),
    (x) => b.gather(x, [0, -1, 0], { axis: pick(axesOf(x)) }),
    (x) => b.reshape(x, shuffled(x.dims)),
    (x) => b.matMul(x, b.div(b.transpose(input([pick([1, 5, 18]), x.dims.at(-1)])), x.dims.at(-1))),
    (x) => (x.rank < 3 ? x : b.averagePool(x, { kernelShape: x.dims.slice(2).map(() => 2), autoPad: 'SAME_UPPER' })),
  ];
  let dims = [];
  do dims = Array.from({ length: pick([1, 2, 3, 4, 5]) }, () => pick(SIZES));
  while (dims.reduce((size, dim) => size * dim) > MOST_ELEMENTS || (dims.length > 4 && dims.includes(4100)));
  const values = [input(dims)];
  while (values.length <= STEPS_IN_A_GRAPH) {
    const made = pick(steps)(pick(values.slice(-2)));
    if (made.dims.reduce((size, dim) => size * dim) <= 4 * MOST_ELEMENTS) values.push(made);
  }
  const last = values.at(-1);
  const model = b.build({
    loss: b.reduceMean(b.sin(last), { keepdims: false }),
    last: b.identity(last),
    other: b.neg(pick(values)),
  });
  return { model: differentiate(model, { of: ['loss'], wrt: Object.keys(feeds) }), feeds };
}

test.each(Array.from({ length: GRAPHS }, (_, seed) => seed))('graph %i agrees with the reference', async (seed) => {
  const { model, feeds } = randomGraph(seed);
  const want = await run(model, feeds, { disable: OPTIMIZATIONS });
  const compiled = { backend: 'wasm', fallback: false, threads: 1 + (seed % 2) };
  expectClose(await run(model, feeds, compiled), want);
  expectClose(await run(model, feeds, { ...compiled, disable: [OPTIMIZATIONS[seed % OPTIMIZATIONS.length]] }), want);
  const target = TARGETS[seed % TARGETS.length];
  expectClose(await run(model, feeds, { ...compiled, backend: 'native', target }), want);
});

test.each([
  { kernelShape: [2, 2], strides: [2, 2] },
  { kernelShape: [3, 3], strides: [2, 2], pads: [1, 1, 1, 1] },
  { kernelShape: [2, 3], strides: [2, 2], ceilMode: true },
  { kernelShape: [4, 3], dilations: [1, 2], pads: [2, 1, 0, 1] },
])('a max pool %j after Relu gives ties to the first, as the reference does', async (attributes) => {
  const b = new GraphBuilder();
  const y = b.maxPool(b.relu(b.round(b.input('x', 'float32', [2, 11, 6, 8]))), attributes);
  const before = b.build({ y: b.maxPool(b.relu(b.input('z', 'float32', [2, 11, 6, 8])), attributes), rounded: y });
  const model = differentiate(before, { of: ['y'], wrt: ['z'] });
  const random = new Random(3);
  const z = randomTensor(random, [2, 11, 6, 8]);
  z.data.set(z.data.map(Math.round));
  const feeds = { x: z, z, 'y.grad': randomTensor(random, y.dims) };
  for (const backend of ['wasm', 'native']) expectClose(await run(model, feeds, { backend }), await run(model, feeds));
});

test.each([[[0, 3]], [[3, 0]], [[2, 0, 5]]])('reductions of the empty shape %j give neutral elements', async (dims) => {
  const b = new GraphBuilder();
  const x = b.input('x', 'float32', dims);
  const model = b.build({
    sum: b.reduceSum(x, [0]),
    max: b.reduceMax(x, [1]),
    all: b.reduceProd(x),
    soft: b.softmax(x),
  });
  const feeds = { x: randomTensor(new Random(0), dims) };
  expectClose(await run(model, feeds, { backend: 'wasm' }), await run(model, feeds));
});

test('a long sum keeps its digits, also in float16', async () => {
  const b = new GraphBuilder();
  const x = b.input('x', 'float32', [3_000_000]);
  const mean = b.reduceMean(b.cast(b.reshape(x, [-1, 2]), { to: 'float16' }), [0]);
  const feeds = { x: randomTensor(new Random(0), [3_000_000], { range: [1, 2] }) };
  const model = b.build({ sum: b.reduceSum(x), mean });
  expectClose(await run(model, feeds, { backend: 'wasm' }), await run(model, feeds));
});

test('softmax, and a product with its bias and activation, are one kernel each', async () => {
  const b = new GraphBuilder();
  const product = b.matMul(b.input('x', 'float32', [5, 8]), b.parameter('w', { dims: [8, 9], init: 'he' }));
  const y = b.softmax(b.relu(b.add(product, b.parameter('bias', { dims: [9], init: 'ones' }))));
  const executor = await Executor.create(b.build({ y }), { backend: 'wasm' });
  const { kernels } = await executor.profile({ x: randomTensor(new Random(0), [5, 8]) });
  expect(kernels.map(({ kernel, nodes }) => [kernel, nodes])).toEqual([
    ['matMul', ['MatMul_0', 'Add_0', 'Relu_0']],
    ['reduce', ['Softmax_0']],
  ]);
});

test('the least and the greatest of one value are found in one pass', async () => {
  const b = new GraphBuilder();
  const input = b.input('x', 'float32', [7, 33]);
  const reduced = { least: b.reduceMin(input, [1]), greatest: b.reduceMax(input, [1]), down: b.reduceMax(input, [0]) };
  const model = b.build(reduced);
  const executor = await Executor.create(model, { backend: 'wasm' });
  const x = randomTensor(new Random(0), [7, 33]);
  expectClose(await executor.run({ x }), await run(model, { x }));
  const { kernels } = await executor.profile({ x });
  expect(kernels[0].nodes).toEqual(['ReduceMin_0', 'ReduceMax_0']);
});
