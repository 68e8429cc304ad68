/** Matrix products of bytes. */

import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { FLOAT, isInteger } from '../../ir/dtype.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { unifyDims } from '../../ir/shape.js';
import type { ValueType } from '../../ir/value-type.js';
import { forwardIn, type GradInputs, GradOp, gradOut, optional } from '../core/grad-op.js';
import { castTo, declareRank, reshapeTo, shapeOf, sumToShape, widened } from '../core/shape-tools.js';
import { MatMulOp } from '../linear/mat-mul.js';
import { MICROSOFT } from './domain.js';
import { asSums, fitsOneProduct, type IntegerProduct, requantize, splitInto, sumExactly } from './exact.js';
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
    straightThrough: true,
  });

  override setup(inputs: Inputs<MatMulIntegerOp>): ValueType[] {
    return new MatMulOp().setup(inputs).map(asSums);
  }

  override expand(b: GraphBuilder, { left, right, leftZero, rightZero }: Inputs<MatMulIntegerOp>): Value[] {
    const rightAxis = Math.max(0, right.rank - 2);
    const product: IntegerProduct = {
      operands: [centred(b, left, leftZero, perRow), centred(b, right, rightZero, perColumn)],
      depth: unifyDims(left.maybeShape?.at(-1) ?? null, right.shape[rightAxis] ?? null),
      termsEach: 1,
      cut: (operand, side, sizes) => splitInto(b, operand, side === 0 ? -1 : rightAxis, sizes),
      multiply: (x, y) => b.matMul(x, y),
    };
    return [sumExactly(b, product, right.rank === 2 && fitsOneProduct(right, rightZero, 1))];
  }

  override getGradOps(): GradOp[] {
    return [new MatMulIntegerGradOp(this)];
  }

  /** The grad op is for a matrix of weights that is not trained. */
  override expandsForGradientOf(position: number): boolean {
    const { left, right } = this.nameInputs(this.inputs) as Inputs<MatMulIntegerOp>;
    return position % 2 === 1 || right.maybeShape?.length !== 2 || !left.maybeShape;
  }
}

/** It leaves the forward product to the integer kernels, and is itself one that reads the weights as bytes. */
class MatMulIntegerGradOp extends GradOp<MatMulIntegerOp> {
  override gradInputInfo() {
    return { dy: gradOut(0), right: forwardIn(1), leftZero: optional(forwardIn(2)), rightZero: optional(forwardIn(3)) };
  }

  override gradOutToNonGradIn(): number[] {
    return this.forward.inputs[2] ? [0, 2] : [0];
  }

  override expand(b: GraphBuilder, { dy, right, leftZero, rightZero }: GradInputs<MatMulIntegerGradOp>): Value[] {
    const dLeft = b.matMul(dy, b.transpose(castTo(b, centred(b, right, rightZero, perColumn), dy.dtype)));
    if (!leftZero) return [dLeft];
    const summed = sumToShape(b, dLeft, shapeOf(b, perRow(b, leftZero)));
    return [dLeft, b.neg(reshapeTo(b, summed, [shapeOf(b, leftZero)]))];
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
    const leftScale = asFloat(b, inputs.leftScale);
    const rightScale = asFloat(b, inputs.rightScale);
    const scale = asFloat(b, inputs.scale);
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
    const matrix = (x: Value, flip: boolean) => (flip ? b.transpose(declareRank(x, 2)) : declareRank(x, 2));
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
