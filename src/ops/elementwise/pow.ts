import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { FLOAT, INDEX, isFloat, NUMERIC } from '../../ir/dtype.js';
import type { Inputs, Value } from '../../ir/graph.js';
import type { Scalar } from '../../ir/scalar.js';
import { forwardIn, forwardOut, type GradInputs, GradOp, gradOut } from '../core/grad-op.js';
import { castTo, knownNumber } from '../core/shape-tools.js';
import { upgradeBroadcast } from './binary.js';
import { ElementWiseOp } from './template.js';

export class PowOp extends ElementWiseOp<typeof PowOp.definition> {
  static readonly definition = define({
    type: 'Pow',
    since: [1, 7, 12, 13, 15],
    inputs: ['x: T', 'exponent: T1'],
    outputs: ['y: T'],
    types: { T: [...FLOAT, ...INDEX], T1: NUMERIC },
  });
  static readonly upgrade = upgradeBroadcast;

  override scalar([x, exponent]: readonly Scalar[]): Scalar {
    if (x.type === exponent.type) return x.binary('pow', exponent);
    // A narrow base must not round the exponent, nor an integer base cut off its fraction.
    const wide = isFloat(x.type)
      ? x.type === 'float64'
        ? x.type
        : 'float32'
      : isFloat(exponent.type)
        ? 'float64'
        : x.type;
    return x.cast(wide).binary('pow', exponent.cast(wide)).cast(x.type);
  }

  /** Exporters write squares and cubes as powers, and a product is many times faster. */
  override specialize(b: GraphBuilder, { x, exponent }: Inputs<PowOp>): Value[] | undefined {
    const power = exponent.known?.size === 1 && exponent.rank <= x.rank ? knownNumber(exponent) : undefined;
    if (power === 1) return [x];
    if (power === 2) return [b.mul(x, x)];
    if (power === 3) return [b.mul(b.mul(x, x), x)];
    return undefined;
  }

  override getGradOps(): GradOp[] {
    return [new PowGradOp(this)];
  }
}

class PowGradOp extends GradOp<PowOp> {
  override readonly broadcasts = true;

  override gradInputInfo() {
    return { dy: gradOut(0), x: forwardIn(0), exponent: forwardIn(1), y: forwardOut(0) };
  }

  override gradOutToNonGradIn(): number[] {
    return [0, 1];
  }

  override expand(b: GraphBuilder, { dy, x, exponent, y }: GradInputs<PowGradOp>): Value[] {
    const power = castTo(b, exponent, x.dtype);
    // At a base of zero, both formulas would be zero times infinity. Their limits are taken before that can arise.
    const lowered = b.where(b.equal(power, 0), 1, b.sub(power, 1));
    const logarithm = b.log(b.where(b.and(b.equal(x, 0), b.greaterOrEqual(power, 0)), 1, x));
    return [b.mul(dy, b.mul(power, b.pow(x, lowered))), castTo(b, b.mul(dy, b.mul(y, logarithm)), exponent.dtype)];
  }
}
