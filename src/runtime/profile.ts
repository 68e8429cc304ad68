import type { KernelTiming } from './backend.js';
import type { Engine, Recording } from './engine.js';
import type { Task } from './task.js';

/** Where the time of one run went. */
export interface Profile {
  /** Each kernel that ran, in order. */
  readonly kernels: readonly KernelTiming[];
  /** The sum of the kernels' times. */
  readonly milliseconds: number;
  /** The working memory of the largest plan, without weights and optimizer state. */
  readonly arenaBytes: number;
  /** Saved as JSON, this opens in Perfetto and in `chrome://tracing`. */
  toChromeTrace(): object;
}

const MICROSECONDS = 1000;

function toChromeTrace(kernels: readonly KernelTiming[]): object {
  let elapsed = 0;
  const traceEvents = kernels.map(({ kernel, milliseconds, ...args }) => {
    const event = { name: kernel, ph: 'X', pid: 1, tid: 1, ts: elapsed, dur: milliseconds * MICROSECONDS, args };
    elapsed += event.dur;
    return event;
  });
  return { traceEvents, displayTimeUnit: 'ms' };
}

/** Runs a task, and times its kernels. */
export function* profiled(engine: Engine, task: Task<unknown>): Task<Profile> {
  const recording: Recording = { timings: [], arenaBytes: 0 };
  engine.recording = recording;
  try {
    yield* task;
  } finally {
    engine.recording = undefined;
  }
  const { timings: kernels, arenaBytes } = recording;
  const milliseconds = kernels.reduce((sum, kernel) => sum + kernel.milliseconds, 0);
  return { kernels, milliseconds, arenaBytes, toChromeTrace: () => toChromeTrace(kernels) };
}
