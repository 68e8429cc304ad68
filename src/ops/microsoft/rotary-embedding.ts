import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { evenShare } from '../attention/heads.js';
import { anglesAt, rotate } from '../attention/rotary-embedding.js';
import { castTo, dimOf, iota, sizeMath, withRank } from '../core/shape-tools.js';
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
    const heads = numHeads || evenShare(b, dimOf(b, x, -1), sizeMath(b, 'mul', dimOf(b, withRank(c, 2), 1), 2));
    return [rotate(b, x, heads, { ...anglesAt(b, c, s, each), interleaved })];
  }
}
