/** Finds the system's C compiler, asks it what the processor can do, and runs it. */
import { spawnSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fail } from '../../ir/errors.js';
import type { TargetName } from '../../kernels/language/target.js';

export type NativeTargetName = Exclude<TargetName, 'simd128' | 'relaxedSimd'>;

export interface Compiler {
  /** The program, and any flags that came with it in `CC`. */
  readonly command: readonly string[];
  /** Its predefined macros for this processor: they tell its version and every instruction set that it will use. */
  readonly identity: string;
  /** What this processor runs, best first, with the flags for each. */
  readonly targets: ReadonlyMap<NativeTargetName, readonly string[]>;
}

export const LIBRARY_SUFFIX = process.platform === 'darwin' ? '.dylib' : '.so';

export const FLAGS = [
  ...['-O2', '-std=gnu11', '-fPIC', '-shared', '-pipe', '-w'],
  // Integers wrap, any pointer may alias, and only the products that a kernel marks are fused.
  ...['-fwrapv', '-fno-strict-aliasing', '-ffp-contract=off', '-fno-math-errno', '-fno-trapping-math'],
  // Kernels bring their own vectors, and a call to memcpy in a loop would spill them.
  ...['-fno-tree-vectorize', '-fno-builtin', '-fno-stack-protector'],
];

const HOST_FLAGS = process.arch === 'x64' ? ['-march=native'] : [];

const AVX512 = ['__AVX512F__', '__AVX512BW__', '__AVX512DQ__', '__AVX512VL__'];

const INSTRUCTION_SETS: readonly [NativeTargetName, macros: string[], flags: string[]][] = [
  ['avx512vnni', [...AVX512, '__AVX512VNNI__'], ['-mprefer-vector-width=512']],
  ['avx512', AVX512, ['-mprefer-vector-width=512']],
  ['avx2', ['__AVX2__', '__FMA__'], ['-mno-avx512f']],
  ['sse', ['__SSE4_1__'], ['-mno-avx']],
  ['neonDot', ['__aarch64__', '__ARM_FEATURE_DOTPROD'], []],
  ['neon', ['__aarch64__', '__ARM_NEON'], []],
  ['portable', [], []],
];

function probe(command: readonly string[]): Compiler | undefined {
  const [program, ...flags] = command;
  const options = { input: '', encoding: 'utf8' } as const;
  const { status, stdout } = spawnSync(program, [...flags, ...HOST_FLAGS, '-dM', '-E', '-x', 'c', '-'], options);
  const has = (macro: string) => stdout.includes(`#define ${macro} `);
  if (status !== 0 || !['__GNUC__', '__LP64__'].every(has)) return undefined;
  const usable = INSTRUCTION_SETS.filter(([, macros]) => macros.every(has));
  return {
    command,
    identity: stdout.split('\n').sort().join('\n'),
    targets: new Map(usable.map(([name, , extra]) => [name, [...HOST_FLAGS, ...extra]])),
  };
}

/** `CC` alone if it is set, else the first of the usual names that works. */
export function findCompiler(): Compiler {
  if (process.platform === 'win32') fail('BACKEND_UNAVAILABLE', 'The native backend does not run on Windows.');
  const chosen = process.env.CC?.trim();
  const candidates = chosen ? [chosen] : ['cc', 'gcc', 'clang'];
  for (const candidate of candidates) {
    const compiler = probe(candidate.split(/\s+/));
    if (compiler) return compiler;
  }
  return fail(
    'BACKEND_UNAVAILABLE',
    `No 64-bit C compiler works (tried ${candidates.join(', ')}). Install one, or set CC.`,
  );
}

const MOST_ERROR_CHARACTERS = 2000;

/** Builds a shared library from each source, all at the same time, in an empty folder. */
export function compile(
  command: readonly string[],
  sources: readonly string[],
  libraries: readonly string[],
  folder: string,
): Buffer[] {
  for (const [unit, source] of sources.entries()) writeFileSync(join(folder, `${unit}.c`), source);
  // Only a shell can wait for several programs in one synchronous call. The command reaches it as arguments.
  const jobs = sources.map((_, unit) => `"$@" '${unit}.c' -o ${unit}.out ${libraries.join(' ')} & job${unit}=$!`);
  const waits = sources.map((_, unit) => `wait $job${unit} || failed=1`);
  const script = ['failed=0', ...jobs, ...waits, 'exit $failed'].join('\n');
  const { status, stderr, error } = spawnSync('/bin/sh', ['-c', script, 'sh', ...command], { cwd: folder });
  if (status !== 0) {
    const reason = error?.message ?? stderr.toString().slice(0, MOST_ERROR_CHARACTERS);
    fail('BACKEND_UNAVAILABLE', `The C compiler ${command[0]} failed: ${reason}`);
  }
  return sources.map((_, unit) => readFileSync(join(folder, `${unit}.out`)));
}
