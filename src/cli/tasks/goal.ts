/** What tables, pictures and texts share: a class or a number for each example, and a model that gives it. */
import { holdOut } from '../../data/split.js';
import { counted } from '../../data/wording.js';
import { fail, quote } from '../../ir/errors.js';
import { formatShape } from '../../ir/shape.js';
import * as onnxgrad from '../../node.js';
import { classesBeside, type Published, savedClassesOf } from '../published.js';
import { taskOf } from '../task.js';
import type { GivenFlags } from '../train/flags.js';
import type { Spread } from '../train/head.js';
import { checkLossFlags, comparedIn, noteSpareClasses, widthOf } from '../train/objective.js';
import type { Goal } from '../train/spec.js';
import { type Fixed, isRegression } from './target.js';

/** The name of the right answers in a batch. No exporter names an input so. */
export const TARGET = 'right answer';

const USUAL_SPLIT = 0.2;
/** More held-out rows than this would cost training data and time, and tell no more. */
const MOST_HELD_OUT = 50_000;
/** Fewer rows than this cannot spare any. */
const LEAST_TO_SPLIT = 20;

/** The mean and the spread of some numbers, in one pass, by Welford's method. NaN does not count. */
export class Moments implements Spread {
  count = 0;
  mean = 0;
  #squares = 0;

  add(x: number): void {
    if (Number.isNaN(x)) return;
    const gap = x - this.mean;
    this.mean += gap / ++this.count;
    this.#squares += gap * (x - this.mean);
  }

  get variance(): number {
    return this.#squares / this.count;
  }

  /** It is 1 where all are alike, so that it can be divided by. */
  get std(): number {
    return Math.fround(Math.sqrt(this.variance)) || 1;
  }
}

/** Gives a function that says, for each row in turn, whether it is held out. The seed does not change which are. */
export function splitterFor(sizes: ReadonlyMap<number, number>, flags: GivenFlags): (group: number) => boolean {
  const rows = [...sizes.values()].reduce((sum, size) => sum + size, 0);
  const usual = flags.validation || rows < LEAST_TO_SPLIT ? 0 : Math.min(USUAL_SPLIT, MOST_HELD_OUT / rows);
  const share = flags.split ?? usual;
  if (flags.split && Math.round(rows * share) % rows === 0)
    fail('INVALID_ARGUMENT', `--split ${share} of ${rows} rows leaves one side empty.`);
  // By class, so that the order of the labels in the file does not count.
  return holdOut(new Map([...sizes].sort(([a], [b]) => a - b)), share, 0);
}

/** What a model without a new head can answer. */
export async function fixedIn({ model, path }: Published, flags: GivenFlags): Promise<Fixed> {
  const compared = comparedIn(model, flags);
  const width = widthOf(compared);
  if (!width || !compared.row?.every((dim) => dim === 1 || dim === width)) {
    const problem = `is ${formatShape(compared.row)} for each row, which is no list of classes and no number`;
    fail('SHAPE_MISMATCH', `The output ${quote(compared.name)} ${problem}. Give --new-head.`);
  }
  const classes = savedClassesOf(model);
  return {
    hasClasses: width > 1 || !!classes || taskOf(model)?.answer?.kind === 'class',
    classes,
    published: await classesBeside(path, width),
  };
}

/** For an output of any shape that holds one number or one list of classes for each row. */
export function goalFor(
  model: onnxgrad.Model,
  answers: { readonly classes: readonly string[] } | Spread,
  flags: GivenFlags,
  notes: string[],
): Goal {
  const compared = comparedIn(model, flags.newHead ? {} : flags);
  const width = widthOf(compared) as number;
  const comparison = { output: compared.name, target: TARGET };
  const isBinary = 'classes' in answers && width === 1;
  const usual = isBinary ? 'binary-cross-entropy' : 'classes' in answers ? 'cross-entropy' : 'mse';
  const name = flags.loss ?? usual;
  if (name !== usual && !(usual === 'mse' && isRegression(name)))
    fail('INVALID_ARGUMENT', `--loss ${name} does not fit this data and this output. Leave it out, for ${usual}.`);
  checkLossFlags(name, flags);
  const needed = 'classes' in answers ? answers.classes.length : 1;
  if (needed > (isBinary ? 2 : width) || (!('classes' in answers) && width > 1)) {
    const wanted = 'classes' in answers ? `${needed} classes` : 'one number for each row';
    fail(
      'SHAPE_MISMATCH',
      `The data has ${wanted}, but ${quote(compared.name)} gives ${counted(width, 'value')}. Give --new-head.`,
    );
  }
  if (!('classes' in answers)) {
    const { std } = answers;
    const make = {
      mse: onnxgrad.meanSquaredError,
      l1: onnxgrad.meanAbsoluteError,
      huber: () => onnxgrad.huber({ ...comparison, delta: std }),
    };
    const error = make[name as keyof typeof make](comparison);
    return {
      name: `${name} of the standardized target`,
      // So that one learning rate serves for any unit.
      loss: (b, values) => b.div(error(b, values), name === 'l1' ? std : std ** 2),
      metrics: { l1: onnxgrad.meanAbsoluteError(comparison) },
      answer: { kind: 'numbers', ...comparison },
    };
  }
  const found = { name, classes: answers.classes, answer: { kind: 'class', ...comparison } } as const;
  if (isBinary)
    return {
      ...found,
      loss: onnxgrad.binaryCrossEntropy(comparison),
      metrics: { accuracy: onnxgrad.binaryAccuracy() },
    };
  noteSpareClasses(needed, width, notes);
  const { labelSmoothing, classWeights } = flags;
  const axis = (compared.row as number[]).indexOf(width) + 1;
  const loss = onnxgrad.crossEntropy({ ...comparison, axis, labelSmoothing, classWeights });
  return { ...found, loss, metrics: { accuracy: onnxgrad.accuracy() } };
}

/** The part of a batch that holds the right answers. The loss gives it its type and its rank. */
export const answersOf = (values: readonly number[]): Record<string, onnxgrad.Tensor> => ({
  [TARGET]: new onnxgrad.Tensor('float32', Float32Array.from(values)),
});

/** Refuses flags that would have no effect on this kind of data. */
export function refuseFlags(flags: GivenFlags, kind: string, names: readonly (keyof GivenFlags)[]): void {
  const given = names.find((name) => flags[name] !== undefined);
  if (given)
    fail(
      'INVALID_ARGUMENT',
      `--${given.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)} is not for ${kind}.`,
    );
}

export function onlyPath(paths: readonly string[], flag: string): string {
  return paths.length === 1
    ? paths[0]
    : fail('INVALID_ARGUMENT', `${flag} takes one path for this kind of data, not ${paths.length}.`);
}
