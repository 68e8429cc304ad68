/** The steps that every kind of attention is made of. Heads are laid out as [batch, heads, tokens, size]. */
import type { GraphBuilder } from '../../ir/builder.js';
import type { DType } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import type { Value } from '../../ir/graph.js';
import type { Dim } from '../../ir/shape.js';
import {
  declareRank,
  dimOf,
  iota,
  joinSizes,
  reshapeTo,
  type Size,
  shapeOf,
  sizeAs,
  sizeMath,
  swapAxes,
  widened,
} from '../core/shape-tools.js';

export function checkShare(whole: Size | Dim, parts: Size | Dim): void {
  if (typeof parts === 'number' && (parts < 1 || (typeof whole === 'number' && whole % parts !== 0))) {
    fail('SHAPE_MISMATCH', `${typeof whole === 'number' ? whole : 'a size'} does not divide among ${parts} heads.`);
  }
}

/** `whole / parts`, which has to come out even. */
export function evenShare(b: GraphBuilder, whole: Size, parts: Size): Size {
  checkShare(whole, parts);
  return sizeMath(b, 'div', whole, parts);
}

/** From [batch, tokens, heads × size] to [batch, tokens, heads, size]. */
export function unpackHeads(b: GraphBuilder, x: Value, heads: Size): Value {
  return reshapeTo(b, declareRank(x, 3), [shapeOf(b, x, 0, 2), heads, evenShare(b, dimOf(b, x, 2), heads)]);
}

export const splitHeads = (b: GraphBuilder, x: Value, heads: Size): Value =>
  swapAxes(b, unpackHeads(b, x, heads), 1, 2);

export function mergeHeads(b: GraphBuilder, x: Value): Value {
  const width = sizeMath(b, 'mul', dimOf(b, x, 1), dimOf(b, x, 3));
  return reshapeTo(b, swapAxes(b, x, 1, 2), [dimOf(b, x, 0), dimOf(b, x, 2), width]);
}

/** Makes more rows of each run of heads, so that there are `groups` heads. Nothing is copied. */
export function inGroups(b: GraphBuilder, x: Value, groups: Size): Value {
  const batch = dimOf(b, x, 0);
  const heads = dimOf(b, x, 1);
  const rows = dimOf(b, x, 2);
  const columns = dimOf(b, x, 3);
  if (heads === groups) return x;
  return reshapeTo(b, x, [batch, groups, sizeMath(b, 'mul', evenShare(b, heads, groups), rows), columns]);
}

/** `x` times `shared`, each of whose heads serves a run of heads of `x`. */
export function groupedMatMul(b: GraphBuilder, x: Value, shared: Value): Value {
  const grouped = inGroups(b, x, dimOf(b, shared, 1));
  const product = b.matMul(grouped, shared);
  return grouped === x ? product : reshapeTo(b, product, [shapeOf(b, x, 0, 3), dimOf(b, shared, 3)]);
}

/** `scale`, or else 1 over the root of the size of the last axis of `q`. */
export function scaleOf(b: GraphBuilder, q: Value, scale: number | undefined): Value | number {
  const size = dimOf(b, q, -1);
  return scale ?? (typeof size === 'number' ? size ** -0.5 : b.reciprocal(b.sqrt(sizeAs(b, size, q.dtype))));
}

/** The scaled product of each query with each key. 16-bit floats give float32. */
export function scoresOf(b: GraphBuilder, q: Value, k: Value, scale: number | undefined): Value {
  const queries = widened(b, declareRank(q, 4));
  const keys = widened(b, declareRank(k, 4));
  return groupedMatMul(b, b.mul(queries, scaleOf(b, queries, scale)), swapAxes(b, keys));
}

export const softcapped = (b: GraphBuilder, scores: Value, cap: number): Value =>
  cap > 0 ? b.mul(b.tanh(b.div(scores, cap)), cap) : scores;

/** The values, averaged with these weights. */
export function weigh(b: GraphBuilder, weights: Value, v: Value): Value {
  const values = widened(b, declareRank(v, 4));
  return groupedMatMul(b, weights.dtype === values.dtype ? weights : b.cast(weights, { to: values.dtype }), values);
}

/** What to add to the scores so that only visible keys count. */
export const maskBias = (b: GraphBuilder, visible: Value, type: DType, hidden = Number.NEGATIVE_INFINITY): Value =>
  b.where(visible, b.constant(0, type), hidden);

/** The position of each query, [queries, 1]. The first is at `start`, which may be one for each sample. */
export const queryPositions = (b: GraphBuilder, q: Value, start: Size): Value =>
  b.add(b.unsqueeze(iota(b, dimOf(b, q, 2)), [1]), start);

/** `x`, filled up along an axis until that is `length` long. */
export function paddedTo(b: GraphBuilder, x: Value, axis: number, length: Size, filler: number): Value {
  const missing = sizeMath(b, 'sub', length, dimOf(b, x, axis));
  if (missing === 0) return x;
  const sizes = x.shape.map((_, at) => dimOf(b, x, at));
  const padding = b.expand(b.constant(filler, x.dtype), joinSizes(b, sizes.with(axis, missing)));
  return reshapeTo(b, b.concat([x, padding], { axis }), sizes.with(axis, length));
}

export const afterPast = (b: GraphBuilder, past: Value | undefined, x: Value): Value =>
  past ? b.concat([declareRank(past, 4), x], { axis: 2 }) : x;
