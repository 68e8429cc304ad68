/** Which targets an x86-64 processor runs, by what it says of itself. */
import { fail } from '../../ir/errors.js';
import type { TargetName } from '../../kernels/language/target.js';

export type NativeTargetName = Exclude<TargetName, 'simd128' | 'relaxedSimd'>;

/** Gives eax, ebx, ecx and edx. */
export type Query = (instruction: 'cpuid' | 'xgetbv', eax: number) => ArrayLike<number>;

const EAX = 0;
const EBX = 1;
const ECX = 2;
const EXTENDED_FEATURES = 7;

/** The leaf of `cpuid`, the register and the bit. */
const FEATURES = {
  FMA: [1, ECX, 12],
  OSXSAVE: [1, ECX, 27],
  AVX: [1, ECX, 28],
  AVX2: [EXTENDED_FEATURES, EBX, 5],
  BMI2: [EXTENDED_FEATURES, EBX, 8],
  AVX512F: [EXTENDED_FEATURES, EBX, 16],
  AVX512DQ: [EXTENDED_FEATURES, EBX, 17],
  AVX512BW: [EXTENDED_FEATURES, EBX, 30],
  AVX512VL: [EXTENDED_FEATURES, EBX, 31],
  AVX512VNNI: [EXTENDED_FEATURES, ECX, 11],
};
type Feature = keyof typeof FEATURES;

const LEAST: readonly Feature[] = ['AVX', 'AVX2', 'FMA', 'BMI2', 'OSXSAVE'];
const AVX512: readonly Feature[] = ['AVX512F', 'AVX512DQ', 'AVX512BW', 'AVX512VL'];
/** The bits of XCR0 that say that the system keeps these registers when it switches threads. */
const YMM_STATE = 0b110;
const ZMM_STATE = 0b1110_0110;

/** Best first. */
export function x86Targets(query: Query): NativeTargetName[] {
  const highestLeaf = query('cpuid', 0)[EAX];
  const has = (feature: Feature) => {
    const [leaf, register, bit] = FEATURES[feature];
    return leaf <= highestLeaf && ((query('cpuid', leaf)[register] >>> bit) & 1) === 1;
  };
  const missing = LEAST.filter((feature) => !has(feature));
  if (missing.length > 0) fail('BACKEND_UNAVAILABLE', `This processor lacks ${missing.join(', ')}.`);
  const isKept = (state: number) => (query('xgetbv', 0)[EAX] & state) === state;
  if (!isKept(YMM_STATE)) fail('BACKEND_UNAVAILABLE', 'The system has switched AVX off.');
  if (!AVX512.every(has) || !isKept(ZMM_STATE)) return ['avx2'];
  return has('AVX512VNNI') ? ['avx512vnni', 'avx512', 'avx2'] : ['avx512', 'avx2'];
}
