/** The three encodings of x86-64, by volume 2, chapter 2 of Intel's manual: legacy with REX, VEX and EVEX. */
import type { Assembler, Label, Patch } from '../assembler.js';
import { Address, form, type InstructionForm, type MachineOperand, Virtual } from '../code.js';

export interface Traits {
  readonly commutes?: boolean;
  readonly flags?: InstructionForm['flags'];
  /** The `m` operand cannot be in memory. */
  readonly isRegisterOnly?: boolean;
  /** It names the low byte of a register. Without REX, four of those would be ah to bh. */
  readonly isByte?: boolean;
  /** Its immediate has 32 bits, and not 8. */
  readonly hasWideImmediate?: boolean;
  /** The opcode with which 8 bits do after all, for a small one. */
  readonly shortOpcode?: number;
  /**
   * How many bytes it touches in memory, given the width of the vector, if not all. EVEX counts short offsets in
   * those.
   */
  readonly touches?: (width: number) => number;
  /** With EVEX, it can repeat one element from memory in all lanes. */
  readonly broadcasts?: boolean;
}

export type X86Form = InstructionForm & Pick<Traits, 'broadcasts'>;

interface Opcode {
  /** 0 to 3 for none, 66, F3 and F2. */
  readonly prefix: number;
  /** 0 to 3 for none, 0F, 0F38 and 0F3A. */
  readonly map: number;
  readonly code: number;
  /** What stands in the `reg` field, if no operand does. */
  readonly digit: number;
  /** If it is absent, it says whether the first register is an integer of 64 bits. */
  readonly w: number | undefined;
  readonly scheme: 'legacy' | 'VEX' | 'EVEX';
  readonly isLocked: boolean;
  readonly isLong: boolean;
}

const PREFIXES = ['', '66', 'F3', 'F2'];
const MAPS = ['', '0F', '0F38', '0F3A'];
const NOTATION = /^(LOCK )?(?:(E?VEX) )?(L1 )?(?:(66|F3|F2) )?(?:(0F|0F38|0F3A) )?(?:W([01]) )?(\w\w)(?: \/(\d))?$/;

function parse(notation: string): Opcode {
  const parts = NOTATION.exec(notation) as string[];
  return {
    isLocked: !!parts[1],
    scheme: (parts[2] ?? 'legacy') as Opcode['scheme'],
    isLong: !!parts[3],
    prefix: PREFIXES.indexOf(parts[4] ?? ''),
    map: MAPS.indexOf(parts[5] ?? ''),
    w: parts[6] ? Number(parts[6]) : undefined,
    code: Number.parseInt(parts[7], 16),
    digit: Number(parts[8] ?? 0),
  };
}

/** The operands of one instruction, by the field that each goes into. */
class Fields {
  reg: number;
  vvvv = 0;
  rm: Virtual | Address | undefined = undefined;
  mask = 0;
  immediate: number | undefined = undefined;
  w: number;
  /** Of the widest vector register. */
  width = 16;
  /** Whether a register is one of the 16 that only EVEX can name. */
  isHigh = false;

  constructor(opcode: Opcode, layout: string, operands: readonly MachineOperand[]) {
    this.reg = opcode.digit;
    let { w } = opcode;
    for (let i = 0; i < layout.length; i++) {
      const operand = operands[i];
      const field = layout[i];
      if (field === 'm') this.rm = operand as Virtual | Address;
      if (field === 'i') this.immediate = operand as number;
      if (!(operand instanceof Virtual)) continue;
      const { register, bank, bytes } = operand;
      if (field === 'r') this.reg = register;
      else if (field === 'v') this.vvvv = register;
      else if (field === 'k') this.mask = register;
      else if (field === 's') this.immediate = register << 4;
      w ??= bank === 'integer' && bytes === 8 ? 1 : 0;
      if (bytes > this.width) this.width = bytes;
      if (register > 15) this.isHigh = true;
    }
    this.w = w ?? 0;
  }

  /** The bits R, X and B, which extend the numbers of registers to 4 bits. For a register in `rm`, X is a fifth. */
  get extensions(): number {
    const { reg, rm } = this;
    if (rm instanceof Virtual) return ((reg & 8) >> 1) | (rm.register >> 3);
    return ((reg & 8) >> 1) | (((rm?.index?.register ?? 0) & 8) >> 2) | ((rm?.base?.register ?? 0) >> 3);
  }
}

export const RSP = 4;
/**
 * In `rm`, 4 says that a SIB byte follows, and as an index that there is none. A base of 5 without an offset means
 * rip.
 */
const SIB = 4;
const NO_INDEX = 4;
const RIP = 5;

const fitsByte = (value: number) => value >= -128 && value < 128;
/** A distance counts from the end of the instruction. The word holds how many bytes of it come after the word. */
const FROM_END: Patch = (following, distance) => distance - 4 - following;

/** The ModRM byte, and the SIB byte and offset that may follow it. */
function writeOperands(out: Assembler, { reg, rm }: Fields, offsetUnit: number, immediateBytes: number): void {
  if (!rm) return;
  const field = (reg & 7) << 3;
  if (rm instanceof Virtual) {
    out.byte(0xc0 | field | (rm.register & 7));
    return;
  }
  const { offset, index, shift, label } = rm;
  if (label) {
    out.byte(field | RIP);
    out.refer(immediateBytes, label, FROM_END);
    return;
  }
  const base = (rm.base?.register ?? RSP) & 7;
  const isShort = offset % offsetUnit === 0 && fitsByte(offset / offsetUnit);
  const mode = offset === 0 && base !== RIP ? 0 : isShort ? 1 : 2;
  if (index || base === SIB) {
    out.byte((mode << 6) | field | SIB);
    out.byte((shift << 6) | (((index?.register ?? NO_INDEX) & 7) << 3) | base);
  } else out.byte((mode << 6) | field | base);
  if (mode === 1) out.byte(offset / offsetUnit);
  if (mode === 2) out.word(offset);
}

function writeLegacy(out: Assembler, { isLocked, prefix, map }: Opcode, fields: Fields, isByte = false): void {
  if (isLocked) out.byte(0xf0);
  if (prefix > 0) out.byte(Number.parseInt(PREFIXES[prefix], 16));
  const rex = (fields.w << 3) | fields.extensions;
  if (rex > 0 || isByte) out.byte(0x40 | rex);
  if (map > 0) out.byte(0x0f);
  if (map > 1) out.byte(map === 2 ? 0x38 : 0x3a);
}

/** Here and in EVEX, the bits that name registers are inverted. */
function writeVex(out: Assembler, { prefix, map, isLong }: Opcode, { extensions, vvvv, w, width }: Fields): void {
  const last = ((~vvvv & 15) << 3) | (isLong || width === 32 ? 4 : 0) | prefix;
  if (map === 1 && w === 0 && (extensions & 3) === 0) {
    out.byte(0xc5);
    out.byte(((~extensions & 4) << 5) | last);
  } else {
    out.byte(0xc4);
    out.byte((~extensions << 5) | map);
    out.byte((w << 7) | last);
  }
}

function writeEvex(out: Assembler, { prefix, map }: Opcode, fields: Fields, isBroadcast: boolean): void {
  const { extensions, reg, vvvv, w, width, mask } = fields;
  out.byte(0x62);
  out.byte((~extensions << 5) | (~reg & 16) | map);
  out.byte((w << 7) | ((~vvvv & 15) << 3) | 4 | prefix);
  out.byte(((width >> 5) << 5) | (isBroadcast ? 16 : 0) | ((~vvvv & 16) >> 1) | mask);
}

function write(out: Assembler, opcode: Opcode, fields: Fields, traits: Traits): void {
  const { rm, width, immediate } = fields;
  const isBroadcast = rm instanceof Address && rm.isBroadcast;
  let offsetUnit = 1;
  if (opcode.scheme === 'legacy') writeLegacy(out, opcode, fields, traits.isByte);
  else if (opcode.scheme === 'VEX' && width < 64 && !fields.isHigh) writeVex(out, opcode, fields);
  else {
    writeEvex(out, opcode, fields, isBroadcast);
    offsetUnit = isBroadcast ? 4 : (traits.touches?.(width) ?? width);
  }
  const shortOpcode = immediate !== undefined && fitsByte(immediate) ? traits.shortOpcode : undefined;
  const immediateBytes = immediate === undefined ? 0 : traits.hasWideImmediate && !shortOpcode ? 4 : 1;
  out.byte(shortOpcode ?? opcode.code);
  writeOperands(out, fields, offsetUnit, immediateBytes);
  if (immediateBytes === 1) out.byte(immediate as number);
  if (immediateBytes === 4) out.word(immediate as number);
}

/**
 * `notation` is the opcode, much as the manual writes it. One that says VEX becomes EVEX where its operands need that.
 *
 * `layout` has a letter for each operand, which says where it goes: `r` in reg, `m` in r/m, `v` in vvvv, `k` in the
 * mask field, `i` in an immediate, and `s` in the top of one. A capital is the result, and after a `+` it is an input
 * too.
 */
export function x86(notation: string, layout: string, traits: Traits = {}): X86Form {
  const opcode = parse(notation);
  const isTied = layout.startsWith('+');
  const letters = layout.slice(isTied ? 1 : 0);
  const fields = letters.toLowerCase();
  const inputs = isTied ? letters : letters.replace(/[A-Z]/, '');
  const generic = form({
    encode: (out, operands) => write(out, opcode, new Fields(opcode, fields, operands), traits),
    isTied,
    commutes: traits.commutes,
    memoryInput: traits.isRegisterOnly ? -1 : inputs.indexOf('m'),
    flags: traits.flags,
  });
  return Object.assign(generic, { broadcasts: traits.broadcasts ?? false });
}

/** The short encoding serves only backwards, where the distance is known. */
export function jump(short: number, near: readonly number[], flags?: 'reads'): InstructionForm {
  const encode = (out: Assembler, operands: readonly MachineOperand[]) => {
    const label = operands[0] as Label;
    const distance = label.position - (out.length + 2);
    if (label.position >= 0 && fitsByte(distance)) out.bytes([short, distance]);
    else {
      out.bytes(near);
      out.refer(0, label, FROM_END);
    }
  };
  return form({ encode, flags });
}

/** The manual's no-ops of 1 to 8 bytes. */
const NO_OPS = [
  [0x90],
  [0x66, 0x90],
  [0x0f, 0x1f, 0],
  [0x0f, 0x1f, 0x40, 0],
  [0x0f, 0x1f, 0x44, 0, 0],
  [0x66, 0x0f, 0x1f, 0x44, 0, 0],
  [0x0f, 0x1f, 0x80, 0, 0, 0, 0],
  [0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
];
const LOOP_ALIGNMENT = 32;

export function align(out: Assembler): void {
  while (out.gapTo(LOOP_ALIGNMENT) > 0) out.bytes(NO_OPS[Math.min(out.gapTo(LOOP_ALIGNMENT), NO_OPS.length) - 1]);
}
