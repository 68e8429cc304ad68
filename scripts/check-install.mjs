// Installs the packed package as a user would, with install scripts off, and tries it there. Build first.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { copyFileSync, lstatSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { ROOT, samplesOf } from './samples.mjs';

const BIN = 'node_modules/.bin/onnxgrad';
const MOST_BYTES = 15e6;

const folder = mkdtempSync(join(tmpdir(), 'onnxgrad-install-'));
const modules = join(folder, 'node_modules');
const write = (name, text) => writeFileSync(join(folder, name), text);
const run = (program, args, options) => execFileSync(program, args, { cwd: folder, stdio: 'inherit', ...options });

function backends(env) {
  const options = { stdio: 'pipe', env: { ...process.env, ...env } };
  const { auto, backends } = JSON.parse(run(process.execPath, [join(folder, BIN), 'backends', '--json'], options));
  return { auto, reasons: backends.find(({ name }) => name === 'native').reasons.join() };
}

try {
  run('npm', ['pack', '--silent', '--ignore-scripts', '--pack-destination', folder], { cwd: ROOT });
  const [packed] = readdirSync(folder);
  write('package.json', '{ "type": "module" }');
  run('npm', ['install', '--ignore-scripts', '--prefer-offline', '--no-audit', '--no-fund', `./${packed}`]);

  const files = readdirSync(modules, { recursive: true }).map((name) => lstatSync(join(modules, name)));
  const bytes = files.reduce((sum, file) => sum + (file.isFile() ? file.size : 0), 0);
  console.log(`It takes ${(bytes / 1e6).toFixed(1)} MB with its dependencies.`);
  assert(bytes < MOST_BYTES, `That is not under ${MOST_BYTES / 1e6} MB.`);

  // Nothing but the package is installed here: no typings of Node, and none of a development dependency.
  copyFileSync(join(ROOT, 'test/package/consumer.ts'), join(folder, 'consumer.ts'));
  const strict = ['--strict', '--exactOptionalPropertyTypes', '--declaration', '--emitDeclarationOnly'];
  run(join(ROOT, 'node_modules/.bin/tsc'), [...strict, '--module', 'nodenext', '--target', 'es2022', 'consumer.ts']);

  write('example.mjs', samplesOf('README.md')[0].code);
  run(process.execPath, ['example.mjs']);
  run(join(folder, BIN), ['backends']);

  // These commands use the libraries that are built into the package.
  write('xor.csv', 'a,b,label\n0,0,0\n0,1,1\n1,0,1\n1,1,0\n');
  run(join(folder, BIN), ['train', 'xor.onnx', '--data', 'xor.csv', '--out', 'trained.onnx']);
  run(join(folder, BIN), ['train', '--data', 'xor.csv', '--epochs', '2', '--out', 'built.onnx']);
  run(join(folder, BIN), ['predict', 'built.onnx', 'xor.csv']);
  run(join(folder, BIN), ['draw', 'trained.onnx', '--out', 'trained.svg']);

  const withoutCompiler = backends({ PATH: '', CC: 'no-such-compiler' });
  assert.equal(withoutCompiler.auto, 'native');
  rmSync(join(modules, 'koffi'), { recursive: true });
  const withoutKoffi = backends();
  assert.equal(withoutKoffi.auto, 'wasm');
  assert.match(withoutKoffi.reasons, /koffi/);
  console.log('Without a compiler, auto takes native. Without koffi, it takes wasm and says why.');
} finally {
  rmSync(folder, { recursive: true });
}
