/** Rows of numbers that may not fit in memory, and can still be shuffled across the whole table. */
import { randomUUID } from 'node:crypto';
import { closeSync, openSync, readSync, unlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { shuffled } from '../../data/batches.js';
import { Examples } from '../../data/examples.js';
import { fail, quote } from '../../ir/errors.js';
import { Random } from '../../ir/random.js';
import { range } from '../../ir/shape.js';

/** Rows are stored, and drawn at random, in blocks of about this many numbers. */
const BLOCK_SIZE = 2 ** 12;
/** Blocks past this many numbers go to a file. */
const MOST_IN_MEMORY = 2 ** 22;
/** The rows of so many blocks are shuffled together, which mixes a table that is sorted. */
const SHUFFLED_BLOCKS = 1024;
const MOST_SHUFFLED_ROWS = 2 ** 18;

export class RowStore {
  rows = 0;
  readonly #blockRows: number;
  readonly #inMemory: Float32Array[] = [];
  /** The one that is being filled. */
  #last: Float32Array;
  #file: number | undefined;

  /** `folder` is for the file. The system's temporary folder would not do, as it is often memory. */
  constructor(
    private readonly width: number,
    private readonly folder: string,
    private readonly mostInMemory = MOST_IN_MEMORY,
  ) {
    this.#blockRows = Math.min(Math.ceil(BLOCK_SIZE / width), MOST_SHUFFLED_ROWS / SHUFFLED_BLOCKS);
    this.#last = new Float32Array(this.#blockRows * width);
  }

  add(row: Float32Array): void {
    this.#last.set(row, (this.rows % this.#blockRows) * this.width);
    if (++this.rows % this.#blockRows > 0) return;
    if (this.rows * this.width <= this.mostInMemory) this.#inMemory.push(this.#last.slice());
    else this.#write();
  }

  #write(): void {
    try {
      if (this.#file === undefined) {
        const path = join(this.folder, `.${randomUUID()}.rows`);
        this.#file = openSync(path, 'wx+');
        // It lasts while it is open, so nothing is left however the process ends.
        unlinkSync(path);
      }
      writeFileSync(this.#file, this.#last);
    } catch (error) {
      fail(
        'IO_ERROR',
        `The rows of a large table are kept in ${quote(this.folder)}, which fails: ${(error as Error).message}.`,
      );
    }
  }

  #blockAt(position: number): Float32Array {
    if (position < this.#inMemory.length) return this.#inMemory[position];
    const rest = this.rows - position * this.#blockRows;
    if (rest < this.#blockRows) return this.#last.subarray(0, rest * this.width);
    const block = new Float32Array(this.#last.length);
    readSync(this.#file as number, block, 0, block.byteLength, (position - this.#inMemory.length) * block.byteLength);
    return block;
  }

  *#pieces(key: number | undefined): Generator<Float32Array[]> {
    const { width } = this;
    const positions = range(0, Math.ceil(this.rows / this.#blockRows));
    for (const position of key === undefined ? positions : shuffled(positions, new Random(key, 1))) {
      const block = this.#blockAt(position);
      yield range(0, block.length / width).map((row) => block.subarray(row * width, (row + 1) * width));
    }
  }

  examples(): Examples<Float32Array> {
    return new Examples((key) => this.#pieces(key), SHUFFLED_BLOCKS * this.#blockRows, this.rows);
  }

  dispose(): void {
    if (this.#file !== undefined) closeSync(this.#file);
    this.#file = undefined;
  }
}
