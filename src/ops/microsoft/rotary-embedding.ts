import { attribute, REQUIRED } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { checkLimit } from '../../ir/limits.js';
import { range, repeat } from '../../ir/shape.js';
import { evenShare } from '../attention/heads.js';
import { anglesAt, rotate } from '../attention/rotary-embedding.js';
import { castTo, declareRank, dimOf, iota, sizeMath } from '../core/shape-tools.js';
import { MICROSOFT } from './domain.js';

export class MicrosoftRotaryEmbeddingOp extends Op<typeof MicrosoftRotaryEmbeddingOp.definition> {
  static readonly definition = define({
    ...MICROSOFT,
    type: 'RotaryEmbedding',
    inputs: ['x: T', 'positions: M', 'cos: T', 'sin: T'],
    outputs: ['y: T'],
    attributes: {
      interleaved: attribute.flag(false),
      num_heads: attribute.int(0),
      rotary_embedding_dim: attribute.int(0),
      // onnxruntime's results depend on neither of these.
      is_packed_batching: attribute.flag(false),
      scale: attribute.float(1),
    },
  });

  override expand(b: GraphBuilder, { x, positions, cos, sin }: Inputs<MicrosoftRotaryEmbeddingOp>): Value[] {
    const { interleaved, numHeads, rotaryEmbeddingDim: turned } = this.attrs;
    if (turned > 0 && numHeads < 1 && x.rank === 3) fail('INVALID_ATTRIBUTE', 'rotary_embedding_dim needs num_heads.');
    // A single position is that of the first token.
    const ids = castTo(b, positions, 'int64');
    const each = ids.rank === 2 ? ids : b.add(b.reshape(ids, [1, 1]), iota(b, dimOf(b, x, -2)));
    const [c, s] = [cos, sin].map((cache) => (turned > 0 ? b.slice(cache, [0], [turned >> 1], [1]) : cache));
    const heads = numHeads || evenShare(b, dimOf(b, x, -1), sizeMath(b, 'mul', dimOf(b, declareRank(c, 2), 1), 2));
    return [rotate(b, x, heads, { ...anglesAt(b, c, s, each), interleaved })];
  }
}

/** Each token has three positions: in time, height and width. Each pair of features turns by one of them. */
export class MRotaryEmbeddingOp extends Op<typeof MRotaryEmbeddingOp.definition> {
  static readonly definition = define({
    ...MicrosoftRotaryEmbeddingOp.definition,
    type: 'MRotaryEmbedding',
    attributes: {
      ...MicrosoftRotaryEmbeddingOp.definition.attributes,
      mrope_section: attribute.ints(REQUIRED),
      mrope_layout: attribute.int(0),
    },
  });

  /** For each pair, which of the three positions it takes. */
  private streams(): number[] {
    const { mropeSection: sections, mropeLayout: layout } = this.attrs;
    if (sections.length !== 3 || sections.some((size) => size < 0) || (layout !== 0 && layout !== 1)) {
      fail('INVALID_ATTRIBUTE', 'mrope_section must list three sizes, and mrope_layout must be 0 or 1.');
    }
    const pairs = sections[0] + sections[1] + sections[2];
    checkLimit('tableLength', pairs, 'the sum of mrope_section');
    if (layout === 0) return sections.flatMap((size, stream) => repeat(stream, size));
    return range(0, pairs).map((pair) => (pair < 3 * sections[pair % 3] ? pair % 3 : 0));
  }

  override expand(b: GraphBuilder, { x, positions, cos, sin }: Inputs<MRotaryEmbeddingOp>): Value[] {
    const { interleaved, numHeads, scale } = this.attrs;
    const streams = this.streams();
    const pairs = streams.length;
    const ids = b.transpose(b.gather(declareRank(castTo(b, positions, 'int64'), 3), streams), { perm: [1, 2, 0] });
    const at = (cache: Value) => {
      const offsets = b.add(b.mul(ids, dimOf(b, declareRank(cache, 2), 1)), iota(b, pairs));
      return b.mul(b.gather(b.reshape(cache, [-1]), offsets), scale);
    };
    const heads = numHeads || evenShare(b, dimOf(b, x, -1), 2 * pairs);
    return [rotate(b, x, heads, { cos: at(cos), sin: at(sin), interleaved })];
  }
}
