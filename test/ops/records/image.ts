import { tensor } from '../../../src/node.js';
import { recordOf } from '../by-name.js';
import { floats, type OpRecord } from '../record.js';

const int64 = (values) => tensor(values, 'int64');
const square = tensor([
  [
    [
      [1, 2],
      [3, 4],
    ],
  ],
]);
const image = floats([2, 2, 4, 5]);

const resize = (title, attributes, ...target): OpRecord => ({
  op: 'Resize',
  title,
  inputs: [floats([1, 2, 4, 5])],
  build: (b, x) => b.resize(x, ...target, attributes),
});
const by = (...scales) => [undefined, scales];
const to = (...sizes) => [undefined, undefined, sizes];

export const records: OpRecord[] = [
  {
    op: 'Resize',
    inputs: [tensor([0, 4])],
    build: (b, x) => b.resize(x, ...by(2), { mode: 'linear' }),
    expected: [0, 1, 3, 4],
  },
  {
    op: 'Resize',
    title: 'keeps the corners when the scaled length is no whole number',
    inputs: [tensor([[1, 2, 3, 4, 5]])],
    build: (b, x) => b.resize(x, ...by(1, 0.5), { mode: 'linear', coordinateTransformationMode: 'align_corners' }),
    expected: [[1, 5]],
  },
  resize('nearest', { nearestMode: 'floor', coordinateTransformationMode: 'asymmetric' }, ...by(1, 1, 2, 0.6)),
  resize('linear', { mode: 'linear', coordinateTransformationMode: 'half_pixel_symmetric' }, ...by(1, 1, 0.6, 1.5)),
  resize('cubic', { mode: 'cubic', excludeOutside: true }, ...to(1, 2, 6, 3)),
  resize('antialiased', { mode: 'linear', antialias: true, axes: [3, 2] }, ...to(2, 3)),
  resize('in proportion', { mode: 'linear', axes: [2, 3], keepAspectRatioPolicy: 'not_larger' }, ...to(8, 20)),
  resize(
    'cropped',
    { mode: 'linear', coordinateTransformationMode: 'tf_crop_and_resize', extrapolationValue: 9 },
    [0, 0, 0.2, -0.3, 1, 1, 0.9, 1.1],
    undefined,
    [1, 2, 3, 4],
  ),
  {
    op: 'Resize',
    title: 'to sizes that are fed',
    inputs: [floats([1, 2, 3, 2]), int64([1, 2, 5, 3])],
    build: (b, x, sizes) => b.resize(x, undefined, undefined, sizes, { mode: 'linear' }),
  },
  recordOf(
    'GridSample',
    [
      square,
      tensor([
        [
          [
            [0, 0],
            [1, -1],
            [3, 0],
          ],
        ],
      ]),
    ],
    { alignCorners: true },
    { expected: [[[[2.5, 2, 0]]]] },
  ),
  ...[
    { mode: 'linear', paddingMode: 'border' },
    { mode: 'linear', paddingMode: 'reflection', alignCorners: true },
    { mode: 'nearest', paddingMode: 'reflection' },
    { mode: 'cubic', paddingMode: 'zeros' },
  ].map((attributes) =>
    recordOf('GridSample', [floats([2, 1, 3, 3]), floats([2, 1, 3, 2], -1.5, 1.5)], attributes, {
      title: Object.values(attributes).join(' '),
    }),
  ),
  recordOf(
    'AffineGrid',
    [
      tensor([
        [
          [2, 0, 1],
          [0, 1, 0],
        ],
      ]),
      int64([1, 1, 1, 2]),
    ],
    {},
    {
      expected: [
        [
          [
            [0, 0],
            [2, 0],
          ],
        ],
      ],
    },
  ),
  recordOf('AffineGrid', [floats([2, 3, 4]), int64([2, 1, 2, 3, 2])], { alignCorners: true }, { title: 'of a volume' }),
  recordOf('RoiAlign', [square, tensor([[0, 0, 2, 2]]), int64([0])], {}, { expected: [[[[2.5]]]] }),
  ...[
    { samplingRatio: 2 },
    { coordinateTransformationMode: 'output_half_pixel' },
    { mode: 'max', samplingRatio: 1 },
  ].map((attributes) => ({
    op: 'RoiAlign',
    title: JSON.stringify(attributes),
    inputs: [image, floats([2, 4], -0.4, 0.4)],
    build: (b, x, jitter) =>
      b.roiAlign(
        x,
        b.add(jitter, [
          [0, 1, 5, 3],
          [2, 1, 3.5, 2.5],
        ]),
        [1, 0],
        { outputHeight: 2, outputWidth: 2, ...attributes },
      ),
  })),
  recordOf('MaxRoiPool', [square, tensor([[0, 0, 0, 1, 1]])], { pooledShape: [1, 2] }, { expected: [[[[3, 4]]]] }),
  recordOf(
    'MaxRoiPool',
    [
      image,
      tensor([
        [1, 0, 1, 9, 6],
        [0, 5, 3, 16, 7],
      ]),
    ],
    { pooledShape: [2, 2], spatialScale: 0.5 },
    { title: 'past the edge' },
  ),
  recordOf(
    'DeformConv',
    [
      square,
      tensor([[[[2]]]]),
      tensor([
        [
          [
            [0.5, 0],
            [0, 0],
          ],
          [
            [0, -1],
            [0.5, 1],
          ],
        ],
      ]),
    ],
    {},
    {
      expected: [
        [
          [
            [4, 2],
            [7, 0],
          ],
        ],
      ],
    },
  ),
  recordOf(
    'DeformConv',
    [floats([1, 2, 3, 3]), floats([2, 1, 2, 1]), floats([1, 8, 3, 2], -0.9, 0.9), floats([2]), floats([1, 4, 3, 2])],
    { group: 2, offsetGroup: 2, strides: [1, 2], pads: [1, 0, 0, 0] },
    { title: 'in groups', kinks: [0] },
  ),
  recordOf(
    'Col2Im',
    [
      tensor([
        [
          [1, 2],
          [10, 20],
        ],
      ]),
      int64([3]),
      int64([2]),
    ],
    {},
    { expected: [[[1, 12, 20]]] },
  ),
  recordOf(
    'Col2Im',
    [floats([2, 4, 6]), int64([3, 4]), int64([2, 2])],
    { pads: [1, 0, 0, 1], strides: [1, 2], dilations: [1, 2] },
    { title: 'padded' },
  ),
  recordOf('CenterCropPad', [tensor([[1, 2, 3, 4]]), int64([2, 1])], {}, { expected: [[2], [0]] }),
  recordOf('CenterCropPad', [image, int64([2, 7])], { axes: [-1, 2] }, { title: 'on some axes' }),
  ...['DCR', 'CRD'].map((mode) =>
    recordOf('DepthToSpace', [floats([1, 8, 1, 2])], { blocksize: 2, mode }, { title: mode }),
  ),
  recordOf('SpaceToDepth', [square], { blocksize: 2 }, { expected: [[[[1]], [[2]], [[3]], [[4]]]] }),
  recordOf('SpaceToDepth', [floats([1, 2, 2, 4])], { blocksize: 2 }, { title: 'of two channels' }),
  recordOf(
    'NonMaxSuppression',
    [
      tensor([
        [
          [0, 0, 1, 1],
          [1, 1.1, 0, 0],
          [5, 5, 6, 6],
          [8, 8, 9, 9],
        ],
      ]),
      tensor([[[0.8, 0.9, 0.5, 0.1]]]),
      int64([5]),
      tensor([0.5]),
      tensor([0.2]),
    ],
    {},
    {
      expected: [
        [0, 0, 1],
        [0, 0, 2],
      ],
    },
  ),
];
