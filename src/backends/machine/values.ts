/** A loop program as a graph: each value knows how it is computed, so that patterns can be matched on it. */
import type { Definition, MemoryType, Operation, Register, RegisterType } from '../../kernels/language/program.js';

/** Calls the function at the address that is the first operand, with integers. */
export interface Invocation {
  readonly kind: 'invoke';
  readonly operands: readonly Register[];
  /** Whether it takes them as a kernel does, in slots that its first parameter points to. */
  readonly inSlots?: boolean;
}

export type Origin = Definition | Invocation;
export type ValueKind = Operation | Exclude<Origin['kind'], 'operation'>;

export class Value {
  readonly kind: ValueKind;
  /** Of an integer constant that an instruction can hold: a signed number of 32 bits, which has the constant's bits. */
  readonly immediate: number | undefined;
  /** How often it is an operand, of values and of statements. */
  uses = 0;
  /** The last value that has it for an operand. */
  lastUser: Value | undefined = undefined;
  /** Whether it is assigned again. All other values keep what they were defined as. */
  isLocal = false;

  constructor(
    readonly id: number,
    readonly type: RegisterType,
    readonly vector: boolean,
    /** For its details, such as a slot or a lane. `operands` takes the place of the registers in it. */
    readonly as: Origin,
    readonly operands: readonly Value[],
  ) {
    this.kind = as.kind === 'operation' ? as.operation : as.kind;
    const integer = integerOf(this);
    const signed = integer === undefined ? Number.NaN : Number(BigInt.asIntN(8 * bytesOf(this), integer));
    this.immediate = signed === (signed | 0) ? signed : undefined;
  }
}

export interface Location {
  readonly memory: MemoryType;
  readonly address: Value;
  readonly offset: number;
}

export type Statement =
  | { readonly kind: 'define'; readonly value: Value }
  | { readonly kind: 'assign'; readonly local: Value; readonly source: Value }
  | { readonly kind: 'store'; readonly place: Location; readonly source: Value; readonly count: Value | undefined }
  | { readonly kind: 'prefetch'; readonly place: Location }
  | { readonly kind: 'if'; readonly condition: Value; readonly yes: Statements; readonly no: Statements }
  | { readonly kind: 'repeat'; readonly body: Statements; readonly condition: Value }
  | { readonly kind: 'fail' };

export type Statements = readonly Statement[];

export const isSigned = ({ type }: Value): boolean => type === 'int32' || type === 'int64';
export const isReal = ({ type }: Value): boolean => type === 'float32' || type === 'float64';
/** Of a scalar, or of one lane. */
export const bytesOf = ({ type }: Value): number =>
  type === 'float64' || type === 'int64' || type === 'uint64' ? 8 : 4;

/** The value of a constant of an integer type. */
export function integerOf({ as }: Value): bigint | undefined {
  return as.kind === 'constant' && typeof as.value === 'bigint' ? as.value : undefined;
}

export function unsupported({ kind, type, vector }: Value): never {
  throw new Error(`No instruction does ${kind} on ${vector ? 'vectors of ' : ''}${type}.`);
}
