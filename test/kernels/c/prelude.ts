/** The C that precedes all kernels. It includes no header: the ones for intrinsics take longer than the kernels. */
import { LIBRARY_FUNCTIONS } from '../../../src/kernels/language/program.js';
import type { Target, TargetName } from '../../../src/kernels/language/target.js';

export const C_TYPES = {
  float32: 'float',
  float64: 'double',
  int8: 'signed char',
  uint8: 'unsigned char',
  int16: 'short',
  uint16: 'unsigned short',
  int32: 'int',
  uint32: 'unsigned',
  int64: 'long long',
  uint64: 'unsigned long long',
  bool: 'int',
} as const;

/** Bodies of the vector functions that C has no operator for. */
interface Helpers {
  sqrt: string;
  floor: string;
  ceil: string;
  round: string;
  min: string;
  max: string;
  /** GCC's spelling. */
  fma: string;
  /** Stores the first `n` lanes of `a` at `p`. */
  storeSome: string;
  dotPairs: string;
  dotBytes: string;
}

const instruction = (text: string, register: string) => `__asm__("${text}" : "=${register}"(a) : "${register}"(a));`;
const eachLane = (name: string) => `for (int i = 0; i < LANES; i++) a[i] = __builtin_${name}f(a[i]);`;
const STORE_EACH = 'for (int i = 0; i < n; i++) ((int32 *)p)[i] = a[i];';

function x86(round: string, register: string) {
  const rounding = (mode: number) => instruction(`${round} $${mode}, %1, %0`, register);
  const sqrt = instruction('vsqrtps %1, %0', register);
  const withBoth = (text: string) =>
    `__asm__("v${text}, %0" : "=${register}"(a) : "${register}"(a), "${register}"(b));`;
  const bound = (name: string) => withBoth(`${name} %1, %2`);
  const binary = (name: string) => withBoth(`${name} %2, %1`);
  const dotPairs = binary('pmaddwd');
  const dotBytes = `${binary('pmaddubsw')} b = (int32_v){} + 0x10001; ${dotPairs} c += a;`;
  return {
    dotPairs,
    dotBytes,
    sqrt,
    min: bound('minps'),
    max: bound('maxps'),
    round: rounding(8),
    floor: rounding(9),
    ceil: rounding(10),
  };
}

const takeIf = (test: string) => `a = (float32_v)((${test}) & (int32_v)b | ~(${test}) & (int32_v)a);`;

const PORTABLE: Helpers = {
  ...{ min: takeIf('b < a'), max: takeIf('b > a') },
  ...{ sqrt: eachLane('sqrt'), floor: eachLane('floor'), ceil: eachLane('ceil'), round: eachLane('rint') },
  fma: 'a * b + c',
  storeSome: STORE_EACH,
  dotPairs: 'a = (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16);',
  dotBytes: 'for (int i = 0; i < 32; i += 8) c += (a << i >> 24) * (b << i >> 24);',
};

const AVX512: Helpers = {
  ...x86('vrndscaleps', 'v'),
  fma: '__builtin_ia32_vfmaddps512_mask(a, b, c, -1, 4)',
  storeSome: '__builtin_ia32_storedqusi512_mask((int *)p, a, (1 << n) - 1);',
};

const NEON: Helpers = {
  // NEON's own min and max treat NaN and zeros in another way.
  ...PORTABLE,
  sqrt: instruction('fsqrt %0.4s, %1.4s', 'w'),
  floor: instruction('frintm %0.4s, %1.4s', 'w'),
  ceil: instruction('frintp %0.4s, %1.4s', 'w'),
  round: instruction('frintn %0.4s, %1.4s', 'w'),
  fma: '({ __asm__("fmla %0.4s, %1.4s, %2.4s" : "+w"(c) : "w"(a), "w"(b)); c; })',
};

const HELPERS: Partial<Record<TargetName, Helpers>> = {
  avx512vnni: { ...AVX512, dotBytes: '__asm__("vpdpbusd %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));' },
  avx512: AVX512,
  avx2: {
    ...x86('vroundps', 'x'),
    fma: '__builtin_ia32_vfmaddps256(a, b, c)',
    storeSome: '__builtin_ia32_maskstored256((int32_v *)p, (int32_v){0, 1, 2, 3, 4, 5, 6, 7} < n, a);',
  },
  neonDot: { ...NEON, dotBytes: '__asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(c) : "w"(a), "w"(b));' },
  neon: NEON,
};

export function prelude({ name, lanes }: Target): string {
  const helpers = HELPERS[name] ?? PORTABLE;
  // T_v is a vector of T, and T_m is one in memory, at any alignment.
  const types = Object.entries(C_TYPES).map(([type, c]) => {
    const [scalar, size] = [type === 'bool' ? 'truth' : type, `vector_size(LANES * sizeof(${c}))`];
    return `typedef ${c} ${scalar}, ${scalar}_v __attribute__((${size})), ${scalar}_m __attribute__((${size}, aligned(1)));`;
  });
  const library = LIBRARY_FUNCTIONS.map((f) => `double ${f}(double${f === 'pow' || f === 'fmod' ? ', double' : ''});`);
  const unary = (['sqrt', 'floor', 'ceil', 'round'] as const).map(
    (f) => `INLINE float32_v ${f}_v(float32_v a) { ${helpers[f]} return a; }`,
  );
  return `#define LANES ${lanes}
#define INLINE static inline __attribute__((always_inline))
${[...types, ...library, ...unary].join('\n')}
typedef union { int64 integer; float64 real; } slot;
#define BITCAST(from, to, x) ((union { from a; to b; }){x}).b
#define SPLAT(x) {${new Array(lanes).fill('x').join(', ')}}
#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
INLINE float32_v fma_v(float32_v a, float32_v b, float32_v c) {
#pragma STDC FP_CONTRACT ON
  return a * b + c;
}
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (int32_v){__VA_ARGS__})
INLINE float32_v fma_v(float32_v a, float32_v b, float32_v c) { return ${helpers.fma}; }
#endif
INLINE float32_v min_v(float32_v a, float32_v b) { ${helpers.min} return a; }
INLINE float32_v max_v(float32_v a, float32_v b) { ${helpers.max} return a; }
INLINE int32_v dotPairs_v(int32_v a, int32_v b) { ${helpers.dotPairs} return a; }
INLINE int32_v dotBytes_v(int32_v a, int32_v b, int32_v c) { ${helpers.dotBytes} return c; }
INLINE void store_some(int64 p, int32_v a, int n) { ${helpers.storeSome} }
`;
}
