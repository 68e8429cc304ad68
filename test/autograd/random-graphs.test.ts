/** Seeded graphs with broadcasts, shared values, unused outputs, and named dimensions that may turn out to be 1. */
import { expect, test } from 'vitest';
import { Random } from '../../src/ir/random.js';
import { verify } from '../../src/ir/verify.js';
import { checkGradients, differentiate, encodeModel, GraphBuilder, loadModel } from '../../src/node.js';
import { expectClose, randomTensor, run, withGradients } from '../ops/harness.js';

const GRAPHS = Number(process.env.RANDOM_GRAPHS ?? 40);
const STEPS_IN_A_GRAPH = 10;
/** Each axis of each value is this long or 1, so any two values broadcast. */
const SIZE = 3;

/** Each takes values of rank 1 or more, and keeps its result small enough for finite differences. */
const STEPS = [
  (b, x, y) => b.add(x, y),
  (b, x, y) => b.sub(x, y),
  (b, x, y) => b.mul(b.tanh(x), y),
  (b, x, y) => b.div(x, b.add(b.mul(y, y), 1)),
  (b, x, y, z) => b.mean([x, y, z]),
  (b, x, y, z) => b.where(b.greater(z, 0.123), x, y),
  (b, x, y) => b.pow(b.add(b.sigmoid(x), 0.5), b.sin(y)),
  (b, x) => b.gelu(x),
  (b, x) => b.transpose(x),
  (b, x) => b.softmax(x, { axis: 0 }),
  (b, x) => b.reduceMean(x, [-1]),
  (b, x) => b.reduceLogSumExp(x, [0]),
  (b, x, y) => b.expand(x, b.shape(y)),
  (b, x) => b.reshape(b.flatten(x), b.shape(x)),
  (b, x) => b.gather(x, [0, -1, 0], { axis: -1 }),
  (b, x) => b.slice(x, [-1], [-9], [0], [-1]),
  (b, x) => b.split(b.concat([x, b.cos(x), x], { axis: -1 }), { axis: -1, numOutputs: 3 })[1],
  (b, x, y) => b.matMul(b.mul(b.sin(x), [[1, -1, 0.5]]), b.mul(y, [[1], [0.5], [-1]])),
  (b, x, y) => b.recompute(() => b.sin(b.mul(b.cos(x), y))),
];

function randomGraph(seed) {
  const [b, random] = [new GraphBuilder({ seed }), new Random(seed)];
  const pick = (list) => list[random.below(list.length)];
  const sizes = { one: 1, also_one: 1, full: SIZE, also_full: SIZE };
  const feeds = {};
  const values = ['p', 'q', 'r'].map((name) => {
    const shape = Array.from({ length: pick([1, 2, 3]) }, () => pick([1, SIZE, null, ...Object.keys(sizes)]));
    const dims = shape.map((dim) => sizes[dim] ?? dim ?? pick([1, SIZE]));
    feeds[name] = randomTensor(random, dims);
    return b.input(name, 'float32', shape);
  });
  values.push(b.parameter('w', { dims: [SIZE], init: 'normal' }));
  for (let step = 0; step < STEPS_IN_A_GRAPH; step++) {
    values.push(pick(STEPS)(b, pick(values.slice(-3)), pick(values), pick(values)));
  }
  const model = b.build({ last: values.at(-1), other: b.neg(pick(values)), unused: b.add(pick(values), values[3]) });
  return { model, feeds, of: ['last', 'other'], wrt: ['p', 'q', 'r', 'w'], isDifferentiable: true };
}

test.each(Array.from({ length: GRAPHS }, (_, seed) => seed))('random graph %i', async (seed) => {
  const first = randomGraph(seed);
  const { of, wrt } = first;
  const second = await withGradients(first);
  const gradients = wrt.map((name) => `${name}.grad`);
  expect(await checkGradients(first.model, first.feeds, { of, wrt })).toMatchObject({ passed: true });
  expect(await checkGradients(second.model, second.feeds, { of: gradients, wrt })).toMatchObject({ passed: true });

  const want = await run(second.model, second.feeds);
  const recomputing = differentiate(first.model, { of, wrt, recompute: 'auto' });
  verify(recomputing.graph);
  expectClose(await run(recomputing, second.feeds), want);
  expectClose(await run(await loadModel(encodeModel(second.model)), second.feeds), want);
  expectClose(await run(second.model, second.feeds, { backend: 'wasm' }), want);
});
