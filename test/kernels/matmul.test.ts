import { describe, expect, it } from 'vitest';
import type { DType } from '../../src/ir/dtype.js';
import { Scalar } from '../../src/ir/scalar.js';
import { matMul } from '../../src/kernels/matmul.js';
import type { View } from '../../src/kernels/schedule.js';
import { positions, randomView, reader, relativeError, seeded, TestSchedule, testDevices } from './harness.js';

function plainMatMul(s: TestSchedule, a: View, b: View, dims: readonly number[]): number[] {
  const [left, right] = [reader(s, a), reader(s, b)];
  return Array.from(positions(dims), (position) => {
    const [inA, inB] = [[...position], [...position]];
    let sum = 0;
    for (let k = 0; k < a.dims[a.dims.length - 1]; k++) {
      inA[dims.length - 1] = inB[dims.length - 2] = k;
      sum += left(inA) * right(inB);
    }
    return sum;
  });
}

const SIZES = [0, 1, 1, 2, 3, 5, 6, 7, 8, 9, 10, 13, 16, 17, 32, 37, 45];

describe.each(await testDevices())('matMul on %s', (_, device) => {
  it.each([
    ['float32', 200, 1e-6],
    ['float64', 30, 1e-14],
    ['int32', 30, 0],
  ] as [DType, number, number][])('equals its twin in %s for any strides and batches', (type, rounds, tolerance) => {
    for (let seed = 0; seed < rounds; seed++) {
      const [s, random] = [new TestSchedule(device), seeded(seed)];
      const [m, k, n] = [0, 1, 2].map(() => random.pick(SIZES));
      const batch = Array.from({ length: random.int(0, 2) }, () => random.int(1, 3));
      const some = () => batch.map((size) => random.pick([size, size, 1])).slice(random.pick([0, 0, 1]));
      const [a, b] = [randomView(s, random, [...some(), m, k], type), randomView(s, random, [...some(), k, n], type)];
      const [y] = matMul(s, a, b);
      s.run();
      expect(y.dims.slice(-2)).toEqual([m, n]);
      expect(relativeError(s.read(y), plainMatMul(s, a, b, y.dims)), `seed ${seed}`).toBeLessThanOrEqual(tolerance);
    }
  });

  it.each([
    [1, 800, 150],
    [14, 1000, 100],
    [3, 20, 900],
    [500, 390, 70],
    [100, 9, 100],
    [13, 131, 200],
    [7, 70, 144],
    [7, 400, 18],
    [1, 400, 290],
  ])('crosses cache blocks at %i x %i x %i', (m, k, n) => {
    const [s, random] = [new TestSchedule(device), seeded(m)];
    const [a, b] = [s.filled('float32', [m, k], random.next), s.filled('float32', [k, n], random.next)];
    const orders = [undefined, [1, 0]];
    const products = orders.flatMap((left) => orders.map((right) => matMul(s, s.dense(a, left), s.dense(b, right))[0]));
    s.run();
    const expected = plainMatMul(s, a, b, [m, n]);
    for (const y of products) expect(relativeError(s.read(y), expected)).toBeLessThan(3e-6);
  });

  it('applies an epilogue with broadcast operands and several results', () => {
    const [sum, bias, scale, residual] = [0, 1, 2, 3].map((position) => Scalar.input(position, 'float32'));
    const before = sum.mul(scale).add(bias).add(residual);
    const results = [before, before.unary('tanh'), before.greater(0)];
    for (let seed = 0; seed < 20; seed++) {
      const [s, random] = [new TestSchedule(device), seeded(seed)];
      const [m, k, n] = [random.int(1, 20), random.int(0, 20), random.int(2, 40)];
      const [a, b] = [randomView(s, random, [2, m, k]), randomView(s, random, [random.int(1, 2), k, n])];
      const operands = [
        s.filled('float32', [n], random.next),
        s.filled('float32', [m, 1], random.next),
        s.filled('float32', [2, m, n], random.next, [2, 1, 0]),
      ];
      const outputs = matMul(s, a, b, { operands, results });
      s.run();
      const sums = plainMatMul(s, a, b, [2, m, n]);
      const [biasAt, scaleAt, residualAt] = operands.map((operand) => reader(s, operand));
      const expected = Array.from(positions([2, m, n]), (at, i) => sums[i] * scaleAt(at) + biasAt(at) + residualAt(at));
      expect(relativeError(s.read(outputs[0]), expected)).toBeLessThan(1e-6);
      expect(relativeError(s.read(outputs[1]), expected.map(Math.tanh))).toBeLessThan(2e-6);
      expect(s.read(outputs[2])).toEqual(s.read(outputs[0]).map((value) => Number(value > 0)));
    }
  });

  it('asks for the same kernels at every size', () => {
    const keys = [1, 2, 7, 300].map((size) => {
      const s = new TestSchedule(device);
      matMul(s, s.allocate('float32', [size, 90]), s.allocate('float32', [90, 100]));
      return [...new Set(s.launches.map(({ kernel }) => kernel.key))].sort().join();
    });
    expect(new Set(keys).size).toBe(1);
  });
});
