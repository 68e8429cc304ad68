/** Keeps one copy of each constant for all plans of a backend: weights, and what is computed from them, such as panels. */
import type { Weight } from '../../ir/weight.js';
import { type Action, type Allocation, allocationOf } from './actions.js';

interface Entry<Block> {
  /** It has none until a trace's set-up has filled it. */
  block: Block | undefined;
  users: number;
  /** Set if a weight has let go of its own array, and counts on this block. */
  weight?: Weight;
}

/** A hold on some constants. */
export interface Lease {
  release(): void;
}

/** What it takes to fill the blocks that a trace lacks. */
export interface SetUp<Call> {
  readonly missing: ReadonlyMap<string, Allocation>;
  /** To be run in order. */
  readonly actions: readonly Action<Call>[];
  /** What they write, which must not be written to a block that is in use. */
  readonly written: ReadonlySet<Allocation>;
}

export class ConstantPool<Block> {
  readonly #entries = new Map<string, Entry<Block>>();

  constructor(private readonly free: (block: Block) => void) {}

  lease(constants: readonly Allocation[]): Lease {
    const keys = constants.map(({ key }) => key);
    for (const key of keys) {
      const entry = this.#entries.get(key);
      if (entry) entry.users++;
      else this.#entries.set(key, { block: undefined, users: 1 });
    }
    return { release: () => keys.splice(0).forEach((key) => void this.#drop(key)) };
  }

  blockOf({ key }: Allocation): Block | undefined {
    return this.#entries.get(key)?.block;
  }

  /** Takes over the block of a leased constant, once it is filled. */
  fill({ key }: Allocation, block: Block, weight?: Weight): void {
    Object.assign(this.#entries.get(key) as Entry<Block>, { block, weight });
  }

  setUpFor<Call>(constants: readonly Allocation[], all: readonly Action<Call>[]): SetUp<Call> {
    const missing = new Map(
      constants.filter((constant) => !this.blockOf(constant)).map((constant) => [constant.key, constant]),
    );
    const wanted = new Set(missing.keys());
    const written = new Set<Allocation>();
    const actions: Action<Call>[] = [];
    for (let time = all.length - 1; time >= 0 && missing.size > 0; time--) {
      const action = all[time];
      const touched = action.step.touches.map(({ view, access }) => ({
        allocation: allocationOf(action, view),
        access,
      }));
      const results = touched.filter(({ access }) => access !== 'read');
      // A step that runs anyway writes all its results anew, so their earlier writers have to run as well.
      if (!results.some(({ allocation }) => written.has(allocation) || wanted.has(allocation.key))) continue;
      actions.push(action);
      for (const { allocation } of results) written.add(allocation);
      for (const { allocation } of touched) if (!this.blockOf(allocation)) wanted.add(allocation.key);
    }
    return { missing, actions: actions.reverse(), written };
  }

  /** No weight is needed again, so the blocks go without giving theirs back. Leases may still be released. */
  dispose(): void {
    for (const { block } of this.#entries.values()) if (block) this.free(block);
    this.#entries.clear();
  }

  #drop(key: string): void {
    const entry = this.#entries.get(key);
    if (!entry || --entry.users > 0) return;
    this.#entries.delete(key);
    entry.weight?.reclaim();
    if (entry.block) this.free(entry.block);
  }
}
