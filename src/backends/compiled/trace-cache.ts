/** Bounds what the traces of all of a backend's segments keep. */
import { RecentMap } from '../../runtime/recent.js';

/** Most segments need a few traces. One whose recipes pin its sizes, as convolutions do, has one for each shape. */
const MOST_TRACE_BYTES = 32 * 2 ** 20;

export interface CachedTrace {
  readonly heldBytes: number;
  /** Set on the latest of each segment. That one stays whatever it weighs, and so do the packed weights that it holds. */
  readonly isInUse: boolean;
  dispose(): void;
}

export class TraceCache {
  readonly #traces = new RecentMap<CachedTrace, CachedTrace>(
    MOST_TRACE_BYTES,
    (trace) => trace.dispose(),
    ({ heldBytes }) => heldBytes,
  );

  /** No trace may be running. */
  use(trace: CachedTrace): void {
    this.#traces.obtain(trace, () => trace);
    this.#traces.trim(({ isInUse }) => isInUse);
  }

  drop(traces: readonly CachedTrace[]): void {
    const unwanted = new Set(traces);
    this.#traces.evict((trace) => unwanted.has(trace));
  }
}
