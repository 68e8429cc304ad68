/** How the trained model does on the held-out rows. */

import { counted, formatCount, formatNumber } from '../../data/wording.js';
import { numbersOf } from '../../ir/tensor-tools.js';
import type { Feeds, Tensor, Trainer } from '../../node.js';
import { type ClassScores, Confusion, labelsOf, placeOfMost, probabilitiesOf, sourceOf, sumOf } from '../../toolkit.js';
import { Moments } from '../tasks/goal.js';
import { table } from '../terminal.js';
import type { TrainingSpec } from './spec.js';

interface ClassReport {
  readonly rows: number;
  readonly accuracy: number;
  readonly classes: readonly (ClassScores & { readonly label: string })[];
  /** By the right class and then by the given one, in the order of `classes`. */
  readonly confusion?: readonly (readonly number[])[];
}

interface NumberReport {
  readonly rows: number;
  readonly meanAbsoluteError: number;
  readonly rootMeanSquaredError: number;
  readonly r2: number;
}

export type Report = ClassReport | NumberReport;
type Pairs = AsyncIterable<{ readonly given: Tensor; readonly right: Tensor }>;

/** Past these, a table is too wide or too long for a terminal, and the matrix too large for JSON. */
const MOST_COLUMNS = 20;
const MOST_LINES = 50;
const MOST_IN_MATRIX = 1000;

async function classReport(pairs: Pairs, { model, goal, flags }: TrainingSpec, output: string): Promise<ClassReport> {
  const confusion = new Confusion();
  for await (const { given, right } of pairs) {
    const width = given.size / given.dims[0];
    const rows = probabilitiesOf(given, width, model.value(output));
    for (const [row, label] of labelsOf(right, rows.length, width).entries())
      if (label !== flags.ignoreLabel) confusion.add(label, placeOfMost(rows[row]));
  }
  const labels = confusion.classes;
  const classes = labels.map((label) => ({
    label: goal.classes?.[label] ?? String(label),
    ...confusion.scoresOf(label),
  }));
  const rows = sumOf(classes.map((one) => one.rows));
  return {
    rows,
    accuracy: sumOf(labels.map((label) => confusion.count(label, label))) / rows,
    classes,
    confusion:
      labels.length > MOST_IN_MATRIX
        ? undefined
        : labels.map((right) => labels.map((given) => confusion.count(right, given))),
  };
}

async function numberReport(pairs: Pairs, rows: number): Promise<NumberReport> {
  const absolute = new Moments();
  const squared = new Moments();
  /** One for each number of a row. */
  const targets: Moments[] = [];
  for await (const { given, right } of pairs) {
    const guesses = numbersOf(given);
    const answers = numbersOf(right);
    const width = right.size / right.dims[0];
    for (let i = 0; i < answers.length; i++) {
      absolute.add(Math.abs(guesses[i] - answers[i]));
      squared.add((guesses[i] - answers[i]) ** 2);
      targets[i % width] ??= new Moments();
      targets[i % width].add(answers[i]);
    }
  }
  const variance = sumOf(targets.map((target) => target.variance)) / targets.length;
  return {
    rows,
    meanAbsoluteError: absolute.mean,
    rootMeanSquaredError: Math.sqrt(squared.mean),
    r2: 1 - squared.mean / variance,
  };
}

/** Nothing without held-out rows, or where the model gives no one answer for each. */
export async function reportOn(trainer: Trainer, job: TrainingSpec): Promise<Report | undefined> {
  const { validation, flags } = job;
  const { answer } = job.goal;
  if (!validation || !answer || answer.kind === 'labels') return undefined;
  const { output, target } = answer;
  if (!job.model.outputs.some(({ name }) => name === output)) return undefined;
  const batches = sourceOf(validation.data, flags.batchSize, []).batches(1, 0) as AsyncIterable<Feeds>;
  async function* pairs() {
    for await (const batch of batches)
      yield { given: (await trainer.predict(batch))[output], right: batch[target] as Tensor };
  }
  return answer.kind === 'class' ? classReport(pairs(), job, output) : numberReport(pairs(), validation.rows);
}

export const percent = (share: number): string => `${(100 * share).toFixed(1)}%`;

export function formatReport(report: Report): string {
  const title = `On ${counted(report.rows, 'held-out row')}:`;
  if ('r2' in report) {
    const lines = [
      ['mean absolute error', formatNumber(report.meanAbsoluteError)],
      ['root mean squared error', formatNumber(report.rootMeanSquaredError)],
      ['R²', formatNumber(report.r2)],
    ];
    return `${title}\n${table(lines)}`;
  }
  const { classes, confusion } = report;
  const shown = classes.length > MOST_LINES ? classes.toSorted((a, b) => a.f1 - b.f1).slice(0, MOST_LINES) : classes;
  const scores = shown.map(({ label, precision, recall, f1, rows }) => [
    label,
    ...[precision, recall, f1].map(percent),
    formatCount(rows),
  ]);
  const parts = [
    `${title} accuracy ${percent(report.accuracy)}`,
    table([['', 'precision', 'recall', 'F1', 'rows'], ...scores], 1),
  ];
  if (shown !== classes)
    parts.push(
      `These are the ${MOST_LINES} of ${formatCount(classes.length)} classes with the lowest F1. --json has all.`,
    );
  if (confusion && classes.length <= MOST_COLUMNS) {
    const lines = confusion.map((counts, i) => [classes[i].label, ...counts.map(formatCount)]);
    parts.push(
      'Each class, and what it was taken for:',
      table([['', ...classes.map(({ label }) => label)], ...lines], 1),
    );
  }
  return parts.join('\n');
}
