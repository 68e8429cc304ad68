/** Where the windows of a convolution or a pool lie. */
import { attribute } from '../../ir/attributes.js';
import { fail, quote } from '../../ir/errors.js';
import type { Value } from '../../ir/graph.js';
import { checkLimit, LIMITS } from '../../ir/limits.js';
import { type Dims, repeat, type Shape, sizeOf } from '../../ir/shape.js';

/**
 * Along each spatial axis, tap `k` of window `o` lies at `o * stride + k * dilation - padBegin` of the input, and taps
 * outside it count for nothing. A transposed convolution has the geometry of the convolution that it is the adjoint
 * of, so its result is `input`, and its `padsEnd` may be negative. A size that is not known yet is NaN.
 */
export interface Geometry {
  readonly input: Dims;
  readonly output: Dims;
  readonly kernel: Dims;
  readonly strides: Dims;
  readonly dilations: Dims;
  readonly padsBegin: Dims;
  readonly padsEnd: Dims;
  readonly group: number;
}

export const WINDOW_ATTRIBUTES = {
  auto_pad: attribute.oneOf('NOTSET', 'SAME_UPPER', 'SAME_LOWER', 'VALID')('NOTSET'),
  dilations: attribute.ints(),
  pads: attribute.ints(),
  strides: attribute.ints(),
};

export interface WindowAttributes {
  readonly autoPad?: string;
  readonly ceilMode?: boolean;
  readonly dilations?: Dims | undefined;
  readonly group?: number;
  readonly kernelShape?: Dims | undefined;
  readonly outputPadding?: Dims | undefined;
  readonly outputShape?: Dims | undefined;
  readonly pads?: Dims | undefined;
  readonly strides?: Dims | undefined;
}

/** An attribute with one entry per axis. Left out or empty, each entry is `least`. */
export function perAxis(name: string, given: Dims | undefined, length: number, least: number): Dims {
  if (!given?.length) return repeat(least, length);
  if (given.length !== length || given.some((entry) => entry < least || entry > LIMITS.tensorElements)) {
    fail(
      'INVALID_ATTRIBUTE',
      `${quote(name)} must list ${length} sizes from ${least} up, not [${given.slice(0, 16)}].`,
    );
  }
  return given;
}

/** Unknown sizes become NaN, which carries through the arithmetic. */
const numeric = (shape: Shape): Dims => shape.map((dim) => (typeof dim === 'number' ? dim : Number.NaN));
export const asShape = (dims: Dims): Shape => dims.map((dim) => (Number.isNaN(dim) ? null : dim));

/** The shape of a value that must have `count` spatial axes after its first two. */
export function imageShape(x: Value, count: number): Shape {
  if (count < 1) fail('SHAPE_MISMATCH', 'it needs at least one spatial axis.');
  checkLimit('rank', count + 2, 'the rank of its input');
  const shape = x.maybeShape ?? repeat(null, count + 2);
  return shape.length === count + 2 ? shape : fail('SHAPE_MISMATCH', `${x} must have rank ${count + 2}.`);
}

export const isSame = ({ autoPad }: WindowAttributes): boolean => autoPad === 'SAME_UPPER' || autoPad === 'SAME_LOWER';
/** Whether the pads follow from the sizes. */
export const hasAutomaticPads = (attrs: WindowAttributes): boolean => isSame(attrs) || !!attrs.outputShape?.length;

/** The part of a geometry that the size of the input has no say in. */
function windowOf(attrs: WindowAttributes, kernelShape: Shape) {
  const count = kernelShape.length;
  const stated = attrs.kernelShape?.length ? perAxis('kernel_shape', attrs.kernelShape, count, 1) : undefined;
  const kernel = stated ?? numeric(kernelShape);
  if (kernelShape.some((dim, axis) => typeof dim === 'number' && (dim < 1 || dim !== kernel[axis]))) {
    fail('SHAPE_MISMATCH', `a kernel of [${kernelShape}] must not be empty, and must agree with "kernel_shape".`);
  }
  checkLimit('windowElements', sizeOf(kernel), 'the size of its kernel');
  const { group = 1 } = attrs;
  if (group < 1) fail('INVALID_ATTRIBUTE', `"group" must be 1 or more, not ${group}.`);
  const strides = perAxis('strides', attrs.strides, count, 1);
  const dilations = perAxis('dilations', attrs.dilations, count, 1);
  const pads = perAxis('pads', attrs.autoPad === 'VALID' ? undefined : attrs.pads, 2 * count, 0);
  const spans = kernel.map((size, axis) => (size - 1) * dilations[axis] + 1);
  return { kernel, strides, dilations, group, spans, padsBegin: pads.slice(0, count), padsEnd: pads.slice(count) };
}

/** The odd unit of padding goes at the end for SAME_UPPER, and otherwise at the beginning. */
const leadingHalf = ({ autoPad }: WindowAttributes, total: number): number =>
  Math.floor((Math.max(0, total) + (autoPad === 'SAME_UPPER' ? 0 : 1)) / 2);

/** The geometry of a convolution or a pool, from the spatial sizes of its input and its kernel. */
export function windowGeometry(attrs: WindowAttributes, inputShape: Shape, kernelShape: Shape): Geometry {
  const { spans, ...window } = windowOf(attrs, kernelShape);
  const { strides, padsBegin, padsEnd } = window;
  const input = numeric(inputShape);
  const output = input.map((size, axis) => {
    const stride = strides[axis];
    if (isSame(attrs)) {
      const count = Math.ceil(size / stride);
      const total = Math.max(0, (count - 1) * stride + spans[axis] - size);
      padsBegin[axis] = leadingHalf(attrs, total);
      padsEnd[axis] = total - padsBegin[axis];
      return count;
    }
    const padded = size + padsBegin[axis] + padsEnd[axis];
    checkLimit('tensorElements', padded, 'the padded length of an axis');
    const count = (attrs.ceilMode ? Math.ceil : Math.floor)((padded - spans[axis]) / stride) + 1;
    if (count < 1 && size > 0) fail('SHAPE_MISMATCH', `a window of ${spans[axis]} does not fit a length of ${padded}.`);
    // Rounding up may not add a window that starts in the trailing padding.
    return Math.max(0, attrs.ceilMode && (count - 1) * stride >= size + padsBegin[axis] ? count - 1 : count);
  });
  return { ...window, input, output };
}

/** The geometry of a transposed convolution, from the spatial sizes of what it spreads and of its kernel. */
export function transposedGeometry(attrs: WindowAttributes, spreadShape: Shape, kernelShape: Shape): Geometry {
  const { spans, ...window } = windowOf(attrs, kernelShape);
  const { strides, padsBegin, padsEnd } = window;
  const output = numeric(spreadShape);
  const count = output.length;
  const extra = perAxis('output_padding', attrs.outputPadding, count, 0);
  // Some exporters list the batch and the channels too.
  const stated = attrs.outputShape?.slice(attrs.outputShape.length === count + 2 ? 2 : 0);
  const wanted = stated?.length ? perAxis('output_shape', stated, count, 0) : undefined;
  const input = output.map((length, axis) => {
    const full = (length - 1) * strides[axis] + spans[axis];
    checkLimit('tensorElements', full, 'the padded length of an axis');
    const cropped = full + extra[axis] - padsBegin[axis] - padsEnd[axis];
    const size = wanted?.[axis] ?? (isSame(attrs) ? length * strides[axis] : cropped);
    if (size < 0) fail('SHAPE_MISMATCH', `its pads are longer than its result, of ${full}.`);
    if (hasAutomaticPads(attrs)) padsBegin[axis] = leadingHalf(attrs, full + extra[axis] - size);
    padsEnd[axis] = full - size - padsBegin[axis];
    return size;
  });
  return { ...window, input, output };
}

/** The spatial shape on the other side of the windows. It keeps the name of an axis whose length cannot change. */
export function resultShape(attrs: WindowAttributes, geometry: Geometry, from: Shape, sizes: Dims): Shape {
  const { kernel, strides, dilations } = geometry;
  const pads = attrs.autoPad === 'VALID' ? undefined : attrs.pads;
  const isKept = (axis: number) => {
    const padding = (pads?.[axis] ?? 0) + (pads?.[axis + from.length] ?? 0) - (attrs.outputPadding?.[axis] ?? 0);
    return strides[axis] === 1 && (isSame(attrs) || padding === (kernel[axis] - 1) * dilations[axis]);
  };
  return asShape(sizes).map((size, axis) => size ?? (isKept(axis) ? from[axis] : null));
}
