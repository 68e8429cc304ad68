/** Resize works on one axis at a time. This builds, from sizes alone, the table by which each axis is read. */
import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import type { Attributes, OpDefinition } from '../../ir/definition.js';
import type { DType } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import type { Value } from '../../ir/graph.js';
import { isStatic, normalizeAxes, range, type Shape } from '../../ir/shape.js';
import { checkDims } from '../../ir/tensor.js';
import { castTo, declareShape, entryOf, iota, knownList, maybeEntries, sizeAs } from '../core/shape-tools.js';
import { cubicWeight } from './interpolation.js';

export const RESIZE_ATTRIBUTES = {
  antialias: attribute.flag(false),
  axes: attribute.ints(),
  coordinate_transformation_mode: attribute.oneOf(
    'half_pixel',
    'half_pixel_symmetric',
    'pytorch_half_pixel',
    'align_corners',
    'asymmetric',
    'tf_half_pixel_for_nn',
    'tf_crop_and_resize',
  )('half_pixel'),
  cubic_coeff_a: attribute.float(-0.75),
  exclude_outside: attribute.flag(false),
  extrapolation_value: attribute.float(0),
  keep_aspect_ratio_policy: attribute.oneOf('stretch', 'not_larger', 'not_smaller')('stretch'),
  mode: attribute.oneOf('nearest', 'linear', 'cubic')('nearest'),
  nearest_mode: attribute.oneOf('round_prefer_floor', 'round_prefer_ceil', 'floor', 'ceil')('round_prefer_floor'),
};

type ResizeAttributes = Attributes<Omit<OpDefinition, 'attributes'> & { attributes: typeof RESIZE_ATTRIBUTES }>;

export interface ResizeProblem extends Readonly<Record<'roi' | 'scales' | 'sizes', Value | undefined>> {
  /** The shape of the data: as far as it is known, and as an int64 vector. */
  readonly dims: Shape;
  readonly shape: Value;
  /** The type of the weights. */
  readonly type: DType;
}

/** How one axis changes. All are scalars, and all but `count` are floats. */
interface Stretch {
  readonly axis: number;
  readonly length: Value;
  readonly count: Value;
  /** The scale as a fraction, so that a point that falls exactly on a pixel is not rounded off it. */
  readonly scale: readonly [numerator: Value, denominator: Value];
  readonly crop: readonly Value[];
}

export interface AxisTable {
  readonly axis: number;
  /** Without weights it lists one pixel for each result. With them, both are `[taps, results]`. */
  readonly indices: Value;
  readonly weights: Value | undefined;
  /** Which results lie in the data, where some may not. */
  readonly isInside: Value | undefined;
}

/** Opset 11 has no way to leave out an input before the last, so an empty one stands for none. */
export const unlessEmpty = (value: Value | undefined): Value | undefined =>
  value?.maybeShape?.[0] === 0 ? undefined : value;

function stretchesOf(b: GraphBuilder, attrs: ResizeAttributes, problem: ResizeProblem): Stretch[] {
  const { dims, shape, type } = problem;
  const axes = attrs.axes?.length ? normalizeAxes(attrs.axes, dims.length) : range(0, dims.length);
  const sizes = unlessEmpty(problem.sizes);
  const scales = unlessEmpty(problem.scales);
  if (sizes && scales && isStatic(scales.maybeShape)) fail('INVALID_GRAPH', 'it takes scales or sizes, not both.');
  const given = sizes ?? scales ?? fail('INVALID_GRAPH', 'it needs scales or sizes.');
  declareShape(given, [axes.length]);
  if (knownList(given)?.some((entry) => !(sizes ? entry >= 0 : entry > 0 && entry < Infinity))) {
    fail('SHAPE_MISMATCH', `it cannot resize to [${knownList(given)}].`);
  }
  const roi = attrs.coordinateTransformationMode === 'tf_crop_and_resize' ? unlessEmpty(problem.roi) : undefined;
  if (roi) declareShape(roi, [2 * axes.length]);
  const lengthOf = (axis: number, as: DType) => sizeAs(b, entryOf(b, shape, axis), as);
  const policy = sizes ? attrs.keepAspectRatioPolicy : 'stretch';
  const ratios = () =>
    axes.map((axis, at) => b.div(castTo(b, b.gather(given, at), 'float32'), lengthOf(axis, 'float32')));
  const common = policy === 'stretch' ? undefined : policy === 'not_larger' ? b.min(ratios()) : b.max(ratios());

  const bounds = knownList(roi);
  const one = b.constant(1, type);
  const isUnchanged = (axis: number, at: number) => {
    if (common || (roi && (bounds?.[at] !== 0 || bounds[at + axes.length] !== 1))) return false;
    return sizes ? dims[axis] !== null && maybeEntries(sizes)?.[at] === dims[axis] : knownList(scales)?.[at] === 1;
  };
  return axes.flatMap((axis, at): Stretch[] => {
    if (isUnchanged(axis, at)) return [];
    const length = lengthOf(axis, type);
    const entry = common ?? b.gather(given, at);
    const crop = roi
      ? [at, at + axes.length].map((i) => castTo(b, b.gather(roi, i), type))
      : [b.constant(0, type), one];
    if (sizes && !common) return [{ axis, length, crop, count: entry, scale: [castTo(b, entry, type), length] }];
    // In float32, as in onnxruntime: 10 × 0.7 is then 7, where float64 would give 6.99.
    const count = castTo(b, b.add(b.mul(lengthOf(axis, 'float32'), entry), common ? 0.5 : 0), 'int64');
    return [{ axis, length, crop, count, scale: [castTo(b, entry, type), one] }];
  });
}

/** Where in the data each result lies. */
function pointsOf(b: GraphBuilder, attrs: ResizeAttributes, { length, count, scale, crop }: Stretch): Value {
  const results = iota(b, count, length.dtype);
  const resized = castTo(b, count, length.dtype);
  const unscaled = (x: Value) => b.div(b.mul(x, scale[1]), scale[0]);
  const centers = () => unscaled(b.add(results, 0.5));
  const last = b.sub(length, 1);
  const steps = b.max([b.sub(resized, 1), 1]);
  switch (attrs.coordinateTransformationMode) {
    case 'asymmetric':
      return unscaled(results);
    case 'tf_half_pixel_for_nn':
      return centers();
    case 'half_pixel':
      return b.sub(centers(), 0.5);
    case 'pytorch_half_pixel':
      return b.where(b.greater(resized, 1), b.sub(centers(), 0.5), 0);
    case 'half_pixel_symmetric':
      return b.add(b.sub(centers(), 0.5), b.mul(b.sub(length, unscaled(resized)), 0.5));
    case 'align_corners':
      // By the whole length of the result, as the spec, PyTorch and onnxruntime have it. ONNX's tests use a fraction.
      return b.div(b.mul(results, last), steps);
    case 'tf_crop_and_resize': {
      const along = b.where(b.greater(resized, 1), results, 0.5);
      return b.add(b.mul(crop[0], last), b.div(b.mul(b.mul(along, b.sub(crop[1], crop[0])), last), steps));
    }
  }
}

function nearestTo(b: GraphBuilder, points: Value, mode: ResizeAttributes['nearestMode']): Value {
  if (mode === 'floor' || mode === 'ceil') return b[mode](points);
  return mode === 'round_prefer_floor' ? b.ceil(b.sub(points, 0.5)) : b.floor(b.add(points, 0.5));
}

/** Against aliasing, the kernel widens by as much as the axis shrinks. Without results it has no need to. */
function kernelWidth(b: GraphBuilder, { count, scale }: Stretch): Value {
  return b.where(b.greater(count, 0), b.max([b.div(scale[1], scale[0]), 1]), 1);
}

function tableOf(b: GraphBuilder, attrs: ResizeAttributes, stretch: Stretch): AxisTable {
  const { axis, length } = stretch;
  const points = pointsOf(b, attrs, stretch);
  const last = b.sub(length, 1);
  const within = (x: Value) => b.and(b.greaterOrEqual(x, 0), b.lessOrEqual(x, last));
  const isInside = attrs.coordinateTransformationMode === 'tf_crop_and_resize' ? within(points) : undefined;
  const clamped = (x: Value) => castTo(b, b.clip(x, 0, last), 'int32');
  if (attrs.mode === 'nearest') {
    return { axis, isInside, indices: clamped(nearestTo(b, points, attrs.nearestMode)), weights: undefined };
  }
  const width = attrs.antialias ? kernelWidth(b, stretch) : b.constant(1, length.dtype);
  const reach = b.ceil(b.mul(width, attrs.mode === 'linear' ? 1 : 2));
  const positions = b.add(b.floor(points), b.unsqueeze(b.range(b.sub(1, reach), b.add(reach, 1), 1), [1]));
  const distances = b.div(b.abs(b.sub(positions, points)), width);
  let weights =
    attrs.mode === 'linear' ? b.max([b.sub(1, distances), 0]) : cubicWeight(b, distances, attrs.cubicCoeffA);
  if (attrs.excludeOutside) weights = b.where(within(positions), weights, 0);
  if (attrs.excludeOutside || attrs.antialias) {
    const total = b.reduceSum(weights, [0]);
    weights = b.div(weights, b.where(b.equal(total, 0), 1, total));
  }
  return { axis, isInside, indices: clamped(positions), weights };
}

/** The tables of the axes that change, last axis first: it is the costly one to gather from, once others have grown. */
export function axisTables(b: GraphBuilder, attrs: ResizeAttributes, problem: ResizeProblem): AxisTable[] {
  const stretches = stretchesOf(b, attrs, problem).sort((x, y) => y.axis - x.axis);
  const result = stretches.reduce(
    (sizes, { axis, count }) => sizes.with(axis, knownList(count)?.[0] ?? null),
    problem.dims,
  );
  if (isStatic(result)) checkDims('uint8', result);
  return stretches.map((stretch) => tableOf(b, attrs, stretch));
}
