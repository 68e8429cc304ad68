/** The command as a process of its own, which can be stopped and killed. */
import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { copyFileSync, existsSync, mkdirSync, openSync, readFileSync, symlinkSync, watch } from 'node:fs';
import { resolve } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { flowerLines, linear, onnxgrad, REFERENCE, scratch } from './harness.js';

const { at, folder, put, putModel } = scratch();
const TSC = resolve('node_modules/typescript/bin/tsc');
const model = putModel('model.onnx', linear([3], 3));
const data = put('data.csv', flowerLines().join('\n'));
const args = (out: string) => [
  'train',
  model,
  '-d',
  data,
  '-o',
  at(out),
  ...'-e 30 -b 1 --checkpoint-every 5 --resume'.split(' '),
  ...REFERENCE,
];

beforeAll(async () => {
  execFileSync(process.execPath, [TSC, '--noCheck', '--outDir', at('dist')]);
  copyFileSync('package.json', at('package.json'));
  symlinkSync(resolve('node_modules'), at('node_modules'), 'junction');
  await onnxgrad(...args('whole.onnx'));
});

/** Sends the signal once the folder has changed so many times, which it does while a checkpoint is written. */
async function interrupt(subfolder: string, signal: NodeJS.Signals, changes: number) {
  mkdirSync(at(subfolder), { recursive: true });
  const child = spawn(process.execPath, [at('dist/cli/bin.js'), ...args(`${subfolder}/out.onnx`)], { stdio: 'ignore' });
  let seen = 0;
  const watcher = watch(at(subfolder), () => ++seen === changes && child.kill(signal));
  const [code, endedBy] = await once(child, 'exit');
  watcher.close();
  return code ?? endedBy;
}

test.skipIf(process.platform === 'win32')(
  'Ctrl-C saves a checkpoint, from which the run ends in the same bits',
  async () => {
    expect(await interrupt('stopped', 'SIGINT', 1)).toBe(130);
    expect(existsSync(at('stopped/out.onnx'))).toBe(false);
    expect((await onnxgrad(...args('stopped/out.onnx'))).err).toMatch(/Resuming after \d+ steps/);
    expect(readFileSync(at('stopped/out.onnx'))).toEqual(readFileSync(at('whole.onnx')));
  },
);

test('a run that is killed while it writes checkpoints ends in the same bits', async () => {
  for (const changes of [1, 10, 15]) expect(await interrupt('killed', 'SIGKILL', changes)).toBe('SIGKILL');
  expect((await onnxgrad(...args('killed/out.onnx'))).err).toMatch(/Resuming after \d+ steps/);
  expect(readFileSync(at('killed/out.onnx'))).toEqual(readFileSync(at('whole.onnx')));
});

test.skipIf(!existsSync('/dev/full'))('a full disk behind standard output is exit code 3', () => {
  const stdio = ['ignore', openSync('/dev/full', 'w'), 'pipe'];
  const { status, stderr } = spawnSync(process.execPath, [at('dist/cli/bin.js'), 'inspect', model], { stdio });
  expect([status, String(stderr)]).toEqual([3, expect.stringMatching(/^onnxgrad: .*ENOSPC.*\[IO_ERROR]\n$/)]);
});

test('the written types make a wrong feed a compile error', async () => {
  await onnxgrad('types', model, '-o', at('model.d.ts'));
  put(
    'use.ts',
    `import { Executor, loadModel, tensor } from 'onnxgrad';
    import type { Inputs, Outputs } from './model.js';
    const executor = await Executor.create(await loadModel<Inputs, Outputs>('model.onnx'));
    const { scores } = await executor.run({ x: tensor([[1, 2, 3]]) });
    export const values: Float32Array = scores.data;
    // @ts-expect-error
    await executor.run({ x: tensor([[1, 2, 3]], 'int64') });
    // @ts-expect-error
    await executor.run({ input: tensor([[1, 2, 3]]) });`,
  );
  const flags = '--noEmit --strict --skipLibCheck --module nodenext --target esnext use.ts'.split(' ');
  expect(String(execFileSync(process.execPath, [TSC, ...flags], { cwd: folder }))).toBe('');
});
