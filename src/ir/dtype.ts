/** Element types, and the families that op definitions constrain them by. */

/** The array that holds each element type. Small floats are bit patterns; types of fewer than 8 bits are packed. */
export interface DataOf {
  float32: Float32Array;
  float64: Float64Array;
  float16: Uint16Array;
  bfloat16: Uint16Array;
  int8: Int8Array;
  int16: Int16Array;
  int32: Int32Array;
  int64: BigInt64Array;
  uint8: Uint8Array;
  uint16: Uint16Array;
  uint32: Uint32Array;
  uint64: BigUint64Array;
  bool: Uint8Array;
  string: string[];
  float8e4m3fn: Uint8Array;
  float8e4m3fnuz: Uint8Array;
  float8e5m2: Uint8Array;
  float8e5m2fnuz: Uint8Array;
  float8e8m0: Uint8Array;
  float6e2m3: Uint8Array;
  float6e3m2: Uint8Array;
  float4e2m1: Uint8Array;
  int4: Uint8Array;
  uint4: Uint8Array;
  int2: Uint8Array;
  uint2: Uint8Array;
}

// Without `& string`, the compiler forgets this name, and writes `keyof DataOf` into users' declarations and errors.
/** The element type of a tensor. */
export type DType = keyof DataOf & string;
export type TypedArray = DataOf[Exclude<DType, 'string'>];

export interface TypedArrayClass {
  new (length: number): TypedArray;
  new (buffer: ArrayBufferLike, byteOffset?: number, length?: number): TypedArray;
  readonly BYTES_PER_ELEMENT: number;
}

export interface DTypeInfo {
  /** The number of this type in ONNX's `TensorProto.DataType`. */
  readonly code: number;
  readonly kind: 'float' | 'int' | 'uint' | 'bool' | 'string';
  readonly bits: number;
  readonly array: TypedArrayClass;
  /** The first opset that has the type. */
  readonly since: number;
}

const row = (code: number, kind: DTypeInfo['kind'], bits: number, array: TypedArrayClass, since = 1): DTypeInfo => ({
  code,
  kind,
  bits,
  array,
  since,
});

export const DTYPES: Readonly<Record<DType, DTypeInfo>> = {
  float32: row(1, 'float', 32, Float32Array),
  uint8: row(2, 'uint', 8, Uint8Array),
  int8: row(3, 'int', 8, Int8Array),
  uint16: row(4, 'uint', 16, Uint16Array),
  int16: row(5, 'int', 16, Int16Array),
  int32: row(6, 'int', 32, Int32Array),
  int64: row(7, 'int', 64, BigInt64Array),
  // Strings live in a plain array. Their width here is that of a reference, for the memory limits.
  string: row(8, 'string', 64, Uint8Array),
  bool: row(9, 'bool', 8, Uint8Array),
  float16: row(10, 'float', 16, Uint16Array),
  float64: row(11, 'float', 64, Float64Array),
  uint32: row(12, 'uint', 32, Uint32Array),
  uint64: row(13, 'uint', 64, BigUint64Array),
  bfloat16: row(16, 'float', 16, Uint16Array, 13),
  float8e4m3fn: row(17, 'float', 8, Uint8Array, 19),
  float8e4m3fnuz: row(18, 'float', 8, Uint8Array, 19),
  float8e5m2: row(19, 'float', 8, Uint8Array, 19),
  float8e5m2fnuz: row(20, 'float', 8, Uint8Array, 19),
  uint4: row(21, 'uint', 4, Uint8Array, 21),
  int4: row(22, 'int', 4, Uint8Array, 21),
  float4e2m1: row(23, 'float', 4, Uint8Array, 23),
  float8e8m0: row(24, 'float', 8, Uint8Array, 24),
  uint2: row(25, 'uint', 2, Uint8Array, 25),
  int2: row(26, 'int', 2, Uint8Array, 25),
  float6e2m3: row(27, 'float', 6, Uint8Array, 28),
  float6e3m2: row(28, 'float', 6, Uint8Array, 28),
};

/** The types that ops compute in and that carry gradients. */
export const FLOAT: readonly DType[] = ['float32', 'float64', 'float16', 'bfloat16'];
export const SIGNED: readonly DType[] = ['int64', 'int32', 'int16', 'int8'];
export const UNSIGNED: readonly DType[] = ['uint64', 'uint32', 'uint16', 'uint8'];
export const INTEGER: readonly DType[] = [...SIGNED, ...UNSIGNED];
export const INDEX: readonly DType[] = ['int64', 'int32'];
export const NUMERIC: readonly DType[] = [...FLOAT, ...INTEGER];
/** The types that scalar expressions, and so compiled kernels, compute with. */
export const COMPUTABLE: readonly DType[] = [...NUMERIC, 'bool'];
export const ANY = Object.keys(DTYPES) as readonly DType[];

export const isDType = (name: unknown): name is DType => typeof name === 'string' && Object.hasOwn(DTYPES, name);
/** Whether this is one of the four float types that ops compute in and that carry gradients. */
export const isFloat = (type: DType | undefined): boolean => type !== undefined && FLOAT.includes(type);
export const isHalf = (type: DType): boolean => type === 'float16' || type === 'bfloat16';
export const isInteger = (type: DType): boolean => DTYPES[type].kind === 'int' || DTYPES[type].kind === 'uint';
export const isBigInt = (type: DType): boolean => type === 'int64' || type === 'uint64';
export const dtypeOfCode = (code: number): DType | undefined => ANY.find((type) => DTYPES[type].code === code);
export const byteLength = (type: DType, count: number): number => Math.ceil((DTYPES[type].bits * count) / 8);

/** The least and the greatest value of an integer type. */
export function integerRange(type: DType): [bigint, bigint] {
  const { kind, bits } = DTYPES[type];
  const span = 1n << BigInt(bits);
  return kind === 'int' ? [-span / 2n, span / 2n - 1n] : [0n, span - 1n];
}

/**
 * The policy on 16-bit floats: they are stored as they are, and computed and summed in float32. A Cast rounds to 16 bits,
 * and so does a store. `passes/half-floats.ts` applies that to whole graphs.
 */
export const computeType = (type: DType): DType => (isHalf(type) ? 'float32' : type);
