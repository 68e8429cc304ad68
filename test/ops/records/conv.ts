import { tensor } from '../../../src/node.js';
import { recordOf } from '../by-name.js';
import { floats, type OpRecord } from '../record.js';

const row = (...values) => tensor([[values]]);
const SPREAD_OUT = { strides: [2, 3], dilations: [2, 1], pads: [1, 0, 2, 3], group: 2 };

/** The shapes of the data, the weights and, if there is one, the bias. */
const shaped =
  (op) =>
  (title, shapes, attributes = {}) =>
    recordOf(
      op,
      shapes.map((dims) => floats(dims)),
      attributes,
      { title },
    );
const [conv, transposed] = [shaped('Conv'), shaped('ConvTranspose')];

export const records: OpRecord[] = [
  recordOf(
    'Conv',
    [row(1, 2, 3, 4), row(1, 10), tensor([100])],
    { pads: [1, 0] },
    { expected: [[[110, 121, 132, 143]]] },
  ),
  conv('with every attribute', [[2, 4, 5, 4], [2, 2, 2, 3], [2]], SPREAD_OUT),
  conv(
    'padded to the same size',
    [
      [1, 2, 5, 6],
      [2, 2, 2, 3],
    ],
    { autoPad: 'SAME_LOWER', strides: [2, 2] },
  ),
  conv(
    'with windows that hold only padding',
    [
      [1, 1, 2],
      [2, 1, 2],
    ],
    { pads: [3, 4] },
  ),
  conv(
    'on three axes',
    [
      [1, 2, 3, 2, 3],
      [1, 2, 2, 1, 2],
    ],
    { strides: [2, 1, 1] },
  ),
  recordOf('ConvTranspose', [row(1, 2), row(1, 10, 100)], { strides: [2] }, { expected: [[[1, 10, 102, 20, 200]]] }),
  transposed('with every attribute', [[2, 2, 3, 2], [2, 2, 2, 3], [4]], { ...SPREAD_OUT, outputPadding: [1, 2] }),
  transposed(
    'to a given shape',
    [
      [1, 2, 3],
      [2, 1, 3],
    ],
    { strides: [2], outputShape: [6] },
  ),
  transposed(
    'to a shape that the windows do not fill',
    [
      [1, 2, 3],
      [2, 1, 2],
    ],
    { strides: [2], outputShape: [7] },
  ),
  transposed(
    'to a multiple of the size',
    [
      [1, 1, 3, 2],
      [1, 2, 3, 3],
    ],
    { strides: [2, 2], autoPad: 'SAME_UPPER' },
  ),
  recordOf(
    'com.microsoft.FusedConv',
    [row(1, -2, 3), row(2), tensor([1]), row(0, 0, 10)],
    { activation: 'Clip', activationParams: [0, 6] },
    { expected: [[[3, 0, 6]]] },
  ),
  shaped('com.microsoft.FusedConv')('with Tanh', [[1, 2, 3, 3], [2, 2, 2, 2], [2]], { activation: 'Tanh' }),
  recordOf('CausalConvWithState', [row(1, 2, 3), row(10, 1)], {}, { expected: [[[1, 12, 23]]] }),
  {
    ...shaped('CausalConvWithState')('with a state', [[2, 2, 3], [2, 1, 3], [2], [2, 2, 2]], { activation: 'silu' }),
    staticInputs: [1],
  },
];
