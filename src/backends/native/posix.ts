/** What Linux and macOS share. */
import { fail } from '../../ir/errors.js';
import { type Koffi, symbolIn } from './koffi.js';
import type { System, Threads } from './system.js';

/** The constants of the system's headers that differ. */
export interface Constants {
  readonly MAP_ANONYMOUS: number;
  readonly SIG_SETMASK: number;
  /** A clock that never jumps, and counts nanoseconds. */
  readonly STEADY_CLOCK: number;
}

const PROT_READ = 1;
const PROT_WRITE = 2;
const PROT_EXEC = 4;
const MAP_PRIVATE = 2;
const MAP_FAILED = -1;
const CLOCK_REALTIME = 0;
/** A `sigset_t` has at most this many. */
const SIGNAL_SET_WORDS = 16;

function posixThreads(symbol: (name: string) => number, { SIG_SETMASK, STEADY_CLOCK }: Constants): Threads {
  return {
    now(r, time) {
      r.call(symbol('clock_gettime'), STEADY_CLOCK, time);
      const seconds = time.load(0).cast('float64');
      const nanoseconds = time.load(1).cast('float64');
      return r.let(seconds.mul(1e3).add(nanoseconds.mul(1e-6)));
    },
    yield: (r) => r.call(symbol('sched_yield')),
    lock: (r, mutex) => r.call(symbol('pthread_mutex_lock'), mutex),
    unlock: (r, mutex) => r.call(symbol('pthread_mutex_unlock'), mutex),
    wait(r, condition, mutex, seconds, deadline) {
      r.call(symbol('clock_gettime'), CLOCK_REALTIME, deadline);
      deadline.store(0, deadline.load(0).add(seconds));
      return r.givesZero(symbol('pthread_cond_timedwait'), condition, mutex, deadline);
    },
    wakeAll: (r, condition) => r.call(symbol('pthread_cond_broadcast'), condition),
    start(r, entry, argument, scratch) {
      // A thread inherits which signals are blocked, and workers leave all of them to the host.
      const all = scratch.at(0 * SIGNAL_SET_WORDS);
      const before = scratch.at(1 * SIGNAL_SET_WORDS);
      const thread = scratch.at(2 * SIGNAL_SET_WORDS);
      r.call(symbol('sigfillset'), all);
      r.call(symbol('pthread_sigmask'), SIG_SETMASK, all, before);
      const hasStarted = r.givesZero(symbol('pthread_create'), thread, 0, entry, argument);
      r.call(symbol('pthread_sigmask'), SIG_SETMASK, before, 0);
      r.if(hasStarted, () => r.call(symbol('pthread_detach'), thread.load()));
      return hasStarted;
    },
  };
}

/** `publish` makes sure that the processor fetches new code as it was written. */
export function posixSystem(
  koffi: Koffi,
  constants: Constants,
  publish: (address: number, bytes: number) => void,
): Omit<System, 'preferLargePages' | 'hasDotProduct'> {
  const libc = koffi.load(null);
  const symbol = (name: string) => symbolIn(koffi, libc, name);
  const mmap = libc.func('intptr_t mmap(void *, size_t, int, int, int, int64_t)');
  const mprotect = libc.func('int mprotect(intptr_t, size_t, int)');
  const memcpy = libc.func('void memcpy(intptr_t, void *, size_t)');
  const allocate = (bytes: number) => {
    const address = mmap(null, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | constants.MAP_ANONYMOUS, -1, 0);
    return address === MAP_FAILED ? fail('OUT_OF_MEMORY', `Cannot map ${bytes} bytes.`) : address;
  };
  return {
    threads: posixThreads(symbol, constants),
    allocate,
    install(code) {
      const address = allocate(code.length);
      memcpy(address, code, code.length);
      if (mprotect(address, code.length, PROT_READ | PROT_EXEC) !== 0) {
        fail('BACKEND_UNAVAILABLE', 'The system does not let this process run code that it generates.');
      }
      publish(address, code.length);
      return address;
    },
    initialize(mutex, condition) {
      libc.func('int pthread_mutex_init(intptr_t, void *)')(mutex, null);
      libc.func('int pthread_cond_init(intptr_t, void *)')(condition, null);
    },
    mathFunction: symbol,
  };
}
