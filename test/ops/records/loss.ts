import { tensor } from '../../../src/node.js';
import { appendByName, recordOf } from '../by-name.js';
import { floats, type OpRecord } from '../record.js';

const labels = tensor(
  [
    [2, -100],
    [0, 2],
  ],
  'int64',
);

export const records: OpRecord[] = [
  ...['NegativeLogLikelihoodLoss', 'SoftmaxCrossEntropyLoss'].flatMap((op) => [
    recordOf(op, [floats([3, 4]), tensor([3, 0, 3], 'int32')], {}, { title: 'plain' }),
    ...['mean', 'sum', 'none'].map((reduction) =>
      recordOf(
        op,
        [floats([2, 3, 2]), labels, floats([3], 0.5, 2)],
        { reduction, ignoreIndex: -100 },
        { title: `weighted ${reduction}` },
      ),
    ),
  ]),
  recordOf(
    'NegativeLogLikelihoodLoss',
    [
      tensor([
        [-1, -2],
        [-3, -4],
      ]),
      tensor([1, 0], 'int64'),
    ],
    {},
    { expected: 2.5 },
  ),
  recordOf('SoftmaxCrossEntropyLoss', [tensor([[7, -Infinity, 7]]), tensor([0], 'int64')], {}, { expected: Math.LN2 }),
  {
    op: 'SoftmaxCrossEntropyLoss',
    title: 'with log probabilities',
    inputs: [floats([2, 3, 2]), labels],
    build: (b, ...inputs) => appendByName(b, 'SoftmaxCrossEntropyLoss', inputs, { ignoreIndex: -100 }, 2),
  },
];
