import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { ANY } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Tensors, type Value } from '../../ir/graph.js';
import { inversePermutation, normalizeAxes, range, repeat } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { transposed } from '../../ir/tensor-tools.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import { FirstInputGradOp, type GradInputs, type GradOp, gradOut } from '../core/grad-op.js';

export class TransposeOp extends Op<typeof TransposeOp.definition> {
  static readonly definition = define({
    type: 'Transpose',
    since: [1, 13, 21, 23, 24, 25],
    inputs: ['x: T'],
    outputs: ['y: T'],
    types: { T: ANY },
    attributes: { perm: attribute.ints() },
  });

  /** For each axis of the result, the input's axis that it is. */
  permutation(rank: number): number[] {
    const { perm = range(0, rank).reverse() } = this.attrs;
    if (perm.length !== rank) fail('SHAPE_MISMATCH', `perm [${perm.join(', ')}] must list ${rank} axes.`);
    return normalizeAxes(perm, rank);
  }

  override setup({ x }: Inputs<TransposeOp>): ValueType[] {
    const shape = x.maybeShape ?? repeat(null, this.attrs.perm?.length ?? x.rank);
    return [
      tensorType(
        x.dtype,
        this.permutation(shape.length).map((axis) => shape[axis]),
      ),
    ];
  }

  override evaluate({ x }: Tensors<TransposeOp>): Tensor[] {
    return [transposed(x, this.permutation(x.dims.length))];
  }

  override getGradOps(): GradOp[] {
    return [new TransposeGradOp(this)];
  }
}

class TransposeGradOp extends FirstInputGradOp<TransposeOp> {
  override gradInputInfo() {
    return { dy: gradOut(0) };
  }

  override expand(b: GraphBuilder, { dy }: GradInputs<TransposeGradOp>): Value[] {
    const { perm } = this.attrs;
    return [b.transpose(dy, { perm: perm && inversePermutation(this.forward.permutation(perm.length)) })];
  }
}
