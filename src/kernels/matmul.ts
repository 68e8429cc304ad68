/** The matrix product. */
import { axesOf, broadcast, range, repeated, withAxes } from './contraction/axes.js';
import { contract } from './contraction/contract.js';
import { allocateDestination, type Epilogue } from './contraction/epilogue.js';
import type { Schedule, View } from './schedule.js';

export type { Epilogue };

/**
 * [..., m, k] times [..., k, n], with any strides, in float32, float64 or an integer type. The leading axes
 * broadcast. Gives a row-major view for each result of the epilogue, or the one product if there is none.
 */
export function matMul(s: Schedule, a: View, b: View, epilogue?: Epilogue): View[] {
  const rank = Math.max(a.dims.length, b.dims.length);
  const sizeAt = ({ dims }: View, axis: number) => dims[axis - rank + dims.length] ?? 1;
  const batch = range(rank - 2).map((axis) => (sizeAt(a, axis) === 1 ? sizeAt(b, axis) : sizeAt(a, axis)));
  const [[m, depth], n] = [a.dims.slice(-2), sizeAt(b, rank - 1)];
  const destination = allocateDestination(s, a.dtype, [...batch, m, n], undefined, epilogue);
  const right = axesOf(broadcast(b, [...batch, depth, n])).toSpliced(batch.length, 0, repeated(m));
  contract(s, {
    name: 'matMul',
    a: broadcast(a, [...batch, m, depth]),
    b: withAxes(b, right),
    depthRank: 1,
    destination,
  });
  return [...destination.outputs];
}
