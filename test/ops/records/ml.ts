// biome-ignore-all format: one record a line reads as a table
import { tensor } from '../../../src/node.js';
import { recordOf } from '../by-name.js';
import { floats, type OpRecord } from '../record.js';

const ml = (type, ...rest) => recordOf(`ai.onnx.ml.${type}`, ...rest);
const rows = tensor([[0, 5], [2, 1], [2, 7], [Number.NaN, 1]]);
const plain = tensor([[0, 5], [2, -1]]);
const inFloat32 = { noFiniteDifferences: 'it exists only in float32' };
const TRANSFORMS = ['NONE', 'SOFTMAX', 'LOGISTIC', 'SOFTMAX_ZERO'];

/** A tree with leaves 1, 3 and 4, and one that is a lone leaf. */
const trees = {
  nodesTreeids: [0, 0, 0, 0, 0, 1], nodesNodeids: [0, 1, 2, 3, 4, 0], nodesFeatureids: [0, 0, 1, 0, 0, 0], nodesValues: [1, 0, 7, 0, 0, 0],
  nodesModes: ['BRANCH_LEQ', 'LEAF', 'BRANCH_LT', 'LEAF', 'LEAF', 'LEAF'], nodesTruenodeids: [1, 0, 3, 0, 0, 0], nodesFalsenodeids: [2, 0, 4, 0, 0, 0],
  nodesMissingValueTracksTrue: [1, 0, 0, 0, 0, 0],
};
const regressor = { ...trees, targetTreeids: [0, 0, 0, 1], targetNodeids: [1, 3, 4, 0], targetIds: [0, 0, 0, 0], targetWeights: [1, 2, 3, 10], nTargets: 1 };
const classifier = (title, classIds, classWeights, rest) =>
  ml('TreeEnsembleClassifier', [rows], { ...trees, classTreeids: [0, 0, 0, 1], classNodeids: [1, 3, 4, 0], classIds, classWeights, ...rest }, { title });
const ensemble = {
  nodesModes: tensor([6, 3], 'uint8'), nodesSplits: tensor([0, 3]), nodesFeatureids: [0, 1], membershipValues: tensor([2, 9, Number.NaN]), treeRoots: [0], nTargets: 2,
  nodesTruenodeids: [1, 1], nodesTrueleafs: [0, 1], nodesFalsenodeids: [0, 2], nodesFalseleafs: [1, 1], leafTargetids: [0, 1, 1], leafWeights: tensor([1, 2, 3]),
};
const step = (type, states, attributes) =>
  recordOf(`ai.onnx.preview.training.${type}`, [tensor(0.1), tensor(2, 'int64'), floats([3]), floats([3]), ...Array(states).fill(floats([3], 0.5, 1))], attributes);

export const records: OpRecord[] = [
  ml('ArrayFeatureExtractor', [floats([2, 3]), tensor([2, 0], 'int64')]),
  ml('Binarizer', [plain], { threshold: 2 }, { expected: [[0, 1], [0, 0]] }),
  ml('Scaler', [floats([2, 2])], { offset: [1, 2], scale: [3, 4] }, inFloat32),
  ...['MAX', 'L1', 'L2'].map((norm) => ml('Normalizer', [tensor([[0, 0], [-4, 3]])], { norm }, { title: norm })),
  ml('Imputer', [rows], { imputedValueFloats: [8, 9], replacedValueFloat: Number.NaN }, { expected: [[0, 5], [2, 1], [2, 7], [8, 1]] }),
  ml('FeatureVectorizer', [plain, plain], { inputdimensions: [1, 3] }, { expected: [[0, 0, 5, 0], [2, 2, -1, 0]] }),
  ml('LinearRegressor', [floats([3, 2])], { targets: 2 }, { ...inFloat32, constants: [[[1, 2], [3, 4]], [5, 6]] }),
  ml('LinearRegressor', [tensor([[0.1], [0.5], [0.8]])], { postTransform: 'PROBIT' }, { title: 'probit', constants: [[[1]], [0]] }),
  ...TRANSFORMS.map((postTransform) => ml('LinearClassifier', [plain], { classlabelsStrings: ['a', 'b', 'c'], postTransform }, { title: postTransform, constants: [[[1, 0], [0, 1], [-1, 0.5]], [0, 0.5, 1]] })),
  ml('LabelEncoder', [tensor([1, Number.NaN, 4])], { keysFloats: [Number.NaN, 1], valuesStrings: ['none', 'one'], defaultString: '?' }, { expected: ['one', 'none', '?'] }),
  ml('CategoryMapper', [tensor(['b', 'z'])], { catsStrings: ['a', 'b'], catsInt64s: [4n, 5n] }, { expected: [5, -1] }),
  ml('OneHotEncoder', [tensor([5, 9], 'int64')], { catsInt64s: [4n, 5n] }, { expected: [[0, 1], [0, 0]] }),
  ml('TreeEnsemble', [rows], ensemble, { expected: [[1, 0], [0, 3], [0, 2], [1, 0]] }),
  ml('TreeEnsembleRegressor', [rows], { ...regressor, baseValues: [100] }, { expected: [[111], [112], [113], [111]] }),
  ...['AVERAGE', 'MIN', 'MAX'].map((aggregateFunction) => ml('TreeEnsembleRegressor', [rows], { ...regressor, aggregateFunction }, { title: aggregateFunction })),
  classifier('three classes', [0, 1, 2, 1], [3, 1, 2, 0.5], { classlabelsStrings: ['a', 'b', 'c'], baseValues: [0, 0.1, 0.2], postTransform: 'SOFTMAX' }),
  classifier('one probability', [0, 0, 0, 0], [0.1, 0.7, 0.2, 0.1], { classlabelsInt64s: [0n, 1n] }),
  classifier('one margin', [0, 0, 0, 0], [-2, 0.7, -0.2, 0.1], { classlabelsInt64s: [0n, 1n], baseValues: [0.3], postTransform: 'LOGISTIC' }),
  step('Adagrad', 1, { decayFactor: 0.1, normCoefficient: 0.01 }),
  step('Adam', 2, { normCoefficientPost: 0.01 }),
  step('Momentum', 1, { alpha: 0.9, beta: 0.5, mode: 'nesterov', normCoefficient: 0.01 }),
];
