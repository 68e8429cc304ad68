/** Gives a rank its rows of every batch. */
import { blaming, fail, quote } from '../ir/errors.js';
import { range } from '../ir/shape.js';
import { Tensor } from '../ir/tensor.js';
import { takeAlong } from '../ops/indexing/gather.js';
import { type Batch, toBatch } from '../train/batches/batch.js';
import { READY_MADE, type Share, type Source } from '../train/batches/data.js';
import { takeRows } from '../train/batches/rows.js';
import type { BatchInput } from '../train/step/objective.js';
import { digestOf } from './digest.js';
import type { World } from './world.js';

/** Shares differ by one row at most, and the first ranks have the larger ones. */
export function shareOf({ rank, size }: Pick<World, 'rank' | 'size'>, rows: number): [start: number, end: number] {
  const startOf = (one: number) => one * Math.floor(rows / size) + Math.min(one, rows % size);
  return [startOf(rank), startOf(rank + 1)];
}

/** Scalars and sequences go to every rank whole. What is no input, such as the target of a metric, is cut like a row. */
function cut(world: World, batch: Batch, axes: ReadonlyMap<string, number | undefined>): Batch {
  const parts = Object.entries(batch).flatMap(([name, x]) => {
    const axis = axes.has(name) ? axes.get(name) : 0;
    return x instanceof Tensor && axis !== undefined && axis < x.dims.length ? { name, x, axis } : [];
  });
  const [first] = parts;
  if (!first) return batch;
  const rows = first.x.dims[first.axis];
  const own = range(...shareOf(world, rows));
  const shares = parts.map(({ name, x, axis }) => {
    if (x.dims[axis] !== rows) {
      const lengths = `${quote(first.name)} has ${rows} rows, but ${quote(name)} has ${x.dims[axis]}`;
      fail('INVALID_DATA', `${lengths}, so the ranks cannot share the batch.`);
    }
    return [name, axis === 0 ? takeRows(x, own) : takeAlong(x, axis, own)];
  });
  return own.length > 0 ? { ...batch, ...Object.fromEntries(shares) } : {};
}

/** Data that is all there is compared between the ranks at once, and a stream batch by batch. */
export function sharedSource(world: World, source: Source, inputs: readonly BatchInput[]): Source {
  const hash = source.hash();
  world.agree('the start of the data', { 'the layout': source.layout, 'the hash of the data': hash });
  const compare = (epoch: number, position: number, contents: unknown) => {
    if (hash === undefined) world.agree(`batch ${position} of epoch ${epoch}`, { 'its hash': digestOf(contents) });
  };
  const axes = new Map(inputs.map(({ name, rowAxis }) => [name, rowAxis]));
  return {
    ...source,
    hash: () => hash,
    async *batches(epoch, skip, key, reading) {
      let position = skip;
      const share: Share = (items) => {
        compare(epoch, ++position, items);
        return shareOf(world, items.length);
      };
      if (source.layout !== READY_MADE) return yield* source.batches(epoch, skip, key, { ...reading, share });
      for await (const feeds of source.batches(epoch, skip, key)) {
        const place = () => `Batch ${position}`;
        position++;
        const batch = blaming(place, () => toBatch(feeds));
        compare(epoch, position, batch);
        yield blaming(place, () => cut(world, batch, axes));
      }
    },
  };
}
