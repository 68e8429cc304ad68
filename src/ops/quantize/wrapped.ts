/** onnxruntime's quantized forms of other ops: each dequantizes, runs the float op, and quantizes again. */

import { type AttributeSpecs, attribute, REQUIRED } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { type Attributes, define, type OpDefinition } from '../../ir/definition.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { inversePermutation, range } from '../../ir/shape.js';
import { zeros } from '../../ir/tensor-tools.js';
import { appendCurrentForm, appendFileNode, type FileNode, type RegisteredOp } from '../core/upgrade.js';
import { AveragePoolOp } from '../pool/average.js';
import { SoftmaxOp } from '../reduce/softmax.js';
import { MICROSOFT } from './domain.js';
import { BYTES, DequantizeLinearOp, QuantizeLinearOp } from './linear.js';

type Triple = readonly (Value | undefined)[];

const dequantized = (b: GraphBuilder, [x, scale, zeroPoint]: Triple): Value =>
  b.dequantizeLinear(x as Value, scale as Value, zeroPoint);

/** Without a zero point, the result has the type of the input. */
const quantized = (b: GraphBuilder, y: Value, [like, scale, zeroPoint]: Triple): Value =>
  b.quantizeLinear(y, scale as Value, zeroPoint ?? zeros((like as Value).dtype, []));

const portsOf = (name: string) => [`${name}: T`, `${name}Scale: float32`, `${name}Zero?: T`];
const RESULT_PORTS = ['scale: float32', 'zeroPoint?: T'];

/** An op on the triples of some quantized operands, which `leading` plain inputs may come before. */
function wrappedOp<const Specs extends AttributeSpecs>(
  type: string,
  { leading = [], operands = ['x'], attributes }: { leading?: string[]; operands?: string[]; attributes: Specs },
  compute: (b: GraphBuilder, inputs: Value[], attributes: Attributes<OpDefinition & { attributes: Specs }>) => Value,
): RegisteredOp {
  const inputs = [...leading, ...operands.flatMap(portsOf), ...RESULT_PORTS];
  return class extends Op {
    static readonly definition = { ...MICROSOFT, type, inputs, outputs: ['y: T'], types: { T: BYTES }, attributes };

    override expand(b: GraphBuilder, named: Record<string, Value | undefined>): Value[] {
      const given = Object.values(named);
      const floats = operands.map((_, i) => dequantized(b, given.slice(leading.length + 3 * i)));
      const y = compute(b, [...(given.slice(0, leading.length) as Value[]), ...floats], this.attrs as never);
      return [quantized(b, y, [given[leading.length], ...given.slice(-2)])];
    }
  };
}

const LAYOUT = { channels_last: attribute.flag(false) };

function withChannelsFirst(b: GraphBuilder, x: Value, areLast: boolean, compute: (image: Value) => Value): Value {
  if (!areLast) return compute(x);
  const perm = [0, x.rank - 1, ...range(1, x.rank - 1)];
  return b.transpose(compute(b.transpose(x, { perm })), { perm: inversePermutation(perm) });
}

class QLinearConcatOp extends Op<typeof QLinearConcatOp.definition> {
  static readonly definition = define({
    ...MICROSOFT,
    type: 'QLinearConcat',
    inputs: ['scale: float32', 'zeroPoint: T', '...triples: any'],
    outputs: ['y: T'],
    types: { T: BYTES },
    attributes: { axis: attribute.int(REQUIRED) },
  });

  override expand(b: GraphBuilder, { scale, zeroPoint, triples }: Inputs<QLinearConcatOp>): Value[] {
    if (triples.length % 3 !== 0) fail('INVALID_GRAPH', 'each tensor must come with a scale and a zero point.');
    const parts = range(0, triples.length / 3).map((i) => dequantized(b, triples.slice(3 * i, 3 * i + 3)));
    return [b.quantizeLinear(b.concat(parts, this.attrs), scale, zeroPoint)];
  }
}

/** onnxruntime had these two for 16-bit and 4-bit integers before ONNX did. */
class ContributedQuantizeOp extends Op {
  static readonly definition = define({ ...QuantizeLinearOp.definition, ...MICROSOFT });

  static upgrade(b: GraphBuilder, node: FileNode): readonly Value[] {
    return appendCurrentForm(b, QuantizeLinearOp, node);
  }
}

class ContributedDequantizeOp extends Op {
  static readonly definition = define({ ...DequantizeLinearOp.definition, ...MICROSOFT });

  static upgrade(b: GraphBuilder, node: FileNode): readonly Value[] {
    return appendCurrentForm(b, DequantizeLinearOp, node);
  }
}

const PAIR = { operands: ['left', 'right'], attributes: {} };

export const WRAPPED_OPS: readonly RegisteredOp[] = [
  QLinearConcatOp,
  ContributedQuantizeOp,
  ContributedDequantizeOp,
  wrappedOp('QLinearAdd', PAIR, (b, [x, y]): Value => b.add(x, y)),
  wrappedOp('QLinearMul', PAIR, (b, [x, y]): Value => b.mul(x, y)),
  wrappedOp(
    'QLinearWhere',
    { ...PAIR, leading: ['condition: bool'] },
    (b, [condition, x, y]): Value => b.where(condition, x, y),
  ),
  wrappedOp('QLinearSigmoid', { attributes: {} }, (b, [x]): Value => b.sigmoid(x)),
  wrappedOp(
    'QLinearLeakyRelu',
    { attributes: { alpha: attribute.float(0.01) } },
    (b, [x], attrs): Value => b.leakyRelu(x, attrs),
  ),
  wrappedOp(
    'QLinearSoftmax',
    { attributes: { axis: attribute.int(-1), opset: attribute.int(REQUIRED) } },
    (b, [x], { axis, opset }): Value =>
      appendFileNode(b, SoftmaxOp, { name: '', opset, inputs: [x], attributes: { axis }, outputCount: 1 })[0],
  ),
  wrappedOp(
    'QLinearGlobalAveragePool',
    { attributes: LAYOUT },
    (b, [x], { channelsLast }): Value => withChannelsFirst(b, x, channelsLast, (image) => b.globalAveragePool(image)),
  ),
  wrappedOp(
    'QLinearAveragePool',
    { attributes: { ...AveragePoolOp.definition.attributes, ...LAYOUT } },
    (b, [x], { channelsLast, ...window }): Value =>
      withChannelsFirst(b, x, channelsLast, (image) => b.averagePool(image, window)),
  ),
];
