import { describe, expect, it } from 'vitest';
import type { Device } from '../../src/backends/cpu/device.js';
import type { DType } from '../../src/ir/dtype.js';
import { Scalar } from '../../src/ir/scalar.js';
import { type ConvGeometry, conv, convTranspose, convWeightGradient } from '../../src/kernels/conv/index.js';
import { positions, product, randomView, reader, relativeError, seeded, TestSchedule, testDevices } from './harness.js';

interface Problem extends ConvGeometry {
  batch: number;
  /** Channels in a group. */
  inputs: number;
  outputs: number;
  space: number[];
}

type Random = ReturnType<typeof seeded>;

/** All three convolutions sum the same products of x, w and y. Each leaves one of them out. */
function plainConvolutions(problem: Problem, outputSpace: number[], x: number[], w: number[], dy: number[]) {
  const { batch, group, inputs, outputs, space, kernel, strides, dilations, padsBegin } = problem;
  const [y, dx, dw] = [dy, x, w].map(({ length }) => new Float64Array(length));
  const [pixels, outputPixels, taps] = [space, outputSpace, kernel].map(product);
  let visit = 0;
  for (const position of positions([...outputSpace, ...kernel])) {
    const [output, tap] = [Math.floor(visit / taps), visit++ % taps];
    const at = space.map((_, a) => position[a] * strides[a] + position[space.length + a] * dilations[a] - padsBegin[a]);
    if (at.some((index, axis) => index < 0 || index >= space[axis])) continue;
    const pixel = at.reduce((flat, index, axis) => flat * space[axis] + index);
    for (let filter = 0; filter < batch * group * outputs; filter++) {
      for (let c = 0; c < inputs; c++) {
        const inX = (Math.floor(filter / outputs) * inputs + c) * pixels + pixel;
        const inW = ((filter % (group * outputs)) * inputs + c) * taps + tap;
        const inY = filter * outputPixels + output;
        y[inY] += x[inX] * w[inW];
        dx[inX] += dy[inY] * w[inW];
        dw[inW] += dy[inY] * x[inX];
      }
    }
  }
  return { y, dx, dw };
}

function check(device: Device, random: Random, problem: Problem, type: DType, tolerance: number, fused = false) {
  const { batch, group, inputs, outputs, space, kernel, strides, dilations, padsBegin, padsEnd } = problem;
  const s = new TestSchedule(device);
  const outputSpace = space.map(
    (size, a) => Math.floor((size + padsBegin[a] + padsEnd[a] - (kernel[a] - 1) * dilations[a] - 1) / strides[a]) + 1,
  );
  const x = randomView(s, random, [batch, group * inputs, ...space], type);
  const w = randomView(s, random, [group * outputs, inputs, ...kernel], type);
  const dy = randomView(s, random, [batch, group * outputs, ...outputSpace], type);
  const [sum, bias, residual] = [0, 1, 2].map((position) => Scalar.input(position, type));
  const [forward, backward] = [dy, x].map(({ dims }) => {
    if (!fused) return undefined;
    const operands = [[dims[1], ...space.map(() => 1)], dims].map((shape) => s.filled(type, shape, random.next));
    return { operands, results: [sum.add(bias).max(0).add(residual)] };
  });
  const got = {
    y: conv(s, x, w, problem, dy.dims, forward)[0],
    dx: convTranspose(s, dy, w, problem, x.dims, backward)[0],
    dw: convWeightGradient(s, x, dy, problem),
  };
  s.run();
  const expected = plainConvolutions(problem, outputSpace, s.read(x), s.read(w), s.read(dy));
  for (const [name, epilogue] of [
    ['y', forward],
    ['dx', backward],
    ['dw', undefined],
  ] as const) {
    const [biasAt, residualAt] = epilogue?.operands.map((operand) => reader(s, operand)) ?? [];
    const sums = expected[name];
    const finished = epilogue
      ? Array.from(positions(got[name].dims), (at, i) => Math.max(sums[i] + biasAt(at), 0) + residualAt(at))
      : sums;
    expect(relativeError(s.read(got[name]), finished), `${name} of ${JSON.stringify(problem)}`).toBeLessThan(tolerance);
  }
  expect([got.y.dims, got.dx.dims, got.dw.dims]).toEqual([dy.dims, x.dims, w.dims]);
}

function randomProblem(random: Random, rank: number): Problem {
  const each = (choices: number[]) => Array.from({ length: rank }, () => random.pick(choices));
  const [kernel, dilations] = [each([1, 2, 3, 3, 4]), each([1, 1, 1, 2, 3])];
  const [padsBegin, padsEnd] = [each([0, 0, 1, 2, 4, -1]), each([0, 0, 1, 3])];
  const least = kernel.map((taps, a) => Math.max(1, (taps - 1) * dilations[a] + 1 - padsBegin[a] - padsEnd[a]));
  const channels = () => random.pick(rank === 3 ? [1, 2, 5] : [1, 2, 3, 8, 9, 17]);
  const grouping =
    random.next() < 0.3
      ? { group: random.pick([1, 3, 8, 33, 70]), inputs: 1, outputs: 1 }
      : { group: random.pick([1, 1, 2, 3]), inputs: channels(), outputs: channels() };
  const space = least.map((size) => size + random.int(0, Math.floor(20 / rank ** 2)));
  const strides = each([1, 1, 2, 3]);
  return { ...grouping, batch: random.pick([0, 1, 1, 2, 2, 3]), space, kernel, strides, dilations, padsBegin, padsEnd };
}

const square = (
  batch: number,
  inputs: number,
  outputs: number,
  space: number[],
  taps: number,
  pad: number,
): Problem => ({
  ...{ batch, inputs, outputs, space, group: 1, kernel: [taps, taps], strides: [1, 1], dilations: [1, 1] },
  ...{ padsBegin: [pad, pad], padsEnd: [pad, pad] },
});

describe.each(await testDevices())('convolutions on %s', (_, device) => {
  it.each([
    [1, 'float32', 60, 3e-6, false],
    [2, 'float32', 80, 3e-6, false],
    [3, 'float32', 15, 3e-6, false],
    [2, 'float32', 30, 3e-6, true],
    [2, 'float64', 15, 1e-14, false],
  ] as const)('equal their twins with %i axes of %s', (rank, type, rounds, tolerance, fused) => {
    const random = seeded(rank + rounds);
    for (let round = 0; round < rounds; round++)
      check(device, random, randomProblem(random, rank), type, tolerance, fused);
  });

  it.each([
    ['one channel and many pixels', square(5, 1, 32, [28, 28], 3, 1)],
    ['a pointwise kernel', square(2, 100, 90, [9, 7], 1, 0)],
    ['a depth of several passes', square(1, 40, 20, [6, 6], 5, 2)],
    ['depthwise slices', { ...square(3, 1, 1, [30, 30], 3, 1), group: 20 }],
  ])('equal their twins with %s', (_, problem) => check(device, seeded(1), problem, 'float32', 3e-6));

  it("equal their twins at the sizes that take Winograd's way", () => {
    const random = seeded(7);
    for (let round = 0; round < 8; round++) {
      const [space, padsBegin, padsEnd] = [
        [6, 22],
        [0, 3],
        [0, 2],
      ].map(([least, most]) => [0, 1].map(() => random.int(least, most)));
      const problem = {
        ...square(random.int(0, 2), random.int(24, 41), random.int(24, 41), space, 3, 0),
        padsBegin,
        padsEnd,
      };
      check(device, random, problem, 'float32', 5e-6, round % 2 === 1);
    }
  });

  it('ask for the same kernels at every batch size', () => {
    const kinds = [square(1, 3, 8, [9, 9], 3, 1), square(1, 32, 32, [14, 14], 3, 1), square(1, 96, 96, [2, 2], 1, 0)];
    for (const problem of [...kinds, { ...square(1, 1, 1, [9, 9], 3, 1), group: 8 }]) {
      const { group, inputs, outputs, space, kernel } = problem;
      const keys = [1, 2, 100].map((batch) => {
        const s = new TestSchedule(device);
        const [x, dy] = [inputs, outputs].map((size) => s.allocate('float32', [batch, group * size, ...space]));
        const w = s.allocate('float32', [group * outputs, inputs, ...kernel]);
        conv(s, x, w, problem, dy.dims);
        convTranspose(s, dy, w, problem, x.dims);
        convWeightGradient(s, x, dy, problem);
        return [...new Set(s.launches.map(({ kernel }) => kernel.key))].sort().join();
      });
      expect(new Set(keys).size).toBe(1);
    }
  });

  it.each([
    ['many channels', square(1, 256, 40, [14, 14], 3, 1)],
    ['chunks of the batch', square(41, 24, 24, [14, 15], 3, 1)],
    ['bands of an image', square(1, 24, 24, [110, 99], 3, 1)],
  ])("equal their twins on Winograd's way with %s", (_, problem) => check(device, seeded(1), problem, 'float32', 1e-5));
});
