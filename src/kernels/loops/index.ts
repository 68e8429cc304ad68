/** Lays a nest over memory: picks the order of its axes, the tiles, and how sums are shared between threads. */

import { computeType } from '../../ir/dtype.js';
import { Scalar, scalarFolder } from '../../ir/scalar.js';
import { range } from '../../ir/shape.js';
import { broadcast } from '../axes.js';
import type { OpenView, Schedule, View } from '../schedule.js';
import {
  divideUp,
  isEqual,
  isLess,
  magnitudeOf,
  maxOf,
  minOf,
  plus,
  productOf,
  roundUp,
  times,
} from '../sizes/arithmetic.js';
import type { Size } from '../sizes/tape.js';
import { asBits, axisOrderOf, type ColumnLayout, columnLayout, repeats, stridesIn } from '../views.js';
import { keptValues, type LoopShape, lanesOf, loopKernel } from './kernel.js';
import { copyNest, type Nest, type NestStep, singleStep, usesReductions } from './nest.js';

/** Elements in a tile: enough to hide the divisions that find it, and few enough for threads to share the work. */
const TILE_ELEMENTS = 4096;
/** Rows summed into one partial result, which bounds the rounding error of a long sum. */
const MOST_SUMMED_ROWS = 256;
/** The columns of a tile with running sums, and of one with a transposed operand. Both stay in the first-level cache. */
const MOST_SUMMED_COLUMNS = 512;
const MOST_STRIDED_COLUMNS = 32;
/** Nests of up to four axes share one kernel, so that axes which happen to merge do not call for another. */
const LEAST_OUTER_RANK = 2;
/** Vector instructions that a transcendental function takes, about. */
const FUNCTION_COST = 12;

/** An axis of the nest, with its stride in each operand and then in each output. */
interface LoopAxis {
  readonly size: Size;
  readonly strides: readonly Size[];
  readonly isReduced: boolean;
}

function loopAxes({ dims, reducedAxes }: Nest<Size>, views: readonly OpenView[], order: readonly number[]): LoopAxis[] {
  const axes: LoopAxis[] = [];
  for (const axis of order.filter((axis) => !isEqual(dims[axis], 1))) {
    const strides = views.map((view) => view.strides[axis]);
    const isReduced = reducedAxes.includes(axis);
    const outer = axes.at(-1);
    const joins =
      outer?.isReduced === isReduced &&
      strides.every((stride, i) => isEqual(outer.strides[i], times(stride, dims[axis])));
    axes.push({ size: times(dims[axis], joins ? (axes.pop() as LoopAxis).size : 1), strides, isReduced });
  }
  return axes;
}

const unitAxis = (strides: readonly Size[], isReduced = false): LoopAxis => ({ size: 1, strides, isReduced });

/** The order in memory that most of the full-sized operands have. */
export function commonOrder(dims: readonly Size[], operands: readonly OpenView[]): number[] {
  const orders = operands.filter((view) => !repeats(view)).map(axisOrderOf);
  const votes = (order: number[]) => orders.filter((other) => other.every((axis, i) => axis === order[i])).length;
  return orders.reduce(
    (best, order) => (votes(order) > votes(best) ? order : best),
    orders[0] ?? range(0, dims.length),
  );
}

function costOf(steps: readonly NestStep[]): number {
  let cost = 0;
  const isCheap = /^(add|sub|mul|min|max|neg|abs|select|less|lessOrEqual|equal|and|or|xor|not|cast|input|constant)$/;
  const visit = scalarFolder<void>(({ kind }) => {
    cost += isCheap.test(kind) ? 1 : FUNCTION_COST;
  });
  for (const { formula } of steps) visit(formula);
  return cost;
}

interface Tiling {
  readonly outer: readonly LoopAxis[];
  readonly rows: LoopAxis;
  readonly columns: LoopAxis;
  readonly tile: { readonly rows: Size; readonly columns: Size };
}

function tiling(
  axes: readonly LoopAxis[],
  rows: LoopAxis,
  columns: LoopAxis,
  mostColumns: number,
  tileRows?: Size,
): Tiling {
  const outer = axes.filter((axis) => axis !== rows && axis !== columns);
  while (outer.length < LEAST_OUTER_RANK) outer.unshift(unitAxis(rows.strides.map(() => 0)));
  const width = maxOf(1, minOf(columns.size, mostColumns));
  return { outer, rows, columns, tile: { rows: tileRows ?? divideUp(TILE_ELEMENTS, width), columns: width } };
}

/** With lower tiles, where there would be fewer than threads. */
function sharedAmong(threads: number, plan: Tiling): Tiling {
  const lines = productOf([...plan.outer, plan.rows].map(({ size }) => size));
  return { ...plan, tile: { ...plan.tile, rows: minOf(plan.tile.rows, maxOf(1, divideUp(lines, threads))) } };
}

/** An axis of nothing still has one tile if it is reduced, in which the neutral element is written. */
const tilesAlong = ({ size, isReduced }: LoopAxis, step: Size): Size =>
  isReduced ? maxOf(1, divideUp(size, step)) : divideUp(size, step);
const gridOf = ({ outer, rows, columns, tile }: Tiling): Size[] => [
  ...outer.map(({ size }) => size),
  tilesAlong(rows, tile.rows),
  tilesAlong(columns, tile.columns),
];

/** `partStrides` says, for each entry of the grid, how far on the partial results of a reduction lie. */
function launchTiles(
  s: Schedule,
  steps: readonly NestStep[],
  operands: readonly OpenView[],
  outputs: readonly OpenView[],
  plan: Tiling,
  partStrides?: readonly Size[],
): void {
  const { outer, rows, columns, tile } = plan;
  const outputSteps = steps.filter(({ isOutput }) => isOutput);
  const layoutOf = (port: number): ColumnLayout => {
    const step = outputSteps[port - operands.length];
    // The stride of a lone column says nothing, and must not call for another kernel than a longer row would.
    if (step && isEqual(columns.size, 1)) return step.isReduced && columns.isReduced ? 'repeated' : 'contiguous';
    return columnLayout(columns.strides[port]);
  };
  const views = [...operands, ...outputs];
  const described = views.map(({ dtype }, port) => ({ type: dtype, layout: layoutOf(port) }));
  const shape: LoopShape = {
    steps,
    operands: described.slice(0, operands.length),
    outputs: described.slice(operands.length),
    outerRank: outer.length,
    reducesRows: rows.isReduced && !columns.isReduced,
  };
  const ports = views.map((data, port) => {
    const row = rows.strides[port];
    const column = columns.strides[port];
    const moves = [...outer.map(({ strides }) => strides[port]), times(row, tile.rows), times(column, tile.columns)];
    const isPartial = partStrides && outputSteps[port - operands.length]?.reduction;
    // With both reduced, each row of a tile has a partial result of its own.
    const rowPart =
      isPartial && columns.isReduced && rows.isReduced ? divideUp(partStrides[outer.length], tile.rows) : 0;
    return {
      data,
      row: plus(row, rowPart),
      column,
      tile: isPartial ? moves.map((move, i) => plus(move, partStrides[i])) : moves,
    };
  });
  const scratchPitch = plus(roundUp(columns.size, s.target.lanes), s.target.lanes);
  const grid = gridOf(plan);
  const strided = described.filter(({ layout }) => layout === 'strided').length;
  const lines = productOf([...outer, rows].map(({ size }) => size));
  const lanes = lanesOf(s.target.lanes, shape);
  const vectors = times(lines, divideUp(columns.size, lanes));
  s.launch(
    loopKernel(shape),
    {
      operands: ports.slice(0, operands.length),
      outputs: ports.slice(operands.length),
      scratch: keptValues(shape).map((value) =>
        s.allocate(steps[value - operands.length].formula.type, [s.threads, scratchPitch]),
      ),
      scratchPitch,
      grid,
      size: { rows: rows.size, columns: columns.size },
      tile,
    },
    {
      count: productOf(grid),
      cost: times(vectors, costOf(steps) + 2 * views.length + strided * lanes),
      flops: productOf([
        lines,
        columns.size,
        steps.filter(({ formula, reduction }) => reduction || formula.kind !== 'input').length,
      ]),
      isPointwise: steps.every(({ reduction }) => !reduction),
    },
  );
}

/** Where all axes have one element, an operand that has the last axis counts as lying along it, as it would if longer. */
const innermost = (axes: readonly LoopAxis[], views: readonly OpenView[], isReduced = false): LoopAxis =>
  axes.at(-1) ??
  unitAxis(
    views.map(({ strides }) => (isEqual(strides.at(-1) ?? 0, 0) ? 0 : 1)),
    isReduced,
  );

function map(s: Schedule, nest: Nest<Size>, operands: readonly OpenView[], outputs: readonly OpenView[]): void {
  const views = [...operands, ...outputs];
  const axes = loopAxes(nest, views, axisOrderOf(outputs[0]));
  const columns = innermost(axes, views);
  // A transposed operand is read in narrow tiles, down the axis along which it is contiguous.
  const across = axes.find(({ strides }) =>
    strides.some((stride, port) => isEqual(stride, 1) && isLess(1, magnitudeOf(columns.strides[port]))),
  );
  const rows = across ?? axes.at(-2) ?? unitAxis(views.map(() => 0));
  const plan = tiling(axes, rows, columns, across ? MOST_STRIDED_COLUMNS : TILE_ELEMENTS);
  launchTiles(s, nest.steps, operands, outputs, sharedAmong(s.threads, plan));
}

/** Each tile reduces its own part, and a second launch combines the parts in a fixed order. */
function reduceInParts(
  s: Schedule,
  nest: Nest<Size>,
  operands: readonly OpenView[],
  outputs: readonly OpenView[],
  order: readonly number[],
): void {
  const views = [...operands, ...outputs.map((view) => broadcast(view, nest.dims))];
  const axes = loopAxes(nest, views, order);
  const still = views.map(() => 0);
  const columns = innermost(axes, views, true);
  const reduced = axes.filter((axis) => axis.isReduced);
  const longest = reduced.reduce((a, b) => (isLess(a.size, b.size) ? b : a), reduced[0] ?? unitAxis(still, true));
  const plan = columns.isReduced
    ? tiling(axes, axes.at(-2) ?? unitAxis(still), columns, TILE_ELEMENTS)
    : tiling(axes, longest, columns, MOST_SUMMED_COLUMNS, MOST_SUMMED_ROWS);

  const steps = nest.steps.filter(({ isOutput }) => isOutput);
  const resultSize = productOf(nest.dims.filter((_, axis) => !nest.reducedAxes.includes(axis)));
  const bothReduced = columns.isReduced && plan.rows.isReduced;
  const counts = gridOf(plan).with(-2, bothReduced ? plan.rows.size : (gridOf(plan).at(-2) ?? 1));
  const partCounts = [...plan.outer, plan.rows, columns].map(({ isReduced }, i) => (isReduced ? counts[i] : 1));
  const partStrides = stridesIn(partCounts).map((stride, i) => (partCounts[i] === 1 ? 0 : times(stride, resultSize)));
  if (bothReduced) partStrides[plan.outer.length] = times(partStrides[plan.outer.length], plan.tile.rows);
  const parts = outputs.map((view, slot) =>
    steps[slot].reduction ? s.allocate(computeType(view.dtype), [productOf(partCounts), resultSize]) : view,
  );
  launchTiles(s, nest.steps, operands, parts, plan, partStrides);

  steps.forEach(({ reduction }, slot) => {
    if (!reduction) return;
    const all = parts[slot];
    const rows = { size: all.dims[0], strides: [resultSize, 0], isReduced: true };
    const line = { size: resultSize, strides: [1, 1], isReduced: false };
    const total = all.dtype === outputs[slot].dtype ? outputs[slot] : s.allocate(all.dtype, [resultSize]);
    const step = { formula: Scalar.input(0, all.dtype), reduction, isReduced: true, isOutput: true };
    launchTiles(s, [step], [all], [total], tiling([], rows, line, MOST_SUMMED_COLUMNS, maxOf(1, rows.size)));
    if (total === outputs[slot]) return;
    const flat = { ...outputs[slot], dims: total.dims, strides: total.strides };
    map(s, singleStep(total.dims, Scalar.input(0, total.dtype).cast(flat.dtype)), [total], [flat]);
  });
}

/**
 * Runs a nest on operands that broadcast to its dims. Gives a view for each output, in which reduced axes have size 1.
 * It gives nothing if steps use the result of a reduction but the layout does not let a row stay in cache meanwhile.
 * `rowMajor` asks for outputs in that order, rather than in the operands'.
 */
export function runNest<U extends Size = number>(
  s: Schedule,
  nest: Nest<U>,
  given: readonly View<U>[],
  rowMajor = false,
): View<U>[] | undefined {
  const { dims, reducedAxes, steps } = nest;
  const operands = given.map((view) => broadcast(view, dims));
  const reduces = steps.some(({ reduction }) => reduction);
  const order = rowMajor && !reduces ? range(0, dims.length) : commonOrder(dims, operands);
  const keptDims = dims.map((size, axis) => (reducedAxes.includes(axis) ? 1 : size));
  const outputs = steps
    .filter(({ isOutput }) => isOutput)
    .map(({ formula, isReduced }) => s.allocate(formula.type, isReduced ? keptDims : dims, order));
  if (!reduces) {
    map(s, nest, operands, outputs);
    return outputs;
  }
  const views = [...operands, ...outputs.map((view) => broadcast(view, dims))];
  const axes = loopAxes(nest, views, order);
  const reduced = axes.filter(({ isReduced }) => isReduced);
  const still = views.map(() => 0);
  if (
    reducedAxes.length < dims.length &&
    (reduced.length === 0 || (reduced.length === 1 && reduced[0] === axes.at(-1))) &&
    reducedAxes.includes(order[dims.length - 1])
  ) {
    const columns =
      reduced[0] ??
      unitAxis(
        views.map(({ strides }, port) => (port < operands.length && !isEqual(strides.at(-1) ?? 0, 0) ? 1 : 0)),
        true,
      );
    const rows = axes.findLast(({ isReduced }) => !isReduced) ?? unitAxis(still);
    launchTiles(s, steps, operands, outputs, sharedAmong(s.threads, tiling(axes, rows, columns, Infinity)));
    return outputs;
  }
  if (usesReductions(steps, operands.length)) return undefined;
  reduceInParts(s, nest, operands, outputs, order);
  return outputs;
}

/** Writes the elements of one view, broadcast, to another. */
export function copy(s: Schedule, from: OpenView, to: OpenView): void {
  const source = asBits(broadcast(from, to.dims));
  const target = asBits(to);
  map(s, copyNest(to.dims, source.dtype), [source], [target]);
}

export function fillWithZeros(s: Schedule, to: OpenView): void {
  const target = asBits(to);
  map(s, singleStep(to.dims, Scalar.constant(0, target.dtype)), [], [target]);
}
