/** Between tensors and maps. */
import { attribute } from '../../ir/attributes.js';
import { define } from '../../ir/definition.js';
import type { DType } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Tensors, type Value } from '../../ir/graph.js';
import { range, unifyDims } from '../../ir/shape.js';
import { checkDims, type Data, type MapData, type Tensor } from '../../ir/tensor.js';
import { elementsOf, numbersOf, tensorOf } from '../../ir/tensor-tools.js';
import { type MapType, tensorType, type ValueType } from '../../ir/value-type.js';
import { parseNumber } from '../elementwise/cast.js';
import { labelsOf, ML } from './scores.js';

function mapTypeOf(x: Value, key: DType): MapType {
  if (x.type.kind === 'unknown') fail('UNKNOWN_SHAPE', `${x} is not known to be a map.`);
  return x.type.kind === 'map' && x.type.key === key
    ? x.type
    : fail('TYPE_MISMATCH', `${x} must be a map with ${key} keys.`);
}

/** A map from label to score for each row. It ends most classifiers that converters write. */
export class ZipMapOp extends Op<typeof ZipMapOp.definition> {
  static readonly definition = define({
    ...ML,
    type: 'ZipMap',
    inputs: ['x: float32'],
    outputs: ['y: any'],
    attributes: { classlabels_int64s: attribute.bigints(), classlabels_strings: attribute.strings() },
    noGradient: true,
  });

  private labels(): Tensor {
    return labelsOf(this.attrs.classlabelsStrings, this.attrs.classlabelsInt64s);
  }

  override setup({ x }: Inputs<ZipMapOp>): ValueType[] {
    const { type: key, size } = this.labels();
    if (x.maybeShape && (x.rank < 1 || x.rank > 2)) fail('SHAPE_MISMATCH', 'it takes a vector or a matrix.');
    unifyDims(x.maybeShape?.at(-1) ?? null, size);
    return [{ kind: 'sequence', element: { kind: 'map', key, value: 'float32' } }];
  }

  override evaluate({ x }: Tensors<ZipMapOp>): Data[] {
    const labels = Array.from(elementsOf(this.labels())) as (string | bigint)[];
    const scores = numbersOf(x);
    const mapAt = (row: number) => new Map(labels.map((label, at) => [label, scores[row * labels.length + at]]));
    return [range(0, x.dims.length === 2 ? x.dims[0] : 1).map(mapAt)];
  }
}

/** One row, with the map's value for each key of a vocabulary. */
export class DictVectorizerOp extends Op<typeof DictVectorizerOp.definition> {
  static readonly definition = define({
    ...ML,
    type: 'DictVectorizer',
    inputs: ['x: any'],
    outputs: ['y: any'],
    attributes: { int64_vocabulary: attribute.bigints(), string_vocabulary: attribute.strings() },
    noGradient: true,
  });

  private vocabulary(): Tensor {
    return labelsOf(this.attrs.stringVocabulary, this.attrs.int64Vocabulary);
  }

  override setup({ x }: Inputs<DictVectorizerOp>): ValueType[] {
    const { type, size } = this.vocabulary();
    return [tensorType(mapTypeOf(x, type).value, [1, size])];
  }

  override evaluate({ x }: Tensors<DictVectorizerOp>): Tensor[] {
    const { dtype, dims } = this.outputs[0];
    const absent = dtype === 'string' ? '' : 0;
    const values = Array.from(
      elementsOf(this.vocabulary()),
      (key) => (x as MapData).get(key as string | bigint) ?? absent,
    );
    return [tensorOf(dtype, values, dims)];
  }
}

const CAST_TYPES = { TO_FLOAT: 'float32', TO_STRING: 'string', TO_INT64: 'int64' } as const;

/** One row with the map's values: in the order of their keys, or each at the position that its key names. */
export class CastMapOp extends Op<typeof CastMapOp.definition> {
  static readonly definition = define({
    ...ML,
    type: 'CastMap',
    inputs: ['x: any'],
    outputs: ['y: any'],
    attributes: {
      cast_to: attribute.oneOf('TO_FLOAT', 'TO_STRING', 'TO_INT64')('TO_FLOAT'),
      map_form: attribute.oneOf('DENSE', 'SPARSE')('DENSE'),
      max_map: attribute.int(1),
    },
    noGradient: true,
  });

  override setup({ x }: Inputs<CastMapOp>): ValueType[] {
    const { castTo, mapForm, maxMap } = this.attrs;
    mapTypeOf(x, 'int64');
    return [tensorType(CAST_TYPES[castTo], [1, mapForm === 'SPARSE' ? maxMap : null])];
  }

  override evaluate({ x }: Tensors<CastMapOp>): Tensor[] {
    const { castTo, mapForm, maxMap } = this.attrs;
    const map = x as MapData;
    const type = CAST_TYPES[castTo];
    const keys =
      mapForm === 'SPARSE'
        ? range(0, checkDims(type, [maxMap])).map(BigInt)
        : [...map.keys()].sort((first, second) => (first < second ? -1 : 1));
    const values = keys.map((key) => {
      const value = map.get(key) ?? '0';
      return typeof value === 'string' && type !== 'string' ? parseNumber(value, type) : value;
    });
    return [tensorOf(type, values, [1, keys.length])];
  }
}

export const MAP_OPS = [ZipMapOp, DictVectorizerOp, CastMapOp] as const;
