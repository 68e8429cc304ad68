/** What the models of `ai.onnx.ml` share: rows of features in, and scores or labels out. */
import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { type DType, FLOAT, INDEX } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import type { Value } from '../../ir/graph.js';
import type { Tensor } from '../../ir/tensor.js';
import { tensorOf } from '../../ir/tensor-tools.js';
import { declareRank } from '../core/shape-tools.js';

export const ML = { domain: 'ai.onnx.ml', since: [1] } as const;
export const FEATURES: readonly DType[] = [...FLOAT, ...INDEX];

/** In the order of the numbers that TreeEnsemble has for them. */
export const TRANSFORMS = ['NONE', 'SOFTMAX', 'LOGISTIC', 'SOFTMAX_ZERO', 'PROBIT'] as const;
export const POST_TRANSFORM = attribute.oneOf(...TRANSFORMS)('NONE');

/** A vector is one row. */
export const asRows = (b: GraphBuilder, x: Value): Value =>
  x.maybeShape?.length === 1 ? b.unsqueeze(x, [0]) : declareRank(x, 2);

/** The constant of Winitzki's approximation of erf. */
const WINITZKI = 0.147;

/** The quantile of the normal distribution, by the approximation that onnxruntime has too: to about 0.2%. */
function probit(b: GraphBuilder, chance: Value): Value {
  const x = b.sub(b.mul(chance, 2), 1);
  const log = b.log(b.mul(b.sub(1, x), b.add(x, 1)));
  const middle = b.add(b.mul(log, 0.5), 2 / (Math.PI * WINITZKI));
  const square = b.sub(b.sqrt(b.sub(b.mul(middle, middle), b.div(log, WINITZKI))), middle);
  return b.mul(b.sign(x), b.sqrt(b.mul(b.relu(square), 2)));
}

export function transformed(b: GraphBuilder, scores: Value, transform: (typeof TRANSFORMS)[number]): Value {
  if (transform === 'NONE') return scores;
  if (transform === 'LOGISTIC') return b.sigmoid(scores);
  if (transform === 'PROBIT') return probit(b, scores);
  if (transform === 'SOFTMAX') return b.softmax(scores);
  const isZero = b.equal(scores, 0);
  // Zeros take no part. A row of nothing else has no softmax, and stays as it is.
  return b.where(isZero, 0, b.softmax(b.where(isZero, -Infinity, scores)));
}

/** The labels that a classifier lists, in one of two attributes. */
export function labelsOf(strings: readonly string[] | undefined, integers: readonly bigint[] | undefined): Tensor {
  const labels = strings?.length ? strings : (integers ?? fail('INVALID_ATTRIBUTE', 'it has no labels.'));
  return tensorOf(strings?.length ? 'string' : 'int64', labels, [labels.length]);
}

export const bestLabel = (b: GraphBuilder, scores: Value, labels: Tensor): Value =>
  b.gather(b.adopt(labels), b.argMax(scores, { axis: 1, keepdims: false }));

/** The scores of two classes, from that of the second. They add up to `total`. */
export const bothClasses = (b: GraphBuilder, score: Value, total: number): Value =>
  b.concat([b.sub(total, score), score], { axis: 1 });
