/** What records cannot say of the indexing, quantized, signal, random, text and tree ops: refusals, kinks and statistics. */
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { differentiate, GraphBuilder, tensor } from '../../src/node.js';
import { complexZeros, fourierTransform } from '../../src/ops/signal/fft.js';
import { fullMatcher } from '../../src/ops/text/pattern.js';
import { appendByName } from './by-name.js';
import { expectClose, instantiate, run } from './harness.js';

async function compute(inputs, build) {
  const { model, feeds } = instantiate({ inputs, build });
  return (await run(model, feeds)).y0;
}

/** The gradient of the sum of the result. */
async function slopeAt(x, build) {
  const { model, feeds } = instantiate({
    inputs: [x],
    build: (b, input) => b.reduceSum(build(b, input), { keepdims: false }),
  });
  return (await run(differentiate(model, { of: ['y0'], wrt: ['x0'] }), feeds))['x0.grad'];
}

const grid = tensor([
  [1, 2, 3],
  [4, 5, 6],
]);
const int64 = (values) => tensor(values, 'int64');
const loop = {
  nodesTreeids: [0],
  nodesNodeids: [0],
  nodesFeatureids: [0],
  nodesValues: [0],
  nodesModes: ['BRANCH_LT'],
  nodesTruenodeids: [0],
  nodesFalsenodeids: [0],
  targetTreeids: [],
  targetNodeids: [],
  targetIds: [],
};

test.each([
  [
    'an index that only fits the flattened data',
    'INDEX_OUT_OF_RANGE',
    [grid, int64([[0, 3]])],
    (b, x, i) => b.gatherND(x, i),
  ],
  ['the same when scattering', 'INDEX_OUT_OF_RANGE', [grid, int64([[1, -4]])], (b, x, i) => b.scatterND(x, i, [0])],
  ['a sequence that is too long', 'INDEX_OUT_OF_RANGE', [grid, int64([1, 3, 1])], (b, x, n) => b.reverseSequence(x, n)],
  ['a negative length', 'INDEX_OUT_OF_RANGE', [grid, int64([1, -1, 1])], (b, x, n) => b.reverseSequence(x, n)],
  [
    'a condition past the end',
    'INDEX_OUT_OF_RANGE',
    [grid, tensor([false, false, true])],
    (b, x, c) => b.compress(x, c, { axis: 0 }),
  ],
  ['more than there is', 'SHAPE_MISMATCH', [grid, int64([4])], (b, x, k) => b.topK(x, k)],
  ['negative repeats', 'SHAPE_MISMATCH', [grid, int64([1, -1])], (b, x, repeats) => b.tile(x, repeats)],
  ['huge repeats', 'LIMIT_EXCEEDED', [grid, int64([2 ** 30, 2 ** 20])], (b, x, repeats) => b.tile(x, repeats)],
  ['a huge depth', 'LIMIT_EXCEEDED', [int64([1]), int64(2 ** 40)], (b, i, depth) => b.oneHot(i, depth, [0, 1])],
  ['a subscript from nowhere', 'INVALID_ATTRIBUTE', [grid], (b, x) => b.einsum([x], { equation: 'ij->k' })],
  ['unequal sizes under one subscript', 'SHAPE_MISMATCH', [grid], (b, x) => b.einsum([x, x], { equation: 'ij,ji' })],
  ['too few scales', 'SHAPE_MISMATCH', [grid], (b, x) => b.quantizeLinear(x, [1, 2])],
  ['a huge transform', 'LIMIT_EXCEEDED', [tensor([[[1]]])], (b, x) => b.dft(x, 2 ** 30)],
  ['a step of zero', 'SHAPE_MISMATCH', [tensor([[[1], [2]]])], (b, x) => b.stft(x, 0, undefined, 2)],
  ['a huge window', 'LIMIT_EXCEEDED', [int64(2 ** 40)], (b, n) => b.hannWindow(n)],
  [
    'a tree with a cycle',
    'INVALID_ATTRIBUTE',
    [grid],
    (b, x) => appendByName(b, 'ai.onnx.ml.TreeEnsembleRegressor', [x], loop),
  ],
])('refuses %s', async (_, code, inputs, build) => {
  await expect(compute(inputs, build)).rejects.toMatchObject({ code });
});

describe('gradients', () => {
  test('of a singular matrix are its cofactors', async () => {
    expectClose(
      await slopeAt(
        tensor([
          [1, 2],
          [2, 4],
        ]),
        (b, x) => b.det(x),
      ),
      tensor([
        [4, -2],
        [-2, 1],
      ]),
    );
    expectClose(
      await slopeAt(
        tensor([
          [0, 0],
          [0, 0],
        ]),
        (b, x) => b.det(x),
      ),
      tensor([
        [0, 0],
        [0, 0],
      ]),
    );
  });

  test('of running products pass through zeros', async () => {
    expectClose(await slopeAt(tensor([2, 0, 3, 0, 5]), (b, x) => b.cumProd(x, 0)), tensor([1, 8, 0, 0, 0]));
  });

  test('pass straight through a quantizer, except where it saturates', async () => {
    const roundTrip = (b, x) => b.dequantizeLinear(b.quantizeLinear(x, 0.5), 0.5);
    expectClose(await slopeAt(tensor([-3, 0.3, 100, 200]), roundTrip), tensor([0, 1, 1, 0]));
  });

  test('reach the activations through frozen integer weights', async () => {
    const weights = tensor(
      [
        [1, 2],
        [3, -4],
        [0, 5],
      ],
      'int8',
    );
    const dynamic = (b, x) => appendByName(b, 'com.microsoft.DynamicQuantizeMatMul', [x, weights, 0.5])[0];
    const fixed = (b, x) =>
      b.dequantizeLinear(b.qLinearMatMul(b.quantizeLinear(x, 0.1), 0.1, 0, weights, 0.5, 0, 0.25, 0), 0.25);
    for (const build of [dynamic, fixed])
      expectClose(await slopeAt(tensor([[1, 2, 3]]), build), tensor([[1.5, -0.5, 2.5]]));
  });
});

test.each([1, 2, 3, 8, 12, 17, 64, 100])('the FFT of length %i is the plain sum', (n) => {
  const row = complexZeros(n);
  for (let t = 0; t < n; t++) [row.real[t], row.imaginary[t]] = [Math.sin(t * t + 1), Math.cos(3 * t)];
  const [real, imaginary] = [[...row.real], [...row.imaginary]];
  fourierTransform(n)(row);
  for (let k = 0; k < n; k++) {
    const sum = (term) => real.reduce((total, _, t) => total + term(t, (2 * Math.PI * k * t) / n), 0);
    expect(row.real[k]).toBeCloseTo(
      sum((t, angle) => real[t] * Math.cos(angle) + imaginary[t] * Math.sin(angle)),
      9,
    );
    expect(row.imaginary[k]).toBeCloseTo(
      sum((t, angle) => imaginary[t] * Math.cos(angle) - real[t] * Math.sin(angle)),
      9,
    );
  }
});

describe('draws', () => {
  const COUNT = 10_000;
  const meanOf = async (draw, measure) => {
    const b = new GraphBuilder();
    const { y } = await run(b.build({ y: draw(b) }), {});
    return Array.from(y.data, measure).reduce((sum, x) => sum + x) / y.size;
  };

  test('of the normal distribution have its mean, variance and tails', async () => {
    const draw = (b) => b.randomNormal({ shape: [COUNT], mean: 3, scale: 0.5 });
    expect(await meanOf(draw, (x) => x)).toBeCloseTo(3, 1);
    expect(await meanOf(draw, (x) => ((x - 3) / 0.5) ** 2)).toBeCloseTo(1, 1);
    expect(await meanOf(draw, (x) => 10 * Number(x > 3.5))).toBeCloseTo(1.587, 0);
  });

  test('of classes and of coins follow their chances', async () => {
    const classes = (b) => b.multinomial([[1, 2, 7].map(Math.log)], { sampleSize: COUNT });
    for (const [index, chance] of [0.1, 0.2, 0.7].entries())
      expect(await meanOf(classes, (x) => Number(x === index))).toBeCloseTo(chance, 1);
    expect(
      await meanOf(
        (b) => b.bernoulli(Array(COUNT).fill(0.3)),
        (x) => x,
      ),
    ).toBeCloseTo(0.3, 1);
  });
});

describe('patterns', () => {
  test("agree with JavaScript's where the syntax is shared", () => {
    const { pattern } = fc.letrec((tie) => ({
      pattern: fc.oneof(
        { maxDepth: 3 },
        fc.constantFrom('a', 'b', '.', '[^a]', '[a-b]', '\\w', '^', '$', '\\b', ''),
        fc.tuple(tie('pattern'), fc.constantFrom('', '|'), tie('pattern')).map((parts) => parts.join('')),
        fc
          .tuple(tie('pattern'), fc.constantFrom('*', '+?', '?', '{2}', '{1,2}', '{2,}'))
          .map(([inner, count]) => `(${inner})${count}`),
      ),
    }));
    const text = fc.string({ unit: fc.constantFrom('a', 'b', ' ', '😀'), maxLength: 4 });
    const agrees = (source, sample) => fullMatcher(source)(sample) === new RegExp(`^(?:${source})$`, 'u').test(sample);
    fc.assert(fc.property(pattern, text, agrees), { seed: 1, numRuns: 2000 });
  });

  test.each([
    ['(?i)é(?-i:b)', 'Éb', 'ÉB'],
    ['(?s).\\z', '\n', 'ab'],
    ['[[:upper:]\\-]+\\.', 'A-B.', 'a-b.'],
    ['\\p{Greek}\\pL\\x{41}\\101', 'αbAA', 'abAA'],
    ['(?P<name>\\Qa.*\\E)[]x]{', 'a.*]{', 'abb]{'],
    ['(a*)*b', 'aab', 'a'.repeat(5000)],
  ])("know RE2's %s", (source, matching, other) => {
    expect([matching, other].map(fullMatcher(source))).toEqual([true, false]);
  });

  test.each(['(a', 'a)', '[a', '*a', 'a**', 'a{1001}', '(?=a)', '(a)\\1', 'a\\'])('refuse %s', (source) => {
    expect(() => fullMatcher(source)).toThrow(expect.objectContaining({ code: 'INVALID_ATTRIBUTE' }));
  });

  test.each(['((a{1000}){1000}){1000}', '('.repeat(9999)])('refuse one that is too large', (source) => {
    expect(() => fullMatcher(source)).toThrow(expect.objectContaining({ code: 'LIMIT_EXCEEDED' }));
  });
});

test.each([
  ['ends', [[0], [[1]]]],
  ['steps', [[0], [1], [0], [[1]]]],
  ['starts', [[[0]], [1], [0]]],
])('a slice whose %s are a matrix is refused', async (_bound, bounds) => {
  const b = new GraphBuilder();
  const slicing = async () =>
    run(b.build({ y: b.slice(b.input('x', 'float32', [3]), ...bounds) }), { x: tensor([1, 2, 3]) });
  await expect(slicing()).rejects.toMatchObject({
    code: 'SHAPE_MISMATCH',
    message: expect.stringMatching(/vectors of one length/),
  });
});

test('a DFT of a long odd length equals its defining sums', async () => {
  const [signal, length] = [[0.5, -2, 1.25, 3], 1031];
  const b = new GraphBuilder();
  const model = b.build({ y: b.dft(b.input('x', 'float64', [1, 4, 1]), length, 1) });
  const { y } = await run(model, { x: tensor([signal.map((sample) => [sample])], 'float64') });
  const bin = (k, wave) => signal.reduce((sum, sample, n) => sum + sample * wave((-2 * Math.PI * k * n) / length), 0);
  expectClose(y, tensor([Array.from({ length }, (_, k) => [bin(k, Math.cos), bin(k, Math.sin)])], 'float64'));
});
