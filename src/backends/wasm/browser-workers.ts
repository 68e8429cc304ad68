/**
 * Workers for the wasm device in a page. They start ahead of need, for two reasons: a browser tells only later that it
 * refused one, and it starts none while its parent computes without returning to the event loop.
 */
import type { WasmOptions } from './device.js';
import { WORKER_SOURCE } from './pool.js';

/** Ends the wait for a worker that neither answers nor fails. */
const PATIENCE_SECONDS = 10;

/** Every worker that is running or starting. */
const started: Promise<void>[] = [];
/** Those that are running, and that the pool has not taken yet. */
const idle: Worker[] = [];

async function startWorker(): Promise<void> {
  const source = `const handle = ${WORKER_SOURCE}; onmessage = ({ data }) => handle(data); postMessage('ready');`;
  const url = URL.createObjectURL(new Blob([source], { type: 'text/javascript' }));
  let timer: ReturnType<typeof setTimeout> | undefined;
  try {
    const worker = new Worker(url, { name: 'onnxgrad' });
    await new Promise((resolve, reject) => {
      const giveUp = (reason: string) => {
        worker.terminate();
        reject(new Error(reason));
      };
      worker.onmessage = resolve;
      worker.onerror = (event) => {
        event.preventDefault();
        giveUp(event.message || "the page's content security policy has to allow `worker-src blob:`.");
      };
      timer = setTimeout(giveUp, PATIENCE_SECONDS * 1000, `it did not answer within ${PATIENCE_SECONDS} seconds.`);
    });
    worker.onerror = null;
    idle.push(worker);
  } finally {
    clearTimeout(timer);
    URL.revokeObjectURL(url);
  }
}

/** Sees to it that `count` workers run, or says why they do not. A refusal is remembered, and so is logged only once. */
export async function startWorkers(count: number): Promise<Pick<WasmOptions, 'spawnWorker' | 'whyNoWorkers'>> {
  try {
    // The first shows whether the page may have any.
    started[0] ??= startWorker();
    await started[0];
    while (started.length < count) started.push(startWorker());
    await Promise.all(started.slice(0, count));
    return { spawnWorker: () => idle.shift() as Worker };
  } catch (error) {
    return { whyNoWorkers: `A worker could not start: ${(error as Error).message}` };
  }
}
