/** A built kernel, as emitters see it: structured control flow around one machine operation per instruction. */
import type { DType } from '../../ir/dtype.js';

/** A scalar bool is 0 or 1. A bool lane has all its 32 bits equal. */
export type RegisterType = 'float32' | 'float64' | 'int32' | 'uint32' | 'int64' | 'uint64' | 'bool';
/** Narrow integers are widened as they are loaded, and truncated as they are stored. */
export type MemoryType = Exclude<RegisterType, 'bool'> | 'int8' | 'uint8' | 'int16' | 'uint16';

export interface Register {
  readonly id: number;
  readonly type: RegisterType;
  /** Only types of 32 bits have vectors. */
  readonly vector: boolean;
}

/**
 * Operands are all vectors or all scalars, but for the count of a shift. Divisors, shift counts and values to
 * convert are in range: the builder has guarded them. `min` and `max` are for float32 vectors, and give their first operand
 * unless the second is beyond it.
 *
 * The dot products are for int32 vectors, whose lanes they read as narrower integers. `dotPairs` sums the two products of
 * signed 16-bit halves. `dotBytes` adds the four products of bytes to its third operand: the bytes of the second are signed,
 * and those of the first are what the target's `byteDot` says.
 */
export type Operation =
  | ('add' | 'sub' | 'mul' | 'div' | 'rem' | 'fma' | 'neg' | 'abs' | 'floor' | 'ceil' | 'round' | 'sqrt')
  | ('and' | 'or' | 'xor' | 'not' | 'shiftLeft' | 'shiftRight' | 'equal' | 'less' | 'lessOrEqual')
  | ('min' | 'max' | 'select' | 'cast' | 'bitcast' | 'copy' | 'splat' | 'pack')
  | ('dotPairs' | 'dotBytes');

/** float64 functions that come from the platform, by their names in C. */
export const LIBRARY_FUNCTIONS = [
  ...(['exp', 'expm1', 'log', 'log1p', 'pow', 'fmod', 'sin', 'cos', 'tan', 'asin', 'acos', 'atan'] as const),
  ...(['sinh', 'cosh', 'tanh', 'asinh', 'acosh', 'atanh'] as const),
];
export type LibraryFunction = (typeof LIBRARY_FUNCTIONS)[number];

/** What gives a new register its value, on any device. */
export type CoreDefinition =
  | { readonly kind: 'argument'; readonly slot: number }
  | { readonly kind: 'constant'; readonly value: number | bigint }
  | { readonly kind: 'operation'; readonly operation: Operation; readonly operands: readonly Register[] }
  | { readonly kind: 'call'; readonly name: LibraryFunction; readonly operands: readonly Register[] }
  | { readonly kind: 'lane'; readonly source: Register; readonly lane: number };

/** The CPU and the GPU each add `Sources` of values, and `Effects`: above all, their ways to reach memory. */
export type Statement<Sources, Effects> =
  | { readonly kind: 'define'; readonly result: Register; readonly as: CoreDefinition | Sources }
  | { readonly kind: 'assign'; readonly local: Register; readonly source: Register }
  | {
      readonly kind: 'if';
      readonly condition: Register;
      readonly yes: readonly Statement<Sources, Effects>[];
      readonly no: readonly Statement<Sources, Effects>[];
    }
  /** Runs the body, and again while the condition that it computed holds. */
  | { readonly kind: 'repeat'; readonly body: readonly Statement<Sources, Effects>[]; readonly condition: Register }
  | { readonly kind: 'fail' }
  | Effects;

export interface Place {
  readonly memory: MemoryType;
  readonly address: Register;
  /** Bytes after the address; never negative. */
  readonly offset: number;
}

export type CpuSource =
  | { readonly kind: 'range'; readonly which: 'begin' | 'end' | 'thread' }
  | { readonly kind: 'shuffle'; readonly first: Register; readonly second: Register; readonly lanes: readonly number[] }
  | { readonly kind: 'load' | 'loadSplat'; readonly place: Place };

export type CpuEffect =
  /** With a `count`, only that many lanes are stored: none if it is negative, all if it is larger than the vector. */
  | { readonly kind: 'store'; readonly place: Place; readonly source: Register; readonly count?: Register }
  | { readonly kind: 'prefetch'; readonly place: Place };

export type Definition = CoreDefinition | CpuSource;
export type Instruction = Statement<CpuSource, CpuEffect>;
export type Block = readonly Instruction[];

export interface LoopProgram {
  readonly registers: readonly Register[];
  readonly body: Block;
}

export function registerType(type: DType): RegisterType {
  if (type === 'float16' || type === 'bfloat16') return 'float32';
  if (type === 'int8' || type === 'uint8' || type === 'int16' || type === 'uint16') return 'int32';
  return type as RegisterType;
}
