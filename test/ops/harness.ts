/** Turns op records into models and feeds, and compares results. */
import { expect } from 'vitest';
import { isFloat } from '../../src/ir/dtype.js';
import { Random } from '../../src/ir/random.js';
import { elementsOf, tensorOf } from '../../src/ir/tensor-tools.js';
import { tensorType } from '../../src/ir/value-type.js';
import { differentiate, Executor, GraphBuilder, Tensor } from '../../src/node.js';
import type { OpRecord } from './record.js';

/** Far more than a finite difference moves. */
const KINK_MARGIN = 0.05;

export async function run(model, feeds, options = {}) {
  const executor = await Executor.create(model, { backend: 'reference', threads: 1, seed: 0, ...options });
  return executor.run(feeds).finally(() => executor.dispose());
}

export function randomTensor(random, dims, { range: [low, high] = [-2, 2], kinks = [], type = 'float32' } = {}) {
  const draw = () => {
    const x = low + (high - low) * random.uniform();
    return kinks.some((kink) => Math.abs(x - kink) < KINK_MARGIN) ? draw() : x;
  };
  return tensorOf(type, Array.from({ length: dims.reduce((size, dim) => size * dim, 1) }, draw), dims);
}

/**
 * With `symbolic`, each axis of the random floats gets a name of its own, also where its size is 1.
 * Without `ranked`, nothing is known of the first input's shape.
 */
export function instantiate(record: OpRecord, { symbolic = false, ranked = true } = {}) {
  const [b, random] = [new GraphBuilder(), new Random(1)];
  const feeds = {};
  const wrt = [];
  const inputs = record.inputs.map((input, position) => {
    const name = `x${position}`;
    if (input instanceof Tensor) {
      feeds[name] = input;
      return b.input(name, input.type, input.dims);
    }
    feeds[name] = randomTensor(random, input.dims, { range: input.range, kinks: record.kinks });
    wrt.push(name);
    if (!ranked && position === 0) return b.graph.addInput(b.claimName(name), tensorType('float32'));
    const isNamed = symbolic && !record.staticInputs?.includes(position);
    return b.input(name, 'float32', isNamed ? input.dims.map((_, axis) => `${name}_${axis}`) : input.dims);
  });
  const results = [record.build(b, ...inputs)].flat();
  const model = b.build(Object.fromEntries(results.map((value, position) => [`y${position}`, value])));
  const of = model.outputs.filter(({ type }) => isFloat(type)).map(({ name }) => name);
  return { model, feeds, of, wrt, isDifferentiable: of.length > 0 && wrt.length > 0 };
}

/** The gradient model with feeds for it, or the forward model where there is nothing to differentiate. */
export async function withGradients({ model, feeds, of, wrt, isDifferentiable }) {
  if (!isDifferentiable) return { model, feeds };
  const [results, random] = [await run(model, feeds), new Random(2)];
  const seeds = of.map((name) => [
    `${name}.grad`,
    randomTensor(random, results[name].dims, { type: results[name].type }),
  ]);
  return { model: differentiate(model, { of, wrt }), feeds: { ...feeds, ...Object.fromEntries(seeds) } };
}

const TOLERANCES = { float64: 1e-9, float32: 1e-4, float16: 4e-3, bfloat16: 3e-2 };

/** Floats may differ by their type's tolerance, relative to their size or to 1. All else must be equal. */
export function expectClose(got, want, label = 'result') {
  if (!(want instanceof Tensor)) {
    if (want === null) return expect(got, label).toBeNull();
    expect(Object.keys(got).sort(), label).toEqual(Object.keys(want).sort());
    for (const key of Object.keys(want)) expectClose(got[key], want[key], `${label}.${key}`);
    return;
  }
  expect({ type: got.type, dims: got.dims }, label).toEqual({ type: want.type, dims: want.dims });
  const [actual, expected] = [got, want].map((x) => Array.from(elementsOf(x)));
  const tolerance = TOLERANCES[want.type] ?? 0;
  const isClose = (x, y) =>
    x === y || (tolerance > 0 && Number.isFinite(y) && Math.abs(x - y) <= tolerance * Math.max(1, Math.abs(y)));
  expect(
    actual.map((x, i) => (isClose(x, expected[i]) ? expected[i] : x)),
    label,
  ).toEqual(expected);
}
