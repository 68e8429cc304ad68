// Joins test files into one script that needs nothing but Node and koffi: node scripts/bundle-tests.mjs OUTPUT FILE...
import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const [outfile, ...files] = process.argv.slice(2);
const RUNNER = fileURLToPath(new URL('../test/systems/vitest.ts', import.meta.url));

const imports = files.map((file) => `await import(${JSON.stringify(resolve(file))});`);
const replaceVitest = ({ onResolve }) =>
  onResolve({ filter: /^vitest$/ }, ({ importer }) => (importer === RUNNER ? undefined : { path: RUNNER }));

await build({
  stdin: { contents: ["import { runAll } from 'vitest';", ...imports, 'await runAll();'].join('\n'), resolveDir: '.' },
  plugins: [{ name: 'vitest', setup: replaceVitest }],
  outfile,
  bundle: true,
  format: 'esm',
  platform: 'node',
  target: 'node20',
  logLevel: 'error',
});
