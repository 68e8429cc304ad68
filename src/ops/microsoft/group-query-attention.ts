import { attribute, REQUIRED } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import {
  keyPositions,
  maskBias,
  mergeHeads,
  paddedTo,
  scoresOf,
  softcapped,
  splitHeads,
  weigh,
} from '../attention/heads.js';
import { anglesAt, rotate } from '../attention/rotary-embedding.js';
import { castTo, dimOf, iota, joinSizes, shapeOf, withRank, zerosOfShape } from '../core/shape-tools.js';
import { MICROSOFT } from './domain.js';

/** Causal attention over a cache that each sample has filled to a length of its own. */
export class GroupQueryAttentionOp extends Op<typeof GroupQueryAttentionOp.definition> {
  static readonly definition = define({
    ...MICROSOFT,
    type: 'GroupQueryAttention',
    inputs: [
      'query: T',
      'key?: T',
      'value?: T',
      'pastKey?: T',
      'pastValue?: T',
      'lastPositions: M',
      'totalLength: M',
      'cos?: T',
      'sin?: T',
      'positionIds?: int64',
      'scoreBias?: T',
      'sinks?: T',
    ],
    outputs: ['y: T', 'presentKey?: T', 'presentValue?: T', 'scores?: T'],
    attributes: {
      num_heads: attribute.int(REQUIRED),
      kv_num_heads: attribute.int(REQUIRED),
      scale: attribute.float(0),
      softcap: attribute.float(0),
      local_window_size: attribute.int(-1),
      do_rotary: attribute.flag(false),
      rotary_interleaved: attribute.flag(false),
      // Files have -1 for "off", so this is no flag.
      smooth_softmax: attribute.int(-1),
      qk_output: attribute.int(0),
    },
  });

  private heads(b: GraphBuilder, { query, key, value }: Inputs<GroupQueryAttentionOp>): Value[] {
    const { numHeads, kvNumHeads } = this.attrs;
    if (key && value) return [splitHeads(b, query, numHeads), ...[key, value].map((x) => splitHeads(b, x, kvNumHeads))];
    if (key || value) fail('INVALID_GRAPH', 'keys and values come together, or both packed with the queries.');
    const sections = [numHeads, kvNumHeads, kvNumHeads];
    return b.split(splitHeads(b, query, numHeads + 2 * kvNumHeads), { axis: 1, sections });
  }

  /** A sink is one more score in each row, whose weight goes to no value. */
  private softmax(b: GraphBuilder, scores: Value, sinks: Value | undefined): Value {
    if (!sinks && this.attrs.smoothSoftmax !== 1) return b.softmax(scores);
    const sink = sinks ? b.unsqueeze(castTo(b, withRank(sinks, 1), scores.dtype), [1, 2]) : b.constant(0, scores.dtype);
    const column = b.expand(sink, joinSizes(b, [shapeOf(b, scores, 0, 3), 1]));
    return b.slice(b.softmax(b.concat([scores, column], { axis: 3 })), [0], [-1], [3]);
  }

  override expand(b: GraphBuilder, inputs: Inputs<GroupQueryAttentionOp>): Value[] {
    const { pastKey, pastValue, cos, sin, positionIds, scoreBias, sinks } = inputs;
    const { doRotary, rotaryInterleaved: interleaved, scale, softcap, localWindowSize: window, qkOutput } = this.attrs;
    let [q, k, v] = this.heads(b, inputs);
    const tokens = dimOf(b, q, 2);
    const last = b.reshape(castTo(b, inputs.lastPositions, 'int64'), [-1, 1]);
    // A first prompt may be padded at its end, and so be longer than what it fills.
    const starts = b.max([b.sub(b.add(last, 1), tokens), 0]);
    const positions = b.add(starts, iota(b, tokens));
    if (doRotary) {
      if (!cos || !sin) fail('INVALID_GRAPH', 'do_rotary needs the caches of cosines and sines.');
      const rotation = { ...anglesAt(b, cos, sin, positionIds ?? positions), interleaved };
      [q, k] = [q, k].map((x) => rotate(b, x, 0, rotation));
    }

    const total = b.reshape(castTo(b, inputs.totalLength, 'int64'), [1]);
    const length = pastKey ? b.max([total, dimOf(b, withRank(pastKey, 4), 2)]) : total;
    // The rest of a cache may hold anything, even NaN, which a weight of 0 would not hide.
    const isPast = b.unsqueeze(b.less(iota(b, length), starts), [1, 3]);
    const cached = (past: Value | undefined, fresh: Value) => {
      const room = past
        ? b.where(isPast, paddedTo(b, withRank(past, 4), 2, length, 0), 0)
        : zerosOfShape(b, joinSizes(b, [shapeOf(b, fresh, 0, 2), length, dimOf(b, fresh, 3)]), fresh.dtype);
      return b.scatterElements(room, b.expand(b.unsqueeze(positions, [1, 3]), shapeOf(b, fresh)), fresh, { axis: 2 });
    };
    [k, v] = [cached(pastKey, k), cached(pastValue, v)];

    let scores = softcapped(b, scoresOf(b, q, k, scale || undefined), softcap);
    if (scoreBias) scores = b.add(scores, paddedTo(b, castTo(b, withRank(scoreBias, 4), scores.dtype), 3, length, 0));
    const behind = b.sub(b.unsqueeze(b.min([positions, last]), [1, 3]), keyPositions(b, scores));
    const isEarlier = b.greaterOrEqual(behind, 0);
    const visible = window > 0 ? b.and(isEarlier, b.less(behind, window)) : isEarlier;
    const weights = this.softmax(b, b.add(scores, maskBias(b, visible, scores.dtype)), sinks);
    const shown = b.slice(qkOutput === 2 ? weights : b.where(visible, scores, 0), [0], total, [3]);
    return [castTo(b, mergeHeads(b, weigh(b, weights, v)), q.dtype), k, v, castTo(b, shown, q.dtype)];
  }
}
