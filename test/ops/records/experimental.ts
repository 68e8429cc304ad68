import { tensor } from '../../../src/node.js';
import { fileNode } from '../file-node.js';
import { floats, type OpRecord } from '../record.js';

const image = tensor([
  [
    [
      [1, 2, 3],
      [4, 5, 6],
    ],
    [
      [1, 1, 1],
      [3, 3, 3],
    ],
  ],
]);
const node = (op, inputs, attributes, expected, title = ''): OpRecord => ({
  op,
  title,
  inputs,
  expected,
  build: (b, ...values) => fileNode(b, op, values, attributes, { opset: 7 }),
});

export const records: OpRecord[] = [
  node('Affine', [floats([3])], { alpha: 2, beta: 1 }, (x) => 2 * x + 1),
  node('Scale', [floats([3])], { scale: 3 }, (x) => 3 * x),
  node('ScaledTanh', [floats([3])], { alpha: 2, beta: 0.5 }, (x) => 2 * Math.tanh(x / 2)),
  node('ParametricSoftplus', [floats([3])], { alpha: 2, beta: 3 }, (x) => 2 * Math.log1p(Math.exp(3 * x))),
  node('ThresholdedRelu', [tensor([0.1, 0.3])], { alpha: 0.2 }, [0, 0.3], 'before it was standard'),
  node('ImageScaler', [image], { scale: 2, bias: [0, 10] }, [
    [
      [
        [2, 4, 6],
        [8, 10, 12],
      ],
      [
        [12, 12, 12],
        [16, 16, 16],
      ],
    ],
  ]),
  node('Crop', [image], { border: [1, 0, 0, 1] }, [[[[2, 3]], [[1, 1]]]]),
  node('Crop', [image], { border: [1, 1, 9, 9], scale: [1, 1] }, [[[[5]], [[3]]]], 'to a size'),
  node('DynamicSlice', [tensor([1, 2, 3]), tensor([1n]), tensor([9n])], {}, [2, 3]),
  node(
    'MeanVarianceNormalization',
    [tensor([[[[1, 3]]], [[[10, 50]]]])],
    {},
    [[[[-1, 1]]], [[[-1, 1]]]],
    'of each image',
  ),
  node(
    'MeanVarianceNormalization',
    [tensor([[[[1]], [[5]]]])],
    { across_channels: 1, normalize_variance: 0 },
    [[[[-2]], [[2]]]],
    'of the mean alone',
  ),
  node('Clip', [tensor([-1, Infinity])], { min: 0 }, [0, 3.4028234663852886e38], 'with bounds by default'),
];
