/** Between value types and their messages. */
import { DTYPES, dtypeOfCode } from '../ir/dtype.js';
import { checkLimit } from '../ir/limits.js';
import type { Dim } from '../ir/shape.js';
import { tensorType, UNKNOWN_TYPE, type ValueType } from '../ir/value-type.js';
import { numberOf } from './codec.js';
import type { Int64, TypeProto } from './messages.js';

function readDim(dim: { dimValue?: Int64; dimParam?: string }): Dim {
  // Exporters also write an open size as -1, as '' and as '?'.
  if (dim.dimParam) return dim.dimParam === '?' ? null : dim.dimParam;
  const size = Object.hasOwn(dim, 'dimValue') ? numberOf(dim.dimValue as Int64) : -1;
  return size >= 0 && Number.isSafeInteger(size) ? size : null;
}

/** A sparse tensor is read as a dense one. Maps and complex numbers are unknown. */
export function readType(proto: TypeProto | undefined): ValueType {
  if (proto?.sequenceType) return { kind: 'sequence', element: readType(proto.sequenceType.elemType) };
  if (proto?.optionalType) return { kind: 'optional', element: readType(proto.optionalType.elemType) };
  const tensor = proto?.tensorType ?? proto?.sparseTensorType;
  const dtype = tensor && dtypeOfCode(tensor.elemType);
  if (!dtype) return UNKNOWN_TYPE;
  checkLimit('rank', tensor.shape?.dim.length ?? 0, 'a declared rank');
  return tensorType(dtype, tensor.shape?.dim.map(readDim));
}

/** Gives nothing for a type that is unknown, or holds one. */
export function writeType(type: ValueType): TypeProto | undefined {
  if (type.kind === 'unknown') return undefined;
  if (type.kind === 'tensor') {
    const dim = type.shape?.map((size) =>
      size === null ? {} : typeof size === 'string' ? { dimParam: size } : { dimValue: size },
    );
    return { tensorType: { elemType: DTYPES[type.dtype].code, shape: dim && { dim } } };
  }
  const elemType = writeType(type.element);
  return elemType && (type.kind === 'sequence' ? { sequenceType: { elemType } } : { optionalType: { elemType } });
}
