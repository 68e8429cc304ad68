/**
 * Working memory. A shader may not bind one buffer both to read and to write, and a buffer's size is limited, so in place
 * of one arena a plan takes whole buffers, called slots, and reuses them by liveness.
 */
import { roundUp } from '../../kernels/sizes/arithmetic.js';
import type { Allocator } from '../compiled/memory.js';

/** Sizes go up in this many steps from one power of two to the next, so that plans for other shapes can share slots. */
const STEPS_PER_DOUBLING = 4;
const LEAST_SLOT_BYTES = 256;
/** A tensor takes a free slot of up to this many times its size. A larger one is kept for a larger tensor. */
const MOST_SLACK = 4;

/** What it hands out are positions in `sizes`. */
export class Slots implements Allocator {
  readonly sizes: number[] = [];
  size = 0;
  readonly #free = new Set<number>();

  constructor(private readonly mostBytes: number) {}

  take(bytes: number): number {
    const step = 2 ** Math.floor(Math.log2(bytes)) / STEPS_PER_DOUBLING;
    const size = Math.max(bytes, Math.min(this.mostBytes, Math.max(LEAST_SLOT_BYTES, roundUp(bytes, step))));
    let best: number | undefined;
    for (const slot of this.#free) {
      const fits = this.sizes[slot] >= size && this.sizes[slot] <= size * MOST_SLACK;
      if (fits && (best === undefined || this.sizes[slot] < this.sizes[best])) best = slot;
    }
    if (best === undefined) this.size += size;
    else this.#free.delete(best);
    return best ?? this.sizes.push(size) - 1;
  }

  release(slot: number): void {
    this.#free.add(slot);
  }
}

/** The buffers behind the slots of all plans of a backend, which never run at the same time. */
export class SlotPool {
  readonly #bySize = new Map<number, { readonly buffer: GPUBuffer; users: number }[]>();

  constructor(
    private readonly allocate: (bytes: number) => GPUBuffer,
    private readonly free: (buffer: GPUBuffer) => void,
  ) {}

  /** Gives the `rank`th buffer of a size. A plan takes those from the first on, and gives them back in reverse. */
  borrow(size: number, rank: number): { buffer: GPUBuffer; release(): void } {
    const entries = this.#bySize.get(size) ?? [];
    entries[rank] ??= { buffer: this.allocate(size), users: 0 };
    this.#bySize.set(size, entries);
    const entry = entries[rank];
    entry.users++;
    const release = () => {
      if (--entry.users > 0) return;
      entries.length = rank;
      this.free(entry.buffer);
    };
    return { buffer: entry.buffer, release };
  }
}
