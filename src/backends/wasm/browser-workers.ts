/** Workers for the wasm device in a page. Its content security policy must allow `worker-src blob:`. */
import type { SpawnWorker } from './pool.js';

export const spawnBrowserWorker: SpawnWorker = (handler) => {
  const source = `const handle = ${handler}; onmessage = ({ data }) => handle(data);`;
  return new Worker(URL.createObjectURL(new Blob([source], { type: 'text/javascript' })));
};
