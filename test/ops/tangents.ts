/** The two checks of `jvp` that every op record gets. */
import { expect } from 'vitest';
import { Model } from '../../src/ir/model.js';
import { Random } from '../../src/ir/random.js';
import { listOf, tensorOf } from '../../src/ir/tensor-tools.js';
import { verify } from '../../src/ir/verify.js';
import { encodeModel, jvp, loadModel } from '../../src/node.js';
import { widen, widenData } from '../../src/train/gradient-check/in-float64.js';
import { randomTensor, run, withGradients } from './harness.js';

const STEP = 1e-6;

const mapValues = (record, change) =>
  Object.fromEntries(Object.entries(record).map(([name, x]) => [name, change(x, name)]));

function directionsFor(feeds, wrt) {
  const random = new Random(3);
  return Object.fromEntries(
    wrt.map((name) => [`${name}.tangent`, randomTensor(random, feeds[name].dims, { type: feeds[name].type })]),
  );
}

/** Element by element, by central differences in float64. */
export async function expectRightTangents({ model, feeds: narrow, of, wrt }) {
  const wide = new Model(widen(model.graph), { outputs: model.outputs.map(({ name }) => ({ name })) });
  const feeds = mapValues(narrow, widenData);
  const directions = directionsFor(feeds, wrt);
  const moved = (distance) =>
    mapValues(feeds, (x, name) => {
      const direction = directions[`${name}.tangent`]?.data;
      return direction
        ? tensorOf(
            x.type,
            x.data.map((element, i) => element + distance * direction[i]),
            x.dims,
          )
        : x;
    });
  const ahead = await run(wide, moved(STEP));
  const behind = await run(wide, moved(-STEP));
  const results = await run(jvp(wide, { of, wrt }), { ...feeds, ...directions });
  for (const name of of) {
    expect(results[`${name}.tangent`].dims).toEqual(ahead[name].dims);
    const high = listOf(ahead[name]);
    const low = listOf(behind[name]);
    const wrong = listOf(results[`${name}.tangent`]).filter((tangent, i) => {
      // An output that does not move may be infinite, as a masked score is.
      const slope = high[i] === low[i] ? 0 : (high[i] - low[i]) / (2 * STEP);
      return !(Math.abs(tangent - slope) <= 1e-5 * Math.max(1, Math.abs(slope)));
    });
    expect(wrong, name).toEqual([]);
  }
}

/** u · Jv = Jᵀu · v. It also holds where an op rounds, and finite differences mean nothing. */
export async function expectTransposedGradient(instance) {
  const { model, feeds, of, wrt } = instance;
  const backward = await withGradients(instance);
  const gradients = await run(backward.model, backward.feeds);
  const directions = directionsFor(feeds, wrt);
  const forward = jvp(model, { of, wrt });
  verify(forward.graph);
  const tangents = await run(await loadModel(encodeModel(forward)), { ...feeds, ...directions });
  const products = (names, left, right) =>
    names.flatMap((name) => {
      const factors = listOf(right[`${name}.tangent`]);
      return listOf(left[`${name}.grad`]).map((x, i) => x * factors[i]);
    });
  const terms = [...products(of, backward.feeds, tangents), ...products(wrt, gradients, directions).map((x) => -x)];
  const total = (list) => list.reduce((sum, x) => sum + x, 0);
  const hasHalves = of.some((name) => /float16/.test(tangents[name].type));
  expect(Math.abs(total(terms))).toBeLessThanOrEqual((hasHalves ? 4e-3 : 1e-5) * (1 + total(terms.map(Math.abs))));
}
