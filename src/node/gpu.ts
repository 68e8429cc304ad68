/** WebGPU for Node, from the optional package `webgpu`. */
import { fail } from '../ir/errors.js';

/** Not a literal in the import, so that neither the compiler nor a bundler looks for a package that may be absent. */
const PACKAGE: string = 'webgpu';

/** The shaders write workgroup memory before they read it. Zeroing it makes a software driver compile ten times slower. */
const DAWN_OPTIONS = ['enable-dawn-features=disable_workgroup_init'];

/** It is kept for good: Dawn's devices do not outlive it. */
let gpu: Promise<GPU> | undefined;

export function nodeGpu(): Promise<GPU> {
  // Deno has WebGPU of its own.
  if (globalThis.navigator?.gpu) return Promise.resolve(navigator.gpu);
  gpu ??= import(/* webpackIgnore: true */ /* @vite-ignore */ PACKAGE).then(
    ({ create }: { create(options: string[]): GPU }) => create(DAWN_OPTIONS),
    ({ message }: Error) =>
      fail('BACKEND_UNAVAILABLE', `In Node, the webgpu backend needs \`npm install webgpu\`. ${message}`),
  );
  return gpu;
}
