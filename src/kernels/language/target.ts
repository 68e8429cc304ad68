/** What a kernel may assume of the processor that runs it. */

export type TargetName = 'avx512vnni' | 'avx512' | 'avx2' | 'neonDot' | 'neon' | 'simd128' | 'relaxedSimd';

export interface Target {
  readonly name: TargetName;
  /** 32-bit lanes in a vector. */
  readonly lanes: number;
  /** The type of sizes, strides and addresses. */
  readonly index: 'int64' | 'int32';
  /** Whether a multiplication and an addition are one instruction. */
  readonly fma: boolean;
  /** Whether each lane can shift by a count of its own. */
  readonly laneShifts: boolean;
  /**
   * The bytes that `dotBytes` takes as its first operand, if the target has it. With 7 bits, the 16-bit sums of
   * `pmaddubsw` cannot saturate, and all engines agree on WebAssembly's relaxed dot product.
   */
  readonly byteDot?: 'uint8' | 'int8' | 'uint7';
  /** The block of a matrix product whose sums stay in registers, with room left for its operands. */
  readonly tile: {
    readonly rows: number;
    readonly vectors: number;
    /** The steps in one round of its loop. A power of two. */
    readonly depth: number;
  };
  /** The second-level cache that one core has, at the least. */
  readonly cacheBytes: number;
}

const native = { index: 'int64', fma: true, laneShifts: true, cacheBytes: 2 ** 19 } as const;
const wasm = { index: 'int32', lanes: 4, laneShifts: false, cacheBytes: 2 ** 19 } as const;
const wide = { ...native, lanes: 16, tile: { rows: 6, vectors: 4, depth: 4 }, cacheBytes: 2 ** 20 };
const avx512: Target = { ...wide, name: 'avx512', byteDot: 'uint7' };
const neon: Target = { ...native, name: 'neon', lanes: 4, tile: { rows: 6, vectors: 4, depth: 2 } };

export const TARGETS: Readonly<Record<TargetName, Target>> = {
  avx512vnni: { ...avx512, name: 'avx512vnni', byteDot: 'uint8' },
  avx512,
  avx2: { ...native, name: 'avx2', lanes: 8, byteDot: 'uint7', tile: { rows: 6, vectors: 2, depth: 4 } },
  neonDot: { ...neon, name: 'neonDot', byteDot: 'int8' },
  neon,
  // V8 does all the loads of a step before its arithmetic, so the operands need registers of their own.
  simd128: { ...wasm, name: 'simd128', fma: false, tile: { rows: 2, vectors: 4, depth: 1 } },
  relaxedSimd: { ...wasm, name: 'relaxedSimd', fma: true, byteDot: 'uint7', tile: { rows: 3, vectors: 3, depth: 1 } },
};

/** A kernel may load, and must ignore, this many bytes past the end of any buffer. */
export const SLACK_BYTES = 256;
