/** Running sums and products along one axis. */

import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { computeType, DTYPES, INDEX, isFloat, NUMERIC } from '../../ir/dtype.js';
import type { Slots } from '../../ir/elements.js';
import { type Inputs, Op, type Tensors, type Value } from '../../ir/graph.js';
import { scalarFunction } from '../../ir/scalar-evaluate.js';
import { normalizeAxis } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { aroundAxis, elementsOf, listOf, tensorOf } from '../../ir/tensor-tools.js';
import type { ValueType } from '../../ir/value-type.js';
import { FirstInputGradOp, forwardIn, forwardOut, type GradInputs, type GradOp, gradOut } from '../core/grad-op.js';
import { castTo, knownNumber, requireList, widened } from '../core/shape-tools.js';
import { neutralElement } from './reduce.js';

const cumulative = <Type extends string>(type: Type, since: readonly number[]) =>
  define({
    type,
    since,
    inputs: ['x: T', 'axis: Tind'],
    outputs: ['y: T'],
    types: { T: NUMERIC, Tind: INDEX },
    attributes: { exclusive: attribute.flag(false), reverse: attribute.flag(false) },
    byValue: ['axis'],
  });

abstract class CumulativeOp extends Op<ReturnType<typeof cumulative>> {
  protected abstract readonly combination: 'add' | 'mul';

  override setup({ x, axis }: Inputs<CumulativeOp>): ValueType[] {
    normalizeAxis(knownNumber(axis) ?? 0, x.rank);
    return [x.type];
  }

  override evaluate({ x, axis }: Tensors<CumulativeOp>): Tensor[] {
    const { exclusive, reverse } = this.attrs;
    const [outer, length, inner] = aroundAxis(x.dims, normalizeAxis(listOf(axis)[0], x.dims.length));
    const values = elementsOf(x);
    const combine = scalarFunction(this.combination, x.type);
    const totals: Slots = new DTYPES[isFloat(x.type) ? 'float64' : x.type].array(x.size);
    for (let line = 0; length > 0 && line < outer * inner; line++) {
      const start = Math.floor(line / inner) * length * inner + (line % inner);
      let total = neutralElement(this.combination, x.type) as number;
      for (let i = 0; i < length; i++) {
        const at = start + (reverse ? length - 1 - i : i) * inner;
        const next = combine(total, values[at] as number) as number;
        totals[at] = exclusive ? total : next;
        total = next;
      }
    }
    return [tensorOf(x.type, totals, x.dims)];
  }

  /** Each round doubles how far back an element has looked. The number of rounds needs a static length. */
  override expand(b: GraphBuilder, { x, axis: given }: Inputs<CumulativeOp>): Value[] {
    const axis = normalizeAxis(requireList(given)[0], x.rank);
    const length = x.dims[axis];
    const neutral = b.constant(neutralElement(this.combination, x.dtype), computeType(x.dtype));
    const shifted = (from: Value, distance: number) => {
      const filler = b.expand(neutral, x.dims.with(axis, distance));
      const parts = this.attrs.reverse
        ? [b.slice(from, [distance], [length], [axis]), filler]
        : [filler, b.slice(from, [0], [length - distance], [axis])];
      return b.concat(parts, { axis });
    };
    let totals = this.attrs.exclusive && length > 0 ? shifted(widened(b, x), 1) : widened(b, x);
    for (let distance = 1; distance < length; distance *= 2)
      totals = b[this.combination](totals, shifted(totals, distance));
    return [castTo(b, totals, x.dtype)];
  }
}

export class CumSumOp extends CumulativeOp {
  static readonly definition = cumulative('CumSum', [11, 14]);
  protected readonly combination = 'add';

  override getGradOps(): GradOp[] {
    return [new CumSumGradOp(this)];
  }
}

class CumSumGradOp extends FirstInputGradOp<CumSumOp> {
  override gradInputInfo() {
    return { dy: gradOut(0), axis: forwardIn(1) };
  }

  override expand(b: GraphBuilder, { dy, axis }: GradInputs<CumSumGradOp>): Value[] {
    return [b.cumSum(dy, axis, { ...this.attrs, reverse: !this.attrs.reverse })];
  }
}

export class CumProdOp extends CumulativeOp {
  static readonly definition = cumulative('CumProd', [26]);
  protected readonly combination = 'mul';

  override getGradOps(): GradOp[] {
    return [new CumProdGradOp(this)];
  }
}

class CumProdGradOp extends FirstInputGradOp<CumProdOp> {
  override gradInputInfo() {
    return { dy: gradOut(0), x: forwardIn(0), axis: forwardIn(1), y: forwardOut(0) };
  }

  /** A zero cannot be divided out. Its slope comes from the products in which it is the only zero. */
  override expand(b: GraphBuilder, { dy, x, axis, y }: GradInputs<CumProdGradOp>): Value[] {
    const backward = (terms: Value) =>
      b.cumSum(b.mul(dy, terms), axis, { ...this.attrs, reverse: !this.attrs.reverse });
    const isZero = b.equal(x, 0);
    const safe = b.where(isZero, 1, x);
    const hasOneZero = b.equal(b.cumSum(castTo(b, isZero, 'int32'), axis, this.attrs), 1);
    const atZeros = backward(b.where(hasOneZero, b.cumProd(safe, axis, this.attrs), 0));
    return [b.where(isZero, atZeros, b.div(backward(y), safe))];
  }
}
