/** What a kernel may assume of the processor that runs it. */

export type TargetName = 'avx512' | 'avx2' | 'sse' | 'neon' | 'portable' | 'simd128' | 'relaxedSimd';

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
  /** The block of a matrix product whose sums stay in registers, with room left for its operands. */
  readonly tile: { readonly rows: number; readonly vectors: number };
}

const native = { index: 'int64', fma: true, laneShifts: true } as const;
const wasm = { index: 'int32', lanes: 4, laneShifts: false } as const;

export const TARGETS: Readonly<Record<TargetName, Target>> = {
  avx512: { ...native, name: 'avx512', lanes: 16, tile: { rows: 8, vectors: 2 } },
  avx2: { ...native, name: 'avx2', lanes: 8, tile: { rows: 6, vectors: 2 } },
  sse: { ...native, name: 'sse', lanes: 4, fma: false, tile: { rows: 5, vectors: 2 } },
  neon: { ...native, name: 'neon', lanes: 4, tile: { rows: 6, vectors: 4 } },
  // Plain C for any processor. It has the shape of AVX-512, so that any machine can test those tiles.
  portable: { ...native, name: 'portable', lanes: 16, fma: false, tile: { rows: 8, vectors: 2 } },
  // V8 does all the loads of a step before its arithmetic, so the operands need registers of their own.
  simd128: { ...wasm, name: 'simd128', fma: false, tile: { rows: 2, vectors: 4 } },
  relaxedSimd: { ...wasm, name: 'relaxedSimd', fma: true, tile: { rows: 3, vectors: 3 } },
};

/** A kernel may load, and must ignore, this many bytes past the end of any buffer. */
export const SLACK_BYTES = 256;
