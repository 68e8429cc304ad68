/** What `native` promises to the process around it. */
import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { type Query, x86Targets } from '../../src/backends/native/features.js';
import { sharedHost } from '../../src/backends/native/host.js';
import { randomKernel } from './random-program.js';

const here = (path: string) => fileURLToPath(new URL(path, import.meta.url));

describe('the features of an x86-64 processor', () => {
  /** What `cpuid` gives in ecx of leaf 1, and in ebx and ecx of leaf 7. */
  const processor =
    (highestLeaf: number, [basic, ebx, ecx]: number[], xcr0: number): Query =>
    (instruction, leaf) =>
      instruction === 'xgetbv' ? [xcr0] : leaf === 0 ? [highestLeaf] : leaf === 1 ? [0, 0, basic] : [0, ebx, ecx];
  const [AVX, WITH_FMA, AVX2, WITH_AVX512, VNNI] = [0x1800_0000, 0x1800_1000, 0x120, 0xc003_0120, 0x800];

  it('decide the targets', () => {
    expect(x86Targets(processor(13, [WITH_FMA, AVX2, 0], 0x7))).toEqual(['avx2']);
    expect(x86Targets(processor(22, [WITH_FMA, WITH_AVX512, 0], 0xe7))).toEqual(['avx512', 'avx2']);
    expect(x86Targets(processor(22, [WITH_FMA, WITH_AVX512, VNNI], 0xe7))).toEqual(['avx512vnni', 'avx512', 'avx2']);
  });

  it('count only where the system keeps their registers', () => {
    expect(x86Targets(processor(22, [WITH_FMA, WITH_AVX512, VNNI], 0x7))).toEqual(['avx2']);
    expect(() => x86Targets(processor(13, [WITH_FMA, AVX2, 0], 0x3))).toThrow(/switched AVX off/);
  });

  it('are named where they are missing, and never read from a leaf that is not there', () => {
    const refusal = { code: 'BACKEND_UNAVAILABLE', message: 'This processor lacks AVX2, FMA, BMI2.' };
    expect(() => x86Targets(processor(5, [AVX, -1, -1], 0x7))).toThrow(expect.objectContaining(refusal));
  });
});

describe.runIf(process.platform === 'linux')('a process', () => {
  let folder: string;
  beforeAll(async () => {
    folder = mkdtempSync(join(tmpdir(), 'onnxgrad-test-'));
    symlinkSync(here('../../node_modules'), join(folder, 'node_modules'));
    await build({
      entryPoints: [here('in-workers.ts')],
      outfile: join(folder, 'script.mjs'),
      bundle: true,
      format: 'esm',
      platform: 'node',
    });
  });
  afterAll(() => rmSync(folder, { recursive: true }));

  it('runs on threads in workers, with no PATH, and ends the threads that are left behind', () => {
    const report = JSON.parse(
      execFileSync(process.execPath, [join(folder, 'script.mjs')], { encoding: 'utf8', env: {} }),
    );
    expect(report).toEqual({ inWorkers: [true, true, true], started: 3, left: 0, restarted: 3, isRight: true });
  });

  it('has no generated code that can be written', async () => {
    const host = await sharedHost();
    const [address] = host.linkerFor(host.targets[0]).link([randomKernel(1)]);
    const mappings = Array.from(readFileSync('/proc/self/maps', 'utf8').matchAll(/^(\w+)-(\w+) (\S+)/gm));
    const around = mappings.find(([, from, to]) => Number(`0x${from}`) <= address && address < Number(`0x${to}`));
    expect(around?.[3]).toBe('r-xp');
  });
});
