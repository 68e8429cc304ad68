/** WebAssembly's encodings, by the loop language's names for them. */
import type { MemoryType, Operation, RegisterType } from '../../kernels/language/program.js';

export function unsigned(value: number): number[] {
  return value < 0x80 ? [value] : [(value & 0x7f) | 0x80, ...unsigned(value >>> 7)];
}

export function signed(value: bigint): number[] {
  const low = Number(value & 0x7fn);
  return value >= -0x40n && value < 0x40n ? [low] : [low | 0x80, ...signed(value >> 7n)];
}

export const simd = (code: number): number[] => [0xfd, ...unsigned(code)];

export const VALUE_TYPES = { i32: 0x7f, i64: 0x7e, f32: 0x7d, f64: 0x7c, v128: 0x7b } as const;

export const CONTROL = {
  ...{ loop: 0x03, if: 0x04, else: 0x05, end: 0x0b, branchIf: 0x0d, return: 0x0f, call: 0x10, select: 0x1b },
  ...{ get: 0x20, set: 0x21, int32: 0x41, int64: 0x42, float32: 0x43, float64: 0x44, isZero: 0x45, noResult: 0x40 },
} as const;

export const VECTOR = {
  ...{ load: 0x00, loadSplat: 0x09, store: 0x0b, constant: 0x0c, shuffle: 0x0d, load32: 0x5c, select: 0x52 },
  ...{ splatInteger: 0x11, splatFloat: 0x13, integerLane: 0x1b, setIntegerLane: 0x1c, floatLane: 0x1f },
  setFloatLane: 0x20,
} as const;

type Table = Partial<Record<Operation, number>>;

const INT32: Table = {
  ...{ equal: 0x46, less: 0x48, lessOrEqual: 0x4c, add: 0x6a, sub: 0x6b, mul: 0x6c, div: 0x6d, rem: 0x6f },
  ...{ and: 0x71, or: 0x72, xor: 0x73, shiftLeft: 0x74, shiftRight: 0x75 },
};
const INT64: Table = {
  ...{ equal: 0x51, less: 0x53, lessOrEqual: 0x57, add: 0x7c, sub: 0x7d, mul: 0x7e, div: 0x7f, rem: 0x81 },
  ...{ and: 0x83, or: 0x84, xor: 0x85, shiftLeft: 0x86, shiftRight: 0x87 },
};

export const SCALAR_OPERATIONS: Readonly<Record<RegisterType, Table>> = {
  bool: INT32,
  int32: INT32,
  uint32: { ...INT32, less: 0x49, lessOrEqual: 0x4d, div: 0x6e, rem: 0x70, shiftRight: 0x76 },
  int64: INT64,
  uint64: { ...INT64, less: 0x54, lessOrEqual: 0x58, div: 0x80, rem: 0x82, shiftRight: 0x88 },
  float32: {
    ...{ equal: 0x5b, less: 0x5d, lessOrEqual: 0x5f, abs: 0x8b, neg: 0x8c, ceil: 0x8d, floor: 0x8e, round: 0x90 },
    ...{ sqrt: 0x91, add: 0x92, sub: 0x93, mul: 0x94, div: 0x95 },
  },
  float64: {
    ...{ equal: 0x61, less: 0x63, lessOrEqual: 0x65, abs: 0x99, neg: 0x9a, ceil: 0x9b, floor: 0x9c, round: 0x9e },
    ...{ sqrt: 0x9f, add: 0xa0, sub: 0xa1, mul: 0xa2, div: 0xa3 },
  },
};

const INT32_LANES: Table = {
  ...{ equal: 0x37, less: 0x39, lessOrEqual: 0x3d, not: 0x4d, and: 0x4e, or: 0x50, xor: 0x51 },
  ...{ shiftLeft: 0xab, shiftRight: 0xac, add: 0xae, sub: 0xb1, mul: 0xb5, dotPairs: 0xba, dotBytes: 0x113 },
};

export const VECTOR_OPERATIONS: Readonly<Partial<Record<RegisterType, Table>>> = {
  bool: INT32_LANES,
  int32: INT32_LANES,
  uint32: { ...INT32_LANES, less: 0x3a, lessOrEqual: 0x3e, shiftRight: 0xad },
  float32: {
    ...{ equal: 0x41, less: 0x43, lessOrEqual: 0x45, ceil: 0x67, floor: 0x68, round: 0x6a, abs: 0xe0, neg: 0xe1 },
    ...{ sqrt: 0xe3, add: 0xe4, sub: 0xe5, mul: 0xe6, div: 0xe7, min: 0xea, max: 0xeb, fma: 0x105 },
  },
};

type Conversions = Partial<Record<RegisterType, Partial<Record<RegisterType, number[]>>>>;

/** By source and result. A pair that is absent needs no instruction. */
export const SCALAR_CASTS: Conversions = {
  int32: { int64: [0xac], uint64: [0xac], float32: [0xb2], float64: [0xb7] },
  uint32: { int64: [0xad], uint64: [0xad], float32: [0xb3], float64: [0xb8] },
  int64: { int32: [0xa7], uint32: [0xa7], float32: [0xb4], float64: [0xb9] },
  uint64: { int32: [0xa7], uint32: [0xa7], float32: [0xb5], float64: [0xba] },
  float32: { int32: [0xfc, 0], uint32: [0xfc, 1], int64: [0xfc, 4], uint64: [0xfc, 5], float64: [0xbb] },
  float64: { int32: [0xfc, 2], uint32: [0xfc, 3], int64: [0xfc, 6], uint64: [0xfc, 7], float32: [0xb6] },
};

export const VECTOR_CASTS: Conversions = {
  int32: { float32: simd(0xfa) },
  uint32: { float32: simd(0xfb) },
  float32: { int32: simd(0xf8), uint32: simd(0xf9) },
};

export const SCALAR_BITCASTS: Conversions = {
  int32: { float32: [0xbe] },
  uint32: { float32: [0xbe] },
  int64: { float64: [0xbf] },
  uint64: { float64: [0xbf] },
  float32: { int32: [0xbc], uint32: [0xbc] },
  float64: { int64: [0xbd], uint64: [0xbd] },
};

export const LOADS: Readonly<Record<MemoryType, number>> = {
  ...{ int32: 0x28, uint32: 0x28, int64: 0x29, uint64: 0x29, float32: 0x2a, float64: 0x2b },
  ...{ int8: 0x2c, uint8: 0x2d, int16: 0x2e, uint16: 0x2f },
};

export const STORES: Readonly<Record<MemoryType, number>> = {
  ...{ int32: 0x36, uint32: 0x36, int64: 0x37, uint64: 0x37, float32: 0x38, float64: 0x39 },
  ...{ int8: 0x3a, uint8: 0x3a, int16: 0x3b, uint16: 0x3b },
};

/** The load of four narrow integers, and the steps that widen them to 32 bits. */
export const WIDENING_LOADS: Readonly<Partial<Record<MemoryType, readonly number[]>>> = {
  int8: [VECTOR.load32, 0x87, 0xa7],
  uint8: [VECTOR.load32, 0x89, 0xa9],
  int16: [0x03],
  uint16: [0x04],
};

/** Stores of one lane, by its bytes. */
export const LANE_STORES: Readonly<Record<number, number>> = { 1: 0x58, 2: 0x59, 4: 0x5a, 8: 0x5b };
