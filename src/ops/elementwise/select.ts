/** Ops that pick, for each element, one of several values, and the tests that they pick by. */
import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { ANY, COMPUTABLE, DTYPES, NUMERIC } from '../../ir/dtype.js';
import type { Tensors } from '../../ir/graph.js';
import type { Scalar } from '../../ir/scalar.js';
import type { Tensor } from '../../ir/tensor.js';
import { broadcastTo, fillSlots, slotsOf } from '../../ir/tensor-tools.js';
import type { FileNode } from '../core/upgrade.js';
import { ElementWiseOp, unaryOp } from './template.js';

export class WhereOp extends ElementWiseOp<typeof WhereOp.definition> {
  static readonly definition = define({
    type: 'Where',
    since: [9, 16],
    inputs: ['condition: bool', 'x: T', 'y: T'],
    outputs: ['output: T'],
    types: { T: [...COMPUTABLE, 'string'] },
  });

  override scalar([condition, x, y]: readonly Scalar[]): Scalar {
    return condition.select(x, y);
  }

  /** It only moves elements, and so also serves strings. */
  override evaluate(inputs: Tensors<WhereOp>): Tensor[] {
    const { dtype, dims } = this.outputs[0];
    const condition = slotsOf(broadcastTo(inputs.condition, dims));
    const x = slotsOf(broadcastTo(inputs.x, dims));
    const y = slotsOf(broadcastTo(inputs.y, dims));
    const picked = fillSlots(dtype, dims, (slots) => {
      for (let i = 0; i < slots.length; i++) slots[i] = condition[i] ? x[i] : y[i];
    });
    return [picked];
  }

  protected override derivatives([condition]: readonly Scalar[], _y: Scalar, dy: Scalar): (Scalar | undefined)[] {
    return [undefined, condition.select(dy, 0), condition.select(0, dy)];
  }
}

const GREATEST_FLOAT32 = 3.4028234663852886e38;

export class ClipOp extends ElementWiseOp<typeof ClipOp.definition> {
  static readonly definition = define({
    type: 'Clip',
    since: [1, 6, 11, 12, 13],
    inputs: ['x: T', 'min?: T', 'max?: T'],
    outputs: ['y: T'],
    types: { T: NUMERIC },
    movedToInput: { min: 11, max: 11 },
  });

  /** As attributes, the bounds had defaults, and so an infinity was clipped. */
  static upgrade(_b: GraphBuilder, node: FileNode): FileNode {
    if (node.opset < 6 || node.opset >= 11) return node;
    return { ...node, attributes: { min: -GREATEST_FLOAT32, max: GREATEST_FLOAT32, ...node.attributes } };
  }

  override scalar([x, min, max]: readonly [Scalar, Scalar?, Scalar?]): Scalar {
    const raised = min ? x.less(min).select(min, x) : x;
    return max ? raised.greater(max).select(max, raised) : raised;
  }

  /** An input exactly on a bound keeps its gradient. */
  protected override derivatives([x, min, max]: readonly [Scalar, Scalar?, Scalar?], _y: Scalar, dy: Scalar) {
    const isAbove = max && this.scalar([x, min]).greater(max);
    const rest = isAbove ? isAbove.select(0, dy) : dy;
    return [min ? x.less(min).select(0, rest) : rest, min && x.less(min).select(rest, 0), isAbove?.select(dy, 0)];
  }
}

const test = {
  inputs: ['x: T'],
  outputs: ['y: bool'],
  types: { T: ANY.filter((type) => DTYPES[type].kind === 'float') },
} as const;

export const SELECT_OPS = [
  WhereOp,
  ClipOp,
  unaryOp(define({ type: 'IsNaN', since: [9, 13, 20], ...test }), (x) => x.equal(x).not(), 'flat'),
  class IsInfOp extends unaryOp(
    define({
      type: 'IsInf',
      since: [10, 20],
      ...test,
      attributes: { detect_negative: attribute.flag(true), detect_positive: attribute.flag(true) },
    }),
    // Nothing equals NaN, which switches a side off.
    (x, { detectNegative, detectPositive }) =>
      x.equal(detectNegative ? -Infinity : Number.NaN).or(x.equal(detectPositive ? Infinity : Number.NaN)),
    'flat',
  ) {
    override lowestOpset(): number {
      return DTYPES[this.inputs[0]?.dtype ?? 'float32'].bits < 32 ? 20 : 10;
    }
  },
] as const;
