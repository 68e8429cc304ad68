/** Prepares the bytes of an image, or of a matrix's rows, for an integer product. */
import type { DType } from '../../ir/dtype.js';
import { Scalar } from '../../ir/scalar.js';
import { defineKernel, indices, type KernelBuilder, type Pointer, reads, writes } from '../language/index.js';
import type { OpenView, Schedule } from '../schedule.js';
import { divideUp, isEqual, isLess, plus, productOf } from '../sizes/arithmetic.js';
import type { Size } from '../sizes/tape.js';

const COST_PER_RUN = 6;
const COST_PER_VECTOR = 4;

/** A byte of either type as one of int8's range. */
export const asSigned = (byte: Scalar): Scalar => byte.cast('int32').sub(byte.type === 'uint8' ? 128 : 0);

/** Images with up to this many channels are read from separate planes, rather than interleaved first. */
const FEW_CHANNELS = 4;

/** The bytes of one line of pixels, and where they go. */
interface Line {
  readonly source: Pointer;
  readonly target: Pointer;
  /** How many elements of `target` may be written. */
  readonly room: Scalar;
  readonly runs: Scalar;
  readonly run: Readonly<Record<'length' | 'pitch', Scalar>>;
}

/** It also pads each run with `zero`, and may spill that over what follows. */
function copyRuns(k: KernelBuilder, { source, target, room, runs, run }: Line, zero: Scalar): void {
  const { lanes } = k.target;
  // Runs without padding between them are copied as one.
  const isWhole = run.length.equal(run.pitch);
  const length = k.let(isWhole.select(runs.mul(run.length), run.length));
  const pitch = k.let(isWhole.select(length, run.pitch));
  const whole = k.let(length.and(-lanes));
  k.for(0, isWhole.select(k.index(1), runs), (index) => {
    const from = k.let(source.at(index.mul(length)));
    const to = k.let(target.at(index.mul(pitch)));
    k.for(0, whole, (i) => to.store(i, asSigned(from.load(i, { lanes })).cast(to.type), { lanes }), lanes);
    k.forSpans(whole, pitch, lanes, (i) => {
      const value = k.masked(asSigned(from.load(i, { lanes })), { lanes, count: length.sub(i) }, zero);
      // A whole vector is faster to store.
      to.store(i, value.cast(to.type), { lanes, count: room.sub(index.mul(pitch)).sub(i) });
    });
  });
}

function interleavePlanes(k: KernelBuilder, { source, target, runs, run }: Line, planeStride: Scalar): void {
  k.for(0, run.length, (channel) => {
    const from = k.let(source.at(channel.mul(planeStride)));
    const to = k.cursor(target.at(channel));
    k.for(0, runs, (pixel) => {
      to.value.store(0, asSigned(from.load(pixel)).cast(target.type));
      to.set(to.value.at(run.pitch));
    });
  });
}

/** A work item is a line of pixels along the last of `rank` axes. A run is the channels of one group. */
const stageKernel = (from: DType, to: DType, rank: number, isPlanar: boolean) =>
  defineKernel(
    'stageBytes',
    `${from} ${to} ${rank} ${isPlanar}`,
    {
      x: { data: reads(from), lineStrides: indices(rank - 1), planeStride: 'index' },
      zeroPoint: reads(from),
      y: writes(to),
      sizes: indices(rank),
      before: indices(rank),
      padded: indices(rank),
      run: { count: 'index', length: 'index', pitch: 'index' },
    },
    (k, { x, zeroPoint, y, sizes, before, padded, run }) => {
      const last = rank - 1;
      const zero = k.let(asSigned(zeroPoint.load()));
      const lineLength = k.let(padded[last].mul(run.count).mul(run.pitch));
      const start = k.let(before[last].mul(run.count).mul(run.pitch));
      k.for(k.begin, k.end, (item) => {
        const position = k.unravel(item, padded.slice(0, last)).map((at, axis) => at.sub(before[axis]));
        const isInside = position.reduce(
          (inside, at, axis) => inside.and(at.greaterOrEqual(0)).and(at.less(sizes[axis])),
          Scalar.constant(1, 'bool'),
        );
        const target = k.let(y.at(item.mul(lineLength)));
        const line = {
          source: k.let(x.data.at(k.offset(position, x.lineStrides))),
          target: k.let(target.at(start)),
          room: k.let(lineLength.sub(start)),
          runs: k.let(isInside.select(sizes[last].mul(run.count), 0)),
          run,
        };
        const fill = (begin: Scalar | number, end: Scalar) =>
          k.forSpans(begin, end, k.target.lanes, (i, span) => target.store(i, zero.cast(to), span));
        if (isPlanar) {
          fill(0, lineLength);
          interleavePlanes(k, line, x.planeStride);
          return;
        }
        fill(0, start);
        copyRuns(k, line, zero);
        fill(start.add(line.runs.mul(run.pitch)), lineLength);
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
  const isPlanar = isEqual(count, 1) && !isLess(FEW_CHANNELS, length) && isEqual(x.strides[sizes.length - 1], 1);
  const data = isPlanar ? x : s.dense(x);
  const source = { data, lineStrides: data.strides.slice(0, -3), planeStride: data.strides[sizes.length + 1] };
  s.launch(
    stageKernel(x.dtype, type, sizes.length, isPlanar),
    { x: source, zeroPoint, y, sizes, before, padded, run: { count, length, pitch } },
    { count: productOf(padded.slice(0, -1)), cost: productOf([...padded, count, runCost]) },
  );
  return y;
}
