/** The made losses and metrics. Each is a mean, with PyTorch's formula. */
import type { GraphBuilder } from '../../ir/builder.js';
import { fail } from '../../ir/errors.js';
import type { Value } from '../../ir/graph.js';
import { checkKeys } from '../../ir/options.js';
import { castTo, dimOf, sizeAs } from '../../ops/core/shape-tools.js';
import { checkCount, checkNumber } from '../settings.js';
import { asRows, classAxis, labelsFor, outputOf, targetLike } from './compared.js';
import { logitsOf, TINY } from './logits.js';
import { behind, type ClassComparison, type Comparison, type Loss, scopeOf, type Values } from './measure.js';

const COMPARISON_KEYS = ['output', 'target'];
const CLASS_KEYS = [...COMPARISON_KEYS, 'axis', 'ignoreIndex', 'softTargets'];

const total = (b: GraphBuilder, x: Value): Value => b.reduceSum(x, { keepdims: false });
const mean = (b: GraphBuilder, x: Value): Value => b.reduceMean(x, { keepdims: false });

/** A batch in which nothing counts has a mean of 0. */
function weightedMean(b: GraphBuilder, values: Values, sum: Value, weight: Value): Value {
  const result = b.div(sum, b.max([weight, TINY]));
  scopeOf(values).weights.set(result, weight);
  return result;
}

export interface CrossEntropyOptions extends ClassComparison {
  /** How much each class counts. */
  readonly classWeights?: readonly number[];
  /** The share of each target that is spread evenly over all classes. */
  readonly labelSmoothing?: number;
  /** The output holds probabilities, although no Softmax at the end of the graph shows it. */
  readonly probabilities?: boolean;
}

/**
 * Cross-entropy of logits against class labels, which batches hold as `label` unless `target` says otherwise. Of an
 * output that a Softmax makes, it takes the logits behind it.
 */
export function crossEntropy(options: CrossEntropyOptions = {}): Loss {
  checkKeys('crossEntropy', options, [...CLASS_KEYS, 'classWeights', 'labelSmoothing', 'probabilities']);
  const { target = 'label', ignoreIndex, softTargets, classWeights, labelSmoothing: smoothing = 0 } = options;
  checkNumber('labelSmoothing', smoothing, 'from 0 to 1');
  checkNumber('ignoreIndex', ignoreIndex ?? 0, 'a whole number');
  for (const weight of classWeights ?? []) checkNumber('each of classWeights', weight, 'a number from 0 up');
  if (softTargets && ignoreIndex !== undefined) fail('INVALID_ARGUMENT', 'Soft targets have no label to ignore.');

  return (b, values) => {
    const output = outputOf(values, options);
    const axis = classAxis(output, options.axis);
    if (classWeights && typeof output.shape[axis] === 'number' && output.shape[axis] !== classWeights.length) {
      fail(
        'SHAPE_MISMATCH',
        `${output} has ${output.shape[axis]} classes, but classWeights has ${classWeights.length}.`,
      );
    }
    const logits = asRows(b, logitsOf(b, output, axis, options.probabilities), axis);
    const { dtype } = logits;
    const weights = classWeights && b.constant(classWeights, dtype);
    const evenShare = () => b.div(smoothing, sizeAs(b, dimOf(b, logits, 1), dtype));
    const surprises = () => b.mul(b.logSoftmax(logits), weights ? b.neg(weights) : -1);

    if (softTargets) {
      const given = asRows(b, targetLike(b, values, target, output), axis);
      const smoothed = smoothing ? b.add(b.mul(given, 1 - smoothing), evenShare()) : given;
      return mean(b, b.reduceSum(b.mul(smoothed, surprises()), [1]));
    }
    const labels = labelsFor(b, values, output, axis, options);
    if (!weights && !smoothing && ignoreIndex === undefined) return b.softmaxCrossEntropyLoss(logits, labels);

    const counts = ignoreIndex === undefined ? b.equal(labels, labels) : b.not(b.equal(labels, ignoreIndex));
    const counted = castTo(b, counts, dtype);
    const shares = weights ? b.mul(counted, b.gather(weights, b.mul(labels, castTo(b, counts, 'int64')))) : counted;
    let sum = b.softmaxCrossEntropyLoss(logits, labels, weights, { ignoreIndex, reduction: 'sum' });
    if (smoothing) {
      const spread = total(b, b.mul(b.reduceSum(surprises(), [1], { keepdims: false }), counted));
      sum = b.add(b.mul(sum, 1 - smoothing), b.mul(spread, evenShare()));
    }
    return weightedMean(b, values, sum, total(b, shares));
  };
}

export interface BinaryCrossEntropyOptions extends Comparison {
  /** Multiplies the loss of the positive part of each target. */
  readonly positiveWeight?: number;
  /** The output holds probabilities, although no Sigmoid at the end of the graph shows it. */
  readonly probabilities?: boolean;
}

/**
 * Cross-entropy of logits against targets from 0 to 1 in the same shape, which batches hold as `target`. Of an output
 * that a Sigmoid makes, it takes the logits behind it.
 */
export function binaryCrossEntropy(options: BinaryCrossEntropyOptions = {}): Loss {
  checkKeys('binaryCrossEntropy', options, [...COMPARISON_KEYS, 'positiveWeight', 'probabilities']);
  const { target = 'target', positiveWeight = 1, probabilities } = options;
  checkNumber('positiveWeight', positiveWeight, 'a number from 0 up');
  return (b, values) => {
    const output = outputOf(values, options);
    const wanted = targetLike(b, values, target, output);
    const logits = behind(b, output, 'Sigmoid', (x) => x) ?? (probabilities ? undefined : output);
    const surprise = (p: Value) => b.neg(b.log(b.max([p, TINY])));
    const [ifTrue, ifFalse] = logits
      ? [b.softplus(b.neg(logits)), b.softplus(logits)]
      : [surprise(output), surprise(b.sub(1, output))];
    return mean(b, b.add(b.mul(b.mul(wanted, positiveWeight), ifTrue), b.mul(b.sub(1, wanted), ifFalse)));
  };
}

function meanOfErrors(options: Comparison, penalty: (b: GraphBuilder, error: Value) => Value): Loss {
  return (b, values) => {
    const output = outputOf(values, options);
    return mean(b, penalty(b, b.sub(output, targetLike(b, values, options.target ?? 'target', output))));
  };
}

/** The mean squared difference from a target of the output's shape, which batches hold as `target`. */
export function meanSquaredError(options: Comparison = {}): Loss {
  checkKeys('meanSquaredError', options, COMPARISON_KEYS);
  return meanOfErrors(options, (b, error) => b.mul(error, error));
}

/** The L1 loss: the mean absolute difference from a target of the output's shape, which batches hold as `target`. */
export function meanAbsoluteError(options: Comparison = {}): Loss {
  checkKeys('meanAbsoluteError', options, COMPARISON_KEYS);
  return meanOfErrors(options, (b, error) => b.abs(error));
}

/** Half the squared difference from `target` up to `delta`, which is 1 by default, and linear beyond. */
export function huber(options: Comparison & { readonly delta?: number } = {}): Loss {
  checkKeys('huber', options, [...COMPARISON_KEYS, 'delta']);
  const delta = checkNumber('delta', options.delta ?? 1, 'a number above 0');
  return meanOfErrors(options, (b, error) => {
    const near = b.clip(error, -delta, delta);
    return b.mul(near, b.sub(error, b.mul(near, 0.5)));
  });
}

/** Early stopping looks for the maximum of such a metric. */
const rising = (metric: Loss): Loss => Object.assign(metric, { goal: 'max' });

/**
 * The share of labels whose class scores highest, or is among the `topK` highest. By default it compares what the loss
 * does. Of equal scores, the first class wins.
 */
export function accuracy(given: ClassComparison & { readonly topK?: number } = {}): Loss {
  checkKeys('accuracy', given, [...CLASS_KEYS, 'topK']);
  const topK = checkCount('topK', given.topK ?? 1);
  return rising((b, values) => {
    const options = given.output && given.target ? given : { ...scopeOf(values).comparison, ...given };
    const output = outputOf(values, options);
    const axis = classAxis(output, options.axis);
    const scores = asRows(b, output, axis);
    const labels = options.softTargets
      ? b.argMax(asRows(b, targetLike(b, values, options.target ?? 'label', output), axis), {
          axis: 1,
          keepdims: false,
        })
      : labelsFor(b, values, output, axis, options);
    const best = topK === 1 ? b.argMax(scores, { axis: 1 }) : b.topK(scores, [topK])[1];
    const hits = b.reduceSum(castTo(b, b.equal(best, b.unsqueeze(labels, [1])), 'float32'), [1], { keepdims: false });
    if (options.ignoreIndex === undefined) return mean(b, hits);
    const counted = castTo(b, b.not(b.equal(labels, options.ignoreIndex)), 'float32');
    return weightedMean(b, values, total(b, b.mul(hits, counted)), total(b, counted));
  });
}

/** The share of outputs on the same side of one half as their target. It reads them as `binaryCrossEntropy` does. */
export function binaryAccuracy(given: Omit<BinaryCrossEntropyOptions, 'positiveWeight'> = {}): Loss {
  checkKeys('binaryAccuracy', given, [...COMPARISON_KEYS, 'probabilities']);
  return rising((b, values) => {
    const options = given.output && given.target ? given : { ...scopeOf(values).comparison, ...given };
    const output = outputOf(values, options);
    const logits = behind(b, output, 'Sigmoid', (x) => x);
    const says = b.greater(logits ?? output, !logits && options.probabilities ? 0.5 : 0);
    const wanted = b.greater(targetLike(b, values, options.target ?? 'target', output), 0.5);
    return mean(b, castTo(b, b.equal(says, wanted), 'float32'));
  });
}
