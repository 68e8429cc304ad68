/** The other random ops, each a function of uniform draws. */
import { attribute, REQUIRED } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { ANY, COMPUTABLE, FLOAT, INDEX, isFloat } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import {
  castTo,
  declareRank,
  dimOf,
  int64s,
  joinSizes,
  reshapeTo,
  type Size,
  shapeOf,
  widened,
  zerosOfShape,
} from '../core/shape-tools.js';

const RANDOM = { since: [1, 22], outputs: ['y: T2'], random: true, noGradient: true } as const;
const SEED = { seed: attribute.float() };
const SHAPED = { ...SEED, dtype: attribute.dtype('float32'), shape: attribute.ints(REQUIRED) };
const NORMAL = { mean: attribute.float(0), scale: attribute.float(1) };

/** Uniform draws are multiples of 2⁻²⁴. */
const HALF_A_DRAW_STEP = 2 ** -25;

/** Draws from [0, 1). */
const unitDraws = (b: GraphBuilder, sizes: readonly Size[], seed: number | undefined): Value =>
  b.randomUniformLike(zerosOfShape(b, joinSizes(b, sizes), 'float32'), { seed });

export class RandomUniformOp extends Op<typeof RandomUniformOp.definition> {
  static readonly definition = define({
    ...RANDOM,
    type: 'RandomUniform',
    inputs: [],
    types: { T2: FLOAT },
    attributes: { ...SHAPED, low: attribute.float(0), high: attribute.float(1) },
  });

  override expand(b: GraphBuilder): Value[] {
    const { shape, ...options } = this.attrs;
    return [b.randomUniformLike(zerosOfShape(b, int64s(b, shape), 'float32'), options)];
  }
}

export class RandomNormalOp extends Op<typeof RandomNormalOp.definition> {
  static readonly definition = define({
    ...RANDOM,
    type: 'RandomNormal',
    inputs: [],
    types: { T2: FLOAT },
    attributes: { ...SHAPED, ...NORMAL },
  });

  override expand(b: GraphBuilder): Value[] {
    const { shape, ...options } = this.attrs;
    return [b.randomNormalLike(zerosOfShape(b, int64s(b, shape), 'float32'), options)];
  }
}

export class RandomNormalLikeOp extends Op<typeof RandomNormalLikeOp.definition> {
  static readonly definition = define({
    ...RANDOM,
    type: 'RandomNormalLike',
    inputs: ['like: T1'],
    types: { T1: ANY, T2: FLOAT },
    attributes: { ...SEED, ...NORMAL, dtype: attribute.dtype() },
  });

  override setup({ like }: Inputs<RandomNormalLikeOp>): ValueType[] {
    const { dtype = like.dtype } = this.attrs;
    if (!isFloat(dtype)) fail('TYPE_MISMATCH', `it draws floats, not ${dtype}.`);
    return [tensorType(dtype, like.maybeShape)];
  }

  /** The Box-Muller transform. One node draws both halves, as two with one seed might draw the same. */
  override expand(b: GraphBuilder, { like }: Inputs<RandomNormalLikeOp>): Value[] {
    const { dtype = like.dtype, mean, scale, seed } = this.attrs;
    const draws = unitDraws(b, [2, b.reduceProd(shapeOf(b, like))], seed);
    const [first, second] = [0, 1].map((half) => reshapeTo(b, b.slice(draws, [half], [half + 1]), [shapeOf(b, like)]));
    const normal = b.mul(b.sqrt(b.mul(b.log(b.sub(1, first)), -2)), b.cos(b.mul(second, 2 * Math.PI)));
    return [castTo(b, b.add(b.mul(normal, scale), mean), dtype)];
  }
}

export class BernoulliOp extends Op<typeof BernoulliOp.definition> {
  static readonly definition = define({
    ...RANDOM,
    type: 'Bernoulli',
    since: [15, 22],
    inputs: ['chance: T1'],
    types: { T1: FLOAT, T2: COMPUTABLE },
    attributes: { ...SEED, dtype: attribute.dtype() },
  });

  override expand(b: GraphBuilder, { chance }: Inputs<BernoulliOp>): Value[] {
    const { dtype = chance.dtype, seed } = this.attrs;
    const wide = widened(b, chance);
    return [castTo(b, b.less(b.randomUniformLike(wide, { seed }), wide), dtype)];
  }
}

export class MultinomialOp extends Op<typeof MultinomialOp.definition> {
  static readonly definition = define({
    ...RANDOM,
    type: 'Multinomial',
    since: [7, 22],
    inputs: ['logits: T1'],
    types: { T1: FLOAT, T2: INDEX },
    attributes: { ...SEED, dtype: attribute.dtype('int32'), sample_size: attribute.int(1) },
  });

  /** Once Gumbel noise is added, each logit is the greatest with just its class's probability. */
  override expand(b: GraphBuilder, { logits }: Inputs<MultinomialOp>): Value[] {
    const { dtype, sampleSize, seed } = this.attrs;
    if (!INDEX.includes(dtype)) fail('TYPE_MISMATCH', `it draws int32 or int64, not ${dtype}.`);
    const rows = b.unsqueeze(castTo(b, declareRank(logits, 2), 'float32'), [1]);
    const draws = unitDraws(b, [dimOf(b, logits, 0), sampleSize, dimOf(b, logits, 1)], seed);
    // A draw of zero would rule a class out, even the only possible one.
    const noisy = b.sub(rows, b.log(b.neg(b.log(b.max([draws, HALF_A_DRAW_STEP])))));
    return [castTo(b, b.argMax(noisy, { axis: 2, keepdims: false }), dtype)];
  }
}
