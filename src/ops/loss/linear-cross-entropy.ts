/** A large output layer together with its cross-entropy, so that the logits of all rows never exist at once. */

import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define, INTERNAL_DOMAIN } from '../../ir/definition.js';
import { FLOAT, INDEX } from '../../ir/dtype.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { isOp } from '../../ir/match.js';
import { range, unifyDims } from '../../ir/shape.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import { forwardOut, type GradContext, type GradInputs, GradOp, gradOut } from '../core/grad-op.js';
import { declareRank, dimOf, joinSizes, sizeMath, swapAxes } from '../core/shape-tools.js';
import { CrossEntropyGradOp, SoftmaxCrossEntropyLossOp } from './class-losses.js';

/** The rows go through in this many parts. Each reads all the weights, which pays only from so many rows on. */
const PARTS = 8;
const LEAST_ROWS = 256;

/**
 * The sum of the losses of `x` times `w`. It gives its own slopes too, each part's while that part's logits are there.
 * A plan drops those that nothing reads.
 */
export class LinearCrossEntropyOp extends Op<typeof LinearCrossEntropyOp.definition> {
  static readonly definition = define({
    domain: INTERNAL_DOMAIN,
    type: 'LinearCrossEntropy',
    since: [1],
    inputs: ['x: T', 'w: T', 'labels: Tind', 'bias?: T'],
    outputs: ['loss: T', 'dx?: T', 'dw?: T', 'dBias?: T'],
    types: { T: FLOAT, Tind: INDEX },
    attributes: { ignore_index: attribute.int() },
  });

  override setup({ x, w, labels }: Inputs<LinearCrossEntropyOp>): ValueType[] {
    unifyDims(x.shape[0], declareRank(labels, 1).shape[0]);
    return [[], x.shape, w.shape, w.shape.slice(1)].map((shape) => tensorType(x.dtype, shape));
  }

  override expand(b: GraphBuilder, { x, w, labels, bias }: Inputs<LinearCrossEntropyOp>): Value[] {
    const even = sizeMath(b, 'div', sizeMath(b, 'add', dimOf(b, x, 0), PARTS - 1), PARTS);
    const size = b.max([joinSizes(b, [even]), LEAST_ROWS]);
    const add = (sum: Value | undefined, term: Value) => (sum ? b.add(sum, term) : term);
    const dx: Value[] = [];
    let loss: Value | undefined;
    let dw: Value | undefined;
    let dBias: Value | undefined;
    // One that is stored as [classes, features] gets its gradient in that order, with no copy.
    const isTransposed = isOp(w.producer, 'Transpose');
    for (const part of range(0, PARTS)) {
      const [rows, classes] = [x, labels].map((all) => b.slice(all, b.mul(size, part), b.mul(size, part + 1), [0]));
      const logits = bias ? b.add(b.matMul(rows, w), bias) : b.matMul(rows, w);
      const op = new SoftmaxCrossEntropyLossOp({ ...this.attrs, reduction: 'sum' });
      loss = add(loss, b.append(op.clone(), [logits, classes])[0]);
      if (this.outputCount === 1) continue;
      const [slopes] = b.append(new CrossEntropyGradOp(op), [b.constant(1, x.dtype), logits, classes], 1);
      dx.push(b.matMul(slopes, swapAxes(b, w)));
      dw = add(dw, isTransposed ? b.matMul(swapAxes(b, slopes), rows) : b.matMul(swapAxes(b, rows), slopes));
      dBias = add(dBias, b.reduceSum(slopes, [0], { keepdims: false }));
    }
    if (!dw) return [loss as Value];
    return [loss, b.concat(dx, { axis: 0 }), isTransposed ? swapAxes(b, dw) : dw, dBias] as Value[];
  }

  override getGradOps({ wants }: GradContext): GradOp[] {
    return [0, 1, 3].filter(wants).map((input) => new LinearCrossEntropyGradOp(this, input));
  }
}

class LinearCrossEntropyGradOp extends GradOp<LinearCrossEntropyOp> {
  constructor(
    forward: LinearCrossEntropyOp,
    private readonly input: number,
  ) {
    super(forward);
  }

  override gradInputInfo() {
    return { dy: gradOut(0), slopes: forwardOut(Math.min(this.input + 1, 3)) };
  }

  override gradOutToNonGradIn(): number[] {
    return [this.input];
  }

  override expand(b: GraphBuilder, { dy, slopes }: GradInputs<LinearCrossEntropyGradOp>): Value[] {
    return [b.mul(slopes, dy)];
  }
}
