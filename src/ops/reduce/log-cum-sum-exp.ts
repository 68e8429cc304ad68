import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { FLOAT } from '../../ir/dtype.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { normalizeAxis } from '../../ir/shape.js';
import type { ValueType } from '../../ir/value-type.js';
import { castTo, joinSizes, reshapeTo, shapeOf, widened } from '../core/shape-tools.js';
import { Expm1Op, Log1pOp } from '../elementwise/math.js';

/** log(exp(x) + exp(y)). The shift counts as a constant, so that ties have no kink. */
function logAddExp(b: GraphBuilder, x: Value, y: Value): Value {
  const isFirstGreater = b.greater(x, y);
  const greater = b.where(isFirstGreater, x, y);
  const lesser = b.where(isFirstGreater, y, x);
  const shift = b.stopGradient(b.where(b.less(b.abs(greater), Infinity), greater, 0));
  const [excess] = b.append(new Expm1Op(), [b.sub(greater, shift)]);
  return b.add(shift, b.append(new Log1pOp(), [b.add(excess, b.exp(b.sub(lesser, shift)))])[0]);
}

export class LogCumSumExpOp extends Op<typeof LogCumSumExpOp.definition> {
  static readonly definition = define({
    type: 'LogCumSumExp',
    since: [29],
    inputs: ['x: T'],
    outputs: ['y: T'],
    types: { T: FLOAT },
    attributes: { axis: attribute.int(0) },
  });

  override setup({ x }: Inputs<LogCumSumExpOp>): ValueType[] {
    normalizeAxis(this.attrs.axis, x.rank);
    return [x.type];
  }

  /** No one shift suits all prefixes, so this cannot be a CumSum. */
  override expand(b: GraphBuilder, { x }: Inputs<LogCumSumExpOp>): Value[] {
    const axis = normalizeAxis(this.attrs.axis, x.rank);
    const wide = widened(b, x);
    const across = joinSizes(b, [shapeOf(b, x, 0, axis), shapeOf(b, x, axis + 1)]);
    const first = b.expand(b.constant(-Infinity, wide.dtype), across);
    const { outputs } = b.scan({ inputs: [wide], carried: [first], axis }, (step, [before], [term]) => {
      const total = logAddExp(step, before, term);
      return { carried: [total], outputs: [total] };
    });
    return [castTo(b, reshapeTo(b, outputs[0], [shapeOf(b, x)]), x.dtype)];
  }
}
