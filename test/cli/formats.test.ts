import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readContents, writeValues } from '../../src/cli/formats/index.js';
import { decodeNpy, encodeNpy } from '../../src/data/formats/npy.js';
import { encodeNpz } from '../../src/data/formats/npz.js';
import { parseNumeral } from '../../src/data/formats/numerals.js';
import { OnnxgradError, Tensor, tensor } from '../../src/node.js';
import { scratch } from './harness.js';

const { at, put } = scratch();

function npy(descr: string, shape: string, body: number[], fortran = 'False') {
  const header = `{'descr': ${descr}, 'fortran_order': ${fortran}, 'shape': ${shape}, }\n`;
  return Buffer.concat([
    Buffer.from('\x93NUMPY\x01\0', 'latin1'),
    Buffer.from([header.length, 0]),
    Buffer.from(header),
    Buffer.from(body),
  ]);
}

test('.npy: byte order, Fortran order, scalars and text', () => {
  expect(decodeNpy(npy("'>i2'", '(2,)', [1, 0, 255, 254])).toArray()).toEqual([256, -2]);
  expect(decodeNpy(npy("'|u1'", '(2, 3)', [1, 4, 2, 5, 3, 6], 'True')).toArray()).toEqual([
    [1, 2, 3],
    [4, 5, 6],
  ]);
  expect(decodeNpy(npy("'<f2'", '()', [0, 0x3c])).toArray()).toBe(1);
  expect(decodeNpy(npy("'<U2'", '(1,)', [0xe9, 0, 0, 0, 0, 0, 0, 0])).toArray()).toEqual(['é']);
  expect(decodeNpy(npy("'|S2'", '(2,)', [97, 0, 98, 99])).toArray()).toEqual(['a', 'bc']);
});

test.each([
  [npy("'|O'", '(1,)', []), /pickled/],
  [npy("[('a', '<f4')]", '(1,)', []), /structured/],
  [npy("'<c8'", '(1,)', []), /"<c8"/],
  [npy("'<f4'", '(2,)', [0, 0]), /takes 8 bytes, not 2/],
  [npy("'<f4'", '(99999999, 99999999)', []), /limit/],
])('.npy: a file that cannot be read says why (%#)', (bytes, message) => {
  expect(() => decodeNpy(bytes)).toThrow(message);
});

test('IDX is big-endian, and may be gzipped', async () => {
  const bytes = Buffer.from([0, 0, 11, 2, 0, 0, 0, 1, 0, 0, 0, 2, 1, 0, 0, 7]);
  for (const path of [put('plain-idx2', bytes), put('packed.gz', gzipSync(bytes))])
    expect(await readContents(path, {})).toEqual(new Map([['', tensor([[256, 7]], 'int16')]]));
  await expect(readContents(put('short', bytes.subarray(0, -1)), {})).rejects.toThrow(/cut short/);
});

test.each(['npz', 'json', 'safetensors'])('.%s keeps names and values exactly', async (extension) => {
  const values = new Map<string, Tensor>([
    ['/layer/../Add "0"', tensor([[1.5, Number.NaN, -Infinity]])],
    ['__proto__', tensor([2n ** 62n + 1n])],
    ['größe', tensor(true)],
    ['empty', new Tensor('float16', [], [0, 3])],
  ]);
  await writeValues(at(`values.${extension}`), values);
  expect(await readContents(at(`values.${extension}`), {})).toEqual(values);
});

test('a type that NumPy lacks is widened', () => {
  expect(decodeNpy(encodeNpy(tensor([1.5, -2], 'bfloat16')))).toEqual(tensor([1.5, -2]));
  expect(decodeNpy(encodeNpy(tensor([-8, 7, 1], 'int4')))).toEqual(tensor([-8, 7, 1], 'int8'));
});

test('a damaged file is read, or refused with a code', async () => {
  const x = tensor([
    [1, 2],
    [3, 4],
  ]);
  const files = [encodeNpy(x), await encodeNpz(new Map([['x', x]])), Buffer.from('a;b\n"1,5";2\n3;4\n')];
  const damage = fc.asyncProperty(
    fc.constantFrom(...files),
    fc.nat(),
    fc.nat(255),
    fc.boolean(),
    async (file, place, byte, cut) => {
      const bytes = Buffer.from(cut ? file.subarray(0, place % file.length) : file);
      if (!cut) bytes[place % file.length] = byte;
      await readContents(put('damaged', bytes), {}).catch((error) => expect(error).toBeInstanceOf(OnnxgradError));
    },
  );
  await fc.assert(damage, { seed: 1, numRuns: 300 });
});

test.each([
  ['1.234,5', 'comma', 1234.5],
  ['1\u202f234,5', 'comma', 1234.5],
  ["1'234.5", 'point', 1234.5],
  [' −,5E-1 ', 'comma', -0.05],
  ['7%', 'point', 0.07],
  ['TRUE', 'point', 1],
  ['1,5', 'point', Number.NaN],
  ['0x10', 'point', Number.NaN],
  ['', 'point', Number.NaN],
  ['.', 'point', Number.NaN],
  ['1.2.2024', 'comma', Number.NaN],
] as const)('the cell %j with a decimal %s is %d', (cell, mark, value) => {
  expect(parseNumeral(cell, mark)).toBe(value);
});
