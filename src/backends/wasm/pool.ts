/**
 * Threads for WebAssembly: workers that watch a board in shared memory. The caller takes every chunk that no worker
 * has claimed, and never blocks. So it works on a page's main thread, and while workers start, or if they never do.
 */
import { MOST_CHUNKS } from '../cpu/device.js';
import type { KernelFunction } from './module.js';

/**
 * Starts a worker that must not keep the process alive. `handler` is the source of a function for it to call with
 * each message.
 */
export type SpawnWorker = (handler: string) => { postMessage(message: unknown): void };

export interface SharedWork {
  readonly run: KernelFunction;
  /** The kernel's position among all that were published. */
  readonly kernel: number;
  readonly args: number;
  count: number;
  chunks: number;
}

/** Positions on the board. Those that different threads write lie a cache line apart. */
const LINE = 16;
const NOTICE = 0;
const THREADS = 1;
const CHUNKS = 2;
const KERNEL = 3;
const ARGUMENTS = 4;
const COUNT = 5;
const MODULES = 6;
const DONE = LINE;
const FAILED = LINE + 1;
const SLEEPERS = 2 * LINE;
const TICKETS = 3 * LINE;
const OUT_OF_RANGE = 1;
const TRAPPED = 2;
/** How long a worker spins after its last job before it sleeps. */
const AWAKE_MILLISECONDS = 0.3;

/** A chunk is free while its ticket equals the notice, and the job stays on the board until every chunk is done. */
export const WORKER_SOURCE = `(() => {
  const kernels = [];
  let board, memory, thread, modules = 0, seen = 0;
  function takePart(notice) {
    const chunks = board[${CHUNKS}], threads = board[${THREADS}];
    if (thread >= threads) return;
    const first = Math.floor(chunks * thread / threads), own = Math.floor(chunks * (thread + 1) / threads) - first;
    for (let turn = 0; turn < chunks; turn++) {
      const chunk = turn < own ? first + turn : (first + chunks - 1 - (turn - own)) % chunks;
      if (Atomics.compareExchange(board, ${TICKETS} + chunk * ${LINE}, notice, 0) !== notice) continue;
      const count = board[${COUNT}];
      const begin = Math.floor(count * chunk / chunks), end = Math.floor(count * (chunk + 1) / chunks);
      try {
        if (kernels[board[${KERNEL}]](board[${ARGUMENTS}], begin, end, thread)) Atomics.or(board, ${FAILED}, ${OUT_OF_RANGE});
      } catch {
        Atomics.or(board, ${FAILED}, ${TRAPPED});
      }
      Atomics.add(board, ${DONE}, 1);
    }
  }
  return (message) => {
    if (message.board) ({ board, memory, thread } = message);
    for (const module of message.modules) {
      const host = { memory, fmod: (a, b) => a % b };
      kernels.push(...Object.values(new WebAssembly.Instance(module, { Math, host }).exports));
      modules++;
    }
    for (let needed = performance.now(); ; ) {
      const notice = Atomics.load(board, ${NOTICE});
      // Only a worker that returns to its event loop gets the modules that it lacks.
      if (Atomics.load(board, ${MODULES}) > modules) return;
      if (notice !== seen) {
        seen = notice;
        takePart(notice);
        needed = performance.now();
      } else if (performance.now() - needed > ${AWAKE_MILLISECONDS}) {
        Atomics.add(board, ${SLEEPERS}, 1);
        Atomics.wait(board, ${NOTICE}, seen);
        Atomics.sub(board, ${SLEEPERS}, 1);
      }
    }
  };
})()`;

export class Pool {
  readonly #board = new Int32Array(
    new SharedArrayBuffer((TICKETS + MOST_CHUNKS * LINE) * Int32Array.BYTES_PER_ELEMENT),
  );
  readonly #workers: ReturnType<SpawnWorker>[] = [];
  #published = 0;

  constructor(readonly memory: WebAssembly.Memory) {}

  /** Makes sure of enough workers, and that they will get every module. */
  staff(threads: number, spawn: SpawnWorker, modules: readonly WebAssembly.Module[]): void {
    const board = this.#board;
    const workers = this.#workers;
    const fresh = modules.slice(this.#published);
    if (fresh.length > 0) for (const worker of workers) worker.postMessage({ modules: fresh });
    this.#published = modules.length;
    Atomics.store(board, MODULES, modules.length);
    while (workers.length < threads - 1) {
      const worker = spawn(WORKER_SOURCE);
      worker.postMessage({ board, memory: this.memory, thread: workers.push(worker), modules });
    }
  }

  /** Whether a kernel failed. */
  share({ run, kernel, args, count, chunks }: SharedWork, threads: number): boolean {
    const board = this.#board;
    const notice = (board[NOTICE] % 2 ** 30) + 1;
    board[THREADS] = threads;
    board[CHUNKS] = chunks;
    board[KERNEL] = kernel;
    board[ARGUMENTS] = args;
    board[COUNT] = count;
    board[DONE] = board[FAILED] = 0;
    for (let chunk = 0; chunk < chunks; chunk++) Atomics.store(board, TICKETS + chunk * LINE, notice);
    Atomics.store(board, NOTICE, notice);
    if (Atomics.load(board, SLEEPERS) > 0) Atomics.notify(board, NOTICE);

    const own = Math.floor(chunks / threads);
    for (let turn = 0; turn < chunks; turn++) {
      const chunk = turn < own ? turn : chunks - 1 - (turn - own);
      if (Atomics.compareExchange(board, TICKETS + chunk * LINE, notice, 0) !== notice) continue;
      const begin = Math.floor((count * chunk) / chunks);
      const end = Math.floor((count * (chunk + 1)) / chunks);
      try {
        if (run(args, begin, end, 0)) Atomics.or(board, FAILED, OUT_OF_RANGE);
      } catch {
        Atomics.or(board, FAILED, TRAPPED);
      }
      Atomics.add(board, DONE, 1);
    }
    while (Atomics.load(board, DONE) < chunks);
    if (board[FAILED] & TRAPPED) throw new WebAssembly.RuntimeError('A kernel trapped.');
    return board[FAILED] !== 0;
  }
}
