/** A map that keeps only the entries that were used last, up to a total weight. By default each weighs 1. */
export class RecentMap<K, V> {
  readonly #entries = new Map<K, V>();
  #weight = 0;

  constructor(
    readonly capacity: number,
    readonly onEvict: (value: V) => void = () => {},
    readonly weigh: (value: V) => number = () => 1,
  ) {}

  get size(): number {
    return this.#entries.size;
  }

  /** Gives the entry, and makes it first if there is none. */
  obtain(key: K, make: () => V): V {
    let value = this.#entries.get(key);
    if (value === undefined) {
      value = make();
      this.#weight += this.weigh(value);
    }
    // A Map keeps the order of insertion, so inserting again moves an entry to the young end.
    this.#entries.delete(key);
    this.#entries.set(key, value);
    return value;
  }

  /** Evicts the oldest entries past the capacity. It is apart from `obtain`, so that nothing in use is evicted. */
  trim(isKept: (value: V) => boolean = () => false): void {
    if (this.#weight > this.capacity) this.evict((value) => this.#weight > this.capacity && !isKept(value));
  }

  /** It asks of the oldest first. */
  evict(isUnwanted: (value: V) => boolean): void {
    for (const [key, value] of this.#entries) {
      if (!isUnwanted(value)) continue;
      this.#entries.delete(key);
      this.#weight -= this.weigh(value);
      this.onEvict(value);
    }
  }
}
