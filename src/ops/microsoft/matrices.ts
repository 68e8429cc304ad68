import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { type Inputs, Op, type Tensors, type Value } from '../../ir/graph.js';
import type { Tensor } from '../../ir/tensor.js';
import type { ValueType } from '../../ir/value-type.js';
import { FirstInputGradOp, forwardOut, type GradInputs, type GradOp, gradOut } from '../core/grad-op.js';
import { declareRank } from '../core/shape-tools.js';
import { checkSquare, inverted } from '../linear/det.js';
import { MICROSOFT } from './domain.js';

export class InverseOp extends Op<typeof InverseOp.definition> {
  static readonly definition = define({ ...MICROSOFT, type: 'Inverse', inputs: ['x: T'], outputs: ['y: T'] });

  override setup({ x }: Inputs<InverseOp>): ValueType[] {
    checkSquare(x);
    return [x.type];
  }

  override evaluate({ x }: Tensors<InverseOp>): Tensor[] {
    return [inverted(x)];
  }

  override getGradOps(): GradOp[] {
    return [new InverseGradOp(this)];
  }
}

class InverseGradOp extends FirstInputGradOp<InverseOp> {
  override gradInputInfo() {
    return { dy: gradOut(0), y: forwardOut(0) };
  }

  override expand(b: GraphBuilder, { dy, y }: GradInputs<InverseGradOp>): Value[] {
    const flipped = b.einsum([y], { equation: '...ij->...ji' });
    return [b.neg(b.matMul(flipped, b.matMul(dy, flipped)))];
  }
}

/** The distance from each row of one matrix to each row of another. */
export class CDistOp extends Op<typeof CDistOp.definition> {
  static readonly definition = define({
    ...MICROSOFT,
    type: 'CDist',
    inputs: ['left: T', 'right: T'],
    outputs: ['y: T'],
    attributes: { metric: attribute.oneOf('sqeuclidean', 'euclidean')('sqeuclidean') },
  });

  /** A product would be faster, but would lose the digits of short distances, which matter most. */
  override expand(b: GraphBuilder, { left, right }: Inputs<CDistOp>): Value[] {
    const differences = b.sub(b.unsqueeze(declareRank(left, 2), [1]), declareRank(right, 2));
    const norm = this.attrs.metric === 'euclidean' ? 'reduceL2' : 'reduceSumSquare';
    return [b[norm](differences, [2], { keepdims: false })];
  }
}
