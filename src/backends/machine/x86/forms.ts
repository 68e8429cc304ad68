/** The x86-64 instructions that are used. Each is named by its mnemonic, and then by what tells its forms apart. */
import { form } from '../code.js';
import { jump, type Traits, type X86Form, x86 } from './encode.js';

const commutes = true;
const broadcasts = true;
const isRegisterOnly = true;
const isByte = true;
const hasWideImmediate = true;
const touching = (bytes: number): Traits => ({ touches: () => bytes });
const half: Traits = { touches: (width) => width / 2 };
const quarter: Traits = { touches: (width) => width / 4 };

const withImmediate = (digit: number) => x86(`81 /${digit}`, '+Mi', { hasWideImmediate, shortOpcode: 0x83 });

export const INTEGER = {
  mov: x86('8B', 'Rm'),
  movZeroExtending: x86('W0 8B', 'Rm'),
  movImmediate: x86('C7 /0', 'Mi', { hasWideImmediate }),
  movStore: x86('89', 'mr'),
  movStore16: x86('66 W0 89', 'mr'),
  movStore8: x86('W0 88', 'mr', { isByte }),
  movsxd: x86('63', 'Rm'),
  movsxFrom8: x86('0F BE', 'Rm', { isByte }),
  movsxFrom16: x86('0F BF', 'Rm'),
  movzxFrom8: x86('0F B6', 'Rm', { isByte }),
  movzxFrom16: x86('0F B7', 'Rm'),
  lea: x86('8D', 'Rm'),
  add: x86('03', '+Rm', { commutes }),
  sub: x86('2B', '+Rm'),
  and: x86('23', '+Rm', { commutes }),
  or: x86('0B', '+Rm', { commutes }),
  xor: x86('33', '+Rm', { commutes }),
  imul: x86('0F AF', '+Rm', { commutes }),
  addImmediate: withImmediate(0),
  orImmediate: withImmediate(1),
  andImmediate: withImmediate(4),
  xorImmediate: withImmediate(6),
  imulImmediate: x86('69', 'Rmi', { hasWideImmediate, shortOpcode: 0x6b }),
  shlImmediate: x86('C1 /4', '+Mi'),
  shrImmediate: x86('C1 /5', '+Mi'),
  sarImmediate: x86('C1 /7', '+Mi'),
  shlx: x86('VEX 66 0F38 F7', 'Rmv'),
  shrx: x86('VEX F2 0F38 F7', 'Rmv'),
  sarx: x86('VEX F3 0F38 F7', 'Rmv'),
  bzhi: x86('VEX 0F38 F5', 'Rmv'),
  cmp: x86('3B', 'rm', { flags: 'sets' }),
  cmpImmediate: x86('81 /7', 'mi', { flags: 'sets', hasWideImmediate, shortOpcode: 0x83, isRegisterOnly }),
  cdq: x86('W0 99', ''),
  cqo: x86('W1 99', ''),
  divOf32: x86('W0 F7 /6', 'm'),
  divOf64: x86('W1 F7 /6', 'm'),
  idivOf32: x86('W0 F7 /7', 'm'),
  idivOf64: x86('W1 F7 /7', 'm'),
  prefetcht0: x86('0F W0 18 /1', 'm'),
  call: x86('W0 FF /2', 'm'),
  ret: x86('C3', ''),
  jmp: jump(0xeb, [0xe9]),
};

/** By their numbers. Below and above are for unsigned integers and floats, less and greater for signed integers. */
export const CONDITIONS = [
  'o',
  'no',
  'b',
  'ae',
  'e',
  'ne',
  'be',
  'a',
  's',
  'ns',
  'p',
  'np',
  'l',
  'ge',
  'le',
  'g',
] as const;

export const CONDITIONAL = CONDITIONS.map((_, condition) => ({
  j: jump(0x70 + condition, [0x0f, 0x80 + condition], 'reads'),
  set: x86(`0F W0 ${(0x90 + condition).toString(16)}`, 'M', { flags: 'reads', isByte }),
  cmov: x86(`0F ${(0x40 + condition).toString(16)}`, '+Rm', { flags: 'reads' }),
}));

/** The instructions on one float, whose mnemonics go on with `ss` or `sd`. */
function scalarForms(bytes: 4 | 8) {
  const [prefix, w] = bytes === 4 ? ['F3', 'W0'] : ['F2', 'W1'];
  const one = touching(bytes);
  const arithmetic = (code: string, traits?: Traits) =>
    x86(`VEX ${prefix} 0F ${w} ${code}`, 'Rvm', { ...one, ...traits });
  return {
    vmov: x86(`VEX ${prefix} 0F ${w} 10`, 'Rm', one),
    vmovStore: x86(`VEX ${prefix} 0F ${w} 11`, 'mr', one),
    vadd: arithmetic('58', { commutes }),
    vmul: arithmetic('59', { commutes }),
    vsub: arithmetic('5C'),
    vdiv: arithmetic('5E'),
    vmin: arithmetic('5D'),
    vmax: arithmetic('5F'),
    vsqrt: arithmetic('51'),
    vround: x86(`VEX 66 0F3A ${w} ${bytes === 4 ? '0A' : '0B'}`, 'Rvmi', one),
    vucomi: x86(`VEX ${bytes === 4 ? '' : '66 '}0F ${w} 2E`, 'rm', { ...one, flags: 'sets' }),
    vcvtsi2: x86(`VEX ${prefix} 0F W1 2A`, 'Rvm', touching(8)),
  };
}

export const SINGLE = { ...scalarForms(4), vfmadd231: x86('VEX 66 0F38 W0 B9', '+Rvm', touching(4)) };
export const DOUBLE = scalarForms(8);

export const CONVERSIONS = {
  vcvtss2sd: x86('VEX F3 0F W0 5A', 'Rvm', touching(4)),
  vcvtsd2ss: x86('VEX F2 0F W1 5A', 'Rvm', touching(8)),
  vcvttss2si: x86('VEX F3 0F W1 2C', 'Rm', touching(4)),
  vcvttsd2si: x86('VEX F2 0F W1 2C', 'Rm', touching(8)),
  vmovd: x86('VEX 66 0F W0 6E', 'Rm', touching(4)),
  vmovq: x86('VEX 66 0F W1 6E', 'Rm', touching(8)),
  vmovdOut: x86('VEX 66 0F W0 7E', 'Mr'),
  vmovqOut: x86('VEX 66 0F W1 7E', 'Mr'),
};

/** Lanes of 32 bits meet the same lanes of another vector. */
const lanewise = (opcode: string, traits?: Traits): X86Form => x86(`VEX ${opcode}`, 'Rvm', { broadcasts, ...traits });

/** For vectors of any width. */
export const PACKED = {
  vmovaps: x86('VEX 0F 28', 'Rm'),
  vmovups: x86('VEX 0F 10', 'Rm'),
  vmovupsStore: x86('VEX 0F 11', 'mr'),
  vbroadcastss: x86('VEX 66 0F38 18', 'Rm', touching(4)),
  vpmovsxbd: x86('VEX 66 0F38 21', 'Rm', quarter),
  vpmovzxbd: x86('VEX 66 0F38 31', 'Rm', quarter),
  vpmovsxwd: x86('VEX 66 0F38 23', 'Rm', half),
  vpmovzxwd: x86('VEX 66 0F38 33', 'Rm', half),

  vaddps: lanewise('0F 58', { commutes }),
  vmulps: lanewise('0F 59', { commutes }),
  vsubps: lanewise('0F 5C'),
  vdivps: lanewise('0F 5E'),
  vminps: lanewise('0F 5D'),
  vmaxps: lanewise('0F 5F'),
  vandps: lanewise('0F 54', { commutes }),
  vxorps: lanewise('0F 57', { commutes }),
  vsqrtps: x86('VEX 0F 51', 'Rm'),
  vroundps: x86('VEX 66 0F3A 08', 'Rmi'),
  vcmpps: x86('VEX 0F C2', 'Rvmi', { broadcasts }),
  vfmadd213ps: x86('VEX 66 0F38 A8', '+Rvm', { broadcasts }),
  vfmadd231ps: x86('VEX 66 0F38 B8', '+Rvm', { broadcasts }),
  vcvtdq2ps: x86('VEX 0F 5B', 'Rm'),
  vcvttps2dq: x86('VEX F3 0F 5B', 'Rm'),

  vpaddd: lanewise('66 0F FE', { commutes }),
  vpsubd: lanewise('66 0F FA'),
  vpmulld: lanewise('66 0F38 40', { commutes }),
  vpand: lanewise('66 0F DB', { commutes }),
  vpor: lanewise('66 0F EB', { commutes }),
  vpxor: lanewise('66 0F EF', { commutes }),
  vpminsd: lanewise('66 0F38 39', { commutes }),
  vpmaxsd: lanewise('66 0F38 3D', { commutes }),
  vpminud: lanewise('66 0F38 3B', { commutes }),
  vpmaxud: lanewise('66 0F38 3F', { commutes }),
  vpmaddwd: x86('VEX 66 0F F5', 'Rvm', { commutes }),
  vpmaddubsw: x86('VEX 66 0F38 04', 'Rvm'),
  vpcmpeqd: lanewise('66 0F 76', { commutes }),
  vpcmpgtd: lanewise('66 0F 66'),
  vpsllvd: lanewise('66 0F38 47'),
  vpsrlvd: lanewise('66 0F38 45'),
  vpsravd: lanewise('66 0F38 46'),
  vpslld: x86('VEX 66 0F 72 /6', 'Vmi', { isRegisterOnly }),
  vpsrld: x86('VEX 66 0F 72 /2', 'Vmi', { isRegisterOnly }),
  vpsrad: x86('VEX 66 0F 72 /4', 'Vmi', { isRegisterOnly }),

  vunpcklps: x86('VEX 0F 14', 'Rvm'),
  vunpckhps: x86('VEX 0F 15', 'Rvm'),
  vshufps: x86('VEX 0F C6', 'Rvmi'),
  vpermps: x86('VEX 66 0F38 16', 'Rvm'),
  vinsertps: x86('VEX 66 0F3A 21', 'Rvmi', touching(4)),
  vpinsrd: x86('VEX 66 0F3A 22', 'Rvmi', touching(4)),
  vpextrd: x86('VEX 66 0F3A 16', 'Mri'),
  vinsertf128: x86('VEX 66 0F3A 18', 'Rvmi', touching(16)),
  vextractf128: x86('VEX 66 0F3A 19', 'Mri'),
  vzeroupper: x86('VEX 0F 77', ''),
};

/** These have no EVEX form. */
export const AVX2 = {
  vblendps: x86('VEX 66 0F3A 0C', 'Rvmi'),
  vblendvps: x86('VEX 66 0F3A 4A', 'Rvms'),
  vperm2f128: x86('VEX 66 0F3A 06', 'Rvmi'),
  vpshufb: x86('VEX 66 0F38 00', 'Rvm'),
  vmaskmovps: x86('VEX 66 0F38 2E', 'mvr'),
};

export const AVX512 = {
  vblendmps: x86('EVEX 66 0F38 65', 'Rkvm', { broadcasts }),
  vpcmpd: x86('EVEX 66 0F3A 1F', 'Rvmi', { broadcasts }),
  vpcmpud: x86('EVEX 66 0F3A 1E', 'Rvmi', { broadcasts }),
  vpdpbusd: x86('EVEX 66 0F38 50', '+Rvm', { broadcasts }),
  vpermt2ps: x86('EVEX 66 0F38 7F', '+Rvm'),
  vpbroadcastd: x86('EVEX 66 0F38 7C', 'Rm', { isRegisterOnly }),
  vcvtudq2ps: x86('EVEX F2 0F 7A', 'Rm'),
  vcvttps2udq: x86('EVEX 0F 78', 'Rm'),
  vpmovm2d: x86('EVEX F3 0F38 38', 'Rm', { isRegisterOnly }),
  vpmovd2m: x86('EVEX F3 0F38 39', 'Rm', { isRegisterOnly }),
  vpmovdb: x86('EVEX F3 0F38 31', 'mr', quarter),
  vpmovdw: x86('EVEX F3 0F38 33', 'mr', half),
  vpmovdbMasked: x86('EVEX F3 0F38 31', 'mkr', quarter),
  vpmovdwMasked: x86('EVEX F3 0F38 33', 'mkr', half),
  vmovupsMasked: x86('EVEX 0F 11', 'mkr'),
  kmovw: x86('VEX 0F 90', 'Rm'),
  kmovwStore: x86('VEX 0F 91', 'mr'),
  kmovwFromInteger: x86('VEX 0F 92', 'Rm', { isRegisterOnly }),
  knotw: x86('VEX 0F 44', 'Rm', { isRegisterOnly }),
  kandw: x86('VEX L1 0F 41', 'Rvm', { isRegisterOnly }),
  kandnw: x86('VEX L1 0F 42', 'Rvm', { isRegisterOnly }),
  korw: x86('VEX L1 0F 45', 'Rvm', { isRegisterOnly }),
  kxorw: x86('VEX L1 0F 47', 'Rvm', { isRegisterOnly }),
};

/** For `primitives.ts`. */
export const SYSTEM = {
  cmpxchgLocked: x86('LOCK 0F B1', 'mr'),
  xaddLocked: x86('LOCK 0F C1', 'mr'),
  pause: x86('F3 90', ''),
  stmxcsr: x86('0F AE /3', 'm'),
  ldmxcsr: x86('0F AE /2', 'm'),
  cpuid: x86('0F A2', ''),
  xgetbv: form({ encode: (out) => out.bytes([0x0f, 0x01, 0xd0]) }),
};
