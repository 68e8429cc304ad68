/** How much a batch counts in a round: the number of things that its loss is a mean of. */
import { findPath } from '../../autograd/path.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { ancestorsOf } from '../../ir/extract.js';
import type { Op, Value } from '../../ir/graph.js';
import { isOp } from '../../ir/match.js';
import { castTo, dimOf, sizeAs } from '../../ops/core/shape-tools.js';

/** What a batch counts in which every label is ignored. It keeps a round's total from being zero. */
const LEAST_COUNT = 1e-30;

/** A place where the values of a batch become one number. */
type Term = { readonly kind: 'sum' | 'unknown' } | { readonly kind: 'mean'; count(): Value };

interface ClassLossAttributes {
  readonly reduction: string;
  readonly ignoreIndex?: number;
}

export const isOneNumber = (value: Value): boolean => value.maybeShape?.every((dim) => dim === 1) ?? false;
const areSums = (terms: readonly Term[]): boolean => terms.every(({ kind }) => kind === 'sum');

/** The divisor of ONNX's class losses: the labels that are not ignored, each by the weight of its class. */
export function countLabels(b: GraphBuilder, op: Op): Value {
  const [, labels, weights] = op.inputs as Value[];
  const { ignoreIndex } = op.attrs as ClassLossAttributes;
  if (ignoreIndex === undefined && !weights) return b.size(labels);
  const isIgnored = ignoreIndex === undefined ? b.constant(false, 'bool') : b.equal(labels, ignoreIndex);
  const shares = weights ? b.gather(weights, b.where(isIgnored, 0, labels)) : b.constant(1);
  return b.reduceSum(b.where(isIgnored, 0, shares), { keepdims: false });
}

/** Goes back from the loss through its scalar arithmetic. `matters` tells the values that a term can be behind. */
function termsOf(b: GraphBuilder, loss: Value, matters: (value: Value) => boolean): Term[] {
  const found = new Map<Value, Term[]>();
  const visit = (value: Value): Term[] => {
    if (!found.has(value)) found.set(value, matters(value) ? read(value) : []);
    return found.get(value) as Term[];
  };
  const read = (value: Value): Term[] => {
    const op = value.producer;
    if (!op || !isOneNumber(value)) return [{ kind: 'unknown' }];
    const inputs = op.inputs.filter((input) => input !== undefined);
    const [first, second] = inputs;
    if (isOp(op, 'SoftmaxCrossEntropyLoss', 'NegativeLogLikelihoodLoss')) {
      const isMean = (op.attrs as ClassLossAttributes).reduction === 'mean';
      return [isMean ? { kind: 'mean', count: () => countLabels(b, op) } : { kind: 'sum' }];
    }
    if (first.maybeShape?.length !== 0) {
      if (isOp(op, 'ReduceMean')) return [{ kind: 'mean', count: () => b.size(first) }];
      if (isOp(op, 'ReduceSum', 'ReduceSumSquare', 'ReduceL1')) return [{ kind: 'sum' }];
    }
    const terms = [...new Set(inputs.flatMap(visit))];
    const isMeanByHand = isOp(op, 'Div') && !matters(second) && areSums(terms);
    return isMeanByHand ? [{ kind: 'mean', count: () => b.reshape(second, []) }] : terms;
  };
  return visit(loss);
}

/**
 * Adds the count as a float32 scalar. Batches count alike where the loss is a sum, and by their rows where it has
 * several means, for which no one count is right. A penalty on the weights alone changes nothing.
 */
export function appendCount(b: GraphBuilder, loss: Value, batch: readonly Value[], weights: readonly Value[]): Value {
  const carriesGradient = findPath(b.graph, [loss], weights);
  const dependsOnBatch = (value: Value) => {
    const sources = ancestorsOf([value]);
    return batch.some((input) => sources.has(input));
  };
  const terms = termsOf(b, loss, (value) => carriesGradient.has(value) && dependsOnBatch(value));
  if (areSums(terms)) return b.constant(1);
  const [term] = terms;
  if (terms.length === 1 && term.kind === 'mean') return b.max([castTo(b, term.count(), 'float32'), LEAST_COUNT]);
  const withRows = batch.find(({ maybeShape }) => maybeShape?.length);
  return b.max([sizeAs(b, withRows ? dimOf(b, withRows, 0) : 1, 'float32'), LEAST_COUNT]);
}
