import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { ANY, INDEX } from '../../ir/dtype.js';
import { type Inputs, Op, type Tensors, type Value } from '../../ir/graph.js';
import { normalizeAxis, type Shape } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { aroundAxis, copySlots, fillSlots, listOf, slotsOf } from '../../ir/tensor-tools.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import { FirstInputGradOp, forwardIn, forwardInShape, type GradInputs, type GradOp, gradOut } from '../core/grad-op.js';
import { entryOf, joinSizes, knownList, maybeEntries, reshapeTo, shapeIn, zerosOfShape } from '../core/shape-tools.js';
import { resolveIndex } from './positions.js';

/** The slices of `x` along an axis at these indices, under the shape `dims`. */
export function takeAlong(
  x: Tensor,
  axis: number,
  indices: readonly number[],
  dims = x.dims.with(axis, indices.length),
): Tensor {
  const [outer, length, inner] = aroundAxis(x.dims, axis);
  const rows = indices.map((index) => resolveIndex(index, length));
  const from = slotsOf(x);
  return fillSlots(x.type, dims, (to) => {
    for (let block = 0, next = 0; block < outer; block++) {
      for (const row of rows) copySlots(to, next++ * inner, from, (block * length + row) * inner, inner);
    }
  });
}

export class GatherOp extends Op<typeof GatherOp.definition> {
  static readonly definition = define({
    type: 'Gather',
    since: [1, 11, 13],
    inputs: ['x: T', 'indices: Tind'],
    outputs: ['y: T'],
    types: { T: ANY, Tind: INDEX },
    attributes: { axis: attribute.int(0) },
  });

  override setup({ x, indices }: Inputs<GatherOp>): ValueType[] {
    return [tensorType(x.dtype, x.shape.toSpliced(normalizeAxis(this.attrs.axis, x.rank), 1, ...indices.shape))];
  }

  override evaluate({ x, indices }: Tensors<GatherOp>): Tensor[] {
    return [takeAlong(x, normalizeAxis(this.attrs.axis, x.dims.length), listOf(indices), [...this.outputs[0].dims])];
  }

  override propagateEntries({ x, indices }: Inputs<GatherOp>): Shape | undefined {
    const entries = maybeEntries(x);
    return entries && knownList(indices)?.map((index) => entries[resolveIndex(index, entries.length)]);
  }

  override getGradOps(): GradOp[] {
    return [new GatherGradOp(this)];
  }
}

/** The adjoint of Gather: zeros of `shape`, with each slice of `slices` added at its index. */
export function scatterAdd(b: GraphBuilder, slices: Value, indices: Value, shape: Value, axis: number): Value {
  // As [before, along, after], the ranks of the data and of the indices do not matter.
  const before = b.reduceProd(b.slice(shape, [0], [axis]));
  const after = axis === -1 ? 1 : b.reduceProd(b.slice(shape, [axis + 1], [Number.MAX_SAFE_INTEGER]));
  const taken = joinSizes(b, [before, b.reshape(b.size(indices), [1]), after]);
  const spread = b.expand(b.unsqueeze(b.reshape(indices, [-1]), [1]), taken);
  const zeros = zerosOfShape(b, joinSizes(b, [before, entryOf(b, shape, axis), after]), slices.dtype);
  return reshapeTo(b, b.scatterElements(zeros, spread, reshapeTo(b, slices, [taken]), { axis: 1, reduction: 'add' }), [
    shape,
  ]);
}

export class GatherGradOp extends FirstInputGradOp<GatherOp> {
  override gradInputInfo() {
    return { dy: gradOut(0), indices: forwardIn(1), shape: forwardInShape(0) };
  }

  override setup({ dy, indices, shape }: GradInputs<GatherGradOp>): ValueType[] {
    if (indices.maybeShape) this.checkGradient(dy, [shapeIn(shape), indices]);
    return [tensorType(dy.dtype, shapeIn(shape))];
  }

  override expand(b: GraphBuilder, { dy, indices, shape }: GradInputs<GatherGradOp>): Value[] {
    return [scatterAdd(b, dy, indices, shape, this.attrs.axis)];
  }
}
