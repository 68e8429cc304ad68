// biome-ignore-all format: one record a line reads as a table
import { Tensor, tensor } from '../../../src/node.js';
import { floats, type OpRecord } from '../record.js';

const int64 = (values) => tensor(values, 'int64');
const grid = tensor([[1, 2, 3], [4, 5, 6]]);
const einsum = (equation, ...shapes) => ({ op: 'Einsum', title: equation, inputs: shapes.map((dims) => floats(dims)), build: (b, ...operands) => b.einsum(operands, { equation }) });
const directions = [{}, { exclusive: true }, { reverse: true }, { exclusive: true, reverse: true }];

export const records: OpRecord[] = [
  { op: 'GatherND', inputs: [grid, int64([[1, -1], [0, 0]])], build: (b, x, i) => b.gatherND(x, i), expected: [6, 1] },
  { op: 'GatherND', title: 'batched', inputs: [floats([2, 3, 2]), int64([[[2], [2]], [[0], [-1]]])], build: (b, x, i) => b.gatherND(x, i, { batchDims: 1 }) },
  { op: 'ScatterND', inputs: [grid, int64([[-1, 0]]), tensor([9])], build: (b, x, i, u) => b.scatterND(x, i, u), expected: [[1, 2, 3], [9, 5, 6]] },
  ...['add', 'mul', 'max'].map((reduction) => ({ op: 'ScatterND', title: reduction, inputs: [floats([3, 2]), int64([[2], [0], [2]]), floats([3, 2])], build: (b, x, i, u) => b.scatterND(x, i, u, { reduction }) })),
  { op: 'ScatterND', title: 'nothing', inputs: [floats([2, 3]), new Tensor('int64', [], [0, 2]), floats([0])], build: (b, x, i, u) => b.scatterND(x, i, u) },
  { op: 'GatherND', title: 'nothing', inputs: [floats([2, 3]), new Tensor('int64', [], [0, 1])], build: (b, x, i) => b.gatherND(x, i) },
  { op: 'Tile', title: 'a scalar', inputs: [floats([])], build: (b, x) => b.tile(x, []) },
  { op: 'Tile', title: 'no times', inputs: [floats([2, 3])], build: (b, x) => b.tile(x, [0, 2]) },
  { op: 'Tile', inputs: [tensor([[1, 2]])], build: (b, x) => b.tile(x, [2, 2]), expected: [[1, 2, 1, 2], [1, 2, 1, 2]] },
  { op: 'Tile', title: 'fed repeats', inputs: [floats([2, 1, 3]), int64([1, 3, 2])], build: (b, x, repeats) => b.tile(x, repeats) },
  { op: 'Trilu', inputs: [grid], build: (b, x) => b.trilu(x, 1), expected: [[0, 2, 3], [0, 0, 6]] },
  { op: 'Trilu', title: 'lower', inputs: [floats([2, 3, 4]), int64(-1)], build: (b, x, k) => b.trilu(x, k, { upper: false }) },
  { op: 'EyeLike', inputs: [grid], build: (b, x) => b.eyeLike(x, { k: 1, dtype: 'int32' }), expected: [[0, 1, 0], [0, 0, 1]] },
  { op: 'OneHot', inputs: [int64([0, -1, 7])], build: (b, i) => b.oneHot(i, 2, tensor([3, 8]), { axis: 0 }), expected: [[8, 3, 3], [3, 8, 3]] },
  { op: 'OneHot', title: 'learnt values', inputs: [int64([[0, 2]]), floats([2])], build: (b, i, values) => b.oneHot(i, 3, values) },
  { op: 'Compress', inputs: [grid], build: (b, x) => b.compress(x, [false, true, false, true]), expected: [2, 4] },
  { op: 'Compress', title: 'fed condition', inputs: [floats([2, 3]), tensor([true, false, true])], build: (b, x, kept) => b.compress(x, kept, { axis: -1 }) },
  { op: 'ReverseSequence', inputs: [grid, int64([2, 3])], build: (b, x, n) => b.reverseSequence(x, n, { batchAxis: 0, timeAxis: 1 }), expected: [[2, 1, 3], [6, 5, 4]] },
  { op: 'ReverseSequence', title: 'time first', inputs: [floats([3, 2, 2]), int64([0, 2])], build: (b, x, n) => b.reverseSequence(x, n) },
  { op: 'TopK', title: 'ties and NaN', inputs: [tensor([1, 3, Number.NaN, 3])], build: (b, x) => b.topK(x, [3])[1], expected: [2, 1, 3] },
  { op: 'TopK', title: 'a long axis', inputs: [tensor(Array.from({ length: 101 }, (_, i) => (i * 37) % 101))], build: (b, x) => b.topK(x, [3]), expected: [100, 99, 98] },
  { op: 'TopK', inputs: [floats([4, 3])], build: (b, x) => b.topK(x, [2], { axis: 0, largest: false }) },
  { op: 'Unique', inputs: [tensor([2, 1, 2, 0])], build: (b, x) => b.unique(x, { sorted: false }), expected: [2, 1, 0] },
  { op: 'Unique', title: 'rows', inputs: [int64([[1, 5], [1, 2], [1, 5]])], build: (b, x) => b.unique(x, { axis: 0 }), expected: [[1, 2], [1, 5]] },
  { op: 'CumSum', inputs: [int64([1, 2, 3])], build: (b, x) => b.cumSum(x, 0, { exclusive: true, reverse: true }), expected: [5, 3, 0] },
  ...directions.map((options) => ({ op: 'CumSum', title: JSON.stringify(options), inputs: [floats([2, 5])], build: (b, x) => b.cumSum(x, -1, options) })),
  { op: 'CumProd', inputs: [grid], build: (b, x) => b.cumProd(x, 1), expected: [[1, 2, 6], [4, 20, 120]] },
  ...directions.map((options) => ({ op: 'CumProd', title: JSON.stringify(options), inputs: [floats([3, 2])], build: (b, x) => b.cumProd(x, 0, options) })),
  { op: 'Einsum', inputs: [grid, tensor([1, 0, 2])], build: (b, ...operands) => b.einsum(operands, { equation: 'ij, j' }), expected: [7, 16] },
  einsum('bhqd,bhkd->bhqk', [2, 2, 3, 2], [2, 2, 1, 2]),
  einsum('...ij,...jk', [2, 1, 2, 3], [2, 3, 2]),
  einsum('ij,jk->ik', [2, 0], [0, 3]),
  einsum(',->', [], []),
  einsum('iji->j', [2, 3, 2]),
  einsum('ab,bc,cd->da', [2, 3], [3, 2], [2, 2]),
  einsum('i,j->ji', [2], [3]),
  { op: 'Det', inputs: [tensor([[0, 2, 0], [1, 0, 0], [5, 7, 3]])], build: (b, x) => b.det(x), expected: -6 },
  { op: 'Det', title: 'batched', inputs: [floats([2, 3, 3])], build: (b, x) => b.det(x) },
];
