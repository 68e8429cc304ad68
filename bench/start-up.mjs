// From importing the library to the first result, in a new process.
import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { median, start } from './contest.mjs';
import { ORT_NODE, onnxgrad } from './suites.mjs';
import { inference, scratch } from './workloads.mjs';

const REPEATS = 3;

async function secondsToFirstResult(side, job) {
  const runner = await start(side, job);
  await runner.stop();
  return runner.firstMilliseconds / 1000;
}

export async function timeStartUp(threads) {
  for (const { title, make } of [inference('resnet18', 1), inference('minilm', 1, 128)]) {
    const job = { ...make(), threads };
    const [cold, warm, theirs] = [[], [], []];
    for (let repeat = 0; repeat < REPEATS; repeat++) {
      const us = { ...onnxgrad('native'), env: { ONNXGRAD_CACHE_DIR: mkdtempSync(join(scratch, 'cache-')) } };
      cold.push(await secondsToFirstResult(us, job));
      warm.push(await secondsToFirstResult(us, job));
      theirs.push(await secondsToFirstResult(ORT_NODE, job));
    }
    const [empty, full, peer] = [cold, warm, theirs].map(median);
    console.log(
      `  ${title.padEnd(20)} empty cache ${empty.toFixed(2)} s, warm ${full.toFixed(2)} s, ${ORT_NODE.name} ${peer.toFixed(2)} s: ${(full / peer).toFixed(2)}× its time`,
    );
  }
}
