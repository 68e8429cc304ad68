// Joins the modules into the few files that are published, and writes dist/onnxgrad.min.js for pages with no bundler.
import { readdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { minify } from 'vite';
import { leanProtobuf } from './lean-protobuf.mjs';

const manifest = JSON.parse(readFileSync(new URL('../package.json', import.meta.url), 'utf8'));

const BUNDLE_OPTIONS = {
  absWorkingDir: fileURLToPath(new URL('..', import.meta.url)),
  entryPoints: ['src/browser/bundle.ts'],
  outfile: 'dist/onnxgrad.min.js',
  bundle: true,
  minify: true,
  format: 'esm',
  target: 'es2023',
  plugins: [leanProtobuf],
};

/** The one file for pages, or one with only the exports of `contents`. After esbuild, Vite's minifier takes another twentieth off its gzipped size. */
export async function buildBundle(contents) {
  const entry = contents && { entryPoints: undefined, stdin: { contents, resolveDir: BUNDLE_OPTIONS.absWorkingDir } };
  const { outputFiles, metafile, warnings } = await build({
    ...BUNDLE_OPTIONS,
    ...entry,
    write: false,
    metafile: true,
  });
  const [{ text }] = outputFiles;
  const { code, errors } = await minify('bundle.js', text, {
    module: true,
    compress: { target: BUNDLE_OPTIONS.target },
  });
  if (errors.length > 0) throw new Error(errors[0].message);
  // It drops comments, and so the notices that esbuild gathers at the end.
  const notices = text.match(/\/\*! Bundled license information.*/s)?.[0] ?? '';
  return { code: `${code}\n${notices}`, metafile, warnings };
}

/** Node takes several times as long to import hundreds of modules. The entries share chunks, and so one op registry. */
const ENTRY_OPTIONS = {
  ...BUNDLE_OPTIONS,
  entryPoints: [
    'node',
    'browser',
    'extend',
    'mpi/index',
    'data/node',
    'data/browser',
    'ort/node',
    'ort/browser',
    'cli/bin',
  ].map((name) => `src/${name}.ts`),
  outfile: undefined,
  outdir: 'dist',
  chunkNames: 'chunks/[name]-[hash]',
  splitting: true,
  // Protobuf, parsers, the tokenizer, the hub's client and graph layout are built in: as packages, they bring many times the code that is used.
  external: Object.keys({ ...manifest.dependencies, ...manifest.optionalDependencies, ...manifest.peerDependencies }),
  platform: 'node',
  minify: false,
};

/** The licences of the packages among these files, which ask to go along with any copy. */
function licensesOf(files) {
  const folders = new Set(files.flatMap((file) => file.match(/.*node_modules\/(?:@[^/]+\/)?[^/]+/) ?? []));
  const texts = [...folders].sort().map((relative) => {
    const folder = resolve(BUNDLE_OPTIONS.absWorkingDir, relative);
    const { name, license, repository } = JSON.parse(readFileSync(resolve(folder, 'package.json'), 'utf8'));
    const file = readdirSync(folder).find((entry) => /^licen[cs]e/i.test(entry));
    return `# ${name}\n\n${file ? readFileSync(resolve(folder, file), 'utf8') : `${license}: see ${repository?.url ?? `the package ${name}`}\n`}`;
  });
  return texts.join('\n');
}

if (realpathSync(process.argv[1]) === fileURLToPath(import.meta.url)) {
  rmSync(new URL('../dist/chunks', import.meta.url), { recursive: true, force: true });
  const [bundle, entries] = await Promise.all([buildBundle(), build({ ...ENTRY_OPTIONS, metafile: true })]);
  writeFileSync(resolve(BUNDLE_OPTIONS.absWorkingDir, BUNDLE_OPTIONS.outfile), bundle.code);
  const files = [bundle, entries].flatMap(({ metafile }) => Object.keys(metafile.inputs));
  writeFileSync(new URL('../dist/licenses.txt', import.meta.url), licensesOf(files));
}
