// Joins the modules into the few files that are published, and writes dist/onnxgrad.min.js for pages with no bundler.
import { realpathSync, rmSync } from 'node:fs';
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

/** Node takes several times as long to import hundreds of modules. The entries share chunks, and so one op registry. */
const ENTRY_OPTIONS = {
  ...BUNDLE_OPTIONS,
  entryPoints: ['node', 'browser', 'extend', 'ort/node', 'ort/browser', 'cli/bin'].map((name) => `src/${name}.ts`),
  outfile: undefined,
  outdir: 'dist',
  chunkNames: 'chunks/[name]-[hash]',
  splitting: true,
  packages: 'external',
  platform: 'node',
  minify: false,
};

if (realpathSync(process.argv[1]) === fileURLToPath(import.meta.url)) {
  rmSync(new URL('../dist/chunks', import.meta.url), { recursive: true, force: true });
  await Promise.all([BUNDLE_OPTIONS, ENTRY_OPTIONS].map((options) => build(options)));
}
