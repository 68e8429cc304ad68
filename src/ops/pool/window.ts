import { attribute, REQUIRED } from '../../ir/attributes.js';
import type { Value } from '../../ir/graph.js';
import type { Dims, Shape } from '../../ir/shape.js';
import {
  type Geometry,
  imageShape,
  perAxis,
  resultShape,
  WINDOW_ATTRIBUTES,
  type WindowAttributes,
  windowGeometry,
} from '../conv/geometry.js';

export const POOL_ATTRIBUTES = {
  ...WINDOW_ATTRIBUTES,
  ceil_mode: attribute.flag(false),
  kernel_shape: attribute.ints(REQUIRED),
};

export type PoolAttributes = WindowAttributes & { readonly kernelShape: Dims };

export function poolGeometry(attrs: PoolAttributes, x: Value): Geometry {
  const { length } = attrs.kernelShape;
  return windowGeometry(attrs, imageShape(x, length).slice(2), perAxis('kernel_shape', attrs.kernelShape, length, 1));
}

export function pooledShape(attrs: PoolAttributes, x: Value): Shape {
  const [batch, channels, ...sizes] = imageShape(x, attrs.kernelShape.length);
  const geometry = poolGeometry(attrs, x);
  return [batch, channels, ...resultShape(attrs, geometry, sizes, geometry.output)];
}

/** Only from opset 22 does ONNX leave out a last window that would start in the trailing padding. */
export function lowestPoolOpset(attrs: PoolAttributes, x: Value): number {
  const { input, output, kernel, strides, dilations, padsBegin, padsEnd } = poolGeometry(attrs, x);
  const mayDrop = input.some((size, axis) => {
    const span = (kernel[axis] - 1) * dilations[axis] + 1;
    const stride = strides[axis];
    if (Number.isNaN(size)) return padsEnd[axis] + stride > span;
    return Math.ceil((size + padsBegin[axis] + padsEnd[axis] - span) / stride) + 1 > output[axis];
  });
  return attrs.ceilMode && mayDrop ? 22 : 18;
}
