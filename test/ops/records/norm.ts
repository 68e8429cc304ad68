import { tensor } from '../../../src/node.js';
import { appendByName, recordOf } from '../by-name.js';
import { floats, type OpRecord } from '../record.js';

const vector = (length) => floats([length], 0.5, 2);
const batch = [floats([3, 2, 2]), vector(2), vector(2), vector(2), vector(2)];
const withOutputs = (op, title, inputs, attributes, count): OpRecord => ({
  op,
  title,
  inputs,
  build: (b, ...values) => appendByName(b, op, values, attributes, count),
});
const EXACT = { epsilon: 0 };

export const records: OpRecord[] = [
  recordOf(
    'BatchNormalization',
    [[[5], [1]], [3], [10], [1], [4]].map((values) => tensor(values)),
    EXACT,
    { expected: [[16], [10]] },
  ),
  recordOf('BatchNormalization', batch, {}, { title: 'frozen' }),
  withOutputs('BatchNormalization', 'in training', batch, { trainingMode: true, momentum: 0.75 }, 3),
  recordOf(
    'BatchNormalization',
    batch,
    { trainingMode: true },
    { title: 'in training, without its running statistics' },
  ),
  recordOf('LayerNormalization', [tensor([[1, 5]]), tensor([2, 3]), tensor([10, 20])], EXACT, { expected: [[8, 23]] }),
  withOutputs(
    'LayerNormalization',
    'with statistics',
    [floats([2, 2, 3]), floats([2, 3]), floats([2, 3])],
    { axis: 1 },
    3,
  ),
  recordOf('RMSNormalization', [tensor([[1, 7]]), tensor([5, 10])], EXACT, { expected: [[1, 14]] }),
  recordOf('RMSNormalization', [floats([2, 2, 3]), floats([3])], {}, { title: 'of rows' }),
  withOutputs('SimplifiedLayerNormalization', '', [floats([2, 3]), floats([3])], {}, 2),
  recordOf('InstanceNormalization', [tensor([[[1, 5]]]), tensor([2]), tensor([10])], EXACT, { expected: [[[8, 12]]] }),
  recordOf('InstanceNormalization', [floats([2, 2, 2, 3]), vector(2), vector(2)], {}, { title: 'of images' }),
  recordOf('GroupNormalization', [floats([2, 4, 3]), vector(4), vector(4)], { numGroups: 2 }),
  recordOf('MeanVarianceNormalization', [floats([2, 2, 2, 3])]),
  recordOf(
    'LpNormalization',
    [
      tensor([
        [3, -4],
        [0, 0],
      ]),
    ],
    {},
    {
      expected: [
        [0.6, -0.8],
        [0, 0],
      ],
    },
  ),
  ...[1, 2].map((p) =>
    recordOf('LpNormalization', [floats([3, 2])], { p, axis: 0 }, { title: `p = ${p}`, kinks: [0] }),
  ),
  recordOf(
    'LRN',
    [tensor([[[1], [2], [3]]])],
    { size: 2, alpha: 2, beta: 1, bias: 0 },
    { expected: [[[1 / 5], [2 / 13], [3 / 9]]] },
  ),
  recordOf('LRN', [floats([2, 4, 2, 1])], { size: 3, alpha: 0.5 }, { title: 'of images' }),
  recordOf('Dropout', [floats([2, 3])], {}, { expected: (x) => x }),
  withOutputs('Dropout', 'switched off by a feed', [floats([2, 3]), tensor(0.5), tensor(false)], {}, 2),
];
