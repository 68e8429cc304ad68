import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { COMPUTABLE, FLOAT } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { castTo, dimOf, withRank } from '../core/shape-tools.js';
import {
  afterPast,
  causalMask,
  keyPositions,
  maskBias,
  mergeHeads,
  paddedTo,
  scoresOf,
  softcapped,
  splitHeads,
  weigh,
} from './heads.js';

export class AttentionOp extends Op<typeof AttentionOp.definition> {
  static readonly definition = define({
    type: 'Attention',
    since: [23, 24],
    inputs: ['q: T1', 'k: T1', 'v: T2', 'mask?: U', 'pastKey?: T1', 'pastValue?: T2', 'keyLengths?: int64'],
    outputs: ['y: T1', 'presentKey?: T1', 'presentValue?: T2', 'scores?: T1'],
    types: { T1: FLOAT, T2: FLOAT, U: COMPUTABLE },
    attributes: {
      is_causal: attribute.flag(false),
      kv_num_heads: attribute.int(),
      q_num_heads: attribute.int(),
      qk_matmul_output_mode: attribute.int(0),
      scale: attribute.float(),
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

  /** The sum of all masks. It is smaller than the scores, which then get one addition. */
  private bias(b: GraphBuilder, scores: Value, { mask, pastKey, keyLengths }: Inputs<AttentionOp>): Value | undefined {
    const visible: Value[] = [];
    if (this.attrs.isCausal) visible.push(causalMask(b, scores, pastKey ? dimOf(b, pastKey, 2) : 0));
    if (keyLengths) visible.push(b.less(keyPositions(b, scores), b.unsqueeze(withRank(keyLengths, 1), [1, 2, 3])));
    const terms = visible.map((flags) => maskBias(b, flags, scores.dtype));
    if (mask) {
      const given = mask.dtype === 'bool' ? maskBias(b, mask, scores.dtype) : castTo(b, mask, scores.dtype);
      // A last axis of 1 broadcasts. Any other that is too short hides the keys that it leaves out.
      const broadcasts = (given.shape.at(-1) ?? 1) === 1 && !keyLengths;
      terms.push(broadcasts ? given : paddedTo(b, given, -1, dimOf(b, scores, 3), Number.NEGATIVE_INFINITY));
    }
    return terms.length > 0 ? terms.reduce((sum, term) => b.add(sum, term)) : undefined;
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
    const weights = b.softmax(castTo(b, masked, softmaxPrecision ?? masked.dtype));
    const y = weigh(b, weights, v);
    const narrow = (x: Value) => castTo(b, x, inputs.q.dtype);
    return [narrow(isPacked ? mergeHeads(b, y) : y), k, v, narrow([scores, capped, masked, weights][mode])];
  }
}
