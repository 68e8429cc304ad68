/** GroupQueryAttention's cache of keys or values, [batch, heads, rows, size], which each sample fills on its own. */

import type { GraphBuilder } from '../../ir/builder.js';
import { define, INTERNAL_DOMAIN } from '../../ir/definition.js';
import { type DType, FLOAT } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { isOp } from '../../ir/match.js';
import { broadcastShapes, unifyDims, unifyShapes } from '../../ir/shape.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import { paddedTo } from '../attention/heads.js';
import {
  castTo,
  declareRank,
  dimOf,
  entriesOf,
  iota,
  joinSizes,
  reshapeTo,
  type Size,
  shapeOf,
  sizeMath,
} from '../core/shape-tools.js';

/** Where the tokens of one step lie. A value with an entry for each sample is [batch, 1]. */
export interface CacheLayout {
  /** How many rows the queries attend over. */
  readonly rows: Size;
  /** How many rows of the past stay, for each sample. */
  readonly kept: Value;
  /** The row of each sample's first new token. */
  readonly firstNew: Value;
  /** Set for a cache that holds only a window. */
  readonly eviction?: {
    readonly capacity: Size;
    /** How many of each sample's tokens are gone before the step, and after it. */
    readonly before: Value;
    readonly after: Value;
  };
}

interface TokenCounts {
  /** How many tokens each sample has before the step, and after it. */
  readonly starts: Value;
  readonly ends: Value;
  readonly queries: Size;
  /** As many as there are queries, or none in a layer that reads the finished cache of an earlier one. */
  readonly newKeys: Size;
}

const keptRows = (b: GraphBuilder, firstNew: Value, { queries, newKeys }: TokenCounts): Value =>
  queries === newKeys ? firstNew : b.add(firstNew, sizeMath(b, 'sub', queries, newKeys));

/** A cache with a row for every token. */
export function wholeLayout(b: GraphBuilder, step: TokenCounts, rows: Size): CacheLayout {
  return { rows, kept: keptRows(b, step.starts, step), firstNew: step.starts };
}

/** A cache that drops its oldest tokens when it is full, as many at once as leaves the window in it. */
export function windowLayout(b: GraphBuilder, step: TokenCounts, capacity: Size, window: number): CacheLayout {
  if (typeof capacity === 'number' && capacity < window) {
    fail('SHAPE_MISMATCH', `a cache of ${capacity} tokens cannot hold a window of ${window}.`);
  }
  const slack = sizeMath(b, 'sub', capacity, window);
  const atOnce = sizeMath(b, 'add', slack, 1);
  const evictedAt = (tokens: Value) => {
    const excess = b.max([b.sub(tokens, capacity), 0]);
    return b.mul(b.div(b.add(excess, slack), atOnce), atOnce);
  };
  const after = evictedAt(step.ends);
  const before = evictedAt(keptRows(b, step.starts, step));
  const firstNew = b.sub(step.starts, before);
  return {
    rows: sizeMath(b, 'add', capacity, step.newKeys),
    kept: keptRows(b, firstNew, step),
    firstNew,
    eviction: { capacity, before, after },
  };
}

/** [batch, rows] as [batch, 1, rows, 1]. */
const alongRows = (b: GraphBuilder, x: Value): Value => b.unsqueeze(x, [1, 3]);

/** The first `kept` rows of the past and then zeros, up to `rows` in all, with the new ones over those from `firstNew` on. */
export class WriteCacheOp extends Op<typeof WriteCacheOp.definition> {
  static readonly definition = define({
    domain: INTERNAL_DOMAIN,
    type: 'WriteCache',
    since: [1],
    inputs: ['past: T', 'fresh: T', 'kept: int64', 'firstNew: int64', 'rows: int64'],
    outputs: ['cache: T'],
    types: { T: FLOAT },
    byValue: ['rows'],
    sizeInputs: ['rows'],
  });

  override setup({ past, fresh, kept, firstNew, rows }: Inputs<WriteCacheOp>): ValueType[] {
    const [batch, heads, , size] = unifyShapes(past.shape.with(2, null), fresh.shape.with(2, null));
    const [length] = entriesOf(rows);
    broadcastShapes([[batch, 1], kept.shape, firstNew.shape]).forEach(
      (dim, axis) => void unifyDims(dim, [batch, 1][axis]),
    );
    if (typeof length === 'number' && Number(past.shape[2]) > length)
      fail('SHAPE_MISMATCH', `${past} has more rows than the ${length} of the cache.`);
    return [tensorType(past.dtype, [batch, heads, length, size])];
  }

  override expand(b: GraphBuilder, { past, fresh, kept, firstNew, rows }: Inputs<WriteCacheOp>): Value[] {
    // The rest of a cache may hold anything, even NaN, which a weight of 0 would not hide.
    const room = b.where(alongRows(b, b.less(iota(b, rows), kept)), paddedTo(b, past, 2, rows, 0), 0);
    const targets = alongRows(b, b.add(firstNew, iota(b, dimOf(b, fresh, 2))));
    return [b.scatterElements(room, b.expand(targets, shapeOf(b, fresh)), fresh, { axis: 2 })];
  }
}

/** The rows that the queries attend over: those of the past, then the new ones, then zeros. */
export function appended(b: GraphBuilder, past: Value | undefined, fresh: Value, layout: CacheLayout): Value {
  const { rows, kept, firstNew } = layout;
  const earlier = past ?? b.slice(fresh, [0], [0], [2]);
  return b.append(new WriteCacheOp(), [earlier, declareRank(fresh, 4), kept, firstNew, joinSizes(b, [rows])])[0];
}

/** What the next step gets of those rows. */
export function evicted(b: GraphBuilder, cache: Value, { rows, eviction }: CacheLayout): Value {
  if (!eviction) return cache;
  const { capacity, before, after } = eviction;
  const sources = alongRows(b, b.add(b.sub(after, before), iota(b, capacity)));
  const shape = joinSizes(b, [shapeOf(b, cache, 0, 2), capacity, dimOf(b, cache, 3)]);
  const indices = b.expand(b.min([sources, sizeMath(b, 'sub', rows, 1)]), shape);
  return b.where(b.less(sources, rows), b.gatherElements(cache, indices, { axis: 2 }), 0);
}

/** How a cache stores its numbers. Its rows are moved about as floats. */
export interface CacheCodec {
  read(stored: Value): Value;
  /** New keys or values as they will be read back. */
  round(fresh: Value): Value;
  write(cache: Value): Value;
}

export const PLAIN_CODEC: CacheCodec = { read: (x) => x, round: (x) => x, write: (x) => x };

/** A uint8 cache has two 4-bit numbers in each byte, low bits first, and this is their zero. */
const NIBBLE_ZERO = 8;

/** `scale` is one number, or one for each feature of each head. */
export function quantizedCodec(b: GraphBuilder, type: DType, scale: Value, heads: number): CacheCodec {
  const isPerTensor = scale.shape.every((dim) => dim === 1);
  const step = b.reshape(scale, isPerTensor ? [] : [heads, 1, -1]);
  const levelsOf = (x: Value) => {
    const steps = b.div(castTo(b, x, 'float32'), step);
    if (type === 'float8e4m3fn') return castTo(b, b.cast(steps, { to: type }), 'float32');
    return type === 'int8' ? b.clip(b.round(steps), -128, 127) : b.clip(b.round(steps), -NIBBLE_ZERO, NIBBLE_ZERO - 1);
  };
  const valuesOf = (levels: Value) => b.mul(levels, step);
  const unpack = (bytes: Value) => {
    const high = b.floor(b.div(bytes, 16));
    const nibbles = [b.sub(bytes, b.mul(high, 16)), high].map((half) => b.unsqueeze(half, [4]));
    const shape = [shapeOf(b, bytes, 0, 3), sizeMath(b, 'mul', dimOf(b, bytes, 3), 2)];
    return b.sub(reshapeTo(b, b.concat(nibbles, { axis: 4 }), shape), NIBBLE_ZERO);
  };
  const pack = (levels: Value) => {
    const nibbles = b.add(levels, NIBBLE_ZERO);
    const [low, high] = [0, 1].map((first) => b.slice(nibbles, [first], [Number.MAX_SAFE_INTEGER], [3], [2]));
    return b.add(low, b.mul(high, 16));
  };
  return {
    read(stored) {
      const numbers = castTo(b, stored, 'float32');
      return valuesOf(type === 'uint8' ? unpack(numbers) : numbers);
    },
    round: (fresh) => valuesOf(levelsOf(fresh)),
    write: (cache) => b.cast(type === 'uint8' ? pack(levelsOf(cache)) : levelsOf(cache), { to: type }),
  };
}

/** onnxruntime-genai leaves the size of a head open in the cache, but its attention node shows it. */
export function headSizeOf({ uses }: Value): number | undefined {
  const op = uses.find((use) => isOp(use.op, 'com.microsoft.GroupQueryAttention'))?.op;
  const width = op?.inputs[0]?.maybeShape?.at(-1);
  if (!op || typeof width !== 'number') return undefined;
  const { numHeads, kvNumHeads } = op.attrs as { numHeads: number; kvNumHeads: number };
  return width / (op.inputs[1] ? numHeads : numHeads + 2 * kvNumHeads);
}
