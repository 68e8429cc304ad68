/**
 * Attention, a block of queries at a time. Each block of keys updates a running maximum, a running sum and the weighted
 * values, so only one block of scores ever exists. Keys and values are read where they lie.
 */
import type { Scalar } from '../../ir/scalar.js';
import { defineKernel, fma } from '../language/index.js';
import { expUpToZero } from '../math/exponential.js';
import { lineOf, multiplyBlocks, transposeBlock } from './blocks.js';
import {
  attentionSignature,
  BLOCK_KEYS,
  blockQueries,
  capped,
  formKey,
  greaterOf,
  LEAST_SCORE,
  QueryBlock,
  reciprocalOf,
  scratchLines,
  tokensOf,
  type Variant,
  WRITTEN_HEADS,
} from './scores.js';

/** The lines of scratch memory that it needs, besides one for each element of a query and of a value. */
export const FORWARD_LINES = BLOCK_KEYS + 4;

export function forwardKernel(form: Variant) {
  const signature = {
    ...attentionSignature(form),
    y: WRITTEN_HEADS,
    statistics: WRITTEN_HEADS,
    blocks: 'index',
  } as const;
  return defineKernel('attention', formKey(form), signature, (k, given) => {
    const { target } = k;
    const { size } = given;
    const take = scratchLines(k, given);
    const queries = take(size.depth);
    const sums = take(size.width);
    const scores = take(BLOCK_KEYS);
    const bounds = take(2);
    const maxima = take(1).data;
    const totals = take(1).data;
    const scaleSums = (at: Scalar, factor: Scalar) =>
      k.for(0, size.width, (line) =>
        lineOf(sums, line).store(at, lineOf(sums, line).load(at, target).mul(factor), target),
      );

    k.for(k.begin, k.end, (item) => {
      const [batch, head, number] = k.unravel(item, [0, size.heads, given.blocks]);
      const block = new QueryBlock(k, form, given, [batch, head, k.let(number.mul(blockQueries(target)))], bounds);
      const { count, position } = block;
      const from = tokensOf(k, given.q, position);
      transposeBlock(k, { from, to: queries, rows: count, columns: size.depth, fills: true, factor: given.scale });
      block.forVectors((at) => {
        maxima.store(at, LEAST_SCORE, target);
        totals.store(at, 0, target);
        k.for(0, size.width, (line) => lineOf(sums, line).store(at, 0, target));
      });

      block.forKeys(({ start, count: rows, keys, values }) => {
        multiplyBlocks(k, { a: keys, b: queries, c: scores, rows, depth: size.depth, columns: count });
        block.forVectors((at) => {
          const column = { ...scores, data: k.let(scores.data.at(at)) };
          const masked = block.masking(at);
          const before = maxima.load(at, target);
          const greatest = k.local(before);
          k.for(0, rows, (key) => {
            const place = lineOf(column, key);
            const product = place.load(0, target);
            const score = masked(capped(product, form, given), start.add(key));
            if (score !== product) place.store(0, score, target);
            greatest.set(greaterOf(greatest.value, score));
          });
          const total = k.local(k.zero('float32'), target.lanes);
          const dropped = block.dropping(at);
          k.for(0, rows, (key) => {
            const place = lineOf(column, key);
            const weight = k.let(expUpToZero(place.load(0, target).sub(greatest.value)));
            total.set(total.value.add(weight));
            place.store(0, dropped ? weight.mul(dropped(start.add(key))) : weight, target);
          });
          const fade = k.let(expUpToZero(before.sub(greatest.value)));
          maxima.store(at, greatest.value, target);
          totals.store(at, fma(totals.load(at, target), fade, total.value), target);
          k.if(start.greater(block.from), () => scaleSums(at, fade));
        });
        const extents = { rows: size.width, depth: rows, columns: count };
        multiplyBlocks(k, { a: values, isTransposed: true, b: scores, c: sums, adds: true, ...extents });
      });

      block.forVectors((at) => {
        const factor = k.let(reciprocalOf(totals.load(at, target), given));
        totals.store(at, factor, target);
        scaleSums(at, factor);
      });
      transposeBlock(k, { from: sums, to: tokensOf(k, given.y, position), rows: size.width, columns: count });
      const statistics = tokensOf(k, given.statistics, position);
      k.for(0, count, (query) => {
        lineOf(statistics, query).store(0, maxima.load(query));
        lineOf(statistics, query).store(1, totals.load(query));
      });
    });
  });
}
