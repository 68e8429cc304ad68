/** A language model goes on from a prompt, with its likeliest token each time. */
import type { Tokenizer } from '../../data/tokenizer.js';
import { fail, quote } from '../../ir/errors.js';
import { formatShape, range } from '../../ir/shape.js';
import { listOf, tensorOf } from '../../ir/tensor-tools.js';
import { type Executor, type Model, Tensor } from '../../node.js';
import { isCacheInput, placeOfMost, takeRows } from '../../toolkit.js';
import { formatPort, typeOf } from '../data/examples.js';
import { tokenFeeds } from '../tasks/tokens.js';
import { comparedIn } from '../train/objective.js';

function likeliestAt(logits: Tensor, position: number): number {
  const { type, data, dims } = logits;
  if (dims.length !== 3)
    fail('SHAPE_MISMATCH', `A language model gives logits of [batch, positions, tokens], not ${formatShape(dims)}.`);
  // Some models give the last position alone.
  const row = takeRows(new Tensor(type, data, dims.slice(1)), [Math.min(position, dims[1] - 1)]);
  return placeOfMost(listOf(row));
}

/** For the tokens from `start` on. Those before it are in the cache. */
function feedsAfter(model: Model, ids: readonly number[], start: number): Record<string, Tensor> {
  const rows = new Map([
    ['input_ids', ids.slice(start)],
    ['attention_mask', ids.map(() => 1)],
    ['position_ids', range(start, ids.length)],
    ['token_type_ids', ids.slice(start).map(() => 0)],
  ]);
  const feeds = model.inputs
    .filter((port) => !isCacheInput(port))
    .map((port): [string, Tensor] => {
      if (port.name === 'use_cache_branch') return [port.name, tensorOf('bool', [Number(start > 0)], [1])];
      const row =
        rows.get(port.name) ??
        fail('INVALID_FEED', `Text cannot feed the input ${quote(port.name)}, ${formatPort(port)}.`);
      return [port.name, tensorOf(typeOf(port), row, [1, row.length])];
    });
  return Object.fromEntries(feeds);
}

/** It never ends by itself. A model without a cache reads the whole text again for each token. */
export async function* tokensAfter(
  prompt: readonly number[],
  { model, executor, tokenizer }: { model: Model; executor: Executor; tokenizer: Tokenizer },
): AsyncGenerator<number> {
  const { name: output } = comparedIn(model, {});
  const stream = model.inputs.some(isCacheInput) ? executor.stream() : undefined;
  const ids = [...prompt];
  let cached = 0;
  try {
    for (;;) {
      const results = await (stream?.run(feedsAfter(model, ids, cached)) ??
        executor.run(tokenFeeds(model, tokenizer, [{ ids }])));
      const next = likeliestAt(results[output], ids.length - 1 - cached);
      if (stream) cached = ids.length;
      ids.push(next);
      yield next;
    }
  } finally {
    stream?.dispose();
  }
}
