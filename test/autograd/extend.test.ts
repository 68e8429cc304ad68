import { execFileSync, spawnSync } from 'node:child_process';
import { copyFileSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { GraphBuilder } from '../../src/node.js';
import { BUILT_IN_OPS } from '../../src/ops/index.js';

function compile(cwd, ...options) {
  const { stdout, status } = spawnSync(process.execPath, [resolve('node_modules/typescript/bin/tsc'), ...options], {
    cwd,
  });
  expect({ status, errors: String(stdout) }).toEqual({ status: 0, errors: '' });
}

test('outside the package, built-in and custom ops have typed methods, and the custom op example runs', () => {
  const folder = mkdtempSync(join(tmpdir(), 'onnxgrad-extend-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const installed = join(folder, 'node_modules/onnxgrad');
  mkdirSync(installed, { recursive: true });
  copyFileSync('package.json', join(installed, 'package.json'));
  symlinkSync(resolve('node_modules'), join(installed, 'node_modules'), 'junction');
  compile('.', '--outDir', join(installed, 'dist'));

  const types = new Set(
    Object.values(BUILT_IN_OPS).flatMap((ops) => ops.map((op) => op.definition.type.toLowerCase())),
  );
  const methods = Object.getOwnPropertyNames(GraphBuilder.prototype).filter((name) => types.has(name.toLowerCase()));
  const checks = `
    export const methods: (keyof GraphBuilder)[] = ${JSON.stringify(methods)};
    // @ts-expect-error: the attribute is misspelt
    export const misspelt = () => b.snake(scaled, { alpah: 1 });
    // @ts-expect-error: the input is missing
    export const missing = () => b.logGamma();`;
  writeFileSync(join(folder, 'example.mts'), readFileSync('examples/custom-op.ts', 'utf8') + checks);
  compile(folder, '--strict', '--module', 'nodenext', '--target', 'esnext', 'example.mts');

  const printed = execFileSync(process.execPath, ['example.mjs'], { cwd: folder, encoding: 'utf8' });
  expect(printed).toMatch(/= Sin\(.*= com\.example\.LogGamma\(/s);
  expect(printed).toContain('Gradients match finite differences: true');
  expect(printed).toContain('Trained to a loss of -0.121');
});
