/** Weights that stay as narrow on the GPU as they are in the model. */
import { describe, expect, test } from 'vitest';
import { Random } from '../../src/ir/random.js';
import { sizeOf } from '../../src/ir/shape.js';
import { tensorOf } from '../../src/ir/tensor-tools.js';
import { differentiate, GraphBuilder, quantize, Tensor } from '../../src/node.js';
import { MatMulNBitsOp } from '../../src/ops/quantize/mat-mul-n-bits.js';
import { expectClose, run } from '../ops/harness.js';
import { noise } from '../train/models.js';
import { expectAsReference, hasAdapter, watchGpu } from './harness.js';

function bytes(dims, type = 'uint8') {
  const random = new Random(sizeOf(dims));
  const levels = Array.from({ length: sizeOf(dims) }, () => random.below(256) - (type === 'int8' ? 128 : 0));
  return new Tensor(type, levels, dims);
}
const small = (dims, type = 'float32') =>
  tensorOf(
    type,
    noise(dims, 1).data.map((x) => x / 64),
    dims,
  );

/** Checks the result and the input's gradient. Gives the size of the largest buffer. */
async function check(dims, build) {
  const seen = watchGpu();
  const b = new GraphBuilder();
  const y = b.tanh(build(b, b.input('x', 'float32', dims)));
  const model = differentiate(b.build({ y }), { of: ['y'], wrt: ['x'] });
  await expectAsReference(model, { x: small(dims), 'y.grad': small(y.dims) });
  return seen.largestBuffer;
}

function packed(b, x, { N: outputs, bits, blockSize, hasZeros = false }) {
  const depth = x.dims.at(-1);
  const blocks = Math.ceil(depth / blockSize);
  return b.append(new MatMulNBitsOp({ K: depth, N: outputs, bits, blockSize }), [
    x,
    bytes([outputs, blocks, (blockSize * bits) / 8]),
    small([outputs, blocks]),
    hasZeros ? bytes([outputs, Math.ceil((blocks * bits) / 8)]) : undefined,
    undefined,
    small([outputs]),
  ])[0];
}

describe.skipIf(!hasAdapter)('narrow weights on webgpu', () => {
  test.each([
    ['a vector', [48], { N: 5, bits: 4, blockSize: 16 }],
    ['a depth that ends within a block', [2, 3, 41], { N: 7, bits: 2, blockSize: 16, hasZeros: true }],
    ['rows that fill tiles', [65, 70], { N: 66, bits: 4, blockSize: 32, hasZeros: true }],
    ['a depth that is cut', [40, 600], { N: 30, bits: 8, blockSize: 64 }],
    ['one column', [3, 32], { N: 1, bits: 4, blockSize: 32 }],
  ])('MatMulNBits multiplies %s, forward and backward', async (_, dims, layout) => {
    await check(dims, (b, x) => packed(b, x, layout));
  });

  const SQUARE = [256, 256];
  test.each([
    ['4 bits', 4, (b, x) => packed(b, x, { N: 256, bits: 4, blockSize: 32 })],
    ['int8', 8, (b, x) => b.matMul(x, b.dequantizeLinear(bytes(SQUARE, 'int8'), small([256]), bytes([256], 'int8')))],
    ['float16', 16, (b, x) => b.matMul(x, b.cast(small(SQUARE, 'float16'), { to: 'float32' }))],
    ['bfloat16', 16, (b, x) => b.gemm(x, b.cast(small(SQUARE, 'bfloat16'), { to: 'float32' }), { transB: true })],
  ])('a matrix of %s is not widened', async (_, bits, build) => {
    expect(await check([1, 256], build)).toBe((sizeOf(SQUARE) * bits) / 8);
  });

  test.each([
    ['int4', 4],
    ['int8', 8],
    ['float16', 16],
  ])('a tied table in %s is not widened', async (to, bits) => {
    const b = new GraphBuilder();
    const table = b.parameter('table', small([512, 128]));
    const rows = b.gather(table, b.input('ids', 'int64', [2]));
    const model = await quantize(b.build({ y: b.matMul(rows, b.transpose(table)) }), { to });
    const seen = watchGpu();
    await expectAsReference(model, { ids: new Tensor('int64', [511, 3]) });
    expect(seen.largestBuffer).toBe((512 * 128 * bits) / 8);
  });

  test.each(['int8', 'uint8', 'int16', 'bool'])(
    'a constant of %s is moved, given and read by a fallback',
    async (type) => {
      const b = new GraphBuilder();
      const values = b.constant(tensorOf(type, [-3, 0, 127, -128, 1, 0, -1], [7]));
      const model = b.build({
        moved: b.cast(b.gather(values, b.input('ids', 'int64', [3])), { to: 'float32' }),
        part: b.slice(values, b.input('start', 'int64', [1]), [6]),
        whole: b.identity(values),
        scaled: b.mul(b.cast(values, { to: 'float64' }), b.input('factor', 'float64', [])),
      });
      const feeds = {
        ids: new Tensor('int64', [6, 3, 2]),
        start: new Tensor('int64', [1]),
        factor: new Tensor('float64', [2], []),
      };
      expectClose(await run(model, feeds, { backend: 'webgpu' }), await run(model, feeds));
    },
  );
});
