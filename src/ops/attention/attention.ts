import { attribute, since } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { COMPUTABLE, FLOAT } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { castTo, dimOf, withRank } from '../core/shape-tools.js';
import {
  afterPast,
  keyPositions,
  maskBias,
  mergeHeads,
  paddedTo,
  queryPositions,
  scoresOf,
  softcapped,
  splitHeads,
  weigh,
} from './heads.js';

export class AttentionOp extends Op<typeof AttentionOp.definition> {
  static readonly definition = define({
    type: 'Attention',
    since: [23, 24, 25],
    inputs: ['q: T1', 'k: T1', 'v: T2', 'mask?: U', 'pastKey?: T1', 'pastValue?: T2', 'keyLengths?: int64'],
    outputs: ['y: T1', 'presentKey?: T1', 'presentValue?: T2', 'scores?: T1'],
    types: { T1: FLOAT, T2: FLOAT, U: COMPUTABLE },
    attributes: {
      is_causal: attribute.flag(false),
      kv_num_heads: attribute.int(),
      q_num_heads: attribute.int(),
      qk_matmul_output_mode: attribute.int(0),
      scale: attribute.float(),
      left_window_size: since(25, attribute.int(-1)),
      right_window_size: since(25, attribute.int(-1)),
      softcap: attribute.float(0),
      softmax_precision: attribute.dtype(),
    },
  });

  override lowestOpset(): number {
    const [, k, , mask, pastKey, , keyLengths] = this.inputs;
    // A mask may be shorter than the keys only from opset 24 on.
    const [masked, keys] = [mask?.maybeShape?.at(-1), k?.maybeShape?.at(-2)];
    const isShort = !pastKey && typeof masked === 'number' && typeof keys === 'number' && masked < keys;
    return keyLengths || isShort ? 24 : 23;
  }

  /** What each query may see of the keys, by their positions alone. */
  private visible(b: GraphBuilder, scores: Value, { pastKey, keyLengths }: Inputs<AttentionOp>): Value[] {
    const { isCausal, leftWindowSize: left, rightWindowSize: right } = this.attrs;
    if (left < -1 || right < -1) fail('INVALID_ATTRIBUTE', 'the size of a window must be -1, or from 0 up.');
    const ends = keyLengths && b.unsqueeze(withRank(keyLengths, 1), [1, 2, 3]);
    const keys = keyPositions(b, scores);
    // The queries are the last tokens of a cache that is filled outside.
    const start = pastKey ? dimOf(b, pastKey, 2) : ends ? b.sub(ends, dimOf(b, scores, 2)) : 0;
    const queries = queryPositions(b, scores, start);
    const visible: Value[] = [];
    if (isCausal) visible.push(b.lessOrEqual(keys, queries));
    if (left >= 0) visible.push(b.greaterOrEqual(keys, b.sub(queries, left)));
    if (right >= 0) visible.push(b.lessOrEqual(b.sub(keys, right), queries));
    if (ends) visible.push(b.less(keys, ends));
    return visible;
  }

  /** A last axis of 1 broadcasts. Any other that is too short hides the keys that it leaves out. */
  private maskAsBias(b: GraphBuilder, scores: Value, mask: Value, mayBroadcast: boolean): Value {
    const given = mask.dtype === 'bool' ? maskBias(b, mask, scores.dtype) : castTo(b, mask, scores.dtype);
    if (given.rank === 0) return b.unsqueeze(given, [0]);
    const keys = dimOf(b, scores, 3);
    const columns = dimOf(b, given, -1);
    if (columns === 1 && mayBroadcast) return given;
    const isDecided = typeof columns === 'number' || !mayBroadcast;
    const length = isDecided ? keys : b.where(b.equal(columns, 1), columns, keys);
    return paddedTo(b, given, -1, length, Number.NEGATIVE_INFINITY);
  }

  /** The sum of all masks. It is smaller than the scores, which then get one addition. */
  private bias(b: GraphBuilder, scores: Value, inputs: Inputs<AttentionOp>): Value | undefined {
    const { mask, keyLengths } = inputs;
    const terms = this.visible(b, scores, inputs).map((flags) => maskBias(b, flags, scores.dtype));
    if (mask) terms.push(this.maskAsBias(b, scores, mask, !keyLengths));
    return terms.length > 0 ? terms.reduce((sum, term) => b.add(sum, term)) : undefined;
  }

  /** Whether each query sees no key at all. Gives nothing where that cannot be. */
  private blind(b: GraphBuilder, bias: Value | undefined, inputs: Inputs<AttentionOp>): Value | undefined {
    if (!bias || !(inputs.mask || inputs.keyLengths || this.attrs.leftWindowSize >= 0)) return undefined;
    const rounded = castTo(b, b.stopGradient(bias), this.attrs.softmaxPrecision ?? bias.dtype);
    return b.equal(b.reduceMax(rounded, [-1]), Number.NEGATIVE_INFINITY);
  }

  override expand(b: GraphBuilder, inputs: Inputs<AttentionOp>): Value[] {
    const { qNumHeads, kvNumHeads, qkMatmulOutputMode: mode, scale, softcap, softmaxPrecision } = this.attrs;
    if (mode < 0 || mode > 3) fail('INVALID_ATTRIBUTE', `qk_matmul_output_mode must be 0 to 3, not ${mode}.`);
    if (!inputs.pastKey !== !inputs.pastValue) fail('INVALID_GRAPH', 'past keys and past values come together.');
    const isPacked = inputs.q.rank === 3;
    const asHeads = (x: Value, heads: number | undefined) =>
      x.rank === 3
        ? splitHeads(b, x, heads ?? fail('INVALID_ATTRIBUTE', 'inputs of rank 3 need q_num_heads and kv_num_heads.'))
        : withRank(x, 4);
    const k = afterPast(b, inputs.pastKey, asHeads(inputs.k, kvNumHeads));
    const v = afterPast(b, inputs.pastValue, asHeads(inputs.v, kvNumHeads));
    const scores = scoresOf(b, asHeads(inputs.q, qNumHeads), k, scale);
    const capped = softcapped(b, scores, softcap);
    const bias = this.bias(b, scores, inputs);
    const masked = bias ? b.add(capped, bias) : capped;
    // A query that sees no key gives zeros. Its softmax goes over all keys meanwhile, so that no gradient gets a NaN.
    const blind = this.blind(b, bias, inputs);
    const zeroed = (x: Value) => (blind ? b.where(blind, 0, x) : x);
    const finite = bias && blind ? b.add(capped, zeroed(bias)) : masked;
    const weights = b.softmax(castTo(b, finite, softmaxPrecision ?? finite.dtype));
    const y = zeroed(weigh(b, weights, v));
    const narrow = (x: Value) => castTo(b, x, inputs.q.dtype);
    return [narrow(isPacked ? mergeHeads(b, y) : y), k, v, narrow([scores, capped, masked, zeroed(weights)][mode])];
  }
}
