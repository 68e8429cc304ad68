import { tensor } from '../../../src/node.js';
import { floats, type OpRecord } from '../record.js';

const PADDED = {
  constant: [0, 0, 1, 2, 3, 0],
  edge: [1, 1, 1, 2, 3, 3],
  reflect: [3, 2, 1, 2, 3, 2],
  wrap: [2, 3, 1, 2, 3, 1],
};

export const records: OpRecord[] = [
  ...Object.entries(PADDED).flatMap(([mode, expected]) => [
    { op: 'Pad', title: mode, inputs: [tensor([1, 2, 3])], build: (b, x) => b.pad(x, [2, 1], { mode }), expected },
    {
      op: 'Pad',
      title: `${mode}, taking some off`,
      inputs: [floats([2, 4, 3])],
      build: (b, x) => b.pad(x, [2, -1, 1, 2], undefined, [-1, 1], { mode }),
    },
    {
      op: 'Pad',
      title: `${mode}, by amounts that are fed`,
      inputs: [floats([2, 3]), tensor([1, 2, 0, 1], 'int64')],
      build: (b, x, pads) => b.pad(x, pads, { mode }),
    },
  ]),
  {
    op: 'Pad',
    title: 'with a value',
    inputs: [floats([2, 3]), floats([])],
    build: (b, x, value) => b.pad(x, [1, -1, 0, 2], value),
  },
];
