import { describe, expect, test } from 'vitest';
import { minifloatEncoder, minifloatValues } from '../../src/ir/minifloat.js';
import { Tensor, tensor } from '../../src/node.js';

const failure = (code, message = /./) => expect.objectContaining({ code, message: expect.stringMatching(message) });

describe('Tensor', () => {
  test('wraps its own typed array, and converts a plain one', () => {
    const data = Float32Array.of(1, 2);
    expect(new Tensor('float32', data, [2, 1]).data).toBe(data);
    expect(new Tensor('int64', [1, 2]).data).toEqual(BigInt64Array.of(1n, 2n));
    expect(new Tensor('float16', [1, -2]).data).toEqual(Uint16Array.of(0x3c00, 0xc000));
  });

  test('takes its type and shape from nested arrays, and gives them back', () => {
    for (const [values, type, dims] of [
      [[[1.5], [2]], 'float32', [2, 1]],
      [[2n ** 62n + 1n], 'int64', [1]],
      [true, 'bool', []],
      [['a', ''], 'string', [2]],
      [[[], []], 'float32', [2, 0]],
    ]) {
      const made = tensor(values);
      expect([made.type, made.dims, made.toArray()]).toEqual([type, dims, values]);
    }
  });

  test('packs narrow types with the first element in the low bits', () => {
    const nibbles = tensor([1, -1, -8], 'int4');
    expect(nibbles.data).toEqual(Uint8Array.of(0xf1, 0x08));
    expect(nibbles.toArray()).toEqual([1, -1, -8]);
    expect(tensor([0, 1, 2, 3, 1], 'uint2').data).toEqual(Uint8Array.of(0b11100100, 1));
  });

  test.each([
    ['an unknown type', () => new Tensor('float', [1]), /"float32"/],
    ['the wrong array', () => new Tensor('float32', Float64Array.of(1)), /Float32Array/],
    ['the wrong length', () => new Tensor('float32', [1], [2]), /length 2, not 1/],
    ['a negative size', () => new Tensor('float32', [], [-1]), /whole numbers/],
    ['a number out of range', () => tensor([256], 'uint8'), /256, is no uint8/],
    ['a fraction as an integer', () => tensor([0.5], 'int32'), /0.5, is no int32/],
    ['ragged arrays', () => tensor([[1], [2, 3]]), /ragged/],
  ])('refuses %s', (_, make, message) => expect(make).toThrow(failure('INVALID_TENSOR', message)));

  test('refuses a size past the limit before it looks at the data', () => {
    expect(() => new Tensor('float32', [], [2 ** 20, 2 ** 20])).toThrow(failure('LIMIT_EXCEEDED'));
  });
});

describe.each([
  ['float16', 65504, 2 ** -24],
  ['bfloat16', (2 - 2 ** -7) * 2 ** 127, 2 ** -133],
  ['float8e4m3fn', 448, 2 ** -9],
  ['float8e4m3fnuz', 240, 2 ** -10],
  ['float8e5m2', 57344, 2 ** -16],
  ['float8e5m2fnuz', 57344, 2 ** -17],
  ['float4e2m1', 6, 0.5],
])('%s', (type, greatest, least) => {
  const [values, encode] = [minifloatValues(type), minifloatEncoder(type)];
  const last = values.indexOf(greatest);

  test('has its range', () => {
    expect(values[1]).toBe(least);
    expect(values.filter(Number.isFinite).reduce((a, b) => Math.max(a, b))).toBe(greatest);
  });

  test('encodes each finite value as its own pattern', () => {
    expect(values.findIndex((x, bits) => Number.isFinite(x) && encode(x) !== bits)).toBe(-1);
  });

  test('rounds to the nearest value, and ties to the even pattern', () => {
    const isWrong = (low, bits) => {
      const at = (fraction) => encode(low + fraction * (values[bits + 1] - low));
      return at(0.499) !== bits || at(0.501) !== bits + 1 || at(0.5) !== bits + (bits % 2);
    };
    expect(values.subarray(0, last).findIndex(isWrong)).toBe(-1);
  });
});

test('16-bit floats overflow to infinity, and 8-bit ones saturate unless told not to', () => {
  expect(tensor([65519, 65520, -1e9], 'float16').toArray()).toEqual([65504, Infinity, -Infinity]);
  expect(tensor([1e9], 'float8e4m3fn').toArray()).toEqual([448]);
  expect(minifloatEncoder('float8e4m3fn', { saturate: false })(1e9)).toBe(0x7f);
});
