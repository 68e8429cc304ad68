/** Starts jobs on this machine, with Debian's names for the two launchers. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { afterAll } from 'vitest';

export const LAUNCHERS = {
  'Open MPI': ['mpirun.openmpi', '--allow-run-as-root', '--oversubscribe', '--mca', 'btl', 'self,vader'],
  MPICH: ['mpirun.mpich'],
};
export type Launcher = keyof typeof LAUNCHERS;

/** A job that takes longer has hung. */
const DEADLINE_MILLISECONDS = 280_000;

export const here = (path: string): string => fileURLToPath(new URL(path, import.meta.url));

const scratch = mkdtempSync(join(tmpdir(), 'onnxgrad-mpi-'));
afterAll(() => rmSync(scratch, { recursive: true, force: true }));
export const newFolder = (): string => mkdtempSync(join(scratch, 'job-'));

export async function run([command, ...args]: readonly string[], env: NodeJS.ProcessEnv = {}) {
  const child = spawn(command, args, {
    env: { ...process.env, ...env },
    stdio: ['ignore', 'pipe', 'pipe'],
    timeout: DEADLINE_MILLISECONDS,
  });
  const [out, err, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]);
  if (child.killed) throw new Error(`The job hung.\n${out}${err}`);
  return { out, err, code };
}

export const onRanks = (launcher: Launcher, ranks: number, ...args: string[]): string[] => [
  ...LAUNCHERS[launcher],
  ...['-n', String(ranks), process.execPath, ...args],
];

/** What each rank has found for the cases in a file. Without a launcher, it is one process without MPI. */
export async function outcomesOf(file: string, backend: string, launcher?: Launcher, ranks = 1) {
  const folder = newFolder();
  const args = [here('rank.mjs'), file, backend, folder, launcher ? 'mpi' : 'alone'];
  const { code, out, err } = await run(launcher ? onRanks(launcher, ranks, ...args) : [process.execPath, ...args]);
  if (code !== 0) throw new Error(`The job ended with ${code}.\n${out}${err}`);
  return Array.from({ length: ranks }, (_, rank) => JSON.parse(readFileSync(join(folder, `${rank}.json`), 'utf8')));
}

/** Each launcher with 2 and 3 ranks, and among them each way that gradients reach MPI. */
export const JOBS = [
  ['Open MPI', 2, 'native'],
  ['Open MPI', 3, 'wasm'],
  ['MPICH', 2, 'reference'],
  ['MPICH', 3, 'native'],
] as const;
