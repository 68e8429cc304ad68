/** The ops of `ai.onnx.ml` that prepare features. */

import { attribute, REQUIRED } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { type DType, isFloat } from '../../ir/dtype.js';
import type { Element } from '../../ir/elements.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { castTo, dimOf, joinSizes, sizeMath, widened } from '../core/shape-tools.js';
import { FEATURES, ML } from './scores.js';

const ON_FEATURES = { ...ML, inputs: ['x: T'], outputs: ['y: float32'], types: { T: FEATURES } } as const;

/** One number for all features, or one for each. */
const perFeature = (b: GraphBuilder, values: readonly Element[], type: DType): Value =>
  b.constant(values.length === 1 ? values[0] : values, type);

export class ArrayFeatureExtractorOp extends Op<typeof ArrayFeatureExtractorOp.definition> {
  static readonly definition = define({
    ...ML,
    type: 'ArrayFeatureExtractor',
    inputs: ['x: T', 'indices: int64'],
    outputs: ['y: T'],
    types: { T: [...FEATURES, 'string'] },
  });

  override expand(b: GraphBuilder, { x, indices }: Inputs<ArrayFeatureExtractorOp>): Value[] {
    return [b.gather(x.rank === 1 ? b.unsqueeze(x, [0]) : x, b.reshape(indices, [-1]), { axis: -1 })];
  }
}

export class BinarizerOp extends Op<typeof BinarizerOp.definition> {
  static readonly definition = define({
    ...ON_FEATURES,
    type: 'Binarizer',
    outputs: ['y: T'],
    attributes: { threshold: attribute.float(0) },
    noGradient: true,
  });

  override expand(b: GraphBuilder, { x }: Inputs<BinarizerOp>): Value[] {
    return [
      castTo(b, b.greater(isFloat(x.dtype) ? widened(b, x) : castTo(b, x, 'float64'), this.attrs.threshold), x.dtype),
    ];
  }
}

export class ScalerOp extends Op<typeof ScalerOp.definition> {
  static readonly definition = define({
    ...ON_FEATURES,
    type: 'Scaler',
    attributes: { offset: attribute.floats(), scale: attribute.floats() },
  });

  override expand(b: GraphBuilder, { x }: Inputs<ScalerOp>): Value[] {
    const type = x.dtype === 'float64' ? x.dtype : 'float32';
    const offset = perFeature(b, this.attrs.offset ?? [0], type);
    const scale = perFeature(b, this.attrs.scale ?? [1], type);
    return [castTo(b, b.mul(b.sub(castTo(b, x, type), offset), scale), 'float32')];
  }
}

export class NormalizerOp extends Op<typeof NormalizerOp.definition> {
  static readonly definition = define({
    ...ON_FEATURES,
    type: 'Normalizer',
    attributes: { norm: attribute.oneOf('MAX', 'L1', 'L2')('MAX') },
  });

  /** A row whose norm is zero stays as it is. */
  override expand(b: GraphBuilder, { x }: Inputs<NormalizerOp>): Value[] {
    const rows = castTo(b, x, 'float32');
    const norm = b[({ MAX: 'reduceMax', L1: 'reduceL1', L2: 'reduceL2' } as const)[this.attrs.norm]](rows, [-1]);
    return [b.div(rows, b.where(b.equal(norm, 0), 1, norm))];
  }
}

export class ImputerOp extends Op<typeof ImputerOp.definition> {
  static readonly definition = define({
    ...ON_FEATURES,
    type: 'Imputer',
    outputs: ['y: T'],
    attributes: {
      imputed_value_floats: attribute.floats(),
      imputed_value_int64s: attribute.bigints(),
      replaced_value_float: attribute.float(0),
      replaced_value_int64: attribute.int(0),
    },
  });

  override expand(b: GraphBuilder, { x }: Inputs<ImputerOp>): Value[] {
    const { attrs } = this;
    const replaced = isFloat(x.dtype) ? attrs.replacedValueFloat : attrs.replacedValueInt64;
    const imputed = isFloat(x.dtype) ? attrs.imputedValueFloats : attrs.imputedValueInt64s;
    if (!imputed) fail('INVALID_ATTRIBUTE', `it has no imputed values for ${x.dtype}.`);
    return [b.where(Number.isNaN(replaced) ? b.isNaN(x) : b.equal(x, replaced), perFeature(b, imputed, x.dtype), x)];
  }
}

export class FeatureVectorizerOp extends Op<typeof FeatureVectorizerOp.definition> {
  static readonly definition = define({
    ...ON_FEATURES,
    type: 'FeatureVectorizer',
    inputs: ['...parts: any'],
    attributes: { inputdimensions: attribute.ints(REQUIRED) },
  });

  /** Each input is cut, or padded with zeros, to its stated width. */
  override expand(b: GraphBuilder, { parts }: Inputs<FeatureVectorizerOp>): Value[] {
    const widths = this.attrs.inputdimensions;
    if (widths.length !== parts.length)
      fail('INVALID_ATTRIBUTE', '"inputdimensions" must have a width for each input.');
    const fitted = parts.map((part, i) => {
      const rows = b.flatten(castTo(b, part, 'float32'), { axis: part.rank === 1 ? 0 : 1 });
      return b.pad(rows, joinSizes(b, [0, 0, 0, sizeMath(b, 'sub', widths[i], dimOf(b, rows, 1))]));
    });
    return [b.concat(fitted, { axis: 1 })];
  }
}

export const FEATURE_OPS = [
  ArrayFeatureExtractorOp,
  BinarizerOp,
  ScalerOp,
  NormalizerOp,
  ImputerOp,
  FeatureVectorizerOp,
] as const;
