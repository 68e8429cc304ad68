import { describe, expect, test } from 'vitest';
import { GraphBuilder, Tensor } from '../../src/node.js';
import { run } from '../ops/harness.js';

const filled = (dims: number[], at: (i: number) => number) => {
  const length = dims.reduce((size, dim) => size * dim);
  return new Tensor(
    'float32',
    Float32Array.from({ length }, (_, i) => at(i)),
    dims,
  );
};

describe.each(['wasm', 'native'])('on %s', (backend) => {
  test('a product over two million terms keeps six digits, also before an epilogue', async () => {
    const x = filled([2e6], (i) => 1 + Math.sin(i) / 2);
    const b = new GraphBuilder();
    const input = b.input('x', 'float32', x.dims);
    const { y } = await run(b.build({ y: b.mul(b.matMul(input, input), 2) }), { x }, { backend });
    const exact = x.data.reduce((sum, value) => sum + value * value, 0);
    expect(Math.abs(y.data[0] / 2 / exact - 1)).toBeLessThan(1e-6);
  });

  test('without Winograd, a NaN reaches only the windows that hold it', async () => {
    const [channels, side] = [24, 16];
    const x = filled([1, channels, side, side], (i) => (i === 7 * side + 7 ? Number.NaN : Math.sin(i)));
    const b = new GraphBuilder();
    const weights = filled([channels, channels, 3, 3], Math.cos);
    const model = b.build({ y: b.conv(b.input('x', 'float32', x.dims), weights, { pads: [1, 1, 1, 1] }) });
    const spoiled = async (disable) => (await run(model, { x }, { backend, disable })).y.data.filter(Number.isNaN);
    expect(await spoiled(['winograd'])).toHaveLength(9 * channels);
    expect((await spoiled([])).length).toBeGreaterThan(9 * channels);
  });
});
