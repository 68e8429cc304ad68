/** The ops that need no kernel of their own on any device: they change strides, or copy between views. */
import { ANY, DTYPES } from '../../ir/dtype.js';
import type { Op } from '../../ir/graph.js';
import { normalizeAxis, sizeOf } from '../../ir/shape.js';
import { zeros } from '../../ir/tensor-tools.js';
import { broadcast } from '../../kernels/contraction/axes.js';
import type { View } from '../../kernels/schedule.js';
import { axisOrderOf, narrowed, permuted, repeats, reshapedView } from '../../kernels/views.js';
import { ConcatOp } from '../../ops/shape/concat.js';
import { ExpandOp } from '../../ops/shape/expand.js';
import { PadOp } from '../../ops/shape/pad.js';
import { ReshapeOp } from '../../ops/shape/reshape.js';
import { type SliceBounds, SliceGradOp, SliceOp, sliceLayout } from '../../ops/shape/slice.js';
import { TransposeOp } from '../../ops/shape/transpose.js';
import type { KernelEntry } from './lower.js';
import type { Recorder } from './steps.js';

/** Types whose elements have addresses of their own. */
export const ADDRESSABLE = ANY.filter((type) => type !== 'string' && DTYPES[type].bits >= 8);

/** Lets an entry's methods see its op's own class. */
export const entryOf = <S, O extends Op>(entry: KernelEntry<S, O>): KernelEntry<S> =>
  entry as unknown as KernelEntry<S>;

function sliced(view: View, op: Op): View {
  const { offset, ...layout } = sliceLayout(view.dims, view.strides, op.nameInputs(op.inputs) as SliceBounds);
  return { ...view, ...layout, offset: view.offset + offset };
}

const zeroFor = (s: Recorder<unknown>, { dtype }: View): View => s.constant(zeros(dtype, []));

type Entry = KernelEntry<Recorder<unknown>>;

export const VIEW_KERNELS: readonly Entry[] = [
  entryOf({
    opClass: ReshapeOp,
    types: ANY,
    lower: (s, { outputs: [{ dims }] }, [x]) => [reshapedView(x, dims) ?? (reshapedView(s.dense(x), dims) as View)],
  }),
  entryOf({
    opClass: TransposeOp,
    types: ADDRESSABLE,
    lower: (_s, op, [x]) => [permuted(x, op.permutation(x.dims.length))],
  }),
  entryOf({ opClass: ExpandOp, types: ADDRESSABLE, lower: (_s, op, [x]) => [broadcast(x, op.outputs[0].dims)] }),
  entryOf({ opClass: SliceOp, types: ADDRESSABLE, lower: (_s, op, [x]) => [sliced(x, op)] }),
  entryOf({
    opClass: SliceGradOp,
    types: ADDRESSABLE,
    lower(s, op, [dy]) {
      const dx = s.allocate(dy.dtype, op.outputs[0].dims, axisOrderOf(dy));
      s.copy(zeroFor(s, dx), dx);
      s.copy(dy, sliced(dx, op));
      return [dx];
    },
  }),
  entryOf({
    opClass: PadOp,
    types: ADDRESSABLE,
    accepts: (op) => op.attrs.mode === 'constant',
    lower(s, op, [x, , value]) {
      const y = s.allocate(x.dtype, op.outputs[0].dims, axisOrderOf(x));
      const { padsBegin, padsEnd } = op.geometry;
      const kept = x.dims.map((size, axis) =>
        Math.max(0, size + Math.min(0, padsBegin[axis]) + Math.min(0, padsEnd[axis])),
      );
      const inner = (view: View, sign: number) =>
        kept.reduce((part, size, axis) => narrowed(part, axis, Math.max(0, sign * padsBegin[axis]), size), view);
      s.copy(value ? { ...value, dims: [], strides: [] } : zeroFor(s, x), y);
      s.copy(inner(x, -1), inner(y, 1));
      return [y];
    },
  }),
  entryOf({
    opClass: ConcatOp,
    types: ADDRESSABLE,
    lower(s, op, parts) {
      const { dtype, dims } = op.outputs[0];
      const axis = normalizeAxis(op.attrs.axis, dims.length);
      const weight = (part: View) => (repeats(part) ? 0 : sizeOf(part.dims));
      const y = s.allocate(dtype, dims, axisOrderOf(parts.reduce((a, b) => (weight(b) > weight(a) ? b : a))));
      let start = 0;
      for (const part of parts) {
        s.copy(part, narrowed(y, axis, start, part.dims[axis]));
        start += part.dims[axis];
      }
      return [y];
    },
  }),
];
