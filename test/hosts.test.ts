/** The library in processes that are allowed less than usual. */
import { spawnSync } from 'node:child_process';
import { mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { build } from 'esbuild';
import { afterAll, beforeAll, expect, test } from 'vitest';

const folder = realpathSync(mkdtempSync(join(tmpdir(), 'onnxgrad-hosts-')));
const program = join(folder, 'program.mjs');
const SOURCE = `
  import { Executor, GraphBuilder, loadModel, saveModel, Tensor } from './src/node.js';
  const { backend, length = 2, mostPages = Infinity } = JSON.parse(process.argv[2]);
  WebAssembly.Memory = new Proxy(WebAssembly.Memory, {
    construct(Memory, [options]) {
      if (options.maximum > mostPages) throw new RangeError('could not allocate memory');
      return new Memory(options);
    },
  });
  try {
    const b = new GraphBuilder();
    const path = ${JSON.stringify(join(folder, 'model.onnx'))};
    await saveModel(b.build({ y: b.exp(b.input('x', 'float32', ['n'])) }), path);
    const executor = await Executor.create(await loadModel(path), { backend });
    const { y } = await executor.run({ x: new Tensor('float32', new Float32Array(length)) });
    console.log(executor.backend, y.data.at(-1));
  } catch (error) {
    console.log(error.code, error.message);
  }`;

// Beside this bundle there is no koffi, so `auto` starts at wasm.
beforeAll(() =>
  build({
    stdin: { contents: SOURCE, resolveDir: '.' },
    outfile: program,
    bundle: true,
    format: 'esm',
    platform: 'node',
    external: ['koffi'],
  }),
);
afterAll(() => rmSync(folder, { recursive: true }));

function outcome(settings, flags = []) {
  const { stdout, stderr } = spawnSync(process.execPath, [...flags, program, JSON.stringify(settings)]);
  return String(stdout).trim() || String(stderr);
}

test('a refused WebAssembly memory leads to a smaller one, which names its size when it is full', () => {
  expect(outcome({ mostPages: 1024 })).toBe('wasm 1');
  expect(outcome({ mostPages: 1024, length: 2 ** 24 })).toMatch(/^OUT_OF_MEMORY .* 64 MiB/);
});

test('with no WebAssembly memory at all, auto goes on and wasm says why', () => {
  expect(outcome({ mostPages: 0 })).toBe('reference 1');
  expect(outcome({ mostPages: 0, backend: 'wasm' })).toMatch(/^BACKEND_UNAVAILABLE .*could not allocate/);
});

test("under Node's permission model, it needs nothing but its own files", () => {
  const flag = process.allowedNodeEnvironmentFlags.has('--permission') ? '--permission' : '--experimental-permission';
  const flags = [flag, `--allow-fs-read=${folder}/*`, `--allow-fs-write=${folder}/*`];
  expect(outcome({ length: 2 ** 20 }, flags)).toBe('wasm 1');
});
