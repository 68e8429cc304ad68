/** Loads and stores on AArch64. */
import { DTYPES } from '../../../ir/dtype.js';
import type { MemoryType } from '../../../kernels/language/program.js';
import { type Address, INTEGER64, type InstructionForm, type Shape, type Virtual } from '../code.js';
import type { Transfers } from '../frame.js';
import type { Selector } from '../selector.js';
import { INTEGER, MEMORY, NEON } from './forms.js';
import { addNumber } from './scalars.js';

/** By their bytes. */
const OF_INTEGERS: Readonly<Record<number, Transfers>> = {
  4: { copy: INTEGER.mov, load: MEMORY.ldrW, store: MEMORY.strW },
  8: { copy: INTEGER.mov, load: MEMORY.ldrX, store: MEMORY.strX },
};
const OF_VECTORS: Readonly<Record<number, Transfers>> = {
  4: { copy: NEON.mov, load: MEMORY.ldrS, store: MEMORY.strS },
  8: { copy: NEON.mov, load: MEMORY.ldrD, store: MEMORY.strD },
  16: { copy: NEON.mov, load: MEMORY.ldrQ, store: MEMORY.strQ },
};

export const transfers = ({ bank, bytes }: Shape): Transfers => (bank === 'integer' ? OF_INTEGERS : OF_VECTORS)[bytes];

/** For a vector, the load of four elements, and then the steps that each double their width. */
const WIDENING: Partial<Record<MemoryType, { scalar: InstructionForm; vector: readonly InstructionForm[] }>> = {
  int8: { scalar: MEMORY.ldrsb, vector: [MEMORY.ldrS, NEON.sxtlFrom8, NEON.sxtlFrom16] },
  uint8: { scalar: MEMORY.ldrb, vector: [MEMORY.ldrS, NEON.uxtlFrom8, NEON.uxtlFrom16] },
  int16: { scalar: MEMORY.ldrsh, vector: [MEMORY.ldrD, NEON.sxtlFrom16] },
  uint16: { scalar: MEMORY.ldrh, vector: [MEMORY.ldrD, NEON.uxtlFrom16] },
};

/** By the bits that are kept. */
const NARROWING: Partial<
  Record<number, { scalar: InstructionForm; steps: readonly InstructionForm[]; vector: InstructionForm }>
> = {
  8: { scalar: MEMORY.strb, steps: [NEON.xtnTo16, NEON.xtnTo8], vector: MEMORY.strS },
  16: { scalar: MEMORY.strh, steps: [NEON.xtnTo16], vector: MEMORY.strD },
};

const inTurn = (s: Selector, steps: readonly InstructionForm[], first: Virtual) =>
  steps.reduce((x, step) => s.make(step, s.vectorShape, x), first);

export function load(s: Selector, shape: Shape, memory: MemoryType, address: Address): Virtual {
  const widening = WIDENING[memory];
  if (!widening || shape.bank === 'integer') return s.make(widening?.scalar ?? transfers(shape).load, shape, address);
  return inTurn(s, widening.vector.slice(1), s.make(widening.vector[0], shape, address));
}

/** This load takes nothing but a register for its address. */
export function loadSplat(s: Selector, { base, index, shift, offset }: Address): Virtual {
  let address = base as Virtual;
  if (index) address = s.make(INTEGER.addShifted, INTEGER64, address, index, shift);
  if (offset !== 0) address = addNumber(s, address, offset);
  return s.make(NEON.ld1r, s.vectorShape, address);
}

export function store(s: Selector, memory: MemoryType, address: Address, source: Virtual): void {
  const narrowing = NARROWING[DTYPES[memory].bits];
  if (!narrowing || source.bank === 'integer') s.emit(narrowing?.scalar ?? transfers(source).store, address, source);
  else s.emit(narrowing.vector, address, inTurn(s, narrowing.steps, source));
}
