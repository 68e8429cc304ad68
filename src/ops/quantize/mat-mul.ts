/** Matrix products of bytes. */

import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { FLOAT, isInteger } from '../../ir/dtype.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { unifyDims } from '../../ir/shape.js';
import { castTo, widened, withRank } from '../core/shape-tools.js';
import { MICROSOFT } from './domain.js';
import { fitsOneProduct, type IntegerProduct, requantize, splitInto, sumExactly } from './exact.js';
import { asFloat, BYTES, FLOAT8, isPerTensor } from './linear.js';

/** A vector of scales or zero points has one for each row of a left operand, and for each column of a right one. */
const perRow = (b: GraphBuilder, parameter: Value): Value =>
  parameter.rank !== 1 ? parameter : b.reshape(parameter, isPerTensor(parameter) ? [] : [-1, 1]);
const perColumn = (b: GraphBuilder, parameter: Value): Value =>
  isPerTensor(parameter) ? b.reshape(parameter, []) : parameter;

function centred(b: GraphBuilder, x: Value, zeroPoint: Value | undefined, arrange: typeof perRow): Value {
  return zeroPoint ? b.sub(asFloat(b, x), arrange(b, asFloat(b, zeroPoint))) : asFloat(b, x);
}

export class MatMulIntegerOp extends Op<typeof MatMulIntegerOp.definition> {
  static readonly definition = define({
    type: 'MatMulInteger',
    since: [10],
    inputs: ['left: T1', 'right: T2', 'leftZero?: T1', 'rightZero?: T2'],
    outputs: ['y: int32'],
    types: { T1: BYTES, T2: BYTES },
  });

  override specialize(b: GraphBuilder, inputs: Inputs<MatMulIntegerOp>): Value[] {
    const { right, rightZero } = inputs;
    return this.expand(b, inputs, right.rank === 2 && fitsOneProduct(right, rightZero, 1));
  }

  override expand(
    b: GraphBuilder,
    { left, right, leftZero, rightZero }: Inputs<MatMulIntegerOp>,
    isSmall = false,
  ): Value[] {
    const rightAxis = Math.max(0, right.rank - 2);
    const product: IntegerProduct = {
      operands: [centred(b, left, leftZero, perRow), centred(b, right, rightZero, perColumn)],
      depth: unifyDims(left.maybeShape?.at(-1) ?? null, right.shape[rightAxis] ?? null),
      termsEach: 1,
      cut: (operand, side, sizes) => splitInto(b, operand, side === 0 ? -1 : rightAxis, sizes),
      multiply: (x, y) => b.matMul(x, y),
    };
    return [sumExactly(b, product, isSmall)];
  }
}

export class QLinearMatMulOp extends Op<typeof QLinearMatMulOp.definition> {
  static readonly definition = define({
    type: 'QLinearMatMul',
    since: [10, 21],
    inputs: [
      'left: T1',
      'leftScale: TS',
      'leftZero: T1',
      'right: T2',
      'rightScale: TS',
      'rightZero: T2',
      'scale: TS',
      'zeroPoint: T3',
    ],
    outputs: ['y: T3'],
    types: { T1: [...BYTES, ...FLOAT8], T2: [...BYTES, ...FLOAT8], T3: [...BYTES, ...FLOAT8], TS: FLOAT },
  });

  override expand(b: GraphBuilder, inputs: Inputs<QLinearMatMulOp>): Value[] {
    const { left, right, leftZero, rightZero } = inputs;
    const sums =
      isInteger(left.dtype) && isInteger(right.dtype)
        ? b.matMulInteger(left, right, leftZero, rightZero)
        : b.matMul(centred(b, left, leftZero, perRow), centred(b, right, rightZero, perColumn));
    const [leftScale, rightScale, scale] = [inputs.leftScale, inputs.rightScale, inputs.scale].map((x) =>
      asFloat(b, x),
    );
    const factor = b.div(b.mul(perRow(b, leftScale), perColumn(b, rightScale)), perRow(b, scale));
    return [requantize(b, sums, factor, inputs.zeroPoint)];
  }

  override lowestOpset(): number {
    return [...this.inputs].every((x) => x && [...BYTES, 'float32'].includes(x.dtype)) ? 10 : 21;
  }
}

export class QGemmOp extends Op<typeof QGemmOp.definition> {
  static readonly definition = define({
    ...MICROSOFT,
    type: 'QGemm',
    inputs: [
      'left: T1',
      'leftScale: float32',
      'leftZero: T1',
      'right: T2',
      'rightScale: float32',
      'rightZero: T2',
      'bias?: int32',
      'scale?: float32',
      'zeroPoint?: T3',
    ],
    outputs: ['y: TY'],
    types: { T1: BYTES, T2: BYTES, T3: BYTES, TY: [...BYTES, 'float32'] },
    attributes: { alpha: attribute.float(1), transA: attribute.flag(false), transB: attribute.flag(false) },
  });

  override expand(b: GraphBuilder, inputs: Inputs<QGemmOp>): Value[] {
    const { left, right, leftZero, rightZero, bias, scale } = inputs;
    const { alpha, transA, transB } = this.attrs;
    const matrix = (x: Value, flip: boolean) => (flip ? b.transpose(withRank(x, 2)) : withRank(x, 2));
    const product = b.matMulInteger(matrix(left, transA), matrix(right, transB), leftZero, rightZero);
    const sums = bias ? b.add(product, bias) : product;
    const factor = b.mul(b.mul(inputs.leftScale, alpha), inputs.rightScale);
    return [scale ? requantize(b, sums, b.div(factor, scale), inputs.zeroPoint) : b.mul(asFloat(b, sums), factor)];
  }
}

export class MatMulIntegerToFloatOp extends Op<typeof MatMulIntegerToFloatOp.definition> {
  static readonly definition = define({
    ...MICROSOFT,
    type: 'MatMulIntegerToFloat',
    inputs: ['left: T1', 'right: T2', 'leftScale: T', 'rightScale: T', 'leftZero?: T1', 'rightZero?: T2', 'bias?: T'],
    outputs: ['y: T'],
    types: { T1: BYTES, T2: BYTES, T: FLOAT },
  });

  override expand(b: GraphBuilder, inputs: Inputs<MatMulIntegerToFloatOp>): Value[] {
    const { left, right, leftScale, rightScale, bias } = inputs;
    const factor = b.mul(widened(b, leftScale), widened(b, rightScale));
    const product = b.mul(
      castTo(b, b.matMulInteger(left, right, inputs.leftZero, inputs.rightZero), factor.dtype),
      factor,
    );
    return [castTo(b, bias ? b.add(product, widened(b, bias)) : product, leftScale.dtype)];
  }
}

export class DynamicQuantizeMatMulOp extends Op<typeof DynamicQuantizeMatMulOp.definition> {
  static readonly definition = define({
    ...MICROSOFT,
    type: 'DynamicQuantizeMatMul',
    inputs: ['left: float32', 'right: T', 'rightScale: float32', 'rightZero?: T', 'bias?: float32'],
    outputs: ['y: float32'],
    types: { T: BYTES },
  });

  override expand(
    b: GraphBuilder,
    { left, right, rightScale, rightZero, bias }: Inputs<DynamicQuantizeMatMulOp>,
  ): readonly Value[] {
    const [bytes, scale, zeroPoint] = b.dynamicQuantizeLinear(left);
    return b.append(new MatMulIntegerToFloatOp(), [bytes, right, scale, rightScale, zeroPoint, rightZero, bias]);
  }
}
