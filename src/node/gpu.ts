/** WebGPU for Node, from the optional package `webgpu`. */
import { fail } from '../ir/errors.js';

/** Not a literal in the import, so that neither the compiler nor a bundler looks for a package that may be absent. */
const PACKAGE: string = 'webgpu';

/** It is kept for good: Dawn's devices do not outlive it. */
let gpu: Promise<GPU> | undefined;

export function nodeGpu(): Promise<GPU> {
  gpu ??= import(PACKAGE).then(
    ({ create }: { create(options: string[]): GPU }) => create([]),
    ({ message }: Error) =>
      fail('BACKEND_UNAVAILABLE', `In Node, the webgpu backend needs \`npm install webgpu\`. ${message}`),
  );
  return gpu;
}
