/** Sums of products over any axes of two operands: matrix products, and convolutions with nothing unfolded in memory. */
import type { Scalar } from '../../../ir/scalar.js';
import { range, repeat, sizeOf } from '../../../ir/shape.js';
import { axesOf, broadcast, repeated, withAxes } from '../../../kernels/axes.js';
import { allocateDestination, type Destination, type Epilogue } from '../../../kernels/contraction/epilogue.js';
import type { View } from '../../../kernels/schedule.js';
import { divideUp, roundUp } from '../../../kernels/sizes/arithmetic.js';
import { Loop, over } from '../../../kernels/template/loop.js';
import { layoutsOf, type Readable } from '../../../kernels/template/readable.js';
import { axisOrderOf } from '../../../kernels/views.js';
import type { GpuSchedule } from '../schedule.js';
import { BUSY_GROUPS, runLoop } from './loop-kernel.js';
import { multiplyInTiles, TILE } from './tiles.js';

/** destination[outer] = the sum over depth of a[outer, depth] * b[outer, depth]. */
export interface Contraction {
  /** For profiles. */
  readonly name: string;
  readonly a: Readable;
  readonly b: Readable;
  readonly destination: Destination;
}

/** Below this share of useful products in its tiles, as in a depthwise convolution, a plain loop is faster. */
const LEAST_TILE_USE = 1 / 8;
/** Each part of a cut sum is at least this deep, to pay for the launch that adds the parts. */
const LEAST_PART_DEPTH = 256;

/** A loop that adds up terms over the axes of `dims` that come after the destination's, and runs the epilogue. */
function sumInto(
  s: GpuSchedule,
  name: string,
  dims: readonly number[],
  destination: Destination,
  terms: (loop: Loop) => Scalar,
): void {
  const { operands, results, outputs } = destination;
  const depths = range(outputs[0].dims.length, dims.length);
  const loop = new Loop(name, dims, depths, [...axisOrderOf(outputs[0]), ...depths]);
  loop.isCached = true;
  const sum = loop.reduce('add', terms(loop));
  const read = (view: View) => loop.read(withAxes(view, [...axesOf(view), ...depths.map(() => repeated(1))]));
  for (const [i, value] of results.map(over([sum, ...operands.map(read)])).entries()) loop.write(outputs[i], value);
  runLoop(s, loop);
}

export function contract(s: GpuSchedule, { name, a, b, destination }: Contraction): void {
  const [output] = destination.outputs;
  const outer = axisOrderOf(output).filter((axis) => a.dims[axis] !== 1);
  const moves = (operand: Readable, axis: number) => layoutsOf(operand).some(({ strides }) => strides[axis] !== 0);
  // Columns are the side along which the output lies, so that stores are coalesced.
  const [left, right] = moves(b, outer.at(-1) ?? 0) ? [a, b] : [b, a];
  const axes = {
    batch: outer.filter((axis) => moves(left, axis) && moves(right, axis)),
    rows: outer.filter((axis) => !moves(right, axis)),
    columns: outer.filter((axis) => moves(right, axis) && !moves(left, axis)),
    depth: range(output.dims.length, a.dims.length),
  };
  const [batches, rows, columns, depth] = Object.values(axes).map((list) => sizeOf(list.map((axis) => a.dims[axis])));
  if (sizeOf(output.dims) === 0) return;
  const computed = roundUp(rows, TILE.size) * roundUp(columns, TILE.size) * roundUp(depth, TILE.depth);
  if (a.dtype !== 'float32' || rows * columns * depth <= computed * LEAST_TILE_USE) {
    sumInto(s, name, a.dims, destination, (loop) => loop.read(a).mul(loop.read(b)));
    return;
  }
  const tiles = batches * divideUp(rows, TILE.size) * divideUp(columns, TILE.size);
  const parts = Math.max(1, Math.floor(Math.min(BUSY_GROUPS / tiles, depth / LEAST_PART_DEPTH)));
  const product = { name, left, right, axes, parts };
  if (parts === 1) {
    multiplyInTiles(s, product, destination);
    return;
  }
  const dims = [...output.dims, parts];
  const partial = allocateDestination(s, a.dtype, dims, [output.dims.length, ...axisOrderOf(output)]);
  const [sums] = partial.outputs;
  multiplyInTiles(s, product, { ...partial, outputs: [withAxes(sums, axesOf(sums).slice(0, -1))] });
  sumInto(s, name, dims, destination, (loop) => loop.read(sums));
}

/** [..., m, k] times [..., k, n], with any strides. The leading axes broadcast. */
export function matMul(s: GpuSchedule, a: View, b: View, epilogue?: Epilogue): View[] {
  const rank = Math.max(a.dims.length, b.dims.length);
  const [aDims, bDims] = [a, b].map(({ dims }) => [...repeat(1, rank - dims.length), ...dims]);
  const batch = aDims.slice(0, -2).map((size, axis) => (size === 1 ? bDims[axis] : size));
  const [m, depth] = aDims.slice(-2);
  const n = bDims[rank - 1];
  const destination = allocateDestination(s, a.dtype, [...batch, m, n], undefined, epilogue);
  const left = axesOf(broadcast(a, [...batch, m, depth]));
  const right = axesOf(broadcast(b, [...batch, depth, n]));
  contract(s, {
    name: 'matMul',
    a: withAxes(a, left.toSpliced(-1, 0, repeated(n))),
    b: withAxes(b, [...right.slice(0, -2), repeated(m), ...right.slice(-2).reverse()]),
    destination,
  });
  return [...destination.outputs];
}
