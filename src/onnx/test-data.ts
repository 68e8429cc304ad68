/** The `.pb` files of ONNX's backend tests. Only the type of their port says which message they hold. */
import protobuf from 'protobufjs/minimal.js';
import { OnnxgradError } from '../ir/errors.js';
import type { Data } from '../ir/tensor.js';
import type { ValueType } from '../ir/value-type.js';
import { decodeTensor } from './tensors.js';

/** The fields that hold elements, which SequenceProto and OptionalProto number alike. */
const ELEMENT_FIELDS: Readonly<Record<number, ValueType['kind']>> = { 3: 'tensor', 5: 'sequence', 7: 'optional' };

export function decodeData(bytes: Uint8Array, kind: ValueType['kind']): Data {
  if (kind !== 'sequence' && kind !== 'optional') return decodeTensor(bytes).tensor;
  const elements: Data[] = [];
  try {
    for (const reader = new protobuf.Reader(bytes); reader.pos < reader.len; ) {
      const tag = reader.uint32();
      const inner = ELEMENT_FIELDS[tag >>> 3];
      if (inner) elements.push(decodeData(reader.bytes(), inner));
      else reader.skipType(tag & 7);
    }
  } catch (cause) {
    if (cause instanceof OnnxgradError) throw cause;
    throw new OnnxgradError('INVALID_FILE', `it is cut short, damaged or no ${kind}.`, { cause });
  }
  return kind === 'sequence' ? elements : (elements[0] ?? null);
}
