/** Writes small ONNX files by hand, so that they can be as odd or as wrong as a test needs. */

import { encodeModel, Tensor, tensor } from '../../src/node.js';
import { attributeOf } from '../../src/onnx/attributes.js';
import { bytesOfText, decode, encode, numberOf } from '../../src/onnx/codec.js';
import { writeTensor } from '../../src/onnx/tensors.js';
import { writeType } from '../../src/onnx/types.js';

export const port = (name, shape = [2], dtype = 'float32') => ({
  name,
  type: writeType({ kind: 'tensor', dtype, shape: shape ?? undefined }),
});

export const stored = (name, values, type?) => ({
  ...writeTensor(values instanceof Tensor ? values : tensor(values, type)),
  name,
});

/** A whole number is an integer here. Other forms can be given as messages. */
function attribute([name, value]) {
  if (value instanceof Tensor) return attributeOf(name, 't', writeTensor(value));
  if (typeof value === 'string') return attributeOf(name, 's', bytesOfText(value));
  if (typeof value === 'number') return attributeOf(name, Number.isInteger(value) ? 'i' : 'f', value);
  if (Array.isArray(value)) return attributeOf(name, value.every(Number.isInteger) ? 'ints' : 'floats', value);
  return value.node ? attributeOf(name, 'g', value) : { name, ...value };
}

/** `node('custom.Op', 'a b', 'y')`. A `_` is an omitted input or output. */
export function node(op, inputs, outputs, attributes = {}, fields = {}) {
  const names = (text) => (text ? text.split(' ').map((name) => (name === '_' ? '' : name)) : []);
  const steps = op.split('.');
  return {
    opType: steps.pop(),
    domain: steps.join('.') || undefined,
    input: names(inputs),
    output: names(outputs),
    attribute: Object.entries(attributes).map(attribute),
    ...fields,
  };
}

export const graph = (nodes, fields = {}) => ({
  name: 'g',
  node: nodes,
  input: [port('x')],
  output: [port('y')],
  ...fields,
});
export const imports = (opsets) => Object.entries(opsets).map(([domain, version]) => ({ domain, version }));

export function file(nodes, { opsets = { '': 18 }, model = {}, ...fields } = {}) {
  return encode('ModelProto', { irVersion: 10, opsetImport: imports(opsets), graph: graph(nodes, fields), ...model });
}

export const saved = (model) => decode('ModelProto', encodeModel(model));
export const opsetsOf = (proto) =>
  Object.fromEntries(proto.opsetImport.map((one) => [one.domain, numberOf(one.version)]));
export const opsOf = (proto) => proto.node.map(({ opType }) => opType);

export const localFunction = (name, nodes, fields = {}) => ({
  name,
  domain: 'local',
  input: ['a'],
  output: ['b'],
  node: nodes,
  opsetImport: imports({ '': 18, local: 1 }),
  ...fields,
});
export const withFunctions = (...functions) => ({ opsets: { '': 18, local: 1 }, model: { functions } });
export const reference = (refAttrName, type) => ({ refAttrName, type });

const branch = (nodes, fields = {}) => graph(nodes, { input: [], output: [port('out')], ...fields });
export const sparse = (name, values, indices, dims) => ({
  values: stored(name, values),
  indices: stored('', indices, 'int64'),
  dims,
});

/** Each takes `x`, of two floats, and gives `y`. */
export const SAMPLES = {
  branches: file([
    node('Constant', '', 'limit', { value: tensor(0) }),
    node('ReduceSum', 'x', 'sum', { keepdims: 0 }),
    node('Greater', 'sum limit', 'positive'),
    node(
      'If',
      'positive',
      'y',
      {
        then_branch: branch([node('Mul', 'x w', 'out')], { initializer: [stored('w', [2, 3])] }),
        else_branch: branch([node('Constant', '', 'w', { value: tensor([4, 5]) }), node('Add', 'x w', 'out')]),
      },
      { name: 'choice' },
    ),
  ]),
  constants: file(
    [
      node('Constant', '', 'listed', { value_floats: [0.5, 1.5] }),
      node('Constant', '', 'shape', { value_ints: [2] }),
      node('Constant', '', 'thin', { sparse_value: { type: 11, sparseTensor: sparse('', [3], [[0]], [2]) } }),
      node('Sum', 'x listed thin scattered typed', 'sum'),
      node('Reshape', 'sum shape', 'y'),
    ],
    {
      sparseInitializer: [sparse('scattered', [7], [1], [2])],
      initializer: [{ name: 'typed', dataType: 1, dims: [2], floatData: [10, 20] }],
    },
  ),
  functions: file(
    [node('local.Twice', 'x', 'inner', { slope: 0.25 }), node('local.Twice', 'inner', 'y')],
    withFunctions(
      localFunction('Twice', [node('local.Leak', 'a', 'm', { k: reference('slope', 1) }), node('Add', 'm m', 'b')]),
      localFunction('Leak', [node('LeakyRelu', 'a', 'b', { alpha: reference('k', 1) })], {
        attributeProto: [attributeOf('k', 'f', 0.5)],
      }),
    ),
  ),
  old: file(
    [
      node('Unsqueeze', 'x', 'row', { axes: [0] }),
      node('MatMul', 'row w', 'product'),
      node('Softmax', 'product', 'soft'),
      node('Squeeze', 'soft', 'y', { axes: [0] }),
    ],
    {
      opsets: { '': 7 },
      model: { irVersion: 3 },
      input: [port('x'), port('w', [2, 2])],
      initializer: [
        stored('w', [
          [1, 0],
          [0, 1],
        ]),
      ],
    },
  ),
  unknown: file(
    [
      node('Relu', 'x', 'rectified'),
      node('acme.Warp', 'rectified _ x', '_ warped', {
        level: 3,
        body: branch([node('Mul', 'x w', 'out')], { initializer: [stored('w', [2, 3])] }),
      }),
      node('Neg', 'warped', 'negated'),
      node('Unheard', 'negated', 'y'),
    ],
    { opsets: { '': 18, acme: 4 }, valueInfo: [port('warped')] },
  ),
};
