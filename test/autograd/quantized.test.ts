/** A quantized network's gradient is that of the float network with the same weights. */
import { test } from 'vitest';
import { differentiate, encodeModel, GraphBuilder, loadModel, tensor } from '../../src/node.js';
import { findOp } from '../../src/ops/core/registry.js';
import { expectClose, run } from '../ops/harness.js';

const x = tensor([[0.3, -1.1, 0.72, 2]]);
const WEIGHTS = [
  [1, -2],
  [3, 4],
  [-5, 6],
  [7, 0],
];
/** The gradient of the sum of x · WEIGHTS / 2. */
const ROW_SUMS = [[-0.5, 3.5, 0.5, 3.5]];
const weights = tensor(WEIGHTS, 'int8');
const [middle, zero] = [tensor(128, 'uint8'), tensor(0, 'int8')];
const quantized = (b, x, scale = 0.05) => b.quantizeLinear(x, scale, middle);
const asFloat = (b, x) => b.cast(x, { to: 'float32' });

const CASES = {
  'frozen weights': [(b, x) => b.matMul(x, b.dequantizeLinear(weights, 0.5)), ROW_SUMS],
  'a pair that saturates': [(b, x) => b.dequantizeLinear(quantized(b, x, 0.01), 0.01, middle), [[1, 1, 1, 0]]],
  'a pair around ops on integers': [
    (b, x) => {
      const pooled = b.maxPool(b.reshape(b.transpose(quantized(b, x)), [1, 1, 4]), { kernelShape: [2], strides: [2] });
      return b.dequantizeLinear(b.gather(pooled, [0, 1, 1], { axis: 2 }), 0.05, middle);
    },
    [[1, 0, 0, 2]],
  ],
  'dynamic quantization': [
    (b, x) => {
      const [bytes, scale, zeroPoint] = b.dynamicQuantizeLinear(x);
      return b.mul(asFloat(b, b.matMulInteger(bytes, weights, zeroPoint)), b.mul(scale, 0.5));
    },
    ROW_SUMS,
  ],
  QLinearMatMul: [
    (b, x) => {
      const product = b.qLinearMatMul(quantized(b, x), 0.05, middle, weights, 0.5, zero, 0.25, middle);
      return b.dequantizeLinear(product, 0.25, middle);
    },
    ROW_SUMS,
  ],
  ConvInteger: [
    (b, x) => {
      const filters = b.reshape(b.transpose(weights), [2, 4, 1]);
      return b.mul(asFloat(b, b.convInteger(b.reshape(quantized(b, x), [1, 4, 1]), filters, middle)), 0.025);
    },
    ROW_SUMS,
  ],
  MatMulNBits: [
    (b, x) => {
      const op = new (findOp('com.microsoft', 'MatMulNBits', 1))({ K: 4, N: 1, bits: 4, blockSize: 16 });
      // Low half first, less the default zero point of 8: -1, 7, 1, 7.
      return b.append(op, [x, tensor([[[0xf7, 0xf9, 0, 0, 0, 0, 0, 0]]], 'uint8'), tensor([0.5])])[0];
    },
    ROW_SUMS,
  ],
  'a cast to 8-bit floats': [(b, x) => asFloat(b, b.cast(x, { to: 'float8e4m3fn' })), [[1, 1, 1, 1]]],
  'no plain cast to integers': [(b, x) => asFloat(b, b.cast(x, { to: 'int8' })), [[0, 0, 0, 0]]],
  'no index': [
    (b, x) =>
      b.gather(
        Array.from({ length: 256 }, (_, i) => i),
        b.cast(quantized(b, x), { to: 'int64' }),
      ),
    [[0, 0, 0, 0]],
  ],
};

test.each(Object.entries(CASES))('gradients flow through %s', async (_, [build, expected]) => {
  const b = new GraphBuilder();
  const model = b.build({ y: b.reduceSum(build(b, b.input('x', 'float32', ['batch', 4])), { keepdims: false }) });
  const backward = differentiate(model, { wrt: ['x'] });
  const want = { ...(await run(model, { x })), 'x.grad': tensor(expected) };
  expectClose(await run(backward, { x }), want);
  expectClose(await run(await loadModel(encodeModel(backward)), { x }), want);
});
