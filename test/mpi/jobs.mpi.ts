/** Whole jobs: how they start and end, and the command. */
import { copyFileSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { expectClose } from './close.js';
import { here, LAUNCHERS, type Launcher, newFolder, onRanks, run } from './launch.js';

const ENDING = here('ending.mjs');
const COMMAND = here('../../dist/cli/bin.js');
const newPath = () => join(newFolder(), 'checkpoint');

const table = join(newFolder(), 'table.csv');
const lines = Array.from(
  { length: 41 },
  (_, i) => `${Math.sin(i)},${Math.cos(3 * i)},${Math.sin(i) > 0 ? 'up' : 'down'}`,
);
writeFileSync(table, ['a,b,way', ...lines].join('\n'));

const training = (folder: string, data = table) => [
  ...[COMMAND, 'train', '--data', data, '--target', 'way', '--hidden', '8', '--epochs', '3', '--batch-size', '16'],
  ...['--backend', 'wasm', '--json', '--out', join(folder, 'out.onnx'), '--metrics', join(folder, 'scores.json')],
];

const unbroken = JSON.parse((await run([process.execPath, ENDING, newPath(), 'alone'])).out);
const alone = JSON.parse((await run([process.execPath, ...training(newFolder())])).out);

describe.each(Object.keys(LAUNCHERS) as Launcher[])('%s', (launcher) => {
  test.each([2, 3])('a killed rank of %i ends the job, and its checkpoint resumes with any number', async (size) => {
    const path = newPath();
    expect((await run(onRanks(launcher, size, ENDING, path, 'kill'))).code).not.toBe(0);
    for (const ranks of [0, 1, 5 - size]) {
      const copy = newPath();
      copyFileSync(path, copy);
      const { out } = await run(
        ranks ? onRanks(launcher, ranks, ENDING, copy) : [process.execPath, ENDING, copy, 'alone'],
      );
      expectClose(JSON.parse(out), { ...unbroken, from: 5 });
    }
  });

  test('its start takes nothing from a C heap that cannot grow', async () => {
    expect(await run(onRanks(launcher, 1, here('full-heap.mjs')))).toMatchObject({ code: 0, out: '0\n' });
  });

  test.each([
    ['exit', /out of step: rank 0 is at step 7 .* rank 1 at its end/],
    ['throw', /Rank 1: Error: out of the blue/],
  ])('a rank that ends by %s does not leave the others waiting', async (ending, message) => {
    const { code, err } = await run(onRanks(launcher, 3, ENDING, newPath(), ending));
    expect(code).not.toBe(0);
    expect(err).toMatch(message);
  });

  test.each([2, 3])('the command on %i ranks reports once what one process does', async (size) => {
    const folder = newFolder();
    const { code, out, err } = await run(onRanks(launcher, size, ...training(folder), '--mpi'));
    expect(code, err).toBe(0);
    expectClose({ ...JSON.parse(out), out: alone.out }, alone);
    expect(err.match(/^epoch 1\/3 .*validation/gm)).toHaveLength(1);
    expect(err).toMatch(new RegExp(`ranks +${size}`));
    expect(readdirSync(folder).sort()).toEqual(['out.onnx', 'scores.json']);
    expect(JSON.parse(readFileSync(join(folder, 'scores.json'), 'utf8'))).toHaveLength(3);
  });

  test("the command tells another rank's failure once, and only the first rank writes", async () => {
    const [first, second] = [newFolder(), newFolder()];
    const withSecond = (data: string) => [
      ...onRanks(launcher, 1, ...training(first), '--mpi'),
      ...[':', '-n', '1', process.execPath, ...training(second, data), '--mpi'],
    ];
    const { code, err } = await run(withSecond(join(second, 'missing.csv')));
    expect(code).toBe(3);
    expect(err.match(/onnxgrad: .*/g)).toEqual([expect.stringMatching(/Rank 1: .*missing.csv.*\[IO_ERROR\]/)]);
    expect((await run(withSecond(table))).code).toBe(0);
    expect([first, second].map((folder) => readdirSync(folder).length)).toEqual([2, 0]);
  });
});

test("another MPI's launcher is refused, where each rank would train alone", async () => {
  const { code, err } = await run(onRanks('Open MPI', 2, ENDING, newPath()), {
    ONNXGRAD_MPI_LIBRARY: 'libmpich.so.12',
  });
  expect(code).not.toBe(0);
  expect(err).toMatch(/2 ranks were started, but "libmpich.so.12" sees only this one/);
});

test('without a launcher, it is a job of one rank', async () => {
  expectClose(JSON.parse((await run([process.execPath, ENDING, newPath()])).out), unbroken);
});
