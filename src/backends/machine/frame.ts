/** The stack frame of a function, and what a calling convention asks of it. */
import {
  Address,
  type Bank,
  type Instruction,
  type InstructionForm,
  instruction,
  perform,
  real,
  type Shape,
} from './code.js';

export interface Convention {
  /** The registers that allocation may use. Those that need no saving come first. */
  readonly registers: Readonly<Record<Bank, readonly number[]>>;
  /** Those that a function must give back as it found them, and how many bytes of each. */
  readonly preserved: readonly { readonly shape: Shape; readonly registers: readonly number[] }[];
  /** Where integer arguments go. */
  readonly arguments: readonly number[];
}

/** How a register of some shape is filled and emptied. */
export interface Transfers {
  readonly copy: InstructionForm;
  readonly load: InstructionForm;
  readonly store: InstructionForm;
}

const WORD_BYTES = 8;
export const MOST_ARGUMENTS = 6;
/** A kernel's `(arguments, begin, end, thread)`. */
export const PARAMETERS = ['arguments', 'begin', 'end', 'thread'] as const;

const word = (position: number) => new Address(undefined, position * WORD_BYTES);

/**
 * Every frame starts with these words. A call's arguments wait at the very bottom, which is where Windows wants room
 * for the first four and looks for the others. Between calls, that room is scratch.
 */
export const FIXED = {
  argument: word,
  callee: word(MOST_ARGUMENTS),
  /** What is needed to return: the caller's stack pointer on x86-64, and the link register on AArch64. */
  link: word(MOST_ARGUMENTS + 1),
  parameter: (position: number) => word(MOST_ARGUMENTS + 2 + position),
  bytes: (MOST_ARGUMENTS + 2 + PARAMETERS.length) * WORD_BYTES,
};

/** A stack grows by touching the guard page at its end, so a large frame is entered in steps of less than a page. */
const MOST_STEP_BYTES = 2048;

export function stepsOf(frameBytes: number): number[] {
  const count = Math.ceil(frameBytes / MOST_STEP_BYTES);
  return Array.from({ length: count }, (_, step) => Math.min(MOST_STEP_BYTES, frameBytes - step * MOST_STEP_BYTES));
}

export class Frame {
  /** For each bank, a bit for each register that the function writes. */
  readonly written: Record<Bank, number> = { integer: 0, vector: 0, mask: 0 };

  constructor(public bytes: number) {}

  /** Room for a register, aligned to its size. */
  reserve(shape: Shape): Address {
    const size = Math.max(shape.bytes, WORD_BYTES);
    const offset = Math.ceil(this.bytes / size) * size;
    this.bytes = offset + size;
    return new Address(undefined, offset);
  }

  /** The instructions that keep the caller's registers, and those that bring them back. */
  preserve(
    convention: Convention,
    transfers: (shape: Shape) => Transfers,
  ): Record<'saves' | 'restores', Instruction[]> {
    const saves: Instruction[] = [];
    const restores: Instruction[] = [];
    for (const { shape, registers } of convention.preserved) {
      for (const register of registers.filter((number) => (this.written[shape.bank] >> number) & 1)) {
        const slot = this.reserve(shape);
        saves.push(perform(transfers(shape).store, slot, real(shape, register)));
        restores.push(instruction(transfers(shape).load, real(shape, register), slot));
      }
    }
    return { saves, restores };
  }
}
