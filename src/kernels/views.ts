/** Layouts: what can be done to a view without touching its memory. */
import { DTYPES, type DType } from '../ir/dtype.js';
import { type Dims, range, sizeOf, stridesOf } from '../ir/shape.js';
import { axesOf, merged, withAxes } from './contraction/axes.js';
import type { View } from './schedule.js';

export const permuted = (view: View, order: readonly number[]): View => {
  const axes = axesOf(view);
  return withAxes(
    view,
    order.map((axis) => axes[axis]),
  );
};

/** The strides of dense memory whose axes lie in `order`, from outermost to innermost. */
export function stridesIn(dims: Dims, order: readonly number[] = range(0, dims.length)): number[] {
  const strides = stridesOf(order.map((axis) => dims[axis]));
  return dims.map((_, axis) => strides[order.indexOf(axis)]);
}

export function isDense(view: View, order?: readonly number[]): boolean {
  const strides = stridesIn(view.dims, order);
  return view.dims.includes(0) || view.dims.every((size, axis) => size === 1 || view.strides[axis] === strides[axis]);
}

/** The order of a view's axes in memory. Axes that say nothing of it, as they do not move, keep their places. */
export function axisOrderOf({ dims, strides }: View): number[] {
  const moves = (axis: number) => dims[axis] > 1 && strides[axis] !== 0;
  const axes = range(0, dims.length);
  const sorted = axes.filter(moves).sort((a, b) => Math.abs(strides[b]) - Math.abs(strides[a]));
  return axes.map((axis) => (moves(axis) ? (sorted.shift() as number) : axis));
}

/** The same elements in the same order under other dims, if strides can say so. */
export function reshapedView(view: View, dims: Dims): View | undefined {
  if (isDense(view)) return { ...view, dims, strides: stridesOf(dims) };
  const runs = merged(axesOf(view));
  const strides = dims.map(() => 0);
  let run = { size: 1, stride: 1 };
  for (let axis = dims.length - 1; axis >= 0; axis--) {
    if (run.size === 1 && dims[axis] > 1) run = runs.pop() as typeof run;
    if (run.size % dims[axis] !== 0) return undefined;
    strides[axis] = run.stride;
    run = { size: run.size / dims[axis], stride: run.stride * dims[axis] };
  }
  return { ...view, dims, strides };
}

/** The part of a view from `start` on, `length` long, along one axis. */
export const narrowed = (view: View, axis: number, start: number, length: number): View => ({
  ...view,
  offset: view.offset + start * view.strides[axis],
  dims: view.dims.with(axis, length),
});

/** Whether the view repeats elements, as a broadcast does. */
export const repeats = ({ dims, strides }: View): boolean => dims.some((size, axis) => size > 1 && strides[axis] === 0);

export const isEmpty = (view: View): boolean => sizeOf(view.dims) === 0;

const BITS_TYPES: Readonly<Record<number, DType>> = { 8: 'uint8', 16: 'uint16', 32: 'uint32', 64: 'uint64' };

/** For work that only moves elements: one kernel then serves all types of a width, and NaNs keep their bits. */
export const asBits = (view: View): View => ({ ...view, dtype: BITS_TYPES[DTYPES[view.dtype].bits] });
