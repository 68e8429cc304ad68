/** A cross-entropy that is the only use of a large output layer. */
import { castTo } from '../../ops/core/shape-tools.js';
import type { SoftmaxCrossEntropyLossOp } from '../../ops/loss/class-losses.js';
import { LinearCrossEntropyOp } from '../../ops/loss/linear-cross-entropy.js';
import { any, commuted, maybe, named, node, type Rule } from './pattern.js';

/** With fewer classes, the logits are no larger than a network's other activations. */
const LEAST_CLASSES = 8192;

const weight = any('w', ({ maybeShape }) => maybeShape?.length === 2 && Number(maybeShape[1]) >= LEAST_CLASSES);
const layer = maybe(
  (product) => commuted('Add', product, any('bias')),
  node('MatMul', [any('x', ({ maybeShape }) => Number(maybeShape?.length) > 1), weight]),
);
const scores = named(
  'scores',
  maybe((logits) => node('Flatten', [logits]), layer),
);

export const CROSS_ENTROPY_RULE: Rule = {
  pattern: node('SoftmaxCrossEntropyLoss', [scores, any('labels')]),
  accepts({ scores, w, bias }, { attrs, inputs }: SoftmaxCrossEntropyLossOp) {
    const [, classes] = w.shape;
    const hasRows = scores.maybeShape?.length === 2 && scores.shape[1] === classes;
    const isPerClass = !bias || `${bias.maybeShape}` === `${classes}`;
    return w.dtype === 'float32' && hasRows && isPerClass && !inputs[2] && attrs.reduction !== 'none';
  },
  replace(b, { x, w, labels, bias }, { attrs }: SoftmaxCrossEntropyLossOp) {
    const { ignoreIndex, reduction } = attrs;
    const [sum] = b.append(new LinearCrossEntropyOp({ ignoreIndex }), [b.flatten(x, { axis: -1 }), w, labels, bias]);
    if (reduction === 'sum') return sum;
    if (ignoreIndex === undefined) return b.div(sum, castTo(b, b.size(labels), 'float32'));
    return b.div(sum, b.reduceSum(castTo(b, b.not(b.equal(labels, ignoreIndex)), 'float32'), { keepdims: false }));
  },
};
