import type { MethodsOf } from '../../ir/op-methods.js';
import { PackOp, UnpackOp } from './bit-packing.js';
import { ConvIntegerOp, QLinearConvOp } from './conv.js';
import { DequantizePackedOp } from './dequantize-packed.js';
import { MatMulFp4WeightOp, MatMulFp8WeightOp } from './float-weights.js';
import { DequantizeLinearOp, DynamicQuantizeLinearOp, QuantizeLinearOp } from './linear.js';
import { DynamicQuantizeLSTMOp } from './lstm.js';
import {
  DynamicQuantizeMatMulOp,
  MatMulIntegerOp,
  MatMulIntegerToFloatOp,
  QGemmOp,
  QLinearMatMulOp,
} from './mat-mul.js';
import { MatMulNBitsOp } from './mat-mul-n-bits.js';
import { GatherBlockQuantizedOp, MatMulBnb4Op } from './packed.js';
import { WRAPPED_OPS } from './wrapped.js';

export const QUANTIZE_OPS = [
  QuantizeLinearOp,
  DequantizeLinearOp,
  DynamicQuantizeLinearOp,
  MatMulIntegerOp,
  QLinearMatMulOp,
  ConvIntegerOp,
  QLinearConvOp,
  PackOp,
  UnpackOp,
  DequantizePackedOp,
] as const;

declare module '../../ir/builder.js' {
  interface OpMethods extends MethodsOf<typeof QUANTIZE_OPS> {}
}

export const CONTRIBUTED_QUANTIZE_OPS = [
  QGemmOp,
  MatMulIntegerToFloatOp,
  DynamicQuantizeMatMulOp,
  DynamicQuantizeLSTMOp,
  MatMulNBitsOp,
  MatMulBnb4Op,
  MatMulFp8WeightOp,
  MatMulFp4WeightOp,
  GatherBlockQuantizedOp,
  ...WRAPPED_OPS,
] as const;
