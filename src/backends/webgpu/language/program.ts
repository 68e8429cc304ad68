/** A built GPU kernel, as its printer sees it: the shared statements, with groups, threads, shared memory and barriers. */
import type { Arithmetic } from '../../../kernels/language/lower.js';
import type { Register, RegisterType, Statement } from '../../../kernels/language/program.js';

/** Every WebGPU device allows this many threads in a workgroup. */
export const WORKGROUP_SIZE = 256;

export const GPU_ARITHMETIC: Arithmetic = { lanes: 4, index: 'int32', fma: true, laneShifts: true };

/** A buffer of the launch. One of words holds the bits of any type, and gives two words to a 64-bit element. */
export interface Port {
  readonly space: 'buffer';
  readonly element: 'word' | 'float16';
  isWritten: boolean;
}

/** An array that the threads of a workgroup share, or one that each has for itself. */
export interface OnChip {
  readonly space: 'workgroup' | 'private';
  readonly type: RegisterType;
  readonly vector: boolean;
  readonly length: number;
}

export type Memory = Port | OnChip;

export type GpuSource =
  | { readonly kind: 'builtin'; readonly which: 'group' | 'thread' }
  | { readonly kind: 'load'; readonly memory: Memory; readonly index: Register };

export type GpuEffect =
  | { readonly kind: 'store'; readonly memory: Memory; readonly index: Register; readonly source: Register }
  | { readonly kind: 'barrier' };

export type GpuStatement = Statement<GpuSource, GpuEffect>;

export interface GpuProgram {
  readonly ports: readonly Port[];
  readonly arrays: readonly OnChip[];
  /** The int32 words in the slots of its arguments. */
  readonly sizes: readonly number[];
  readonly mayFail: boolean;
  readonly body: readonly GpuStatement[];
}
