/** What opsets 28 and 29 added. */
import { Tensor, tensor } from '../../../src/node.js';
import { fileNode } from '../file-node.js';
import { floats, type OpRecord } from '../record.js';

const u8 = (values) => tensor(values, 'uint8');
const node = (op, title, inputs, attributes = {}, expected = undefined): OpRecord => ({
  op,
  title,
  inputs,
  expected,
  build: (b, ...values) => fileNode(b, op, values, attributes, { opset: 29 }),
});
const logAdd = (...terms) => Math.log(terms.reduce((sum, term) => sum + Math.exp(term), 0));
/** A scale of 0.5 as a float16, and then the bytes 0x90, 0x91 and so on. */
const q4Block = u8([0x00, 0x38, ...Array.from({ length: 16 }, (_, i) => 0x90 + i)]);

export const records: OpRecord[] = [
  { op: 'Log1p', inputs: [floats([4], -0.9, 2)], build: (b, x) => b.log1p(x), expected: Math.log1p },
  { op: 'Expm1', inputs: [floats([4])], build: (b, x) => b.expm1(x), expected: Math.expm1 },
  {
    op: 'SwiGLU',
    inputs: [floats([2, 3]), floats([2, 3])],
    build: (b, gate, x) => b.swiglu(gate, x, { alpha: 2 }),
    expected: (gate, x) => (x * gate) / (1 + Math.exp(-2 * gate)),
  },
  {
    op: 'GeGLU',
    inputs: [floats([2, 3]), floats([2, 3])],
    build: (b, gate, x) => b.geglu(gate, x, { approximate: 'tanh' }),
    expected: (gate, x) => 0.5 * x * gate * (1 + Math.tanh(Math.sqrt(2 / Math.PI) * (gate + 0.044715 * gate ** 3))),
  },
  { op: 'LogCumSumExp', inputs: [floats([2, 3, 2])], build: (b, x) => b.logCumSumExp(x, { axis: 1 }) },
  node('LogCumSumExp', 'by example', [tensor([-Infinity, -1000, -1000, 1, 2, Infinity, 0])], {}, [
    -Infinity,
    -1000,
    Math.LN2 - 1000,
    1,
    logAdd(1, 2),
    Infinity,
    Infinity,
  ]),

  node(
    'GroupedMatMul',
    'by example',
    [
      tensor([[1, 2]]),
      tensor([
        [[1], [0]],
        [[0], [1]],
        [[3], [4]],
      ]),
      tensor([[2n, 0n]]),
      tensor([[10], [20], [30]]),
    ],
    {},
    [[[41], [11]]],
  ),
  node(
    'GroupedMatMul',
    'of many rows',
    [
      floats([3, 2]),
      floats([2, 4, 2]),
      tensor([
        [1n, 0n],
        [1n, 1n],
        [0n, 1n],
      ]),
      floats([2, 4]),
    ],
    { transB: 1 },
  ),
  node('GroupedMatMul', 'of one row', [floats([1, 2]), floats([3, 2, 4]), tensor([[2, 0]], 'int32')]),
  node('Gemm', 'of a batch', [floats([2, 3, 4]), floats([2, 4]), floats([3, 1])], { transB: 1, alpha: 2, beta: 0.5 }),
  node(
    'Gemm',
    'of a vector',
    [
      tensor([1, 2]),
      tensor([
        [1, 0, 3],
        [0, 1, 4],
      ]),
    ],
    { transA: 1 },
    [1, 2, 11],
  ),

  node('ScatterElements', 'to a mean', [floats([3]), tensor([0n, 2n, 0n]), floats([3])], { reduction: 'mean' }),
  node(
    'ScatterND',
    'to a mean that rounds down',
    [tensor([-1, 100, 7], 'int8'), tensor([[0], [1]], 'int32'), tensor([-2, 101], 'int8')],
    { reduction: 'mean' },
    [-2, 100, 7],
  ),
  node(
    'GatherND',
    'by int32',
    [
      tensor([
        [1, 2],
        [3, 4],
      ]),
      tensor([[1, 0]], 'int32'),
    ],
    {},
    [3],
  ),
  node(
    'SpaceToDepth',
    'by channel',
    [
      tensor([
        [
          [
            [1, 2],
            [3, 4],
          ],
          [
            [5, 6],
            [7, 8],
          ],
        ],
      ]),
    ],
    { blocksize: 2, mode: 'CRD' },
    [[1, 2, 3, 4, 5, 6, 7, 8].map((x) => [[x]])],
  ),
  node('MeanVarianceNormalization', 'with an epsilon', [tensor([1, 3])], { axes: [0], epsilon: 1 }, [-0.5, 0.5]),
  node('HammingWindow', 'of opset 29', [tensor(2n)], {}, [0.08, 1]),
  {
    op: 'HammingWindow',
    title: 'of opset 17 in a file of opset 29',
    inputs: [tensor(2n)],
    build: (b, size) => b.expm1(b.hammingWindow(size)),
    expected: [Math.expm1(4 / 46), Math.E - 1],
  },
  {
    op: 'CausalConvWithState',
    title: 'dilated',
    inputs: [tensor([[[3, 4]]]), tensor([[[10, 1]]]), tensor([[[1, 2]]])],
    build: (b, x, w, past) => b.causalConvWithState(x, w, undefined, past, { dilation: 2 }),
    expected: [[[13, 24]]],
  },

  ...['int8', 'int64'].flatMap((type) => [
    node(
      'BitShift',
      `of ${type} to the right`,
      [tensor([-8, -8, -8, 8], type), tensor([1, 64, -1, 64], type)],
      { direction: 'RIGHT' },
      [-4, -1, -1, 0],
    ),
    node(
      'BitShift',
      `of ${type} to the left`,
      [tensor([-3, 1, 1], type), tensor([2, 64, -1], type)],
      { direction: 'LEFT' },
      [-12, 0, 0],
    ),
  ]),
  {
    op: 'Mod',
    title: 'of floats, by the sign of zero',
    inputs: [tensor([4, -4, -1]), tensor([-2, 2, Infinity])],
    build: (b, x, y) => b.reciprocal(b.mod(x, y)),
    expected: [-Infinity, Infinity, 0],
  },
  ...Object.entries({ float6e2m3: [0.125, -1.25, 7.5, 7.5, 3], float6e3m2: [0.125, -1.25, 8, 28, 3] }).map(
    ([to, expected]) => ({
      op: 'Cast',
      title: `through ${to}`,
      inputs: [tensor([0.13, -1.26, 7.6, 100, 3])],
      build: (b, x) => b.cast(b.cast(x, { to }), { to: 'float32' }),
      expected,
    }),
  ),
  node(
    'Cast',
    'from packed float6e2m3',
    [new Tensor('float6e2m3', Uint8Array.of(0x08, 0x84, 0xa1), [4])],
    { to: 1 },
    [1, 2, 4, -1],
  ),

  node(
    'Pack',
    'by bits',
    [
      u8([
        [1, 31],
        [2, 0],
        [3, 16],
      ]),
    ],
    { bits: 5, axis: 0 },
    [
      [65, 31],
      [12, 64],
    ],
  ),
  node('Pack', 'into words', [u8([1, 2, 3])], { bits: 5, output_type: 12 }, [3137]),
  node('Pack', 'by digits', [u8([0, 1, 2, 0, 1, 1, 2])], { radix: 3, group_size: 5 }, [102, 7]),
  node('Unpack', 'by bits', [u8([136, 198, 250]), tensor(8n)], { bits: 3 }, [0, 1, 2, 3, 4, 5, 6, 7]),
  node('Unpack', 'by digits', [u8([102, 7]), tensor(7n)], { radix: 3, group_size: 5 }, [0, 1, 2, 0, 1, 1, 2]),
  node(
    'DequantizePacked',
    '',
    [q4Block],
    { format: 'gguf:q4_0', shape: [32] },
    Array.from({ length: 32 }, (_, i) => (i < 16 ? (i - 8) / 2 : 0.5)),
  ),

  node(
    'com.microsoft.MatMulBlockQuantizedFp8Weight',
    '',
    [tensor([[1, 1, 1]]), tensor([[1, 2, 4]], 'float8e4m3fn'), tensor([[10, 100]])],
    { block_size: 2 },
    [[430]],
  ),
  node(
    'com.microsoft.MatMulBlockQuantizedFp4Weight',
    '',
    [tensor([[1, 10, 100, 1000]]), u8([[0x21, 0xa7]]), u8([[0x38, 0x40]]), tensor(2)],
    { block_size: 2 },
    [[-1579]],
  ),
  node(
    'com.microsoft.GatherBlockQuantized',
    'of floats with one scale',
    [
      tensor(
        [
          [1, 2],
          [3, 4],
        ],
        'float8e4m3fn',
      ),
      tensor([1n]),
      tensor([[0.5]]),
    ],
    { block_size: 0 },
    [[1.5, 2]],
  ),
  node(
    'com.microsoft.MatMulNBits',
    'that is left out',
    [tensor([Array(16).fill(1)]), new Tensor('uint8', [], [0, 1, 8]), tensor([[1], [1]])],
    { K: 16, N: 2, block_size: 16, weight_prepacked: 0 },
    [[0, 0]],
  ),
];
