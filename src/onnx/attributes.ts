/** Between the values of attributes and their messages. */
import type { AttributeKind } from '../ir/attributes.js';
import { DTYPES, type DType } from '../ir/dtype.js';
import { fail, quote } from '../ir/errors.js';
import type { Tensor } from '../ir/tensor.js';
import type { ValueType } from '../ir/value-type.js';
import { bigIntOf, bytesOfText, int64Of, numberOf, textOf } from './codec.js';
import type { AttributeProto, GraphProto, Int64, NodeProto } from './messages.js';
import { readSparseTensor, readTensor, writeTensor } from './tensors.js';
import { readType, writeType } from './types.js';

/** The field that holds an attribute's value, by the number of its type, less one. */
const FIELDS = [
  ...['f', 'i', 's', 't', 'g'],
  ...['floats', 'ints', 'strings', 'tensors', 'graphs'],
  ...['sparseTensor', 'sparseTensors', 'tp', 'typeProtos'],
] as const;
type Field = (typeof FIELDS)[number];

export const attributeOf = <F extends Field>(name: string, field: F, value: AttributeProto[F]): AttributeProto => ({
  name,
  type: FIELDS.indexOf(field) + 1,
  [field]: value,
});

const exactly = (x: Int64): number | bigint => (Number.isSafeInteger(numberOf(x)) ? numberOf(x) : bigIntOf(x));

const READERS: Readonly<Record<Field, ((item: never) => unknown) | undefined>> = {
  f: Number,
  i: exactly,
  s: (bytes: Uint8Array) => textOf(Uint8Array.from(bytes)),
  t: readTensor,
  g: undefined,
  floats: Number,
  ints: exactly,
  strings: textOf,
  tensors: readTensor,
  graphs: undefined,
  sparseTensor: readSparseTensor,
  sparseTensors: readSparseTensor,
  tp: readType,
  typeProtos: readType,
};

/** The value of an attribute that holds no graphs. */
export function readAttribute(proto: AttributeProto): unknown {
  // The oldest files leave the type out.
  const isSet = (field: Field) => Object.hasOwn(proto, field) && (proto[field] as unknown[]).length !== 0;
  const field = proto.type === 0 ? FIELDS.find(isSet) : (FIELDS[proto.type - 1] as Field | undefined);
  const read = field && (READERS[field] as (item: unknown) => unknown);
  const stored = field && proto[field];
  if (!read || stored === null || (!isSet(field) && FIELDS.some(isSet))) {
    fail('INVALID_ATTRIBUTE', `the attribute ${quote(proto.name)} has no value of the type that it declares.`);
  }
  return Array.isArray(stored) && field !== 's' ? stored.map(read) : read(stored);
}

const WRITERS: Readonly<Record<Exclude<AttributeKind, 'graph'>, (name: string, value: never) => AttributeProto>> = {
  int: (name, x: number) => attributeOf(name, 'i', int64Of(x)),
  flag: (name, x: boolean) => attributeOf(name, 'i', Number(x)),
  dtype: (name, x: DType) => attributeOf(name, 'i', DTYPES[x].code),
  float: (name, x: number) => attributeOf(name, 'f', x),
  string: (name, x: string) => attributeOf(name, 's', bytesOfText(x)),
  tensor: (name, x: Tensor) => attributeOf(name, 't', writeTensor(x)),
  type: (name, x: ValueType) => attributeOf(name, 'tp', writeType(x)),
  ints: (name, list: number[]) => attributeOf(name, 'ints', list.map(int64Of)),
  bigints: (name, list: bigint[]) => attributeOf(name, 'ints', list.map(int64Of)),
  floats: (name, list: number[]) => attributeOf(name, 'floats', list),
  strings: (name, list: string[]) => attributeOf(name, 'strings', list.map(bytesOfText)),
};

export const writeAttribute = (name: string, kind: keyof typeof WRITERS, value: unknown): AttributeProto =>
  WRITERS[kind](name, value as never);

export const graphsIn = ({ g, graphs }: AttributeProto): readonly GraphProto[] => (g ? [g] : (graphs ?? []));
export const subgraphsOf = (node: NodeProto): GraphProto[] => node.attribute.flatMap(graphsIn);
