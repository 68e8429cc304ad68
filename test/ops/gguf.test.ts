import { expect, test } from 'vitest';
import { GraphBuilder, Tensor } from '../../src/node.js';
import { run } from './harness.js';

/** Format, elements, bytes, a seed for those, and Σ (i + 1) y[i] by the reference implementation of ONNX 1.24. */
const BLOCKS = [
  ['q1_0', 128, 18, 1, -151.00390625],
  ['q2_0', 64, 18, 1, -392.154541015625],
  ['q4_0', 32, 18, 1, 71.5966796875],
  ['q4_1', 32, 20, 1, 23653200.7109375],
  ['q5_0', 32, 22, 1, 45.886962890625],
  ['q5_1', 32, 24, 1, 23651296.828125],
  ['q8_0', 32, 34, 1, -2067.516845703125],
  ['q8_1', 32, 36, 1, -2147.24951171875],
  ['q2_k', 256, 84, 1, -20419953.420211792],
  ['q3_k', 256, 110, 1, 3639.4403076171875],
  ['q4_k', 256, 144, 3, 1108481877.2104492],
  ['q5_k', 256, 176, 3, 1108611241.5737305],
  ['q6_k', 256, 210, 1, 28827100.0],
  ['q8_k', 256, 292, 7, -5316.708312883973],
  ['iq4_nl', 32, 18, 1, 758.27392578125],
  ['iq4_xs', 256, 136, 1, 889427.9780273438],
  ['tq1_0', 256, 54, 2, -16056.25],
  ['tq2_0', 256, 66, 2, 2316977.5],
  ['mxfp4', 32, 17, 12, 9536.0],
  ['nvfp4', 64, 36, 1, -113327.96875],
];

async function decode(format, elements, bytes) {
  const b = new GraphBuilder();
  const y = b.dequantizePacked(b.input('x', 'uint8', [bytes.length]), { format: `gguf:${format}`, shape: [elements] });
  return (await run(b.build({ y }), { x: new Tensor('uint8', bytes) })).y.data;
}

test.each(BLOCKS)('decodes a block of %s', async (format, elements, length, seed, checksum) => {
  const bytes = Uint8Array.from({ length }, (_, i) => (i * i * 31 + i * 97 + seed * 53) % 251);
  const values = await decode(format, elements, bytes);
  expect(values.reduce((sum, value, i) => sum + value * (i + 1), 0)).toBe(checksum);
});

test('names a format that it lacks, and bytes that are too few', async () => {
  await expect(decode('iq2_xs', 256, new Uint8Array(74))).rejects.toMatchObject({
    code: 'UNSUPPORTED_OP',
    message: expect.stringMatching(/iq2_xs/),
  });
  await expect(decode('q4_0', 32, new Uint8Array(17))).rejects.toMatchObject({ code: 'SHAPE_MISMATCH' });
});
