/** Which kernel recipe runs which op, for which element types. Each device brings its own recipes. */

import { computeType, type DType, FLOAT, INDEX, isHalf, NUMERIC } from '../../ir/dtype.js';
import type { Op } from '../../ir/graph.js';
import { isOp } from '../../ir/match.js';
import { Scalar } from '../../ir/scalar.js';
import { normalizeAxis } from '../../ir/shape.js';
import { tensorOf } from '../../ir/tensor-tools.js';
import type { argExtreme } from '../../kernels/arg-extreme.js';
import type { conv, convTranspose, convWeightGradient } from '../../kernels/conv/index.js';
import type { gather, gatherElements, positions, scatterAdd, scatterElements } from '../../kernels/gather.js';
import type { runNest } from '../../kernels/loops/index.js';
import { singleStep } from '../../kernels/loops/nest.js';
import type { Epilogue, matMul } from '../../kernels/matmul.js';
import {
  type averagePool,
  type averagePoolGradient,
  MOST_POOL_AXES,
  type maxPool,
  type maxPoolGradient,
  type maxPoolWithIndices,
} from '../../kernels/pool.js';
import type { OpenView, Schedule, View } from '../../kernels/schedule.js';
import type { Size } from '../../kernels/sizes/tape.js';
import { pinnedView } from '../../kernels/views.js';
import { ConvGradInputOp, ConvGradWeightOp, ConvOp, ConvTransposeOp, EXACT_TAG } from '../../ops/conv/conv.js';
import { GatherElementsOp, ScatterElementsOp } from '../../ops/indexing/elements.js';
import { GatherGradOp, GatherOp } from '../../ops/indexing/gather.js';
import { RowSumsOp } from '../../ops/indexing/row-sums.js';
import { MatMulOp } from '../../ops/linear/mat-mul.js';
import { AveragePoolGradOp, AveragePoolOp, windowDivisors } from '../../ops/pool/average.js';
import { MaxPoolGradOp, MaxPoolOp } from '../../ops/pool/max.js';
import { ArgMaxOp, ArgMinOp } from '../../ops/reduce/arg-extreme.js';
import { RangeOp } from '../../ops/shape/expand.js';
import { finishing } from './products.js';
import type { KernelEntry } from './registry.js';
import type { Recorder } from './steps.js';
import { ADDRESSABLE, entryOf, VIEW_KERNELS } from './view-kernels.js';

/** A recipe of the CPU, on another schedule. */
type On<S, Recipe> = Recipe extends (s: Schedule, ...rest: infer Rest) => infer Result
  ? (s: S, ...rest: Rest) => Result
  : never;

export interface Recipes<S> {
  readonly runNest: On<S, typeof runNest<Size>>;
  readonly matMul: On<S, typeof matMul<Size>>;
  readonly conv: On<S, typeof conv>;
  readonly convTranspose: On<S, typeof convTranspose>;
  readonly convWeightGradient: On<S, typeof convWeightGradient>;
  readonly maxPool: On<S, typeof maxPool>;
  readonly maxPoolWithIndices: On<S, typeof maxPoolWithIndices>;
  readonly maxPoolGradient: On<S, typeof maxPoolGradient>;
  readonly averagePool: On<S, typeof averagePool>;
  readonly averagePoolGradient: On<S, typeof averagePoolGradient>;
  readonly gather: On<S, typeof gather>;
  readonly scatterAdd: On<S, typeof scatterAdd>;
  readonly gatherElements: On<S, typeof gatherElements>;
  readonly scatterElements: On<S, typeof scatterElements>;
  readonly positions: On<S, typeof positions>;
  readonly argExtreme: On<S, typeof argExtreme>;
}

function converted<S, U extends Size>(recipes: Recipes<S>, s: S, x: View<U>, type: DType): View<U> {
  return x.dtype === type
    ? x
    : (recipes.runNest(s, singleStep(x.dims, Scalar.input(0, x.dtype).cast(type)), [x]) as View<U>[])[0];
}

const wide = <S, U extends Size>(recipes: Recipes<S>, s: S, x: View<U>): View<U> =>
  isHalf(x.dtype) ? converted(recipes, s, x, 'float32') : x;

type PinnedEntry<S, O extends Op> = Omit<KernelEntry<S, O>, 'lower'> & {
  lower(s: S, op: O, inputs: readonly View[], epilogue?: Epilogue): readonly View[];
};

/** For recipes that compute with plain numbers. Other sizes then take another trace. */
export function pinnedEntry<S, O extends Op>(entry: PinnedEntry<S, O>): KernelEntry<S> {
  return entryOf<S, O>({
    ...entry,
    lower(s, op, inputs, { sizes, epilogue }) {
      const views = inputs.map((view) => view && pinnedView(view));
      return entry.lower(
        s,
        sizes.pin(op) as O,
        views,
        epilogue && { ...epilogue, operands: epilogue.operands.map(pinnedView) },
      );
    },
  });
}

const products = <S extends Recorder<unknown>>(recipes: Recipes<S>): KernelEntry<S>[] => [
  entryOf({
    opClass: MatMulOp,
    types: [...FLOAT, ...INDEX, 'uint32', 'uint64'],
    takesEpilogue: true,
    lower: (s, _op, [a, b], { epilogue }) =>
      recipes.matMul(s, wide(recipes, s, a), wide(recipes, s, b), finishing(a, undefined, epilogue)),
  }),
  pinnedEntry({
    opClass: ConvOp,
    types: FLOAT,
    takesEpilogue: true,
    lower: (s, op, [x, w, bias], epilogue) =>
      recipes.conv(
        s,
        wide(recipes, s, x),
        wide(recipes, s, w),
        { ...op.geometry, exact: op.tags.includes(EXACT_TAG) },
        op.outputs[0].dims,
        finishing(x, bias, epilogue),
      ),
  }),
  ...[ConvTransposeOp, ConvGradInputOp].map((opClass) =>
    pinnedEntry<S, ConvTransposeOp | ConvGradInputOp>({
      opClass,
      types: FLOAT,
      takesEpilogue: true,
      // The gradient's third input is a shape.
      lower: (s, op, [x, w, bias], epilogue) =>
        recipes.convTranspose(
          s,
          wide(recipes, s, x),
          wide(recipes, s, w),
          op.geometry,
          op.outputs[0].dims,
          finishing(x, isOp(op, 'ConvTranspose') ? bias : undefined, epilogue),
        ),
    }),
  ),
  pinnedEntry({
    opClass: ConvGradWeightOp,
    types: FLOAT,
    lower: (s, op, [x, dy]) => [
      converted(
        recipes,
        s,
        recipes.convWeightGradient(s, wide(recipes, s, x), wide(recipes, s, dy), op.geometry),
        x.dtype,
      ),
    ],
  }),
];

function divisorsOf(s: Recorder<unknown>, op: AveragePoolOp | AveragePoolGradOp, type: DType): View {
  const divisors = windowDivisors(op.geometry, op.attrs.countIncludePad);
  return s.constant(tensorOf(computeType(type), divisors, [divisors.length]));
}

const hasFewAxes = (op: { attrs: { kernelShape: readonly number[] } }): boolean =>
  op.attrs.kernelShape.length <= MOST_POOL_AXES;

const pools = <S extends Recorder<unknown>>(recipes: Recipes<S>): KernelEntry<S>[] => [
  pinnedEntry({
    opClass: MaxPoolOp,
    types: NUMERIC,
    accepts: (op) => hasFewAxes(op),
    lower(s, op, [x]) {
      const { dims } = op.outputs[0];
      return op.outputs.length > 1
        ? recipes.maxPoolWithIndices(s, x, op.geometry, dims, op.attrs.storageOrder !== 0)
        : [recipes.maxPool(s, x, op.geometry, dims)];
    },
  }),
  pinnedEntry({
    opClass: MaxPoolGradOp,
    types: FLOAT,
    accepts: (op) => hasFewAxes(op),
    lower: (s, op, [x, dy]) => [recipes.maxPoolGradient(s, x, dy, op.geometry)],
  }),
  pinnedEntry({
    opClass: AveragePoolOp,
    types: FLOAT,
    accepts: (op) => hasFewAxes(op),
    lower: (s, op, [x]) => [recipes.averagePool(s, x, divisorsOf(s, op, x.dtype), op.geometry, op.outputs[0].dims)],
  }),
  pinnedEntry({
    opClass: AveragePoolGradOp,
    types: FLOAT,
    accepts: (op) => hasFewAxes(op),
    lower: (s, op, [dy]) => [
      recipes.averagePoolGradient(s, dy, divisorsOf(s, op, dy.dtype), op.geometry, op.outputs[0].dims),
    ],
  }),
];

const axisIn = ({ attrs }: { attrs: { axis: number } }, { dims }: { dims: readonly Size[] }): number =>
  normalizeAxis(attrs.axis, dims.length);

const indexing = <S extends Recorder<unknown>>(recipes: Recipes<S>): KernelEntry<S>[] => [
  entryOf({
    opClass: GatherOp,
    types: ADDRESSABLE,
    lower: (s, op, [x, indices]) => [recipes.gather(s, x, indices, axisIn(op, x))],
  }),
  entryOf({
    opClass: GatherGradOp,
    types: FLOAT,
    lower(s, op, [dy, indices], { sizes }) {
      const dims = sizes.dimsOf(op.outputs[0]);
      const sums = recipes.scatterAdd(s, wide(recipes, s, dy), indices, axisIn(op, { dims }), dims);
      return [converted(recipes, s, sums, dy.dtype)];
    },
  }),
  entryOf({
    opClass: RowSumsOp,
    types: ['float32', 'float64'],
    lower: (s, { attrs }, [slices, indices]) => [
      recipes.scatterAdd(s, slices, indices, 0, [attrs.rows, attrs.width], true),
    ],
  }),
  entryOf({
    opClass: GatherElementsOp,
    types: ADDRESSABLE,
    lower: (s, op, [x, indices]) => [recipes.gatherElements(s, x, indices, axisIn(op, x))],
  }),
  entryOf({
    opClass: ScatterElementsOp,
    types: [...NUMERIC, 'bool'],
    accepts: (op, [x]) => x?.dtype !== 'bool' || op.attrs.reduction === 'none',
    lower: (s, op, [x, indices, values]) => [
      recipes.scatterElements(s, x, indices, values, axisIn(op, x), op.attrs.reduction),
    ],
  }),
  entryOf({
    opClass: RangeOp,
    types: NUMERIC,
    lower(s, op, [start, , delta], { sizes }) {
      const { dtype } = start;
      const dims = sizes.dimsOf(op.outputs[0]);
      const scalars = [start, delta].map((view) => ({ ...view, dims: [], strides: [] }));
      const operands = [recipes.positions(s, dims[0]), ...scalars];
      const [position, first, step] = operands.map((view, i) => Scalar.input(i, view.dtype).cast(computeType(dtype)));
      return recipes.runNest(s, singleStep(dims, first.add(position.mul(step)).cast(dtype)), operands) as OpenView[];
    },
  }),
  ...[ArgMaxOp, ArgMinOp].map((opClass) =>
    entryOf<S, ArgMaxOp | ArgMinOp>({
      opClass,
      types: NUMERIC,
      lower: (s, op, [x], { sizes }) => [
        recipes.argExtreme(
          s,
          x,
          axisIn(op, x),
          { greatest: op.seeksGreatest, last: op.attrs.selectLastIndex },
          sizes.dimsOf(op.outputs[0]),
        ),
      ],
    }),
  ),
];

export const kernelTable = <S extends Recorder<unknown>>(recipes: Recipes<S>): KernelEntry<S>[] => [
  ...VIEW_KERNELS,
  ...products(recipes),
  ...pools(recipes),
  ...indexing(recipes),
];
