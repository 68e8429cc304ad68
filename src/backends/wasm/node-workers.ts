/** Workers for the wasm device in Node. Only the Node entry may import this. */
import { Worker } from 'node:worker_threads';
import type { SpawnWorker } from './pool.js';

export const spawnNodeWorker: SpawnWorker = (handler) => {
  const source = `import { parentPort } from 'node:worker_threads'; parentPort.on('message', ${handler});`;
  const worker = new Worker(new URL(`data:text/javascript,${encodeURIComponent(source)}`), { execArgv: [] });
  // A worker that fails to start claims no work, and the other threads do its share.
  worker.on('error', () => {});
  worker.unref();
  return worker;
};
