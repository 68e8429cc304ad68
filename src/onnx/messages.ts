/** The messages of `schema.ts`, as far as they are read or written by name. An absent scalar reads as 0 or ''. */

/** Decoded as two halves, and also encoded from a number or a decimal string. */
export type Int64 = { readonly low: number; readonly high: number } | number | string;

export interface EntryProto {
  key: string;
  value: string;
}

export interface OpsetProto {
  domain: string;
  version: Int64;
}

export interface Described {
  docString?: string;
  metadataProps?: EntryProto[];
}

export interface ModelProto extends Described {
  irVersion: Int64;
  producerName?: string;
  producerVersion?: string;
  graph: GraphProto;
  opsetImport: OpsetProto[];
  functions: FunctionProto[];
  trainingInfo?: Uint8Array[];
}

export interface GraphProto extends Described {
  name: string;
  node: NodeProto[];
  initializer: TensorProto[];
  sparseInitializer: SparseTensorProto[];
  input: ValueInfoProto[];
  output: ValueInfoProto[];
  valueInfo: ValueInfoProto[];
}

export interface FunctionProto {
  name: string;
  domain: string;
  overload: string;
  input: string[];
  output: string[];
  attributeProto: AttributeProto[];
  node: NodeProto[];
  opsetImport: OpsetProto[];
}

export interface NodeProto extends Described {
  name: string;
  opType: string;
  domain?: string;
  overload?: string;
  input: string[];
  output: string[];
  attribute: AttributeProto[];
}

export interface AttributeProto {
  name: string;
  type: number;
  docString?: string;
  refAttrName?: string;
  f?: number;
  i?: Int64;
  s?: Uint8Array;
  t?: TensorProto;
  g?: GraphProto;
  tp?: TypeProto;
  sparseTensor?: SparseTensorProto;
  floats?: readonly number[];
  ints?: Int64[];
  strings?: Uint8Array[];
  tensors?: TensorProto[];
  graphs?: GraphProto[];
  typeProtos?: TypeProto[];
  sparseTensors?: SparseTensorProto[];
}

export interface TensorProto extends Described {
  name?: string;
  dims: readonly Int64[];
  dataType: number;
  rawData?: Uint8Array;
  floatData?: ArrayLike<number>;
  doubleData?: ArrayLike<number>;
  int32Data?: ArrayLike<number>;
  int64Data?: Int64[];
  uint64Data?: Int64[];
  stringData?: Uint8Array[];
  externalData?: EntryProto[];
  dataLocation?: number;
}

export interface SparseTensorProto {
  values?: TensorProto;
  indices?: TensorProto;
  dims: Int64[];
}

export interface ValueInfoProto extends Described {
  name: string;
  type?: TypeProto;
}

export interface TypeProto {
  denotation?: string;
  tensorType?: TensorTypeProto;
  sparseTensorType?: TensorTypeProto;
  sequenceType?: { elemType?: TypeProto };
  optionalType?: { elemType?: TypeProto };
  mapType?: { keyType: number; valueType?: TypeProto };
}

export interface TensorTypeProto {
  elemType: number;
  shape?: { dim: { dimValue?: Int64; dimParam?: string; denotation?: string }[] };
}
