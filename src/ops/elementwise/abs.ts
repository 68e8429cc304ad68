/** Abs, with its grad op written out. Ops made by `unaryOp` derive theirs from a formula. */
import type { GraphBuilder } from '../../ir/builder.js';
import { NUMERIC } from '../../ir/dtype.js';
import type { Value } from '../../ir/graph.js';
import type { Scalar } from '../../ir/scalar.js';
import { forwardIn, type GradInputs, GradOp, gradOut } from '../core/grad-op.js';
import { ElementWiseUnaryOp, type Pointwise, unaryDefinition } from './template.js';

export class AbsOp extends ElementWiseUnaryOp {
  static readonly definition = unaryDefinition('Abs', { since: [1, 6, 13], types: NUMERIC });

  protected override formula(x: Scalar): Scalar {
    return x.abs();
  }

  override getGradOps(): GradOp[] {
    return [new AbsGradOp(this)];
  }
}

export class AbsGradOp extends GradOp<AbsOp> implements Pointwise {
  override gradInputInfo() {
    return { dy: gradOut(0), x: forwardIn(0) };
  }

  override gradOutToNonGradIn(): number[] {
    return [0];
  }

  override expand(b: GraphBuilder, { dy, x }: GradInputs<AbsGradOp>): Value[] {
    return [b.mul(dy, b.sign(x))]; // The slope at zero is zero.
  }

  /** The direct kernel. */
  scalar([dy, x]: readonly Scalar[]): Scalar {
    return dy.mul(x.unary('sign'));
  }
}
