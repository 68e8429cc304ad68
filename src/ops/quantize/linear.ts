/** From floats to quantized values and back. Every other quantized op is made of these. */

import { attribute, since } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { computeType, DTYPES, type DType, FLOAT, integerRange, isFloat, isHalf, isInteger } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { normalizeAxis, repeat } from '../../ir/shape.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import { castTo, declareShape, dimOf, iota, widened } from '../core/shape-tools.js';

export const BYTES: readonly DType[] = ['uint8', 'int8'];
export const FLOAT8: readonly DType[] = ['float8e4m3fn', 'float8e4m3fnuz', 'float8e5m2', 'float8e5m2fnuz'];
const QUANTIZED: readonly DType[] = [
  ...BYTES,
  'uint16',
  'int16',
  'uint4',
  'int4',
  'uint2',
  'int2',
  ...FLOAT8,
  'float6e2m3',
  'float6e3m2',
  'float4e2m1',
];

const GRANULARITY = { axis: attribute.int(1), block_size: since(21, attribute.int(0)) };
type Granularity = { readonly axis: number; readonly blockSize: number };

export const asFloat = (b: GraphBuilder, x: Value): Value => castTo(b, x, 'float32');

/** Whether a scale or a zero point serves a whole tensor. */
export const isPerTensor = (parameter: Value): boolean => parameter.shape.every((dim) => dim === 1);

/** Whether there is one parameter for all of `x`, for each position along an axis, or for each block. Checks its shape. */
function granularityOf(x: Value, parameter: Value, { axis, blockSize }: Granularity): 'tensor' | 'axis' | 'block' {
  if (blockSize < 0) fail('INVALID_ATTRIBUTE', 'the attribute "block_size" must not be negative.');
  if (isPerTensor(parameter)) return 'tensor';
  const at = normalizeAxis(axis, x.rank);
  const length = x.shape[at];
  if (blockSize === 0) {
    declareShape(parameter, [length]);
    return 'axis';
  }
  declareShape(parameter, x.shape.with(at, typeof length === 'number' ? Math.ceil(length / blockSize) : null));
  return 'block';
}

/** A scale or a zero point, shaped to broadcast against `x`. */
export function spreadOver(b: GraphBuilder, x: Value, parameter: Value, options: Granularity): Value {
  const granularity = granularityOf(x, parameter, options);
  if (granularity === 'tensor') return b.reshape(parameter, []);
  const axis = normalizeAxis(options.axis, x.rank);
  if (granularity === 'axis') return b.reshape(parameter, [-1, ...repeat(1, x.rank - axis - 1)]);
  return b.gather(parameter, b.div(iota(b, dimOf(b, x, axis)), options.blockSize), { axis });
}

function checkParameters(x: Value, parameters: readonly (Value | undefined)[], options: Granularity): void {
  for (const parameter of parameters) if (x.maybeShape && parameter?.maybeShape) granularityOf(x, parameter, options);
}

/** The opset that first quantized with all these types. */
const opsetOfTypes = (values: readonly (Value | undefined)[]): number =>
  Math.max(
    13,
    ...values.map((value) => {
      const dtype = value?.type.kind === 'tensor' ? value.dtype : 'float32';
      return isHalf(dtype) ? 19 : dtype === 'int16' || dtype === 'uint16' ? 21 : DTYPES[dtype].since;
    }),
  );

export class QuantizeLinearOp extends Op<typeof QuantizeLinearOp.definition> {
  static readonly definition = define({
    type: 'QuantizeLinear',
    since: [10, 13, 19, 21, 23, 24, 25, 28],
    inputs: ['x: T1', 'scale: T2', 'zeroPoint?: T3'],
    outputs: ['y: T3'],
    types: { T1: [...FLOAT, 'int32'], T2: [...FLOAT, 'int32', 'float8e8m0'], T3: QUANTIZED },
    attributes: {
      ...GRANULARITY,
      saturate: since(19, attribute.flag(true)),
      output_dtype: since(21, attribute.dtype()),
      precision: since(23, attribute.dtype()),
    },
    straightThrough: true,
  });

  private outputType(zeroPoint: Value | undefined): DType {
    const { outputDtype: type = zeroPoint?.dtype ?? 'uint8' } = this.attrs;
    if (!QUANTIZED.includes(type) || (zeroPoint?.dtype ?? type) !== type) {
      fail('TYPE_MISMATCH', `"output_dtype" must be a quantized type, and that of the zero point, not ${type}.`);
    }
    return type;
  }

  override setup({ x, scale, zeroPoint }: Inputs<QuantizeLinearOp>): ValueType[] {
    checkParameters(x, [scale, zeroPoint], this.attrs);
    return [tensorType(this.outputType(zeroPoint), x.maybeShape)];
  }

  override expand(b: GraphBuilder, { x, scale, zeroPoint }: Inputs<QuantizeLinearOp>): Value[] {
    const to = this.outputType(zeroPoint);
    const { precision = isFloat(scale.dtype) ? scale.dtype : 'float32', saturate } = this.attrs;
    const rounded = (value: Value) => widened(b, castTo(b, value, precision));
    const steps = rounded(b.div(rounded(x), spreadOver(b, x, rounded(scale), this.attrs)));
    const shifted = (value: Value) =>
      zeroPoint ? b.add(value, spreadOver(b, x, castTo(b, zeroPoint, steps.dtype), this.attrs)) : value;
    if (!isInteger(to)) return [b.cast(shifted(steps), { to, saturate })];
    const [least, greatest] = integerRange(to).map(Number);
    return [b.cast(b.clip(shifted(b.round(steps)), least, greatest), { to })];
  }

  override lowestOpset(): number {
    const [x, scale] = this.inputs as Value[];
    const mixesTypes = x.dtype !== scale.dtype;
    return Math.max(opsetOfTypes([x, scale, ...this.outputs]), mixesTypes ? 23 : 0);
  }
}

export class DequantizeLinearOp extends Op<typeof DequantizeLinearOp.definition> {
  static readonly definition = define({
    type: 'DequantizeLinear',
    since: [10, 13, 19, 21, 23, 24, 25, 28],
    inputs: ['x: T1', 'scale: T2', 'zeroPoint?: T1'],
    outputs: ['y: T3'],
    types: { T1: [...QUANTIZED, 'int32'], T2: [...FLOAT, 'float8e8m0'], T3: FLOAT },
    attributes: { ...GRANULARITY, output_dtype: since(23, attribute.dtype()) },
  });

  private outputType(scale: Value): DType {
    const { outputDtype: type = scale.dtype } = this.attrs;
    return isFloat(type) ? type : fail('TYPE_MISMATCH', `it gives floats, not ${type}: set "output_dtype".`);
  }

  override setup({ x, scale, zeroPoint }: Inputs<DequantizeLinearOp>): ValueType[] {
    checkParameters(x, [scale, zeroPoint], this.attrs);
    return [tensorType(this.outputType(scale), x.maybeShape)];
  }

  override expand(b: GraphBuilder, { x, scale, zeroPoint }: Inputs<DequantizeLinearOp>): Value[] {
    const type = this.outputType(scale);
    const wide = (value: Value) => castTo(b, value, computeType(type));
    const spread = (parameter: Value) => spreadOver(b, x, wide(parameter), this.attrs);
    return [castTo(b, b.mul(zeroPoint ? b.sub(wide(x), spread(zeroPoint)) : wide(x), spread(scale)), type)];
  }

  override lowestOpset(): number {
    return opsetOfTypes(this.inputs);
  }
}

const GREATEST_BYTE = 255;

export class DynamicQuantizeLinearOp extends Op<typeof DynamicQuantizeLinearOp.definition> {
  static readonly definition = define({
    type: 'DynamicQuantizeLinear',
    since: [11],
    inputs: ['x: float32'],
    outputs: ['y: uint8', 'scale: float32', 'zeroPoint: uint8'],
    straightThrough: true,
  });

  /** The range is measured, not learnt, so no gradient flows through it. */
  override expand(b: GraphBuilder, { x }: Inputs<DynamicQuantizeLinearOp>): Value[] {
    const measured = b.stopGradient(x);
    // Side by side, the two share one pass.
    const lowest = b.reduceMin(measured, { keepdims: false });
    const highest = b.reduceMax(measured, { keepdims: false });
    const least = b.min([lowest, 0]);
    const span = b.sub(b.max([highest, 0]), least);
    // The spec would divide by zero when all elements are zero. onnxruntime takes a scale of 1.
    const scale = b.where(b.equal(span, 0), 1, b.div(span, GREATEST_BYTE));
    const zeroPoint = b.quantizeLinear(b.neg(least), scale);
    return [b.quantizeLinear(x, scale, zeroPoint), scale, zeroPoint];
  }
}
