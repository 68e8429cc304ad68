/** Each kernel for narrow weights against the expansion of its op, which `reference` runs in plain floats. */
import { describe, expect, test, vi } from 'vitest';
import { CpuSchedule } from '../../src/backends/cpu/schedule.js';
import { tensorOf } from '../../src/ir/tensor-tools.js';
import { differentiate, Executor, GraphBuilder } from '../../src/node.js';
import { MatMulNBitsOp } from '../../src/ops/quantize/mat-mul-n-bits.js';
import { product, relativeError, seeded, testDevices } from './harness.js';

const ROUNDS = Number(process.env.QUANTIZED_ROUNDS ?? 12);
const RANGES = { uint8: [0, 255], int8: [-128, 127] };
const filled = (type, dims, at) => tensorOf(type, Array.from({ length: product(dims) }, at), dims);

/** In every third problem all values are at the ends of their range, where a 16-bit sum would saturate. */
function bytesOf(random, type, dims, seed) {
  const [least, most] = RANGES[type];
  const favourite = random.pick([least, most]);
  const extreme = () => random.pick([least, most, favourite, favourite]);
  return filled(type, dims, seed % 3 === 0 ? extreme : () => random.int(least, most));
}

const floatsOf = (random, dims, type = 'float32') => filled(type, dims, () => 2 * random.next() - 1);
const byteType = (random) => random.pick(['uint8', 'int8']);

const devices = (await testDevices()).map(([target, { target: own }]) =>
  own.index === 'int32' ? ([target, { backend: 'wasm' }] as const) : ([target, { backend: 'native', target }] as const),
);

describe.each(devices)('on %s', (_, options) => {
  /** Gives both results for each set of feeds, and checks that the kernel in question did the work. */
  async function compare(model, kernel, feedSets, plainFeeds = (feeds) => feeds) {
    const fast = await Executor.create(model, { ...options, threads: 2, fallback: false });
    const plain = await Executor.create(model, { backend: 'reference', disable: ['recognize'] });
    const pairs = [];
    for (const feeds of feedSets) {
      const [got, want] = [await fast.run(feeds), await plain.run(plainFeeds(feeds))];
      for (const name of Object.keys(want)) {
        expect(got[name].dims).toEqual(want[name].dims);
        pairs.push([Array.from(got[name].data), Array.from(want[name].data)]);
      }
    }
    expect((await fast.profile(feedSets[0])).kernels.map((timing) => timing.kernel)).toContain(kernel);
    await fast.dispose();
    return pairs;
  }

  test('MatMulInteger is exact', async () => {
    for (let seed = 0; seed < ROUNDS; seed++) {
      const random = seeded(seed);
      const [xType, wType] = [byteType(random), byteType(random)];
      const [depth, columns] = [random.pick([1, 3, 4, 17, 64, 67, 300]), random.pick([1, 5, 16, 65, 130, 400])];
      const b = new GraphBuilder();
      const stored = bytesOf(random, wType, seed % 2 ? [columns, depth] : [depth, columns], seed);
      const w = seed % 2 ? b.transpose(b.constant(stored)) : b.constant(stored);
      const wZero = random.pick([undefined, bytesOf(random, wType, [], seed), bytesOf(random, wType, [columns], seed)]);
      const y = b.matMulInteger(b.input('x', xType, ['n', 'm', depth]), w, b.input('zero', xType, []), wZero);
      const feeds = [
        [1, random.int(1, 15)],
        [1, 1],
        [2, 0],
        [2, random.int(1, 9)],
      ].map((outer) => ({
        x: bytesOf(random, xType, [...outer, depth], seed),
        zero: bytesOf(random, xType, [], seed),
      }));
      for (const [got, want] of await compare(b.build({ y }), 'matMulInteger', feeds))
        expect(got, `seed ${seed}`).toEqual(want);
    }
  });

  test('ConvInteger is exact', async () => {
    for (let seed = 0; seed < ROUNDS; seed++) {
      const random = seeded(seed);
      const [xType, wType] = [byteType(random), byteType(random)];
      const isDepthwise = seed % 4 === 1;
      const group = isDepthwise ? random.pick([2, 16, 21]) : random.pick([1, 1, 2, 3]);
      const [inputs, outputs] = isDepthwise ? [1, 1] : [random.pick([1, 3, 4, 8, 19]), random.pick([2, 7, 16, 70])];
      const kernelShape = Array.from({ length: random.pick([1, 2, 2, 3]) }, () => random.int(1, 3));
      const each = (least, most) => kernelShape.map(() => random.int(least, most));
      const attributes = { group, strides: each(1, 2), dilations: each(1, 2), pads: [...each(0, 2), ...each(0, 1)] };
      const x = bytesOf(random, xType, [random.int(1, 2), group * inputs, ...each(5, 6)], seed);
      const b = new GraphBuilder();
      const w = bytesOf(random, wType, [group * outputs, inputs, ...kernelShape], seed);
      const zeros = [bytesOf(random, xType, [], seed), bytesOf(random, wType, random.pick([[], [w.dims[0]]]), seed)];
      const y = b.convInteger(b.input('x', xType, x.dims), w, ...zeros, attributes);
      const [[got, want]] = await compare(b.build({ y }), isDepthwise ? 'depthwiseInteger' : 'convInteger', [{ x }]);
      expect(got, `seed ${seed}`).toEqual(want);
    }
  });

  function blockModel(random, seed, accuracyLevel) {
    const bits = [4, 8, 2][seed % 3];
    const blockSize = random.pick([16, 32, 32, 128]);
    const [K, N] = [random.pick([blockSize, 3 * blockSize, 2 * blockSize - 5]), random.pick([1, 9, 32, 70])];
    const blocks = Math.ceil(K / blockSize);
    const zeroPoints = random.pick([
      undefined,
      bytesOf(random, 'uint8', [N * Math.ceil((blocks * bits) / 8)], 1),
      filled('float32', [N, blocks], () => random.next() * 2 ** bits),
    ]);
    const weights = bytesOf(random, 'uint8', [N, blocks, (blockSize * bits) / 8], seed >> 2);
    const b = new GraphBuilder();
    const inputs = [b.input('x', 'float32', ['rows', K]), weights, floatsOf(random, [N * blocks]), zeroPoints];
    const op = new MatMulNBitsOp({ K, N, bits, blockSize, accuracyLevel });
    const [y] = b.append(op, [...inputs, undefined, floatsOf(random, [N])]);
    return { model: b.build({ y }), K, N, blockSize };
  }

  test('MatMulNBits and its gradient read packed weights, for a few rows and for many', async () => {
    for (let seed = 0; seed < ROUNDS; seed++) {
      const random = seeded(seed);
      const { model, K, N } = blockModel(random, seed, 0);
      const feeds = [1, 0, random.int(2, 9), random.int(25, 40)].map((rows) => ({
        x: floatsOf(random, [rows, K]),
        'y.grad': floatsOf(random, [rows, N]),
      }));
      for (const [got, want] of await compare(differentiate(model, { of: ['y'], wrt: ['x'] }), 'decodedProduct', feeds))
        expect(relativeError(got, want), `seed ${seed}`).toBeLessThan(1e-5);
    }
  });

  test('MatMulNBits at accuracy level 4 rounds each block of its input to int8, but no gradient', async () => {
    for (let seed = 0; seed < ROUNDS; seed++) {
      const random = seeded(seed);
      const { model, K, N, blockSize } = blockModel(random, seed, 4);
      const feeds = [1, random.int(2, 7), random.int(8, 20)].map((rows) => ({
        x: floatsOf(random, [rows, K]),
        'y.grad': floatsOf(random, [rows, N]),
      }));
      feeds[1].x.data.fill(0, 0, K);
      const rounded = ({ x, ...rest }) => {
        const levels = x.data.map((value, i) => {
          const row = x.data.subarray(i - (i % K), i - (i % K) + K);
          const first = (i % K) - ((i % K) % blockSize);
          const greatest = Math.max(...row.subarray(first, first + blockSize).map(Math.abs));
          const exact = Math.fround(value * Math.fround(127 / greatest));
          const nearest = Math.abs(exact % 1) === 0.5 ? 2 * Math.round(exact / 2) : Math.round(exact);
          return greatest && (nearest * greatest) / 127;
        });
        return { ...rest, x: tensorOf('float32', levels, x.dims) };
      };
      const both = differentiate(model, { of: ['y'], wrt: ['x'] });
      for (const [got, want] of await compare(both, 'roundedProduct', feeds, rounded))
        expect(relativeError(got, want), `seed ${seed}`).toBeLessThan(1e-5);
    }
  });

  test('a NaN in the input of a rounded product reaches its row, and no other', async () => {
    const { model, K, N } = blockModel(seeded(1), 0, 4);
    const x = filled('float32', [2, K], (_, i) => (i === 3 ? Number.NaN : 1));
    const { y } = await (await Executor.create(model, options)).run({ x });
    expect(Array.from(y.data, Number.isNaN)).toEqual([...Array(N).fill(true), ...Array(N).fill(false)]);
  });

  test('16-bit floats and dequantized bytes are read as they are', async () => {
    for (let seed = 0; seed < ROUNDS; seed++) {
      const random = seeded(seed);
      const type = ['float16', 'bfloat16', 'int8', 'uint8'][seed % 4];
      const [depth, columns] = [random.int(65, 99), random.int(65, 99)];
      const isFlipped = random.next() < 0.5;
      const dims = isFlipped ? [columns, depth] : [depth, columns];
      const b = new GraphBuilder();
      const axis = random.int(0, 1);
      const each = random.pick([[], [dims[axis]]]);
      const matrix = RANGES[type]
        ? b.dequantizeLinear(bytesOf(random, type, dims, 1), floatsOf(random, each), bytesOf(random, type, each, 1), {
            axis,
          })
        : b.cast(
            filled(type, dims, () => (random.next() - 0.5) * 10 ** -random.int(0, 6)),
            { to: 'float32' },
          );
      const y = b.relu(b.matMul(b.input('x', 'float32', ['rows', depth]), isFlipped ? b.transpose(matrix) : matrix));
      const feeds = [30, 1, 5].map((rows) => ({ x: floatsOf(random, [rows, depth]) }));
      for (const [got, want] of await compare(b.build({ y }), 'decodeWeights', feeds))
        expect(relativeError(got, want), `seed ${seed}`).toBeLessThan(1e-5);
    }
  });

  test('blocks that DequantizeLinear would widen stay packed', async () => {
    const ranges = { ...RANGES, int4: [-8, 7], uint4: [0, 15], int2: [-2, 1], uint2: [0, 3] };
    for (let seed = 0; seed < ROUNDS; seed++) {
      const random = seeded(seed);
      const [type, [least, most]] = Object.entries(ranges)[seed % 6];
      const [depth, columns, blockSize] = [random.int(33, 99), random.int(2, 40), random.pick([16, 32])];
      const axis = random.int(0, 1);
      const dims = axis === 0 ? [depth, columns] : [columns, depth];
      const blocks = dims.with(axis, Math.ceil(depth / blockSize));
      const levels = (shape) => filled(type, shape, () => random.int(least, most));
      const b = new GraphBuilder();
      const zeros = random.next() < 0.5 ? levels(blocks) : undefined;
      const matrix = b.dequantizeLinear(levels(dims), floatsOf(random, blocks), zeros, { axis, blockSize });
      const y = b.matMul(b.input('x', 'float32', ['rows', depth]), axis === 0 ? matrix : b.transpose(matrix));
      const feeds = [30, 1].map((rows) => ({ x: floatsOf(random, [rows, depth]) }));
      for (const [got, want] of await compare(b.build({ y }), 'decodeWeights', feeds))
        expect(relativeError(got, want), `seed ${seed}`).toBeLessThan(1e-5);
    }
  });

  test.each(['float16', 'bfloat16'])('large filters of %s are packed in 16 bits, and come back whole', async (type) => {
    const random = seeded(type.length);
    const dims = [random.int(170, 200), random.int(175, 190), 3, 3];
    const b = new GraphBuilder();
    const stored = b.constant(floatsOf(random, dims, type));
    const input = b.input('x', 'float32', [1, dims[1], 'height', 'width']);
    const weights = b.cast(stored, { to: 'float32' });
    const model = b.build({ y: b.relu(b.conv(input, weights, floatsOf(random, [dims[0]]), { pads: [1, 1, 1, 1] })) });
    const narrow = await Executor.create(model, { ...options, threads: 2 });
    const wide = await Executor.create(model, { ...options, disable: ['narrow-weights', 'winograd'] });
    const launch = vi.spyOn(CpuSchedule.prototype, 'launch');
    const feeds = [1, 3, 9].map((side) => ({ x: floatsOf(random, [1, dims[1], side, side]) }));
    const results = [];
    for (const fed of feeds) results.push((await narrow.run(fed)).y.data);
    const packed = launch.mock.calls.flatMap(([, args]) => args.packed?.dtype ?? []);
    launch.mockRestore();
    expect(new Set(packed)).toEqual(new Set(['uint16']));
    for (const [at, fed] of feeds.entries())
      expect(relativeError([...results[at]], (await wide.run(fed)).y.data)).toBeLessThan(1e-5);
    const back = await narrow.run(feeds[0], { outputs: [stored.name] });
    expect(back[stored.name].data.every((bits, i) => bits === stored.constant.data[i])).toBe(true);
  });

  test('layers between QuantizeLinear and DequantizeLinear multiply bytes', async () => {
    for (let seed = 0; seed < ROUNDS / 4; seed++) {
      const random = seeded(seed);
      const b = new GraphBuilder();
      // Scales that are powers of two leave nothing to round, so the floats' result is exact too.
      const rounded = (x, scale) => {
        const zero = b.constant((bytesOf(random, 'uint8', [], 1).data[0] % 64) + 96, 'uint8');
        return b.dequantizeLinear(b.quantizeLinear(x, scale, zero), scale, zero);
      };
      const weights = (dims, axis) => {
        const scales = filled('float32', [dims[axis]], () => 2 ** -random.int(7, 9));
        return b.dequantizeLinear(bytesOf(random, 'int8', dims, 1), scales, undefined, { axis });
      };
      const channels = random.int(2, 9);
      const x = rounded(b.input('x', 'float32', ['n', channels, 6, 6]), 1 / 64);
      const bias = filled('float32', [channels], () => random.int(-4, 4) / 8);
      const conv = b.conv(x, weights([channels, channels, 3, 3], 0), bias, { pads: [1, 1, 1, 1] });
      const pooled = b.maxPool(rounded(b.add(rounded(conv, 1 / 16), x), 1 / 16), {
        kernelShape: [2, 2],
        strides: [2, 2],
      });
      const y = b.gemm(rounded(b.flatten(pooled), 1 / 16), weights([5, 9 * channels], 0), { transB: true });
      const feeds = [{ x: floatsOf(random, [2, channels, 6, 6]) }];
      for (const kernel of ['convInteger', 'matMulInteger'])
        for (const [got, want] of await compare(b.build({ y }), kernel, feeds)) expect(got).toEqual(want);
    }
  });

  test('packed weights come back whole for a plan that needs them as they were', async () => {
    const random = seeded(0);
    const [K, N] = [512, 260];
    const codes = bytesOf(random, 'uint8', [N, K / 32, 16], 1);
    const levels = bytesOf(random, 'int8', [K - 1, N], 1);
    const halves = floatsOf(random, [K, N], 'float16');
    const b = new GraphBuilder();
    const stored = { codes: b.constant(codes), levels: b.constant(levels), halves: b.constant(halves) };
    const x = b.input('x', 'float32', [1, K]);
    const op = new MatMulNBitsOp({ K, N, blockSize: 32, accuracyLevel: 4 });
    const outputs = {
      blocks: b.append(op, [x, stored.codes, floatsOf(random, [N, K / 32])])[0],
      integers: b.matMulInteger(b.cast(b.slice(x, [1], [K], [1]), { to: 'uint8' }), stored.levels),
      floats: b.matMul(x, b.cast(stored.halves, { to: 'float32' })),
    };
    const executor = await Executor.create(b.build(outputs), options);
    const feeds = { x: filled('float32', [1, K], () => 1) };
    await executor.run(feeds);
    const back = await executor.run(feeds, { outputs: Object.values(stored).map(({ name }) => name) });
    expect(Object.values(back).map(({ data }) => data)).toEqual([codes.data, levels.data, halves.data]);
  });
});

test.each([
  ['bytes', [[3, 2, 15], [6], undefined]],
  ['scales', [[3, 2, 16], [5], undefined]],
  ['bytes of zero points', [[3, 2, 16], [6], [6]]],
])('MatMulNBits refuses %s that do not fit its blocks, also when they are fed', async (what, shapes) => {
  const b = new GraphBuilder();
  const types = ['uint8', 'float32', 'uint8'];
  const fed = shapes.map(
    (dims, i) =>
      dims &&
      b.input(
        `w${i}`,
        types[i],
        dims.map((_, axis) => `w${i}_${axis}`),
      ),
  );
  const [y] = b.append(new MatMulNBitsOp({ K: 64, N: 3, blockSize: 32 }), [b.input('x', 'float32', [1, 64]), ...fed]);
  const feeds = Object.fromEntries(
    shapes.flatMap((dims, i) => (dims ? [[`w${i}`, filled(types[i], dims, () => 1)]] : [])),
  );
  const run = (await Executor.create(b.build({ y }))).run({ ...feeds, x: filled('float32', [1, 64], () => 1) });
  await expect(run).rejects.toMatchObject({ code: 'SHAPE_MISMATCH', message: expect.stringContaining(`${what}, not`) });
});
