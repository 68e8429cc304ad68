/** Convolutions with one channel in each group. Vectors run across the channels, and taps in the padding are skipped. */
import type { DType } from '../../ir/dtype.js';
import type { Scalar } from '../../ir/scalar.js';
import { range } from '../../ir/shape.js';
import { axesOf, volume, withAxes } from '../axes.js';
import { type EpiloguePlan, planEpilogue } from '../contraction/epilogue.js';
import { lanesFor } from '../contraction/pack.js';
import { sliceCount, sumSlices } from '../contraction/slices.js';
import {
  defineKernel,
  fma,
  type KernelBuilder,
  type Pointer,
  reads,
  type Target,
  type Variables,
  writes,
} from '../language/index.js';
import type { Schedule, View } from '../schedule.js';
import { roundUp } from '../sizes/arithmetic.js';
import { type Correlation, imageAxes, type Window } from './geometry.js';

/** Sums in flight: enough to hide the latency of an addition, at two loads for each. */
const VECTORS = 4;
/** Away from the edges, a run of outputs shares each load of weights, with this many vectors for each output. */
const RUN_VECTORS = 2;
const runLength = ({ tile }: Target) => (tile.rows > 3 ? 4 : 3);
const COST_PER_TAP = 2;

const AXIS = {
  ...({ outputs: 'index', taps: 'index', stride: 'index', dilation: 'index', pad: 'index' } as const),
  /** The size and the stride of the input. */
  ...({ inputs: 'index', step: 'index' } as const),
};
type AxisVariables = Variables<typeof AXIS>;

function imageArguments(x: View, windows: readonly Window[]) {
  const { batch, space, channel } = imageAxes(x);
  const axes = windows.map((window, axis) => ({ ...window, inputs: space[axis].size, step: space[axis].stride }));
  return { x, axes, batch: batch.size, batchStep: batch.stride, channels: channel.size };
}

const imageSignature = (type: DType, rank: number) =>
  ({
    x: reads(type),
    axes: range(0, rank).map(() => AXIS),
    batch: 'index',
    batchStep: 'index',
    channels: 'index',
  }) as const;

/** Visits the taps of one output that fall inside the input, with each one's flat number and offset in the input. */
function forTaps(
  k: KernelBuilder,
  axes: readonly AxisVariables[],
  position: readonly Scalar[],
  visit: (tap: Scalar, offset: Scalar) => void,
): void {
  const descend = (axis: number, outerTap: Scalar, outerOffset: Scalar) => {
    if (axis === axes.length) return visit(outerTap, outerOffset);
    const { taps, stride, dilation, pad, inputs, step } = axes[axis];
    k.for(0, taps, (tap) => {
      const at = k.let(position[axis].mul(stride).add(tap.mul(dilation)).sub(pad));
      k.if(at.greaterOrEqual(0).and(at.less(inputs)), () =>
        descend(axis + 1, k.let(outerTap.mul(taps).add(tap)), k.let(outerOffset.add(at.mul(step)))),
      );
    });
  };
  descend(0, k.index(0), k.index(0));
}

interface Run {
  /** The first window, and the distance to the next. */
  readonly window: Pointer;
  readonly step: Scalar;
  readonly weights: Pointer;
  readonly list: Pointer;
  readonly listEnd: Pointer;
}

/** Sums the listed taps of `count` neighbouring outputs, each into a line of `sums`. */
function sumWindows(
  k: KernelBuilder,
  { window, step, weights, list, listEnd }: Run,
  { sums, pitch, channels }: { sums: Pointer; pitch: Scalar; channels: Scalar },
  count: number,
  vectors: number,
): void {
  const span = { lanes: lanesFor(k.target, sums.type) };
  const starts = range(0, vectors).map((vector) => vector * span.lanes);
  const sumChannels = (channel: Scalar) => {
    const totals = range(0, count).map(() => starts.map(() => k.local(k.zero(sums.type), span.lanes)));
    const windows = range(0, count).map((output) => k.let(window.at(channel.add(step.mul(output)))));
    const ownWeights = k.let(weights.at(channel));
    const entry = k.cursor(list);
    k.while(entry.value.address.equal(listEnd.address).not(), () => {
      const offset = entry.value.load(0);
      const w = k.let(ownWeights.at(entry.value.load(1)));
      const factors = starts.map((start) => w.load(start, span));
      totals.forEach((line, output) => {
        const x = k.let(windows[output].at(offset));
        for (const [at, total] of line.entries()) total.set(fma(x.load(starts[at], span), factors[at], total.value));
      });
      entry.set(entry.value.at(2));
    });
    totals.forEach((line, output) => {
      const to = k.let(sums.at(channel.add(pitch.mul(output))));
      for (const [at, total] of line.entries()) to.store(starts[at], total.value, span);
    });
  };
  k.for(0, channels, sumChannels, vectors * span.lanes);
}

/** A work item is a line of outputs along the last spatial axis. */
function correlateKernel(target: Target, type: DType, rank: number, epilogue: EpiloguePlan) {
  const signature = {
    image: imageSignature(type, rank),
    weights: reads(type),
    sums: { data: writes(type), threadStride: 'index' },
    pitch: 'index',
    /** For each tap of the current output that counts, its offsets in the input and in the weights. */
    list: { data: writes(target.index), threadStride: 'index' },
    destination: epilogue.signature,
  } as const;
  return defineKernel('depthwiseConv', `${type} ${rank} ${epilogue.key}`, signature, (k, variables) => {
    const { image, weights, destination } = variables;
    const { axes, channels } = image;
    const together = runLength(target);
    const inner = axes[rank - 1];
    const [sums, list] = [variables.sums, variables.list].map(({ data, threadStride }) =>
      data.at(k.thread.mul(threadStride)),
    );
    k.for(k.begin, k.end, (line) => {
      const [sample, ...outer] = k.unravel(line, [image.batch, ...axes.slice(0, -1).map(({ outputs }) => outputs)]);
      const listEnd = k.cursor(list);
      const wasWhole = k.local(k.zero('bool'));
      const column = k.local(k.index(0));
      k.while(column.value.less(inner.outputs), () => {
        const start = k.let(column.value.mul(inner.stride).sub(inner.pad));
        const end = start.add(inner.taps.sub(1).mul(inner.dilation));
        const areWhole = (count: number) => {
          const fit = start.greaterOrEqual(0).and(end.add(inner.stride.mul(count - 1)).less(inner.inputs));
          return k.let(fit.and(column.value.add(count).lessOrEqual(inner.outputs)));
        };
        // Offsets are from the window's start, so the list holds for as long as no end of the line cuts the window.
        const isWhole = areWhole(1);
        k.if(isWhole.and(wasWhole.value).not(), () => {
          listEnd.set(list);
          forTaps(k, axes, [...outer, column.value], (tap, offset) => {
            listEnd.value.store(0, offset.sub(start.mul(inner.step)));
            listEnd.value.store(1, tap.mul(channels));
            listEnd.set(listEnd.value.at(2));
          });
        });
        wasWhole.set(isWhole);

        const window = k.let(image.x.at(sample.mul(image.batchStep).add(start.mul(inner.step))));
        const run = { window, step: inner.stride.mul(inner.step), weights, list, listEnd: listEnd.value };
        const lines = { sums, pitch: variables.pitch, channels };
        const isRun = areWhole(together);
        k.if(
          isRun,
          () => sumWindows(k, run, lines, together, RUN_VECTORS),
          () => sumWindows(k, run, lines, 1, VECTORS),
        );
        k.for(0, isRun.select(k.index(together), 1), (within) => {
          const row = line.mul(inner.outputs).add(column.value);
          const done = k.let(sums.at(within.mul(variables.pitch)));
          epilogue.finishRow(k, destination, { row, column: k.index(0), count: channels, sums: done });
          column.set(column.value.add(1));
        });
      });
    });
  });
}

const lineCount = (batch: number, windows: readonly Window[]) =>
  windows.slice(0, -1).reduce((count, { outputs }) => count * outputs, batch);

/** Threads' scratch lies at least this many elements apart, and so in different cache lines. */
const SCRATCH_GAP = 32;

/** `x` is dense. */
export function depthwiseCorrelation(s: Schedule, x: View, { windows, weights, destination }: Correlation): void {
  const [channel, ...rest] = axesOf(weights);
  const taps = rest.slice(0, -2);
  const image = imageArguments(x, windows);
  const lanes = lanesFor(s.target, x.dtype);
  const scratch = (type: DType, size: number) => {
    const threadStride = roundUp(size, SCRATCH_GAP) + SCRATCH_GAP;
    return { data: s.allocate(type, [s.threads, threadStride]), threadStride };
  };
  const pitch = roundUp(channel.size, VECTORS * lanes);
  const epilogue = planEpilogue(s, destination);
  const outputs = volume(axesOf(destination.outputs[0]));
  s.launch(
    correlateKernel(s.target, x.dtype, windows.length, epilogue),
    {
      image,
      weights: s.dense(withAxes(weights, [...taps, channel])),
      sums: scratch(x.dtype, pitch * runLength(s.target)),
      pitch,
      list: scratch(s.target.index, 2 * volume(taps)),
      destination: epilogue.args,
    },
    {
      count: lineCount(image.batch, windows),
      cost: (outputs / lanes) * (volume(taps) * COST_PER_TAP + epilogue.cost),
      flops: 2 * outputs * volume(taps),
    },
  );
}

/** A work item is a slice of the lines of `dy`, with sums of its own. */
function weightGradientKernel(type: DType, rank: number) {
  const signature = {
    image: imageSignature(type, rank),
    dy: reads(type),
    parts: writes(type),
    size: { lines: 'index', linesPerSlice: 'index', part: 'index' },
  } as const;
  return defineKernel('depthwiseWeightGradient', `${type} ${rank}`, signature, (k, { image, dy, parts, size }) => {
    const { axes, channels } = image;
    const lanes = lanesFor(k.target, type);
    const outerAxes = axes.slice(0, -1);
    const inner = axes[rank - 1];
    /** The first output whose tap reads `input` or beyond, if the tap of output 0 reads `first`. */
    const reaching = (input: Scalar, first: Scalar) =>
      k.let(input.sub(first).max(0).add(inner.stride).sub(1).div(inner.stride).min(inner.outputs));

    k.for(k.begin, k.end, (slice) => {
      const part = k.let(parts.at(slice.mul(size.part)));
      k.forSpans(0, size.part, lanes, (i, span) => part.store(i, 0, span));
      k.for(slice.mul(size.linesPerSlice), slice.add(1).mul(size.linesPerSlice).min(size.lines), (line) => {
        const [sample, ...outer] = k.unravel(line, [image.batch, ...outerAxes.map(({ outputs }) => outputs)]);
        const dyLine = k.let(dy.at(line.mul(inner.outputs).mul(channels)));
        forTaps(k, outerAxes, outer, (outerTap, offset) =>
          k.for(0, inner.taps, (tap) => {
            const first = k.let(tap.mul(inner.dilation).sub(inner.pad));
            const from = reaching(k.index(0), first);
            const to = reaching(inner.inputs, first);
            const xLine = k.let(image.x.at(sample.mul(image.batchStep).add(offset).add(first.mul(inner.step))));
            const sums = k.let(part.at(outerTap.mul(inner.taps).add(tap).mul(channels)));
            const sumChannels = (channel: Scalar) => {
              const totals = range(0, VECTORS).map(() => k.local(k.zero(type), lanes));
              k.for(from, to, (column) => {
                const x = k.let(xLine.at(channel).at(column.mul(inner.stride.mul(inner.step))));
                const slope = k.let(dyLine.at(channel).at(column.mul(channels)));
                totals.forEach((total, vector) => {
                  total.set(fma(x.load(vector * lanes, { lanes }), slope.load(vector * lanes, { lanes }), total.value));
                });
              });
              totals.forEach((total, vector) => {
                const at = k.let(channel.add(vector * lanes));
                const span = { lanes, count: channels.sub(at) };
                k.if(at.less(channels), () => sums.store(at, sums.load(at, span).add(total.value), span));
              });
            };
            k.for(0, channels, sumChannels, VECTORS * lanes);
          }),
        );
      });
    });
  });
}

/** Both images are dense. Gives [...taps, 1, channel]. */
export function depthwiseWeightGradient(s: Schedule, x: View, dy: View, windows: readonly Window[]): View {
  const image = imageArguments(x, windows);
  const lines = lineCount(image.batch, windows);
  const slices = Math.max(sliceCount(s, volume(axesOf(dy).slice(0, -1))), Math.min(lines, s.threads));
  const parts = s.allocate(x.dtype, [slices, ...windows.map(({ taps }) => taps), 1, image.channels]);
  const part = volume(axesOf(parts).slice(1));
  const products = volume(axesOf(dy).slice(0, -1)) * part;
  s.launch(
    weightGradientKernel(x.dtype, windows.length),
    { image, dy, parts, size: { lines, linesPerSlice: Math.ceil(lines / slices), part } },
    { count: slices, cost: (products / s.target.lanes) * COST_PER_TAP, flops: 2 * products },
  );
  return sumSlices(s, parts);
}
