import { describe, expect, it } from 'vitest';
import { defineKernel, reads, updates, writes } from '../../src/kernels/language/index.js';
import { seeded, TestSchedule, testDevices } from './harness.js';

const ONCE = { count: 1, cost: 1 };
const floats = { x: reads('float32'), y: writes('float32') };

const summarize = defineKernel(
  'summarize',
  '',
  { ...floats, n: 'index', stride: 'index' },
  (k, { x, y, n, stride }) => {
    const { lanes } = k.target;
    const [sum, most] = [k.local(k.zero('float32'), lanes), k.local(k.zero('float32').like(-Infinity), lanes)];
    k.forSpans(0, n, lanes, (i, span) => {
      const value = x.loadStrided(i.mul(stride), stride, span);
      sum.set(sum.value.add(k.masked(value, span, 0)));
      most.set(most.value.max(k.masked(value, span, -Infinity)));
    });
    y.store(0, k.sum(sum.value));
    y.store(1, k.max(most.value));
  },
);

const transpose = defineKernel('transposeSquare', '', floats, (k, { x, y }) => {
  const { lanes } = k.target;
  const rows = Array.from({ length: lanes }, (_, row) => x.load(row * lanes, k.target));
  for (const [row, value] of k.transpose(rows).entries()) y.store(row * lanes, value, k.target);
});

const increase = defineKernel(
  'increase',
  '',
  { x: updates('int32'), by: 'float32', most: 'int64' },
  (k, { x, by, most }) =>
    k.for(k.begin, k.end, (i) => {
      const value = x.load(i).add(by.mul(2).cast('int32'));
      k.failIf(value.cast('int64').greater(most));
      x.store(i, value);
    }),
);

const words = { a: reads('int32'), b: reads('int32'), sums: updates('int32') };
const dots = {
  dotPairs: defineKernel('dotPairs', '', words, (k, { a, b, sums }) =>
    sums.store(0, k.dotPairs(a.load(0, k.target), b.load(0, k.target), sums.load(0, k.target)), k.target),
  ),
  dotBytes: defineKernel('dotBytes', '', words, (k, { a, b, sums }) =>
    sums.store(0, k.dotBytes(a.load(0, k.target), b.load(0, k.target), sums.load(0, k.target)), k.target),
  ),
};
const BYTE_RANGES = { uint8: [0, 255], int8: [-128, 127], uint7: [0, 127] };

describe.each(await testDevices(3))('the kernel language on %s', (_, device) => {
  const { lanes, byteDot } = device.target;
  it.each([
    ['dotPairs', Int16Array, [-32767, 32767], [-32768, 32767]] as const,
    ...(byteDot ? [['dotBytes', Int8Array, BYTE_RANGES[byteDot], BYTE_RANGES.int8] as const] : []),
  ])('%s is exact, also at the ends of its ranges', (name, Narrow, ...ranges) => {
    const group = 4 / Narrow.BYTES_PER_ELEMENT;
    for (let seed = 0; seed < 40; seed++) {
      const random = seeded(seed);
      const s = new TestSchedule(device);
      const [left, right] = ranges.map(([least, most]) =>
        Array.from({ length: lanes * group }, () => random.pick([least, most, most, random.int(least, most)])),
      );
      const [a, b] = [left, right].map((values) => {
        const packed = new Int32Array(Narrow.from(values).buffer);
        return s.filled('int32', [lanes], (i) => packed[i]);
      });
      const sums = s.filled('int32', [lanes], (i) => i);
      s.launch(dots[name], { a, b, sums }, ONCE);
      s.run();
      const expected = Int32Array.from({ length: lanes }, (_, i) => i);
      for (const [i, value] of left.entries()) expected[Math.floor(i / group)] += value * right[i];
      expect(s.read(sums)).toEqual([...expected]);
    }
  });

  it('reduces strided vectors with any tail', () => {
    for (let n = 0; n < 35; n++) {
      const s = new TestSchedule(device);
      const [x, y] = [s.filled('float32', [3 * n], (i) => -1 - i), s.allocate('float32', [2])];
      s.launch(summarize, { x, y, n, stride: 3 }, ONCE);
      s.run();
      expect(s.read(y)).toEqual([0 - n - (3 * n * (n - 1)) / 2, n > 0 ? -1 : -Infinity]);
    }
  });

  it('transposes in registers', () => {
    const s = new TestSchedule(device);
    const { lanes } = device.target;
    const [x, y] = [s.filled('float32', [lanes, lanes], (i) => i), s.allocate('float32', [lanes, lanes])];
    s.launch(transpose, { x, y }, ONCE);
    s.run();
    expect(s.read(y)).toEqual(s.read({ ...x, strides: [1, lanes] }));
  });

  it('does each item once, in launches that overlap other programs', async () => {
    const runs = [0, 1, 2].map(() => {
      const s = new TestSchedule(device);
      const x = s.filled('int32', [5003], () => 0);
      for (let i = 0; i < 300; i++) s.launch(increase, { x, by: 0.5, most: 2n ** 40n }, { count: 5003, cost: 1 });
      return { s, x, program: s.prepare() };
    });
    for (let round = 0; round < 10; round++) {
      expect(await Promise.all(runs.map(({ program }) => program.runAsync()))).toEqual([-1, -1, -1]);
      await new Promise((resolve) => setTimeout(resolve, 10));
    }
    for (const { s, x } of runs) expect(new Set(s.read(x))).toEqual(new Set([3000]));
  });

  it('stops at the launch that fails, times each one, and refuses a disposed program', () => {
    const s = new TestSchedule(device);
    const x = s.filled('int32', [100], (i) => i);
    for (let i = 0; i < 4; i++) s.launch(increase, { x, by: 0.5, most: 101 }, { count: 100, cost: 1 });
    const program = s.prepare();
    const { failed, milliseconds } = program.profile();
    expect([failed, s.read(x)[0], [...milliseconds].map(Math.sign)]).toEqual([2, 3, [1, 1, 1, 0]]);
    program.dispose();
    expect(program.run).toThrow(expect.objectContaining({ code: 'DISPOSED' }));
  });

  it('leaves JavaScript its denormals', () => {
    const s = new TestSchedule(device);
    s.launch(increase, { x: s.filled('int32', [1], () => 0), by: 1, most: 9 }, ONCE);
    s.run();
    expect(Number.parseFloat('1e-310') * 1e300).toBeCloseTo(1e-10, 15);
  });

  it('gives aligned zeroed blocks, and a coded error when there are none', () => {
    for (const size of [100, 0, 70_000, 100]) {
      const block = device.allocate(size);
      expect([block.address % 64, device.bytes(block).some(Boolean)]).toEqual([0, false]);
      device.bytes(block).fill(1);
      device.free(block);
    }
    expect(() => device.allocate(2 ** 50)).toThrow(expect.objectContaining({ code: 'OUT_OF_MEMORY' }));
  });
});
