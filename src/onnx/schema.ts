/**
 * The field numbers of ONNX's IR 13, in rising order. Messages that onnxgrad never looks into are `bytes`, which have the
 * same wire form and come back unchanged.
 */

export type ScalarType = 'int32' | 'int64' | 'uint64' | 'float' | 'double' | 'string' | 'bytes';

export type MessageType =
  | 'ModelProto'
  | 'OpsetProto'
  | 'EntryProto'
  | 'GraphProto'
  | 'FunctionProto'
  | 'NodeProto'
  | 'AttributeProto'
  | 'TensorProto'
  | 'SparseTensorProto'
  | 'ValueInfoProto'
  | 'TypeProto'
  | 'TensorTypeProto'
  | 'ContainerProto'
  | 'MapTypeProto'
  | 'ShapeProto'
  | 'DimensionProto';

/** A repeated number is read in either form, and written in the one that it has here. */
export type FieldSpec = readonly [number: number, type: ScalarType | MessageType, form?: 'repeated' | 'packed'];

export const SCHEMA: Readonly<Record<MessageType, Readonly<Record<string, FieldSpec>>>> = {
  ModelProto: {
    irVersion: [1, 'int64'],
    producerName: [2, 'string'],
    producerVersion: [3, 'string'],
    domain: [4, 'string'],
    modelVersion: [5, 'int64'],
    docString: [6, 'string'],
    graph: [7, 'GraphProto'],
    opsetImport: [8, 'OpsetProto', 'repeated'],
    metadataProps: [14, 'EntryProto', 'repeated'],
    trainingInfo: [20, 'bytes', 'repeated'],
    functions: [25, 'FunctionProto', 'repeated'],
    configuration: [26, 'bytes', 'repeated'],
  },
  OpsetProto: {
    domain: [1, 'string'],
    version: [2, 'int64'],
  },
  EntryProto: {
    key: [1, 'string'],
    value: [2, 'string'],
  },
  GraphProto: {
    node: [1, 'NodeProto', 'repeated'],
    name: [2, 'string'],
    initializer: [5, 'TensorProto', 'repeated'],
    docString: [10, 'string'],
    input: [11, 'ValueInfoProto', 'repeated'],
    output: [12, 'ValueInfoProto', 'repeated'],
    valueInfo: [13, 'ValueInfoProto', 'repeated'],
    quantizationAnnotation: [14, 'bytes', 'repeated'],
    sparseInitializer: [15, 'SparseTensorProto', 'repeated'],
    metadataProps: [16, 'EntryProto', 'repeated'],
  },
  FunctionProto: {
    name: [1, 'string'],
    input: [4, 'string', 'repeated'],
    output: [5, 'string', 'repeated'],
    attribute: [6, 'string', 'repeated'],
    node: [7, 'NodeProto', 'repeated'],
    docString: [8, 'string'],
    opsetImport: [9, 'OpsetProto', 'repeated'],
    domain: [10, 'string'],
    attributeProto: [11, 'AttributeProto', 'repeated'],
    valueInfo: [12, 'ValueInfoProto', 'repeated'],
    overload: [13, 'string'],
    metadataProps: [14, 'EntryProto', 'repeated'],
  },
  NodeProto: {
    input: [1, 'string', 'repeated'],
    output: [2, 'string', 'repeated'],
    name: [3, 'string'],
    opType: [4, 'string'],
    attribute: [5, 'AttributeProto', 'repeated'],
    docString: [6, 'string'],
    domain: [7, 'string'],
    overload: [8, 'string'],
    metadataProps: [9, 'EntryProto', 'repeated'],
    deviceConfigurations: [10, 'bytes', 'repeated'],
  },
  AttributeProto: {
    name: [1, 'string'],
    f: [2, 'float'],
    i: [3, 'int64'],
    s: [4, 'bytes'],
    t: [5, 'TensorProto'],
    g: [6, 'GraphProto'],
    floats: [7, 'float', 'repeated'],
    ints: [8, 'int64', 'repeated'],
    strings: [9, 'bytes', 'repeated'],
    tensors: [10, 'TensorProto', 'repeated'],
    graphs: [11, 'GraphProto', 'repeated'],
    docString: [13, 'string'],
    tp: [14, 'TypeProto'],
    typeProtos: [15, 'TypeProto', 'repeated'],
    type: [20, 'int32'],
    refAttrName: [21, 'string'],
    sparseTensor: [22, 'SparseTensorProto'],
    sparseTensors: [23, 'SparseTensorProto', 'repeated'],
  },
  TensorProto: {
    dims: [1, 'int64', 'repeated'],
    dataType: [2, 'int32'],
    segment: [3, 'bytes'],
    floatData: [4, 'float', 'packed'],
    int32Data: [5, 'int32', 'packed'],
    stringData: [6, 'bytes', 'repeated'],
    int64Data: [7, 'int64', 'packed'],
    name: [8, 'string'],
    rawData: [9, 'bytes'],
    doubleData: [10, 'double', 'packed'],
    uint64Data: [11, 'uint64', 'packed'],
    docString: [12, 'string'],
    externalData: [13, 'EntryProto', 'repeated'],
    dataLocation: [14, 'int32'],
    metadataProps: [16, 'EntryProto', 'repeated'],
  },
  SparseTensorProto: {
    values: [1, 'TensorProto'],
    indices: [2, 'TensorProto'],
    dims: [3, 'int64', 'repeated'],
  },
  ValueInfoProto: {
    name: [1, 'string'],
    type: [2, 'TypeProto'],
    docString: [3, 'string'],
    metadataProps: [4, 'EntryProto', 'repeated'],
  },
  TypeProto: {
    tensorType: [1, 'TensorTypeProto'],
    sequenceType: [4, 'ContainerProto'],
    mapType: [5, 'MapTypeProto'],
    denotation: [6, 'string'],
    opaqueType: [7, 'bytes'],
    sparseTensorType: [8, 'TensorTypeProto'],
    optionalType: [9, 'ContainerProto'],
  },
  TensorTypeProto: {
    elemType: [1, 'int32'],
    shape: [2, 'ShapeProto'],
  },
  ContainerProto: {
    elemType: [1, 'TypeProto'],
  },
  MapTypeProto: {
    keyType: [1, 'int32'],
    valueType: [2, 'TypeProto'],
  },
  ShapeProto: {
    dim: [1, 'DimensionProto', 'repeated'],
  },
  DimensionProto: {
    dimValue: [1, 'int64'],
    dimParam: [2, 'string'],
    denotation: [3, 'string'],
  },
};
