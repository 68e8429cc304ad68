/** What `native` needs of an operating system. */
import type { Scalar } from '../../ir/scalar.js';
import type { Pointer } from '../../kernels/language/index.js';
import type { LibraryFunction } from '../../kernels/language/program.js';
import type { Routine } from './routine.js';

/** Words that are enough for a mutex, for a condition variable, and for any call's `scratch`, on every system. */
export const SYSTEM_WORDS = { mutex: 16, condition: 16, clock: 2, start: 40 };

/** Each of these writes the calls for it into a routine. */
export interface Threads {
  /** In milliseconds, as a float64. */
  now(r: Routine, scratch: Pointer): Scalar;
  /** Offers the core to other threads. */
  yield(r: Routine): void;
  lock(r: Routine, mutex: Pointer): void;
  unlock(r: Routine, mutex: Pointer): void;
  /** Waits with the mutex released. Gives whether it was woken in time. */
  wait(r: Routine, condition: Pointer, mutex: Pointer, seconds: number, scratch: Pointer): Scalar;
  wakeAll(r: Routine, condition: Pointer): void;
  /** Starts a thread that nothing waits for, and gives whether it did. */
  start(r: Routine, entry: number, argument: Pointer, scratch: Pointer): Scalar;
}

export interface System {
  readonly threads: Threads;
  /** Zeroed pages, which are never given back: a thread may use them after all JavaScript of this module has gone. */
  allocate(bytes: number): number;
  /** The same for code. Its pages are writable first and executable afterwards, and never both. */
  install(code: Uint8Array): number;
  /** Makes a mutex and a condition variable of zeroed memory. */
  initialize(mutex: number, condition: number): void;
  mathFunction(name: LibraryFunction): number;
  /** Large pages take fewer faults to fill, and fewer misses to walk. This is only advice. */
  preferLargePages(address: number, bytes: number): void;
  /** Only AArch64 asks: there, a program may not read the processor's own list of features. */
  hasDotProduct(): boolean;
}
