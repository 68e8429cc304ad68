import { OnnxgradError } from '../../ir/errors.js';

/** How long a loop may keep the thread: about a frame of a screen. */
const SLICE_MILLISECONDS = 16;

/** A message comes back on the next turn of the event loop. A timer would wait 1 to 4 ms, and 1 s in a hidden tab. */
function nextTurn(): Promise<void> {
  const { port1, port2 } = new MessageChannel();
  return new Promise((resolve) => {
    port1.onmessage = () => {
      port1.close();
      resolve();
    };
    port2.postMessage(undefined);
  });
}

/** Gives a function to await before each batch. It lets the event loop run now and then, and throws once aborted. */
export function pacer(signal: AbortSignal | undefined): () => Promise<void> {
  let due = performance.now() + SLICE_MILLISECONDS;
  return async () => {
    if (performance.now() >= due) {
      await nextTurn();
      due = performance.now() + SLICE_MILLISECONDS;
    }
    if (signal?.aborted) throw new OnnxgradError('ABORTED', 'It was aborted.', { cause: signal.reason });
  };
}
