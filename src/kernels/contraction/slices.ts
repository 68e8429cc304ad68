/** Long sums with few results are cut into slices, which threads share. The slices are then added in order. */

import type { DType } from '../../ir/dtype.js';
import { axesOf, volume, withAxes } from '../axes.js';
import { defineKernel, reads, writes } from '../language/index.js';
import type { Schedule, View } from '../schedule.js';
import { divideUp, isEqual, productOf } from '../sizes/arithmetic.js';
import type { Size } from '../sizes/tape.js';
import { lanesFor } from './pack.js';

const SLICES_PER_THREAD = 2;
/** Rounding errors grow with the length of a running sum, so one thread also cuts sums longer than this. */
const MOST_TERMS = 32768;
/** A slice has at least this many terms, or adding the slices would cost more than it saves. */
const LEAST_TERMS = 512;

export function sliceCount(s: Schedule, terms: number): number {
  const forThreads = s.threads === 1 ? 1 : s.threads * SLICES_PER_THREAD;
  const slices = Math.min(forThreads * divideUp(terms, forThreads * MOST_TERMS), Math.floor(terms / LEAST_TERMS));
  return Math.max(1, slices > s.threads ? slices - (slices % s.threads) : slices);
}

const addSlices = (type: DType) =>
  defineKernel(
    'addSlices',
    type,
    { parts: reads(type), total: writes(type), slices: 'index', size: 'index' },
    (k, { parts, total, slices, size }) =>
      k.forSpans(k.begin, k.end, lanesFor(k.target, type), (i, span) => {
        const sum = k.local(parts.load(i, span));
        k.for(1, slices, (slice) => sum.set(sum.value.add(parts.load(slice.mul(size).add(i), span))));
        total.store(i, sum.value, span);
      }),
  );

/** Sums a dense row-major view over its first axis. */
export function sumSlices<U extends Size = number>(s: Schedule, parts: View<U>): View<U> {
  const [{ size: slices }, ...axes] = axesOf(parts);
  // With one slice the kernel gets no work, but is compiled for the batch sizes that will need it.
  const isWhole = isEqual(slices, 1);
  const size = isWhole ? 0 : volume(axes);
  const total = s.allocate<U>(parts.dtype, isWhole ? [0] : parts.dims.slice(1));
  s.launch(
    addSlices(parts.dtype),
    { parts, total, slices, size },
    { count: size, cost: productOf([size, slices, 1 / 2]) },
  );
  return isWhole ? withAxes(parts, axes) : total;
}
