/** Picks the loss from what the model gives and what the data holds, and brings targets into its form. */

import { formatCount } from '../../data/wording.js';
import { isFloat } from '../../ir/dtype.js';
import { fail, quote, suggest } from '../../ir/errors.js';
import type { Value } from '../../ir/graph.js';
import { isOp } from '../../ir/match.js';
import { formatShape, isStatic, normalizeAxis, range, type Shape, sizeOf } from '../../ir/shape.js';
import { numbersOf } from '../../ir/tensor-tools.js';
import * as onnxgrad from '../../node.js';
import { lastComputation } from '../../toolkit.js';
import type { NamedArray } from '../data/arrays.js';
import { checkFinite, convert, refuseElement, rowsFit, shapeRows } from '../data/conform.js';
import { CLASSES_KEY, namesIn } from '../data/examples.js';
import type { Answer } from '../task.js';
import { LOSSES, type TrainFlags } from './flags.js';
import { checkClasses, checkLabels, encodeLabels, findClasses } from './labels.js';
import type { Goal } from './spec.js';

export type LossFlags = Pick<
  TrainFlags,
  'loss' | 'output' | 'classes' | 'labelSmoothing' | 'classWeights' | 'ignoreLabel'
>;

/** The value that is held against the target. */
export interface Compared {
  readonly name: string;
  readonly value: Value;
  /** Its shape without the batch. */
  readonly row: Shape | undefined;
}

export interface Objective extends Goal {
  /** Absent where the model computes its own loss. */
  readonly target?: { readonly name: string; prepare(array: NamedArray): onnxgrad.Tensor };
}

const isMade = (name: string | undefined): name is (typeof LOSSES)[number] => LOSSES.some((loss) => loss === name);

export function comparedIn(model: onnxgrad.Model, flags: LossFlags): Compared {
  const port = flags.output
    ? model.outputs.find(({ name }) => name === flags.output)
    : model.outputs.find(({ type }) => isFloat(type as onnxgrad.DType));
  const name = flags.output ?? (port ?? model.outputs[0]).name;
  const value = model.value(name);
  const declared = port?.shape ?? undefined;
  const inferred = value.maybeShape;
  const shape = inferred?.map((dim, axis) => (typeof dim === 'number' ? dim : (declared?.[axis] ?? dim))) ?? declared;
  return { name, value, row: shape?.slice(1) };
}

export const widthOf = ({ row }: Compared): number | undefined => (isStatic(row) ? sizeOf(row) : undefined);

/** The scalar that is the loss, if the flag names one, or if the model gives one and there is no flag. */
export function ownLoss(model: onnxgrad.Model, { loss, output }: LossFlags): string | undefined {
  if (isMade(loss) || loss === 'next-token') return undefined;
  if (loss && !model.values.has(loss)) {
    fail('UNKNOWN_NAME', `--loss ${quote(loss)} is no loss, and no value of the model. ${suggest(loss, LOSSES)}`);
  }
  const isScalar = ({ type, shape }: onnxgrad.Port) => shape?.length === 0 && isFloat(type as onnxgrad.DType);
  return loss ?? (output ? undefined : model.outputs.find(isScalar)?.name);
}

/** Among the axes of a row: a Softmax's, else the last one without which the labels fit. */
function classAxisOf({ value, row }: Compared, labels: onnxgrad.Tensor): number {
  if (!row) return -1;
  const op = value.producer;
  if (op && isOp(op, 'Softmax', 'LogSoftmax'))
    return normalizeAxis((op.attrs as { axis: number }).axis, row.length + 1) - 1;
  const axes = range(0, row.length).filter((axis) => row[axis] !== 1);
  const fitting = axes.filter((axis) => rowsFit(labels, row.toSpliced(axis, 1)));
  return fitting.findLast((axis) => typeof row[axis] === 'number') ?? fitting.at(-1) ?? axes.at(-1) ?? 0;
}

function guessLoss(compared: Compared, { tensor: x }: NamedArray, hasNames: boolean): (typeof LOSSES)[number] {
  const last = lastComputation(compared.value);
  const width = widthOf(compared);
  if (x.type === 'string' || hasNames) return width === 1 ? 'binary-cross-entropy' : 'cross-entropy';
  const values = numbersOf(x) as Float64Array;
  if (!hasOutputShape(compared, x))
    return values.every(Number.isInteger) || sizeOf(x.dims.slice(1)) === 1 ? 'cross-entropy' : 'mse';
  if (isOp(last, 'Softmax', 'LogSoftmax')) return 'cross-entropy';
  if (!values.every((value) => value === 0 || value === 1)) return 'mse';
  if (isOp(last, 'Sigmoid') || width === 1 || x.dims.length !== 2) return 'binary-cross-entropy';
  const isOneHot = range(0, x.dims[0]).every(
    (i) => values.subarray(i * x.dims[1], (i + 1) * x.dims[1]).reduce((a, b) => a + b) === 1,
  );
  return isOneHot ? 'cross-entropy' : 'binary-cross-entropy';
}

/** Where sizes are free, labels would fit too, but have an axis less. */
const hasOutputShape = ({ row }: Compared, x: onnxgrad.Tensor): boolean =>
  isStatic(row)
    ? rowsFit(x, row)
    : row
      ? x.dims.length === row.length + 1 && rowsFit(x, row)
      : !(numbersOf(x) as Float64Array).every(Number.isInteger);

/** scikit-learn's linear classifiers name their classes themselves. */
export function linearClassesOf({ graph }: onnxgrad.Model): readonly string[] | undefined {
  const [only, another] = graph.ops.filter((op) => isOp(op, 'ai.onnx.ml.LinearClassifier'));
  return only && !another && only.attrs.classlabelsStrings?.length ? only.attrs.classlabelsStrings : undefined;
}

function checkProbabilities(array: NamedArray): void {
  const wrong = (numbersOf(array.tensor) as Float64Array).findIndex((x) => !(x >= 0 && x <= 1));
  if (wrong >= 0)
    refuseElement(
      array,
      wrong,
      'but this loss takes targets from 0 to 1. Name two labels with --classes, or give --loss mse.',
    );
}

export function checkLossFlags(name: string, { labelSmoothing, classWeights, ignoreLabel }: LossFlags): void {
  if (name !== 'cross-entropy' && (labelSmoothing ?? classWeights ?? ignoreLabel) !== undefined)
    fail(
      'INVALID_ARGUMENT',
      `--label-smoothing, --class-weights and --ignore-label are for cross-entropy, not ${name}.`,
    );
}

/** A few classes may just be missing from the data. Most are not. */
export function noteSpareClasses(used: number, size: number, notes: string[]): void {
  if (used > size / 2 || size === Infinity) return;
  const advice = 'For an output that fits the data, give --new-head.';
  notes.push(
    `Warning: the data has ${used} of the model's ${formatCount(size)} classes, and the others stay in its output. ${advice}`,
  );
}

export function chooseObjective(
  model: onnxgrad.Model,
  first: NamedArray,
  flags: LossFlags,
  notes: string[],
): Objective {
  const compared = comparedIn(model, flags);
  const { name: output, row } = compared;
  const isText = first.tensor.type === 'string';
  const name = isMade(flags.loss) ? flags.loss : guessLoss(compared, first, !!flags.classes);
  let target = 'target';
  while (model.values.has(target)) target += '_';
  const { labelSmoothing, classWeights, ignoreLabel: ignoreIndex } = flags;
  checkLossFlags(name, flags);
  const isFlat = !!row?.every((dim) => dim === 1 || dim === widthOf(compared));
  const answerOf = (kind: Answer['kind']) => (isFlat || kind === 'numbers' ? { kind, output, target } : undefined);

  const saved = namesIn(model, CLASSES_KEY) ?? linearClassesOf(model);
  const namesFor = (most: number) => {
    const classes = flags.classes ?? (isText ? (saved ?? findClasses(first, most, notes)) : undefined);
    if (classes) checkClasses(classes, most);
    return classes;
  };
  const likeOutput = (array: NamedArray) => {
    const x = convert(array, compared.value.dtype === 'float64' ? 'float64' : 'float32');
    checkFinite(array, x);
    return shapeRows(array, x, row, `the output ${quote(output)}, under ${name},`, notes);
  };
  if (name === 'mse' || name === 'l1' || name === 'huber') {
    const make = { mse: onnxgrad.meanSquaredError, l1: onnxgrad.meanAbsoluteError, huber: onnxgrad.huber }[name];
    const metrics: onnxgrad.Metrics = name === 'l1' ? {} : { l1: onnxgrad.meanAbsoluteError({ output, target }) };
    return {
      name,
      loss: make({ output, target }),
      metrics,
      answer: answerOf('numbers'),
      target: { name: target, prepare: likeOutput },
    };
  }
  const probabilitiesOf = (classes?: readonly string[]) => (given: NamedArray) => {
    const array = classes ? encodeLabels(given, classes, undefined) : given;
    const x = likeOutput(array);
    checkProbabilities(array);
    return x;
  };
  if (name === 'binary-cross-entropy') {
    const classes = namesFor(2);
    const loss = onnxgrad.binaryCrossEntropy({ output, target });
    const accuracy = onnxgrad.binaryAccuracy();
    const answer = answerOf(widthOf(compared) === 1 ? 'class' : 'labels');
    return {
      name,
      loss,
      metrics: { accuracy },
      classes,
      answer,
      target: { name: target, prepare: probabilitiesOf(classes) },
    };
  }

  if (widthOf(compared) === 1) {
    fail(
      'SHAPE_MISMATCH',
      `The output ${quote(output)} is ${formatShape(row)} for each row, which is no list of classes. Give --loss binary-cross-entropy.`,
    );
  }
  const softTargets = !isText && !flags.classes && hasOutputShape(compared, first.tensor);
  const axis = classAxisOf(compared, first.tensor);
  const size = typeof row?.[axis] === 'number' ? (row[axis] as number) : Infinity;
  const classes = namesFor(size);
  if (isFlat && !softTargets)
    noteSpareClasses(classes?.length ?? new Set(Array.from(numbersOf(first.tensor))).size, size, notes);
  const labelsOf = (given: NamedArray) => {
    const array = classes ? encodeLabels(given, classes, ignoreIndex) : given;
    if (array.tensor.type !== 'string') checkLabels(array, size, ignoreIndex);
    return shapeRows(array, convert(array, 'int64'), row?.toSpliced(axis, 1), `the label of ${quote(output)}`, notes);
  };
  const comparison = { output, target, axis: row ? axis + 1 : -1, softTargets, ignoreIndex };
  return {
    name,
    loss: onnxgrad.crossEntropy({ ...comparison, labelSmoothing, classWeights }),
    metrics: { accuracy: onnxgrad.accuracy() },
    classes,
    answer: answerOf('class'),
    target: { name: target, prepare: softTargets ? probabilitiesOf() : labelsOf },
  };
}
