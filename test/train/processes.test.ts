/** What only a process of its own can show. */
import { execFileSync, spawn } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Random } from '../../src/ir/random.js';

const here = (name) => fileURLToPath(new URL(name, import.meta.url));
let folder: string;
const entry = () => join(folder, 'node.js');

beforeAll(() => {
  // Inside the project, where the build finds its packages.
  mkdirSync(here('../../out'), { recursive: true });
  folder = mkdtempSync(here('../../out/build-'));
  execFileSync(process.execPath, [
    here('../../node_modules/typescript/bin/tsc'),
    '-p',
    here('../..'),
    '--outDir',
    folder,
    '--noCheck',
  ]);
});
afterAll(() => rmSync(folder, { recursive: true }));

/** Gives the run's last line, unless it was killed `delay` milliseconds after it had taken `steps` steps. */
async function runUntil(name, steps = Infinity, delay = 0) {
  const child = spawn(process.execPath, [here('resumable-run.mjs'), entry(), join(folder, name)], {
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  let taken = 0;
  for await (const line of createInterface({ input: child.stdout })) {
    if (line.startsWith('end')) return line;
    if (++taken === steps) setTimeout(() => child.kill('SIGKILL'), delay);
  }
  expect(taken).toBeGreaterThanOrEqual(steps);
}

test('a run that is killed at random moments ends on the same bits', async () => {
  const straight = await runUntil('straight');
  const random = new Random(1);
  // It writes a checkpoint after each step, which takes most of its time: most kills land within a write.
  let kills = 0;
  while (kills < 6 && !(await runUntil('killed', 1 + random.below(9), random.below(4)))) kills++;
  expect(kills).toBeGreaterThan(0);
  expect(await runUntil('killed')).toBe(straight);
});

test('memory stays flat', () => {
  const output = execFileSync(process.execPath, [
    '--expose-gc',
    here('flat-memory.mjs'),
    entry(),
    'auto',
    '8000',
    '60',
  ]);
  const { overSteps, overTrainers } = JSON.parse(String(output));
  // A trainer's variables are 200 kB, so keeping those would add 12 MB, and a small object for each step 1 MB.
  expect(overSteps.held).toBeLessThan(500_000);
  expect(overTrainers.held).toBeLessThan(3_000_000);
});
