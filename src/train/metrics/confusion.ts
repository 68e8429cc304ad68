/** Scores of a classifier, from what it gave and what was right. */
import type { Op, Value } from '../../ir/graph.js';
import { isOp } from '../../ir/match.js';
import type { Tensor } from '../../ir/tensor.js';
import { numbersOf } from '../../ir/tensor-tools.js';
import { MOVES } from '../../ops/core/weight-flow.js';

/** How far a row of probabilities in 16 bits may be from a sum of 1. */
const SUM_TOLERANCE = 1e-2;

export const lastComputation = ({ producer }: Value): Op | undefined =>
  isOp(producer, ...MOVES) ? lastComputation(producer?.inputs[0] as Value) : producer;

export const sumOf = (list: readonly number[]): number => list.reduce((sum, x) => sum + x, 0);
export const placeOfMost = (list: readonly number[]): number =>
  list.reduce((best, x, place) => (x > list[best] ? place : best), 0);

export function rowsOf(x: Tensor, width: number): number[][] {
  const values = numbersOf(x);
  return Array.from({ length: x.size / width }, (_, row) =>
    Array.from({ length: width }, (_, i) => values[row * width + i]),
  );
}

/** For each row, the probability of each class. `x` is what `output` gave. A single score stands for two classes. */
export function probabilitiesOf(x: Tensor, width: number, output: Value): number[][] {
  const last = lastComputation(output);
  const rows = rowsOf(x, width);
  if (width === 1)
    return rows.map(([score]) => (isOp(last, 'Sigmoid') ? score : 1 / (1 + Math.exp(-score)))).map((p) => [1 - p, p]);
  const isDistribution = (row: number[]) => row.every((p) => p >= 0) && Math.abs(sumOf(row) - 1) < SUM_TOLERANCE;
  // A layer gives logits, whatever they happen to add up to.
  if (!isOp(last, 'Add', 'Gemm', 'MatMul', 'Conv') && rows.every(isDistribution)) return rows;
  return rows.map((row) => {
    const most = row[placeOfMost(row)];
    const weights = row.map((logit) => Math.exp(logit - most));
    const total = sumOf(weights);
    return weights.map((weight) => weight / total);
  });
}

/** The class of each of `rows` rows, from labels or from soft targets. */
export function labelsOf(targets: Tensor, rows: number, width: number): number[] {
  const given = rowsOf(targets, targets.size / rows);
  return given.map((row) => (row.length > 1 ? placeOfMost(row) : width === 1 ? Number(row[0] > 0.5) : row[0]));
}

export interface ClassScores {
  readonly precision: number;
  readonly recall: number;
  readonly f1: number;
  /** How many rows are of this class. */
  readonly rows: number;
}

/** As in scikit-learn, a share of nothing is 0. */
const share = (part: number, whole: number): number => (whole === 0 ? 0 : part / whole);

export class Confusion {
  /** By the right class and then by the given one. Most pairs of many classes never occur. */
  readonly #counts = new Map<number, Map<number, number>>();
  readonly #given = new Map<number, number>();

  add(right: number, given: number): void {
    const row = this.#counts.get(right) ?? new Map<number, number>();
    this.#counts.set(right, row.set(given, (row.get(given) ?? 0) + 1));
    this.#given.set(given, (this.#given.get(given) ?? 0) + 1);
  }

  count(right: number, given: number): number {
    return this.#counts.get(right)?.get(given) ?? 0;
  }

  /** Those that were right or given at least once. */
  get classes(): number[] {
    return [...new Set([...this.#counts.keys(), ...this.#given.keys()])].sort((a, b) => a - b);
  }

  scoresOf(label: number): ClassScores {
    const hits = this.count(label, label);
    const rows = sumOf([...(this.#counts.get(label)?.values() ?? [])]);
    const given = this.#given.get(label) ?? 0;
    return { precision: share(hits, given), recall: share(hits, rows), f1: share(2 * hits, rows + given), rows };
  }

  /** The mean over the classes. */
  mean(score: keyof ClassScores): number {
    const { classes } = this;
    return share(sumOf(classes.map((label) => this.scoresOf(label)[score])), classes.length);
  }
}
