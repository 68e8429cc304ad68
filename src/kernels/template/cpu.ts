/**
 * A loop over windows as a kernel of the CPU. Vectors run along the last axis that is kept, which is the channels: the
 * results lie along it, and no bound depends on it. Taps out of bounds are skipped, so they must count for nothing, and all
 * operands that have bounds must have the same.
 */

import { inputReplacer, Scalar, scalarKey } from '../../ir/scalar.js';
import { sizeOf } from '../../ir/shape.js';
import {
  defineKernel,
  indices,
  type KernelBuilder,
  type Pointer,
  reads,
  type Span,
  type Variables,
  vectorizes,
  writes,
} from '../language/index.js';
import type { Schedule, View } from '../schedule.js';
import { columnLayout } from '../views.js';
import type { Loop } from './loop.js';
import { writePasses } from './passes.js';
import { isPositions } from './readable.js';

/** The instructions for one read at one tap, about. */
const READ_COST = 4;

const layoutParameter = (rank: number) => ({ start: 'index', strides: indices(rank) }) as const;
const layoutOf = ({ offset, strides }: View) => ({ start: offset, strides });
type Layout = Variables<ReturnType<typeof layoutParameter>>;

/** The taps from the first that is within a bound to past the last. `at` is the position of tap 0. */
function tapsWithin(
  k: KernelBuilder,
  taps: Scalar,
  at: Scalar,
  step: Scalar,
  size: Scalar,
): { first: Scalar; end: Scalar } {
  const first = k.local(taps);
  const end = k.local(k.index(0));
  k.for(0, taps, (tap) => {
    const position = at.add(tap.mul(step));
    k.if(position.greaterOrEqual(0).and(position.less(size)), () => {
      first.set(first.value.min(tap));
      end.set(tap.add(1));
    });
  });
  return { first: k.let(first.value), end: k.let(end.value) };
}

function readAt(
  k: KernelBuilder,
  view: View,
  [data]: readonly Pointer[],
  { start, strides }: Layout,
  offset: Scalar,
  channel: number,
  span: Span,
): Scalar {
  const step = strides[channel];
  if (!data) return k.laneNumbers(span.lanes).mul(step.cast('int32')).add(start.add(offset).cast('int32'));
  const layout = columnLayout(view.strides[channel]);
  if (layout === 'strided') return data.loadStrided(offset, step, span);
  return layout === 'repeated' ? data.load(offset) : data.load(offset, span);
}

/** All that a loop computes, over symbols that are numbered in one row. */
function formulasOf({ reads, reductions, writes }: Loop): Scalar[] {
  const symbols = [...reads.keys(), ...reductions.keys()];
  const numbered = inputReplacer((_, symbol) => Scalar.input(symbols.indexOf(symbol), symbol.type));
  return [...Array.from(reductions.values(), ({ terms }) => terms), ...writes.map(({ value }) => value)].map(numbered);
}

function windowKernel(loop: Loop, channel: number, boundedAxes: readonly number[]) {
  const rank = loop.dims.length;
  const operands = [...loop.reads.values()];
  const formulas = formulasOf(loop);
  const forms = operands.map((x) => `${x.dtype} ${isPositions(x)} ${columnLayout(x.strides[channel])}`);
  const combinations = Array.from(loop.reductions.values(), ({ combination }) => combination);
  const signature = {
    dims: indices(rank),
    operands: operands.map((x) => ({ data: isPositions(x) ? [] : [reads(x.dtype)], ...layoutParameter(rank) })),
    results: loop.writes.map(({ to }) => ({ data: writes(to.dtype), strides: indices(rank) })),
    bounds: boundedAxes.map(() => ({ ...layoutParameter(rank), size: 'index' as const })),
  };
  const variant = `${rank} ${channel} ${boundedAxes} ${forms} ${combinations} ${scalarKey(formulas)}`;
  return defineKernel(loop.name, variant, signature, (k, given) => {
    // A position is the offset of each operand, and then of each result.
    const layouts = [...given.operands, ...given.results];
    const moved = (offsets: readonly Scalar[], axis: number, steps: Scalar) =>
      offsets.map((offset, i) => k.let(offset.add(steps.mul(layouts[i].strides[axis]))));

    const runPixel = (pixel: readonly Scalar[], origin: readonly Scalar[]) => {
      const taps = new Map(loop.reducedAxes.map((axis) => [axis, { first: k.index(0), end: given.dims[axis] }]));
      for (const [i, { start, strides, size }] of given.bounds.entries()) {
        const axis = boundedAxes[i];
        taps.set(
          axis,
          tapsWithin(k, given.dims[axis], k.let(start.add(k.offset(pixel, strides))), strides[axis], size),
        );
      }
      const forTaps = (axis: number, offsets: readonly Scalar[], body: (offsets: readonly Scalar[]) => void): void => {
        const own = taps.get(axis);
        if (own) k.for(own.first, own.end, (tap) => forTaps(axis + 1, moved(offsets, axis, tap), body));
        else body(offsets);
      };
      k.forSpans(0, given.dims[channel], vectorizes(formulas) ? k.target.lanes : 1, (first, span) => {
        const row = moved(origin, channel, first);
        writePasses<readonly Scalar[]>(k, loop, {
          lanes: span.lanes,
          visit: (body) => forTaps(channel + 1, row, body),
          join: (own) => own,
          finish: (body) => body(row),
          read(operand, offsets) {
            const i = operands.indexOf(operand);
            return readAt(k, operand, given.operands[i].data, given.operands[i], offsets[i], channel, span);
          },
          write(write, offsets, value) {
            const i = loop.writes.indexOf(write);
            given.results[i].data.store(offsets[operands.length + i], value, span);
          },
        });
      });
    };
    // A work item is a line of pixels.
    k.for(k.begin, k.end, (item) => {
      const line = k.unravel(item, given.dims.slice(0, channel - 1));
      const start = layouts.map(({ strides }) => k.let(k.offset(line, strides)));
      k.for(0, given.dims[channel - 1], (column) => runPixel([...line, column], moved(start, channel - 1, column)));
    });
  });
}

export function runWindowLoop(s: Schedule, loop: Loop): void {
  const { dims, reducedAxes } = loop;
  const channel = dims.length - reducedAxes.length - 1;
  const operands = [...loop.reads.values()];
  const bounds = operands.find((operand) => operand.bounds?.length)?.bounds ?? [];
  const args = {
    dims,
    operands: operands.map((operand) => ({ data: isPositions(operand) ? [] : [operand], ...layoutOf(operand) })),
    results: loop.writes.map(({ to }) => ({ data: to, strides: to.strides })),
    bounds: bounds.map(({ position, size }) => ({ ...layoutOf(position), size })),
  };
  const flops = sizeOf(dims);
  const count = dims.slice(0, channel + 1).includes(0) ? 0 : sizeOf(dims.slice(0, channel - 1));
  const cost = (READ_COST * operands.length * flops) / s.target.lanes;
  s.launch(
    windowKernel(
      loop,
      channel,
      bounds.map(({ axis }) => reducedAxes[axis]),
    ),
    args,
    { count, cost, flops },
  );
}
