/** onnxruntime's Attention and QAttention, which project their input themselves, and MultiHeadAttention, which does not. */
import { attribute, REQUIRED } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { attend } from '../attention/attend.js';
import { afterPast, maskBias, mergeHeads, queryPositions, splitHeads } from '../attention/heads.js';
import {
  castTo,
  declareRank,
  dimOf,
  iota,
  joinSizes,
  type Size,
  sizeMath,
  swapAxes,
  widened,
  zerosOfShape,
} from '../core/shape-tools.js';
import { BYTES } from '../quantize/linear.js';
import { MatMulIntegerToFloatOp } from '../quantize/mat-mul.js';
import { SplitOp } from '../shape/split.js';
import { MICROSOFT } from './domain.js';

const SHARED_ATTRIBUTES = {
  num_heads: attribute.int(REQUIRED),
  mask_filter_value: attribute.float(-10000),
  scale: attribute.float(0),
  unidirectional: attribute.flag(false),
};

interface Settings {
  readonly maskFilterValue: number;
  readonly scale: number;
  readonly unidirectional: boolean;
}

type Operands = Readonly<Record<'q' | 'k' | 'v', Value> & Record<'mask' | 'bias', Value | undefined>>;

/** A vector holds where each sample ends. Twice as long, it goes on with where each starts. */
function withinBounds(b: GraphBuilder, bounds: Value, k: Value): Value {
  const batch = dimOf(b, k, 0);
  const length = joinSizes(b, [batch]);
  const part = (x: Value, start: Size) =>
    b.unsqueeze(b.slice(x, joinSizes(b, [start]), joinSizes(b, [sizeMath(b, 'add', start, batch)])), [1, 2, 3]);
  // A vector of 3 × batch + 2 goes on with running totals instead, which say nothing new.
  const hasStarts = b.cast(b.equal(joinSizes(b, [dimOf(b, bounds, 0)]), b.mul(length, 2)), { to: 'int64' });
  const starts = b.mul(part(b.concat([bounds, zerosOfShape(b, length, 'int64')], { axis: 0 }), batch), hasStarts);
  const keys = iota(b, dimOf(b, k, 2));
  return b.and(b.less(keys, part(bounds, 0)), b.greaterOrEqual(keys, starts));
}

function visibleKeys(b: GraphBuilder, mask: Value, { q, k }: Operands, past: Size): Value {
  if (mask.rank === 1) return withinBounds(b, castTo(b, mask, 'int64'), k);
  if (mask.rank <= 3) return b.unsqueeze(b.greater(mask, 0), mask.rank === 2 ? [1, 2] : [1]);
  // A square as large as the longest sequence, of which this step takes its rows.
  const ends = joinSizes(b, [sizeMath(b, 'add', past, dimOf(b, q, 2)), dimOf(b, k, 2)]);
  return b.greater(b.slice(declareRank(mask, 4), joinSizes(b, [past, 0]), ends, [2, 3]), 0);
}

/** onnxruntime lets the last query see all keys, also where there are more of them than the past and the queries. */
function causalEnds(b: GraphBuilder, { q, k }: Operands, past: Size): Value {
  const ends = b.add(queryPositions(b, q, past), 1);
  return b.where(b.equal(ends, sizeMath(b, 'add', past, dimOf(b, q, 2))), dimOf(b, k, 2), ends);
}

function attendTo(b: GraphBuilder, operands: Operands, past: Size, settings: Settings) {
  const { q, k, v, mask } = operands;
  const wide = widened(b, q);
  const given = operands.bias && castTo(b, operands.bias, wide.dtype);
  const hidden = mask && maskBias(b, visibleKeys(b, mask, operands, past), wide.dtype, settings.maskFilterValue);
  const bias = given && hidden ? b.add(given, hidden) : (given ?? hidden);
  const end = settings.unidirectional ? causalEnds(b, operands, past) : undefined;
  const { result, steps } = attend(b, { q: wide, k, v, bias, end }, { scale: settings.scale || undefined });
  return { y: castTo(b, mergeHeads(b, result()), q.dtype), steps };
}

const refuseSharedBuffer = (): never =>
  fail('UNSUPPORTED_OP', "a cache of fixed size works only inside onnxruntime's own search ops. Export without one.");

const PROJECTING_ATTRIBUTES = {
  ...SHARED_ATTRIBUTES,
  do_rotary: attribute.flag(false),
  past_present_share_buffer: attribute.flag(false),
};

interface ProjectingOp {
  readonly outputCount: number | undefined;
  readonly attrs: Settings & {
    readonly numHeads: number;
    readonly doRotary: boolean;
    readonly pastPresentShareBuffer: boolean;
    readonly qkvHiddenSizes?: readonly number[] | undefined;
  };
}

/** `projected` has the queries, keys and values side by side. A past has the keys stacked on the values. */
function attendToProjected(
  b: GraphBuilder,
  { attrs, outputCount }: ProjectingOp,
  projected: Value,
  { mask, past, scoreBias }: Partial<Record<'mask' | 'past' | 'scoreBias', Value | undefined>>,
): Value[] {
  const { numHeads, qkvHiddenSizes: sections, doRotary, pastPresentShareBuffer } = attrs;
  if (pastPresentShareBuffer && past) refuseSharedBuffer();
  if (doRotary) fail('UNSUPPORTED_OP', 'do_rotary is not supported. Export with RotaryEmbedding nodes instead.');
  if (sections && sections.length !== 3) fail('INVALID_ATTRIBUTE', 'qkv_hidden_sizes must list three sizes.');
  const parts = b.split(projected, { axis: 2, ...(sections ? { sections } : { numOutputs: 3 }) });
  const [q, ...fresh] = parts.map((part) => splitHeads(b, part, numHeads));
  const [k, v] = fresh.map((part, at) => afterPast(b, past && b.gather(declareRank(past, 5), at), part));
  const { y } = attendTo(b, { q, k, v, mask, bias: scoreBias }, past ? dimOf(b, past, 3) : 0, attrs);
  // Keys and values may differ in size where nobody asks for them.
  if (outputCount === 1) return [y];
  return [y, b.concat([b.unsqueeze(k, [0]), b.unsqueeze(v, [0])], { axis: 0 })];
}

export class MicrosoftAttentionOp extends Op<typeof MicrosoftAttentionOp.definition> {
  static readonly definition = define({
    ...MICROSOFT,
    type: 'Attention',
    inputs: ['x: T', 'weights: T', 'bias?: T', 'mask?: M', 'past?: T', 'scoreBias?: T', 'pastLength?: M'],
    outputs: ['y: T', 'present?: T'],
    attributes: {
      ...PROJECTING_ATTRIBUTES,
      qkv_hidden_sizes: attribute.ints(),
      rotary_embedding_dim: attribute.int(0),
    },
  });

  override expand(b: GraphBuilder, inputs: Inputs<MicrosoftAttentionOp>): Value[] {
    const { x, weights, bias } = inputs;
    const product = b.matMul(declareRank(x, 3), declareRank(weights, 2));
    return attendToProjected(b, this, bias ? b.add(product, bias) : product, inputs);
  }
}

export class MultiHeadAttentionOp extends Op<typeof MultiHeadAttentionOp.definition> {
  static readonly definition = define({
    ...MICROSOFT,
    type: 'MultiHeadAttention',
    inputs: [
      'query: T',
      'key?: T',
      'value?: T',
      'bias?: T',
      'mask?: M',
      'scoreBias?: T',
      'pastKey?: T',
      'pastValue?: T',
      'pastLength?: M',
      'cacheIndirection?: M',
    ],
    outputs: ['y: T', 'presentKey?: T', 'presentValue?: T', 'scores?: T'],
    attributes: SHARED_ATTRIBUTES,
  });

  /** Queries, keys and values as heads. Those that come packed are [batch, tokens, heads, 2 or 3, size]. */
  private heads(b: GraphBuilder, { query, key, value }: Inputs<MultiHeadAttentionOp>): Value[] {
    const split = (x: Value) => (x.rank === 4 ? x : splitHeads(b, x, this.attrs.numHeads));
    const unpack = (x: Value, parts: number[]) =>
      parts.map((at) => swapAxes(b, b.gather(declareRank(x, 5), at, { axis: 3 }), 1, 2));
    if (!key) return unpack(query, [0, 1, 2]);
    return [split(declareRank(query, 3)), ...(value ? [split(key), split(value)] : unpack(key, [0, 1]))];
  }

  override expand(b: GraphBuilder, inputs: Inputs<MultiHeadAttentionOp>): Value[] {
    const { key, bias, mask, scoreBias, pastKey, pastValue, pastLength, cacheIndirection } = inputs;
    if (pastLength || cacheIndirection) refuseSharedBuffer();
    let heads = this.heads(b, inputs);
    if (bias) {
      const widths = heads.map((x) => sizeMath(b, 'mul', dimOf(b, x, 3), this.attrs.numHeads));
      const biases = b.append(new SplitOp(), [declareRank(bias, 1), joinSizes(b, widths)], 3);
      // Keys and values that come as heads are a cache, and have had their bias added.
      const isCached = (at: number) => at > 0 && key?.rank === 4;
      heads = heads.map((x, at) => (isCached(at) ? x : b.add(x, b.reshape(biases[at], [this.attrs.numHeads, 1, -1]))));
    }
    const q = heads[0];
    const k = afterPast(b, pastKey, heads[1]);
    const v = afterPast(b, pastValue, heads[2]);
    const { y, steps } = attendTo(
      b,
      { q, k, v, mask, bias: scoreBias },
      pastKey ? dimOf(b, pastKey, 2) : 0,
      this.attrs,
    );
    return (this.outputCount ?? 4) < 4 ? [y, k, v] : [y, k, v, castTo(b, steps().masked, q.dtype)];
  }
}

/** Attention whose input and weights are bytes. */
export class QAttentionOp extends Op<typeof QAttentionOp.definition> {
  static readonly definition = define({
    ...MICROSOFT,
    type: 'QAttention',
    inputs: [
      'x: T1',
      'weights: T2',
      'bias: T',
      'scale: T',
      'weightScale: T',
      'mask?: M',
      'zeroPoint?: T1',
      'weightZeroPoint?: T2',
      'past?: T',
    ],
    outputs: ['y: T', 'present?: T'],
    types: { ...MICROSOFT.types, T1: BYTES, T2: BYTES },
    attributes: PROJECTING_ATTRIBUTES,
  });

  override expand(b: GraphBuilder, inputs: Inputs<QAttentionOp>): Value[] {
    const { x, weights, bias, scale, weightScale, zeroPoint, weightZeroPoint, mask, past } = inputs;
    const operands = [declareRank(x, 3), declareRank(weights, 2), scale, weightScale, zeroPoint, weightZeroPoint, bias];
    const [projected] = b.append(new MatMulIntegerToFloatOp(), operands);
    return attendToProjected(b, this, projected, { mask, past });
  }
}
