/** Products with weights in 8-bit or 4-bit floats, [outputs, depth], with a scale for each block of a row. */
import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { FLOAT } from '../../ir/dtype.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { minifloatValues } from '../../ir/minifloat.js';
import { castTo, declareRank, widened } from '../core/shape-tools.js';
import { MICROSOFT } from './domain.js';
import { fieldsOf, unpacked } from './fields.js';
import { asFloat, spreadOver } from './linear.js';

function product(b: GraphBuilder, x: Value, matrix: Value, bias: Value | undefined): Value {
  const y = b.matMul(x, b.transpose(castTo(b, declareRank(matrix, 2), x.dtype)));
  return bias ? b.add(y, widened(b, bias)) : y;
}

const scaledByBlock = (b: GraphBuilder, levels: Value, scales: Value, blockSize: number): Value =>
  b.mul(levels, spreadOver(b, levels, scales, { axis: 1, blockSize }));

export class MatMulFp8WeightOp extends Op<typeof MatMulFp8WeightOp.definition> {
  static readonly definition = define({
    ...MICROSOFT,
    type: 'MatMulBlockQuantizedFp8Weight',
    inputs: ['x: T', 'weights: float8e4m3fn', 'scales: float32', 'inputScale?: float32', 'bias?: T'],
    outputs: ['y: T'],
    types: { T: FLOAT },
    attributes: { block_size: attribute.int(128) },
  });

  override expand(b: GraphBuilder, { x, weights, scales, inputScale, bias }: Inputs<MatMulFp8WeightOp>): Value[] {
    const rounded = (scale: Value) =>
      b.dequantizeLinear(b.quantizeLinear(asFloat(b, x), scale, { outputDtype: 'float8e4m3fn' }), scale);
    const matrix = scaledByBlock(b, asFloat(b, weights), scales, this.attrs.blockSize);
    return [castTo(b, product(b, inputScale ? rounded(inputScale) : widened(b, x), matrix, bias), x.dtype)];
  }
}

export class MatMulFp4WeightOp extends Op<typeof MatMulFp4WeightOp.definition> {
  static readonly definition = define({
    ...MICROSOFT,
    type: 'MatMulBlockQuantizedFp4Weight',
    // `inputScale` is for kernels that round the input. It is not rounded here.
    inputs: ['x: T', 'weights: uint8', 'scales: uint8', 'scale: float32', 'inputScale?: float32', 'bias?: T'],
    outputs: ['y: T'],
    types: { T: FLOAT },
    attributes: { block_size: attribute.int(16) },
  });

  override expand(b: GraphBuilder, { x, weights, scales, scale, bias }: Inputs<MatMulFp4WeightOp>): Value[] {
    const levels = unpacked(b, weights, (byte) => fieldsOf(4)(byte).map((code) => minifloatValues('float4e2m1')[code]));
    const factors = unpacked(b, scales, (byte) => [minifloatValues('float8e4m3fn')[byte]]);
    const matrix = scaledByBlock(b, levels, b.mul(factors, scale), this.attrs.blockSize);
    return [castTo(b, product(b, widened(b, x), matrix, bias), x.dtype)];
  }
}
