import { attribute, REQUIRED } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define, INTERNAL_DOMAIN } from '../../ir/definition.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { FirstInputGradOp, forwardOut, type GradInputs, type GradOp, gradOut, optional } from '../core/grad-op.js';
import { castTo } from '../core/shape-tools.js';

/** How many elements of `x` there are for each element of a reduction of it. */
export const termsPer = (b: GraphBuilder, x: Value, reduced: Value): Value =>
  castTo(b, b.div(b.size(x), b.max([b.size(reduced), 1])), x.dtype);

/**
 * What the layer, instance, group and RMS norms share: a mean of 0, if `centers`, and a mean square of 1 along some
 * axes. Its gradient reads only its results, and takes two sums.
 */
export class StandardizeOp extends Op<typeof StandardizeOp.definition> {
  static readonly definition = define({
    domain: INTERNAL_DOMAIN,
    type: 'Standardize',
    since: [1],
    inputs: ['x: T'],
    outputs: ['y: T', 'inverseDeviation: T'],
    types: { T: ['float32', 'float64'] },
    attributes: { axes: attribute.ints(REQUIRED), epsilon: attribute.float(REQUIRED), centers: attribute.flag(true) },
  });

  mean(b: GraphBuilder, x: Value): Value {
    return b.reduceMean(x, this.attrs.axes, { noopWithEmptyAxes: true });
  }

  override expand(b: GraphBuilder, { x }: Inputs<StandardizeOp>): Value[] {
    const centered = this.attrs.centers ? b.sub(x, this.mean(b, x)) : x;
    const inverse = b.reciprocal(b.sqrt(b.add(this.mean(b, b.mul(centered, centered)), this.attrs.epsilon)));
    return [b.mul(centered, inverse), inverse];
  }

  override getGradOps(): GradOp[] {
    return [new StandardizeGradOp(this)];
  }
}

class StandardizeGradOp extends FirstInputGradOp<StandardizeOp> {
  override gradInputInfo() {
    return { dy: gradOut(0), dInverse: optional(gradOut(1)), y: forwardOut(0), inverse: forwardOut(1) };
  }

  override expand(b: GraphBuilder, { dy, dInverse, y, inverse }: GradInputs<StandardizeGradOp>): Value[] {
    const centered = this.attrs.centers ? b.sub(dy, this.forward.mean(b, dy)) : dy;
    let along = this.forward.mean(b, b.mul(dy, y));
    if (dInverse) along = b.add(along, b.div(b.mul(dInverse, inverse), termsPer(b, y, inverse)));
    return [b.mul(b.sub(centered, b.mul(y, along)), inverse)];
  }
}
