/** Metrics that are no mean over batches, and so are computed in JavaScript from all outputs and targets. */
import { type DType, isFloat } from '../../ir/dtype.js';
import { fail, quote, suggest } from '../../ir/errors.js';
import type { Value } from '../../ir/graph.js';
import { checkKeys } from '../../ir/options.js';
import { sameShape } from '../../ir/shape.js';
import { type Data, Tensor } from '../../ir/tensor.js';
import { copyOf } from '../../ir/tensor-tools.js';
import type { AnyModel } from '../../passes/rewrite-model.js';
import type { Batch } from '../batches/batch.js';
import { joinRows } from '../batches/rows.js';
import { type Comparison, checkMetrics, type Metrics } from '../losses/measure.js';
import type { BatchInput } from '../step/objective.js';
import { type ClassScores, Confusion, labelsOf, placeOfMost, probabilitiesOf, sumOf } from './confusion.js';

interface Context {
  readonly output: Value;
  readonly ignoreIndex: number | undefined;
}

/** A metric over the whole data, from `dataMetric`, `auc`, `precision`, `recall` or `f1Score`. */
export class DataMetric {
  /** @internal */
  constructor(
    /** Whether early stopping looks for less or for more of it. */
    readonly goal: 'min' | 'max',
    /** @internal */ readonly comparison: Comparison<string>,
    /** @internal */ readonly compute: (outputs: Tensor, targets: Tensor, context: Context) => number,
  ) {}
}

export type AnyMetrics = Readonly<Record<string, Metrics[string] | DataMetric>>;

/**
 * A metric from a plain function of one of the model's outputs and the targets, each with all rows of the data. They are
 * the first float output and the loss's target by default. Less is better, unless `goal` is `'max'`.
 */
export function dataMetric(
  compute: (outputs: Tensor, targets: Tensor) => number,
  options: Comparison<string> & { readonly goal?: 'min' | 'max' } = {},
): DataMetric {
  checkKeys('dataMetric', options, ['output', 'target', 'goal']);
  if (typeof compute !== 'function') fail('INVALID_ARGUMENT', 'dataMetric takes a function of outputs and targets.');
  return new DataMetric(options.goal ?? 'min', options, (outputs, targets) => compute(outputs, targets));
}

interface Guess {
  readonly probabilities: readonly number[];
  readonly label: number;
}

function classMetric(
  name: string,
  options: Comparison<string>,
  score: (guesses: readonly Guess[]) => number,
): DataMetric {
  checkKeys(name, options, ['output', 'target']);
  return new DataMetric('max', options, (outputs, targets, { output, ignoreIndex }) => {
    const width = outputs.dims.length > 1 ? (outputs.dims.at(-1) as number) : 1;
    if (targets.size !== outputs.size && targets.size * width !== outputs.size)
      fail('SHAPE_MISMATCH', `${name} needs the classes on the last axis of ${output}, and a label for each row.`);
    const rows = probabilitiesOf(outputs, width, output);
    const guesses = labelsOf(targets, rows.length, width).map((label, row) => ({ label, probabilities: rows[row] }));
    return score(guesses.filter(({ label }) => label !== ignoreIndex));
  });
}

/** The chance that a row of the class scores above one of another. Ties count half. */
function areaFor(guesses: readonly Guess[], wanted: number): number {
  const tallies = new Map<number, { own: number; others: number }>();
  for (const { probabilities, label } of guesses) {
    const tally = tallies.get(probabilities[wanted]) ?? { own: 0, others: 0 };
    tally[label === wanted ? 'own' : 'others']++;
    tallies.set(probabilities[wanted], tally);
  }
  let wins = 0;
  let below = 0;
  for (const [, { own, others }] of [...tallies].sort(([a], [b]) => a - b)) {
    wins += own * (below + others / 2);
    below += others;
  }
  return wins / (below * (guesses.length - below));
}

/** The area under the ROC curve. For more than two classes, it is the mean of each against the rest. */
export const auc = (options: Comparison<string> = {}): DataMetric =>
  classMetric('auc', options, (guesses) => {
    const classes = [...new Set(guesses.map(({ label }) => label))];
    if (classes.length < 2) fail('INVALID_DATA', 'auc needs rows of at least two classes.');
    // Of two, the second alone: one minus a tiny probability rounds to 1.
    if (guesses[0].probabilities.length === 2) return areaFor(guesses, 1);
    return sumOf(classes.map((label) => areaFor(guesses, label))) / classes.length;
  });

type ClassChoice = Comparison<string> & { readonly label?: number };

function confusionMetric(name: string, score: keyof ClassScores, { label, ...options }: ClassChoice): DataMetric {
  return classMetric(name, options, (guesses) => {
    const confusion = new Confusion();
    for (const guess of guesses) confusion.add(guess.label, placeOfMost(guess.probabilities));
    return label === undefined ? confusion.mean(score) : confusion.scoresOf(label)[score];
  });
}

/** The share of the rows given the class `label` that are of it, or without `label` its mean over the classes. */
export const precision = (options: ClassChoice = {}): DataMetric => confusionMetric('precision', 'precision', options);
/** The share of the rows of the class `label` that are given it, or without `label` its mean over the classes. */
export const recall = (options: ClassChoice = {}): DataMetric => confusionMetric('recall', 'recall', options);
/** The harmonic mean of precision and recall for the class `label`, or without `label` its mean over the classes. */
export const f1Score = (options: ClassChoice = {}): DataMetric => confusionMetric('f1Score', 'f1', options);

/** Those that are computed in the graph. */
export const graphMetrics = (metrics: AnyMetrics): Metrics =>
  Object.fromEntries(
    Object.entries(checkMetrics(metrics as Metrics)).filter(
      ([, metric]) => !((metric as unknown) instanceof DataMetric),
    ),
  );

/** Gathers what the data metrics among some metrics need, batch by batch. */
export class Gathering {
  readonly #parts: {
    readonly name: string;
    readonly metric: DataMetric;
    readonly position: number;
    readonly target: string;
    readonly context: Context;
    readonly outputs: Tensor[];
    readonly targets: Tensor[];
  }[] = [];

  /** `inputs` are what the loss takes. */
  constructor(metrics: AnyMetrics, model: AnyModel, inputs: readonly BatchInput[]) {
    const names = model.outputs.map(({ name }) => name);
    const declared = inputs.filter(({ target }) => target);
    for (const [name, metric] of Object.entries(metrics)) {
      if (!(metric instanceof DataMetric)) continue;
      const { output = model.outputs.find(({ type }) => isFloat(type as DType))?.name ?? names[0] } = metric.comparison;
      if (!names.includes(output))
        fail(
          'UNKNOWN_NAME',
          `The metric ${quote(name)} needs an output, not ${quote(output)}. ${suggest(output, names)}`,
        );
      const target =
        metric.comparison.target ??
        (declared.length === 1 ? declared[0].name : undefined) ??
        fail('INVALID_ARGUMENT', `The metric ${quote(name)} needs "target", as the loss has not exactly one.`);
      const ignoreIndex = declared.find((input) => input.name === target)?.target?.labels?.ignoreIndex;
      const context = { output: model.value(output), ignoreIndex };
      this.#parts.push({ name, metric, position: names.indexOf(output), target, context, outputs: [], targets: [] });
    }
  }

  get isEmpty(): boolean {
    return this.#parts.length === 0;
  }

  /** The output and the target of each metric in turn. */
  pick(batch: Batch, results: readonly Data[]): Tensor[] {
    return this.#parts.flatMap(({ name, position, target, outputs, targets }) => {
      const checked = (x: Data | undefined, what: string, [first]: readonly Tensor[]) =>
        x instanceof Tensor && x.dims.length > 0 && sameShape(x.dims.slice(1), (first ?? x).dims.slice(1))
          ? x
          : fail('SHAPE_MISMATCH', `The metric ${quote(name)} needs rows of one shape in ${what} of every batch.`);
      return [
        checked(results[position], 'the output', outputs),
        copyOf(checked(batch[target], quote(target), targets)),
      ];
    });
  }

  add(picked: readonly Tensor[]): void {
    for (const [position, { outputs, targets }] of this.#parts.entries()) {
      outputs.push(picked[2 * position]);
      targets.push(picked[2 * position + 1]);
    }
  }

  scores(): Record<string, number> {
    return Object.fromEntries(
      this.#parts.map(({ name, metric, outputs, targets, context }) => {
        const score = metric.compute(joinRows(outputs), joinRows(targets), context);
        if (typeof score !== 'number') fail('INVALID_ARGUMENT', `The metric ${quote(name)} must give a number.`);
        return [name, score];
      }),
    );
  }
}
