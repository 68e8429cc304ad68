import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder, PlanBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { ANY, INDEX } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Tensors, type Value } from '../../ir/graph.js';
import { checkLimit } from '../../ir/limits.js';
import { type Dims, isStatic, normalizeAxes, range, type Shape, sizeOf, stridesOf } from '../../ir/shape.js';
import { checkDims, type Tensor } from '../../ir/tensor.js';
import { fillSlots, forEachOffset, slotsOf, strided } from '../../ir/tensor-tools.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import { forwardIn, forwardInShape, type GradInputs, GradOp, gradOut, optional } from '../core/grad-op.js';
import { entryOf, iota, joinSizes, knownList, maybeEntries, reshapeTo, zerosOfShape } from '../core/shape-tools.js';
import { type FileNode, withoutAttributes } from '../core/upgrade.js';
import { scatterAdd, takeAlong } from '../indexing/gather.js';

type PadAmounts = Pick<Inputs<PadOp>, 'pads' | 'axes'>;

/** What is added before and after each axis of the data, and null where that is known only at run time. */
export function amountsOf(rank: number, { pads, axes }: PadAmounts): { begin: Shape; end: Shape } {
  const given = axes ? knownList(axes) : range(0, rank);
  const padded = given && normalizeAxes(given, rank);
  const entries = maybeEntries(pads);
  if (padded && entries && entries.length !== 2 * padded.length) {
    fail('SHAPE_MISMATCH', `${pads} must hold two numbers for each of ${padded.length} axes.`);
  }
  const [begin, end] = [0, padded?.length ?? 0].map((first) =>
    range(0, rank).map((axis) => {
      const at = padded?.indexOf(axis);
      return at === undefined ? null : at < 0 ? 0 : (entries?.[first + at] ?? null);
    }),
  );
  return { begin, end };
}

export class PadOp extends Op<typeof PadOp.definition> {
  static readonly definition = define({
    type: 'Pad',
    since: [1, 2, 11, 13, 18, 19, 21, 23, 24, 25],
    inputs: ['x: T', 'pads: int64', 'value?: T', 'axes?: Tind'],
    outputs: ['y: T'],
    types: { T: ANY, Tind: INDEX },
    attributes: { mode: attribute.oneOf('constant', 'reflect', 'edge', 'wrap')('constant') },
    byValue: ['pads', 'axes'],
    sizeInputs: ['pads'],
    movedToInput: { pads: 11, value: 11 },
  });

  static upgrade(_b: GraphBuilder, node: FileNode): FileNode {
    const { paddings } = node.attributes;
    if (node.opset > 1 || paddings === undefined) return node;
    return withoutAttributes({ ...node, attributes: { ...node.attributes, pads: paddings } }, 'paddings');
  }

  override lowestOpset(): number {
    return this.attrs.mode === 'wrap' ? 19 : 18;
  }

  /** For each axis of the data, once the pads are known. A negative amount takes elements off. */
  get geometry(): { padsBegin: Dims; padsEnd: Dims } {
    const inputs = this.nameInputs(this.inputs) as Inputs<PadOp>;
    const { begin, end } = amountsOf(inputs.x.rank, inputs);
    return { padsBegin: begin as Dims, padsEnd: end as Dims };
  }

  override setup({ x, value, ...given }: Inputs<PadOp>): ValueType[] {
    if (isStatic(value?.maybeShape) && sizeOf(value.maybeShape) !== 1) {
      fail('SHAPE_MISMATCH', `${value} must hold one element.`);
    }
    const { begin, end } = amountsOf(x.rank, given);
    const shape = x.shape.map((dim, axis) => {
      const terms = [dim, begin[axis], end[axis]];
      if (isStatic(terms)) return this.paddedLength(axis, terms);
      return begin[axis] === 0 && end[axis] === 0 ? dim : null;
    });
    return [tensorType(x.dtype, shape)];
  }

  private paddedLength(axis: number, [size, begin, end]: Dims): number {
    const kept = size + Math.min(0, begin) + Math.min(0, end);
    if (this.attrs.mode !== 'constant' && kept < 1 && size + begin + end > 0)
      fail('SHAPE_MISMATCH', `axis ${axis} has no elements to pad with.`);
    return size + begin + end;
  }

  /** As `sources` for one axis, from its length and its two pads, as ops of a plan. */
  private sourcesInPlan(b: PlanBuilder, sizes: Shape): Value {
    const [size, begin, end] = sizes.map((dim) => b.sizesOf([dim]));
    const first = b.max([b.neg(begin), 0]);
    const kept = b.add(b.sub(size, first), b.min([end, 0]));
    const offsets = b.sub(iota(b, b.add(b.add(size, begin), end)), b.max([begin, 0]));
    if (this.attrs.mode === 'edge') return b.add(first, b.min([b.max([offsets, 0]), b.sub(kept, 1)]));
    const period = b.max([this.attrs.mode === 'wrap' ? kept : b.sub(b.mul(kept, 2), 2), 1]);
    const phase = b.mod(offsets, period);
    return b.add(first, b.where(b.less(phase, kept), phase, b.sub(period, phase)));
  }

  /** For each axis that changes, the element that each position repeats. Negative pads come off first. */
  private sources(inputs: Inputs<PadOp>): [axis: number, positions: number[]][] {
    const { dtype, dims } = inputs.x;
    const { begin, end } = amountsOf(dims.length, inputs) as Record<'begin' | 'end', Dims>;
    const result = dims.map((dim, axis) => dim + begin[axis] + end[axis]);
    checkDims(dtype, result);
    const changed = range(0, dims.length).filter((axis) => begin[axis] !== 0 || end[axis] !== 0);
    return changed.map((axis) => {
      checkLimit('tableLength', result[axis], 'the padded length of an axis');
      const first = Math.max(0, -begin[axis]);
      const kept = dims[axis] - first - Math.max(0, -end[axis]);
      const period = this.attrs.mode === 'wrap' ? kept : Math.max(1, 2 * kept - 2);
      const source = (offset: number) => {
        if (this.attrs.mode === 'edge') return Math.min(Math.max(offset, 0), kept - 1);
        const phase = ((offset % period) + period) % period;
        return phase < kept ? phase : period - phase;
      };
      return [axis, range(0, result[axis]).map((at) => first + source(at - Math.max(0, begin[axis])))];
    });
  }

  override specialize(b: PlanBuilder, inputs: Inputs<PadOp>): Value[] | undefined {
    const { x } = inputs;
    const { begin, end } = amountsOf(x.rank, inputs);
    if ([...begin, ...end].every((amount) => amount === 0)) return [x];
    if (this.attrs.mode === 'constant') return undefined;
    const padAxis = (y: Value, axis: number) => {
      if (begin[axis] === 0 && end[axis] === 0) return y;
      return b.gather(y, this.sourcesInPlan(b, [x.shape[axis], begin[axis], end[axis]]), { axis });
    };
    return [range(0, x.rank).reduce(padAxis, x)];
  }

  override evaluate({ x, value }: Tensors<PadOp>): Tensor[] {
    if (this.attrs.mode !== 'constant') {
      const sources = this.sources(this.nameInputs(this.inputs) as Inputs<PadOp>);
      return [sources.reduce((y, [axis, positions]) => takeAlong(y, axis, positions), x)];
    }
    const { padsBegin, padsEnd } = this.geometry;
    const { dims } = this.outputs[0];
    const kept = x.dims.map((dim, axis) =>
      Math.max(0, dim + Math.min(0, padsBegin[axis]) + Math.min(0, padsEnd[axis])),
    );
    const corner = (strides: Dims, sign: number) =>
      strides.reduce((offset, stride, axis) => offset + stride * Math.max(0, sign * padsBegin[axis]), 0);
    const from = slotsOf(strided(x, kept, stridesOf(x.dims), corner(stridesOf(x.dims), -1)));
    const padded = fillSlots(x.type, dims, (to) => {
      if (value) (to as Float64Array).fill(slotsOf(value)[0] as number);
      forEachOffset(kept, stridesOf(dims), corner(stridesOf(dims), 1), (offset, i) => {
        to[offset] = from[i];
      });
    });
    return [padded];
  }

  override getGradOps(): GradOp[] {
    const usesValue = this.inputs[2] && this.attrs.mode === 'constant';
    return usesValue ? [new PadGradOp(this), new PadGradValueOp(this)] : [new PadGradOp(this)];
  }
}

const PAD_INPUTS = { dy: gradOut(0), shape: forwardInShape(0), pads: forwardIn(1), axes: optional(forwardIn(3)) };

class PadGradOp extends GradOp<PadOp> {
  override gradInputInfo() {
    return PAD_INPUTS;
  }

  override gradOutToNonGradIn(): number[] {
    return [0];
  }

  /** Where elements repeat, it pads a list of positions as the data was padded, and adds the gradient up at them. */
  override expand(b: GraphBuilder, { dy, shape, pads, axes }: GradInputs<PadGradOp>): Value[] {
    if (this.attrs.mode === 'constant') return [b.pad(dy, b.neg(pads), undefined, axes)];
    const amounts = dy.maybeShape && amountsOf(dy.rank, { pads, axes });
    if (!amounts || !isStatic(amounts.begin) || !isStatic(amounts.end)) {
      const size = b.reduceProd(shape);
      const positions = b.pad(reshapeTo(b, iota(b, size), [shape]), pads, undefined, axes, this.attrs);
      return [reshapeTo(b, scatterAdd(b, dy, positions, size, 0), [shape])];
    }
    const { end } = amounts;
    const dx = amounts.begin.reduce((shrunk, before, axis) => {
      if (before === 0 && end[axis] === 0) return shrunk;
      const size = entryOf(b, shape, axis);
      const positions = b.pad(iota(b, size), [before, end[axis]], this.attrs);
      const target = joinSizes(b, [b.shape(shrunk, { end: axis }), size, b.shape(shrunk, { start: axis + 1 })]);
      return scatterAdd(b, shrunk, positions, target, axis);
    }, dy);
    return [dx];
  }
}

class PadGradValueOp extends GradOp<PadOp> {
  override gradInputInfo() {
    return { ...PAD_INPUTS, valueShape: forwardInShape(2) };
  }

  override gradOutToNonGradIn(): number[] {
    return [2];
  }

  override expand(b: GraphBuilder, { dy, shape, pads, axes, valueShape }: GradInputs<PadGradValueOp>): Value[] {
    const border = b.pad(zerosOfShape(b, shape, dy.dtype), pads, 1, axes);
    return [reshapeTo(b, b.reduceSum(b.mul(dy, border)), [valueShape])];
  }
}
