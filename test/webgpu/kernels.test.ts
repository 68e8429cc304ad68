/** Seeded random problems against the reference backend, with sizes on both sides of each choice of kernel. */
import { describe, expect, test } from 'vitest';
import { Random } from '../../src/ir/random.js';
import { numbersOf, tensorOf } from '../../src/ir/tensor-tools.js';
import { GraphBuilder } from '../../src/node.js';
import { instantiate, run, withGradients } from '../ops/harness.js';
import { floats } from '../ops/record.js';
import { expectAsReference, hasAdapter } from './harness.js';

/** Checks the outputs and all gradients. */
async function check(inputs, build) {
  const { model, feeds } = await withGradients(instantiate({ op: '', inputs, build }));
  await expectAsReference(model, feeds);
}

const pick = (random, choices) => choices[random.below(choices.length)];
const seeds = (count) => Array.from({ length: count }, (_, seed) => seed);
const small = (dims) => floats(dims, -0.5, 0.5);
const indicesBelow = (random, length, dims) =>
  tensorOf(
    'int64',
    seeds(dims.reduce((a, b) => a * b, 1)).map(() => random.below(2 * length) - length),
    dims,
  );

describe.skipIf(!hasAdapter)('webgpu kernels', () => {
  test.each([
    [
      [63, 17],
      [17, 65],
    ],
    [
      [129, 33],
      [33, 64],
    ],
    [
      [3, 1, 40, 20],
      [2, 20, 50],
    ],
    [
      [40, 1100],
      [1100, 30],
    ],
    [
      [1, 300],
      [300, 70],
    ],
    [
      [2, 9000],
      [9000, 3],
    ],
    [
      [5, 0],
      [0, 4],
    ],
  ])('multiplies %j by %j, with an epilogue', (left, right) =>
    check([small(left), small(right), small([right.at(-1)])], (b, x, w, bias) => b.tanh(b.add(b.matMul(x, w), bias))),
  );

  test.each(seeds(6))('convolves, seed %i', (seed) => {
    const random = new Random(seed);
    const axes = seeds(1 + (seed % 3));
    const [group, inputs, outputs] = pick(random, [
      [1, 20, 24],
      [2, 16, 18],
      [6, 1, 1],
      [1, 3, 33],
    ]);
    const each = (choices) => axes.map(() => pick(random, choices));
    const attributes = {
      group,
      strides: each([1, 2]),
      dilations: each([1, 2]),
      pads: [...each([0, 1]), ...each([0, 2])],
    };
    const space = each(
      [
        [40, 70],
        [9, 12],
        [5, 6],
      ][axes.length - 1],
    );
    const shapes = [[2, group * inputs, ...space], [group * outputs, inputs, ...each([1, 2, 3])], [group * outputs]];
    return check(shapes.map(small), (b, x, w, bias) => b.conv(x, w, bias, attributes));
  });

  test('cuts the long sum of a weight gradient', () =>
    check([small([4, 4, 16, 16]), small([24, 4, 3, 3])], (b, x, w) => b.conv(x, w, undefined, { pads: [1, 1, 1, 1] })));

  test.each(seeds(4))('pools, seed %i', (seed) => {
    const random = new Random(seed);
    const each = (choices) => [0, 1].map(() => pick(random, choices));
    const window = {
      kernelShape: each([2, 3, 7]),
      strides: each([1, 2, 3]),
      pads: [...each([0, 1]), 1, 0],
      ceilMode: seed > 1,
    };
    return check([floats([2, 3, 9, 11])], (b, x) => [
      b.maxPool(x, window),
      b.averagePool(x, { ...window, countIncludePad: seed % 2 === 0 }),
    ]);
  });

  test.each([
    [[7, 33], [1]],
    [[300, 5], [0]],
    [[3, 20000], [1]],
    [[5000, 40], [0]],
    [
      [9, 4, 130],
      [0, 2],
    ],
    [[4, 0], [1]],
  ])('reduces %j over %j', (dims, axes) =>
    check([small(dims)], (b, x) => [b.reduceMean(b.mul(x, x), axes), b.reduceMax(x, axes)]),
  );

  test.each([
    [[5, 10], 1],
    [[3, 1025], 1],
    [[70, 9], 0],
    [[2, 40000], 1],
  ])('normalizes %j along axis %i', (dims, axis) =>
    check([floats(dims), floats(dims.slice(1))], (b, x, scale) => [
      b.softmax(x, { axis }),
      b.layerNormalization(x, scale),
    ]),
  );

  test('finds the first and the last extreme, and takes NaN for one', () => {
    const random = new Random(1);
    const values = seeds(6 * 100).map((i) => (i % 250 === 249 ? NaN : random.below(9)));
    return check([tensorOf('float32', values, [6, 100])], (b, x) => [
      b.argMax(x, { axis: 1 }),
      b.argMin(x, { axis: 0, selectLastIndex: true }),
    ]);
  });

  test.each([0, 1])('gathers and scatters along axis %i, with repeated and negative indices', (axis) => {
    const random = new Random(axis);
    const inputs = [
      floats([70, 70]),
      indicesBelow(random, 70, [3, 50]),
      indicesBelow(random, 70, [60, 60]),
      floats([60, 60]),
    ];
    return check(inputs, (b, x, list, each, updates) => [
      b.gather(x, list, { axis }),
      b.gatherElements(x, each, { axis }),
      b.scatterElements(x, each, updates, { axis, reduction: 'add' }),
    ]);
  });

  test('scatters more updates than one launch takes, and the last one wins', () => {
    const indices = indicesBelow(new Random(1), 3, [70000]);
    const [x, updates] = [3, 70000].map((length) => tensorOf('int32', seeds(length), [length]));
    return check([x, indices, updates], (b, ...inputs) => b.scatterElements(...inputs));
  });
});

describe.skipIf(!hasAdapter)('webgpu elements', () => {
  const EDGES = [0, -0, 1, -1, 0.5, -2.5, 1e-20, 20, -90, 1e4, 3e38, Infinity, -Infinity, NaN];
  const pairs = (type, values) => [[values.length, 1], [values.length]].map((dims) => tensorOf(type, values, dims));

  test.each('exp log erf sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh sigmoid round sign'.split(' '))(
    '%s is within a few units in the last place, and right at the edges',
    async (name) => {
      const random = new Random(1);
      const values = [...EDGES, ...seeds(500).map(() => random.normal() * 2 ** (random.below(12) - 8))];
      const b = new GraphBuilder();
      const model = b.build({ y: b[name](b.input('x', 'float32', [values.length])) });
      const feeds = { x: tensorOf('float32', values, [values.length]) };
      const [got, want] = [
        await run(model, feeds, { backend: 'webgpu', fallback: false }),
        await run(model, feeds),
      ].map(({ y }) => numbersOf(y));
      // A GPU may flush denormals.
      const isClose = (x, y) => Object.is(x, y) || Math.abs(x - y) <= 1e-6 * Math.abs(y) + 2 ** -126;
      expect(values.filter((_, i) => !isClose(got[i], want[i]))).toEqual([]);
    },
  );

  test('NaN and infinities keep their meaning', () =>
    check(pairs('float32', EDGES), (b, x, y) => [
      b.isNaN(x),
      b.isInf(x),
      b.less(x, y),
      b.equal(x, y),
      b.max([x, y]),
      b.relu(x),
    ]));

  const LONGS = [
    0n,
    1n,
    -1n,
    7n,
    2n ** 31n,
    -(2n ** 31n) - 1n,
    2n ** 32n - 1n,
    2n ** 40n + 65537n,
    2n ** 63n - 1n,
    -(2n ** 63n),
  ];
  test.each(['int64', 'uint64', 'int32', 'int8', 'uint16'])('%s is exact', (type) =>
    check(pairs(type, LONGS), (b, x, y) => [
      ...[b.add(x, y), b.sub(x, y), b.mul(x, y), b.less(x, y), b.min([x, y]), b.bitwiseXor(x, y)],
      ...['float32', 'int64', 'uint8'].map((to) => b.cast(y, { to })),
    ]),
  );

  test('floats become integers as on the CPU', () =>
    check([tensorOf('float32', [...EDGES, 3e9, -5e12], [16])], (b, x) =>
      ['int64', 'uint64', 'int32', 'bool'].map((to) => b.cast(x, { to })),
    ));

  test.each(['float16', 'bfloat16'])('%s is computed in float32', (type) => {
    const random = new Random(1);
    const x = tensorOf(
      type,
      seeds(33 * 33).map(() => random.uniform() - 0.5),
      [33, 33],
    );
    return check([x], (b, x) => [b.softmax(b.matMul(x, x)), b.reduceSum(x, [0]), b.transpose(x)]);
  });
});
