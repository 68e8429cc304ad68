import { tensor } from '../../../src/node.js';
import { floats, type OpRecord } from '../record.js';

const ROWS = [
  [1, 3, 3],
  [4, 0.5, 2],
];
const methodOf = (op) => op[0].toLowerCase() + op.slice(1);
const sum = (row, term = (x) => x) => row.reduce((total, x) => total + term(x), 0);

const REDUCTIONS = {
  ReduceSum: (row) => sum(row),
  ReduceMean: (row) => sum(row) / row.length,
  ReduceProd: (row) => row.reduce((product, x) => product * x),
  ReduceMax: (row) => Math.max(...row),
  ReduceMin: (row) => Math.min(...row),
  ReduceL1: (row) => sum(row, Math.abs),
  ReduceL2: (row) => Math.hypot(...row),
  ReduceSumSquare: (row) => sum(row, (x) => x * x),
  ReduceLogSum: (row) => Math.log(sum(row)),
  ReduceLogSumExp: (row) => Math.log(sum(row, Math.exp)),
};

const reduction = ([op, ofRow]): OpRecord[] => {
  const x = op === 'ReduceLogSum' ? floats([2, 3, 4], 0.1, 2) : floats([2, 3, 4]);
  const build = (b, ...operands) => b[methodOf(op)](...operands);
  return [
    {
      op,
      title: 'by example',
      inputs: [tensor(ROWS)],
      build: (b, rows) => build(b, rows, [-1], { keepdims: false }),
      expected: ROWS.map(ofRow),
    },
    { op, title: 'over two axes', inputs: [x], build: (b, x) => build(b, x, [0, -1], { keepdims: false }), kinks: [0] },
    { op, title: 'over all axes', inputs: [x], build, kinks: [0] },
    { op, title: 'over fed axes', inputs: [x, tensor([1], 'int64')], build, kinks: [0] },
  ];
};

const ALONG_AXIS = {
  Softmax: (row) => row.map((x) => Math.exp(x) / sum(row, Math.exp)),
  LogSoftmax: (row) => row.map((x) => x - Math.log(sum(row, Math.exp))),
  Hardmax: (row) => row.map((_, i) => +(i === row.indexOf(Math.max(...row)))),
};

const alongAxis = ([op, ofRow]): OpRecord[] => [
  { op, title: 'by example', inputs: [tensor(ROWS)], build: (b, x) => b[methodOf(op)](x), expected: ROWS.map(ofRow) },
  { op, inputs: [floats([2, 5, 3])], build: (b, x) => b[methodOf(op)](x, { axis: 1 }) },
];

export const records: OpRecord[] = [
  ...Object.entries(REDUCTIONS).flatMap(reduction),
  ...Object.entries(ALONG_AXIS).flatMap(alongAxis),
  {
    op: 'ReduceProd',
    title: 'with zeros',
    inputs: [floats([3, 3])],
    build: (b, x) =>
      b.reduceProd(
        b.mul(x, [
          [1, 1, 1],
          [0, 1, 1],
          [0, 0, 1],
        ]),
        [1],
      ),
  },
  {
    op: 'ArgMax',
    inputs: [tensor(ROWS)],
    build: (b, x) => b.argMax(x, { axis: 1, keepdims: false, selectLastIndex: true }),
    expected: [2, 0],
  },
  { op: 'ArgMin', inputs: [tensor(ROWS)], build: (b, x) => b.argMin(x), expected: [[0, 1, 1]] },
];
