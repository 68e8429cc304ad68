import { fail } from '../ir/errors.js';
import { checkKeys } from '../ir/options.js';
import { Batches, type BatchOptions, type Pieces } from './batches.js';
import { holdOut } from './split.js';

/** How many examples of a file are shuffled at a time. */
const BUFFER_SIZE = 100_000;

/** Rows, pictures or texts that can be gone through again and again. No call changes them. */
export class Examples<T> implements AsyncIterable<T> {
  readonly #pieces: Pieces<T>;
  readonly #bufferSize: number;
  #count: number | undefined;

  /** @internal */
  constructor(pieces: Pieces<T>, bufferSize: number = BUFFER_SIZE, count?: number) {
    this.#pieces = pieces;
    this.#bufferSize = bufferSize;
    this.#count = count;
  }

  /** Examples that are in memory. */
  static from<T>(items: Iterable<T>): Examples<T> {
    const list = [...items];
    return new Examples(() => [list], Math.max(list.length, 1), list.length);
  }

  async *[Symbol.asyncIterator](): AsyncIterator<T> {
    for await (const piece of this.#pieces()) yield* piece;
  }

  /** `change` is called anew in each pass. To call it once, take `Examples.from(await changed.toArray())`. */
  map<U>(change: (example: T) => U): Examples<U> {
    return this.#derive(() => (piece) => piece.map((example) => change(example)), this.#count);
  }

  filter(keeps: (example: T) => boolean): Examples<T> {
    return this.#derive(() => (piece) => piece.filter((example) => keeps(example)));
  }

  /** `start` is called for each pass, and gives what changes each of its pieces in turn. */
  #derive<U>(start: () => (piece: readonly T[]) => U[], count?: number): Examples<U> {
    const pieces = this.#pieces;
    async function* changed() {
      const change = start();
      for await (const piece of pieces()) yield change(piece);
    }
    return new Examples(changed, this.#bufferSize, count);
  }

  async count(): Promise<number> {
    if (this.#count !== undefined) return this.#count;
    let count = 0;
    for await (const { length } of this.#pieces()) count += length;
    this.#count = count;
    return count;
  }

  async toArray(): Promise<T[]> {
    const pieces: (readonly T[])[] = [];
    for await (const piece of this.#pieces()) pieces.push(piece);
    return pieces.flat();
  }

  /** Holds out a random `share`. With `stratify`, which gives an example's class, it takes that share of each class. */
  async split(options: {
    readonly share: number;
    readonly stratify?: (example: T) => unknown;
    readonly seed?: number;
  }): Promise<{ training: Examples<T>; validation: Examples<T> }> {
    checkKeys('split', options, ['share', 'stratify', 'seed']);
    const { share, stratify = () => 0, seed = 0 } = options;
    if (!(share > 0 && share < 1)) fail('INVALID_ARGUMENT', `share must be between 0 and 1, not ${share}.`);
    const sizes = new Map<unknown, number>();
    for await (const piece of this.#pieces())
      for (const group of piece.map((example) => stratify(example))) sizes.set(group, (sizes.get(group) ?? 0) + 1);
    const side = (isHeld: boolean) =>
      this.#derive(() => {
        const holds = holdOut(sizes, share, seed);
        return (piece) => piece.filter((example) => holds(stratify(example)) === isHeld);
      });
    return { training: side(false), validation: side(true) };
  }

  /** What `fit` takes. It counts the examples first. */
  async batches(options: BatchOptions<T>): Promise<Batches> {
    return new Batches(this.#pieces as Pieces<unknown>, await this.count(), options, this.#bufferSize);
  }
}
