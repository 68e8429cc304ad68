/** Surrounds images with zeros, so that every tap of every output has something to read. */
import type { DType } from '../../ir/dtype.js';
import { Scalar } from '../../ir/scalar.js';
import { range } from '../../ir/shape.js';
import { axesOf, volume } from '../axes.js';
import { lanesFor } from '../contraction/pack.js';
import { defineKernel, indices, reads, writes } from '../language/index.js';
import type { Schedule, View } from '../schedule.js';
import type { Window } from './geometry.js';

/** Images with up to this many channels are read as fast from separate planes. */
const FEW_CHANNELS = 4;
const COST_PER_LINE = 100;
const COST_PER_VECTOR = 6;

/** Both tensors are dense. A line is their last axis. */
const padLines = (type: DType, rank: number) =>
  defineKernel(
    'padImage',
    `${type} ${rank}`,
    { x: reads(type), y: writes(type), sizes: indices(rank), before: indices(rank), padded: indices(rank) },
    (k, { x, y, sizes, before, padded }) => {
      const lanes = lanesFor(k.target, type);
      const last = rank - 1;
      k.for(k.begin, k.end, (line) => {
        const position = k.unravel(line, padded.slice(0, last)).map((at, axis) => at.sub(before[axis]));
        const isInside = position.reduce(
          (inside, at, axis) => inside.and(at.greaterOrEqual(0)).and(at.less(sizes[axis])),
          Scalar.constant(1, 'bool'),
        );
        const from = k.let(x.at(position.reduce((flat, at, axis) => flat.mul(sizes[axis]).add(at)).mul(sizes[last])));
        const to = k.let(y.at(line.mul(padded[last])));
        const length = k.let(isInside.select(sizes[last], 0));
        k.forSpans(0, before[last], lanes, (i, span) => to.store(i, 0, span));
        k.forSpans(0, length, lanes, (i, span) => to.at(before[last]).store(i, from.load(i, span), span));
        k.forSpans(before[last].add(length), padded[last], lanes, (i, span) => to.store(i, 0, span));
      });
    },
  );

/** An image with the same elements, whose memory also holds zeros wherever these sets of windows reach beyond it. */
export function padImage(s: Schedule, image: View, windowSets: readonly (readonly Window[])[]): View {
  const { dims, dtype } = image;
  const channelAxis = dims.length - 1;
  const before = dims.map(() => 0);
  const after = dims.map(() => 0);
  for (const windows of windowSets) {
    windows.forEach(({ outputs, taps, stride, dilation, pad }, space) => {
      const axis = space + 1;
      before[axis] = Math.max(before[axis], pad);
      after[axis] = Math.max(after[axis], (outputs - 1) * stride + (taps - 1) * dilation - pad + 1 - dims[axis]);
    });
  }
  const isPlanar = dims[channelAxis] <= FEW_CHANNELS && image.strides[channelAxis] > image.strides[channelAxis - 1];
  const order = isPlanar ? [0, channelAxis, ...range(1, channelAxis)] : range(0, dims.length);
  const x = s.dense(image, order);
  if ([...before, ...after].every((pad) => pad === 0)) return x;

  const paddedDims = dims.map((size, axis) => before[axis] + size + after[axis]);
  const y = s.allocate(dtype, paddedDims, order);
  // Interleaved channels are part of the line. A leading 1 keeps the rank that planes have.
  const inLines = (values: readonly number[], leading: number) => {
    const ordered = order.map((axis) => values[axis]);
    return isPlanar ? ordered : [leading, ...ordered.slice(0, -2), values[channelAxis - 1] * dims[channelAxis]];
  };
  const padded = inLines(paddedDims, 1);
  const count = padded.slice(0, -1).reduce((a, b) => a * b);
  const cost = count * COST_PER_LINE + (volume(axesOf(y)) / s.target.lanes) * COST_PER_VECTOR;
  const args = { x, y, sizes: inLines(dims, 1), before: inLines(before, 0), padded };
  s.launch(padLines(dtype, dims.length), args, { count, cost });
  const origin = before.reduce((offset, pad, axis) => offset + pad * y.strides[axis], 0);
  return { ...y, offset: y.offset + origin, dims };
}
