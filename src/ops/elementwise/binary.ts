/** Arithmetic, comparisons and logic on two broadcast tensors. */
import { type AttributeSpecs, attribute, REQUIRED } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import type { Attributes, OpDefinition } from '../../ir/definition.js';
import { COMPUTABLE, DTYPES, type DType, INTEGER, isFloat, NUMERIC, SIGNED } from '../../ir/dtype.js';
import type { Value } from '../../ir/graph.js';
import type { Scalar } from '../../ir/scalar.js';
import { range } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { broadcastTo, tensorOf } from '../../ir/tensor-tools.js';
import { type FileNode, withoutAttributes } from '../core/upgrade.js';
import { type ElementWiseClass, ElementWiseOp } from './template.js';

/** Before opset 7, `axis` said where the second input's axes start among the first's. */
export function upgradeBroadcast(b: GraphBuilder, node: FileNode): FileNode {
  if (node.opset >= 7) return node;
  const { axis, broadcast } = node.attributes;
  const [left, right] = node.inputs;
  const current = withoutAttributes(node, 'axis', 'broadcast');
  if (!broadcast || typeof axis !== 'number' || !left || !right) return current;
  const trailing = range(right.rank, left.rank - Math.max(0, axis < 0 ? axis + left.rank : axis));
  return { ...current, inputs: [left, trailing.length > 0 ? b.unsqueeze(right, trailing) : right] };
}

export interface BinaryDefinition<Type extends string, Specs extends AttributeSpecs> extends OpDefinition {
  readonly type: Type;
  readonly inputs: readonly ['a: T', 'b: T'];
  readonly outputs: readonly ['c: T'] | readonly ['c: bool'];
  readonly attributes: Specs;
}

function binary<Type extends string, Specs extends AttributeSpecs = Record<never, never>>(
  type: Type,
  since: readonly number[],
  types: readonly DType[],
  attributes = {} as Specs,
): BinaryDefinition<Type, Specs> {
  return { type, since, inputs: ['a: T', 'b: T'], outputs: ['c: T'], types: { T: types }, attributes };
}

const comparison = <Type extends string>(type: Type, since: readonly number[], types = NUMERIC) =>
  ({ ...binary(type, since, types), outputs: ['c: bool'] }) as const;

type BinaryPoint = Readonly<Record<'a' | 'b' | 'y' | 'dy', Scalar>>;

function binaryOp<D extends OpDefinition>(
  definition: D,
  formula: (a: Scalar, b: Scalar, attributes: Attributes<D>) => Scalar,
  derivatives?: (point: BinaryPoint) => [Scalar, Scalar],
): ElementWiseClass<D> {
  return class extends ElementWiseOp<D> {
    static readonly definition = derivatives ? definition : { ...definition, noGradient: true };
    static readonly upgrade = upgradeBroadcast;

    override scalar([a, b]: readonly Scalar[]): Scalar {
      return formula(a, b, this.attrs);
    }

    protected override derivatives([a, b]: readonly Scalar[], y: Scalar, dy: Scalar): Scalar[] {
      return derivatives?.({ a, b, y, dy }) ?? [];
    }
  };
}

export class EqualOp extends binaryOp(comparison('Equal', [1, 7, 11, 13, 19], [...COMPUTABLE, 'string']), (a, b) =>
  a.equal(b),
) {
  override evaluate(inputs: Record<'a' | 'b', Tensor>): Tensor[] {
    if (inputs.a.type !== 'string') return super.evaluate(inputs);
    const { dims } = this.outputs[0];
    const a = broadcastTo(inputs.a, dims).data as string[];
    const b = broadcastTo(inputs.b, dims).data as string[];
    return [
      tensorOf(
        'bool',
        a.map((text, i) => text === b[i]),
        dims,
      ),
    ];
  }

  override lowestOpset(): number {
    return (this.inputs[0] as Value).dtype === 'string' ? 19 : 1;
  }
}

/** The remainder with the divisor's sign. */
function floorMod(a: Scalar, b: Scalar): Scalar {
  const rest = a.binary('rem', b);
  const signsDiffer = rest.less(0).binary('xor', b.less(0));
  // A float's zero has a sign too.
  const zero = isFloat(a.type) ? b.less(0).select(b.like(-0), 0) : rest;
  return rest.equal(0).select(zero, signsDiffer.select(rest.add(b), rest));
}

class ModOp extends binaryOp(
  binary('Mod', [10, 13, 28], NUMERIC, { fmod: attribute.flag(false) }),
  (a, b, { fmod }) => (fmod ? a.binary('rem', b) : floorMod(a, b)),
  ({ a, b, y, dy }) => [dy, dy.mul(y.sub(a).div(b).unary('round'))],
) {
  override lowestOpset(): number {
    return !this.attrs.fmod && isFloat(this.outputs[0].dtype) ? 28 : 10;
  }
}

/** A signed number that is shifted right by its width or more, or by less than 0, is left with its sign alone. */
function shiftRight(a: Scalar, distance: Scalar): Scalar {
  if (!SIGNED.includes(a.type)) return a.binary('shiftRight', distance);
  const last = DTYPES[a.type].bits - 1;
  return a.binary('shiftRight', distance.less(0).select(last, distance.min(last)));
}

class BitShiftOp extends binaryOp(
  binary('BitShift', [11, 28], INTEGER, { direction: attribute.oneOf('LEFT', 'RIGHT')(REQUIRED) }),
  (a, b, { direction }) => (direction === 'LEFT' ? a.binary('shiftLeft', b) : shiftRight(a, b)),
) {
  override lowestOpset(): number {
    return SIGNED.includes(this.outputs[0].dtype) ? 28 : 11;
  }
}

const ARITHMETIC = [1, 6, 7, 13, 14];

export const BINARY_OPS = [
  binaryOp(
    binary('Add', ARITHMETIC, NUMERIC),
    (a, b) => a.add(b),
    ({ dy }) => [dy, dy],
  ),
  binaryOp(
    binary('Sub', ARITHMETIC, NUMERIC),
    (a, b) => a.sub(b),
    ({ dy }) => [dy, dy.neg()],
  ),
  binaryOp(
    binary('Mul', ARITHMETIC, NUMERIC),
    (a, b) => a.mul(b),
    ({ a, b, dy }) => [dy.mul(b), dy.mul(a)],
  ),
  binaryOp(
    binary('Div', ARITHMETIC, NUMERIC),
    (a, b) => a.div(b),
    ({ b, y, dy }) => [dy.div(b), dy.mul(y).div(b).neg()],
  ),
  ModOp,
  EqualOp,
  binaryOp(comparison('Less', [1, 7, 9, 13]), (a, b) => a.less(b)),
  binaryOp(comparison('Greater', [1, 7, 9, 13]), (a, b) => a.greater(b)),
  binaryOp(comparison('LessOrEqual', [12, 16]), (a, b) => a.lessOrEqual(b)),
  binaryOp(comparison('GreaterOrEqual', [12, 16]), (a, b) => a.greaterOrEqual(b)),
  binaryOp(binary('And', [1, 7], ['bool']), (a, b) => a.and(b)),
  binaryOp(binary('Or', [1, 7], ['bool']), (a, b) => a.or(b)),
  binaryOp(binary('Xor', [1, 7], ['bool']), (a, b) => a.binary('xor', b)),
  binaryOp(binary('BitwiseAnd', [18], INTEGER), (a, b) => a.and(b)),
  binaryOp(binary('BitwiseOr', [18], INTEGER), (a, b) => a.or(b)),
  binaryOp(binary('BitwiseXor', [18], INTEGER), (a, b) => a.binary('xor', b)),
  BitShiftOp,
] as const;
