import { tensor } from '../../../src/node.js';
import { appendByName, recordOf } from '../by-name.js';
import { floats, type OpRecord } from '../record.js';

const row = (...values) => tensor([[values]]);
const WINDOWS = {
  overlapping: { kernelShape: [2, 3] },
  'padded, rounded up': { kernelShape: [3, 2], strides: [2, 3], pads: [1, 0, 1, 1], ceilMode: true },
  dilated: { kernelShape: [2, 2], dilations: [2, 3], pads: [1, 1, 0, 1] },
  'padded to the same size': { kernelShape: [3, 2], strides: [2, 1], autoPad: 'SAME_UPPER' },
};

const overWindows = (op, attributes = {}, note = '') =>
  Object.entries(WINDOWS).map(([title, window]) =>
    recordOf(op, [floats([2, 1, 4, 5])], { ...window, ...attributes }, { title: title + note, kinks: [0] }),
  );

export const records: OpRecord[] = [
  ...overWindows('MaxPool'),
  ...overWindows('AveragePool'),
  ...overWindows('AveragePool', { countIncludePad: true }, ', counting the padding'),
  ...overWindows('LpPool', { p: 3 }),
  recordOf('MaxPool', [row(-3, -1, -2)], { kernelShape: [2], pads: [1, 1] }, { expected: [[[-3, -1, -1, -2]]] }),
  {
    op: 'MaxPool',
    title: 'with indices by column',
    inputs: [floats([2, 2, 3, 4])],
    build: (b, x) => appendByName(b, 'MaxPool', [x], { kernelShape: [2, 2], storageOrder: 1 }, 2),
  },
  recordOf('AveragePool', [row(2, 4, 9)], { kernelShape: [2], pads: [1, 0] }, { expected: [[[2, 3, 6.5]]] }),
  recordOf('LpPool', [row(3, -4, 0, 0)], { kernelShape: [2] }, { expected: [[[5, 4, 0]]] }),
  recordOf('GlobalAveragePool', [row(1, 2, 6)], {}, { expected: [[[3]]] }),
  recordOf('GlobalMaxPool', [row(1, 7, 6)], {}, { expected: [[[7]]] }),
  recordOf('GlobalLpPool', [row(1, -2, 6)], { p: 1 }, { expected: [[[9]]] }),
  ...['GlobalAveragePool', 'GlobalMaxPool', 'GlobalLpPool'].map((op) =>
    recordOf(op, [floats([2, 2, 3, 2])], {}, { title: 'of images' }),
  ),
  recordOf(
    'MaxUnpool',
    [
      floats([1, 2, 2]),
      tensor(
        [
          [
            [1, 2],
            [4, 7],
          ],
        ],
        'int64',
      ),
    ],
    { kernelShape: [2], strides: [2] },
  ),
  {
    op: 'MaxUnpool',
    title: 'puts maxima back where MaxPool found them',
    inputs: [
      tensor([
        [
          [1, 2, 0],
          [4, 3, 0],
        ],
      ]),
    ],
    build(b, x) {
      const window = { kernelShape: [2], strides: [2] };
      return b.maxUnpool(...appendByName(b, 'MaxPool', [x], window, 2), b.shape(x), window);
    },
    expected: [
      [
        [0, 2, 0],
        [4, 0, 0],
      ],
    ],
  },
];
