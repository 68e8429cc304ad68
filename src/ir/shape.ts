import { fail } from './errors.js';

/** A size, a name that stands for one size throughout a graph, or `null` for a size that is not known. */
export type Dim = number | string | null;
/** The dimensions of a value, some of which may be known only at run time. */
export type Shape = readonly Dim[];
export type Dims = readonly number[];

export const isStatic = (shape: Shape | undefined): shape is Dims =>
  shape?.every((dim) => typeof dim === 'number') ?? false;
export const sizeOf = (dims: Dims): number => (dims.includes(0) ? 0 : dims.reduce((size, dim) => size * dim, 1));
export const formatShape = (shape: Shape | undefined): string =>
  shape ? `[${shape.map((dim) => dim ?? '?').join(', ')}]` : '[…]';
/** The integers from `start` up to, but without, `end`. */
export const range = (start: number, end: number): number[] =>
  Array.from({ length: Math.max(0, end - start) }, (_, i) => start + i);
export const repeat = <T>(value: T, count: number): T[] => new Array<T>(count).fill(value);
/** Whether two shapes are sure to be equal at run time. */
export const sameShape = (a: Shape, b: Shape): boolean =>
  a.length === b.length && a.every((dim, axis) => dim !== null && dim === b[axis]);

/** Row-major strides, in elements. */
export function stridesOf(dims: Dims): number[] {
  const strides = repeat(1, dims.length);
  for (let axis = dims.length - 2; axis >= 0; axis--) strides[axis] = strides[axis + 1] * dims[axis + 1];
  return strides;
}

/** Counts a negative axis from the end. */
export function normalizeAxis(axis: number, rank: number): number {
  if (!Number.isInteger(axis) || axis < -rank || axis >= rank) {
    fail('SHAPE_MISMATCH', `axis ${axis} is out of range for rank ${rank}.`);
  }
  return axis < 0 ? axis + rank : axis;
}

export function normalizeAxes(axes: readonly number[], rank: number): number[] {
  const normal = axes.map((axis) => normalizeAxis(axis, rank));
  if (new Set(normal).size < normal.length) fail('SHAPE_MISMATCH', `the axes [${axes.join(', ')}] repeat an axis.`);
  return normal;
}

export function inversePermutation(permutation: readonly number[]): number[] {
  return permutation.map((_, axis) => permutation.indexOf(axis));
}

/** The best description of two dimensions that have to be equal. */
export function unifyDims(a: Dim, b: Dim): Dim {
  if (typeof a === 'number' && typeof b === 'number' && a !== b) fail('SHAPE_MISMATCH', `${a} and ${b} must be equal.`);
  return typeof b === 'number' ? b : (a ?? b);
}

export function unifyShapes(a: Shape, b: Shape): Dim[] {
  if (a.length !== b.length) fail('SHAPE_MISMATCH', `${formatShape(a)} and ${formatShape(b)} must have one rank.`);
  return a.map((dim, axis) => unifyDims(dim, b[axis]));
}

function broadcastDims(a: Dim, b: Dim): Dim {
  if (a === b || b === 1) return a;
  if (a === 1) return b;
  if (typeof a === 'number' && typeof b === 'number') {
    fail('SHAPE_MISMATCH', `${a} and ${b} must be equal, or one of them 1, to broadcast.`);
  }
  // Of two different names, either may turn out to be 1.
  return typeof a === 'number' ? a : typeof b === 'number' ? b : null;
}

/** `shape` with ones before it, up to `rank`. */
export const padShape = <T extends Dim>(shape: readonly T[], rank: number): (T | number)[] => [
  ...repeat(1, Math.max(0, rank - shape.length)),
  ...shape,
];

export function broadcastShapes(shapes: readonly Shape[]): Dim[] {
  return shapes.reduce<Dim[]>((result, shape) => {
    const padded = padShape(shape, result.length);
    return padShape(result, shape.length).map((dim, axis) => broadcastDims(dim, padded[axis]));
  }, []);
}

/** The product of dimensions. A lone name among ones is kept. */
export function productOf(shape: Shape): Dim {
  if (isStatic(shape)) return sizeOf(shape);
  const factors = shape.filter((dim) => dim !== 1);
  return factors.length === 1 ? factors[0] : null;
}
