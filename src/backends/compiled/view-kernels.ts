/** The ops that need no kernel of their own on any device: they change strides, or copy between views. */

import { ANY, DTYPES } from '../../ir/dtype.js';
import type { Inputs, Op } from '../../ir/graph.js';
import { normalizeAxis, sameShape } from '../../ir/shape.js';
import { zeros } from '../../ir/tensor-tools.js';
import { along, broadcast } from '../../kernels/axes.js';
import type { OpenView } from '../../kernels/schedule.js';
import { isLess, maxOf, minOf, plus, productOf, times, workedOut } from '../../kernels/sizes/arithmetic.js';
import type { Size } from '../../kernels/sizes/tape.js';
import { axisOrderOf, narrowed, permuted, repeats, reshapedView } from '../../kernels/views.js';
import { ConcatOp } from '../../ops/shape/concat.js';
import { ExpandOp } from '../../ops/shape/expand.js';
import { amountsOf, PadOp } from '../../ops/shape/pad.js';
import { ReshapeOp } from '../../ops/shape/reshape.js';
import { cutOf, type SliceBounds, SliceGradOp, SliceOp, slicedAxes } from '../../ops/shape/slice.js';
import { TransposeOp } from '../../ops/shape/transpose.js';
import type { OpenSizes } from './open-sizes.js';
import type { KernelEntry } from './registry.js';
import type { Recorder } from './steps.js';

/** Types whose elements have addresses of their own. */
export const ADDRESSABLE = ANY.filter((type) => type !== 'string' && DTYPES[type].bits >= 8);

/** Lets an entry's methods see its op's own class. */
export const entryOf = <S, O extends Op>(entry: KernelEntry<S, O>): KernelEntry<S> =>
  entry as unknown as KernelEntry<S>;

/** The part of a view that a Slice takes. That has `dims`. */
function sliced(whole: OpenView, op: Op, dims: readonly Size[], sizes: OpenSizes): OpenView {
  const bounds = op.nameInputs(op.inputs) as SliceBounds;
  const starts = bounds.starts && sizes.entriesOf(bounds.starts);
  const ends = bounds.ends && sizes.entriesOf(bounds.ends);
  const steps = bounds.steps && sizes.entriesOf(bounds.steps);
  return (slicedAxes(bounds, dims.length) as number[]).reduce((view, axis, at) => {
    const given = {
      size: view.dims[axis],
      start: starts?.[at] as Size,
      end: ends?.[at] as Size,
      step: steps?.[at] ?? 1,
    };
    if (given.start === 0 && given.step === 1) return narrowed(view, axis, 0, dims[axis]);
    const { start, step } = workedOut(given, (cut) => cutOf(cut.size, cut.start, cut.end, cut.step));
    return along(view, axis, start, dims[axis], given.step === 1 ? 1 : step);
  }, whole);
}

function copyParts(s: Recorder<unknown>, parts: readonly OpenView[], whole: OpenView, axis: number, first: Size): void {
  let start = first;
  for (const part of parts) {
    s.copy(part, narrowed(whole, axis, start, part.dims[axis]));
    start = plus(start, part.dims[axis]);
  }
}

const zeroFor = (s: Recorder<unknown>, { dtype }: OpenView): OpenView => s.constant(zeros(dtype, []));

type Entry = KernelEntry<Recorder<unknown>>;

export const VIEW_KERNELS: readonly Entry[] = [
  entryOf({
    opClass: ReshapeOp,
    types: ANY,
    lower(s, op, [x], { sizes }) {
      const dims = sizes.dimsOf(op.outputs[0]);
      return [reshapedView(x, dims) ?? (reshapedView(s.dense(x), dims) as OpenView)];
    },
  }),
  entryOf({
    opClass: TransposeOp,
    types: ADDRESSABLE,
    lower: (_s, op, [x]) => [permuted(x, op.permutation(x.dims.length))],
  }),
  entryOf({
    opClass: ExpandOp,
    types: ADDRESSABLE,
    lower: (_s, op, [x], { sizes }) => [broadcast(x, sizes.dimsOf(op.outputs[0]))],
  }),
  entryOf({
    opClass: SliceOp,
    types: ADDRESSABLE,
    lower: (_s, op, [x], { sizes }) => [sliced(x, op, sizes.dimsOf(op.outputs[0]), sizes)],
  }),
  entryOf({
    opClass: SliceGradOp,
    types: ADDRESSABLE,
    lower(s, op, [dy], { sizes }) {
      const dx = s.allocate(dy.dtype, sizes.dimsOf(op.outputs[0]), axisOrderOf(dy));
      s.copy(zeroFor(s, dx), dx);
      s.copy(dy, sliced(dx, op, dy.dims, sizes));
      return [dx];
    },
  }),
  entryOf({
    opClass: PadOp,
    types: ADDRESSABLE,
    accepts: (op) => op.attrs.mode === 'constant',
    lower(s, op, [x, , value], { sizes }) {
      const y = s.allocate(x.dtype, sizes.dimsOf(op.outputs[0]), axisOrderOf(x));
      const amounts = amountsOf(x.dims.length, op.nameInputs(op.inputs) as Inputs<PadOp>);
      const [begin, end] = [amounts.begin, amounts.end].map((list) => list.map((amount) => sizes.dim(amount)));
      const kept = x.dims.map((size, axis) => {
        const removed = plus(minOf(0, begin[axis]), minOf(0, end[axis]));
        return removed === 0 ? size : maxOf(0, plus(size, removed));
      });
      const inner = (view: OpenView, sign: number) =>
        kept.reduce((part, size, axis) => narrowed(part, axis, maxOf(0, times(sign, begin[axis])), size), view);
      s.copy(value ? { ...value, dims: [], strides: [] } : zeroFor(s, x), y);
      s.copy(inner(x, -1), inner(y, 1));
      return [y];
    },
  }),
  entryOf({
    opClass: ConcatOp,
    types: ADDRESSABLE,
    lower(s, op, parts, { sizes }) {
      const dims = sizes.dimsOf(op.outputs[0]);
      const weight = (part: OpenView) => (repeats(part) ? 0 : productOf(part.dims));
      const orders = parts.map(axisOrderOf);
      const agree = orders.every((order) => sameShape(order, orders[0]));
      const leader = agree ? parts[0] : parts.reduce((a, b) => (isLess(weight(a), weight(b)) ? b : a));
      const y = s.allocate(leader.dtype, dims, orders[parts.indexOf(leader)]);
      copyParts(s, parts, y, normalizeAxis(op.attrs.axis, dims.length), 0);
      return [y];
    },
    append(s, op, [first, ...parts], whole) {
      const axis = normalizeAxis(op.attrs.axis, whole.dims.length);
      copyParts(s, parts, whole, axis, first.dims[axis]);
    },
  }),
];
