/** Shuffles examples, cuts them into batches, and makes each batch while the one before is in use. */
import { fail } from '../ir/errors.js';
import type { Feeds } from '../ir/model.js';
import { checkKeys } from '../ir/options.js';
import { mixKey, Random } from '../ir/random.js';
import { DEFAULT_BATCH_SIZE, type Share } from '../train/batches/data.js';
import { checkCount } from '../train/settings.js';

/** Examples in pieces. Given a `key`, a source that can read its pieces in any order shuffles them by it. @internal */
export type Pieces<T> = (key?: number) => AsyncIterable<readonly T[]> | Iterable<readonly T[]>;

/** How examples become batches. */
export interface BatchOptions<T> {
  /** Makes the tensors of one batch. `random` gives numbers from 0 up to 1, the same in a run that is repeated. */
  readonly collate: (examples: readonly T[], random: () => number) => Feeds | Promise<Feeds>;
  /** 32 by default. The last batch may be shorter. */
  readonly batchSize?: number;
  /** With it, shuffled examples of like length go into one batch, so that there is little to pad. */
  readonly lengthOf?: (example: T) => number;
  /** How many examples are held and shuffled at a time: all of a list, and 100,000 of a file. */
  readonly bufferSize?: number;
}

/** Lengths are sorted within runs of this many batches. More would pad less, and mix less. */
const SORTED_BATCHES = 50;
const BATCHES_AHEAD = 2;

export function shuffled<T>(items: T[], random: Random): T[] {
  for (let last = items.length - 1; last > 0; last--) {
    const other = random.below(last + 1);
    const item = items[last];
    items[last] = items[other];
    items[other] = item;
  }
  return items;
}

export const cut = <T>(items: readonly T[], size: number): T[][] =>
  Array.from({ length: Math.ceil(items.length / size) }, (_, i) => items.slice(i * size, (i + 1) * size));

async function* buffersOf<T>(pieces: ReturnType<Pieces<T>>, size: number): AsyncGenerator<T[]> {
  let buffer: T[] = [];
  for await (const piece of pieces) {
    for (const item of piece) {
      if (buffer.push(item) < size) continue;
      yield buffer;
      buffer = [];
    }
  }
  if (buffer.length > 0) yield buffer;
}

/** Batches for `fit` and `evaluate`. `fit` shuffles them by the trainer's seed, and a loop gets them in order. */
export class Batches implements AsyncIterable<Feeds> {
  /** How many there are in an epoch. */
  readonly length: number;
  /** @internal */ readonly layout: string;
  readonly #pieces: Pieces<unknown>;
  readonly #options: BatchOptions<unknown> & { readonly batchSize: number; readonly bufferSize: number };

  /** @internal */
  constructor(pieces: Pieces<unknown>, count: number, options: BatchOptions<never>, usualBuffer: number) {
    checkKeys('batches', options, ['collate', 'batchSize', 'lengthOf', 'bufferSize']);
    if (typeof options.collate !== 'function')
      fail('INVALID_ARGUMENT', 'batches needs "collate", a function that makes tensors from a list of examples.');
    if (count === 0) fail('INVALID_DATA', 'There are no examples.');
    const batchSize = checkCount('batchSize', options.batchSize ?? DEFAULT_BATCH_SIZE);
    // A whole number of batches, so that only the last buffer leaves a short one.
    const bufferSize = Math.ceil(checkCount('bufferSize', options.bufferSize ?? usualBuffer) / batchSize) * batchSize;
    this.#pieces = pieces;
    this.#options = { ...(options as BatchOptions<unknown>), batchSize, bufferSize };
    this.length = Math.ceil(count / batchSize);
    this.layout = `${count} examples in batches of ${batchSize}, from a buffer of ${bufferSize}`;
  }

  async *#groups(key: number | undefined): AsyncGenerator<unknown[]> {
    const { batchSize, bufferSize, lengthOf } = this.#options;
    if (key === undefined) return yield* buffersOf(this.#pieces(), batchSize);
    const random = new Random(key);
    for await (const buffer of buffersOf(this.#pieces(key), bufferSize)) {
      shuffled(buffer, random);
      if (!lengthOf) yield* cut(buffer, batchSize);
      else {
        const runs = cut(buffer, SORTED_BATCHES * batchSize).map((run) =>
          run.sort((a, b) => lengthOf(a) - lengthOf(b)),
        );
        yield* shuffled(cut(runs.flat(), batchSize), random);
      }
    }
  }

  /** The first `skip` are not made at all, nor is what lies outside `share`. @internal */
  async *read(epoch: number, skip: number, key?: number, share?: Share): AsyncGenerator<Feeds> {
    const ahead: Promise<Feeds>[] = [];
    let position = 0;
    for await (const group of this.#groups(key)) {
      if (position++ < skip) continue;
      const [start, end] = share?.(group) ?? [0];
      const own = group.slice(start, end);
      const random = new Random(mixKey(key ?? 0, epoch, position) + start);
      const batch = (async () => (own.length > 0 ? this.#options.collate(own, () => random.uniform()) : {}))();
      // Its failure shows when its turn comes, if it comes.
      batch.catch(() => {});
      if (ahead.push(batch) > BATCHES_AHEAD) yield await (ahead.shift() as Promise<Feeds>);
    }
    for (const batch of ahead) yield await batch;
  }

  [Symbol.asyncIterator](): AsyncIterator<Feeds> {
    return this.read(1, 0);
  }
}
