/** The kernels of `native` and `wasm` for weights that are narrower than float32. */
import type { DType } from '../../ir/dtype.js';
import type { Value } from '../../ir/graph.js';
import { isStatic, sizeOf } from '../../ir/shape.js';
import { zeros } from '../../ir/tensor-tools.js';
import { conv } from '../../kernels/conv/index.js';
import { convInteger, matMulInteger, type Quantized } from '../../kernels/quantized/integers.js';
import { type NarrowWeights, narrowMatMul, narrowMatMulTransposed } from '../../kernels/quantized/narrow.js';
import type { OpenView, View } from '../../kernels/schedule.js';
import { pinnedView } from '../../kernels/views.js';
import { HalfWeightsConvOp } from '../../ops/conv/half-weights.js';
import { BlockMatMulOp, BlockMatMulTransposedOp } from '../../ops/quantize/block-mat-mul.js';
import { ConvIntegerOp } from '../../ops/quantize/conv.js';
import { BYTES } from '../../ops/quantize/linear.js';
import { MatMulIntegerOp } from '../../ops/quantize/mat-mul.js';
import { pinnedEntry } from '../compiled/kernel-table.js';
import { finishing } from '../compiled/products.js';
import type { KernelEntry } from '../compiled/registry.js';
import { entryOf } from '../compiled/view-kernels.js';
import type { CpuSchedule } from './schedule.js';

function weightsOf({ attrs }: BlockMatMulOp, [, codes, scales, zeroPoints]: readonly OpenView[]): NarrowWeights {
  return {
    ...attrs,
    codes: pinnedView(codes),
    scales: scales && pinnedView(scales),
    zeros: zeroPoints ? pinnedView(zeroPoints) : attrs.zero,
  };
}

function quantized<V extends { dtype: DType }>(s: CpuSchedule, levels: V, zero?: V): Quantized<V | View> {
  return { levels, zero: zero ?? s.constant(zeros(levels.dtype, [])) };
}

/** Whether the weights are there, with zero points that the kernels cover. Any others take the op's expansion. */
function hasUsualZeros([, weights, inputZero, weightZero]: readonly (Value | undefined)[], outputAxis: number) {
  const shape = weights?.maybeShape;
  if (!isStatic(shape) || shape.includes(0)) return false;
  const holds = (zero: Value | undefined, counts: readonly unknown[]) =>
    !zero || (isStatic(zero.maybeShape) && zero.rank <= 1 && counts.includes(sizeOf(zero.dims)));
  return holds(inputZero, [1]) && holds(weightZero, [1, shape[outputAxis]]);
}

export const QUANTIZED_KERNELS: readonly KernelEntry<CpuSchedule>[] = [
  entryOf({
    opClass: BlockMatMulOp,
    types: ['float32'],
    takesEpilogue: true,
    lower: (s, op, inputs, { epilogue }) => narrowMatMul(s, inputs[0], weightsOf(op, inputs), epilogue),
  }),
  entryOf({
    opClass: BlockMatMulTransposedOp,
    types: ['float32'],
    lower: (s, op, inputs) => [narrowMatMulTransposed(s, inputs[0], weightsOf(op, inputs))],
  }),
  entryOf({
    opClass: MatMulIntegerOp,
    types: BYTES,
    takesEpilogue: true,
    accepts: (_op, inputs) => inputs[1]?.rank === 2 && hasUsualZeros(inputs, 1),
    lower(s, _op, [x, w, xZero, wZero], { epilogue }) {
      const weights = quantized(s, pinnedView(w), wZero && pinnedView(wZero));
      return matMulInteger(s, quantized(s, x, xZero), weights, epilogue);
    },
  }),
  pinnedEntry<CpuSchedule, HalfWeightsConvOp>({
    opClass: HalfWeightsConvOp,
    types: ['float32'],
    takesEpilogue: true,
    // Winograd's transformed weights would be float32, and up to four times as many.
    lower: (s, op, [x, w, bias], epilogue) =>
      conv(s, x, w, { ...op.geometry, exact: true }, op.outputs[0].dims, finishing(x, bias, epilogue)),
  }),
  pinnedEntry<CpuSchedule, ConvIntegerOp>({
    opClass: ConvIntegerOp,
    types: BYTES,
    takesEpilogue: true,
    accepts: (_op, inputs) => hasUsualZeros(inputs, 0),
    lower: (s, op, [x, w, xZero, wZero], epilogue) =>
      convInteger(s, quantized(s, x, xZero), quantized(s, w, wZero), op.geometry, op.outputs[0].dims, epilogue),
  }),
];
