/** The rules of docs/architecture.md. Imports of types count too. */
import { readdirSync, readFileSync } from 'node:fs';
import { posix } from 'node:path';
import { expect, test } from 'vitest';

const SOURCE = new URL('../src/', import.meta.url);
/** From the lowest. All that is in none of these is an entry point, above all but `cli`. */
const ROOMS = [
  'ir',
  'ops',
  'kernels',
  'onnx',
  'passes',
  'autograd',
  'runtime',
  'backends',
  'train',
  'data',
  'pictures',
];

const files = readdirSync(SOURCE, { recursive: true })
  .map((file) => String(file).replaceAll('\\', '/'))
  .filter((file) => /\.[jt]s$/.test(file) && !file.endsWith('.d.ts'));
const specifiers = (file) =>
  Array.from(
    readFileSync(new URL(file, SOURCE), 'utf8').matchAll(/(?:from |^import |import\()'([^']+)'/gm),
    ([, name]) => name,
  );
const resolve = (file, name) => posix.join(posix.dirname(file), name).replace(/\.js$/, '.ts');
const imports = new Map(
  files.map((file) => [
    file,
    specifiers(file)
      .filter((name) => name.startsWith('.'))
      .map((name) => resolve(file, name)),
  ]),
);

function levelOf(file) {
  const [room] = file.split('/');
  return ROOMS.includes(room) ? ROOMS.indexOf(room) : ROOMS.length + (room === 'cli' ? 1 : 0);
}

function reachedFrom(file) {
  const reached = new Set(imports.get(file));
  for (const next of reached) for (const further of imports.get(next) ?? []) reached.add(further);
  return reached;
}

test('a room imports only from those below it', () => {
  const upwards = files.flatMap((file) =>
    imports
      .get(file)
      .filter((other) => levelOf(other) > levelOf(file))
      .map((other) => `${file} → ${other}`),
  );
  expect(upwards).toEqual([]);
});

test('no files import each other in a circle', () => {
  expect(files.filter((file) => reachedFrom(file).has(file))).toEqual([]);
});

test('what the entry points share reaches no module of Node', () => {
  const shared = [...reachedFrom('api.ts'), ...reachedFrom('data/browser.ts')].filter((file) => imports.has(file));
  expect(shared.length).toBeGreaterThan(100);
  expect(shared.filter((file) => specifiers(file).some((name) => name.startsWith('node:')))).toEqual([]);
});

test('the command stands on the entry points, the toolkit, and the rooms of the IR, of data and of pictures', () => {
  const allowed = /^(cli|data|pictures|ir|mpi)\/|^(node|toolkit)\.ts$/;
  const reached = files.filter((file) => file.startsWith('cli/')).flatMap((file) => imports.get(file));
  expect(reached.filter((file) => !allowed.test(file))).toEqual([]);
});

test('only the printer holds WGSL', () => {
  const holdsWgsl = (file) =>
    /\b(vec[24][fui]?|[fiu]32|var<|workgroupBarrier)\b/.test(readFileSync(new URL(file, SOURCE), 'utf8'));
  expect(files.filter((file) => file.startsWith('backends/webgpu/') && holdsWgsl(file))).toEqual([
    'backends/webgpu/wgsl.ts',
  ]);
});
