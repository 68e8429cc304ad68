/** Layer normalizations that first add something up. */
import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { castTo, declareRank, dimOf, iota, shapeOf, widened, zerosLike, zerosOfShape } from '../core/shape-tools.js';
import { MICROSOFT } from './domain.js';

const epsilon = attribute.float(1e-12);

const SKIP_NORM = define({
  ...MICROSOFT,
  type: 'SkipLayerNormalization',
  inputs: ['x: T', 'skip: T', 'gamma: T', 'beta?: T', 'bias?: T'],
  outputs: ['y: T', 'mean?: float32', 'inverseDeviation?: float32', 'sum?: T'],
  attributes: { epsilon },
});

const total = (b: GraphBuilder, ...terms: (Value | undefined)[]): Value =>
  terms
    .filter((term) => term !== undefined)
    .map((term) => widened(b, term))
    .reduce((sum, term) => b.add(sum, term));

const inverseRootMeanSquare = (b: GraphBuilder, x: Value, epsilon: number): Value =>
  b.reciprocal(b.sqrt(b.add(b.reduceMean(b.mul(x, x), [-1]), epsilon)));

const normalized = (b: GraphBuilder, sum: Value, gamma: Value, beta: Value | undefined, epsilon: number): Value =>
  castTo(b, b.layerNormalization(sum, widened(b, gamma), beta && widened(b, beta), { epsilon }), gamma.dtype);

export class SkipLayerNormalizationOp extends Op<typeof SKIP_NORM> {
  static readonly definition = SKIP_NORM;

  override expand(b: GraphBuilder, { x, skip, gamma, beta, bias }: Inputs<SkipLayerNormalizationOp>): Value[] {
    const sum = total(b, x, skip, bias);
    const mean = b.reduceMean(sum, [-1]);
    const statistics = [mean, inverseRootMeanSquare(b, b.sub(sum, mean), this.attrs.epsilon)];
    const y = normalized(b, sum, gamma, beta, this.attrs.epsilon);
    return [y, ...statistics.map((value) => castTo(b, value, 'float32')), castTo(b, sum, x.dtype)];
  }
}

export class SkipSimplifiedLayerNormalizationOp extends Op<typeof SkipSimplifiedLayerNormalizationOp.definition> {
  static readonly definition = define({
    ...SKIP_NORM,
    type: 'SkipSimplifiedLayerNormalization',
    inputs: ['x: T', 'skip: T', 'gamma: T', 'bias?: T'],
  });

  override expand(b: GraphBuilder, { x, skip, gamma, bias }: Inputs<SkipSimplifiedLayerNormalizationOp>): Value[] {
    const sum = total(b, x, skip, bias);
    const inverse = inverseRootMeanSquare(b, sum, this.attrs.epsilon);
    const y = castTo(b, b.mul(b.mul(sum, inverse), widened(b, gamma)), x.dtype);
    const statistic = castTo(b, inverse, 'float32');
    return [y, zerosLike(b, statistic), statistic, castTo(b, sum, x.dtype)];
  }
}

export class EmbedLayerNormalizationOp extends Op<typeof EmbedLayerNormalizationOp.definition> {
  static readonly definition = define({
    ...MICROSOFT,
    type: 'EmbedLayerNormalization',
    inputs: [
      'wordIds: M',
      'segmentIds?: M',
      'words: T',
      'positions: T',
      'segments?: T',
      'gamma: T',
      'beta: T',
      'mask?: M',
      'positionIds?: M',
    ],
    outputs: ['y: T', 'lengths?: M', 'sum?: T'],
    attributes: { epsilon, mask_index_type: attribute.int() },
  });

  override expand(b: GraphBuilder, inputs: Inputs<EmbedLayerNormalizationOp>): Value[] {
    const { wordIds, segmentIds, words, positions, segments, gamma, beta, mask, positionIds } = inputs;
    if (!segmentIds !== !segments) fail('INVALID_GRAPH', 'segment ids and their embeddings come together.');
    const sum = total(
      b,
      b.gather(words, declareRank(wordIds, 2)),
      b.gather(positions, positionIds ?? iota(b, dimOf(b, wordIds, 1))),
      segments && b.gather(segments, segmentIds as Value),
    );
    const lengths = mask
      ? b.reduceSum(b.cast(b.equal(mask, 1), { to: mask.dtype }), [1], { keepdims: false })
      : zerosOfShape(b, shapeOf(b, wordIds, 0, 1), wordIds.dtype);
    return [normalized(b, sum, gamma, beta, this.attrs.epsilon), lengths, castTo(b, sum, words.dtype)];
  }
}

export class QEmbedLayerNormalizationOp extends Op<typeof QEmbedLayerNormalizationOp.definition> {
  static readonly definition = define({
    ...MICROSOFT,
    type: 'QEmbedLayerNormalization',
    inputs: [
      ...(['wordIds: M', 'segmentIds?: M', 'words: Q', 'positions: Q', 'segments?: Q', 'gamma: Q', 'beta: Q'] as const),
      'mask?: M',
      ...(['wordScale: T', 'positionScale: T', 'segmentScale?: T', 'gammaScale: T', 'betaScale: T'] as const),
      ...(['wordZero: Q', 'positionZero: Q', 'segmentZero?: Q', 'gammaZero: Q', 'betaZero: Q'] as const),
    ],
    outputs: ['y: T', 'lengths: M'],
    types: { ...MICROSOFT.types, Q: ['uint8', 'int8'] },
    attributes: { epsilon },
  });

  override expand(b: GraphBuilder, inputs: Inputs<QEmbedLayerNormalizationOp>): readonly Value[] {
    const { wordIds, segmentIds, segments, segmentScale, mask } = inputs;
    const weights = [
      b.dequantizeLinear(inputs.words, inputs.wordScale, inputs.wordZero),
      b.dequantizeLinear(inputs.positions, inputs.positionScale, inputs.positionZero),
      segments && segmentScale && b.dequantizeLinear(segments, segmentScale, inputs.segmentZero),
      b.dequantizeLinear(inputs.gamma, inputs.gammaScale, inputs.gammaZero),
      b.dequantizeLinear(inputs.beta, inputs.betaScale, inputs.betaZero),
    ];
    return b.append(new EmbedLayerNormalizationOp(this.attrs), [wordIds, segmentIds, ...weights, mask], 2);
  }
}
