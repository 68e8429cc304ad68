/** Elementwise work on the sums of a product while they are still in cache: a bias, an activation, a residual. */

import type { DType } from '../../ir/dtype.js';
import { inputReplacer, Scalar, scalarFolder, scalarKey } from '../../ir/scalar.js';
import { axesOf, broadcast, type OpenAxis } from '../axes.js';
import {
  hasVectors,
  type KernelBuilder,
  type Pointer,
  reads,
  type Span,
  type Variables,
  vectorizes,
  writes,
} from '../language/index.js';
import type { OpenView, Schedule, View } from '../schedule.js';
import { isEqual } from '../sizes/arithmetic.js';
import type { Size } from '../sizes/tape.js';
import { columnLayout } from '../views.js';
import { offsetAt, offsetsOf, offsetsParameter } from './offsets.js';
import { CACHE_LINE_FLOATS } from './pack.js';

export interface Epilogue<U extends Size = number> {
  /** They broadcast to the dims of the product. */
  readonly operands: readonly View<U>[];
  /** Input 0 is the sum, and input i + 1 is operand i. Each result has an output of its own. */
  readonly results: readonly Scalar[];
}

/** An epilogue with its outputs. All views have the same dims, and the outputs have the same strides. */
export interface Destination<U extends Size = number> extends Epilogue<U> {
  readonly outputs: readonly View<U>[];
}

export function allocateDestination<U extends Size = number>(
  s: Pick<Schedule, 'allocate'>,
  type: DType,
  dims: readonly Size<U>[],
  axisOrder?: readonly number[],
  { operands, results }: Epilogue<U> = { operands: [], results: [Scalar.input(0, type)] },
): Destination<U> {
  return {
    results,
    operands: operands.map((operand) => broadcast(operand, dims)),
    outputs: results.map((result) => s.allocate(result.type, dims, axisOrder)),
  };
}

/** Gives all its views the same new shape. */
export function mapViews({ operands, outputs, results }: Destination, change: (view: View) => View): Destination {
  return { results, operands: operands.map(change), outputs: outputs.map(change) };
}

/** Vector instructions that a transcendental function takes, about. */
const FUNCTION_COST = 20;
const CHEAP_KINDS = /^(add|sub|mul|min|max|neg|abs|select|less|lessOrEqual|equal|and|or|not|input|constant)$/;

/**
 * What a kernel needs to write a destination. The last axis is the columns, along which outputs are contiguous.
 * `rowAxes` puts the other axes in the order in which the kernel numbers its rows.
 */
export function planEpilogue(s: Schedule, destination: Destination<Size>, rowAxes = (axes: OpenAxis[]) => axes) {
  const { operands, outputs, results } = destination;
  const rowsOf = (view: OpenView) => offsetsOf(s, rowAxes(axesOf(view).slice(0, -1)));
  const columnStride = (view: OpenView) => view.strides[view.strides.length - 1];
  const layouts = operands.map((view) => columnLayout(columnStride(view)));
  // A bias or a bound is the same in every row. Short rows would spend much of their time finding it.
  const isShared = operands.map(({ strides }) => strides.slice(0, -1).every((stride) => isEqual(stride, 0)));
  const rows = offsetsParameter(s.target);
  const signature = {
    operands: operands.map(({ dtype }) => ({ data: reads(dtype), rows, columnStride: 'index' as const })),
    outputs: outputs.map(({ dtype }) => writes(dtype)),
    outputRows: rows,
  };
  let cost = outputs.length;
  results.forEach(
    scalarFolder<void>(({ kind }) => {
      cost += CHEAP_KINDS.test(kind) ? 1 : FUNCTION_COST;
    }),
  );

  /** Starts on a row, at a column. The function that it gives finishes the sums `index` columns further on. */
  const openRow = (
    k: KernelBuilder,
    variables: Variables<typeof signature>,
    row: Scalar,
    column: Scalar,
    lanes: number,
  ) => {
    const start = k.let(offsetAt(variables.outputRows, row).add(column));
    const targets = variables.outputs.map((output) => k.let(output.at(start)));
    const loaders = variables.operands.map(({ data, rows, columnStride }, position) => {
      const line = isShared[position] ? data : data.at(offsetAt(rows, row));
      const along = { repeated: 0, contiguous: column, strided: column.mul(columnStride) }[layouts[position]];
      const first = k.let(line.at(along));
      if (layouts[position] === 'contiguous') return (index: Scalar, span: Span) => first.load(index, span);
      if (layouts[position] === 'repeated') {
        const value = first.loadSplat(0, { lanes });
        return () => value;
      }
      return (index: Scalar, span: Span) => first.loadStrided(index.mul(columnStride), columnStride, span);
    });
    return (index: Scalar, span: Span, sum: Scalar) => {
      const inputs = [sum, ...loaders.map((load) => load(index, span))];
      const values = results.map(inputReplacer((position) => inputs[position]));
      for (const [position, value] of values.entries()) targets[position].store(index, value, span);
    };
  };
  const isWide = vectorizes(results) && operands.every(({ dtype }) => hasVectors(dtype));

  return {
    key: `${operands.map(({ dtype }) => dtype)} ${layouts} ${isShared} ${scalarKey(results)}`,
    signature,
    args: {
      operands: operands.map((data) => ({ data, rows: rowsOf(data), columnStride: columnStride(data) })),
      outputs,
      outputRows: rowsOf(outputs[0]),
    },
    /** Of one vector. */
    cost,
    /** Asks for the memory that `finishRow` will touch, so that it arrives while the sums are made. */
    prefetchRow(
      k: KernelBuilder,
      variables: Variables<typeof signature>,
      { row, column, count }: { row: Scalar; column: Scalar; count: Scalar },
    ): void {
      const start = offsetAt(variables.outputRows, row);
      const read = variables.operands.filter(
        (_, position) => !isShared[position] && layouts[position] === 'contiguous',
      );
      const lines = [
        ...variables.outputs.map((output) => output.at(start)),
        ...read.map(({ data, rows }) => data.at(offsetAt(rows, row))),
      ].map((line) => k.let(line.at(column)));
      k.for(0, count, (index) => lines.forEach((line) => void line.prefetch(index)), CACHE_LINE_FLOATS);
    },
    /** Finishes `count` columns of a row, from `column` on, whose sums lie in a line at `sums`. */
    finishRow(
      k: KernelBuilder,
      variables: Variables<typeof signature>,
      { row, column, count, sums }: { row: Scalar; column: Scalar; count: Scalar; sums: Pointer },
    ): void {
      const lanes = isWide && hasVectors(sums.type) ? k.target.lanes : 1;
      const finish = openRow(k, variables, row, column, lanes);
      const step = (index: Scalar, span: Span) => finish(index, span, sums.load(index, span));
      // Beside short work the test for a tail counts, and a second copy of the code does not.
      const whole = lanes > 1 && cost < FUNCTION_COST ? k.let(count.and(-lanes)) : 0;
      if (whole !== 0) k.for(0, whole, (index) => step(index, { lanes }), lanes);
      k.forSpans(whole, count, lanes, step);
    },
  };
}

export type EpiloguePlan = ReturnType<typeof planEpilogue>;
