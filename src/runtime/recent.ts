/** A map that keeps only the entries that were used last. */
export class RecentMap<K, V> {
  readonly #entries = new Map<K, V>();

  constructor(
    readonly capacity: number,
    readonly onEvict: (value: V) => void = () => {},
  ) {}

  /** Gives the entry, and makes it first if there is none. */
  obtain(key: K, make: () => V): V {
    const value = this.#entries.get(key) ?? make();
    // A Map keeps the order of insertion, so inserting again moves an entry to the young end.
    this.#entries.delete(key);
    this.#entries.set(key, value);
    return value;
  }

  /** Evicts the oldest entries past the capacity. It is apart from `obtain`, so that nothing in use is evicted. */
  trim(capacity = this.capacity): void {
    for (const [key, value] of this.#entries) {
      if (this.#entries.size <= capacity) break;
      this.#entries.delete(key);
      this.onEvict(value);
    }
  }
}
