import { attribute, REQUIRED } from '../../ir/attributes.js';
import { define } from '../../ir/definition.js';
import { INDEX } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Tensors } from '../../ir/graph.js';
import type { Tensor } from '../../ir/tensor.js';
import { elementsOf, zeros } from '../../ir/tensor-tools.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import { perAttributes } from '../core/per-attributes.js';
import { declareRank } from '../core/shape-tools.js';

/** A node of the tree of known n-grams. `index` is the place in the pool of the one that ends here. */
interface Gram {
  index?: number;
  readonly longer: Map<string, Gram>;
}

const vocabularyOf = perAttributes((attrs: TfIdfVectorizerOp['attrs']): Gram => {
  const { ngramCounts, ngramIndexes, weights, minGramLength, maxGramLength, maxSkipCount } = attrs;
  const refuse = (reason: string) => fail('INVALID_ATTRIBUTE', reason);
  if (minGramLength < 1 || maxGramLength < minGramLength || maxSkipCount < 0)
    refuse('its lengths must be positive and in order, and its skips not negative.');
  const pool = (attrs.poolStrings ?? attrs.poolInt64s ?? []).map(String);
  const root: Gram = { longer: new Map() };
  let count = 0;
  ngramCounts.forEach((start, position) => {
    const end = ngramCounts[position + 1] ?? pool.length;
    const length = position + 1;
    if (start < 0 || end < start || end > pool.length || (end - start) % length !== 0)
      refuse('"ngram_counts" does not cut the pool into whole n-grams.');
    for (let at = start; at < end; at += length) {
      const last = pool.slice(at, at + length).reduce((gram, token) => {
        if (!gram.longer.has(token)) gram.longer.set(token, { longer: new Map() });
        return gram.longer.get(token) as Gram;
      }, root);
      last.index = count++;
    }
  });
  if (ngramIndexes.length < count || (weights?.length ?? count) < count || ngramIndexes.some((index) => index < 0)) {
    refuse('each n-gram needs an index that is not negative, and a weight if any has one.');
  }
  return root;
});

export class TfIdfVectorizerOp extends Op<typeof TfIdfVectorizerOp.definition> {
  static readonly definition = define({
    type: 'TfIdfVectorizer',
    since: [9],
    inputs: ['x: T'],
    outputs: ['y: float32'],
    types: { T: [...INDEX, 'string'] },
    attributes: {
      mode: attribute.oneOf('TF', 'IDF', 'TFIDF')(REQUIRED),
      min_gram_length: attribute.int(REQUIRED),
      max_gram_length: attribute.int(REQUIRED),
      max_skip_count: attribute.int(REQUIRED),
      ngram_counts: attribute.ints(REQUIRED),
      ngram_indexes: attribute.ints(REQUIRED),
      pool_int64s: attribute.bigints(),
      pool_strings: attribute.strings(),
      weights: attribute.floats(),
    },
    noGradient: true,
  });

  override setup({ x }: Inputs<TfIdfVectorizerOp>): ValueType[] {
    vocabularyOf(this.attrs);
    if (x.rank !== 1) declareRank(x, 2);
    const width = this.attrs.ngramIndexes.reduce((most, index) => Math.max(most, index + 1), 0);
    return [tensorType('float32', x.shape.with(-1, width))];
  }

  /** How often each n-gram of the pool is in one row. */
  private counted(tokens: readonly string[]): Map<number, number> {
    const { minGramLength, maxGramLength, maxSkipCount } = this.attrs;
    const counts = new Map<number, number>();
    for (let step = 1; step <= Math.min(maxSkipCount + 1, tokens.length); step++) {
      // Skipping makes no new 1-grams.
      const shortest = Math.max(minGramLength, step > 1 ? 2 : 1);
      for (let start = 0; start < tokens.length; start++) {
        let gram: Gram | undefined = vocabularyOf(this.attrs);
        for (let length = 1; gram && length <= maxGramLength; length++) {
          gram = gram.longer.get(tokens[start + (length - 1) * step]);
          if (gram?.index !== undefined && length >= shortest)
            counts.set(gram.index, (counts.get(gram.index) ?? 0) + 1);
        }
      }
    }
    return counts;
  }

  override evaluate({ x }: Tensors<TfIdfVectorizerOp>): Tensor[] {
    const { mode, ngramIndexes, weights } = this.attrs;
    const { dims } = this.outputs[0];
    const tokens = Array.from(elementsOf(x), String);
    const length = x.dims[x.dims.length - 1];
    const width = dims[dims.length - 1];
    const result = zeros('float32', dims);
    for (let row = 0; row * length < tokens.length; row++) {
      for (const [index, count] of this.counted(tokens.slice(row * length, (row + 1) * length))) {
        const column = ngramIndexes[index];
        const weight = mode === 'TF' ? 1 : (weights?.[index] ?? 1);
        (result.data as Float32Array)[row * width + column] += (mode === 'IDF' ? 1 : count) * weight;
      }
    }
    return [result];
  }
}
