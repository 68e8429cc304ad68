/**
 * Makes a quantized model compute in floats. Activations are no longer rounded, and each quantized weight stays as it
 * is stored, behind ops that turn it into floats.
 */
import type { GraphBuilder } from '../ir/builder.js';
import { type DType, integerRange, isFloat, isInteger } from '../ir/dtype.js';
import { fail } from '../ir/errors.js';
import type { Op, Value } from '../ir/graph.js';
import { isOp } from '../ir/match.js';
import type { Model } from '../ir/model.js';
import type { Rewrite } from '../ir/rebuild.js';
import { castTo, knownList } from '../ops/core/shape-tools.js';
import { rewriteModel } from './rewrite-model.js';

type Named = Readonly<Record<string, Value>>;
const inputOf = (value: Value, position = 0): Value => value.producer?.inputs[position] as Value;

const restored = (b: GraphBuilder, x: Value, scale: Value, zeroPoint: Value | undefined, axis: number): Value =>
  b.dequantizeLinear(x, scale, zeroPoint, { axis });

/** A bias of integers is in the scale of the sums that it is added to. */
const restoredBias = (b: GraphBuilder, bias: Value | undefined, scales: [Value, Value]): Value | undefined =>
  bias && restored(b, bias, b.mul(...scales), undefined, 0);

/** The float whose rounding `x` is, with a scale that was measured on it. */
function unrounded(b: GraphBuilder, x: Value, scale: Value, zeroPoint: Value | undefined): Value {
  return isOp(x?.producer, 'DynamicQuantizeLinear') ? inputOf(x) : restored(b, x, scale, zeroPoint, -2);
}

const plusBias = (b: GraphBuilder, y: Value, bias: Value | undefined): Value => (bias ? b.add(y, bias) : y);

/** Each fused op as dequantizing, the float op, and quantizing. */
const UNFUSED: Readonly<Record<string, (b: GraphBuilder, inputs: Named, attributes: object) => Value>> = {
  QLinearConv(b, { x, xScale, xZero, w, wScale, wZero, scale, zeroPoint, bias }, attributes) {
    const operands = [restored(b, x, xScale, xZero, 1), restored(b, w, wScale, wZero, 0)] as const;
    return b.quantizeLinear(b.conv(...operands, restoredBias(b, bias, [xScale, wScale]), attributes), scale, zeroPoint);
  },
  QLinearMatMul(b, { left, leftScale, leftZero, right, rightScale, rightZero, scale, zeroPoint }) {
    const product = b.matMul(restored(b, left, leftScale, leftZero, -2), restored(b, right, rightScale, rightZero, -1));
    return b.quantizeLinear(product, scale, zeroPoint);
  },
  QGemm(b, { left, leftScale, leftZero, right, rightScale, rightZero, bias, scale, zeroPoint }, attributes) {
    const { alpha, transB } = attributes as { alpha: number; transB: boolean };
    const operands = [
      restored(b, left, leftScale, leftZero, 0),
      restored(b, right, rightScale, rightZero, transB ? 0 : 1),
    ] as const;
    const y = b.gemm(...operands, restoredBias(b, bias, [leftScale, rightScale]), { ...attributes, beta: alpha });
    return scale ? b.quantizeLinear(y, scale, zeroPoint) : y;
  },
  MatMulIntegerToFloat: (b, { left, leftScale, leftZero, right, rightScale, rightZero, bias }) =>
    plusBias(
      b,
      b.matMul(
        castTo(b, unrounded(b, left, leftScale, leftZero), rightScale.dtype),
        restored(b, right, rightScale, rightZero, -1),
      ),
      bias,
    ),
  DynamicQuantizeMatMul: (b, { left, right, rightScale, rightZero, bias }) =>
    plusBias(b, b.matMul(left, restored(b, right, rightScale, rightZero, -1)), bias),
};

/** The nodes of Mul(Cast(MatMulInteger(x, w)), Mul(the scale of x, the scale of w)), which dynamic quantization writes. */
export interface DynamicProduct {
  readonly product: Op;
  readonly cast: Op;
  readonly scales: Op;
  /** Where `scales` has the weight's. */
  readonly position: number;
}

/** `inputs` are those of the last Mul. */
export function dynamicProductIn(inputs: Op['inputs']): DynamicProduct | undefined {
  const [cast, scales] = (['Cast', 'Mul'] as const).map(
    (type) => inputs.find((input) => isOp(input?.producer, type))?.producer,
  );
  const product = cast?.inputs[0]?.producer;
  if (!cast || !product || !scales || !isOp(product, 'MatMulInteger', 'ConvInteger')) return undefined;
  const [x] = product.inputs as Value[];
  const measured = scales.inputs.indexOf(x.producer?.outputs[1]);
  if (!isOp(x?.producer, 'DynamicQuantizeLinear') || measured < 0) return undefined;
  return { product, cast, scales, position: 1 - measured };
}

function dynamicInFloats(b: GraphBuilder, { product, scales, position }: DynamicProduct): Value {
  const [x, w, , wZero] = product.inputs as Value[];
  const wScale = b.reshape(scales.inputs[position] as Value, [-1]);
  if (isOp(product, 'ConvInteger')) return b.conv(inputOf(x), restored(b, w, wScale, wZero, 0), product.attrs);
  const right = isOp(w?.producer, 'DynamicQuantizeLinear') ? inputOf(w) : restored(b, w, wScale, wZero, -1);
  return b.matMul(inputOf(x), right);
}

/** Their own expansions are in the wanted form. */
const isWrapper = ({ definition: { domain, type } }: Op): boolean =>
  !!domain && /^(QLinear.*|MatMulNBits|MatMulBnb4)$/.test(type);

export const isProduct = (op: Op | undefined): boolean => isOp(op, 'MatMul', 'Gemm', 'Conv');

/** A quantized node's result from float ops and quantizers. Gives nothing for any other node. */
export function unfused(b: GraphBuilder, op: Op, inputs: Op['inputs']): Value | undefined {
  const { type } = op.definition;
  if (Object.hasOwn(UNFUSED, type) && op.expand) return UNFUSED[type](b, op.nameInputs(inputs) as Named, op.attrs);
  if (isWrapper(op)) return op.expand?.(b, op.nameInputs(inputs))[0];
  const dynamic = isOp(op, 'Mul') ? dynamicProductIn(inputs) : undefined;
  return dynamic && dynamicInFloats(b, dynamic);
}

/** A quantizer's range is kept, because exporters fold Relu and Clip into it. */
function clippedToRange(b: GraphBuilder, [x, scale, zeroPoint]: readonly Value[], type: DType): Value {
  const steps = knownList(scale);
  const zeros = zeroPoint ? knownList(zeroPoint) : [0];
  if (!isInteger(type) || steps?.length !== 1 || zeros?.length !== 1) return b.identity(x);
  const [least, greatest] = integerRange(type).map((level) => (Number(level) - zeros[0]) * steps[0]);
  return b.clip(x, least, greatest);
}

function withoutRounding(outputs: readonly Value[]): Rewrite {
  return {
    op(op, inputs, b) {
      const [x, scale] = inputs as Value[];
      const [y] = op.outputs;
      if (isOp(op, 'QuantizeLinear') && !outputs.includes(y) && isFloat(x.dtype))
        return [clippedToRange(b, inputs as Value[], y.dtype)];
      if (!isOp(op, 'DequantizeLinear')) return undefined;
      if (isFloat(x.dtype)) return [castTo(b, x, y.dtype)];
      // An embedding looks its rows up first. As a weight, the whole table has to be floats.
      if (!isOp(x.producer, 'Gather') || !inputOf(x).constant || knownList(scale)?.length !== 1) return undefined;
      return [b.gather(b.copy(op, inputs.with(0, inputOf(x)))[0], inputOf(x, 1), x.producer?.attrs ?? {})];
    },
  };
}

const isQuantizedModel = ({ graph }: Model<unknown, unknown>): boolean =>
  graph.ops.some((op) => /uantize|^Q(Linear|Gemm)|IntegerToFloat$/.test(op.definition.type) || isWrapper(op));

export interface FloatView<In, Out> {
  readonly model: Model<In, Out>;
  /** The node of the quantized model whose result a product of the float one stands for. */
  nodeOf(product: Op): Op;
}

export function floatViewOf<In, Out>(model: Model<In, Out>): FloatView<In, Out> {
  if (!isQuantizedModel(model)) return { model, nodeOf: (product) => product };
  const products: [Op, Op][] = [];
  const plain = rewriteModel(model, {
    op(op, inputs, b) {
      const start = b.graph.ops.length;
      const result = unfused(b, op, inputs);
      const results = result ? [result] : b.copy(op, inputs);
      const product = b.graph.ops.slice(start).find(isProduct);
      if (product) products.push([product, op]);
      return results;
    },
  });
  // Values keep their names through rewrites.
  const nodes = new Map(products.map(([product, node]) => [product.outputs[0].name, node]));
  return {
    model: rewriteModel(plain, withoutRounding(plain.graph.outputs)),
    nodeOf: (product) => nodes.get(product.outputs[0].name) as Op,
  };
}

export function withFloatCompute<In, Out>(model: Model<In, Out>): Model<In, Out> {
  const result = floatViewOf(model).model;
  if (result === model) return model;
  result.graph.outputs.forEach(({ type }, position) => {
    const { name, type: declared } = model.outputs[position];
    if (type.kind === 'tensor' && declared !== 'unknown' && type.dtype !== declared) {
      fail(
        'TYPE_MISMATCH',
        `The output ${JSON.stringify(name)} is ${declared}. Cut the model at a float value with model.extract().`,
      );
    }
  });
  return result;
}
