/** Turns the forms that data may take into batches. */
import { isFloat } from '../../ir/dtype.js';
import { blaming, fail, quote } from '../../ir/errors.js';
import type { Feeds } from '../../ir/model.js';
import { Random } from '../../ir/random.js';
import { type Data, Tensor } from '../../ir/tensor.js';
import { numbersOf } from '../../ir/tensor-tools.js';
import { Hash } from '../formats/hash.js';
import { checkCount } from '../settings.js';
import type { BatchInput } from '../step/objective.js';
import { type Batch, conformTargets, toBatch } from './batch.js';
import { rowOf, takeRows } from './rows.js';

type Batches = Iterable<Feeds> | AsyncIterable<Feeds>;

/** Tensors that share their first axis, or batches, or a function that gives the batches of an epoch, counted from 1. */
export type Dataset = Feeds | Batches | ((epoch: number) => Batches | Promise<Batches>);

export const DEFAULT_BATCH_SIZE = 32;

export const READY_MADE = 'ready-made batches';

/** Gives the range of a batch's rows or examples that this process is to read. */
export type Share = (items: ArrayLike<unknown>) => readonly [start: number, end: number];

export interface Reading {
  readonly share?: Share;
  /** Set if the reader is done with each batch before it asks for the next, which may then take its memory. */
  readonly isBrief?: boolean;
}

export interface Source {
  /** How many batches an epoch has, where that is known. */
  readonly length: number | undefined;
  /** Says how tensors are cut into batches. A position in the data holds only while this stays the same. */
  readonly layout: string;
  /** Whether it can be read only once, as a generator can. */
  readonly isSpent: boolean;
  /** A hash of the data, where all of it is there to be read. */
  hash(): string | undefined;
  /** Leaves out the first `skip`. Rows are shuffled by `key`, if there is one. Ready-made batches stay whole. */
  batches(epoch: number, skip: number, key?: number, reading?: Reading): AsyncIterable<unknown> | Iterable<unknown>;
}

function orderOf(rows: number, key: number | undefined): Uint32Array {
  const order = new Uint32Array(rows).map((_, row) => row);
  const random = key === undefined ? undefined : new Random(key);
  for (let last = rows - 1; random && last > 0; last--) {
    const other = random.below(last + 1);
    [order[last], order[other]] = [order[other], order[last]];
  }
  return order;
}

/** Scalars and sequences have no rows, and go into every batch whole. */
const hasRows = (x: unknown): x is Tensor => x instanceof Tensor && x.dims.length > 0;

function countRows(data: Batch): number {
  const [first, ...rest] = Object.entries(data).filter((entry): entry is [string, Tensor] => hasRows(entry[1]));
  const rows = first?.[1].dims[0];
  for (const [name, { dims }] of rest) {
    if (dims[0] !== rows)
      fail('INVALID_DATA', `${quote(first[0])} has ${rows} rows, but ${quote(name)} has ${dims[0]}.`);
  }
  return rows || fail('INVALID_DATA', 'The data has no rows.');
}

/** A gap in the data is found before training starts, and under its own row number. Infinities may be a mask's. */
function checkNoNaN(name: string, x: Tensor): void {
  const elements = numbersOf(x);
  for (let i = 0; i < elements.length; i++) {
    if (Number.isNaN(elements[i])) fail('INVALID_DATA', `Row ${rowOf(x, i)} of ${quote(name)} holds NaN.`);
  }
}

function fromTensors(given: Batch, batchSize: number, inputs: readonly BatchInput[]): Source {
  const rows = countRows(given);
  const entries = Object.entries(conformTargets(inputs, given));
  for (const { name, target, expectsNaN } of inputs) {
    const x = given[name];
    if (hasRows(x) && isFloat(x.type) && !target?.labels && !expectsNaN) checkNoNaN(name, x);
  }
  return {
    length: Math.ceil(rows / batchSize),
    layout: `${rows} rows in batches of ${batchSize}`,
    isSpent: false,
    hash: () => String(new Hash().addNamed(entries)),
    *batches(_, skip, key, { share, isBrief } = {}) {
      let spent = new Map<string, Data>();
      const order = orderOf(rows, key);
      for (let start = skip * batchSize; start < rows; start += batchSize) {
        const whole = order.subarray(start, start + batchSize);
        const picked = share ? whole.subarray(...share(whole)) : whole;
        const rowsOf = (name: string, x: Tensor) => takeRows(x, picked, spent.get(name) as Tensor | undefined);
        const batch = entries.map(([name, x]) => [name, hasRows(x) ? rowsOf(name, x) : x] as const);
        if (isBrief) spent = new Map(batch);
        yield Object.fromEntries(batch);
      }
    },
  };
}

function hashOfList(batches: readonly unknown[]): string {
  const hash = new Hash();
  for (const [position, feeds] of batches.entries()) {
    const batch = blaming(
      () => `Batch ${position + 1}`,
      () => toBatch(feeds),
    );
    hash.addNamed(Object.entries(batch));
  }
  return String(hash);
}

/** Batches of `onnxgrad/data`, which can be shuffled and skipped without being made. */
interface Seekable {
  readonly length: number;
  readonly layout: string;
  read(epoch: number, skip: number, key?: number, share?: Share): AsyncIterable<unknown>;
}

const isSeekable = (data: object): data is Seekable =>
  'layout' in data && typeof (data as Seekable).read === 'function';

const isBatches = (data: unknown): data is Batches =>
  typeof data === 'object' && data !== null && (Symbol.iterator in data || Symbol.asyncIterator in data);

/** `inputs` are what the data is checked against, where it is all there to be checked. */
export function sourceOf(data: Dataset, batchSize: number | undefined, inputs: readonly BatchInput[]): Source {
  if (typeof data !== 'function' && !isBatches(data)) {
    return fromTensors(toBatch(data), checkCount('batchSize', batchSize ?? DEFAULT_BATCH_SIZE), inputs);
  }
  if (isSeekable(data)) {
    const { length, layout } = data;
    return {
      length,
      layout,
      isSpent: false,
      hash: () => undefined,
      batches: (epoch, skip, key, reading) => data.read(epoch, skip, key, reading?.share),
    };
  }
  return {
    length: Array.isArray(data) ? data.length : undefined,
    layout: READY_MADE,
    isSpent: 'next' in data,
    hash: () => (Array.isArray(data) ? hashOfList(data) : undefined),
    async *batches(epoch, skip) {
      const batches = typeof data === 'function' ? await data(epoch) : data;
      if (!isBatches(batches))
        fail('INVALID_DATA', 'A function that is given as data must return an iterable of batches.');
      let seen = 0;
      for await (const batch of batches) if (seen++ >= skip) yield batch;
      if (seen === 0) fail('INVALID_DATA', 'The data has no batches.');
    },
  };
}
