// Builds the library with the tests' C emitter in place of its own machine code.
import { buildSync } from 'esbuild';
import { here } from './workloads.mjs';

/** Not under `bench`: there it would import the peers' versions of the library's dependencies. */
export const WITH_GCC = here('../out/with-gcc.mjs');

export function buildWithGcc() {
  const entryPoints = [here('../test/kernels/c/library.ts')];
  buildSync({
    entryPoints,
    outfile: WITH_GCC,
    bundle: true,
    packages: 'external',
    platform: 'node',
    format: 'esm',
    target: 'es2023',
  });
}
