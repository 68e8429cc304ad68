/** Holds a batch against what a step takes. */
import { isBigInt } from '../../ir/dtype.js';
import { blaming, fail, quote } from '../../ir/errors.js';
import { type Feed, type Feeds, toData } from '../../ir/model.js';
import { type Dims, type Shape, sizeOf } from '../../ir/shape.js';
import { type Data, Tensor } from '../../ir/tensor.js';
import { numbersOf, reshaped, tensorOf } from '../../ir/tensor-tools.js';
import { copyData } from '../../runtime/engine.js';
import { checkNamedDims, readFeeds } from '../../runtime/feeds.js';
import type { Target } from '../losses/measure.js';
import type { BatchInput } from '../step/objective.js';
import { rowOf } from './rows.js';

export type Batch = Readonly<Record<string, Data>>;

/** Reads each feed by its fields, without a copy. */
export function toBatch(feeds: unknown): Batch {
  if (typeof feeds !== 'object' || !feeds || feeds instanceof Tensor || Symbol.iterator in feeds) {
    fail('INVALID_FEED', 'A batch is an object with a tensor for each input and target, such as { input, label }.');
  }
  const given = Object.entries(feeds as Record<string, Feed>).filter(([, feed]) => feed !== undefined);
  const read = (name: string, feed: Feed) =>
    feed instanceof Tensor
      ? feed
      : blaming(
          () => `The feed ${quote(name)}`,
          () => toData(feed),
        );
  return Object.fromEntries(given.map(([name, feed]) => [name, read(name, feed)]));
}

export const copyBatch = (batch: Batch): Batch =>
  Object.fromEntries(Object.entries(batch).map(([name, data]) => [name, copyData(data)]));

/** How many rows the first input that has some is fed. */
export function rowsIn(inputs: readonly BatchInput[], data: readonly Data[]): number {
  const lengths = inputs.map(({ rowAxis = -1 }, position) => (data[position] as Tensor | null)?.dims?.[rowAxis]);
  return lengths.find((length) => length !== undefined) ?? 1;
}

function checkLabels(
  name: string,
  x: Tensor,
  { classes = Infinity, ignoreIndex }: NonNullable<Target['labels']>,
): void {
  const labels = isBigInt(x.type) ? (x.data as BigInt64Array) : numbersOf(x);
  for (let i = 0; i < labels.length; i++) {
    const label = Number(labels[i]);
    if ((Number.isInteger(label) && label >= 0 && label < classes) || label === ignoreIndex) continue;
    const range = classes === Infinity ? 'from 0 up' : `from 0 to ${classes - 1}`;
    fail(
      'INVALID_DATA',
      `Row ${rowOf(x, i)} of ${quote(name)} has the label ${labels[i]}. Labels are whole numbers ${range}.`,
    );
  }
}

/** Adds or drops last axes of size 1, so that a column and a plain list serve alike. */
function withRankOf(dims: Dims, shape: Shape): Dims {
  const canPad = shape.slice(dims.length).every((dim) => dim === 1 || typeof dim !== 'number');
  return canPad && sizeOf(dims.slice(shape.length)) === 1 ? shape.map((_, axis) => dims[axis] ?? 1) : dims;
}

/** Gives targets the type and the rank that their loss has declared, and checks labels. */
export function conformTargets(inputs: readonly BatchInput[], batch: Batch): Batch {
  const conformed = { ...batch };
  for (const { name, type, target } of inputs) {
    const x = batch[name];
    if (!target || type.kind !== 'tensor' || !(x instanceof Tensor) || x.type === 'string') continue;
    if (target.labels) checkLabels(name, x, target.labels);
    const dims = withRankOf(x.dims, type.shape ?? x.dims);
    conformed[name] = x.type === type.dtype ? reshaped(x, dims) : tensorOf(type.dtype, numbersOf(x), dims);
  }
  return conformed;
}

/** The data for each input. */
export function readBatch(inputs: readonly BatchInput[], batch: Batch): Data[] {
  const data = readFeeds(inputs, conformTargets(inputs, batch) as Feeds);
  checkNamedDims(inputs, data);
  return data;
}
