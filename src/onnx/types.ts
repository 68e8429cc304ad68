/** Between value types and their messages. */
import { DTYPES, dtypeOfCode } from '../ir/dtype.js';
import { checkLimit } from '../ir/limits.js';
import type { Dim } from '../ir/shape.js';
import { tensorType, UNKNOWN_TYPE, type ValueType } from '../ir/value-type.js';
import { changed, numberOf } from './codec.js';
import type { Int64, TypeProto } from './messages.js';

/** The denotation of a tensor type whose empty shape does not stand for a scalar. */
const OPEN_RANK = 'onnxgrad.any-rank';

/** ONNX's checker wants a shape on every output of a model, even where the rank depends on the feeds. */
export const withOpenRank = (proto: TypeProto): TypeProto =>
  changed(proto, { denotation: OPEN_RANK, tensorType: changed(proto.tensorType, { shape: { dim: [] } }) });

function readDim(dim: { dimValue?: Int64; dimParam?: string }): Dim {
  // Exporters also write an open size as -1, as '' and as '?'.
  if (dim.dimParam) return dim.dimParam === '?' ? null : dim.dimParam;
  const size = Object.hasOwn(dim, 'dimValue') ? numberOf(dim.dimValue as Int64) : -1;
  return size >= 0 && Number.isSafeInteger(size) ? size : null;
}

/** No op takes a map of anything but single values. */
function readMapType({ keyType, valueType }: NonNullable<TypeProto['mapType']>): ValueType {
  const key = dtypeOfCode(keyType);
  const value = readType(valueType);
  return key && value.kind === 'tensor' ? { kind: 'map', key, value: value.dtype } : UNKNOWN_TYPE;
}

/** A sparse tensor is read as a dense one. Complex numbers are unknown. */
export function readType(proto: TypeProto | undefined): ValueType {
  if (proto?.sequenceType) return { kind: 'sequence', element: readType(proto.sequenceType.elemType) };
  if (proto?.optionalType) return { kind: 'optional', element: readType(proto.optionalType.elemType) };
  if (proto?.mapType) return readMapType(proto.mapType);
  const tensor = proto?.tensorType ?? proto?.sparseTensorType;
  const dtype = tensor && dtypeOfCode(tensor.elemType);
  if (!dtype) return UNKNOWN_TYPE;
  if (proto?.denotation === OPEN_RANK) return tensorType(dtype);
  checkLimit('rank', tensor.shape?.dim.length ?? 0, 'a declared rank');
  return tensorType(dtype, tensor.shape?.dim.map(readDim));
}

/** `like` is how a file declared the value. It gives the denotations, and stands in for a type that is unknown. */
export function writeType(type: ValueType, like?: TypeProto): TypeProto | undefined {
  if (type.kind === 'unknown') return like;
  const denotation = like?.denotation === OPEN_RANK ? undefined : like?.denotation || undefined;
  if (type.kind === 'tensor') {
    const dim = type.shape?.map((size, axis) => ({
      ...(typeof size === 'string' ? { dimParam: size } : { dimValue: size ?? undefined }),
      denotation: like?.tensorType?.shape?.dim[axis]?.denotation || undefined,
    }));
    return { denotation, tensorType: { elemType: DTYPES[type.dtype].code, shape: dim && { dim } } };
  }
  if (type.kind === 'map') {
    const valueType = like?.mapType?.valueType ?? writeType(tensorType(type.value));
    return { denotation, mapType: { keyType: DTYPES[type.key].code, valueType } };
  }
  const field = type.kind === 'sequence' ? 'sequenceType' : 'optionalType';
  const elemType = writeType(type.element, like?.[field]?.elemType);
  return elemType && { denotation, [field]: { elemType } };
}
