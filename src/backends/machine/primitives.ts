/**
 * What a thread pool needs and the loop language lacks, as functions of a few instructions. They take and give
 * 64-bit integers.
 */
import type { Instruction } from './code.js';

export type Primitive =
  /** `(address)`. Later accesses stay after it. */
  | 'loadAcquire'
  /** `(address, value)`. Earlier accesses stay before it. */
  | 'storeRelease'
  /**
   * `(address, expected, value)` gives what was there. It acquires and releases, and no later `loadAcquire` passes
   * it.
   */
  | 'compareAndSwap'
  /** `(address, term)`, ordered in the same way. */
  | 'atomicAdd'
  /** `()` tells the core that this thread only waits. */
  | 'pause'
  /** `()` has this thread's denormals flushed to zero, and gives the mode as it was. */
  | 'flushDenormals'
  /** `(mode)` */
  | 'setFloatMode';

export type Primitives = Readonly<Record<Primitive, readonly Instruction[]>>;
