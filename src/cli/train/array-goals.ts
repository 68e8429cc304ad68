/** New heads and language models, where the data is arrays. */
import { fail } from '../../ir/errors.js';
import { numbersOf } from '../../ir/tensor-tools.js';
import { type Model, nextTokenLoss, type Tensor } from '../../node.js';
import { IGNORED_LABEL } from '../../toolkit.js';
import type { NamedArray } from '../data/arrays.js';
import { checkFinite, convert } from '../data/conform.js';
import { Moments } from '../tasks/goal.js';
import { isRegression, MOST_TEXTS } from '../tasks/target.js';
import type { TrainFlags } from './flags.js';
import { withNewHead } from './head.js';
import { findClasses } from './labels.js';
import { chooseObjective, comparedIn, type LossFlags, type Objective } from './objective.js';

/** Texts and whole numbers are classes, unless the loss says otherwise. Also gives the flags for the new model's loss. */
export function headFor(
  model: Model,
  answers: NamedArray,
  flags: TrainFlags,
  notes: string[],
): { model: Model; place: string; flags: LossFlags } {
  const x = answers.tensor;
  if (x.size !== x.dims[0])
    fail('SHAPE_MISMATCH', `--new-head needs one label or number for each row, and ${answers.source} has more.`);
  const numbers = x.type === 'string' ? undefined : Array.from(numbersOf(x));
  if (isRegression(flags.loss) || (!flags.classes && numbers?.some((value) => !Number.isInteger(value)))) {
    const values = convert(answers, 'float64');
    checkFinite(answers, values);
    const spread = new Moments();
    for (const value of values.data as Float64Array) spread.add(value);
    return { ...withNewHead(model, spread, flags), flags: { ...flags, output: undefined, loss: flags.loss ?? 'mse' } };
  }
  const numbered =
    numbers && [...new Set(numbers)].filter((label) => label !== flags.ignoreLabel).sort((a, b) => a - b);
  const classes = flags.classes ?? numbered?.map(String) ?? findClasses(answers, MOST_TEXTS, notes);
  if (classes.length < 2) fail('INVALID_DATA', `${answers.source} has one class, so there is nothing to tell apart.`);
  return { ...withNewHead(model, { classes: classes.length }, flags), flags: { ...flags, output: undefined, classes } };
}

/** Whether each label that counts is the token at its own position. */
function areTheIds(labels: Tensor, inputs: ReadonlyMap<string, Tensor>): boolean {
  const ids = inputs.get('input_ids');
  if (ids?.dims.length !== 2 || labels.size !== ids.size || labels.type === 'string') return false;
  const tokens = numbersOf(ids);
  return Array.from(numbersOf(labels)).every((label, i) => label === tokens[i] || label === IGNORED_LABEL);
}

export function noteCopying(labels: Tensor, inputs: ReadonlyMap<string, Tensor>, notes: string[]): void {
  if (areTheIds(labels, inputs))
    notes.push(
      'Warning: the labels are the input_ids, so the model learns to copy them. To learn the next token, give --loss next-token.',
    );
}

/** Without labels, every token is learnt. Labels that are not the ids are taken as shifted already. */
export function nextTokenObjective(
  model: Model,
  labels: NamedArray | undefined,
  inputs: ReadonlyMap<string, Tensor>,
  flags: TrainFlags,
  notes: string[],
): Objective {
  const goal = (target: string) => ({
    name: 'next-token',
    loss: nextTokenLoss({ output: comparedIn(model, flags).name, target }),
    metrics: {},
  });
  if (!labels) return goal('input_ids');
  if (!flags.loss && !areTheIds(labels.tensor, inputs)) return chooseObjective(model, labels, flags, notes);
  return { ...goal('labels'), target: { name: 'labels', prepare: (array) => convert(array, 'int64') } };
}
