/**
 * Exact sums of products of bytes, from float32 products, for what has no integer kernel. Those are exact while no partial sum passes 2²⁴, so
 * a longer sum is cut into parts, which are added as int32.
 */

import type { GraphBuilder } from '../../ir/builder.js';
import type { Value } from '../../ir/graph.js';
import { type Dim, range } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { aroundAxis, numbersOf } from '../../ir/tensor-tools.js';
import type { ValueType } from '../../ir/value-type.js';
import { castTo, knownList } from '../core/shape-tools.js';
import { SplitOp } from '../shape/split.js';
import { asFloat } from './linear.js';

/** A byte less its zero point is at most this far from zero. */
const GREATEST_FACTOR = 255;
/** How great the magnitudes of one output's weights may be, taken together. */
const EXACT_WEIGHT = 2 ** 24 / GREATEST_FACTOR;
/** How many terms are exact whatever the weights. */
const EXACT_TERMS = 256;
/** Past this many parts, one slow product in float64 is the smaller graph. */
const MOST_PARTS = 256;

/** A later plan need not read all weights again. */
const answers = new WeakMap<Tensor, { readonly question: string; readonly fits: boolean }>();

/** Whether known weights are small enough for one float32 product. Each position along `axis` feeds one output. */
export function fitsOneProduct(weights: Value, zeroPoint: Value | undefined, axis: number): boolean {
  const offsets = zeroPoint ? knownList(zeroPoint) : [0];
  if (!weights.known || !offsets) return false;
  const [outer, length, inner] = aroundAxis(weights.dims, axis);
  if (offsets.length !== 1 && offsets.length !== length) return false;
  const question = `${axis} ${offsets}`;
  const answer = answers.get(weights.known);
  if (answer?.question === question) return answer.fits;
  const values = numbersOf(weights.known);
  const sums = new Float64Array(length);
  for (let block = 0, next = 0; block < outer; block++) {
    for (let output = 0; output < length; output++) {
      const offset = offsets[output % offsets.length];
      for (let i = 0; i < inner; i++) sums[output] += Math.abs(values[next++] - offset);
    }
  }
  const fits = sums.every((sum) => sum <= EXACT_WEIGHT);
  answers.set(weights.known, { question, fits });
  return fits;
}

/** The type of a float op's result, as that of its integer form. */
export const asSums = (type: ValueType): ValueType => ({ ...type, dtype: 'int32' }) as ValueType;

export interface IntegerProduct {
  /** Both operands as float32, less their zero points. */
  readonly operands: readonly [Value, Value];
  /** The length of the axis that is summed over, and how many terms each of its positions adds. */
  readonly depth: Dim;
  readonly termsEach: Dim;
  /** Cuts an operand along that axis. */
  cut(operand: Value, side: number, sizes: readonly number[]): readonly Value[];
  multiply(left: Value, right: Value): Value;
}

export function sumExactly(b: GraphBuilder, product: IntegerProduct, isSmall: boolean): Value {
  const { operands, depth, termsEach } = product;
  const asInt32 = ([left, right]: readonly Value[]) => b.cast(product.multiply(left, right), { to: 'int32' });
  const step = typeof termsEach === 'number' ? Math.floor(EXACT_TERMS / termsEach) : 0;
  if (isSmall || (typeof depth === 'number' && depth <= step)) return asInt32(operands);
  if (typeof depth !== 'number' || depth > step * MOST_PARTS)
    return asInt32(operands.map((x) => castTo(b, x, 'float64')));
  const sizes = range(0, Math.ceil(depth / step)).map((part) => Math.min(step, depth - part * step));
  const [lefts, rights] = operands.map((operand, side) => product.cut(operand, side, sizes));
  return lefts.map((left, part) => asInt32([left, rights[part]])).reduce((sum, part) => b.add(sum, part));
}

export const splitInto = (b: GraphBuilder, x: Value, axis: number, sizes: readonly number[]): readonly Value[] =>
  b.append(new SplitOp({ axis }), [x, sizes], sizes.length);

/** Rounds a sum of products, which `factor` brings to the scale of the result. */
export const requantize = (b: GraphBuilder, sums: Value, factor: Value, zeroPoint: Value | undefined): Value =>
  b.quantizeLinear(b.mul(asFloat(b, sums), asFloat(b, factor)), 1, zeroPoint);
