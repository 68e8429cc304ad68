/** Prepares the bytes of an image, or of a matrix's rows, for an integer product. */
import type { DType } from '../../ir/dtype.js';
import { Scalar } from '../../ir/scalar.js';
import { defineKernel, indices, reads, writes } from '../language/index.js';
import type { OpenView, Schedule } from '../schedule.js';
import { divideUp, plus, productOf } from '../sizes/arithmetic.js';
import type { Size } from '../sizes/tape.js';

const COST_PER_RUN = 6;
const COST_PER_VECTOR = 4;

/** A byte of either type as one of int8's range. */
export const asSigned = (byte: Scalar): Scalar => byte.cast('int32').sub(byte.type === 'uint8' ? 128 : 0);

/** A work item is a line of pixels along the last of `rank` axes. A run is the channels of one group. */
const stageKernel = (from: DType, to: DType, rank: number) =>
  defineKernel(
    'stageBytes',
    `${from} ${to} ${rank}`,
    {
      x: reads(from),
      zeroPoint: reads(from),
      y: writes(to),
      sizes: indices(rank),
      before: indices(rank),
      padded: indices(rank),
      run: { count: 'index', length: 'index', pitch: 'index' },
    },
    (k, { x, zeroPoint, y, sizes, before, padded, run }) => {
      const { lanes } = k.target;
      const last = rank - 1;
      const zero = k.let(asSigned(zeroPoint.load()));
      const lineLength = k.let(padded[last].mul(run.count).mul(run.pitch));
      k.for(k.begin, k.end, (line) => {
        const position = k.unravel(line, padded.slice(0, last)).map((at, axis) => at.sub(before[axis]));
        const isInside = position.reduce(
          (inside, at, axis) => inside.and(at.greaterOrEqual(0)).and(at.less(sizes[axis])),
          Scalar.constant(1, 'bool'),
        );
        const runs = k.let(isInside.select(sizes[last].mul(run.count), 0));
        const flat = position.reduce((outer, at, axis) => outer.mul(sizes[axis]).add(at));
        const source = k.let(x.at(flat.mul(runs).mul(run.length)));
        const target = k.let(y.at(line.mul(lineLength)));
        const start = k.let(before[last].mul(run.count).mul(run.pitch));
        const fill = (begin: Scalar | number, end: Scalar) =>
          k.forSpans(begin, end, lanes, (i, span) => target.store(i, zero.cast(to), span));
        fill(0, start);
        // Runs without padding between them are copied as one.
        const isWhole = run.length.equal(run.pitch);
        const length = k.let(isWhole.select(runs.mul(run.length), run.length));
        const pitch = k.let(isWhole.select(length, run.pitch));
        k.for(0, isWhole.select(k.index(1), runs), (index) => {
          const bytes = k.let(source.at(index.mul(length)));
          const first = k.let(start.add(index.mul(pitch)));
          const whole = k.let(length.and(-lanes));
          const at = k.let(target.at(first));
          k.for(0, whole, (i) => at.store(i, asSigned(bytes.load(i, { lanes })).cast(to), { lanes }), lanes);
          k.forSpans(whole, pitch, lanes, (i) => {
            const value = k.masked(asSigned(bytes.load(i, { lanes })), { lanes, count: length.sub(i) }, zero);
            // A whole vector is faster to store, and what it spills over is written after it.
            at.store(i, value.cast(to), { lanes, count: lineLength.sub(first).sub(i) });
          });
        });
        fill(start.add(runs.mul(run.pitch)), lineLength);
      });
    },
  );

export interface Staging {
  readonly type: DType;
  /** For each axis but the last two, of which there are at least two. */
  readonly before: readonly number[];
  readonly after: readonly number[];
  /** What the last axis grows to. */
  readonly pitch: number;
}

/**
 * `x` is [...pixels, group, channel]. Gives its bytes in int8's range, dense, and padded with the zero point, so that
 * the padding adds nothing to a sum.
 */
export function stageBytes(s: Schedule, x: OpenView, zeroPoint: OpenView, staging: Staging): OpenView {
  const { type, before, after, pitch } = staging;
  const sizes = x.dims.slice(0, -2);
  const [count, length] = x.dims.slice(-2);
  const padded = sizes.map((size, axis): Size => plus(size, before[axis] + after[axis]));
  const y = s.allocate(type, [...padded, count, pitch]);
  const runCost = COST_PER_RUN + divideUp(pitch, s.target.lanes) * COST_PER_VECTOR;
  s.launch(
    stageKernel(x.dtype, type, sizes.length),
    { x: s.dense(x), zeroPoint, y, sizes, before, padded, run: { count, length, pitch } },
    { count: productOf(padded.slice(0, -1)), cost: productOf([...padded, count, runCost]) },
  );
  return y;
}
