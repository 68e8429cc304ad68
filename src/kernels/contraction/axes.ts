/** Views as lists of axes, which recipes cut and join to say what is multiplied with what. */
import type { View } from '../schedule.js';

export interface Axis {
  readonly size: number;
  readonly stride: number;
}

export const axesOf = ({ dims, strides }: View): Axis[] => dims.map((size, axis) => ({ size, stride: strides[axis] }));

/** The same memory under other axes, from `shift` elements further on. */
export function withAxes(view: View, axes: readonly Axis[], shift = 0): View {
  const [dims, strides] = [axes.map(({ size }) => size), axes.map(({ stride }) => stride)];
  return { buffer: view.buffer, dtype: view.dtype, offset: view.offset + shift, dims, strides };
}

/** An axis along which nothing changes. */
export const repeated = (size: number): Axis => ({ size, stride: 0 });

/** An axis as `count` equal parts, and the positions within a part. */
export function divided({ size, stride }: Axis, count: number): [Axis, Axis] {
  return [
    { size: count, stride: (size / count) * stride },
    { size: size / count, stride },
  ];
}

/** `size` positions of one axis of a view: every `step`th, from `first`. */
export function along(view: View, axis: number, first: number, size: number, step = 1): View {
  const stride = view.strides[axis];
  return withAxes(view, axesOf(view).with(axis, { size, stride: step * stride }), first * stride);
}

export const volume = (axes: readonly Axis[]): number => axes.reduce((count, { size }) => count * size, 1);

/** By ONNX's rule: axes align at the end, and those of size 1 repeat. */
export function broadcast(view: View, dims: readonly number[]): View {
  const own = axesOf(view);
  const axes = dims.map((size, axis) => {
    const given = own[axis - dims.length + own.length];
    return given?.size === size ? given : repeated(size);
  });
  return withAxes(view, axes);
}

/** As few axes as visit the same elements in the same order. */
export function merged(axes: readonly Axis[]): Axis[] {
  const result: Axis[] = [];
  for (const { size, stride } of axes.filter((axis) => axis.size !== 1)) {
    const joins = result.at(-1)?.stride === size * stride;
    result.push({ size: size * (joins ? (result.pop() as Axis).size : 1), stride });
  }
  return result;
}

export const divideUp = (count: number, by: number): number => Math.ceil(count / by);
export const roundUp = (count: number, multiple: number): number => divideUp(count, multiple) * multiple;
export const range = (count: number): number[] => Array.from({ length: count }, (_, index) => index);
