/** The ops of `ai.onnx.ml` that look each element up in a table. */

import { attribute, since } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define, type OpDefinition } from '../../ir/definition.js';
import { type DType, isFloat } from '../../ir/dtype.js';
import type { Element } from '../../ir/elements.js';
import { fail, quote } from '../../ir/errors.js';
import { type Inputs, Op, type Tensors, type Value } from '../../ir/graph.js';
import { range } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { elementsOf, fillSlots, tensorOf } from '../../ir/tensor-tools.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import type { FileNode } from '../core/upgrade.js';
import { ML } from './scores.js';

const KEYS: readonly DType[] = ['string', 'int64', 'int32', 'int16', 'float32', 'float64'];

/** Where each element of `x` is among the keys: the last such place, or else the one after all keys. NaN finds NaN. */
function placesIn(keys: ArrayLike<Element>, x: Tensor): number[] {
  const places = new Map(Array.from(keys, (key, place) => [key, place]));
  return Array.from(elementsOf(x), (element) => places.get(element) ?? keys.length);
}

function vectorOf(type: DType, values: readonly Element[] | undefined): Tensor | undefined {
  return values && tensorOf(type, values, [values.length]);
}

interface Table {
  readonly keys: Tensor | undefined;
  readonly values: Tensor | undefined;
  readonly fallback: Element;
}

abstract class LookUpOp<D extends OpDefinition> extends Op<D> {
  protected abstract tableFor(type: DType): Table;

  override setup({ x }: { x: Value }): ValueType[] {
    const { keys, values } = this.tableFor(x.dtype);
    if (!keys || keys.size !== values?.size) fail('INVALID_ATTRIBUTE', 'it needs keys, and as many values.');
    if (keys.type !== x.dtype) fail('TYPE_MISMATCH', `its keys are ${keys.type}, and its input ${x.dtype}.`);
    return [tensorType(values.type, x.maybeShape)];
  }

  override evaluate({ x }: { x: Tensor }): Tensor[] {
    const { keys, values, fallback } = this.tableFor(x.type);
    const results = elementsOf(values as Tensor);
    const found = placesIn(elementsOf(keys as Tensor), x).map((place) => results[place] ?? fallback);
    return [tensorOf(this.outputs[0].dtype, found, x.dims)];
  }
}

const LOOK_UP = {
  ...ML,
  inputs: ['x: T1'],
  outputs: ['y: T2'],
  types: { T1: KEYS, T2: KEYS },
  noGradient: true,
} as const;
const DEFAULTS = { default_int64: attribute.int(-1), default_string: attribute.string('_Unused') };

export class LabelEncoderOp extends LookUpOp<typeof LabelEncoderOp.definition> {
  static readonly definition = define({
    ...LOOK_UP,
    type: 'LabelEncoder',
    since: [1, 2, 4],
    attributes: {
      ...DEFAULTS,
      default_float: attribute.float(-0),
      default_tensor: since(4, attribute.tensor()),
      keys_floats: since(2, attribute.floats()),
      keys_int64s: since(2, attribute.bigints()),
      keys_strings: since(2, attribute.strings()),
      keys_tensor: since(4, attribute.tensor()),
      values_floats: since(2, attribute.floats()),
      values_int64s: since(2, attribute.bigints()),
      values_strings: since(2, attribute.strings()),
      values_tensor: since(4, attribute.tensor()),
    },
  });

  /** Opset 1 mapped between a list of strings and their positions. */
  static upgrade(_b: GraphBuilder, node: FileNode): FileNode {
    const { classes_strings: classes, ...rest } = node.attributes;
    if (node.opset >= 2 || !Array.isArray(classes)) return node;
    const positions = range(0, classes.length);
    const table =
      node.inputs[0]?.dtype === 'string'
        ? { keys_strings: classes, values_int64s: positions }
        : { keys_int64s: positions, values_strings: classes };
    return { ...node, attributes: { ...rest, ...table } };
  }

  protected override tableFor(): Table {
    const { attrs } = this;
    const [keys, values] = (['keys', 'values'] as const).map(
      (side) =>
        attrs[`${side}Tensor`] ??
        vectorOf('string', attrs[`${side}Strings`]) ??
        vectorOf('int64', attrs[`${side}Int64s`]) ??
        vectorOf('float32', attrs[`${side}Floats`]),
    );
    const plain =
      values?.type === 'string' ? attrs.defaultString : isFloat(values?.type) ? attrs.defaultFloat : attrs.defaultInt64;
    return { keys, values, fallback: (attrs.defaultTensor && elementsOf(attrs.defaultTensor)[0]) ?? plain };
  }
}

const CATEGORIES = { cats_int64s: attribute.bigints(), cats_strings: attribute.strings() };

export class CategoryMapperOp extends LookUpOp<typeof CategoryMapperOp.definition> {
  static readonly definition = define({
    ...LOOK_UP,
    type: 'CategoryMapper',
    attributes: { ...DEFAULTS, ...CATEGORIES },
  });

  protected override tableFor(type: DType): Table {
    const { catsStrings, catsInt64s, defaultInt64, defaultString } = this.attrs;
    const strings = vectorOf('string', catsStrings);
    const integers = vectorOf('int64', catsInt64s);
    return type === 'string'
      ? { keys: strings, values: integers, fallback: defaultInt64 }
      : { keys: integers, values: strings, fallback: defaultString };
  }
}

export class OneHotEncoderOp extends Op<typeof OneHotEncoderOp.definition> {
  static readonly definition = define({
    ...LOOK_UP,
    type: 'OneHotEncoder',
    outputs: ['y: float32'],
    attributes: { ...CATEGORIES, zeros: attribute.flag(true) },
  });

  private categoriesFor(type: DType): readonly Element[] {
    const { catsStrings, catsInt64s } = this.attrs;
    return (
      (type === 'string' ? catsStrings : catsInt64s) ?? fail('INVALID_ATTRIBUTE', `it has no categories for ${type}.`)
    );
  }

  override setup({ x }: Inputs<OneHotEncoderOp>): ValueType[] {
    return [tensorType('float32', [...x.shape, this.categoriesFor(x.dtype).length])];
  }

  override evaluate({ x }: Tensors<OneHotEncoderOp>): Tensor[] {
    const categories = this.categoriesFor(x.type);
    const places = placesIn(categories, x.type === 'string' ? x : tensorOf('int64', elementsOf(x), x.dims));
    const encoded = fillSlots('float32', this.outputs[0].dims, (slots) => {
      for (const [i, place] of places.entries()) {
        if (place < categories.length) slots[i * categories.length + place] = 1;
        else if (!this.attrs.zeros)
          fail('INVALID_DATA', `${quote(String(elementsOf(x)[i]))} is none of its categories.`);
      }
    });
    return [encoded];
  }
}

export const ENCODER_OPS = [LabelEncoderOp, CategoryMapperOp, OneHotEncoderOp] as const;
