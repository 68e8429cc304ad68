/** Keeps one copy of each constant for all plans of a backend: weights, and what is computed from them, such as panels. */
import type { Weight } from '../../ir/weight.js';
import { type Action, type Allocation, touchedBy, writtenBy } from './actions.js';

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
    const release = () => {
      // Emptying the list makes a second release harmless.
      for (const key of keys.splice(0)) this.#drop(key);
    };
    return { release };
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
    if (missing.size === 0) return { missing, actions: [], written: new Set() };
    return { missing, ...this.#actionsThatFill(missing.keys(), all) };
  }

  /** Walks back from the last action, and takes each one whose result is wanted. What it reads is then wanted too. */
  #actionsThatFill<Call>(keys: Iterable<string>, all: readonly Action<Call>[]): Omit<SetUp<Call>, 'missing'> {
    const wanted = new Set(keys);
    const written = new Set<Allocation>();
    // An action that runs for one of its results writes the others anew, so their earlier writers have to run as well.
    const isWanted = (result: Allocation) => wanted.has(result.key) || written.has(result);
    const actions: Action<Call>[] = [];
    for (const action of all.toReversed()) {
      const results = writtenBy(action);
      if (!results.some(isWanted)) continue;
      actions.push(action);
      for (const result of results) written.add(result);
      for (const operand of touchedBy(action)) if (!this.blockOf(operand)) wanted.add(operand.key);
    }
    return { actions: actions.reverse(), written };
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
