/** Turns Ctrl-C into a request to stop between two batches. */
import { EXIT } from '../exit-codes.js';

const SIGNALS = ['SIGINT', 'SIGTERM'] as const;
/** Under npx, one Ctrl-C arrives twice: from the terminal, and handed on by npm. */
const ECHO_MILLISECONDS = 1000;

/** A second Ctrl-C ends the process at once, which leaves the last checkpoint as it is. */
export function catchInterrupts(): { readonly signal: AbortSignal; release(): void } {
  const stop = new AbortController();
  let first: number | undefined;
  const listener = () => {
    first ??= performance.now();
    if (performance.now() - first > ECHO_MILLISECONDS) process.exit(EXIT.stopped);
    stop.abort();
  };
  for (const name of SIGNALS) process.on(name, listener);
  return {
    signal: stop.signal,
    release() {
      for (const name of SIGNALS) process.off(name, listener);
    },
  };
}
