/** The made losses that hold two networks' results against each other. */
import type { GraphBuilder } from '../../ir/builder.js';
import { fail } from '../../ir/errors.js';
import type { Value } from '../../ir/graph.js';
import { checkKeys } from '../../ir/options.js';
import { castTo, dimOf, iota } from '../../ops/core/shape-tools.js';
import { checkNumber } from '../settings.js';
import { asRows, classAxis, outputOf, targetLike, valueFor } from './compared.js';
import { logitsOf } from './logits.js';
import type { Comparison, Loss } from './measure.js';

export interface KlDivergenceOptions extends Comparison {
  /** The axis of the classes: the last, or that of the Softmax that makes the output. */
  readonly axis?: number;
  /** The target holds logits or log-probabilities, and not probabilities. */
  readonly logTarget?: boolean;
  /** Divides both sides' logits, and its square multiplies the loss. It is 1 by default. */
  readonly temperature?: number;
  /** The output holds probabilities, although no Softmax at the end of the graph shows it. */
  readonly probabilities?: boolean;
}

/** The logarithm, with no infinite slope at a zero. A negative number, which is no probability, gives NaN. */
function logOf(b: GraphBuilder, p: Value): Value {
  const isZero = b.equal(p, 0);
  return b.where(isZero, -Infinity, b.log(b.where(isZero, 1, p)));
}

/**
 * KL(target ‖ softmax(output)), summed over the classes and averaged over all else. Batches hold the target as `target`.
 * It reads the output as `crossEntropy` does.
 */
export function klDivergence(options: KlDivergenceOptions = {}): Loss {
  checkKeys('klDivergence', options, ['output', 'target', 'axis', 'logTarget', 'temperature', 'probabilities']);
  const temperature = checkNumber('temperature', options.temperature ?? 1, 'a number above 0');
  return (b, values) => {
    // A metric cannot take the target for labels.
    const output = outputOf(values, { ...options, softTargets: true, target: options.target ?? 'target' });
    const axis = classAxis(output, options.axis);
    const softened = (logits: Value) => b.logSoftmax(b.div(asRows(b, logits, axis), temperature));
    const target = targetLike(b, values, options.target ?? 'target', output);
    const logP = softened(options.logTarget ? target : logOf(b, target));
    const logQ = softened(logitsOf(b, output, axis, options.probabilities));
    const p = b.exp(logP);
    // A class that the target rules out adds nothing, also where the output masks it.
    const terms = b.mul(p, b.where(b.equal(p, 0), 0, b.sub(logP, logQ)));
    return b.mul(b.reduceMean(b.reduceSum(terms, [1]), { keepdims: false }), temperature ** 2);
  };
}

export interface ContrastiveOptions {
  /** Embeddings as `[rows, size]`: the name of a value of the model, or a value of the builder. */
  readonly anchors: string | Value;
  /** Each anchor's match, in the same row. Any further rows are negatives for all. */
  readonly positives: string | Value;
  /** Divides the cosine similarities. It is 0.05 by default. */
  readonly temperature?: number;
  /** Also has each positive pick its anchor, as CLIP does, and takes the mean of both ways. */
  readonly symmetric?: boolean;
}

/** The least length that a vector is divided by. It is PyTorch's. */
const LEAST_NORM = 1e-12;

/** InfoNCE over a batch: the cross-entropy with which each anchor picks its own positive from all, by cosine similarity. */
export function contrastive(options: ContrastiveOptions): Loss {
  checkKeys('contrastive', options, ['anchors', 'positives', 'temperature', 'symmetric']);
  if (!options.anchors || !options.positives) fail('INVALID_ARGUMENT', 'contrastive needs "anchors" and "positives".');
  const temperature = checkNumber('temperature', options.temperature ?? 0.05, 'a number above 0');
  return (b, values) => {
    const directionsOf = (given: string | Value) => {
      const x = valueFor(values, given);
      if (x.rank !== 2) fail('SHAPE_MISMATCH', `${x} must be [rows, size]. Pool it first.`);
      return b.div(x, b.max([b.reduceL2(x, [1]), LEAST_NORM]));
    };
    const anchors = directionsOf(options.anchors);
    const positives = castTo(b, directionsOf(options.positives), anchors.dtype);
    const scores = b.gemm(b.div(anchors, temperature), positives, { transB: true });
    const rows = iota(b, dimOf(b, anchors, 0));
    const loss = b.softmaxCrossEntropyLoss(scores, rows);
    return options.symmetric ? b.mul(b.add(loss, b.softmaxCrossEntropyLoss(b.transpose(scores), rows)), 0.5) : loss;
  };
}
