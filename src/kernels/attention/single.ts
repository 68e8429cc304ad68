/**
 * Attention for a few queries, one at a time, as in a step of a decoder. Vectors run along each key and value. The heads
 * that share those take turns on a few of them, so that a cache is read from memory once.
 */
import type { Scalar } from '../../ir/scalar.js';
import { range } from '../../ir/shape.js';
import { forCount } from '../contraction/tile.js';
import { defineKernel, fma, indices, type KernelBuilder, type Pointer, type Span } from '../language/index.js';
import { expUpToZero } from '../math/exponential.js';
import { type Lines, lineOf } from './blocks.js';
import {
  attentionSignature,
  boundsOf,
  capped,
  formKey,
  greaterOf,
  LEAST_SCORE,
  reciprocalOf,
  tokensOf,
  type Variant,
  WRITTEN_HEADS,
} from './scores.js';

/** The values that all heads of a group read before the next ones. They fit a first-level cache. */
const VALUES_AT_ONCE = 32;
/** How far on in a cache memory is asked for. The processor does not foresee the turns of the heads. */
const TOKENS_AHEAD = 32;
/** Sums in flight: enough to hide the latency of an addition. */
const VECTORS = 4;

/** Lane `i` of the result is the sum of the lanes of vector `i`. */
function sumEach(k: KernelBuilder, vectors: readonly Scalar[]): Scalar {
  const { lanes } = k.target;
  let sums = vectors;
  for (let distance = 1; distance < lanes; distance *= 2) {
    const merged = (a: Scalar, b: Scalar, flip: number) =>
      k.shuffle(a, b, (lane) => (lane & distance ? lanes : 0) + (lane ^ flip));
    const pairs = range(0, sums.length / 2).map((pair) => sums.slice(2 * pair, 2 * pair + 2));
    sums = pairs.map(([a, b]) => merged(a, b, 0).add(merged(a, b, distance)));
  }
  return sums[0];
}

/** The products of a query with a vector's worth of keys, from `first` on. Past `last`, that one repeats. */
function products(k: KernelBuilder, query: Pointer, keys: Lines, first: Scalar, last: Scalar, depth: Scalar): Scalar {
  const { lanes } = k.target;
  const totals = range(0, lanes).map(() => k.local(k.zero('float32'), lanes));
  const step = (at: Scalar, span: Span) => {
    const factor = query.load(at, span);
    const key = k.cursor(lineOf(keys, first).at(at));
    const remaining = k.let(last.sub(first));
    const ahead = k.let(k.index(keys.pitch).mul(TOKENS_AHEAD));
    totals.forEach((total, lane) => {
      const element = key.value.load(0, span);
      key.value.at(ahead).prefetch(0);
      total.set(
        span.count ? total.value.add(k.masked(element.mul(factor), span, 0)) : fma(element, factor, total.value),
      );
      key.set(key.value.at(remaining.greater(lane).select(k.index(keys.pitch), 0)));
    });
  };
  const whole = k.let(depth.and(-lanes));
  k.for(0, whole, (at) => step(at, { lanes }), lanes);
  k.forSpans(whole, depth, lanes, step);
  return sumEach(
    k,
    totals.map(({ value }) => value),
  );
}

export function singleKernel(form: Variant) {
  const signature = {
    ...attentionSignature(form),
    y: WRITTEN_HEADS,
    statistics: WRITTEN_HEADS,
    /** Samples, heads of keys, queries, parts of a group. */
    grid: indices(4),
    /** In scratch memory, each head has a line for its scores, and then one for its sums. */
    room: { scores: 'index', head: 'index' },
  } as const;
  return defineKernel('singleQueryAttention', formKey(form), signature, (k, given) => {
    const { target } = k;
    const { lanes } = target;
    const { size, grid, room, scratch } = given;
    const scores = { data: k.let(scratch.data.at(k.thread.mul(scratch.threadStride))), pitch: room.head };
    const sums = { data: k.let(scores.data.at(room.scores)), pitch: room.head };

    k.for(k.begin, k.end, (item) => {
      const [batch, keyHead, query, part] = k.unravel(item, grid);
      const firstMember = k.let(part.mul(size.group).div(grid[3]));
      const lastMember = k.let(part.add(1).mul(size.group).div(grid[3]));
      const forHeads = (visit: (position: Scalar[], scores: Pointer, sums: Pointer) => void) =>
        k.for(firstMember, lastMember, (member) => {
          const position = [batch, k.let(keyHead.mul(size.group).add(member)), query];
          visit(position, k.let(lineOf(scores, member)), k.let(lineOf(sums, member)));
        });
      const [from, to] = boundsOf(k, given, [batch, keyHead, query]);
      const keys = tokensOf(k, given.keys, [batch, keyHead]);
      const values = tokensOf(k, given.values, [batch, keyHead]);

      k.forSpans(from, to, lanes, (key, span) =>
        forHeads((position, line) => {
          const product = products(k, tokensOf(k, given.q, position).data, keys, key, to.sub(1), size.depth);
          const score = k.local(capped(product.mul(given.scale), form, given));
          for (const { data, strides } of given.bias) {
            const bias = k.let(data.at(k.offset([...position, key], strides)));
            const add = (term: Scalar) => score.set(score.value.add(term));
            k.if(
              strides[3].equal(1),
              () => add(bias.load(0, span)),
              () => add(bias.loadStrided(0, strides[3], span)),
            );
          }
          line.store(key, k.masked(score.value, span, -Infinity), target);
        }),
      );

      forHeads((position, line, totals) => {
        const maxima = k.local(LEAST_SCORE, lanes);
        k.forSpans(from, to, lanes, (key) => maxima.set(greaterOf(maxima.value, line.load(key, target))));
        const greatest = k.reduce(maxima.value, greaterOf);
        const total = k.local(k.zero('float32'), lanes);
        k.forSpans(from, to, lanes, (key) => {
          const weight = k.let(expUpToZero(line.load(key, target).sub(greatest)));
          total.set(total.value.add(weight));
          line.store(key, weight, target);
        });
        const statistics = tokensOf(k, given.statistics, position).data;
        statistics.store(0, greatest);
        statistics.store(1, reciprocalOf(k.sum(total.value), given));
        k.forSpans(0, size.width, lanes, (at) => totals.store(at, 0, target));
      });

      const addValues = (start: Scalar) =>
        forHeads((_, line, totals) => {
          const addColumns = (left: Scalar, vectors: number) => {
            const starts = range(0, vectors).map((vector) => vector * lanes);
            const partial = starts.map(() => k.local(k.zero('float32'), lanes));
            const value = k.cursor(lineOf(values, start).at(left));
            k.for(start, start.add(VALUES_AT_ONCE).min(to), (key) => {
              const weight = line.loadSplat(key, target);
              partial.forEach((sum, at) => void sum.set(fma(value.value.load(starts[at], target), weight, sum.value)));
              for (const at of starts) value.value.at(k.index(values.pitch).mul(TOKENS_AHEAD)).prefetch(at);
              value.set(value.value.at(values.pitch));
            });
            const place = k.let(totals.at(left));
            starts.forEach((at, i) => void place.store(at, place.load(at, target).add(partial[i].value), target));
          };
          const strip = (left: Scalar) =>
            forCount(
              k,
              k.let(
                size.width
                  .sub(left)
                  .add(lanes - 1)
                  .div(lanes),
              ),
              VECTORS,
              (vectors) => addColumns(left, vectors),
            );
          k.for(0, size.width, strip, VECTORS * lanes);
        });
      k.for(from, to, addValues, VALUES_AT_ONCE);

      forHeads((position, _, totals) => {
        const factor = tokensOf(k, given.statistics, position).data.load(1);
        const y = tokensOf(k, given.y, position).data;
        k.forSpans(0, size.width, lanes, (at, span) => y.store(at, totals.load(at, span).mul(factor), span));
      });
    });
  });
}
