/** Reductions that are a sum with something before or after it. */
import type { GraphBuilder } from '../../ir/builder.js';
import { isFloat } from '../../ir/dtype.js';
import type { OpClass, Value } from '../../ir/graph.js';
import { isStatic, sizeOf } from '../../ir/shape.js';
import { castTo, int64s, widened } from '../core/shape-tools.js';
import { type ReduceInputs, ReduceOp, reduceDefinition } from './reduce.js';

interface Reduction {
  readonly b: GraphBuilder;
  /** The input, in float32 if it is a 16-bit float. */
  readonly x: Value;
  readonly op: ReduceOp;
  readonly axes: Value | undefined;
  sum(terms: Value): Value;
}

function derivedOp<Type extends string>(
  type: Type,
  formula: (reduction: Reduction) => Value,
  since: readonly number[] = [1, 11, 13, 18],
): OpClass<ReturnType<typeof reduceDefinition<Type>>> {
  return class extends ReduceOp {
    static readonly definition = reduceDefinition(type, since);

    override expand(b: GraphBuilder, inputs: ReduceInputs): Value[] {
      const { x, axes } = inputs;
      const sum = (terms: Value) => b.reduceSum(terms, axes, this.attrs);
      return [castTo(b, formula({ b, x: widened(b, x), op: this, axes, sum }), x.dtype)];
    }
  };
}

/** Roots and logarithms of integers are taken in float64, and truncated. */
const real = (b: GraphBuilder, x: Value): Value => (isFloat(x.dtype) ? x : castTo(b, x, 'float64'));

const LOGARITHMS = [1, 11, 13, 18, 28];

// The builder's type derives from this list, so formulas that use the builder must state what they return.
export const DERIVED_REDUCE_OPS = [
  derivedOp('ReduceMean', ({ b, x, op, axes, sum }): Value => {
    const total = sum(x);
    const reduced = x.maybeShape && op.reducedAxes({ x, axes })?.map((axis) => x.shape[axis]);
    if (isStatic(reduced)) return b.div(total, castTo(b, int64s(b, sizeOf(reduced)), x.dtype));
    return b.div(total, castTo(b, b.div(b.size(x), b.max([b.size(total), 1])), x.dtype));
  }),
  derivedOp('ReduceL1', ({ b, x, sum }): Value => sum(b.abs(x))),
  derivedOp('ReduceSumSquare', ({ b, x, sum }): Value => sum(b.mul(x, x))),
  derivedOp('ReduceL2', ({ b, x, sum }): Value => {
    const squares = real(b, sum(b.mul(x, x)));
    // Keeping zero from the root gives the norm a slope of 0 there, not NaN.
    const isZero = b.equal(squares, 0);
    return b.where(isZero, 0, b.sqrt(b.where(isZero, 1, squares)));
  }),
  derivedOp('ReduceLogSum', ({ b, x, sum }): Value => b.log(real(b, sum(x))), LOGARITHMS),
  derivedOp(
    'ReduceLogSumExp',
    ({ b, x, op, axes, sum }): Value => {
      const terms = real(b, x);
      const greatest = b.stopGradient(b.reduceMax(terms, axes, op.attrs));
      const shift = b.where(b.less(b.abs(greatest), Infinity), greatest, 0);
      return b.add(b.log(sum(b.exp(b.sub(terms, op.keepingDims(b, shift, axes))))), shift);
    },
    LOGARITHMS,
  ),
] as const;
