/**
 * A script for `host.test.ts`. It shares launches among threads, here and in workers, and counts the process's
 * threads.
 */
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { isMainThread, parentPort, Worker } from 'node:worker_threads';
import { createNativeDevice } from '../../src/backends/native/device.js';
import { defineKernel, updates } from '../../src/kernels/language/index.js';

const ITEMS = 1000;
const increase = defineKernel('increase', '', { x: updates('uint8') }, (k, { x }) =>
  k.for(k.begin, k.end, (i) => x.store(i, x.load(i).add(1))),
);

async function countsRight(threads: number): Promise<boolean> {
  const device = await createNativeDevice({ threads });
  const block = device.allocate(ITEMS);
  const launch = { kernel: increase, args: [{ block, byteOffset: 0 }], count: ITEMS, cost: Infinity };
  const program = device.prepare(new Array(50).fill(launch));
  program.bind(new Float64Array());
  program.run();
  await program.runAsync();
  return device.bytes(block).every((count) => count === 100);
}

const threadCount = () => readdirSync('/proc/self/task').length;

if (isMainThread) {
  // This starts all the threads that are Node's own.
  await countsRight(1);
  const before = threadCount();
  await countsRight(4);
  const started = threadCount() - before;
  const answers = [1, 2, 3].map(() => once(new Worker(new URL(import.meta.url)), 'message'));
  const inWorkers = (await Promise.all(answers)).flat();
  for (let looks = 0; looks < 600 && threadCount() > before; looks++) await setTimeout(100);
  const left = threadCount() - before;
  const isRight = await countsRight(4);
  console.log(JSON.stringify({ inWorkers, started, left, restarted: threadCount() - before, isRight }));
} else parentPort?.postMessage(await countsRight(3));
