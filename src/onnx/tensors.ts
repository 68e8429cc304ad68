/** Between `Tensor` and the forms that a file stores one in. */
import { byteLength, DTYPES, type DType, dtypeOfCode, type TypedArray } from '../ir/dtype.js';
import { pack } from '../ir/elements.js';
import { blaming, fail, quote } from '../ir/errors.js';
import { type Dims, formatShape, sizeOf, stridesOf } from '../ir/shape.js';
import { checkDims, Tensor } from '../ir/tensor.js';
import { bytesOf, fillSlots, numbersOf, slotsOf } from '../ir/tensor-tools.js';
import { bigIntOf, bytesOfText, changed, decode, encode, numberOf, textOf } from './codec.js';
import type { SparseTensorProto, TensorProto } from './messages.js';

export const EXTERNAL_LOCATION = 1;
/** Unlike zeros of other types, empty strings take memory before they are written to. */
const MOST_SPARSE_STRINGS = 2 ** 24;

const describe = (proto?: TensorProto): string => (proto?.name ? `the tensor ${quote(proto.name)}` : 'a tensor');

/** A tensor's type and size, checked against the limits. */
export function headerOf(proto: TensorProto): { type: DType; dims: Dims; size: number } {
  return blaming(
    () => describe(proto),
    () => {
      const type =
        dtypeOfCode(proto.dataType) ?? fail('INVALID_TENSOR', `its element type, ${proto.dataType}, is not supported.`);
      const dims = proto.dims.map(numberOf);
      return { type, dims, size: checkDims(type, dims) };
    },
  );
}

function typedField(proto: TensorProto, type: DType): ArrayLike<unknown> {
  const fields: Partial<Record<DType, keyof TensorProto>> = {
    float32: 'floatData',
    float64: 'doubleData',
    int64: 'int64Data',
    uint32: 'uint64Data',
    uint64: 'uint64Data',
    string: 'stringData',
  };
  return proto[fields[type] ?? 'int32Data'] as ArrayLike<unknown>;
}

/** Raw data is wrapped, not copied. */
export function readTensor(proto: TensorProto): Tensor {
  const { type, dims, size } = headerOf(proto);
  const expect = (wanted: number, given: number, unit: string) => {
    if (wanted === given) return;
    fail(
      'INVALID_TENSOR',
      `${describe(proto)} is ${type}${formatShape(dims)}, which takes ${wanted} ${unit}, but it has ${given}.`,
    );
  };
  if (proto.dataLocation === EXTERNAL_LOCATION) fail('EXTERNAL_DATA', `${describe(proto)} is stored in another file.`);
  const { array, bits } = DTYPES[type];
  if (proto.rawData?.length && type !== 'string') {
    expect(byteLength(type, size), proto.rawData.length, 'bytes');
    return withPlainBooleans(new Tensor(type, new array(proto.rawData.buffer), dims));
  }
  const values = typedField(proto, type);
  // Unlike narrower types, the 6-bit floats have an entry each.
  expect(bits <= 4 ? byteLength(type, size) : size, values.length, 'values');
  if (bits === 6) return new Tensor(type, pack(type, Uint8Array.from(values as ArrayLike<number>)), dims);
  if (type === 'string') return new Tensor(type, (proto.stringData ?? []).map(textOf), dims);
  const data = new array(values.length);
  const longs = type === 'int64' ? proto.int64Data : proto.uint64Data;
  if (type === 'uint32') (data as Uint32Array).set((longs ?? []).map(numberOf));
  else if (type === 'int64' || type === 'uint64') (data as BigInt64Array).set((longs ?? []).map(bigIntOf));
  else (data as Float64Array).set(values as ArrayLike<number>);
  return withPlainBooleans(new Tensor(type, data, dims));
}

/** Kernels take a bool to be 0 or 1, and files may use any other byte for true. */
function withPlainBooleans(x: Tensor): Tensor {
  const bytes = x.data as Uint8Array;
  if (x.type !== 'bool' || bytes.every((byte) => byte <= 1)) return x;
  return new Tensor('bool', bytes.map(Math.sign), x.dims);
}

/** The dense tensor that a sparse one stands for. */
export function readSparseTensor(proto: SparseTensorProto): Tensor {
  const refuse = (problem: string) => fail('INVALID_TENSOR', `${describe(proto.values)} is sparse, and ${problem}.`);
  const values = readTensor(proto.values ?? refuse('has no values'));
  const indices = proto.indices ? readTensor(proto.indices) : new Tensor('int64', []);
  const dims = proto.dims.map(numberOf);
  if (checkDims(values.type, dims) > MOST_SPARSE_STRINGS && values.type === 'string') {
    fail('LIMIT_EXCEEDED', `${describe(proto.values)} is past the limit of ${MOST_SPARSE_STRINGS} sparse strings.`);
  }
  // An index is either an offset or a position on every axis.
  const bounds = indices.dims.length === 2 ? dims : [sizeOf(dims)];
  if (DTYPES[indices.type].kind !== 'int' || indices.size !== values.size * bounds.length) {
    refuse(`${indices.type}${formatShape(indices.dims)} cannot be the indices of its ${values.size} values`);
  }
  const positions = numbersOf(indices);
  const strides = stridesOf(bounds);
  const from = slotsOf(values);
  return fillSlots(values.type, dims, (to) => {
    for (let i = 0; i < values.size; i++) {
      let offset = 0;
      for (const [axis, bound] of bounds.entries()) {
        const position = positions[i * bounds.length + axis];
        if (position < 0 || position >= bound) refuse(`its index ${position} is outside ${formatShape(dims)}`);
        offset += position * strides[axis];
      }
      to[offset] = from[i];
    }
  });
}

export const NO_DATA: Partial<TensorProto> = {
  rawData: undefined,
  floatData: undefined,
  doubleData: undefined,
  int32Data: undefined,
  int64Data: undefined,
  uint64Data: undefined,
  stringData: undefined,
};

/** A message that shares the tensor's memory. It takes its other fields from `like`. */
export function writeTensor(x: Tensor, like?: TensorProto): TensorProto {
  const data = x.type === 'string' ? { stringData: (x.data as string[]).map(bytesOfText) } : { rawData: bytesOf(x) };
  return changed(like, { ...NO_DATA, dims: x.dims, dataType: DTYPES[x.type].code, ...data });
}

/**
 * Takes the data out of a message if the tensor that was read from it gives the same bytes again, so that a model does
 * not keep its first weights alive. Gives what puts a tensor's data back.
 */
export function hollow(proto: TensorProto, read: Tensor): ((x: Tensor) => TensorProto) | undefined {
  const isRaw = proto.rawData?.buffer === (read.data as TypedArray).buffer && read.type !== 'string';
  if (!isRaw && !(read.type === 'float32' && read.size > 0)) return undefined;
  Object.assign(proto, isRaw ? { rawData: undefined } : { floatData: undefined });
  return (x) => changed(proto, isRaw ? { rawData: bytesOf(x) } : { floatData: x.data as Float32Array });
}

/** Reads a `.pb` file that holds one tensor, as ONNX's test data does. */
export function decodeTensor(bytes: Uint8Array): { name: string; tensor: Tensor } {
  const proto = decode('TensorProto', bytes);
  return { name: proto.name ?? '', tensor: readTensor(proto) };
}

export const encodeTensor = (x: Tensor, name?: string): Uint8Array =>
  encode('TensorProto', { ...writeTensor(x), name });
