/**
 * The gradient of attention. It computes each block of weights again, from the statistics of the forward pass. A work
 * item owns the gradients of one head of keys and values, or a slice of the sums that make them.
 */
import { defineKernel, fma, indices } from '../language/index.js';
import { expUpToZero } from '../math/exponential.js';
import { unguarded } from '../math/marks.js';
import { lineOf, multiplyBlocks, transposeBlock } from './blocks.js';
import {
  attentionSignature,
  BLOCK_KEYS,
  blockQueries,
  capped,
  formKey,
  QueryBlock,
  READ_HEADS,
  scratchLines,
  tokensOf,
  type Variant,
  WRITTEN_HEADS,
} from './scores.js';

/** The lines of scratch memory that it needs, besides two for each element of a query and one for each of a value. */
export const BACKWARD_LINES = 2 * BLOCK_KEYS + 5;

export function backwardKernel(form: Variant) {
  /** Their tokens have room for whole vectors. */
  const sliced = { ...WRITTEN_HEADS, sliceStride: 'index' } as const;
  const signature = {
    ...attentionSignature(form),
    y: READ_HEADS,
    statistics: READ_HEADS,
    dy: READ_HEADS,
    dq: WRITTEN_HEADS,
    dKeys: sliced,
    dValues: sliced,
    /** Samples, heads of keys, slices. */
    grid: indices(3),
  } as const;
  return defineKernel('attentionGradient', formKey(form), signature, (k, given) => {
    const { target } = k;
    const { size, grid } = given;
    const take = scratchLines(k, given);
    const queries = take(size.depth);
    const dQueries = take(size.depth);
    const dResults = take(size.width);
    const weights = take(BLOCK_KEYS);
    const slopes = take(BLOCK_KEYS);
    const bounds = take(2);
    const maxima = take(1).data;
    const factors = take(1).data;
    const means = take(1).data;

    k.for(k.begin, k.end, (item) => {
      const [batch, keyHead, slice] = k.unravel(item, grid);
      const [dKeys, dValues] = [given.dKeys, given.dValues].map(({ data, strides, sliceStride }) =>
        tokensOf(k, { data: data.at(slice.mul(sliceStride)), strides }, [batch, keyHead]),
      );
      k.for(0, size.keys, (key) => {
        k.forSpans(0, size.depth, target.lanes, (at) => lineOf(dKeys, key).store(at, 0, target));
        k.forSpans(0, size.width, target.lanes, (at) => lineOf(dValues, key).store(at, 0, target));
      });

      const addBlock = (block: QueryBlock) => {
        const { count, position } = block;
        const q = tokensOf(k, given.q, position);
        const y = tokensOf(k, given.y, position);
        const dy = tokensOf(k, given.dy, position);
        const statistics = tokensOf(k, given.statistics, position);
        const dq = tokensOf(k, given.dq, position);
        transposeBlock(k, { from: q, to: queries, rows: count, columns: size.depth, fills: true, factor: given.scale });
        transposeBlock(k, { from: dy, to: dResults, rows: count, columns: size.width, fills: true });
        block.forVectors((at) => k.for(0, size.depth, (line) => lineOf(dQueries, line).store(at, 0, target)));
        k.for(0, count, (query) => {
          // The weighted mean of the weights' gradients is the result times its gradient.
          const mean = k.local(k.zero('float32'), target.lanes);
          k.forSpans(0, size.width, target.lanes, (at, span) => {
            const term = lineOf(y, query).load(at, span).mul(lineOf(dy, query).load(at, span));
            mean.set(mean.value.add(k.masked(term, span, 0)));
          });
          means.store(query, k.sum(mean.value));
          maxima.store(query, lineOf(statistics, query).load(0));
          factors.store(query, lineOf(statistics, query).load(1));
        });

        block.forKeys(({ start, count: rows, keys, values }) => {
          multiplyBlocks(k, { a: keys, b: queries, c: weights, rows, depth: size.depth, columns: count });
          multiplyBlocks(k, { a: values, b: dResults, c: slopes, rows, depth: size.width, columns: count });
          block.forVectors((at) => {
            const greatest = maxima.load(at, target);
            const factor = factors.load(at, target);
            const mean = means.load(at, target);
            const masked = block.masking(at);
            const dropped = block.dropping(at);
            k.for(0, rows, (key) => {
              const weightAt = k.let(lineOf(weights, key).at(at));
              const slopeAt = k.let(lineOf(slopes, key).at(at));
              const score = capped(weightAt.load(0, target), form, given);
              // The kernel for few queries sums in another order, so a score may lie a little above the maximum.
              const weight = expUpToZero(unguarded(masked(score, start.add(key)).sub(greatest).min(0))).mul(factor);
              const kept = dropped?.(start.add(key));
              const dWeight = slopeAt.load(0, target);
              const slope = (kept ? dWeight.mul(kept) : dWeight).sub(mean).mul(weight).mul(given.scale);
              const tanh = score.div(given.softcap);
              weightAt.store(0, kept ? weight.mul(kept) : weight, target);
              slopeAt.store(0, form.hasSoftcap ? slope.mul(fma(tanh.neg(), tanh, 1)) : slope, target);
            });
          });
          const from = (lines: typeof dKeys) => ({ ...lines, data: k.let(lineOf(lines, start)) });
          const overQueries = { adds: true, rows, depth: count };
          multiplyBlocks(k, { a: weights, b: dy, c: from(dValues), columns: size.width, ...overQueries });
          multiplyBlocks(k, { a: slopes, b: q, c: from(dKeys), columns: size.depth, ...overQueries });
          const overKeys = { adds: true, rows: size.depth, depth: rows, columns: count };
          multiplyBlocks(k, { a: keys, isTransposed: true, b: slopes, c: dQueries, ...overKeys });
        });
        transposeBlock(k, { from: dQueries, to: dq, rows: size.depth, columns: count });
      };

      // Slices take the blocks by turns, which evens out a causal mask.
      const blocks = k.let(size.queries.add(blockQueries(target) - 1).div(blockQueries(target)));
      const inTurn = (turn: typeof slice) => {
        const [member, number] = k.unravel(turn, [0, blocks]);
        const position = [batch, keyHead.mul(size.group).add(member), number.mul(blockQueries(target))];
        addBlock(
          new QueryBlock(
            k,
            form,
            given,
            position.map((at) => k.let(at)),
            bounds,
          ),
        );
      };
      k.for(slice, blocks.mul(size.group), inTurn, grid[2]);
    });
  });
}
