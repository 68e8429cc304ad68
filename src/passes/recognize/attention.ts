/** softmax(q kᵀ · scale + bias) v, as exporters write it. */
import type { GraphBuilder } from '../../ir/builder.js';
import type { Op, Value } from '../../ir/graph.js';
import { AttendOp } from '../../ops/attention/attend.js';
import { maskBias } from '../../ops/attention/heads.js';
import { swapAxes } from '../../ops/core/shape-tools.js';
import { RandomKeyOp } from '../../ops/random/uniform.js';
import {
  any,
  type Captures,
  commuted,
  either,
  maybe,
  named,
  node,
  numberOf,
  type Pattern,
  type Rule,
} from './pattern.js';

const isFloat32 = ({ type }: Value) => type.kind === 'tensor' && type.dtype === 'float32';
/** Heads have rank 4, or rank 3 where they are merged with the batch. */
const heads = (name: string) =>
  any(name, (value) => isFloat32(value) && [3, 4].includes(value.maybeShape?.length ?? 0));
const isOneNumber = ({ maybeShape }: Value) =>
  maybeShape?.length === 0 || (maybeShape?.length === 1 && maybeShape[0] === 1);
/** PyTorch computes the scale from a shape, which only a plan knows. */
const factor = (name: string) =>
  any(name, (value) => (value.known ? Math.abs(numberOf(value)) > 0 : isOneNumber(value)));
const exactly = (name: string, wanted: number) => any(name, (value) => numberOf(value) === wanted);

const scaled = (name: string, inner: Pattern) =>
  either(commuted('Mul', inner, factor(`${name}Factor`)), node('Div', [inner, factor(`${name}Divisor`)]), inner);
const biased = (name: string, inner: Pattern) => maybe((x) => commuted('Add', x, any(name)), inner);
const recast = (inner: Pattern) => maybe((x) => node('Cast', [x]), inner);

const product = scaled('scores', node('MatMul', [scaled('q', heads('q')), scaled('k', heads('k'))]));
const biasedProduct = biased('secondBias', biased('bias', product));
// Any other filler would differ from a bias in a row that is all hidden.
const filler = exactly('filler', -Infinity);
const masked = either(
  node('Where', [any('isHidden'), filler, biasedProduct]),
  node('Where', [any('isVisible'), biasedProduct, filler]),
  biasedProduct,
);
const softmax = named('softmax', node('Softmax', [masked]));
// That is how PyTorch gives zeros for a query that sees no key.
const guarded = either(node('Where', [node('IsNaN', [softmax]), exactly('zero', 0), any('softmax')]), softmax);
const weights = maybe((x) => named('dropout', node('Dropout', [x])), recast(guarded));

/** Gives NaN where only a run can tell. */
function dropoutRate({ dropout }: Captures): number {
  const [, ratio, isTraining] = dropout?.producer?.inputs ?? [];
  if (!isTraining || numberOf(isTraining) === 0) return 0;
  return numberOf(isTraining) * (ratio ? numberOf(ratio) : Number.NaN);
}

function accepts(captures: Captures): boolean {
  const { q, k, v, softmax, bias, secondBias, isHidden, isVisible } = captures;
  const { axis } = (softmax.producer as Op).attrs as { axis: number };
  const staysWithin = (mask: Value | undefined) => !mask || (mask.maybeShape?.length ?? Infinity) <= q.rank;
  return (
    k.rank === q.rank &&
    v.rank === q.rank &&
    [bias, secondBias, isHidden, isVisible].every(staysWithin) &&
    (axis === -1 || axis === q.rank - 1) &&
    dropoutRate(captures) >= 0 &&
    dropoutRate(captures) < 1
  );
}

function replace(b: GraphBuilder, captures: Captures): Value {
  const { bias, secondBias, isHidden, isVisible, zero } = captures;
  const isMerged = captures.q.rank === 3;
  const queries = isMerged ? b.unsqueeze(captures.q, [0]) : captures.q;
  const k = isMerged ? b.unsqueeze(captures.k, [0]) : captures.k;
  const v = isMerged ? b.unsqueeze(captures.v, [0]) : captures.v;
  let q = queries;
  let scale = 1;
  for (const name of ['q', 'k', 'scores']) {
    const { [`${name}Factor`]: multiplier, [`${name}Divisor`]: divisor } = captures;
    // A computed scale goes to the queries, which are fewer than the keys of a cache.
    if (multiplier?.known) scale *= numberOf(multiplier);
    else if (multiplier) q = b.mul(q, multiplier);
    if (divisor?.known) scale /= numberOf(divisor);
    else if (divisor) q = b.div(q, divisor);
  }

  const visible = isHidden ? b.not(isHidden) : isVisible;
  const terms = [bias, secondBias, visible && maskBias(b, visible, 'float32')].filter(Boolean);
  const mask = terms.length > 0 ? terms.reduce((sum, term) => b.add(sum, term)) : undefined;
  const dropout = dropoutRate(captures);
  const { seed } = (captures.dropout?.producer?.attrs ?? {}) as { seed?: number };
  const [key] = dropout > 0 ? b.append(new RandomKeyOp({ seed }), []) : [];
  const op = new AttendOp({ scale, dropout, zeroesBlind: !!zero });
  const [y] = b.append(op, [q, swapAxes(b, k), v, mask, undefined, undefined, key]);
  return isMerged ? b.squeeze(y, [0]) : y;
}

export const ATTENTION_RULE: Rule = { pattern: node('MatMul', [weights, heads('v')]), accepts, replace };
