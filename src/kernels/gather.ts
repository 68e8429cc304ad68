/** Moving elements by indices that are data. Each index is checked before it is used. */

import type { DType } from '../ir/dtype.js';
import type { Scalar } from '../ir/scalar.js';
import { range } from '../ir/shape.js';
import type { Combination } from '../ops/reduce/reduce.js';
import { offsetTable } from './contraction/offsets.js';
import {
  defineKernel,
  hasVectors,
  indices as indexList,
  type KernelBuilder,
  type Pointer,
  reads,
  type Span,
  updates,
  writes,
} from './language/index.js';
import { copy, fillWithZeros } from './loops/index.js';
import type { OpenView, Schedule } from './schedule.js';
import { divideUp, maxOf, minOf, plus, productOf, times } from './sizes/arithmetic.js';
import type { Size } from './sizes/tape.js';
import { asBits, axisOrderOf, reshapedView, sizesAround } from './views.js';

/** Counts a negative index from the end, and stops the launch at one that is out of range. */
export function checked(k: KernelBuilder, given: Scalar, length: Scalar): Scalar {
  const index = given.cast('int64');
  const bound = length.cast('int64');
  k.failIf(index.less(bound.neg()).or(index.greaterOrEqual(bound)));
  return k.let(k.index(index.less(0).select(index.add(bound), index)));
}

/** The scalar instructions that one index takes, about. */
const INDEX_COST = 8;
/** Threads share the sums of a scatter by columns, since rows may be hit twice. */
const SCATTER_COLUMNS = 256;

export const slicesCost = (outer: Size, count: Size, inner: Size): Size =>
  productOf([outer, count, plus(INDEX_COST, times(inner, 1 / 2))]);

const SLICES = { count: 'index', length: 'index', inner: 'index' } as const;

/** The elements that one work item of a gather moves, about: several short slices, or a piece of a long one. */
const GATHER_BLOCK = 1024;

const gatherKernel = (type: DType, indexType: DType, isWide: boolean) =>
  defineKernel(
    'gather',
    `${type} ${indexType} ${isWide}`,
    { x: reads(type), indices: reads(indexType), y: writes(type), ...SLICES, block: 'index', pieces: 'index' },
    (k, { x, indices, y, count, length, inner, block, pieces }) => {
      const blocks = k.let(count.add(block).sub(1).div(block));
      k.for(k.begin, k.end, (item) => {
        const [outer, part, piece] = isWide ? k.unravel(item, [0, blocks, pieces]) : k.unravel(item, [0, blocks]);
        const move = (from: Pointer, to: Pointer) => {
          if (!isWide) return to.store(0, from.load());
          const start = piece.mul(GATHER_BLOCK);
          const lanes = hasVectors(type) ? k.target.lanes : 1;
          k.forSpans(start, start.add(GATHER_BLOCK).min(inner), lanes, (i, span) =>
            to.store(i, from.load(i, span), span),
          );
        };
        k.for(part.mul(block), part.add(1).mul(block).min(count), (slice) => {
          const source = outer.mul(length).add(checked(k, indices.load(slice), length));
          move(k.let(x.at(source.mul(inner))), k.let(y.at(outer.mul(count).add(slice).mul(inner))));
        });
      });
    },
  );

/** The result keeps the layout of `x`. */
export function gather(s: Schedule, x: OpenView, indices: OpenView, axis: number): OpenView {
  const order = axisOrderOf(x);
  const count = productOf(indices.dims);
  const [outer, length, inner] = sizesAround(
    order.map((at) => x.dims[at]),
    order.indexOf(axis),
  );
  const y = s.allocate(x.dtype, x.dims.with(axis, count), order);
  const block = divideUp(GATHER_BLOCK, maxOf(1, inner));
  const pieces = divideUp(maxOf(1, inner), GATHER_BLOCK);
  s.launch(
    gatherKernel(asBits(x).dtype, indices.dtype, order.at(-1) !== axis),
    { x: asBits(s.dense(x, order)), indices: s.dense(indices), y: asBits(y), count, length, inner, block, pieces },
    { count: productOf([outer, divideUp(count, block), pieces]), cost: slicesCost(outer, count, inner) },
  );
  return reshapedView(y, x.dims.toSpliced(axis, 1, ...indices.dims)) as OpenView;
}

const scatterAddKernel = (type: DType, indexType: DType, clearsSlices: boolean) =>
  defineKernel(
    'scatterAdd',
    `${type} ${indexType} ${clearsSlices}`,
    { slices: reads(type), indices: reads(indexType), y: updates(type), ...SLICES },
    (k, { slices, indices, y, count, length, inner }) =>
      k.for(k.begin, k.end, (item) => {
        const [outer, part] = k.unravel(item, [0, inner.add(SCATTER_COLUMNS - 1).div(SCATTER_COLUMNS)]);
        const first = k.let(part.mul(SCATTER_COLUMNS));
        const forSlices = (visit: (to: Pointer, from: Pointer, column: Scalar, span: Span) => void) =>
          k.for(0, count, (slice) => {
            const row = outer.mul(length).add(checked(k, indices.load(slice), length));
            const to = k.let(y.at(row.mul(inner)));
            const from = k.let(slices.at(outer.mul(count).add(slice).mul(inner)));
            const lanes = hasVectors(type) ? k.target.lanes : 1;
            k.forSpans(first, first.add(SCATTER_COLUMNS).min(inner), lanes, (i, span) => visit(to, from, i, span));
          });
        if (clearsSlices) forSlices((to, _from, i, span) => to.store(i, 0, span));
        forSlices((to, from, i, span) => to.store(i, to.load(i, span).add(from.load(i, span)), span));
      }),
  );

/** The adjoint of `gather`: zeros of `dims`, with each slice added at its index. `isSparse` lets the others hold anything. */
export function scatterAdd(
  s: Schedule,
  slices: OpenView,
  indices: OpenView,
  axis: number,
  dims: readonly Size[],
  isSparse = false,
): OpenView {
  const count = productOf(indices.dims);
  const flatDims = dims.with(axis, count);
  const flat = reshapedView(slices, flatDims) ?? (reshapedView(s.dense(slices), flatDims) as OpenView);
  // A sparse result in another order would have to be copied, whole, to its variable.
  const order = isSparse ? range(0, dims.length) : axisOrderOf(flat);
  const [outer, length, inner] = sizesAround(
    order.map((at) => dims[at]),
    order.indexOf(axis),
  );
  const y = s.allocate(slices.dtype, dims, order);
  const args = { slices: s.dense(flat, order), indices: s.dense(indices), y, count, length, inner };
  if (!isSparse) fillWithZeros(s, y);
  s.launch(scatterAddKernel(y.dtype, indices.dtype, isSparse), args, {
    count: times(outer, divideUp(inner, SCATTER_COLUMNS)),
    cost: slicesCost(outer, count, inner),
    flops: productOf([outer, count, inner]),
  });
  return y;
}

/**
 * Visits each index, with the element of `values` at its position and the element of `data` that it names. A gather
 * writes the values, and a scatter reads them.
 */
function elementsKernel(type: DType, indexType: DType, rank: number, action: 'gather' | 'none' | Combination) {
  const strides = indexList(rank);
  const signature = {
    data: { at: action === 'gather' ? reads(type) : updates(type), strides },
    values: { at: action === 'gather' ? writes(type) : reads(type), strides },
    indices: { at: reads(indexType), strides },
    dims: strides,
    length: 'index',
    step: 'index',
    linesPerItem: 'index',
  } as const;
  return defineKernel(
    action === 'gather' ? 'gatherElements' : 'scatterElements',
    `${type} ${indexType} ${rank} ${action}`,
    signature,
    (k, given) =>
      k.for(k.begin.mul(given.linesPerItem), k.end.mul(given.linesPerItem), (line) => {
        const position = k.unravel(line, given.dims.slice(0, -1));
        const [data, values, indices] = [given.data, given.values, given.indices].map(({ at, strides }) => {
          const first = k.let(at.at(k.offset(position, strides)));
          return (i: Scalar) => first.at(i.mul(strides[rank - 1]));
        });
        k.for(0, given.dims[rank - 1], (i) => {
          const named = k.let(data(i).at(checked(k, indices(i).load(), given.length).mul(given.step)));
          if (action === 'gather') values(i).store(0, named.load());
          else named.store(0, action === 'none' ? values(i).load() : named.load().binary(action, values(i).load()));
        });
      }),
  );
}

function launchElements(
  s: Schedule,
  data: OpenView,
  values: OpenView,
  indices: OpenView,
  axis: number,
  action: 'gather' | 'none' | Combination,
): void {
  const port = (view: OpenView) => ({ at: view, strides: view.strides });
  const { dims } = indices;
  const lines = productOf(dims.slice(0, -1));
  // Two updates may name one element, so a scatter keeps to one thread and to their order.
  const [count, linesPerItem] = action === 'gather' ? [lines, 1] : [minOf(lines, 1), lines];
  s.launch(
    elementsKernel(data.dtype, indices.dtype, dims.length, action),
    {
      data: { at: data, strides: data.strides.with(axis, 0) },
      values: port(values),
      indices: port(indices),
      dims,
      length: data.dims[axis],
      step: data.strides[axis],
      linesPerItem,
    },
    { count, cost: times(productOf(dims), INDEX_COST) },
  );
}

export function gatherElements(s: Schedule, x: OpenView, indices: OpenView, axis: number): OpenView {
  const y = s.allocate(x.dtype, indices.dims);
  launchElements(s, asBits(x), asBits(y), indices, axis, 'gather');
  return y;
}

export function scatterElements(
  s: Schedule,
  x: OpenView,
  indices: OpenView,
  values: OpenView,
  axis: number,
  reduction: 'none' | Combination,
): OpenView {
  const y = s.allocate(x.dtype, x.dims);
  copy(s, x, y);
  const typed = (view: OpenView) => (reduction === 'none' ? asBits(view) : view);
  launchElements(s, typed(y), typed(values), indices, axis, reduction);
  return y;
}

/** The integers from 0 up to `count`. */
export const positions = (s: Schedule, count: Size): OpenView => ({
  ...offsetTable(s, [{ size: count, stride: 1 }]),
  dims: [count],
});
