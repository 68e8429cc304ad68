/**
 * The threads that share a launch, as routines. They are plain threads of the system, so Node neither knows of them nor
 * waits for them. One that has slept for long ends, so that a `Worker` that has come and gone leaves none behind.
 *
 * The thread that owns the pool copies a launch to the board, and then posts a notice: a serial number, a thread count
 * and a chunk count in one word, so that it is read whole. A chunk is free while its ticket equals the notice. So a
 * thread that comes late finds none, and touches nothing.
 */
import type { Scalar } from '../../ir/scalar.js';
import type { Pointer } from '../../kernels/language/index.js';
import { SLOT_BYTES } from '../cpu/arguments.js';
import { MOST_CHUNKS, MOST_THREADS } from '../cpu/device.js';
import type { Routine } from './routine.js';
import { SYSTEM_WORDS, type System, type Threads } from './system.js';

/** The words of a launch. */
export const LAUNCH = { kernel: 0, arguments: 1, count: 2, chunks: 3 };

/** A waiting thread spins, then offers its core to others, and after a while a worker sleeps, and then ends. */
const SPINS = 256;
const OWNER_SPINS = 16 * SPINS;
/** It outlasts the JavaScript between two calls. */
const AWAKE_MILLISECONDS = 2;
const ASLEEP_SECONDS = 2;

/** The words in a cache line. What different threads write lies a line apart. */
const LINE = 8;
/** The parts of the pool's memory, and the words in each. */
const PARTS = {
  notice: 1,
  launch: LINE - 1,
  done: 1,
  failed: LINE - 1,
  isOwned: LINE,
  /** How many programs are running. */
  runs: LINE,
  sleepers: 1,
  /** A bit for each thread that is there. */
  present: LINE - 1,
  mutex: SYSTEM_WORDS.mutex,
  condition: SYSTEM_WORDS.condition,
  scratch: SYSTEM_WORDS.start,
  /** For each thread, its number and then scratch of its own. */
  seats: MOST_THREADS * LINE,
  tickets: MOST_CHUNKS * LINE,
};
type Part = keyof typeof PARTS;

const THREADS_SHIFT = 12;
const SERIAL_SHIFT = 20;
const chunksOf = (notice: Scalar) => notice.and(2 ** THREADS_SHIFT - 1);
const threadsOf = (notice: Scalar) => notice.and(2 ** SERIAL_SHIFT - 1).binary('shiftRight', THREADS_SHIFT);
const bitOf = (thread: Scalar) => thread.like(1).binary('shiftLeft', thread);

export class Pool {
  readonly #addresses = {} as Record<Part, number>;
  readonly #threads: Threads;

  constructor(system: System) {
    this.#threads = system.threads;
    let address = system.allocate(Object.values(PARTS).reduce((sum, words) => sum + words) * SLOT_BYTES);
    for (const [part, words] of Object.entries(PARTS)) {
      this.#addresses[part as Part] = address;
      address += words * SLOT_BYTES;
    }
    system.initialize(this.#addresses.mutex, this.#addresses.condition);
  }

  /** The life of a worker. Its argument is its seat. */
  work(r: Routine): void {
    const threads = this.#threads;
    const thread = r.argument(0);
    const scratch = r.let(this.#at(r, 'seats').at(thread.mul(LINE).add(1)));
    r.primitive('flushDenormals');
    const seen = r.local(r.index(0));
    const neededAt = r.local(threads.now(r, scratch));
    r.repeat(() => {
      const notice = this.#watch(r, seen.value);
      const isWanted = r.local(r.zero('bool').not());
      const rest = () => {
        const isRecent = threads.now(r, scratch).sub(neededAt.value).less(AWAKE_MILLISECONDS);
        r.if(
          isRecent,
          () => threads.yield(r),
          () => isWanted.set(this.#sleep(r, notice, scratch)),
        );
      };
      const help = () => {
        this.#takePart(r, notice, thread);
        neededAt.set(threads.now(r, scratch));
      };
      r.if(
        notice
          .equal(seen.value)
          .not()
          .and(thread.less(threadsOf(notice))),
        help,
        rest,
      );
      seen.set(notice);
      return isWanted.value;
    });
    r.primitive('atomicAdd', this.#at(r, 'present'), bitOf(thread).neg());
  }

  /** No worker ends while the body runs. */
  during(r: Routine, body: () => void): void {
    r.primitive('atomicAdd', this.#at(r, 'runs'), 1);
    body();
    r.primitive('atomicAdd', this.#at(r, 'runs'), -1);
  }

  /** Runs a launch, with workers that start at `entry`, and gives whether it failed. */
  launch(r: Routine, launch: Pointer, threads: Scalar, entry: number): Scalar {
    const isOwned = this.#at(r, 'isOwned');
    const chunks = launch.load(LAUNCH.chunks);
    const isShared = r.local(r.zero('bool'));
    const hasFailed = r.local(r.zero('bool'));
    r.if(chunks.greater(1), () => isShared.set(r.primitive('compareAndSwap', isOwned, 0, 1).equal(0)));
    const together = () => {
      this.#hire(r, threads, entry);
      hasFailed.set(this.#share(r, launch, chunks, threads));
      r.primitive('storeRelease', isOwned, 0);
    };
    // While another program has the pool, this one works alone. The results are the same.
    const alone = () => hasFailed.set(fails(r, launch, r.index(0), launch.load(LAUNCH.count), r.index(0)));
    r.if(isShared.value, together, () => r.if(chunks.greater(0), alone));
    return r.let(hasFailed.value);
  }

  #at(r: Routine, part: Part): Pointer {
    return r.pointer(this.#addresses[part]);
  }

  #read(r: Routine, part: Part): Scalar {
    return r.primitive('loadAcquire', this.#at(r, part));
  }

  /** The notice, once it is another or after a short spin. */
  #watch(r: Routine, seen: Scalar): Scalar {
    const notice = r.local(this.#read(r, 'notice'));
    const spins = r.local(r.index(0));
    r.while(notice.value.equal(seen).and(spins.value.less(SPINS)), () => {
      r.primitive('pause');
      notice.set(this.#read(r, 'notice'));
      spins.set(spins.value.add(1));
    });
    return r.let(notice.value);
  }

  /** Gives whether the worker is still wanted. Either it sees the next notice, or whoever posts that sees a sleeper. */
  #sleep(r: Routine, notice: Scalar, scratch: Pointer): Scalar {
    const threads = this.#threads;
    const mutex = this.#at(r, 'mutex');
    const sleepers = this.#at(r, 'sleepers');
    const isWoken = r.local(r.zero('bool').not());
    threads.lock(r, mutex);
    r.primitive('atomicAdd', sleepers, 1);
    r.if(this.#read(r, 'notice').equal(notice), () =>
      isWoken.set(threads.wait(r, this.#at(r, 'condition'), mutex, ASLEEP_SECONDS, scratch)),
    );
    r.primitive('atomicAdd', sleepers, -1);
    threads.unlock(r, mutex);
    return isWoken.value.or(this.#read(r, 'runs').greater(0));
  }

  /** If a worker cannot start, or is just ending, the others take its chunks. */
  #hire(r: Routine, threads: Scalar, entry: number): void {
    const present = this.#read(r, 'present');
    r.for(1, threads, (thread) =>
      r.if(present.and(bitOf(thread)).equal(0), () => {
        const seat = this.#at(r, 'seats').at(thread.mul(LINE));
        seat.store(0, thread);
        const hasStarted = this.#threads.start(r, entry, seat, this.#at(r, 'scratch'));
        r.if(hasStarted, () => r.primitive('atomicAdd', this.#at(r, 'present'), bitOf(thread)));
      }),
    );
  }

  #share(r: Routine, launch: Pointer, chunks: Scalar, threadCount: Scalar): Scalar {
    const threads = this.#threads;
    const at = (part: Part) => this.#at(r, part);
    const last = at('notice').load();
    const serial = last.or(2 ** SERIAL_SHIFT - 1).add(1);
    const notice = r.let(serial.or(threadCount.binary('shiftLeft', THREADS_SHIFT)).or(chunks));
    for (const field of Object.values(LAUNCH)) at('launch').store(field, launch.load(field));
    at('done').store(0, 0);
    at('failed').store(0, 0);
    r.for(0, chunks, (chunk) => r.primitive('storeRelease', at('tickets').at(chunk.mul(LINE)), notice));
    r.primitive('compareAndSwap', at('notice'), last, notice);
    r.if(this.#read(r, 'sleepers').greater(0), () => {
      // A sleeper holds the mutex from its last look at the notice until it waits.
      threads.lock(r, at('mutex'));
      threads.unlock(r, at('mutex'));
      threads.wakeAll(r, at('condition'));
    });
    this.#takePart(r, notice, r.index(0));
    const spins = r.local(r.index(0));
    r.repeat(() => {
      const isBusy = r.let(this.#read(r, 'done').less(chunks));
      r.if(isBusy, () =>
        r.if(
          spins.value.less(OWNER_SPINS),
          () => r.primitive('pause'),
          () => threads.yield(r),
        ),
      );
      spins.set(spins.value.add(1));
      return isBusy;
    });
    return at('failed').load().greater(0);
  }

  /** A thread starts on its own share, which it may have in cache, and then takes the others' from the back. */
  #takePart(r: Routine, notice: Scalar, thread: Scalar): void {
    const launch = this.#at(r, 'launch');
    const chunks = r.let(chunksOf(notice));
    const first = r.let(chunks.mul(thread).div(threadsOf(notice)));
    const own = r.let(chunks.mul(thread.add(1)).div(threadsOf(notice)).sub(first));
    const done = r.local(r.index(0));
    r.for(0, chunks, (turn) => {
      const position = first.add(turn.less(own).select(turn, own.sub(turn).sub(1)));
      const chunk = r.let(position.less(0).select(position.add(chunks), position));
      const ticket = this.#at(r, 'tickets').at(chunk.mul(LINE));
      const run = () => {
        const count = launch.load(LAUNCH.count);
        const hasFailed = fails(r, launch, count.mul(chunk).div(chunks), count.mul(chunk.add(1)).div(chunks), thread);
        r.if(hasFailed, () => this.#at(r, 'failed').store(0, 1));
        done.set(done.value.add(1));
      };
      // A look first leaves the ticket's cache line where it is.
      r.if(ticket.load().equal(notice), () =>
        r.if(r.primitive('compareAndSwap', ticket, notice, 0).equal(notice), run),
      );
    });
    r.if(done.value.greater(0), () => r.primitive('atomicAdd', this.#at(r, 'done'), done.value));
  }
}

/** Calls a launch's kernel on a range. */
function fails(r: Routine, launch: Pointer, begin: Scalar, end: Scalar, thread: Scalar): Scalar {
  return r.givesZero(launch.load(LAUNCH.kernel), launch.load(LAUNCH.arguments), begin, end, thread).not();
}
