/** The AArch64 instructions that are used. Each is named by its mnemonic, and then by what tells its forms apart. */
import { form, type Virtual } from '../code.js';
import { branch, fixed, load, sized, store } from './encode.js';

const at = (first: number) => ({ immediate: (value: number) => value << first });
/** Shifts are moves of a bit field: a rotation, and the number of the highest bit that is kept. */
const bitField = (rotation: number, highest: number, width: number) =>
  (width === 64 ? 1 << 22 : 0) | (rotation << 16) | (highest << 10);
const leftward = {
  immediate: (count: number, width: number) => bitField(-count & (width - 1), width - 1 - count, width),
};
const rightward = { immediate: (count: number, width: number) => bitField(count, width - 1, width) };

export const INTEGER = {
  mov: sized(0x2a00_03e0, 'dm'),
  movZeroExtending: fixed(0x2a00_03e0, 'dm'),
  movImmediate: sized(0x5280_0000, 'di', at(5)),
  sxtw: fixed(0x9340_7c00, 'dn'),
  add: sized(0x0b00_0000, 'dnm'),
  addShifted: sized(0x0b00_0000, 'dnmi', at(10)),
  addImmediate: sized(0x1100_0000, 'dni', at(10)),
  sub: sized(0x4b00_0000, 'dnm'),
  subImmediate: sized(0x5100_0000, 'dni', at(10)),
  mul: sized(0x1b00_7c00, 'dnm'),
  msub: sized(0x1b00_8000, 'dnma'),
  sdiv: sized(0x1ac0_0c00, 'dnm'),
  udiv: sized(0x1ac0_0800, 'dnm'),
  and: sized(0x0a00_0000, 'dnm'),
  orr: sized(0x2a00_0000, 'dnm'),
  eor: sized(0x4a00_0000, 'dnm'),
  lsl: sized(0x1ac0_2000, 'dnm'),
  lsr: sized(0x1ac0_2400, 'dnm'),
  asr: sized(0x1ac0_2800, 'dnm'),
  lslImmediate: sized(0x5300_0000, 'dni', leftward),
  lsrImmediate: sized(0x5300_0000, 'dni', rightward),
  asrImmediate: sized(0x1300_0000, 'dni', rightward),
  cmp: sized(0x6b00_001f, 'nm', { flags: 'sets' }),
  cmpImmediate: sized(0x7100_001f, 'ni', { flags: 'sets', ...at(10) }),
  b: branch(0x1400_0000),
  blr: fixed(0xd63f_0000, 'n'),
  ret: fixed(0xd65f_03c0, ''),
};

/** By their numbers. Lower and higher (cc, ls, hi, cs) are for unsigned integers. */
export const CONDITIONS = ['eq', 'ne', 'cs', 'cc', 'mi', 'pl', 'vs', 'vc', 'hi', 'ls', 'ge', 'lt', 'gt', 'le'] as const;

export const CONDITIONAL = CONDITIONS.map((_, condition) => ({
  b: branch(0x5400_0000 | condition, 'reads'),
  cset: fixed(0x1a9f_07e0 | ((condition ^ 1) << 12), 'd', { flags: 'reads' }),
  csel: sized(0x1a80_0000 | (condition << 12), 'dnm', { flags: 'reads' }),
  fcsel: sized(0x1e20_0c00 | (condition << 12), 'dnm', { flags: 'reads' }),
}));

export const FLOAT = {
  fadd: sized(0x1e20_2800, 'dnm'),
  fsub: sized(0x1e20_3800, 'dnm'),
  fmul: sized(0x1e20_0800, 'dnm'),
  fdiv: sized(0x1e20_1800, 'dnm'),
  fmadd: sized(0x1f00_0000, 'dnma'),
  fneg: sized(0x1e21_4000, 'dn'),
  fabs: sized(0x1e20_c000, 'dn'),
  fsqrt: sized(0x1e21_c000, 'dn'),
  frintm: sized(0x1e25_4000, 'dn'),
  frintp: sized(0x1e24_c000, 'dn'),
  frintn: sized(0x1e24_4000, 'dn'),
  fcmp: sized(0x1e20_2000, 'nm', { flags: 'sets' }),
  fcvtToDouble: fixed(0x1e22_c000, 'dn'),
  fcvtToSingle: fixed(0x1e62_4000, 'dn'),
  scvtf: sized(0x1e22_0000, 'dn'),
  ucvtf: sized(0x1e23_0000, 'dn'),
  fcvtzs: sized(0x1e38_0000, 'dn'),
  fcvtzu: sized(0x1e39_0000, 'dn'),
  fmovToInteger: sized(0x1e26_0000, 'dn'),
  fmovFromInteger: sized(0x1e27_0000, 'dn'),
};

const lane = at(19);

/** On four lanes of 32 bits, unless a name says otherwise. */
export const NEON = {
  // This is `orr` of a register with itself.
  mov: form({
    encode(out, operands) {
      const [to, from] = operands as Virtual[];
      out.word(0x4ea0_1c00 | (from.register << 16) | (from.register << 5) | to.register);
    },
  }),
  fadd: fixed(0x4e20_d400, 'dnm'),
  fsub: fixed(0x4ea0_d400, 'dnm'),
  fmul: fixed(0x6e20_dc00, 'dnm'),
  fdiv: fixed(0x6e20_fc00, 'dnm'),
  fmla: fixed(0x4e20_cc00, '+dnm'),
  fneg: fixed(0x6ea0_f800, 'dn'),
  fabs: fixed(0x4ea0_f800, 'dn'),
  fsqrt: fixed(0x6ea1_f800, 'dn'),
  frintm: fixed(0x4e21_9800, 'dn'),
  frintp: fixed(0x4ea1_8800, 'dn'),
  frintn: fixed(0x4e21_8800, 'dn'),
  fcmeq: fixed(0x4e20_e400, 'dnm'),
  fcmge: fixed(0x6e20_e400, 'dnm'),
  fcmgt: fixed(0x6ea0_e400, 'dnm'),
  scvtf: fixed(0x4e21_d800, 'dn'),
  ucvtf: fixed(0x6e21_d800, 'dn'),
  fcvtzs: fixed(0x4ea1_b800, 'dn'),
  fcvtzu: fixed(0x6ea1_b800, 'dn'),

  add: fixed(0x4ea0_8400, 'dnm'),
  sub: fixed(0x6ea0_8400, 'dnm'),
  mul: fixed(0x4ea0_9c00, 'dnm'),
  neg: fixed(0x6ea0_b800, 'dn'),
  smin: fixed(0x4ea0_6c00, 'dnm'),
  smax: fixed(0x4ea0_6400, 'dnm'),
  umin: fixed(0x6ea0_6c00, 'dnm'),
  umax: fixed(0x6ea0_6400, 'dnm'),
  and: fixed(0x4e20_1c00, 'dnm'),
  orr: fixed(0x4ea0_1c00, 'dnm'),
  eor: fixed(0x6e20_1c00, 'dnm'),
  mvn: fixed(0x6e20_5800, 'dn'),
  bsl: fixed(0x6e60_1c00, '+dnm'),
  cmeq: fixed(0x6ea0_8c00, 'dnm'),
  cmgt: fixed(0x4ea0_3400, 'dnm'),
  cmge: fixed(0x4ea0_3c00, 'dnm'),
  cmhi: fixed(0x6ea0_3400, 'dnm'),
  cmhs: fixed(0x6ea0_3c00, 'dnm'),
  sshl: fixed(0x4ea0_4400, 'dnm'),
  ushl: fixed(0x6ea0_4400, 'dnm'),
  shl: fixed(0x4f00_5400, 'dni', { immediate: (count) => (32 + count) << 16 }),
  sshr: fixed(0x4f00_0400, 'dni', { immediate: (count) => (64 - count) << 16 }),
  ushr: fixed(0x6f00_0400, 'dni', { immediate: (count) => (64 - count) << 16 }),
  smull: fixed(0x0e60_c000, 'dnm'),
  smull2: fixed(0x4e60_c000, 'dnm'),
  addp: fixed(0x4ea0_bc00, 'dnm'),
  sdot: fixed(0x4e80_9400, '+dnm'),

  dupFloat: fixed(0x4e04_0400, 'dn'),
  dupInteger: fixed(0x4e04_0c00, 'dn'),
  movFloatIn: fixed(0x6e04_0400, '+din', lane),
  movIntegerIn: fixed(0x4e04_1c00, '+din', lane),
  movFloatOut: fixed(0x5e04_0400, 'dni', lane),
  movIntegerOut: fixed(0x0e04_3c00, 'dni', lane),
  zip1: fixed(0x4e80_3800, 'dnm'),
  zip2: fixed(0x4e80_7800, 'dnm'),
  tbl: fixed(0x4e00_0000, 'dnm'),
  tbx: fixed(0x4e00_1000, '+dnm'),
  sxtlFrom8: fixed(0x0f08_a400, 'dn'),
  sxtlFrom16: fixed(0x0f10_a400, 'dn'),
  uxtlFrom8: fixed(0x2f08_a400, 'dn'),
  uxtlFrom16: fixed(0x2f10_a400, 'dn'),
  xtnTo8: fixed(0x0e21_2800, 'dn'),
  xtnTo16: fixed(0x0e61_2800, 'dn'),
  ld1r: fixed(0x4d40_c800, 'dn'),
};

/** W and X are integers of 4 and 8 bytes. S, D and Q are 4, 8 and 16 bytes of a vector register. */
export const MEMORY = {
  ldrb: load(0x3940_0000, 1),
  ldrsb: load(0x39c0_0000, 1),
  ldrh: load(0x7940_0000, 2),
  ldrsh: load(0x79c0_0000, 2),
  ldrW: load(0xb940_0000, 4, 0x1800_0000),
  ldrX: load(0xf940_0000, 8, 0x5800_0000),
  ldrS: load(0xbd40_0000, 4, 0x1c00_0000),
  ldrD: load(0xfd40_0000, 8, 0x5c00_0000),
  ldrQ: load(0x3dc0_0000, 16, 0x9c00_0000),
  strb: store(0x3900_0000, 1),
  strh: store(0x7900_0000, 2),
  strW: store(0xb900_0000, 4),
  strX: store(0xf900_0000, 8),
  strS: store(0xbd00_0000, 4),
  strD: store(0xfd00_0000, 8),
  strQ: store(0x3d80_0000, 16),
  prfm: store(0xf980_0000, 8),
};

/** For `primitives.ts`. */
export const SYSTEM = {
  ldar: fixed(0xc8df_fc00, 'dn'),
  ldaxr: fixed(0xc85f_fc00, 'dn'),
  stlr: fixed(0xc89f_fc00, 'dn'),
  stlxr: fixed(0xc800_fc00, 'mdn'),
  isb: fixed(0xd503_3fdf, ''),
  mrsFpcr: fixed(0xd53b_4400, 'd'),
  msrFpcr: fixed(0xd51b_4400, 'd'),
};
