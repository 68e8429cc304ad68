/** Pools that are a reduction, or an average with something before and after it. */
import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { FLOAT } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { imageShape } from '../conv/geometry.js';
import { spatialAxes, spatialSizes } from '../conv/margins.js';
import { FirstInputGradOp, forwardIn, forwardOut, type GradInputs, type GradOp, gradOut } from '../core/grad-op.js';
import { castTo, iota, reshapeTo, shapeOf, widened } from '../core/shape-tools.js';
import { divisorsFor } from './average.js';
import { lowestPoolOpset, POOL_ATTRIBUTES, poolGeometry } from './window.js';

const PORTS = { inputs: ['x: T'], outputs: ['y: T'], types: { T: FLOAT } } as const;
const EACH_AXIS = { noopWithEmptyAxes: true };

/** The p-norm of whatever `sum` adds up. Its slope at zero is zero. */
export function normOf(b: GraphBuilder, x: Value, p: number, sum: (terms: Value) => Value): Value {
  if (!(p > 0)) fail('INVALID_ATTRIBUTE', `"p" must be above 0, not ${p}.`);
  if (p === 1) return sum(b.abs(x));
  const power = (base: Value, exponent: number) => b.pow(base, b.constant(exponent, x.dtype));
  const total = sum(p === 2 ? b.mul(x, x) : power(b.abs(x), p));
  const isZero = b.equal(total, 0);
  const safe = b.where(isZero, 1, total);
  return b.where(isZero, 0, p === 2 ? b.sqrt(safe) : power(safe, 1 / p));
}

export class LpPoolOp extends Op<typeof LpPoolOp.definition> {
  static readonly definition = define({
    type: 'LpPool',
    since: [1, 2, 11, 18, 22],
    ...PORTS,
    attributes: { ...POOL_ATTRIBUTES, p: attribute.int(2) },
  });

  override lowestOpset(): number {
    return lowestPoolOpset(this.attrs, this.inputs[0] as Value);
  }

  override expand(b: GraphBuilder, { x }: Inputs<LpPoolOp>): Value[] {
    const { p, dilations, ...rest } = this.attrs;
    const geometry = poolGeometry(this.attrs, x);
    // AveragePool needs a newer opset for dilations, even for those of 1.
    const window = {
      ...rest,
      countIncludePad: false,
      dilations: dilations?.some((d) => d > 1) ? dilations : undefined,
    };
    const norm = normOf(b, widened(b, x), p, (terms) => {
      const means = b.averagePool(terms, window);
      return b.mul(means, divisorsFor(b, window, geometry, spatialSizes(b, x, geometry), means));
    });
    return [castTo(b, norm, x.dtype)];
  }
}

export class GlobalLpPoolOp extends Op<typeof GlobalLpPoolOp.definition> {
  static readonly definition = define({
    type: 'GlobalLpPool',
    since: [1, 2, 22],
    ...PORTS,
    attributes: { p: attribute.int(2) },
  });

  override expand(b: GraphBuilder, { x }: Inputs<GlobalLpPoolOp>): Value[] {
    const norm = normOf(b, widened(b, x), this.attrs.p, (terms) => b.reduceSum(terms, spatialAxes(x.rank), EACH_AXIS));
    return [castTo(b, norm, x.dtype)];
  }
}

export class GlobalAveragePoolOp extends Op<typeof GlobalAveragePoolOp.definition> {
  static readonly definition = define({ type: 'GlobalAveragePool', since: [1, 22], ...PORTS });

  override expand(b: GraphBuilder, { x }: Inputs<GlobalAveragePoolOp>): Value[] {
    return [b.reduceMean(x, spatialAxes(x.rank), EACH_AXIS)];
  }
}

export class GlobalMaxPoolOp extends Op<typeof GlobalMaxPoolOp.definition> {
  static readonly definition = define({ type: 'GlobalMaxPool', since: [1, 22], ...PORTS });

  override expand(b: GraphBuilder, { x }: Inputs<GlobalMaxPoolOp>): Value[] {
    return [b.reduceMax(x, spatialAxes(imageShape(x, x.rank - 2).length))];
  }

  override getGradOps(): GradOp[] {
    return [new GlobalMaxPoolGradOp(this)];
  }
}

/** As in any pool, the first maximum wins. ReduceMax would share the gradient among ties. */
class GlobalMaxPoolGradOp extends FirstInputGradOp<GlobalMaxPoolOp> {
  override gradInputInfo() {
    return { dy: gradOut(0), x: forwardIn(0), y: forwardOut(0) };
  }

  override expand(b: GraphBuilder, { dy, x, y }: GradInputs<GlobalMaxPoolGradOp>): Value[] {
    const size = b.reduceProd(shapeOf(b, x, 2));
    const positions = reshapeTo(b, iota(b, size), [shapeOf(b, x, 2)]);
    // ArgMax would refuse an empty image.
    const candidates = b.where(b.or(b.equal(x, y), b.isNaN(x)), positions, size);
    const winners = b.reduceMin(candidates, spatialAxes(x.rank));
    return [b.where(b.equal(positions, winners), dy, 0)];
  }
}
