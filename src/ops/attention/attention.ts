import { attribute, since } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { COMPUTABLE, computeType, FLOAT } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { castTo, declareRank, dimOf } from '../core/shape-tools.js';
import { type AttendInputs, attend } from './attend.js';
import { afterPast, maskBias, mergeHeads, paddedTo, queryPositions, splitHeads } from './heads.js';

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
    const masked = mask?.maybeShape?.at(-1);
    const keys = k?.maybeShape?.at(-2);
    const isShort = !pastKey && typeof masked === 'number' && typeof keys === 'number' && masked < keys;
    return keyLengths || isShort ? 24 : 23;
  }

  /** Which keys each query sees, by their positions alone. */
  private bounds(b: GraphBuilder, q: Value, inputs: Inputs<AttentionOp>): Pick<AttendInputs, 'first' | 'end'> {
    const { pastKey, keyLengths } = inputs;
    const { isCausal, leftWindowSize: left, rightWindowSize: right } = this.attrs;
    if (left < -1 || right < -1) fail('INVALID_ATTRIBUTE', 'the size of a window must be -1, or from 0 up.');
    const lengths = keyLengths && b.unsqueeze(declareRank(keyLengths, 1), [1, 2, 3]);
    // The queries are the last tokens of a cache that is filled outside.
    const start = pastKey ? dimOf(b, pastKey, 2) : lengths ? b.sub(lengths, dimOf(b, q, 2)) : 0;
    const queries = queryPositions(b, q, start);
    const ahead = isCausal ? 0 : right;
    const end = ahead >= 0 ? b.add(queries, ahead + 1) : undefined;
    return {
      first: left >= 0 ? b.sub(queries, left) : undefined,
      end: end && lengths ? b.min([end, lengths]) : (end ?? lengths),
    };
  }

  /** A last axis of 1 broadcasts. Any other that is too short hides the keys that it leaves out. */
  private maskAsBias(b: GraphBuilder, k: Value, mask: Value, mayBroadcast: boolean): Value {
    const type = computeType(k.dtype);
    const given = mask.dtype === 'bool' ? maskBias(b, mask, type) : castTo(b, mask, type);
    if (given.rank === 0) return b.unsqueeze(given, [0]);
    const keys = dimOf(b, k, 2);
    const columns = dimOf(b, given, -1);
    if (columns === 1 && mayBroadcast) return given;
    const isDecided = typeof columns === 'number' || !mayBroadcast;
    const length = isDecided ? keys : b.where(b.equal(columns, 1), columns, keys);
    return paddedTo(b, given, -1, length, Number.NEGATIVE_INFINITY);
  }

  override expand(b: GraphBuilder, inputs: Inputs<AttentionOp>): Value[] {
    const { qNumHeads, kvNumHeads, qkMatmulOutputMode: mode, scale, softcap, softmaxPrecision } = this.attrs;
    if (mode < 0 || mode > 3) fail('INVALID_ATTRIBUTE', `qk_matmul_output_mode must be 0 to 3, not ${mode}.`);
    if (!inputs.pastKey !== !inputs.pastValue) fail('INVALID_GRAPH', 'past keys and past values come together.');
    const isPacked = inputs.q.rank === 3;
    const asHeads = (x: Value, heads: number | undefined) =>
      x.rank === 3
        ? splitHeads(b, x, heads ?? fail('INVALID_ATTRIBUTE', 'inputs of rank 3 need q_num_heads and kv_num_heads.'))
        : declareRank(x, 4);
    const k = afterPast(b, inputs.pastKey, asHeads(inputs.k, kvNumHeads));
    const v = afterPast(b, inputs.pastValue, asHeads(inputs.v, kvNumHeads));
    const q = asHeads(inputs.q, qNumHeads);
    const { mask, keyLengths } = inputs;
    const bias = mask && this.maskAsBias(b, k, mask, !keyLengths);
    const zeroesBlind = !!(mask || keyLengths) || this.attrs.leftWindowSize >= 0;
    const settings = { scale, softcap, zeroesBlind, precision: softmaxPrecision };
    const attention = attend(b, { q, k, v, bias, ...this.bounds(b, q, inputs) }, settings);
    const y = attention.result();
    const results = [castTo(b, isPacked ? mergeHeads(b, y) : y, q.dtype), k, v];
    if ((this.outputCount ?? 4) < 4) return results;
    const { scores, capped, masked, weights, zeroed } = attention.steps();
    return [...results, castTo(b, [scores, capped, masked, zeroed(weights)][mode], q.dtype)];
  }
}
