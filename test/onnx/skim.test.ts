import { expect, test } from 'vitest';
import { decode, encode } from '../../src/onnx/codec.js';
import { skimModel } from '../../src/onnx/skim.js';

const pattern = (length: number) => Uint8Array.from({ length }, (_, i) => 1 + ((i * 7 + length) % 251));
const SIZES = [12, 200_000, 131_072, 40_000, 131_071, 300_001];
const initializer = SIZES.map((size, i) => ({
  dims: [size],
  dataType: 2,
  name: `w${i}`,
  rawData: pattern(size),
  docString: 'after',
}));
const node = Array.from({ length: 5000 }, (_, i) => ({ opType: 'Relu', input: [`x${i}`], output: [`x${i + 1}`] }));
const FILE = encode('ModelProto', {
  irVersion: 10,
  graph: { node, initializer },
  opsetImport: [{ version: 21 }],
} as never);

const skim = (file: Uint8Array) =>
  skimModel(file.length, async (target, offset) => target.set(file.subarray(offset, offset + target.length)));

function outcome(bytes: Uint8Array, weights?: ReadonlyMap<number, Uint8Array>): string {
  try {
    return Buffer.from(encode('ModelProto', decode('ModelProto', bytes, weights))).toString('base64');
  } catch (error) {
    return (error as Error).message;
  }
}

test('large weights are read apart, and the model is the same', async () => {
  const { bytes, weights = new Map() } = await skim(FILE);
  expect(Array.from(weights.values(), ({ length }) => length)).toEqual([200_000, 131_072, 300_001]);
  expect(Buffer.from(FILE).equals(bytes)).toBe(false);
  expect(outcome(bytes, weights) === Buffer.from(FILE).toString('base64')).toBe(true);
});

test('a file that is cut short or damaged around a weight decodes as it does whole', async () => {
  const [, start] = (await skim(FILE)).weights?.keys() ?? [];
  const damaged = Array.from({ length: 24 }, (_, back) => [0x0b, 0xff].map((byte) => FILE.with(start - back, byte)));
  for (const file of [FILE.subarray(0, start + 9), FILE.subarray(0, -3), ...damaged.flat()]) {
    const { bytes, weights } = await skim(file);
    expect(outcome(bytes, weights) === outcome(file)).toBe(true);
  }
});

test('a read that fails is reported', async () => {
  const fill = async (target: Uint8Array, offset: number) => {
    if (target.length === 200_000) throw new Error('bad sector');
    target.set(FILE.subarray(offset, offset + target.length));
  };
  await expect(skimModel(FILE.length, fill)).rejects.toThrow('bad sector');
});
