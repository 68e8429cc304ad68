/** The matrix product. */

import { range } from '../ir/shape.js';
import { axesOf, broadcast, repeated, withAxes } from './axes.js';
import { contract } from './contraction/contract.js';
import { allocateDestination, type Epilogue } from './contraction/epilogue.js';
import { sliceCount, sumSlices } from './contraction/slices.js';
import { runNest } from './loops/index.js';
import type { Schedule, View } from './schedule.js';
import { derived, isEqual, isLess } from './sizes/arithmetic.js';
import type { Size } from './sizes/tape.js';

export type { Epilogue };

/** A deeper product has so many passes that their running total loses digits. It is summed in slices. */
const MOST_UNSLICED_DEPTH = 2 ** 18;

/**
 * [..., m, k] times [..., k, n], with any strides, in float32, float64 or an integer type. The leading axes
 * broadcast. Gives a row-major view for each result of the epilogue, or the one product if there is none.
 */
export function matMul<U extends Size = number>(
  s: Schedule,
  a: View<U>,
  b: View<U>,
  epilogue?: Epilogue<U>,
): View<U>[] {
  const rank = Math.max(a.dims.length, b.dims.length);
  const sizeAt = ({ dims }: View<U>, axis: number) => dims[axis - rank + dims.length] ?? 1;
  const batch = range(0, rank - 2).map((axis) =>
    sizeAt(b, axis) !== 1 && isEqual(sizeAt(a, axis), 1) ? sizeAt(b, axis) : sizeAt(a, axis),
  );
  const [m, depth] = a.dims.slice(-2);
  const n = sizeAt(b, rank - 1);
  const dims = [...batch, m, n];
  const right = axesOf(broadcast(b, [...batch, depth, n])).toSpliced(batch.length, 0, repeated(m));
  const product = { name: 'matMul', a: broadcast(a, [...batch, m, depth]), b: withAxes(b, right), depthRank: 1 };
  if (!isLess(MOST_UNSLICED_DEPTH, depth)) {
    const destination = allocateDestination(s, a.dtype, dims, undefined, epilogue);
    contract(s, { ...product, destination });
    return [...destination.outputs];
  }
  const slices = derived('slices', (terms) => sliceCount(s, terms), depth);
  const parts = allocateDestination(s, a.dtype, [slices, ...dims]);
  contract(s, { ...product, destination: parts, slices });
  const sums = sumSlices(s, parts.outputs[0]);
  if (!epilogue) return [sums];
  const steps = epilogue.results.map((formula) => ({ formula, isReduced: false, isOutput: true }));
  return runNest(s, { dims, reducedAxes: [], steps }, [sums, ...epilogue.operands], true) as View<U>[];
}
