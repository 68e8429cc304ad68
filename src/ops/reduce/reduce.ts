/** The four reductions that backends have kernels for, and the shape rule that all reductions share. */
import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { COMPUTABLE, DTYPES, type DType, integerRange, isBigInt, isFloat, NUMERIC } from '../../ir/dtype.js';
import type { Slots } from '../../ir/elements.js';
import { Op, type Value } from '../../ir/graph.js';
import { scalarFunction } from '../../ir/scalar-evaluate.js';
import { normalizeAxis, range, repeat, sizeOf } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { broadcastStrides, elementsOf, forEachOffset, tensorOf } from '../../ir/tensor-tools.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import {
  FirstInputGradOp,
  forwardIn,
  forwardInShape,
  forwardOut,
  type GradInputs,
  type GradOp,
  gradOut,
  optional,
} from '../core/grad-op.js';
import { entriesOf, knownList } from '../core/shape-tools.js';

export const reduceDefinition = <Type extends string>(
  type: Type,
  since: readonly number[],
  types: readonly DType[] = NUMERIC,
) =>
  define({
    type,
    since,
    inputs: ['x: T', 'axes?: int64'],
    outputs: ['y: T'],
    types: { T: types },
    attributes: { keepdims: attribute.flag(true), noop_with_empty_axes: attribute.flag(false) },
    byValue: ['axes'],
    movedToInput: { axes: type === 'ReduceSum' ? 13 : 18 },
  });

export interface ReduceInputs {
  readonly x: Value;
  readonly axes: Value | undefined;
}

export abstract class ReduceOp extends Op<ReturnType<typeof reduceDefinition>> {
  /** In rising order. Gives nothing if they are known only at run time. */
  reducedAxes({ x, axes }: ReduceInputs): number[] | undefined {
    const given = !axes || axes.maybeShape?.[0] === 0 ? [] : knownList(axes);
    if (given?.length === 0) return this.attrs.noopWithEmptyAxes ? [] : range(0, x.rank);
    return given && [...new Set(given.map((axis) => normalizeAxis(axis, x.rank)))].sort((a, b) => a - b);
  }

  override setup(inputs: ReduceInputs): ValueType[] {
    const { x, axes } = inputs;
    const { keepdims, noopWithEmptyAxes } = this.attrs;
    if (!axes && !keepdims && !noopWithEmptyAxes) return [tensorType(x.dtype, [])];
    const reduced = this.reducedAxes(inputs);
    if (!reduced)
      return [
        tensorType(x.dtype, repeat(null, Math.max(0, x.rank - (keepdims ? 0 : entriesOf(axes as Value).length)))),
      ];
    return [
      tensorType(
        x.dtype,
        x.shape.flatMap((dim, axis) => (reduced.includes(axis) ? (keepdims ? [1] : []) : [dim])),
      ),
    ];
  }

  /** Gives a result its reduced axes back, so that it broadcasts against the input. */
  keepingDims(b: GraphBuilder, y: Value, axes: Value | undefined): Value {
    return this.attrs.keepdims || !axes || axes.maybeShape?.[0] === 0 ? y : b.unsqueeze(y, axes);
  }
}

export type Combination = 'add' | 'mul' | 'min' | 'max';

/** The result of reducing no elements. */
export function neutralElement(combination: Combination, type: DType): number | bigint {
  const [least, greatest] = isFloat(type) ? [-Infinity, Infinity] : type === 'bool' ? [0, 1] : integerRange(type);
  const neutral = { add: 0, mul: 1, min: greatest, max: least }[combination];
  return isBigInt(type) ? BigInt(neutral) : Number(neutral);
}

/** A reduction that combines its elements two at a time. */
export abstract class FoldOp extends ReduceOp {
  abstract readonly combination: Combination;

  override evaluate({ x }: { x: Tensor }): Tensor[] {
    const axes = this.reducedAxes(this.nameInputs(this.inputs) as ReduceInputs) as number[];
    const kept = x.dims.map((dim, axis) => (axes.includes(axis) ? 1 : dim));
    const totals: Slots = new DTYPES[isFloat(x.type) ? 'float64' : x.type].array(sizeOf(kept));
    (totals as Float64Array).fill(neutralElement(this.combination, x.type) as number);
    const values = elementsOf(x);
    const combine = scalarFunction(this.combination, x.type);
    forEachOffset(x.dims, broadcastStrides(kept, kept.length), 0, (offset, i) => {
      totals[offset] = combine(totals[offset] as number, values[i] as number);
    });
    return [tensorOf(x.type, totals, this.outputs[0].dims)];
  }
}

export class ReduceSumOp extends FoldOp {
  static readonly definition = reduceDefinition('ReduceSum', [1, 11, 13]);
  readonly combination = 'add';

  override getGradOps(): GradOp[] {
    return [new ReduceSumGradOp(this)];
  }
}

class ReduceSumGradOp extends FirstInputGradOp<ReduceSumOp> {
  override gradInputInfo() {
    return { dy: gradOut(0), axes: optional(forwardIn(1)), shape: forwardInShape(0) };
  }

  override expand(b: GraphBuilder, { dy, axes, shape }: GradInputs<ReduceSumGradOp>): Value[] {
    return [b.expand(this.forward.keepingDims(b, dy, axes), shape)];
  }
}

export class ReduceProdOp extends FoldOp {
  static readonly definition = reduceDefinition('ReduceProd', [1, 11, 13, 18]);
  readonly combination = 'mul';

  override getGradOps(): GradOp[] {
    return [new ReduceProdGradOp(this)];
  }
}

class ReduceProdGradOp extends FirstInputGradOp<ReduceProdOp> {
  override gradInputInfo() {
    return { dy: gradOut(0), x: forwardIn(0), axes: optional(forwardIn(1)) };
  }

  /** The slope is the product of the others. Zeros are kept out of the division, and multiplied in afterwards. */
  override expand(b: GraphBuilder, { dy, x, axes }: GradInputs<ReduceProdGradOp>): Value[] {
    const options = { ...this.attrs, keepdims: true };
    const ofOthers = (terms: Value) => b.sub(b.reduceSum(terms, axes, options), terms);
    const isZero = b.equal(x, 0);
    const safe = b.where(isZero, 1, x);
    const otherZeros = ofOthers(b.cast(isZero, { to: x.dtype }));
    // A lone other zero enters as itself, not as a constant, so that the second derivative sees it.
    const zeroFactor = b.where(
      b.equal(otherZeros, 0),
      1,
      b.where(b.equal(otherZeros, 1), ofOthers(b.where(isZero, x, 0)), 0),
    );
    const slope = b.mul(b.div(b.reduceProd(safe, axes, options), safe), zeroFactor);
    return [b.mul(this.forward.keepingDims(b, dy, axes), slope)];
  }
}

abstract class ExtremeOp extends FoldOp {
  override getGradOps(): GradOp[] {
    return [new ExtremeGradOp(this)];
  }

  override lowestOpset(): number {
    return this.outputs[0].dtype === 'bool' ? 20 : 18;
  }
}

export class ReduceMaxOp extends ExtremeOp {
  static readonly definition = reduceDefinition('ReduceMax', [1, 11, 12, 13, 18, 20], COMPUTABLE);
  readonly combination = 'max';
}

export class ReduceMinOp extends ExtremeOp {
  static readonly definition = reduceDefinition('ReduceMin', [1, 11, 12, 13, 18, 20], COMPUTABLE);
  readonly combination = 'min';
}

class ExtremeGradOp extends FirstInputGradOp<ExtremeOp> {
  override gradInputInfo() {
    return { dy: gradOut(0), x: forwardIn(0), axes: optional(forwardIn(1)), y: forwardOut(0) };
  }

  /** Elements that tie share the gradient equally. */
  override expand(b: GraphBuilder, { dy, x, axes, y }: GradInputs<ExtremeGradOp>): Value[] {
    const wins = b.cast(b.equal(x, this.forward.keepingDims(b, y, axes)), { to: x.dtype });
    const ties = b.reduceSum(wins, axes, { ...this.attrs, keepdims: true });
    return [b.mul(wins, b.div(this.forward.keepingDims(b, dy, axes), ties))];
  }
}

export const FOLD_OPS = [ReduceSumOp, ReduceProdOp, ReduceMaxOp, ReduceMinOp] as const;
