/** Training a causal language model as it is published. */

import { GraphBuilder } from '../../ir/builder.js';
import { isFloat } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { extract } from '../../ir/extract.js';
import type { Value } from '../../ir/graph.js';
import { type Feeds, Model } from '../../ir/model.js';
import { checkKeys } from '../../ir/options.js';
import type { Dims } from '../../ir/shape.js';
import { tensorType } from '../../ir/value-type.js';
import { castTo, dimOf, iota, joinSizes, shapeOf, zerosOfShape } from '../../ops/core/shape-tools.js';
import { headSizeOf } from '../../ops/microsoft/kv-cache.js';
import { replayWithRanks } from '../../passes/rewrite-model.js';
import { valueFor } from './compared.js';
import { TINY } from './logits.js';
import { type Comparison, type Loss, scopeOf } from './measure.js';

/** The label that does not count, as in PyTorch and Transformers. */
export const IGNORED_LABEL = -100;

export const isCacheInput = ({ name }: { readonly name: string }): boolean => name.startsWith('past_key_values');
/** A decoder that also attends to an encoder does not only go on from its own text. */
export const hasCausalCache = ({ inputs }: Model<unknown, unknown>): boolean =>
  inputs.some(isCacheInput) &&
  inputs.some(({ name }) => name === 'input_ids') &&
  !inputs.some(({ name }) => name.includes('encoder'));
const isCacheOutput = ({ name }: { readonly name: string }): boolean => name.startsWith('present');

/** The sizes after the batch of a cache that holds nothing. Its first free axis is that of the positions. */
export function emptyCacheOf(cache: Value): Dims {
  const shape = cache.maybeShape?.slice(1) ?? [];
  const positions = shape.findIndex((dim) => typeof dim !== 'number');
  const dims = shape.map((dim, axis) => (axis === positions ? 0 : typeof dim === 'number' ? dim : headSizeOf(cache)));
  if (positions < 0 || dims.includes(undefined))
    fail('UNKNOWN_SHAPE', `The shape of the cache ${cache} does not show what an empty one looks like.`);
  return dims as Dims;
}

/**
 * A language model that reads whole texts: it takes only `input_ids` and `attention_mask`, and gives no cache. Its
 * weights keep their names, so `model.withParameters(trained.parameters)` brings them back to the model with a cache.
 */
export function withoutCache(model: Model<unknown, unknown>): Model<Feeds> {
  if (!(model instanceof Model)) fail('INVALID_ARGUMENT', 'withoutCache needs a model, from loadModel or build.');
  const given = model.graph.inputs.find(({ name }) => name === 'input_ids');
  if (!given) fail('UNKNOWN_NAME', 'A language model has an input "input_ids", and this one does not.');
  const b = new GraphBuilder();
  b.reserveNames(model.values.keys());
  const tokenInput = ({ name, dtype }: Value) => b.graph.addInput(name, tensorType(dtype, ['batch', 'sequence']));
  const ids = tokenInput(given);
  const copyOf = replayWithRanks(model.graph, b, {
    source(value) {
      if (value === given) return ids;
      if (value.constant) return undefined;
      if (value.name === 'attention_mask') return tokenInput(value);
      if (value.name === 'use_cache_branch') return b.constant([false], 'bool');
      if (value.name === 'position_ids') return b.expand(iota(b, dimOf(b, ids, 1), value.dtype), shapeOf(b, ids));
      if (!isCacheInput(value)) return undefined;
      return zerosOfShape(b, joinSizes(b, [dimOf(b, ids, 0), ...emptyCacheOf(value)]), value.dtype);
    },
  });
  const ports = model.details.outputs.filter((port) => !isCacheOutput(port));
  const { graph } = extract(b.graph, { outputs: ports.map(({ name }) => copyOf(model.value(name))) });
  return new Model(graph, { outputs: ports, origin: model.details.origin });
}

/**
 * The loss of a causal language model: each position's logits against the next position's label. Batches hold `labels`
 * unshifted, as for Transformers, and `target: 'input_ids'` needs none. Padding and labels of -100 do not count.
 */
export function nextTokenLoss(options: Comparison = {}): Loss {
  checkKeys('nextTokenLoss', options, ['output', 'target']);
  const { output, target = 'labels' } = options;
  return (b, values) => {
    const scope = scopeOf(values);
    const logits = valueFor(values, output ?? scope.firstOutput);
    if (logits.maybeShape?.length !== 3 || !isFloat(logits.dtype))
      fail('SHAPE_MISMATCH', `nextTokenLoss needs logits of [batch, positions, tokens], not ${logits}.`);
    const inputNamed = (wanted: string) => b.graph.inputs.find((input) => input.name === wanted);
    const size = logits.shape[2];
    if (typeof target === 'string' && !inputNamed(target)) {
      scope.targets.set(target, {
        labels: { classes: typeof size === 'number' ? size : undefined, ignoreIndex: IGNORED_LABEL },
      });
      b.input(target, 'int64', [null, null]);
    }
    let labels = castTo(b, typeof target === 'string' ? (inputNamed(target) as Value) : target, 'int64');
    const mask = inputNamed('attention_mask');
    if (mask) labels = b.where(b.equal(castTo(b, mask, 'int64'), 0), IGNORED_LABEL, labels);
    // The labels move and not the logits, which are thousands of times as large.
    const next = b.reshape(b.pad(b.slice(labels, [1], [2 ** 31], [1]), [0, 0, 0, 1], IGNORED_LABEL), [-1]);
    const rows = b.flatten(logits, { axis: 2 });
    const sum = b.softmaxCrossEntropyLoss(rows, next, undefined, { ignoreIndex: IGNORED_LABEL, reduction: 'sum' });
    const count = b.reduceSum(castTo(b, b.not(b.equal(next, IGNORED_LABEL)), logits.dtype), { keepdims: false });
    const mean = b.div(sum, b.max([count, TINY]));
    scope.weights.set(mean, count);
    return mean;
  };
}
