/**
 * Pools over up to three spatial axes, and their gradients. Vectors run along the channels, which lie innermost. The max pool,
 * which most networks for pictures have, has kernels of its own. The others are those of the GPU.
 */
import { type DType, integerRange, isFloat } from '../ir/dtype.js';
import { Scalar } from '../ir/scalar.js';
import { type Dims, range, repeat, sizeOf } from '../ir/shape.js';
import { type ConvGeometry, channelsLast } from './conv/geometry.js';
import {
  defineKernel,
  hasVectors,
  type KernelBuilder,
  reads,
  type Span,
  updates,
  type Variables,
  writes,
} from './language/index.js';
import { fillWithZeros } from './loops/index.js';
import type { Schedule, View } from './schedule.js';
import { runWindowLoop } from './template/cpu.js';
import * as template from './template/pools.js';

export const MOST_POOL_AXES = 3;

const AXIS = {
  input: 'index',
  output: 'index',
  kernel: 'index',
  stride: 'index',
  dilation: 'index',
  pad: 'index',
} as const;
const WINDOWS = { axes: [AXIS, AXIS, AXIS], channels: 'index' } as const;
type Windows = Variables<typeof WINDOWS>;

/** One window: its number among all of the batch, and a loop over its taps. */
interface Window {
  readonly number: Scalar;
  /** Gives the offset of each pixel of the input that lies in the window, in row-major order. */
  forTaps(visit: (offset: Scalar) => void): void;
}

/**
 * Visits the windows of some lines of the output. A line runs along the last axis. With the kernel's sizes in
 * `unrolled`, taps are written out, and one in the padding repeats the nearest pixel: a maximum does not mind.
 */
function forWindows(
  k: KernelBuilder,
  { axes, channels }: Windows,
  from: Scalar,
  to: Scalar,
  visit: (window: Window) => void,
  unrolled?: Dims,
): void {
  const pitches = [axes[1].input.mul(axes[2].input), axes[2].input, k.index(1)].map((pixels) =>
    k.let(pixels.mul(channels)),
  );
  const steps = axes.map(({ dilation }, axis) => k.let(dilation.mul(pitches[axis])));
  /** The offsets from the first tap that is no padding to below the last. */
  const reach = (axis: number, window: Scalar) => {
    const { input, kernel, stride, dilation, pad } = axes[axis];
    const start = k.let(window.mul(stride).sub(pad));
    const first = k.local(start);
    k.if(start.less(0), () => first.set(start.add(dilation.sub(1).sub(start).div(dilation).mul(dilation))));
    return [first.value, start.add(kernel.mul(dilation)).min(input)].map((bound) => k.let(bound.mul(pitches[axis])));
  };
  const clamped = (axis: number, window: Scalar) => {
    const { input, stride, pad } = axes[axis];
    const start = window.mul(stride).sub(pad);
    return range(0, unrolled?.[axis] ?? 0).map((tap) =>
      k.let(start.add(tap).max(0).min(input.sub(1)).mul(pitches[axis])),
    );
  };
  k.for(from, to, (line) => {
    const [image, depth, row] = k.unravel(line, [0, axes[0].output, axes[1].output]);
    const origin = k.let(image.mul(axes[0].input).mul(pitches[0]));
    const along = unrolled ? clamped : reach;
    const planes = along(0, depth);
    const rows = along(1, row);
    k.for(0, axes[2].output, (column) => {
      const columns = along(2, column);
      const corners =
        unrolled && planes.flatMap((z) => rows.flatMap((y) => columns.map((x) => k.let(origin.add(z).add(y).add(x)))));
      const loop = (axis: number, from: Scalar, [first, end]: Scalar[], body: (offset: Scalar) => void) =>
        k.for(from.add(first), from.add(end), body, steps[axis]);
      visit({
        number: k.let(line.mul(axes[2].output).add(column)),
        forTaps(tap) {
          if (corners) corners.forEach(tap);
          else loop(0, origin, planes, (z) => loop(1, z, rows, (y) => loop(2, y, columns, tap)));
        },
      });
    });
  });
}

const lanesOf = (k: KernelBuilder, type: DType): number => (hasVectors(type) ? k.target.lanes : 1);
const lowest = (type: DType): Scalar => Scalar.constant(isFloat(type) ? -Infinity : integerRange(type)[0], type);
/** Windows may overlap, so a gradient's work item is a whole image. */
const linesOf = ({ axes }: Windows, image: Scalar): Scalar => image.mul(axes[0].output).mul(axes[1].output);

function greatestIn(
  k: KernelBuilder,
  window: Window,
  type: DType,
  span: Span,
  load: (offset: Scalar) => Scalar,
): Scalar {
  const best = k.local(lowest(type), span.lanes);
  window.forTaps((offset) => best.set(best.value.max(load(offset))));
  return k.let(best.value);
}

const maxPoolKernel = (type: DType, unrolled?: Dims) =>
  defineKernel(
    'maxPool',
    `${type} ${unrolled}`,
    { x: reads(type), y: writes(type), windows: WINDOWS },
    (k, { x, y, windows }) =>
      forWindows(
        k,
        windows,
        k.begin,
        k.end,
        (window) =>
          k.forSpans(0, windows.channels, lanesOf(k, type), (channel, span) => {
            const pixels = k.let(x.at(channel));
            const best = greatestIn(k, window, type, span, (offset) => pixels.load(offset, span));
            y.store(window.number.mul(windows.channels).add(channel), best, span);
          }),
        unrolled,
      ),
  );

/** If windows cover each pixel exactly once, the gradient is written in one pass, and not added to zeros. */
const maxPoolGradKernel = (type: DType, isTiled: boolean, unrolled?: Dims) =>
  defineKernel(
    'maxPoolGrad',
    `${type} ${isTiled} ${unrolled}`,
    { x: reads(type), dy: reads(type), dx: isTiled ? writes(type) : updates(type), windows: WINDOWS },
    (k, { x, dy, dx, windows }) =>
      forWindows(
        k,
        windows,
        linesOf(windows, k.begin),
        linesOf(windows, k.end),
        (window) =>
          k.forSpans(0, windows.channels, lanesOf(k, type), (channel, span) => {
            const pixels = k.let(x.at(channel));
            const slopes = k.let(dx.at(channel));
            const best = greatestIn(k, window, type, span, (offset) => pixels.load(offset, span));
            // The first maximum takes the gradient, and leaves none for the others.
            const left = k.local(dy.load(window.number.mul(windows.channels).add(channel), span));
            window.forTaps((offset) => {
              const value = pixels.load(offset, span);
              const loses = value.less(best).or(value.equal(value).and(best.equal(best).not()));
              const share = loses.select(0, left.value);
              slopes.store(offset, isTiled ? share : slopes.load(offset, span).add(share), span);
              left.set(loses.select(left.value, 0));
            });
          }),
        unrolled,
      ),
  );

/** The vector instructions of one tap, about. */
const TAP_COST = 6;
/** The offsets of this many taps stay in registers. */
const MOST_UNROLLED_TAPS = 9;

function describeWindows(
  s: Schedule,
  { kernel, strides, dilations, padsBegin }: ConvGeometry,
  input: Dims,
  output: Dims,
) {
  const own = kernel.map((taps, axis) => ({
    input: input[axis + 2],
    output: output[axis + 2],
    kernel: taps,
    stride: strides[axis],
    dilation: dilations[axis],
    pad: padsBegin[axis],
  }));
  const [a, b, c] = [
    ...repeat({ input: 1, output: 1, kernel: 1, stride: 1, dilation: 1, pad: 0 }, MOST_POOL_AXES - own.length),
    ...own,
  ];
  const flops = sizeOf(output) * sizeOf(kernel);
  const cost = (TAP_COST * flops) / s.target.lanes;
  const touchesInput = (axis: typeof a) =>
    axis.dilation === 1 &&
    axis.pad < axis.kernel &&
    (axis.output - 1) * axis.stride - axis.pad < axis.input &&
    axis.input > 0;
  const isEmpty = input.includes(0) || output.includes(0);
  return {
    windows: { axes: [a, b, c] as const, channels: input[1] },
    order: channelsLast(input.length),
    byLine: { count: output.includes(0) ? 0 : sizeOf([output[0], ...output.slice(2, -1)]), cost, flops },
    byImage: { count: isEmpty ? 0 : output[0], cost: 2 * cost, flops },
    unrolled:
      sizeOf(kernel) <= MOST_UNROLLED_TAPS && own.every(touchesInput)
        ? [a, b, c].map((axis) => axis.kernel)
        : undefined,
    isTiled: own.every(
      (axis) =>
        axis.kernel === axis.stride &&
        axis.dilation === 1 &&
        axis.pad === 0 &&
        axis.output * axis.stride === axis.input,
    ),
  };
}

export function maxPool(s: Schedule, x: View, geometry: ConvGeometry, dims: Dims): View {
  const { windows, order, byLine, unrolled } = describeWindows(s, geometry, x.dims, dims);
  const y = s.allocate(x.dtype, dims, order);
  s.launch(maxPoolKernel(x.dtype, unrolled), { x: s.dense(x, order), y, windows }, byLine);
  return y;
}

export function maxPoolGradient(s: Schedule, x: View, dy: View, geometry: ConvGeometry): View {
  const { windows, order, byImage, isTiled, unrolled } = describeWindows(s, geometry, x.dims, dy.dims);
  const args = { x: s.dense(x, order), dy: s.dense(dy, order), dx: s.allocate(x.dtype, x.dims, order), windows };
  if (!isTiled) fillWithZeros(s, args.dx);
  s.launch(maxPoolGradKernel(x.dtype, isTiled, unrolled), args, byImage);
  return args.dx;
}

/** Runs a pool of the shared template. All its images have their channels last. */
const byTemplate =
  <Rest extends unknown[], Result>(pool: (s: template.LoopSchedule, x: View, ...rest: Rest) => Result) =>
  (s: Schedule, x: View, ...rest: Rest): Result => {
    const allocate = ((type, dims) => s.allocate(type, dims, channelsLast(dims.length))) as Schedule['allocate'];
    return pool(
      { allocate, runLoop: (loop) => runWindowLoop(s, loop) },
      s.dense(x, channelsLast(x.dims.length)),
      ...rest,
    );
  };

export const maxPoolWithIndices = byTemplate(template.maxPoolWithIndices);
export const averagePool = byTemplate(template.averagePool);
export const averagePoolGradient = byTemplate(template.averagePoolGradient);
