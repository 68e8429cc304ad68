/**
 * The encodings of AArch64, by chapter C4 of Arm's manual. Every instruction is one word, with registers in fixed
 * places.
 */
import type { Assembler, Label, Patch } from '../assembler.js';
import { type Address, form, type InstructionForm, type MachineOperand, Virtual } from '../code.js';

/** In a base, and in a sum with an immediate. Elsewhere 31 is the register that is always zero. */
export const SP = 31;
/** No value is allocated to it. It holds offsets that an instruction has no room for, and the address of a callee. */
export const SCRATCH = 16;

interface Traits {
  readonly flags?: InstructionForm['flags'];
  /** The bits for an immediate operand. `width` is that of the first register, in bits. */
  readonly immediate?: (value: number, width: number) => number;
}

/** Where the fields Rd, Rn, Ra and Rm start. */
const FIELDS: Readonly<Record<string, number>> = { d: 0, n: 5, a: 10, m: 16 };
const WIDE_INTEGER = 1 << 31;
const WIDE_FLOAT = 1 << 22;

function operandBits(fields: string, operands: readonly MachineOperand[], { immediate }: Traits): number {
  let bits = 0;
  for (let i = 0; i < fields.length; i++) {
    const operand = operands[i];
    if (operand instanceof Virtual) bits |= operand.register << FIELDS[fields[i]];
    else if (immediate) bits |= immediate(operand as number, 8 * (operands[0] as Virtual).bytes);
  }
  return bits;
}

function sizeBits(operands: readonly MachineOperand[]): number {
  const isWide = (bank: string) =>
    operands.find((x): x is Virtual => x instanceof Virtual && x.bank === bank)?.bytes === 8;
  return (isWide('integer') ? WIDE_INTEGER : 0) | (isWide('vector') ? WIDE_FLOAT : 0);
}

function formOf(word: number, layout: string, traits: Traits, isSized: boolean): InstructionForm {
  const fields = layout.replace('+', '');
  return form({
    encode: (out, operands) =>
      out.word(word | operandBits(fields, operands, traits) | (isSized ? sizeBits(operands) : 0)),
    isTied: layout.startsWith('+'),
    flags: traits.flags,
  });
}

/**
 * `layout` has the field of each operand: `d`, `n`, `m`, `a`, or `i` for an immediate. After a `+`, the result is
 * an input too.
 */
export const fixed = (word: number, layout: string, traits: Traits = {}): InstructionForm =>
  formOf(word, layout, traits, false);

/** The same for scalars of either width. The first integer sets the bit `sf`, and the first float the field `ftype`. */
export const sized = (word: number, layout: string, traits: Traits = {}): InstructionForm =>
  formOf(word, layout, traits, true);

/** Distances count in words. */
function distanceAt(first: number, bits: number): Patch {
  return (word, distance) => {
    if (Math.abs(distance) >= 2 ** (bits + 1)) throw new Error('A kernel is too long for the jumps in it.');
    return word | (((distance >> 2) & (2 ** bits - 1)) << first);
  };
}

const NEAR = distanceAt(5, 19);
const FAR = distanceAt(0, 26);

export function branch(word: number, flags?: 'reads'): InstructionForm {
  return form({ encode: (out, operands) => out.refer(word, operands[0] as Label, flags ? NEAR : FAR), flags });
}

const SCALED_OFFSET = 1 << 24;
const PLUS_REGISTER = 0x0020_6800;
const PLUS_SIGNED_WORD = 0x0020_c800;
const SHIFTED = 1 << 12;
const MOVZ = 0x5280_0000;
const MOVK_HIGH = 0x72a0_0000;

function writeAccess(out: Assembler, word: number, bytes: number, { base, index, shift, offset }: Address): void {
  const scaled = word | ((base?.register ?? SP) << 5);
  const other = scaled & ~SCALED_OFFSET;
  if (index) out.word(other | PLUS_REGISTER | (index.register << 16) | (shift > 0 ? SHIFTED : 0));
  else if (offset >= 0 && offset % bytes === 0 && offset / bytes < 4096) out.word(scaled | ((offset / bytes) << 10));
  else if (offset >= -256 && offset < 256) out.word(other | ((offset & 0x1ff) << 12));
  else {
    out.word(MOVZ | ((offset & 0xffff) << 5) | SCRATCH);
    out.word(MOVK_HIGH | ((offset >>> 16) << 5) | SCRATCH);
    out.word(other | PLUS_SIGNED_WORD | (SCRATCH << 16));
  }
}

/**
 * `word` is the form with a scaled offset, from which the other modes follow. `literal` is the one that loads a
 * constant.
 */
export function load(word: number, bytes: number, literal = 0): InstructionForm {
  const encode = (out: Assembler, operands: readonly MachineOperand[]) => {
    const { register } = operands[0] as Virtual;
    const address = operands[1] as Address;
    if (address.label) out.refer(literal | register, address.label, NEAR);
    else writeAccess(out, word | register, bytes, address);
  };
  return form({ encode });
}

/** Its inputs are the address, and what is stored unless it is a prefetch. */
export function store(word: number, bytes: number): InstructionForm {
  const encode = (out: Assembler, operands: readonly MachineOperand[]) =>
    writeAccess(out, word | ((operands[1] as Virtual | undefined)?.register ?? 0), bytes, operands[0] as Address);
  return form({ encode });
}

const NOP = 0xd503_201f;
const LOOP_ALIGNMENT = 16;

export function align(out: Assembler): void {
  while (out.gapTo(LOOP_ALIGNMENT) > 0) out.word(NOP);
}
