// Writes dist/onnxgrad.min.js, the whole library in one file, for pages that have no bundler.
import { realpathSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

export const BUNDLE_OPTIONS = {
  absWorkingDir: fileURLToPath(new URL('..', import.meta.url)),
  entryPoints: ['src/browser/bundle.ts'],
  outfile: 'dist/onnxgrad.min.js',
  bundle: true,
  minify: true,
  format: 'esm',
  target: 'es2023',
};

if (realpathSync(process.argv[1]) === fileURLToPath(import.meta.url)) await build(BUNDLE_OPTIONS);
