/** Writes a step's keys or values into a cache, [batch, heads, rows, size], in one pass over it. */
import type { DType } from '../ir/dtype.js';
import { Scalar } from '../ir/scalar.js';
import { defineKernel, hasVectors, indices, type Pointer, reads, updates, writes } from './language/index.js';
import type { OpenView, Schedule } from './schedule.js';
import { isEqual, productOf } from './sizes/arithmetic.js';
import { asBits } from './views.js';

/** For each sample, how many rows of the past stay, and the row of its first new token. Both are int64, [batch, 1]. */
export interface CacheRows {
  readonly kept: OpenView;
  readonly firstNew: OpenView;
}

const STRIDES = indices(3);

function cacheKernel(type: DType, isInPlace: boolean) {
  const signature = {
    past: { data: reads(type), strides: STRIDES, rows: 'index' },
    fresh: { data: reads(type), strides: STRIDES, rows: 'index' },
    cache: { data: isInPlace ? updates(type) : writes(type), strides: STRIDES, rows: 'index' },
    kept: { data: reads('int64'), stride: 'index' },
    firstNew: { data: reads('int64'), stride: 'index' },
    /** Samples, heads, parts of the rows. */
    grid: indices(3),
    size: 'index',
  } as const;
  return defineKernel('writeCache', `${type} ${isInPlace}`, signature, (k, given) =>
    k.for(k.begin, k.end, (item) => {
      const { past, fresh, cache, size } = given;
      const [sample, head, part] = k.unravel(item, given.grid);
      const position = [sample, head];
      const [top, bottom] = [part, part.add(1)].map((edge) => k.let(edge.mul(cache.rows).div(given.grid[2])));
      const ofSample = ({ data, stride }: typeof given.kept) => k.let(data.load(sample.mul(stride)));
      const start = ofSample(given.firstNew);
      const lastStart = cache.rows.sub(fresh.rows).cast('int64');
      k.failIf(fresh.rows.greater(0).and(start.less(0).or(start.greater(lastStart))));
      const kept = k.let(k.index(ofSample(given.kept).max(0).min(past.rows.cast('int64'))));
      const rowOf = ({ data, strides }: typeof past, row: Scalar) =>
        k.let(data.at(k.offset([...position, row], strides)));
      const writeRow = (row: Scalar, from?: Pointer) => {
        const to = rowOf(cache, row);
        k.forSpans(0, size, hasVectors(type) ? k.target.lanes : 1, (i, span) =>
          to.store(i, from ? from.load(i, span) : Scalar.constant(0, type), span),
        );
      };
      const firstNew = k.let(k.index(start));
      if (!isInPlace) k.for(top, kept.min(bottom), (row) => writeRow(row, rowOf(past, row)));
      k.for(kept.max(top), bottom, (row) => writeRow(row));
      k.for(firstNew.max(top), firstNew.add(fresh.rows).min(bottom), (row) =>
        writeRow(row, rowOf(fresh, row.sub(firstNew))),
      );
    }),
  );
}

/** The rows that stay, then zeros, and the new rows over those. With `isInPlace`, the past lies in the cache already. */
export function writeCache(
  s: Schedule,
  { past, fresh, cache }: Readonly<Record<'past' | 'fresh' | 'cache', OpenView>>,
  { kept, firstNew }: CacheRows,
  isInPlace: boolean,
): void {
  const [batch, heads, rows, size] = cache.dims;
  const port = (given: OpenView) => {
    const view = isEqual(given.strides[3], 1) ? given : s.dense(given);
    return { data: asBits(view), strides: view.strides.slice(0, 3), rows: view.dims[2] };
  };
  const column = (data: OpenView) => ({ data, stride: isEqual(data.dims[0], 1) ? 0 : data.strides[0] });
  // A few heads would not come out even among the threads.
  const grid = [batch, heads, s.threads];
  s.launch(
    cacheKernel(asBits(cache).dtype, isInPlace),
    {
      past: port(past),
      fresh: port(fresh),
      cache: port(cache),
      kept: column(kept),
      firstNew: column(firstNew),
      grid,
      size,
    },
    {
      count: productOf(grid),
      cost: productOf([batch, heads, isInPlace ? fresh.dims[2] : rows, size, 2 / s.target.lanes]),
    },
  );
}
