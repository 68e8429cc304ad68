/** The kernels of `native` and `wasm`, by op and element type. */
import { type DType, FLOAT, INDEX, isHalf, NUMERIC } from '../../ir/dtype.js';
import { Scalar } from '../../ir/scalar.js';
import { normalizeAxis } from '../../ir/shape.js';
import { tensorOf } from '../../ir/tensor-tools.js';
import { argExtreme } from '../../kernels/arg-extreme.js';
import { conv, convTranspose, convWeightGradient } from '../../kernels/conv/index.js';
import { gather, gatherElements, scatterAdd, scatterElements } from '../../kernels/gather.js';
import { runNest } from '../../kernels/loops/index.js';
import { sumType } from '../../kernels/loops/kernel.js';
import { singleStep } from '../../kernels/loops/nest.js';
import { matMul } from '../../kernels/matmul.js';
import {
  averagePool,
  averagePoolGradient,
  MOST_POOL_AXES,
  maxPool,
  maxPoolGradient,
  maxPoolWithIndices,
} from '../../kernels/pool.js';
import type { View } from '../../kernels/schedule.js';
import { ConvGradInputOp, ConvGradWeightOp, ConvOp, ConvTransposeOp } from '../../ops/conv/conv.js';
import { GatherElementsOp, ScatterElementsOp } from '../../ops/indexing/elements.js';
import { GatherGradOp, GatherOp } from '../../ops/indexing/gather.js';
import { MatMulOp } from '../../ops/linear/mat-mul.js';
import { AveragePoolGradOp, AveragePoolOp, windowDivisors } from '../../ops/pool/average.js';
import { MaxPoolGradOp, MaxPoolOp } from '../../ops/pool/max.js';
import { ArgMaxOp, ArgMinOp } from '../../ops/reduce/arg-extreme.js';
import { type KernelEntry, KernelRegistry } from '../compiled/lower.js';
import { finishing } from '../compiled/products.js';
import { ADDRESSABLE, entryOf, VIEW_KERNELS } from '../compiled/view-kernels.js';
import type { CpuSchedule } from './schedule.js';

type Entry = KernelEntry<CpuSchedule>;

function converted(s: CpuSchedule, x: View, type: DType): View {
  return x.dtype === type ? x : (runNest(s, singleStep(x.dims, Scalar.input(0, x.dtype).cast(type)), [x]) as View[])[0];
}

const wide = (s: CpuSchedule, x: View): View => (isHalf(x.dtype) ? converted(s, x, 'float32') : x);

const PRODUCTS: readonly Entry[] = [
  entryOf({
    opClass: MatMulOp,
    types: [...FLOAT, ...INDEX, 'uint32', 'uint64'],
    takesEpilogue: true,
    lower: (s, _op, [a, b], epilogue) => matMul(s, wide(s, a), wide(s, b), finishing(a, undefined, epilogue)),
  }),
  entryOf({
    opClass: ConvOp,
    types: FLOAT,
    takesEpilogue: true,
    lower: (s, op, [x, w, bias], epilogue) =>
      conv(s, wide(s, x), wide(s, w), op.geometry, op.outputs[0].dims, finishing(x, bias, epilogue)),
  }),
  entryOf({
    opClass: ConvTransposeOp,
    types: FLOAT,
    takesEpilogue: true,
    lower: (s, op, [x, w, bias], epilogue) =>
      convTranspose(s, wide(s, x), wide(s, w), op.geometry, op.outputs[0].dims, finishing(x, bias, epilogue)),
  }),
  entryOf({
    opClass: ConvGradInputOp,
    types: FLOAT,
    takesEpilogue: true,
    lower: (s, op, [dy, w], epilogue) =>
      convTranspose(s, wide(s, dy), wide(s, w), op.geometry, op.outputs[0].dims, finishing(dy, undefined, epilogue)),
  }),
  entryOf({
    opClass: ConvGradWeightOp,
    types: FLOAT,
    lower: (s, op, [x, dy]) => [converted(s, convWeightGradient(s, wide(s, x), wide(s, dy), op.geometry), x.dtype)],
  }),
];

function divisorsOf(s: CpuSchedule, op: AveragePoolOp | AveragePoolGradOp, type: DType): View {
  const divisors = windowDivisors(op.geometry, op.attrs.countIncludePad);
  return s.constant(tensorOf(sumType(type), divisors, [divisors.length]));
}

const hasFewAxes = (op: { attrs: { kernelShape: readonly number[] } }): boolean =>
  op.attrs.kernelShape.length <= MOST_POOL_AXES;

const POOLS: readonly Entry[] = [
  entryOf({
    opClass: MaxPoolOp,
    types: NUMERIC,
    accepts: (op) => hasFewAxes(op),
    lower(s, op, [x]) {
      const { dims } = op.outputs[0];
      return op.outputs.length > 1
        ? maxPoolWithIndices(s, x, op.geometry, dims, op.attrs.storageOrder !== 0)
        : [maxPool(s, x, op.geometry, dims)];
    },
  }),
  entryOf({
    opClass: MaxPoolGradOp,
    types: FLOAT,
    accepts: (op) => hasFewAxes(op),
    lower: (s, op, [x, dy]) => [maxPoolGradient(s, x, dy, op.geometry)],
  }),
  entryOf({
    opClass: AveragePoolOp,
    types: FLOAT,
    accepts: (op) => hasFewAxes(op),
    lower: (s, op, [x]) => [averagePool(s, x, divisorsOf(s, op, x.dtype), op.geometry, op.outputs[0].dims)],
  }),
  entryOf({
    opClass: AveragePoolGradOp,
    types: FLOAT,
    accepts: (op) => hasFewAxes(op),
    lower: (s, op, [dy]) => [averagePoolGradient(s, dy, divisorsOf(s, op, dy.dtype), op.geometry, op.outputs[0].dims)],
  }),
];

const axisIn = ({ attrs }: { attrs: { axis: number } }, { dims }: { dims: readonly number[] }): number =>
  normalizeAxis(attrs.axis, dims.length);

const INDEXING: readonly Entry[] = [
  entryOf({
    opClass: GatherOp,
    types: ADDRESSABLE,
    lower: (s, op, [x, indices]) => [gather(s, x, indices, axisIn(op, x))],
  }),
  entryOf({
    opClass: GatherGradOp,
    types: FLOAT,
    lower: (s, op, [dy, indices]) => [
      converted(s, scatterAdd(s, wide(s, dy), indices, axisIn(op, op.outputs[0]), op.outputs[0].dims), dy.dtype),
    ],
  }),
  entryOf({
    opClass: GatherElementsOp,
    types: ADDRESSABLE,
    lower: (s, op, [x, indices]) => [gatherElements(s, x, indices, axisIn(op, x))],
  }),
  entryOf({
    opClass: ScatterElementsOp,
    types: [...NUMERIC, 'bool'],
    accepts: (op, [x]) => x?.dtype !== 'bool' || op.attrs.reduction === 'none',
    lower: (s, op, [x, indices, values]) => [scatterElements(s, x, indices, values, axisIn(op, x), op.attrs.reduction)],
  }),
  ...[ArgMaxOp, ArgMinOp].map(
    (opClass): Entry =>
      entryOf<CpuSchedule, ArgMaxOp | ArgMinOp>({
        opClass,
        types: NUMERIC,
        lower: (s, op, [x]) => [
          argExtreme(
            s,
            x,
            axisIn(op, x),
            { greatest: op.seeksGreatest, last: op.attrs.selectLastIndex },
            op.outputs[0].dims,
          ),
        ],
      }),
  ),
];

export const CPU_KERNELS = new KernelRegistry<CpuSchedule>(
  [...VIEW_KERNELS, ...PRODUCTS, ...POOLS, ...INDEXING],
  runNest,
);
