import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { FLOAT } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { unifyDims } from '../../ir/shape.js';
import {
  castTo,
  declareRank,
  dimOf,
  joinSizes,
  reshapeTo,
  type Size,
  shapeOf,
  sizeMath,
  widened,
} from '../core/shape-tools.js';
import { unpackHeads } from './heads.js';

export interface Rotation {
  /** [batch, tokens, pairs]. What a head has beyond these pairs stays as it is. */
  readonly cos: Value;
  readonly sin: Value;
  /** Whether a pair is two neighbours, and not one from each half. */
  readonly interleaved: boolean;
}

/** Turns pairs of features by each token's angles. `x` is [batch, heads, tokens, size], or packed with `heads`. */
export function rotate(b: GraphBuilder, x: Value, heads: Size, { cos, sin, interleaved }: Rotation): Value {
  const isPacked = x.rank === 3;
  const unpacked = widened(b, isPacked ? unpackHeads(b, x, heads) : declareRank(x, 4));
  const [c, s] = [cos, sin].map((angles) => b.unsqueeze(widened(b, declareRank(angles, 3)), [isPacked ? 2 : 1]));
  const pairs = dimOf(b, cos, 2);
  const size = dimOf(b, unpacked, 3);
  const turned = sizeMath(b, 'mul', pairs, 2);
  const part = (start: Size, end: Size, step = 1) =>
    b.slice(unpacked, joinSizes(b, [start]), joinSizes(b, [end]), [3], [step]);
  const [u, v] = interleaved ? [part(0, turned, 2), part(1, turned, 2)] : [part(0, pairs), part(pairs, turned)];
  const halves = [b.sub(b.mul(u, c), b.mul(v, s)), b.add(b.mul(u, s), b.mul(v, c))];
  const woven = () => {
    const columns = halves.map((half) => b.unsqueeze(half, [4]));
    return reshapeTo(b, b.concat(columns, { axis: 4 }), [shapeOf(b, unpacked, 0, 3), turned]);
  };
  const parts = [...(interleaved ? [woven()] : halves), ...(turned === size ? [] : [part(turned, size)])];
  const joined = parts.length === 1 ? parts[0] : b.concat(parts, { axis: 3 });
  return castTo(b, reshapeTo(b, joined, [shapeOf(b, x)]), x.dtype);
}

/** The rows of both caches at each token's position. */
export function anglesAt(b: GraphBuilder, cos: Value, sin: Value, positions: Value): Pick<Rotation, 'cos' | 'sin'> {
  const at = (cache: Value) => b.gather(declareRank(cache, 2), declareRank(positions, 2));
  return { cos: at(cos), sin: at(sin) };
}

export class RotaryEmbeddingOp extends Op<typeof RotaryEmbeddingOp.definition> {
  static readonly definition = define({
    type: 'RotaryEmbedding',
    since: [23],
    inputs: ['x: T', 'cos: T', 'sin: T', 'positions?: int64'],
    outputs: ['y: T'],
    types: { T: FLOAT },
    attributes: {
      interleaved: attribute.flag(false),
      num_heads: attribute.int(),
      rotary_embedding_dim: attribute.int(0),
    },
  });

  override expand(b: GraphBuilder, { x, cos, sin, positions }: Inputs<RotaryEmbeddingOp>): Value[] {
    const { interleaved, numHeads = 0, rotaryEmbeddingDim } = this.attrs;
    if (x.rank === 3 && numHeads < 1) fail('INVALID_ATTRIBUTE', 'an input of rank 3 needs num_heads.');
    const angles = positions ? anglesAt(b, cos, sin, positions) : { cos, sin };
    const width = x.shape.at(-1);
    const turned = rotaryEmbeddingDim || (typeof width === 'number' ? width / (x.rank === 3 ? numHeads : 1) : 0);
    if (turned) unifyDims(declareRank(angles.cos, 3).shape[2], turned / 2);
    return [rotate(b, x, numHeads, { ...angles, interleaved })];
  }
}
