/** Shape arithmetic for `setup()` and `expand()`. It gives constants where sizes are static, and ops where not. */
import type { GraphBuilder, PlanBuilder } from '../../ir/builder.js';
import { type DType, isHalf } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { Value } from '../../ir/graph.js';
import { checkLimit } from '../../ir/limits.js';
import {
  type Dim,
  formatShape,
  isStatic,
  normalizeAxis,
  padShape,
  range,
  repeat,
  type Shape,
  unifyShapes,
} from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { listOf, zeros } from '../../ir/tensor-tools.js';
import { type TensorType, tensorType, type ValueType } from '../../ir/value-type.js';

/** A size: a number, or an int64 vector of one element. */
export type Size = number | Value;

/** The numbers in a value, if they are known by now. */
export const knownList = (value: Value | undefined): number[] | undefined => value?.known && listOf(value.known);

/** As `knownList`, but throws. In `setup()` or in an inferring `expand()`, that leaves the outputs' ranks unknown. */
export const requireList = (value: Value): number[] =>
  knownList(value) ?? fail('UNKNOWN_SHAPE', `${value} is known only at run time.`);

/** The one number in a value, if it is known by now. */
export function knownNumber(value: Value | undefined): number | undefined {
  const list = knownList(value);
  if (list && list.length !== 1) fail('SHAPE_MISMATCH', `${value} must hold one number.`);
  return list?.[0];
}

/** A Split into thousands of parts reads its sections once for each. */
const knownEntries = new WeakMap<Tensor, Shape>();

/** What is known of each entry of an integer scalar or vector. Throws if not even their number is known. */
export function entriesOf(value: Value): Shape {
  if (value.rank > 1) fail('SHAPE_MISMATCH', `${value} must be a vector.`);
  const length = value.dims[0] ?? 1;
  if (length > MOST_ENTRIES) fail('UNKNOWN_SHAPE', `${value} is too long to be a shape.`);
  const { known } = value;
  if (!known) return value.entries ?? repeat(null, length);
  if (!knownEntries.has(known)) knownEntries.set(known, listOf(known));
  return knownEntries.get(known) as Shape;
}

/** Enough for any shape, and for the sections of any Split that a person would write. */
const MOST_ENTRIES = 65_536;

/** As `entriesOf`, for a value that is a whole shape. */
export function shapeIn(value: Value): Shape {
  checkLimit('rank', value.dims[0] ?? 1, `the length of the shape ${value}`);
  return entriesOf(value);
}

/** As `entriesOf`, for `propagateEntries()`: it gives nothing where that would throw. */
export const maybeEntries = (value: Value): Shape | undefined =>
  isStatic(value.maybeShape) && value.rank <= 1 && (value.dims[0] ?? 1) <= MOST_ENTRIES ? entriesOf(value) : undefined;

export const int64s = (b: GraphBuilder, values: number | readonly number[]): Value => b.constant(values, 'int64');

/** The axes of `x` from `start` to `end`, as an int64 vector. Negative bounds count from the end. */
export function shapeOf(b: GraphBuilder, x: Value, start = 0, end?: number): Value {
  const part = x.maybeShape?.slice(start, end);
  return isStatic(part) ? int64s(b, part) : b.shape(x, { start, end });
}

export function dimOf(b: GraphBuilder, x: Value, axis: number): Size {
  // A part of a shape of unknown length might be empty, so it would not be known to hold one size.
  if (!x.maybeShape) return b.gather(b.shape(x), [axis]);
  const dim = x.shape[normalizeAxis(axis, x.rank)];
  return typeof dim === 'number' ? dim : b.shape(x, { start: axis, end: axis === -1 ? undefined : axis + 1 });
}

/** One entry of an int64 vector. */
export function entryOf(b: GraphBuilder, shape: Value, position: number): Size {
  const entry = maybeEntries(shape)?.at(position);
  return typeof entry === 'number' ? entry : b.gather(shape, [position]);
}

/** Joins sizes and int64 vectors into one vector. */
export function joinSizes(b: GraphBuilder, parts: readonly Size[]): Value {
  if (parts.every((part) => typeof part === 'number')) return int64s(b, parts);
  const vectors = parts.map((part) => (part instanceof Value ? part : int64s(b, [part])));
  return vectors.length === 1 ? vectors[0] : b.concat(vectors, { axis: 0 });
}

const ON_SIZES = {
  add: (x: number, y: number) => x + y,
  sub: (x: number, y: number) => x - y,
  mul: (x: number, y: number) => x * y,
  div: (x: number, y: number) => (y === 0 ? 0 : Math.trunc(x / y)),
};

/** Arithmetic on sizes, from left to right: `sizeMath(b, 'mul', batch, heads, 2)`. */
export function sizeMath(b: GraphBuilder, operation: keyof typeof ON_SIZES, ...sizes: readonly Size[]): Size {
  return sizes.reduce((x, y) =>
    typeof x === 'number' && typeof y === 'number' ? ON_SIZES[operation](x, y) : b[operation](x, y),
  );
}

/** A size as a scalar of some type. */
export const sizeAs = (b: GraphBuilder, size: Size, type: DType = 'int64'): Value =>
  size instanceof Value ? castTo(b, b.reshape(size, []), type) : b.constant(size, type);

/** 0, 1, 2 and so on, `count` of them. */
export const iota = (b: GraphBuilder, count: Size, type: DType = 'int64'): Value =>
  castTo(b, b.range(0, sizeAs(b, count), 1), type);

/** A reshape in which 0 means 0. One size may be -1. */
export function reshapeTo(b: GraphBuilder, x: Value, sizes: readonly Size[]): Value {
  return b.reshape(x, joinSizes(b, sizes), { allowzero: true });
}

/** In a plan, a reshape to the shape that it has worked out for a result. */
export const reshapeLike = (b: PlanBuilder, x: Value, type: ValueType): Value =>
  reshapeTo(b, x, [b.sizesOf((type as TensorType).shape as Shape)]);

export const castTo = (b: GraphBuilder, x: Value, type: DType): Value =>
  x.dtype === type ? x : b.cast(x, { to: type });

/** `x` in the type that it is computed in: float32 for the 16-bit floats. */
export const widened = (b: GraphBuilder, x: Value): Value => (isHalf(x.dtype) ? castTo(b, x, 'float32') : x);

export const zerosOfShape = (b: GraphBuilder, shape: Value, type: DType): Value =>
  b.constantOfShape(shape, { value: zeros(type, [1]) });
export const zerosLike = (b: GraphBuilder, x: Value): Value => zerosOfShape(b, shapeOf(b, x), x.dtype);

/** Gives `x` a rank that the spec demands, from now on. It fails if `x` is known to have another. */
export function declareRank(x: Value, rank: number): Value {
  if ((x.maybeShape?.length ?? rank) !== rank) fail('SHAPE_MISMATCH', `${x} must have rank ${rank}.`);
  x.type = tensorType(x.dtype, x.maybeShape ?? repeat(null, rank));
  return x;
}

/** Gives `x` the rank of a shape, and fails if its sizes cannot be those. */
export function declareShape(x: Value, shape: Shape): void {
  unifyShapes(declareRank(x, shape.length).shape, shape);
}

/** As `declareShape`, in the expansion of an op without a `setup()`. A plan then checks the sizes of each run too. */
export function requireShape(b: GraphBuilder | PlanBuilder, x: Value, shape: Shape): void {
  declareShape(x, shape);
  if ('assumeEqual' in b && !shape.every((dim, axis) => b.assumeEqual(dim, x.shape[axis])))
    fail('SHAPE_MISMATCH', `${x} must have the shape ${formatShape(shape)}.`);
}

export function swapAxes(b: GraphBuilder, x: Value, first = -2, second = -1): Value {
  const perm = range(0, x.rank);
  const i = normalizeAxis(first, x.rank);
  const j = normalizeAxis(second, x.rank);
  [perm[i], perm[j]] = [j, i];
  return i === j ? x : b.transpose(x, { perm });
}

/** A vector of channels, shaped to broadcast along axis 1 of a tensor of `rank`. */
export const alongChannels = (b: GraphBuilder, vector: Value, rank: number): Value =>
  rank > 2 ? b.unsqueeze(vector, range(1, rank - 1)) : vector;

/** Undoes a broadcast: sums `x` over the axes along which a tensor of `shape` was repeated to get it. */
export function sumToShape(b: GraphBuilder, x: Value, shape: Value): Value {
  const target = maybeEntries(shape);
  const axes = x.maybeShape && target && repeatedAxes(target, x.shape);
  if (target && axes) {
    const leading = range(0, x.rank - target.length);
    const summed = axes.length > 0 ? b.reduceSum(x, axes) : x;
    return leading.length > 0 ? b.squeeze(summed, leading) : summed;
  }
  const ones = b.expand(int64s(b, 1), b.sub(b.shape(b.shape(x)), b.shape(shape)));
  const repeated = b.reshape(b.nonZero(b.equal(b.concat([ones, shape], { axis: 0 }), 1)), [-1]);
  return reshapeTo(b, b.reduceSum(x, repeated, { noopWithEmptyAxes: true }), [shape]);
}

/** Gives nothing if a size that is known only at run time may turn out to be 1. */
function repeatedAxes(small: Shape, large: Shape): number[] | undefined {
  const padded: Dim[] = padShape(small, large.length);
  const isDecided = (dim: Dim, axis: number) =>
    typeof dim === 'number' || large[axis] === 1 || (dim !== null && dim === large[axis]);
  return padded.every(isDecided)
    ? range(0, large.length).filter((axis) => padded[axis] === 1 && large[axis] !== 1)
    : undefined;
}
