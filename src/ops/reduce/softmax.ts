/** Ops that normalize along one axis. Backends fuse each expansion into one kernel. */
import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { FLOAT } from '../../ir/dtype.js';
import { type Inputs, Op, type OpClass, type Value } from '../../ir/graph.js';
import { normalizeAxis, range } from '../../ir/shape.js';
import type { ValueType } from '../../ir/value-type.js';
import { FirstInputGradOp, forwardOut, type GradInputs, type GradOp, gradOut } from '../core/grad-op.js';
import { castTo, dimOf, iota, reshapeTo, shapeOf, widened } from '../core/shape-tools.js';
import { appendCurrentForm, type FileNode } from '../core/upgrade.js';
import { Log1pOp } from '../elementwise/math.js';

const alongAxis = <Type extends string>(type: Type) =>
  define({
    type,
    since: [1, 11, 13],
    inputs: ['x: T'],
    outputs: ['y: T'],
    types: { T: FLOAT },
    attributes: { axis: attribute.int(-1) },
  });

abstract class AlongAxisOp extends Op<ReturnType<typeof alongAxis>> {
  /** Before opset 13, all axes from `axis` on, by default from the second, were normalized as one. */
  static upgrade(this: OpClass, b: GraphBuilder, node: FileNode): FileNode | readonly Value[] {
    const [x] = node.inputs;
    const { axis = 1 } = node.attributes;
    if (node.opset >= 13 || !x || typeof axis !== 'number') return node;
    const isLast =
      axis === -1 || (x.maybeShape && x.shape.slice(normalizeAxis(axis, x.rank) + 1).every((dim) => dim === 1));
    if (isLast) return { ...node, attributes: { ...node.attributes, axis } };
    const rows = { ...node, inputs: [b.flatten(x, { axis })], attributes: { ...node.attributes, axis: -1 } };
    // biome-ignore lint/complexity/noThisInStatic: `this` is the subclass whose node is read
    return [reshapeTo(b, appendCurrentForm(b, this, rows)[0], [shapeOf(b, x)])];
  }

  override setup({ x }: Inputs<AlongAxisOp>): ValueType[] {
    normalizeAxis(this.attrs.axis, x.rank);
    return [x.type];
  }

  /** The input less its greatest element, so that no exponential overflows. */
  protected shifted(b: GraphBuilder, x: Value): Value {
    const wide = widened(b, x);
    return b.sub(wide, b.reduceMax(wide, [this.attrs.axis]));
  }
}

export class SoftmaxOp extends AlongAxisOp {
  static readonly definition = alongAxis('Softmax');

  override expand(b: GraphBuilder, { x }: Inputs<SoftmaxOp>): Value[] {
    const powers = b.exp(this.shifted(b, x));
    return [castTo(b, b.mul(powers, b.reciprocal(b.reduceSum(powers, [this.attrs.axis]))), x.dtype)];
  }

  override getGradOps(): GradOp[] {
    return [new SoftmaxGradOp(this)];
  }
}

class SoftmaxGradOp extends FirstInputGradOp<SoftmaxOp> {
  override gradInputInfo() {
    return { dy: gradOut(0), y: forwardOut(0) };
  }

  override expand(b: GraphBuilder, { dy, y }: GradInputs<SoftmaxGradOp>): Value[] {
    return [b.mul(y, b.sub(dy, b.reduceSum(b.mul(dy, y), [this.attrs.axis])))];
  }
}

/**
 * log(Σ exp(x)) where the greatest x is 0. Its term, 1, stays out of the sum, which would round small ones away: a
 * confident prediction keeps a loss above zero.
 */
export function logSumOfShifted(b: GraphBuilder, shifted: Value, axis: number): Value {
  const isGreatest = castTo(b, b.equal(shifted, 0), shifted.dtype);
  const others = b.reduceSum(b.sub(b.exp(shifted), isGreatest), [axis]);
  const ties = b.sub(b.reduceSum(isGreatest, [axis]), 1);
  return b.append(new Log1pOp(), [b.add(others, ties)])[0];
}

export class LogSoftmaxOp extends AlongAxisOp {
  static readonly definition = alongAxis('LogSoftmax');

  override expand(b: GraphBuilder, { x }: Inputs<LogSoftmaxOp>): Value[] {
    const shifted = this.shifted(b, x);
    return [castTo(b, b.sub(shifted, logSumOfShifted(b, shifted, this.attrs.axis)), x.dtype)];
  }

  override getGradOps(): GradOp[] {
    return [new LogSoftmaxGradOp(this)];
  }
}

class LogSoftmaxGradOp extends FirstInputGradOp<LogSoftmaxOp> {
  override gradInputInfo() {
    return { dy: gradOut(0), y: forwardOut(0) };
  }

  override expand(b: GraphBuilder, { dy, y }: GradInputs<LogSoftmaxGradOp>): Value[] {
    return [b.sub(dy, b.mul(b.exp(y), b.reduceSum(dy, [this.attrs.axis])))];
  }
}

export class HardmaxOp extends AlongAxisOp {
  static readonly definition = define({ ...alongAxis('Hardmax'), noGradient: true });

  override expand(b: GraphBuilder, { x }: Inputs<HardmaxOp>): Value[] {
    const axis = normalizeAxis(this.attrs.axis, x.rank);
    const positions = b.unsqueeze(iota(b, dimOf(b, x, axis)), range(1, x.rank - axis));
    return [b.cast(b.equal(positions, b.argMax(x, { axis })), { to: x.dtype })];
  }
}
