import { attribute, REQUIRED } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { FLOAT, isFloat } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { type AttendInputs, attend } from '../attention/attend.js';
import { mergeHeads, paddedTo, splitHeads, weigh } from '../attention/heads.js';
import { anglesAt, rotate } from '../attention/rotary-embedding.js';
import { castTo, declareRank, dimOf, iota, joinSizes, type Size, shapeOf, sizeMath } from '../core/shape-tools.js';
import { MICROSOFT } from './domain.js';
import {
  appended,
  type CacheCodec,
  type CacheLayout,
  evicted,
  PLAIN_CODEC,
  quantizedCodec,
  wholeLayout,
  windowLayout,
} from './kv-cache.js';

const QUANTIZATION = attribute.oneOf('NONE', 'PER_TENSOR', 'PER_CHANNEL')('NONE');

/** Where a step's tokens lie in their samples. */
interface Positions {
  /** The length of the longest sample, [1]. */
  readonly total: Value;
  /** How many tokens each sample has before the step and after it, [batch, 1]. */
  readonly starts: Value;
  readonly ends: Value;
  /** [batch, tokens]. */
  readonly ofQueries: Value;
}

/** Attention over a cache that each sample has filled to a length of its own. */
export class GroupQueryAttentionOp extends Op<typeof GroupQueryAttentionOp.definition> {
  static readonly definition = define({
    ...MICROSOFT,
    type: 'GroupQueryAttention',
    inputs: [
      'query: T',
      'key?: T',
      'value?: T',
      'pastKey?: C',
      'pastValue?: C',
      'lastPositions: M',
      'totalLength: M',
      'cos?: T',
      'sin?: T',
      'positionIds?: int64',
      'scoreBias?: T',
      'sinks?: T',
      'keyScale?: float32',
      'valueScale?: float32',
      'queryNorm?: T',
      'keyNorm?: T',
      'queryLengths?: M',
    ],
    outputs: ['y: T', 'presentKey?: C', 'presentValue?: C', 'scores?: T'],
    types: { ...MICROSOFT.types, C: [...FLOAT, 'int8', 'uint8', 'float8e4m3fn'] },
    attributes: {
      num_heads: attribute.int(REQUIRED),
      kv_num_heads: attribute.int(REQUIRED),
      scale: attribute.float(0),
      softcap: attribute.float(0),
      causal: attribute.flag(true),
      local_window_size: attribute.int(-1),
      sliding_window_cache: attribute.flag(false),
      do_rotary: attribute.flag(false),
      rotary_interleaved: attribute.flag(false),
      // Files have -1 for "off", so this is no flag.
      smooth_softmax: attribute.int(-1),
      qk_output: attribute.int(0),
      qk_norm_epsilon: attribute.float(1e-6),
      q_norm_epsilon: attribute.float(),
      k_norm_epsilon: attribute.float(),
      // The type of the cache and the shapes of its scales say the same as these three.
      k_quant_type: QUANTIZATION,
      v_quant_type: QUANTIZATION,
      kv_cache_bit_width: attribute.int(),
    },
  });

  private heads(b: GraphBuilder, { query, key, value }: Inputs<GroupQueryAttentionOp>): Value[] {
    const { numHeads, kvNumHeads } = this.attrs;
    if (key && value) return [splitHeads(b, query, numHeads), ...[key, value].map((x) => splitHeads(b, x, kvNumHeads))];
    if (key || value) fail('INVALID_GRAPH', 'keys and values come together, or both packed with the queries.');
    const sections = [numHeads, kvNumHeads, kvNumHeads];
    return b.split(splitHeads(b, query, numHeads + 2 * kvNumHeads), { axis: 1, sections });
  }

  private positions(b: GraphBuilder, inputs: Inputs<GroupQueryAttentionOp>, tokens: Size): Positions {
    const { lastPositions, totalLength, queryLengths } = inputs;
    const column = (x: Value) => b.reshape(castTo(b, x, 'int64'), [-1, 1]);
    const ends = b.add(column(lastPositions), 1);
    // A first prompt may be padded at its end, and so be longer than what it fills.
    const starts = b.max([b.sub(ends, queryLengths ? column(queryLengths) : tokens), 0]);
    const total = b.reshape(castTo(b, totalLength, 'int64'), [1]);
    return { total, starts, ends, ofQueries: b.add(starts, iota(b, tokens)) };
  }

  /** The queries and the new keys, normalized and then rotated. */
  private embedded(b: GraphBuilder, inputs: Inputs<GroupQueryAttentionOp>, heads: Value[], at: Positions): Value[] {
    const { cos, sin, positionIds, queryNorm, keyNorm, queryLengths } = inputs;
    const { doRotary, rotaryInterleaved: interleaved, qkNormEpsilon, qNormEpsilon, kNormEpsilon } = this.attrs;
    const normalized = (x: Value, weight: Value | undefined, epsilon = qkNormEpsilon) =>
      weight ? b.rmsNormalization(x, weight, { epsilon }) : x;
    const q = normalized(heads[0], queryNorm, qNormEpsilon);
    const k = normalized(heads[1], keyNorm, kNormEpsilon);
    if (!doRotary) return [q, k];
    if (!cos || !sin) fail('INVALID_GRAPH', 'do_rotary needs the caches of cosines and sines.');
    const tokens = dimOf(b, q, 2);
    let ids = positionIds ?? at.ofQueries;
    if (positionIds && !queryLengths) {
      // In a first prompt, onnxruntime reads only the very first id, and counts on from there.
      const counted = b.add(b.slice(declareRank(positionIds, 2), [0, 0], [1, 1]), iota(b, tokens));
      ids = b.where(b.equal(at.total, tokens), counted, positionIds);
    }
    const newKeys = dimOf(b, k, 2);
    const ofQueries = anglesAt(b, cos, sin, ids);
    const ofKeys =
      newKeys === tokens ? ofQueries : anglesAt(b, cos, sin, b.slice(ids, [0], joinSizes(b, [newKeys]), [1]));
    return [rotate(b, q, 0, { ...ofQueries, interleaved }), rotate(b, k, 0, { ...ofKeys, interleaved })];
  }

  private layout(b: GraphBuilder, past: Value | undefined, [q, k]: Value[], at: Positions): CacheLayout {
    const { slidingWindowCache, localWindowSize: window } = this.attrs;
    const step = { starts: at.starts, ends: at.ends, queries: dimOf(b, q, 2), newKeys: dimOf(b, k, 2) };
    const capacity = past && dimOf(b, declareRank(past, 4), 2);
    if (!slidingWindowCache) return wholeLayout(b, step, capacity ? b.max([at.total, capacity]) : at.total);
    if (capacity === undefined || window < 1) {
      fail('INVALID_GRAPH', 'sliding_window_cache needs a past and a local_window_size.');
    }
    return windowLayout(b, step, capacity, window);
  }

  private codec(b: GraphBuilder, past: Value | undefined, scale: Value | undefined): CacheCodec {
    const isQuantized = !!past && !isFloat(past.dtype);
    if (isQuantized !== !!scale) fail('INVALID_GRAPH', 'a quantized past and its scales come together.');
    return past && scale ? quantizedCodec(b, past.dtype, scale, this.attrs.kvNumHeads) : PLAIN_CODEC;
  }

  /** The rows of the cache that each query sees, [batch, 1, tokens or 1, 1]. */
  private bounds(b: GraphBuilder, at: Positions, { eviction }: CacheLayout): Pick<AttendInputs, 'first' | 'end'> {
    const { causal, localWindowSize: window } = this.attrs;
    if (!causal && window > 0) fail('INVALID_ATTRIBUTE', 'local_window_size needs causal attention.');
    const ends = causal ? b.min([b.add(at.ofQueries, 1), at.ends]) : at.ends;
    const end = b.unsqueeze(eviction ? b.sub(ends, eviction.before) : ends, [1, 3]);
    return { first: window > 0 ? b.sub(end, window) : undefined, end };
  }

  /** A bias has a column for each position, and the scores one for each row of the cache. */
  private biasOfRows(b: GraphBuilder, bias: Value, { rows, eviction }: CacheLayout): Value {
    if (!eviction) return paddedTo(b, bias, 3, rows, 0);
    const ofKeys = b.unsqueeze(b.add(eviction.before, iota(b, rows)), [1, 2]);
    const columns = b.min([ofKeys, sizeMath(b, 'sub', dimOf(b, bias, 3), 1)]);
    const eachSample = b.expand(bias, joinSizes(b, [dimOf(b, ofKeys, 0), 1, 1, 1]));
    const indices = b.expand(columns, joinSizes(b, [shapeOf(b, eachSample, 0, 3), rows]));
    return b.gatherElements(eachSample, indices, { axis: 3 });
  }

  /** A sink is one more score in each row, whose weight goes to no value. */
  private softmaxWithSink(b: GraphBuilder, scores: Value, sinks: Value | undefined): Value {
    const sink = sinks
      ? b.unsqueeze(castTo(b, declareRank(sinks, 1), scores.dtype), [1, 2])
      : b.constant(0, scores.dtype);
    const column = b.expand(sink, joinSizes(b, [shapeOf(b, scores, 0, 3), 1]));
    return b.slice(b.softmax(b.concat([scores, column], { axis: 3 })), [0], [-1], [3]);
  }

  override expand(b: GraphBuilder, inputs: Inputs<GroupQueryAttentionOp>): Value[] {
    const { pastKey, pastValue, keyScale, valueScale, scoreBias, sinks } = inputs;
    const { scale, softcap, qkOutput } = this.attrs;
    const heads = this.heads(b, inputs);
    const at = this.positions(b, inputs, dimOf(b, heads[0], 2));
    const [q, newKeys] = this.embedded(b, inputs, heads, at);
    const layout = this.layout(b, pastKey, heads, at);
    const updated = (past: Value | undefined, fresh: Value, cacheScale: Value | undefined) => {
      const codec = this.codec(b, past, cacheScale);
      const cache = appended(b, past && codec.read(declareRank(past, 4)), codec.round(fresh), layout);
      return { cache, present: codec.write(evicted(b, cache, layout)) };
    };
    const k = updated(pastKey, newKeys, keyScale);
    const v = updated(pastValue, heads[2], valueScale);

    const bias = scoreBias && this.biasOfRows(b, declareRank(scoreBias, 4), layout);
    const operands = { q, k: k.cache, v: v.cache, bias, ...this.bounds(b, at, layout) };
    const attention = attend(b, operands, { scale: scale || undefined, softcap });
    const resultsOf = (y: Value) => [castTo(b, mergeHeads(b, y), q.dtype), k.present, v.present];
    const hasSink = !!sinks || this.attrs.smoothSoftmax === 1;
    if (!hasSink && (this.outputCount ?? 4) < 4) return resultsOf(attention.result());

    if (this.outputCount === 4 && layout.eviction) fail('UNSUPPORTED_OP', 'sliding_window_cache gives no scores.');
    const { masked, visible, weights: plain } = attention.steps();
    const weights = hasSink ? this.softmaxWithSink(b, masked, sinks) : plain;
    const shown = b.slice(qkOutput === 2 ? weights : b.where(visible as Value, masked, 0), [0], at.total, [3]);
    return [...resultsOf(weigh(b, weights, v.cache)), castTo(b, shown, q.dtype)];
  }
}
