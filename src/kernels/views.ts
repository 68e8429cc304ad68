/** Layouts: what can be done to a view without touching its memory. */
import { DTYPES, type DType } from '../ir/dtype.js';
import { range } from '../ir/shape.js';
import { axesOf, merged, withAxes } from './axes.js';
import type { OpenView, View } from './schedule.js';
import { derived, divideUp, isEqual, isLess, magnitudeOf, pinned, plus, productOf, times } from './sizes/arithmetic.js';
import type { Size } from './sizes/tape.js';

export function permuted<U extends Size = number>(view: View<U>, order: readonly number[]): View<U> {
  const axes = axesOf(view);
  return withAxes(
    view,
    order.map((axis) => axes[axis]),
  );
}

/** The strides of dense memory whose axes lie in `order`, from outermost to innermost. */
export function stridesIn<U extends Size = number>(
  dims: readonly Size<U>[],
  order: readonly number[] = range(0, dims.length),
): Size<U>[] {
  const strides = dims.map((): Size<U> => 1);
  for (let at = order.length - 2; at >= 0; at--)
    strides[order[at]] = times(strides[order[at + 1]], dims[order[at + 1]]);
  return strides;
}

/** How many elements come before an axis, lie along it, and come after it. */
export function sizesAround(dims: readonly Size[], axis: number): [outer: Size, length: Size, inner: Size] {
  return [productOf(dims.slice(0, axis)), dims[axis], productOf(dims.slice(axis + 1))];
}

export const isEmpty = ({ dims }: Pick<OpenView, 'dims'>): boolean => dims.some((size) => isEqual(size, 0));

export function isDense(view: Pick<OpenView, 'dims' | 'strides'>, order?: readonly number[]): boolean {
  const dense = stridesIn(view.dims, order);
  const liesRight = (stride: Size, axis: number) =>
    stride === dense[axis] || isEqual(view.dims[axis], 1) || isEqual(stride, dense[axis]);
  return view.strides.every(liesRight) || isEmpty(view);
}

/** The order of a view's axes in memory. Axes that say nothing of it, as they do not move, keep their places. */
export function axisOrderOf({ dims, strides }: OpenView): number[] {
  const moves = (axis: number) => isLess(1, dims[axis]) && !isEqual(strides[axis], 0);
  const isOutside = (a: number, b: number) => isLess(magnitudeOf(strides[b]), magnitudeOf(strides[a]));
  const axes = range(0, dims.length);
  const sorted = axes.filter(moves).sort((a, b) => (isOutside(a, b) ? -1 : Number(isOutside(b, a))));
  return axes.map((axis) => (moves(axis) ? (sorted.shift() as number) : axis));
}

/** The same elements in the same order under other dims, if strides can say so. */
export function reshapedView<U extends Size = number>(view: View<U>, dims: readonly Size<U>[]): View<U> | undefined {
  if (isDense(view)) return { ...view, dims, strides: stridesIn(dims) };
  const runs = merged(axesOf(view));
  const strides = dims.map((): Size<U> => 0);
  let run: (typeof runs)[number] = { size: 1, stride: 1 };
  for (let axis = dims.length - 1; axis >= 0; axis--) {
    const size = dims[axis];
    if (isEqual(run.size, 1) && isLess(1, size)) run = runs.pop() as typeof run;
    const isLast = isEqual(run.size, size);
    if (
      !isLast &&
      !isEqual(
        derived('%', (a, b) => a % b, run.size, size),
        0,
      )
    )
      return undefined;
    strides[axis] = run.stride;
    run = { size: isLast ? 1 : divideUp(run.size, size), stride: times(run.stride, size) };
  }
  return { ...view, dims, strides };
}

/** The part of a view from `start` on, `length` long, along one axis. */
export function narrowed<U extends Size = number>(
  view: View<U>,
  axis: number,
  start: Size<U>,
  length: Size<U>,
): View<U> {
  return { ...view, offset: plus(view.offset, times(start, view.strides[axis])), dims: view.dims.with(axis, length) };
}

/** Whether the view repeats elements, as a broadcast does. */
export const repeats = ({ dims, strides }: OpenView): boolean =>
  dims.some((size, axis) => isEqual(strides[axis], 0) && isLess(1, size));

/** How an operand moves from column to column. */
export type ColumnLayout = 'contiguous' | 'repeated' | 'strided';

export function columnLayout(stride: Size): ColumnLayout {
  if (isEqual(stride, 0)) return 'repeated';
  return isEqual(stride, 1) ? 'contiguous' : 'strided';
}

/** For a recipe that computes with plain numbers, and so serves these sizes only. */
export const pinnedView = (view: OpenView): View => ({
  ...view,
  offset: pinned(view.offset),
  dims: view.dims.map(pinned),
  strides: view.strides.map(pinned),
});

const BITS_TYPES: Readonly<Record<number, DType>> = { 8: 'uint8', 16: 'uint16', 32: 'uint32', 64: 'uint64' };

/** For work that only moves elements: one kernel then serves all types of a width, and NaNs keep their bits. */
export const asBits = <U extends Size = number>(view: View<U>): View<U> => ({
  ...view,
  dtype: BITS_TYPES[DTYPES[view.dtype].bits],
});
