/** From a tensor to a sequence of its parts, and back. Each is the gradient of the other. */
import { attribute, REQUIRED } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { ANY, INDEX } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Tensors, type Value } from '../../ir/graph.js';
import { normalizeAxis, range } from '../../ir/shape.js';
import type { Data, Tensor } from '../../ir/tensor.js';
import { listOf } from '../../ir/tensor-tools.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import { FirstInputGradOp, forwardIn, type GradInputs, type GradOp, gradOut } from '../core/grad-op.js';
import { dimOf, joinSizes } from '../core/shape-tools.js';
import { takeAlong } from '../indexing/gather.js';
import { concatenate, stackTensors } from '../shape/concat.js';
import { itemsIn, itemType, knownItems, sequenceType } from './items.js';

/** A longer sequence stays a sequence in a plan, rather than becoming a slice for each item. */
const MOST_PLANNED_ITEMS = 4096;

/** Where each part starts and ends. A scalar gives the length of all parts but the last, and a vector that of each. */
function boundsOf(size: number, split: Tensor | undefined): [number, number][] {
  const given = split ? listOf(split) : [1];
  if (!split || split.dims.length === 0) {
    const [step] = given;
    if (step < 1) fail('SHAPE_MISMATCH', `parts must be 1 or more long, not ${step}.`);
    return range(0, Math.ceil(size / step)).map((part) => [part * step, Math.min(size, (part + 1) * step)]);
  }
  if (given.some((length) => length < 0) || given.reduce((sum, length) => sum + length, 0) !== size) {
    fail('SHAPE_MISMATCH', `the sections [${given.join(', ')}] must add up to ${size}.`);
  }
  let end = 0;
  return given.map((length) => {
    end += length;
    return [end - length, end];
  });
}

export class SplitToSequenceOp extends Op<typeof SplitToSequenceOp.definition> {
  static readonly definition = define({
    type: 'SplitToSequence',
    since: [11, 24],
    inputs: ['x: T', 'split?: I'],
    outputs: ['sequence: any'],
    types: { T: ANY, I: INDEX },
    attributes: { axis: attribute.int(0), keepdims: attribute.flag(true) },
    byValue: ['split'],
  });

  /** @internal */
  dropsAxis(split: unknown): boolean {
    return !split && !this.attrs.keepdims;
  }

  override setup({ x, split }: Inputs<SplitToSequenceOp>): ValueType[] {
    const kept = this.dropsAxis(split) ? [] : [split ? null : 1];
    const shape = x.maybeShape?.toSpliced(normalizeAxis(this.attrs.axis, x.rank), 1, ...kept);
    return [sequenceType(tensorType(x.dtype, shape))];
  }

  override specialize(b: GraphBuilder, { x, split }: Inputs<SplitToSequenceOp>): Value[] | undefined {
    const axis = normalizeAxis(this.attrs.axis, x.rank);
    const size = x.shape[axis];
    if (typeof size !== 'number' || (split && !split.known)) return undefined;
    const bounds = boundsOf(size, split?.known);
    if (bounds.length === 0 || bounds.length > MOST_PLANNED_ITEMS) return undefined;
    const parts = bounds.map(([start, end]) => b.slice(x, [start], [end], [axis]));
    return [b.sequenceConstruct(this.dropsAxis(split) ? parts.map((part) => b.squeeze(part, [axis])) : parts)];
  }

  override evaluate({ x, split }: Tensors<SplitToSequenceOp>): Data[] {
    const axis = normalizeAxis(this.attrs.axis, x.dims.length);
    const dims = this.dropsAxis(split) ? x.dims.toSpliced(axis, 1) : undefined;
    return [boundsOf(x.dims[axis], split).map(([start, end]) => takeAlong(x, axis, range(start, end), dims))];
  }

  override getGradOps(): GradOp[] {
    return [new SplitToSequenceGradOp(this)];
  }
}

class SplitToSequenceGradOp extends FirstInputGradOp<SplitToSequenceOp> {
  override gradInputInfo() {
    return { dy: gradOut(0) };
  }

  override expand(b: GraphBuilder, { dy }: GradInputs<SplitToSequenceGradOp>): Value[] {
    const newAxis = this.forward.dropsAxis(this.forward.inputs[1]);
    return [b.concatFromSequence(dy, { axis: this.attrs.axis, newAxis })];
  }
}

export class ConcatFromSequenceOp extends Op<typeof ConcatFromSequenceOp.definition> {
  static readonly definition = define({
    type: 'ConcatFromSequence',
    since: [11],
    inputs: ['sequence: any'],
    outputs: ['y: any'],
    attributes: { axis: attribute.int(REQUIRED), new_axis: attribute.flag(false) },
  });

  override setup({ sequence }: Inputs<ConcatFromSequenceOp>): ValueType[] {
    const item = itemType(sequence);
    if (item.kind !== 'tensor' || !item.shape) return [item];
    const { axis, newAxis } = this.attrs;
    const at = normalizeAxis(axis, item.shape.length + Number(newAxis));
    return [tensorType(item.dtype, item.shape.toSpliced(at, newAxis ? 0 : 1, null))];
  }

  override specialize(b: GraphBuilder, { sequence }: Inputs<ConcatFromSequenceOp>): Value[] | undefined {
    const { axis, newAxis } = this.attrs;
    const parts = knownItems(sequence)?.map((item) => (newAxis ? b.unsqueeze(item, [axis]) : item));
    return parts?.length ? [b.concat(parts, { axis })] : undefined;
  }

  override evaluate({ sequence }: Tensors<ConcatFromSequenceOp>): Data[] {
    const items = itemsIn(sequence);
    if (items.length === 0) fail('SHAPE_MISMATCH', 'an empty sequence has nothing to join.');
    const { axis, newAxis } = this.attrs;
    return [newAxis ? stackTensors(items, axis) : concatenate(items, normalizeAxis(axis, items[0].dims.length))];
  }

  override getGradOps(): GradOp[] {
    return [new ConcatFromSequenceGradOp(this)];
  }
}

class ConcatFromSequenceGradOp extends FirstInputGradOp<ConcatFromSequenceOp> {
  override gradInputInfo() {
    return { dy: gradOut(0), sequence: this.attrs.newAxis ? [] : [forwardIn(0)] };
  }

  override expand(b: GraphBuilder, { dy, sequence }: GradInputs<ConcatFromSequenceGradOp>): Value[] {
    const { axis, newAxis } = this.attrs;
    if (newAxis) return [b.splitToSequence(dy, { axis, keepdims: false })];
    const [lengths] = b.sequenceMap(sequence, (inner, [item]) => [
      item.maybeShape ? joinSizes(inner, [dimOf(inner, item, axis)]) : inner.gather(inner.shape(item), [axis]),
    ]);
    return [b.splitToSequence(dy, b.concatFromSequence(lengths, { axis: 0 }), { axis })];
  }
}
