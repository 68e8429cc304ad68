/** The chance of each class, from those of each pair of classes: the second method of Wu, Lin and Weng, as in LIBSVM. */
import { define, INTERNAL_DOMAIN } from '../../ir/definition.js';
import { type Inputs, Op, type Tensors } from '../../ir/graph.js';
import { range } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { listOf, tensorOf } from '../../ir/tensor-tools.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';

/** LIBSVM stops well short of the exact answer, and its users expect its numbers. */
const TOLERANCE = 0.005;
const MOST_ROUNDS = 100;

const dot = (x: readonly number[], y: readonly number[]): number => x.reduce((sum, term, i) => sum + term * y[i], 0);

/** Minimizes p·Qp over the p that add up to 1, one entry at a time. */
function coupled(classes: number, beats: (winner: number, loser: number) => number): number[] {
  const all = range(0, classes);
  const losses = (i: number) => all.reduce((sum, j) => (j === i ? sum : sum + beats(j, i) ** 2), 0);
  const matrix = all.map((i) => all.map((j) => (i === j ? losses(i) : -beats(i, j) * beats(j, i))));
  let chances = all.map(() => 1 / classes);
  for (let round = 0; round < MOST_ROUNDS; round++) {
    let slopes = matrix.map((row) => dot(row, chances));
    const level = dot(chances, slopes);
    if (slopes.every((slope) => Math.abs(slope - level) < TOLERANCE / classes)) break;
    for (const [i, row] of matrix.entries()) {
      const step = (dot(chances, slopes) - slopes[i]) / row[i];
      chances = chances.map((chance, j) => (j === i ? chance + step : chance) / (1 + step));
      slopes = slopes.map((slope, j) => (slope + step * row[j]) / (1 + step));
    }
  }
  return chances;
}

/** It takes [rows, classes, classes], the chances that one class beats another. It exists only in plans. */
export class CouplingOp extends Op<typeof CouplingOp.definition> {
  static readonly definition = define({
    domain: INTERNAL_DOMAIN,
    type: 'PairwiseCoupling',
    since: [1],
    inputs: ['x: float32'],
    outputs: ['y: float32'],
  });

  override setup({ x }: Inputs<CouplingOp>): ValueType[] {
    return [tensorType('float32', x.shape.slice(0, 2))];
  }

  override evaluate({ x }: Tensors<CouplingOp>): Tensor[] {
    const [rows, classes] = x.dims;
    const values = listOf(x);
    const chances = range(0, rows).flatMap((row) =>
      coupled(classes, (i, j) => values[(row * classes + i) * classes + j]),
    );
    return [tensorOf('float32', chances, [rows, classes])];
  }
}
