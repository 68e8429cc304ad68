import { tensor } from '../../../src/node.js';
import { floats, type OpRecord } from '../record.js';

const grid = tensor([
  [1, 2, 3],
  [4, 5, 6],
]);
const ints = (values) => tensor(values, 'int64');

/** One record for the values, on `grid`, and one for the gradient. */
const both = (op, build, expected, title = ''): OpRecord[] => [
  { op, title: `${title} by example`.trim(), inputs: [grid], build, expected },
  { op, title, inputs: [floats([2, 3])], build },
];

// biome-ignore format: a matrix reads best on one line
export const records: OpRecord[] = [
  ...both('Shape', (b, x) => b.shape(x, { start: -1 }), [3]),
  ...both('Size', (b, x) => b.size(x), 6),
  ...both('Identity', (b, x) => b.identity(x), [[1, 2, 3], [4, 5, 6]]),
  ...both('Reshape', (b, x) => b.reshape(x, [-1, 2]), [[1, 2], [3, 4], [5, 6]]),
  { op: 'Reshape', title: 'to a fed shape', inputs: [floats([2, 3, 2]), ints([0, -1])], build: (b, x, to) => b.reshape(x, to) },
  ...both('Flatten', (b, x) => b.flatten(x, { axis: 0 }), [[1, 2, 3, 4, 5, 6]]),
  ...both('Unsqueeze', (b, x) => b.unsqueeze(x, [-2]), [[[1, 2, 3]], [[4, 5, 6]]]),
  { op: 'Squeeze', inputs: [floats([1, 3, 1])], build: (b, x) => b.squeeze(x, [-1]) },
  { op: 'Squeeze', title: 'every axis', inputs: [tensor([[[1], [2]]])], build: (b, x) => b.squeeze(x), expected: [1, 2] },
  ...both('Transpose', (b, x) => b.transpose(x), [[1, 4], [2, 5], [3, 6]]),
  { op: 'Transpose', title: 'in a cycle', inputs: [floats([2, 3, 4])], build: (b, x) => b.transpose(x, { perm: [1, 2, 0] }) },
  ...both('Slice', (b, x) => b.slice(x, [1, -1], [9, -9], [0, 1], [1, -2]), [[6, 4]]),
  {
    op: 'Slice',
    title: 'with fed bounds',
    inputs: [floats([3, 5]), ints([1]), ints([4]), ints([-1])],
    build: (b, x, starts, ends, axes) => b.slice(x, starts, ends, axes),
  },
  ...both('Concat', (b, x) => b.concat([x, b.neg(x)], { axis: -1 }), [[1, 2, 3, -1, -2, -3], [4, 5, 6, -4, -5, -6]]),
  {
    op: 'Concat',
    title: 'with an empty part and a repeated one',
    inputs: [floats([2, 3]), floats([0, 3])],
    build: (b, x, empty) => b.concat([x, empty, x], { axis: 0 }),
  },
  ...both('Split', (b, x) => b.split(x, { axis: 1, numOutputs: 2 }), [[1, 2], [4, 5]], 'unevenly'),
  ...both('Split', (b, x) => b.split(x, { axis: -1, sections: [1, 1, 1] })[1], [[2], [5]], 'with unused parts'),
  {
    op: 'Split',
    title: 'with fed sections and axis',
    inputs: [floats([2, 5]), ints([2, 3]), ints(1)],
    build: (b, x, sections, axis) => b.split(x, { axis, sections }),
  },
  { op: 'Expand', inputs: [floats([3, 1])], build: (b, x) => b.expand(x, [2, 1, 4]), expected: (x) => x },
  { op: 'Expand', title: 'to a fed shape', inputs: [floats([1, 3]), ints([2, 2, 1])], build: (b, x, to) => b.expand(x, to) },
  {
    op: 'ConstantOfShape',
    inputs: [ints([1, 2])],
    build: (b, shape) => b.constantOfShape(shape, { value: tensor([7], 'int32') }),
    expected: [[7, 7]],
  },
  { op: 'Range', inputs: [ints(7), ints(0), ints(-3)], build: (b, ...xs) => b.range(...xs), expected: [7, 4, 1] },
  {
    op: 'Range',
    title: 'of floats',
    inputs: [floats([], 0, 0.1), floats([], 3.4, 3.5), floats([], 0.95, 1)],
    build: (b, ...xs) => b.range(...xs),
  },

  ...both('Gather', (b, x) => b.gather(x, [[2, -1], [0, 2]], { axis: 1 }), [[[3, 3], [1, 3]], [[6, 6], [4, 6]]]),
  { op: 'Gather', title: 'at a fed scalar', inputs: [floats([3, 2, 2]), ints(-2)], build: (b, x, at) => b.gather(x, at) },
  ...both('GatherElements', (b, x) => b.gatherElements(x, [[2, 2], [-3, 1]], { axis: -1 }), [[3, 3], [4, 5]]),
  ...both('ScatterElements', (b, x) => b.scatterElements(x, [[1, 0]], [[8, 9]]), [[1, 9, 3], [8, 5, 6]]),
  ...['none', 'add', 'mul', 'max', 'min'].map((reduction) => ({
    op: 'ScatterElements',
    title: `reducing by ${reduction}`,
    inputs: [floats([2, 4]), ints(reduction === 'none' ? [[0, -1], [2, 1]] : [[1, 1], [-1, 0]]), floats([2, 2])],
    build: (b, x, indices, updates) => b.scatterElements(x, indices, updates, { axis: 1, reduction }),
  })),
  { op: 'NonZero', inputs: [tensor([[0, 2], [3, 0]])], build: (b, x) => b.nonZero(x), expected: [[0, 1], [1, 0]] },

  ...both('MatMul', (b, x) => b.matMul(x, [1, 0, -2]), [-5, -8]),
  ...[[[3, 4], [4, 5]], [[2, 3, 4], [4, 2]], [[2, 1, 3, 2], [3, 2, 2]], [[3], [2, 3, 2]], [[2, 2, 3], [3]], [[3], [3]]].map(
    (shapes) => ({
      op: 'MatMul',
      title: shapes.map((dims) => dims.join('×')).join(' by '),
      inputs: shapes.map((dims) => floats(dims)),
      build: (b, left, right) => b.matMul(left, right),
    }),
  ),
  ...both('Gemm', (b, x) => b.gemm(x, x, 1, { transB: true, alpha: 2, beta: 3 }), [[31, 67], [67, 157]]),
  {
    op: 'Gemm',
    title: 'with a row of biases',
    inputs: [floats([4, 3]), floats([4, 2]), floats([1, 2])],
    build: (b, ...xs) => b.gemm(...xs, { transA: true, beta: 0.5 }),
  },
];
