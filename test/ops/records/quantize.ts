// biome-ignore-all format: one record a line reads as a table
import { integerRange } from '../../../src/ir/dtype.js';
import { Random } from '../../../src/ir/random.js';
import { sizeOf } from '../../../src/ir/shape.js';
import { tensorOf } from '../../../src/ir/tensor-tools.js';
import { tensor } from '../../../src/node.js';
import { recordOf } from '../by-name.js';
import { floats, type OpRecord } from '../record.js';

const random = new Random(3);
function drawn(type, dims, [low, high] = integerRange(type).map(Number)) {
  const draw = () => (type === 'float32' ? low + (high - low) * random.uniform() : low + Math.floor((high - low + 1) * random.uniform()));
  return tensorOf(type, Array.from({ length: sizeOf(dims) }, draw), dims);
}
const bytes = (...dims) => drawn('uint8', dims);
const signed = (...dims) => drawn('int8', dims);
const scales = (...dims) => drawn('float32', dims, [0.01, 0.05]);
const bias = (...dims) => drawn('int32', dims, [-500, 500]);
const byte = (value) => tensor(value, 'uint8');
const triple = (...dims) => [bytes(...dims), scales(), byte(120)];
const result = (scale) => [tensor(scale), byte(100)];
const rounds = { noFiniteDifferences: 'it rounds, and its gradient is straight-through' };
const contributed = (type, ...rest) => recordOf(`com.microsoft.${type}`, ...rest);
const wide = bytes(64, 64, 3, 3);
const layout = { K: 40, N: 3, blockSize: 16 };

export const records: OpRecord[] = [
  { op: 'QuantizeLinear', inputs: [tensor([1, 3, 5, -99, 999])], build: (b, x) => b.quantizeLinear(x, 2, byte(10)), expected: [10, 12, 12, 0, 255] },
  { op: 'QuantizeLinear', title: 'and back', inputs: [floats([2, 3])], build: (b, x) => b.dequantizeLinear(b.quantizeLinear(x, [0.1, 0.2, 0.004]), [0.1, 0.2, 0.004]), ...rounds },
  { op: 'DequantizeLinear', title: 'blocks of int4', inputs: [tensor([[-8, 7, 1]], 'int4')], build: (b, x) => b.dequantizeLinear(x, [[2, 3]], { blockSize: 2 }), expected: [[-16, 14, 3]] },
  { op: 'DequantizeLinear', title: 'learnt scales', inputs: [signed(2, 3), floats([2])], build: (b, x, scale) => b.dequantizeLinear(x, scale, [1, -2], { axis: 0 }) },
  { op: 'DynamicQuantizeLinear', inputs: [tensor([-1, 0, 4])], build: (b, x) => b.dynamicQuantizeLinear(x), expected: [0, 51, 255] },
  { op: 'DynamicQuantizeLinear', title: 'all zeros', inputs: [tensor([0, 0])], build: (b, x) => b.dynamicQuantizeLinear(x), expected: [0, 0] },
  recordOf('MatMulInteger', [bytes(2, 3, 5), bytes(5, 4), byte(3), bytes(4)]),
  recordOf('MatMulInteger', [drawn('uint8', [1, 1001], [255, 255]), drawn('uint8', [1001, 1], [255, 255])], {}, { title: 'past float32', expected: [[1001 * 255 * 255]] }),
  recordOf('MatMulInteger', [drawn('uint8', [1, 1001], [255, 255])], {}, { title: 'constant weights past float32', constants: [drawn('uint8', [1001, 1], [255, 255])], expected: [[1001 * 255 * 255]] }),
  recordOf('ConvInteger', [bytes(1, 2, 4, 4), bytes(3, 2, 2, 2), byte(7), byte(9)], { pads: [1, 0, 1, 0] }),
  recordOf('ConvInteger', [drawn('uint8', [1, 120, 3, 3], [200, 255]), drawn('uint8', [4, 60, 3, 3], [200, 255])], { group: 2 }, { title: 'groups past float32' }),
  recordOf('ConvInteger', [bytes(1, 64, 16, 16), byte(128)], {}, { title: 'a size that suits Winograd', build: (b, x, zero) => b.convInteger(x, wide, zero, 128, { pads: [1, 1, 1, 1] }) }),
  recordOf('QLinearMatMul', [...triple(3, 8), bytes(8, 2), scales(2), bytes(2), ...result(0.5)]),
  recordOf('QLinearConv', triple(1, 2, 5), { strides: [2] }, { constants: [bytes(3, 2, 2), scales(3), byte(128), ...result(0.3), bias(3)] }),
  contributed('QGemm', [...triple(8, 3), bytes(2, 8), scales(2), bytes(2), bias(2), ...result(0.4)], { transA: true, transB: true, alpha: 0.5 }),
  contributed('QGemm', [...triple(3, 8), ...triple(8, 2)], {}, { title: 'to floats' }),
  contributed('MatMulIntegerToFloat', [bytes(3, 8), bytes(8, 2), scales(), scales(2), byte(5), bytes(2), scales(2)]),
  contributed('DynamicQuantizeMatMul', [floats([2, 3, 8])], {}, { constants: [bytes(8, 2), scales(2), bytes(2), scales(2)], ...rounds }),
  contributed('DynamicQuantizeLSTM', [floats([3, 1, 4])], { hiddenSize: 2, direction: 'bidirectional' }, { ...rounds, constants: [bytes(2, 4, 8), bytes(2, 2, 8), scales(2, 16), ...Array(4), scales(2), bytes(2), scales(2, 8), drawn('uint8', [2, 8], [128, 128])] }),
  contributed('MatMulNBits', [floats([2, 40])], layout, { constants: [bytes(3, 3, 8), scales(9)] }),
  contributed('MatMulNBits', [floats([2, 40])], layout, { title: 'packed zero points', constants: [bytes(3, 3, 8), scales(3, 3), bytes(3, 2), undefined, scales(3)] }),
  contributed('MatMulNBits', [floats([1, 40])], layout, { title: 'float zero points, reordered', constants: [bytes(3, 3, 8), scales(3, 3), scales(3, 3), drawn('int32', [40], [0, 2])] }),
  contributed('MatMulNBits', [floats([1, 32])], { ...layout, K: 32, bits: 2 }, { title: '2 bits', constants: [bytes(3, 2, 4), scales(3, 2), bytes(3, 1)] }),
  contributed('MatMulNBits', [floats([1, 32])], { ...layout, K: 32, bits: 8 }, { title: '8 bits', constants: [bytes(3, 2, 16), scales(3, 2), bytes(3, 2)] }),
  ...[0, 1].map((quantType) => contributed('MatMulBnb4', [floats([2, 40])], { ...layout, quantType }, { title: `type ${quantType}`, constants: [bytes(60), scales(8)] })),
  contributed('GatherBlockQuantized', [bytes(4, 24), tensor([[3, -4]], 'int64'), scales(4, 3), bytes(4, 2)], { blockSize: 16 }),
  contributed('GatherBlockQuantized', [bytes(4, 16), tensor([1], 'int64'), scales(4, 2)], { blockSize: 16 }, { title: 'no zero points' }),
  ...['int4', 'uint4'].map((type) => contributed('GatherBlockQuantized', [drawn(type, [2, 32]), tensor([1, 17], 'int32'), scales(2, 2)], { blockSize: 16, gatherAxis: 1 }, { title: type })),
  ...['int4', 'uint4'].map((type) => contributed('GatherBlockQuantized', [], { blockSize: 16 }, { title: `rows of ${type}`, constants: [drawn(type, [3, 32]), tensor([2, 0], 'int32'), scales(3, 2)] })),
  contributed('QLinearAdd', [...triple(2, 3), ...triple(3), ...result(0.07)]),
  contributed('QLinearMul', [...triple(2, 3), ...triple(3), ...result(0.11)]),
  contributed('QLinearWhere', [tensor([true, false, true]), ...triple(2, 3), ...triple(3), ...result(0.07)]),
  contributed('QLinearSigmoid', [...triple(9), ...result(0.01)]),
  contributed('QLinearLeakyRelu', [signed(9), scales(), tensor(0, 'int8'), tensor(0.03)], { alpha: 0.3 }),
  contributed('QLinearSoftmax', [bytes(2, 2, 3)], { opset: 11, axis: 1 }, { constants: [scales(), byte(120), tensor(1 / 256), byte(0)] }),
  contributed('QLinearConcat', [...result(0.04), ...triple(2, 1), ...triple(2, 3)], { axis: 1 }),
  contributed('QLinearGlobalAveragePool', [...triple(1, 3, 3, 2), ...result(0.02)], { channelsLast: true }),
  contributed('QLinearAveragePool', [...triple(1, 2, 4, 4), ...result(0.03)], { kernelShape: [3, 3], strides: [2, 2], pads: [1, 1, 1, 1] }),
];
