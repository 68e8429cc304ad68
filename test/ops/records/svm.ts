import { tensor } from '../../../src/node.js';
import { fileNode } from '../file-node.js';
import { fixed, floats, type OpRecord } from '../record.js';

const numbers = (count, phase) => Array.from({ length: count }, (_, i) => Math.sin(i * 2.3 + phase));
const node = (type, title, x, attributes): OpRecord => {
  const op = `ai.onnx.ml.${type}`;
  const outputCount = type === 'SVMClassifier' ? 2 : 1;
  return {
    op,
    title,
    inputs: [x],
    build: (b, rows) => fileNode(b, op, [rows], attributes, { outputCount }),
    noFiniteDifferences: 'it computes in float32',
  };
};
const kernel = (type) => ({ kernel_type: type, kernel_params: [0.4, 0.3, 3], support_vectors: numbers(15, 0) });
const three = {
  ...kernel('RBF'),
  classlabels_strings: ['a', 'b', 'c'],
  vectors_per_class: [2, 1, 2],
  coefficients: numbers(10, 1),
  rho: [0.1, -0.2, 0.05],
};
const two = {
  ...kernel('POLY'),
  classlabels_ints: [3, 7],
  vectors_per_class: [2, 3],
  coefficients: numbers(5, 1),
  rho: [0.1],
};

export const records: OpRecord[] = [
  ...['LINEAR', 'POLY', 'RBF', 'SIGMOID'].map((type) =>
    node('SVMRegressor', type, floats([4, 3]), {
      ...kernel(type),
      n_supports: 5,
      coefficients: numbers(5, 1),
      rho: [0.2],
    }),
  ),
  node('SVMRegressor', 'of one class', fixed(6, 3), {
    ...kernel('RBF'),
    n_supports: 5,
    coefficients: numbers(5, 1),
    rho: [0],
    one_class: 1,
  }),
  node('SVMRegressor', 'without vectors', tensor([[1, 2, 3]], 'float32'), {
    kernel_params: [0, 0, 0],
    coefficients: numbers(3, 1),
    rho: [0.2],
  }),
  node('SVMClassifier', 'by votes', floats([8, 3]), three),
  node('SVMClassifier', 'with chances', fixed(8, 3), { ...three, prob_a: [-3, -4, -2], prob_b: [0.1, -0.2, 0.3] }),
  node('SVMClassifier', 'of two', fixed(8, 3), two),
  node('SVMClassifier', 'of two with chances', fixed(8, 3), { ...two, prob_a: [-3], prob_b: [0.1] }),
  node('SVMClassifier', 'without vectors', fixed(8, 3), {
    kernel_params: [0, 0, 0],
    classlabels_ints: [4, 5, 6],
    coefficients: numbers(9, 1),
    rho: [0.1],
  }),
];
