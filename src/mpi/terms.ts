/**
 * Finds where a graph reduces the rows of a batch. Each such value is a term: the ranks compute it for their shares, and
 * its value for the whole batch follows from theirs. A loss or a metric is then a small function of terms.
 */
import { ancestorsOf } from '../ir/extract.js';
import type { Graph, Op, Value } from '../ir/graph.js';
import { isOp } from '../ir/match.js';
import { isStatic } from '../ir/shape.js';
import { listOf } from '../ir/tensor-tools.js';
import { isOneNumber } from '../train/losses/count.js';

/** How the ranks' values of a term join. A mean is by their rows, and also serves where nothing better is known. */
export type Joint = 'sum' | 'mean' | 'max' | 'min' | 'norm';

const REDUCTIONS: Readonly<Record<string, Joint>> = {
  ReduceSum: 'sum',
  ReduceSumSquare: 'sum',
  ReduceL1: 'sum',
  ReduceMean: 'mean',
  ReduceMax: 'max',
  ReduceMin: 'min',
  ReduceL2: 'norm',
};

export const isClassLoss = (op: Op): boolean => isOp(op, 'SoftmaxCrossEntropyLoss', 'NegativeLogLikelihoodLoss');

const isScalar = (value: Value): boolean => value.maybeShape?.length === 0 && value.dtype !== 'string';
const hasFreeRows = ({ maybeShape }: Value): boolean => typeof maybeShape?.[0] !== 'number';

function numbersIn(value: Value | undefined): number[] | undefined {
  const data = value?.constant ?? value?.known;
  return data && listOf(data);
}

/** Whether a value is a size that has the number of rows as a factor. */
function countsRows({ producer: op }: Value): boolean {
  if (!op) return false;
  const [first, second] = op.inputs as Value[];
  if (isOp(op, 'Size')) return true;
  if (isOp(op, 'Shape')) return !op.attrs.start;
  if (isOp(op, 'Gather', 'Slice')) return numbersIn(second)?.[0] === 0 && countsRows(first);
  return isOp(op, 'ReduceProd', 'Reshape', 'Squeeze', 'Cast', 'Identity') && countsRows(first);
}

/** Where the batch size is fixed, shapes cannot tell rows from other axes, and only single numbers are terms. */
function takesRowsAway(op: Op, isBatchFree: boolean): boolean {
  const [x, axes] = op.inputs as Value[];
  const [output] = op.outputs;
  const takesFirst = !axes || !!numbersIn(axes)?.some((axis) => axis === 0 || -axis === x.maybeShape?.length);
  if (isOneNumber(output)) return takesFirst || x.maybeShape?.[0] !== 1;
  return isBatchFree && takesFirst && hasFreeRows(x) && isStatic(output.maybeShape);
}

/** Nothing for an output that still has rows. */
function jointOf(op: Op, output: Value, isBatchFree: boolean): Joint | undefined {
  const reduction = REDUCTIONS[op.definition.type];
  if (reduction && takesRowsAway(op, isBatchFree)) return reduction;
  // A product that has no free size left, such as a covariance, has summed over the rows.
  if (isOp(op, 'MatMul', 'Gemm') && isBatchFree && !op.inputs[2] && isStatic(output.maybeShape)) {
    if (op.inputs.every((input) => input?.maybeShape && !isStatic(input.maybeShape))) return 'sum';
  }
  if (!isScalar(output)) return undefined;
  if (isClassLoss(op)) return (op.attrs as { reduction: string }).reduction === 'sum' ? 'sum' : 'mean';
  return countsRows(output) ? 'sum' : 'mean';
}

export class Terms {
  readonly #joints = new Map<Value, Joint>();
  readonly #ofRows = new Set<Value>();
  /** The terms, and what is computed from them and from weights. */
  readonly #reduced = new Set<Value>();
  /** Random numbers that owe nothing to the batch, and yet differ between ranks. */
  readonly #drawn = new Set<Value>();

  constructor(graph: Graph, batch: readonly Value[]) {
    for (const input of batch) this.#note(input, isScalar(input) ? 'mean' : undefined);
    const isBatchFree = [...this.#ofRows].slice(0, 1).every(hasFreeRows);
    for (const op of graph.ops) {
      const reads = (values: ReadonlySet<Value>) => op.inputs.some((input) => input && values.has(input));
      for (const output of op.outputs) {
        if (reads(this.#ofRows)) this.#note(output, jointOf(op, output, isBatchFree));
        // A count of rows can become a size again.
        else if (reads(this.#reduced) && !isStatic(output.maybeShape)) this.#ofRows.add(output);
        else if (op.definition.random || reads(this.#drawn)) {
          if (isScalar(output)) this.#note(output, 'mean');
          else this.#drawn.add(output);
        } else if (reads(this.#reduced)) this.#reduced.add(output);
      }
    }
  }

  #note(value: Value, joint: Joint | undefined): void {
    (joint ? this.#reduced : this.#ofRows).add(value);
    if (joint) this.#joints.set(value, joint);
  }

  jointOf(value: Value): Joint | undefined {
    return this.#joints.get(value);
  }

  hasRows(value: Value): boolean {
    return this.#ofRows.has(value);
  }

  isReduced(value: Value): boolean {
    return this.#reduced.has(value);
  }

  /** What reduced values are computed from, back to the terms and themselves included. */
  behind(values: readonly Value[]): Value[] {
    return [...ancestorsOf(values, new Set(this.#joints.keys()))].filter((value) => this.#reduced.has(value));
  }

  /** The terms among those. */
  of(values: readonly Value[]): Value[] {
    return this.behind(values).filter((value) => this.#joints.has(value));
  }
}

const sumOf = (values: readonly number[]): number => values.reduce((sum, x) => sum + x, 0);

/** An element of a term for the whole batch, from those of the ranks that have rows, and their shares of the rows. */
export function joined(joint: Joint, values: readonly number[], shares: readonly number[]): number {
  switch (joint) {
    case 'sum':
      return sumOf(values);
    case 'mean':
      // A size or a scalar that all have alike stays exact.
      return values.every((x) => x === values[0]) ? values[0] : sumOf(values.map((x, i) => x * shares[i]));
    case 'max':
      return Math.max(...values);
    case 'min':
      return Math.min(...values);
    case 'norm':
      return Math.hypot(...values);
  }
}

export const hasFixedSlope = (joint: Joint): boolean => joint === 'sum' || joint === 'mean';

/** How that changes with the value of one rank. */
export function slopeOf(joint: Joint, values: readonly number[], shares: readonly number[], own: number): number {
  if (hasFixedSlope(joint)) return joint === 'sum' ? 1 : shares[own];
  const whole = joined(joint, values, shares);
  if (joint === 'norm') return whole > 0 ? values[own] / whole : 0;
  return values[own] === whole ? 1 / values.filter((x) => x === whole).length : 0;
}
