/** Losses over classes on axis 1, with a label for each position of the other axes. */
import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { FLOAT, INDEX } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { forwardIn, type GradInputs, GradOp, gradOut, optional } from '../core/grad-op.js';
import {
  alongChannels,
  castTo,
  declareRank,
  dimOf,
  iota,
  requireShape,
  shapeOf,
  sizeAs,
  widened,
} from '../core/shape-tools.js';
import { scatterAdd } from '../indexing/gather.js';
import { logSumOfShifted } from '../reduce/softmax.js';

const CLASS_LOSS = {
  inputs: ['scores: T', 'labels: Tind', 'weights?: T'],
  types: { T: FLOAT, Tind: INDEX },
  attributes: { ignore_index: attribute.int(), reduction: attribute.oneOf('mean', 'sum', 'none')('mean') },
} as const;

type LossInputs = Inputs<NegativeLogLikelihoodLossOp>;

/** The labels of a loss. Values for each label keep an axis of length 1 where the classes are. */
class Labels {
  /** In the type that is computed in. */
  readonly scores: Value;
  /** An ignored label reads class 0. */
  readonly classes: Value;
  private readonly isIgnored: Value | undefined;
  private readonly weights: Value | undefined;

  constructor(
    private readonly b: GraphBuilder,
    private readonly attrs: NegativeLogLikelihoodLossOp['attrs'],
    { scores, labels, weights }: LossInputs,
  ) {
    if (declareRank(scores, scores.maybeShape?.length ?? labels.rank + 1).rank < 2) {
      fail('SHAPE_MISMATCH', 'the scores need a batch axis and a class axis.');
    }
    requireShape(b, labels, scores.shape.toSpliced(1, 1));
    if (weights) requireShape(b, weights, [scores.shape[1]]);
    this.scores = widened(b, scores);
    const given = b.unsqueeze(castTo(b, labels, 'int64'), [1]);
    // Gathers count a negative index from the end. Moved past the end, such a label is refused like any other.
    const checked = b.where(b.less(given, 0), sizeAs(b, dimOf(b, scores, 1)), given);
    this.isIgnored = attrs.ignoreIndex === undefined ? undefined : b.equal(given, attrs.ignoreIndex);
    this.classes = this.masked(checked);
    this.weights = weights && b.gather(widened(b, weights), this.classes);
  }

  /** Zero where the label is ignored, whatever was there. */
  masked(values: Value): Value {
    return this.isIgnored ? this.b.where(this.isIgnored, 0, values) : values;
  }

  weighted(values: Value): Value {
    return this.weights ? this.b.mul(this.masked(values), this.weights) : this.masked(values);
  }

  picked(from = this.scores): Value {
    return this.b.gatherElements(from, this.classes, { axis: 1 });
  }

  crossEntropies(): Value {
    const { b, scores } = this;
    const greatest = b.stopGradient(b.reduceMax(scores, [1]));
    return b.sub(logSumOfShifted(b, b.sub(scores, greatest), 1), b.sub(this.picked(), greatest));
  }

  /** For a mean, divides by the weight of the labels that count. */
  private averaged(value: Value): Value {
    const { b, classes, scores } = this;
    if (this.attrs.reduction !== 'mean') return value;
    if (!this.weights && !this.isIgnored) return b.div(value, castTo(b, b.size(classes), scores.dtype));
    const counted = this.masked(this.weights ?? b.constant(1, scores.dtype));
    return b.div(value, b.reduceSum(counted, { keepdims: false }));
  }

  reduced(losses: Value): Value {
    const { b } = this;
    if (this.attrs.reduction === 'none') return b.squeeze(this.weighted(losses), [1]);
    return this.averaged(b.reduceSum(this.weighted(losses), { keepdims: false }));
  }

  /** The gradient of each weighted loss, from that of `reduced`. */
  shares(dy: Value): Value {
    const wide = widened(this.b, dy);
    return this.attrs.reduction === 'none' ? this.b.unsqueeze(wide, [1]) : this.averaged(wide);
  }
}

export class NegativeLogLikelihoodLossOp extends Op<typeof NegativeLogLikelihoodLossOp.definition> {
  static readonly definition = define({
    type: 'NegativeLogLikelihoodLoss',
    since: [12, 13, 22],
    ...CLASS_LOSS,
    outputs: ['loss: T'],
  });

  override expand(b: GraphBuilder, inputs: LossInputs): Value[] {
    const labels = new Labels(b, this.attrs, inputs);
    return [castTo(b, labels.reduced(b.neg(labels.picked())), inputs.scores.dtype)];
  }
}

export class SoftmaxCrossEntropyLossOp extends Op<typeof SoftmaxCrossEntropyLossOp.definition> {
  static readonly definition = define({
    type: 'SoftmaxCrossEntropyLoss',
    since: [12, 13],
    ...CLASS_LOSS,
    outputs: ['loss: T', 'logProbabilities?: T'],
  });

  override expand(b: GraphBuilder, inputs: LossInputs): Value[] {
    const labels = new Labels(b, this.attrs, inputs);
    const loss = castTo(b, labels.reduced(labels.crossEntropies()), inputs.scores.dtype);
    return this.outputCount === 2 ? [loss, b.logSoftmax(inputs.scores, { axis: 1 })] : [loss];
  }

  override getGradOps(): GradOp[] {
    return [new CrossEntropyGradOp(this), ...(this.inputs[2] ? [new CrossEntropyGradWeightsOp(this)] : [])];
  }
}

const LOSS_INPUTS = { dy: gradOut(0), scores: forwardIn(0), labels: forwardIn(1), weights: optional(forwardIn(2)) };

export class CrossEntropyGradOp extends GradOp<SoftmaxCrossEntropyLossOp> {
  override gradInputInfo() {
    return { ...LOSS_INPUTS, dLogProbabilities: optional(gradOut(1)) };
  }

  override gradOutToNonGradIn(): number[] {
    return [0];
  }

  override expand(b: GraphBuilder, { dy, dLogProbabilities, ...inputs }: GradInputs<CrossEntropyGradOp>): Value[] {
    const labels = new Labels(b, this.attrs, inputs);
    const { scores } = labels;
    const probabilities = b.softmax(scores, { axis: 1 });
    // Class numbers are compared as int32, which vector units have.
    const isLabel = b.equal(
      alongChannels(b, iota(b, dimOf(b, scores, 1), 'int32'), scores.rank),
      castTo(b, labels.classes, 'int32'),
    );
    const errors = labels.masked(b.sub(probabilities, castTo(b, isLabel, scores.dtype)));
    let dx = b.mul(errors, labels.weighted(labels.shares(dy)));
    if (dLogProbabilities) {
      const wide = widened(b, dLogProbabilities);
      dx = b.add(dx, b.sub(wide, b.mul(probabilities, b.reduceSum(wide, [1]))));
    }
    return [castTo(b, dx, dy.dtype)];
  }
}

class CrossEntropyGradWeightsOp extends GradOp<SoftmaxCrossEntropyLossOp> {
  override gradInputInfo() {
    return { ...LOSS_INPUTS, weights: forwardIn(2) };
  }

  override gradOutToNonGradIn(): number[] {
    return [2];
  }

  override expand(b: GraphBuilder, { dy, ...inputs }: GradInputs<CrossEntropyGradWeightsOp>): Value[] {
    const labels = new Labels(b, this.attrs, inputs);
    // This is saved expanded, and LogSoftmax needs a much older opset than Log1p.
    const losses = b.neg(labels.picked(b.logSoftmax(labels.scores, { axis: 1 })));
    // A weight is in a mean's divisor too.
    const slopes = this.attrs.reduction === 'mean' ? b.sub(losses, labels.reduced(losses)) : losses;
    const terms = labels.masked(b.mul(slopes, labels.shares(dy)));
    return [castTo(b, scatterAdd(b, terms, labels.classes, shapeOf(b, inputs.weights), 0), dy.dtype)];
  }
}
