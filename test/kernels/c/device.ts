/** The native device, with kernels that a C compiler builds. `CC` names it, and may hold flags. */
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Device } from '../../../src/backends/cpu/device.js';
import { NativeDevice, type NativeOptions } from '../../../src/backends/native/device.js';
import { sharedHost } from '../../../src/backends/native/host.js';
import { type Library, symbolIn } from '../../../src/backends/native/koffi.js';
import { type Kernel, TARGETS } from '../../../src/kernels/language/index.js';
import { emitC } from './emit.js';
import { prelude } from './prelude.js';

const FLAGS = [
  ...['-O2', '-std=gnu11', '-fPIC', '-shared', '-pipe', '-w'],
  // Integers wrap, any pointer may alias, and only the products that a kernel marks are fused.
  ...['-fwrapv', '-fno-strict-aliasing', '-ffp-contract=off', '-fno-math-errno', '-fno-trapping-math'],
  // Kernels bring their own vectors, and a call to memcpy in a loop would spill them.
  ...['-fno-tree-vectorize', '-fno-builtin', '-fno-stack-protector'],
];

const AVX512 = ['-march=x86-64-v4', '-mprefer-vector-width=512'];
const TARGET_FLAGS = {
  avx512vnni: [...AVX512, '-mavx512vnni'],
  avx512: AVX512,
  avx2: ['-march=x86-64-v3'],
  neonDot: ['-march=armv8.2-a+dotprod'],
  neon: [],
};

/** koffi unloads a library that nothing refers to. */
const libraries: Library[] = [];

export async function createCDevice({ threads = 1, target }: NativeOptions = {}): Promise<Device> {
  const host = await sharedHost();
  const name = target ?? host.targets[0];
  const [compiler, ...flags] = (process.env.CC ?? 'cc').split(/\s+/);
  const link = (kernels: readonly Kernel[]) => {
    const functions = kernels.map((kernel, number) => `int kernel${number}${emitC(kernel.build(TARGETS[name]))}`);
    const folder = mkdtempSync(join(tmpdir(), 'onnxgrad-test-'));
    try {
      const path = join(folder, 'kernels.so');
      const input = prelude(TARGETS[name]) + functions.join('');
      execFileSync(compiler, [...FLAGS, ...TARGET_FLAGS[name], ...flags, '-x', 'c', '-', '-o', path, '-lm'], { input });
      const library = host.koffi.load(path);
      libraries.push(library);
      return kernels.map((_, number) => symbolIn(host.koffi, library, `kernel${number}`));
    } finally {
      rmSync(folder, { recursive: true });
    }
  };
  return new NativeDevice(host, { addresses: new Map(), link }, TARGETS[name], threads);
}
