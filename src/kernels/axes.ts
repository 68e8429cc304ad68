/** Views as lists of axes, which recipes cut and join to say what is multiplied with what. */
import type { View } from './schedule.js';
import { isEqual, plus, productOf, times } from './sizes/arithmetic.js';
import type { Size } from './sizes/tape.js';

export interface Axis<U extends Size = number> {
  readonly size: Size<U>;
  readonly stride: Size<U>;
}

export type OpenAxis = Axis<Size>;

export const axesOf = <U extends Size = number>({ dims, strides }: View<U>): Axis<U>[] =>
  dims.map((size, axis) => ({ size, stride: strides[axis] }));

/** The same memory under other axes, from `shift` elements further on. */
export function withAxes<U extends Size = number>(
  view: View<U>,
  axes: readonly Axis<U>[],
  shift: Size<U> = 0,
): View<U> {
  const dims = axes.map(({ size }) => size);
  const strides = axes.map(({ stride }) => stride);
  return { buffer: view.buffer, dtype: view.dtype, offset: plus(view.offset, shift), dims, strides };
}

/** An axis along which nothing changes. */
export const repeated = <U extends Size = number>(size: Size<U>): Axis<U> => ({ size, stride: 0 });

/** An axis as `count` equal parts, and the positions within a part. */
export function divided({ size, stride }: Axis, count: number): [Axis, Axis] {
  return [
    { size: count, stride: (size / count) * stride },
    { size: size / count, stride },
  ];
}

/** `size` positions of one axis of a view: every `step`th, from `first`. */
export function along<U extends Size = number>(
  view: View<U>,
  axis: number,
  first: Size<U>,
  size: Size<U>,
  step: Size<U> = 1,
): View<U> {
  const stride = view.strides[axis];
  return withAxes(view, axesOf(view).with(axis, { size, stride: times(step, stride) }), times(first, stride));
}

export const volume = <U extends Size = number>(axes: readonly Axis<U>[]): Size<U> =>
  productOf(axes.map(({ size }) => size));

/** By ONNX's rule: axes align at the end, and those of size 1 repeat. */
export function broadcast<U extends Size = number>(view: View<U>, dims: readonly Size<U>[]): View<U> {
  const own = axesOf(view);
  const axes = dims.map((size, axis) => {
    const given = own[axis - dims.length + own.length];
    return { size, stride: given && isEqual(given.size, size) ? given.stride : 0 };
  });
  return withAxes(view, axes);
}

/** As few axes as visit the same elements in the same order. */
export function merged<U extends Size = number>(axes: readonly Axis<U>[]): Axis<U>[] {
  const result: Axis<U>[] = [];
  for (const { size, stride } of axes.filter((axis) => !isEqual(axis.size, 1))) {
    const outer = result.at(-1);
    const joins = outer && isEqual(outer.stride, times(size, stride));
    result.push({ size: joins ? times(size, (result.pop() as Axis<U>).size) : size, stride });
  }
  return result;
}
