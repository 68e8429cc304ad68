import { type DType, isInteger } from './dtype.js';
import { formatShape, type Shape } from './shape.js';
import { type Data, Tensor } from './tensor.js';

/** What is known of a tensor before it is computed. */
export interface TensorType {
  readonly kind: 'tensor';
  readonly dtype: DType;
  /** Missing where not even the rank is known. */
  readonly shape?: Shape;
}

/** A map from strings or integers to single values. */
export interface MapType {
  readonly kind: 'map';
  readonly key: DType;
  readonly value: DType;
}

/** What `typeof` says of a map's keys or values of some type. */
export const typeOfEntry = (type: DType): 'string' | 'bigint' | 'number' =>
  type === 'string' ? 'string' : isInteger(type) ? 'bigint' : 'number';

/** What is known of a value before it is computed. The results of unknown ops are `unknown`. */
export type ValueType =
  | TensorType
  | MapType
  // `empty` marks one that is sure to hold nothing, and so says nothing against the shapes of what joins it.
  | { readonly kind: 'sequence' | 'optional'; readonly element: ValueType; readonly empty?: boolean }
  | { readonly kind: 'unknown' };

export const UNKNOWN_TYPE: ValueType = { kind: 'unknown' };

/** The type of a tensor, as an op's `setup()` gives it. */
export const tensorType = (dtype: DType, shape?: Shape): TensorType => ({ kind: 'tensor', dtype, shape });

/** The type of some data. The tensors of a sequence may differ in shape, so they get none. */
export function typeOfData(data: Data): ValueType {
  if (data === null) return { kind: 'optional', element: UNKNOWN_TYPE };
  if (data instanceof Tensor) return tensorType(data.type, data.dims);
  // An empty map would not tell its types.
  if (!Array.isArray(data)) return UNKNOWN_TYPE;
  return { kind: 'sequence', element: data[0] instanceof Tensor ? tensorType(data[0].type) : UNKNOWN_TYPE };
}

/** The most that can be said of a value that has one of two types, as after the branches of an If. */
export function eitherType(a: ValueType, b: ValueType): ValueType {
  if (a.kind === 'tensor' && b.kind === 'tensor' && a.dtype === b.dtype) {
    const other = b.shape?.length === a.shape?.length ? b.shape : undefined;
    return tensorType(a.dtype, other && a.shape?.map((dim, axis) => (dim === other[axis] ? dim : null)));
  }
  if (a.kind === 'map' && b.kind === 'map' && a.key === b.key && a.value === b.value) return a;
  if ('element' in a && 'element' in b && a.kind === b.kind) {
    if (a.empty || b.empty) return a.empty ? b : a;
    return { kind: a.kind, element: eitherType(a.element, b.element) };
  }
  return UNKNOWN_TYPE;
}

export function formatType(type: ValueType): string {
  if (type.kind === 'tensor') return `${type.dtype}${formatShape(type.shape)}`;
  if (type.kind === 'map') return `map<${type.key}, ${type.value}>`;
  return type.kind === 'unknown' ? 'unknown' : `${type.kind}<${formatType(type.element)}>`;
}
