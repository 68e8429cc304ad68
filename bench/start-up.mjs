// From importing the library to the first result, in a new process.
import { median, start } from './contest.mjs';
import { ORT_NODE, onnxgrad } from './suites.mjs';
import { inference } from './workloads.mjs';

const REPEATS = 5;
const WORKLOADS = [inference('resnet18', 1), inference('mobilenet_v2', 1), inference('minilm', 1, 128)];

async function secondsToFirstResult(side, job) {
  const runner = await start(side, job);
  await runner.stop();
  return runner.firstMilliseconds / 1000;
}

export async function timeStartUp(threads) {
  for (const { title, make } of WORKLOADS) {
    const job = { ...make(), threads };
    const [ours, theirs] = [[], []];
    for (let repeat = 0; repeat < REPEATS; repeat++) {
      ours.push(await secondsToFirstResult(onnxgrad('native'), job));
      theirs.push(await secondsToFirstResult(ORT_NODE, job));
    }
    const [us, peer] = [ours, theirs].map(median);
    console.log(
      `  ${title.padEnd(20)} ${us.toFixed(2)} s, ${ORT_NODE.name} ${peer.toFixed(2)} s: ${(us / peer).toFixed(2)}× its time`,
    );
  }
}
