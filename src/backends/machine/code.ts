/** Machine instructions of any processor, on as many registers as they like. */
import type { Assembler, Label } from './assembler.js';

/** A set of registers that can stand in for each other. Scalar floats are in the vector bank. */
export type Bank = 'integer' | 'vector' | 'mask';

export interface Shape {
  readonly bank: Bank;
  readonly bytes: number;
}

export const INTEGER32: Shape = { bank: 'integer', bytes: 4 };
export const INTEGER64: Shape = { bank: 'integer', bytes: 8 };
export const FLOAT32: Shape = { bank: 'vector', bytes: 4 };
export const FLOAT64: Shape = { bank: 'vector', bytes: 8 };

/** A virtual register. Allocation gives it a real one, or else a home in memory. */
export class Virtual implements Shape {
  readonly bank: Bank;
  readonly bytes: number;
  /** The number of its real register, or -1. */
  register = -1;
  /** Constants and parameters have one from the start, and never get a register. */
  home: Address | undefined = undefined;
  /** What it is a copy of, for the time of one loop. */
  original: Virtual | undefined = undefined;
  /** Whether it holds a local. Selection writes all others once. */
  isLocal = false;
  /** How many instructions read it. */
  readers = 0;
  lifetime: Lifetime | undefined = undefined;

  constructor({ bank, bytes }: Shape) {
    this.bank = bank;
    this.bytes = bytes;
  }
}

/** Instruction `i` reads at the position `2i`, and writes at `2i + 1`. So its result may take an operand's register. */
export interface Lifetime {
  readonly virtual: Virtual;
  readonly start: number;
  end: number;
  /** The positions that name it. */
  readonly references: number[];
  /** In how many loops its innermost reference is. */
  depth: number;
  /** About how many loads and stores a register would save, for each instruction that runs while it is held. */
  worth: number;
}

export function real(shape: Shape, register: number): Virtual {
  const virtual = new Virtual(shape);
  virtual.register = register;
  return virtual;
}

/** The numbers of a run of registers, with both its ends. */
export const upTo = (first: number, last: number): number[] =>
  Array.from({ length: last - first + 1 }, (_, i) => first + i);

/**
 * `base + (index << shift) + offset`. Without a base, it counts from the constant at `label`, or else from the
 * stack pointer.
 */
export class Address {
  constructor(
    readonly base: Virtual | undefined,
    readonly offset = 0,
    readonly index: Virtual | undefined = undefined,
    readonly shift = 0,
    readonly label: Label | undefined = undefined,
    /** Whether one element there stands for a vector that has it in every lane. */
    readonly isBroadcast = false,
  ) {}
}

export type MachineOperand = Virtual | Address | Label | number;

/** One way to write an instruction: a row in a processor's table. */
export interface InstructionForm {
  /** `operands` are in the order of assembly language: the result, and then the inputs but for a tied one. */
  readonly encode: (out: Assembler, operands: readonly MachineOperand[]) => void;
  /** Whether the result overwrites the first input. */
  readonly isTied: boolean;
  /** Whether the first two inputs may change places. */
  readonly commutes: boolean;
  /** The input that may be in memory, or -1. */
  readonly memoryInput: number;
  /** A comparison sets the flags for the very next instruction that reads them. Spills leave them alone. */
  readonly flags: 'sets' | 'reads' | undefined;
  /** Whether it has effects of its own, and may overwrite every register. */
  readonly isCall: boolean;
  /** For what needs particular registers: the instructions that it becomes once its operands have theirs. */
  readonly expand: ((instruction: Instruction) => Instruction[]) | undefined;
}

export function form(traits: Partial<InstructionForm>): InstructionForm {
  const { encode = () => {}, isTied = false, commutes = false, memoryInput = -1, isCall = false } = traits;
  return { encode, isTied, commutes, memoryInput, flags: traits.flags, isCall, expand: traits.expand };
}

export interface Instruction {
  readonly form: InstructionForm;
  result: Virtual | undefined;
  readonly inputs: MachineOperand[];
}

export const instruction = (
  form: InstructionForm,
  result: Virtual | undefined,
  ...inputs: MachineOperand[]
): Instruction => ({
  form,
  result,
  inputs,
});

/** An instruction with no result. */
export const perform = (form: InstructionForm, ...inputs: MachineOperand[]): Instruction => ({
  form,
  result: undefined,
  inputs,
});

/** A copy within a bank, of as many bytes as the result has. Allocation makes it a load, a store, or nothing. */
export const MOVE = form({});
export const LABEL = form({ encode: (out, operands) => out.place(operands[0] as Label) });
/**
 * These four only mark stretches of code. Cold code seldom runs: it is entered and left by jumps, and laid out
 * last.
 */
export const LOOP_START = form({});
export const LOOP_END = form({});
export const COLD_START = form({});
export const COLD_END = form({});

export function forEachRead({ inputs }: Instruction, visit: (virtual: Virtual) => void): void {
  for (let i = 0; i < inputs.length; i++) {
    const input = inputs[i];
    if (input instanceof Virtual) visit(input);
    else if (input instanceof Address && input.base) {
      visit(input.base);
      if (input.index) visit(input.index);
    }
  }
}

export function replaceReads({ inputs }: Instruction, replace: (virtual: Virtual) => Virtual): void {
  for (let i = 0; i < inputs.length; i++) {
    const input = inputs[i];
    if (input instanceof Virtual) inputs[i] = replace(input);
    else if (input instanceof Address && input.base) {
      const base = replace(input.base);
      const index = input.index && replace(input.index);
      if (base === input.base && index === input.index) continue;
      inputs[i] = new Address(base, input.offset, index, input.shift, undefined, input.isBroadcast);
    }
  }
}
