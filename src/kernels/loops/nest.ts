/** Elementwise work and reductions over one set of dims, fused: what every backend's loop kernel is made from. */

import { inputReplacer, Scalar, scalarFolder, scalarKey } from '../../ir/scalar.js';
import type { Combination } from '../../ops/reduce/reduce.js';
import type { Size } from '../sizes/tape.js';

/** One value of a nest. Values are numbered: first the operands, then the steps. */
export interface NestStep {
  /** Its inputs are the numbers of earlier values. */
  readonly formula: Scalar;
  /** Set if the formula is combined over the reduced axes. */
  readonly reduction?: Combination;
  /** Whether the value exists once for all positions of the reduced axes. Reductions do, and what follows from them. */
  readonly isReduced: boolean;
  readonly isOutput: boolean;
}

export interface Nest<U extends Size = number> {
  readonly dims: readonly Size<U>[];
  /** The axes that all its reductions run over. */
  readonly reducedAxes: readonly number[];
  readonly steps: readonly NestStep[];
}

export const nestKey = (steps: readonly NestStep[]): string =>
  `${steps.map(({ reduction = '', isReduced, isOutput }) => `${reduction}${+isReduced}${+isOutput}`)} ${scalarKey(steps.map(({ formula }) => formula))}`;

/** The numbers of the values that a formula reads. */
export function readsOf(formula: Scalar): number[] {
  const found = new Set<number>();
  scalarFolder<void>(({ kind, value }) => void (kind === 'input' && found.add(Number(value))))(formula);
  return [...found];
}

/** For each value, after how many passes over the reduced axes it is there. */
export function passesOf(steps: readonly NestStep[], operandCount: number): number[] {
  const passes = new Array<number>(operandCount).fill(0);
  for (const { formula, reduction } of steps) {
    passes.push(Math.max(0, ...readsOf(formula).map((value) => passes[value])) + (reduction ? 1 : 0));
  }
  return passes;
}

/** The outputs of steps that reduce nothing, each as one expression over the operands. */
export function composed(steps: readonly NestStep[], operands: readonly Scalar[]): Scalar[] {
  const values = [...operands];
  for (const { formula } of steps) values.push(inputReplacer((value) => values[value])(formula));
  return values.slice(operands.length).filter((_, position) => steps[position].isOutput);
}

/** The nest that writes one expression. */
export const singleStep = <U extends Size = number>(dims: readonly Size<U>[], formula: Scalar): Nest<U> => ({
  dims,
  reducedAxes: [],
  steps: [{ formula, isReduced: false, isOutput: true }],
});

/** The nest that copies its one operand. */
export const copyNest = <U extends Size = number>(dims: readonly Size<U>[], type: Scalar['type']): Nest<U> =>
  singleStep(dims, Scalar.input(0, type));

/** Whether any step goes on from the result of a reduction. */
export const usesReductions = (steps: readonly NestStep[], operandCount: number): boolean =>
  steps.some(({ formula }) => readsOf(formula).some((value) => steps[value - operandCount]?.isReduced));
