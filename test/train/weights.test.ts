/** Which constants of a file are weights. The files are written by hand, so that no metadata says it. */
import { describe, expect, test } from 'vitest';
import { range } from '../../src/ir/shape.js';
import { tensorOf } from '../../src/ir/tensor-tools.js';
import { addLora, loadModel, meanSquaredError, sgd, tensor } from '../../src/node.js';
import { judgeConstants } from '../../src/ops/core/weights.js';
import { file, graph, node, port, stored } from '../onnx/files.js';
import { BACKENDS, expectClose, noise, trainerOf } from './models.js';

const open = (name, dtype = 'float32') => port(name, null, dtype);

function modelOf(nodes, constants, shape = null) {
  const initializer = Object.entries(constants).map(([name, values]) => stored(name, values));
  return loadModel(file(nodes, { initializer, input: [port('x', shape)], output: [open('y')] }));
}

async function reasonFor(values, nodes, others = {}) {
  const model = await modelOf(nodes, { c: values, w: noise([3, 3], 1), ...others });
  const reason = judgeConstants(model.graph).get(model.value('c'));
  expect(model.parameters.has('c')).toBe(reason === undefined);
  return reason ?? 'weight';
}

const ZEROS = [[0, 0, 0]];
const VECTOR = [0.5, 20, 0.001];
const chain = (...steps) => steps.map((step) => node(...step.split(', ')));

test.each([
  ['the bias of one unit', 'weight', [0], chain('MatMul, x one, m', 'Add, m c, y')],
  ['the same, as a scalar', 'weight', 0.5, chain('MatMul, x one, m', 'Identity, m, i', 'Add, c i, y')],
  ['the same, in a cell', 'weight', [0], chain('MatMul, x one, m', 'MatMul, x one, n', 'Add, m n, s', 'Add, s c, y')],
  ['a number that is added to three units', 'number', [1], chain('MatMul, x w, m', 'Add, m c, y')],
  ['a number after the bias', 'number', [3], chain('MatMul, x one, m', 'Add, m b, s', 'Add, s c, y')],
  ['a literal with other uses', 'number', [1], chain('MatMul, x one, m', 'Add, m c, s', 'Div, c s, y')],
  ['1 / std of the input', 'scaling', VECTOR, chain('Sub, x v, d', 'Mul, d c, m', 'MatMul, m w, y')],
  ['the same for each pixel', 'scaling', noise([3, 3]), chain('Sub, x v, d', 'Mul, d c, m', 'MatMul, m w, y')],
  ['a folded mean', 'scaling', VECTOR, chain('Mul, x v, d', 'Add, d c, m', 'Transpose, m, t', 'MatMul, t w, y')],
  ['a scale between layers', 'weight', VECTOR, chain('MatMul, x w, d', 'Mul, d c, m', 'MatMul, m w, y')],
  [
    "a layer norm's scale on the input",
    'weight',
    VECTOR,
    chain('ReduceMean, x, a', 'Sub, x a, d', 'Mul, d c, m', 'MatMul, m w, y'),
  ],
  [
    'the bias of a quantized first layer',
    'weight',
    VECTOR,
    chain(
      'DynamicQuantizeLinear, x, q s z',
      'MatMulInteger, q levels, p',
      'CastLike, p x, f',
      'Add, f c, m',
      'MatMul, m w, y',
    ),
  ],
  [
    'the scales of a quantized layer',
    'step',
    VECTOR,
    chain(
      'DynamicQuantizeLinear, x, q s z',
      'MatMulInteger, q levels, p',
      'CastLike, p x, f',
      'Mul, s c, t',
      'Mul, f t, y',
    ),
  ],
  ['a gated first state', 'state', ZEROS, chain('MatMul, x w, m', 'Sigmoid, m, g', 'Mul, g c, y')],
  ['a first state before its matrix', 'state', ZEROS, chain('MatMul, c w, h', 'Add, x h, y')],
  ['a scale that starts at zero', 'weight', ZEROS, chain('MatMul, x w, m', 'Mul, m c, y')],
  ['a matrix that starts at zero', 'weight', [...ZEROS, ...ZEROS, ...ZEROS], chain('MatMul, x c, y')],
  ['a normalized weight', 'weight', noise([3, 3]), chain('ReduceL2, c, n', 'Div, c n, u', 'MatMul, x u, y')],
  ['rotary frequencies', 'frequencies', [[1, 0.1, 0.01, 0.001]], chain('MatMul, x c, a', 'Cos, a, y')],
  ['a layer before a sine', 'weight', noise([1, 4]), chain('MatMul, x c, a', 'Sin, a, y')],
])('%s: %s', async (_, reason, values, nodes) => {
  const levels = tensorOf('int8', range(0, 9), [3, 3]);
  expect(await reasonFor(values, nodes, { one: noise([3, 1]), b: [0], v: [1, 2, 3], levels })).toBe(reason);
});

test.each([
  ['state', [[[0, 0]]]],
  ['weight', [[[0.3, -0.1]]]],
])("an RNN's first state: %s", async (reason, values) => {
  const nodes = [node('RNN', 'x a r _ _ c', 'y', { hidden_size: 2 })];
  expect(await reasonFor(values, nodes, { a: noise([1, 2, 3]), r: noise([1, 2, 2]) })).toBe(reason);
});

const table = (rows, columns, at) => range(0, rows).map((row) => range(0, columns).map((column) => at(row, column)));
const hann = (n) => 0.5 - 0.5 * Math.cos((2 * Math.PI * n) / 64);
const turn = (k, n) => (2 * Math.PI * k * n) / 64;
const position = (row, column) => Math[column % 2 ? 'cos' : 'sin'](row / 1e4 ** ((column >> 1) / 8));
const edge = (band) => 2 * (1.3 ** band - 1);
const triangle = (band, bin) => {
  const [left, middle, right] = [band, band + 1, band + 2].map(edge);
  return Math.max(0, Math.min((bin - left) / (middle - left), (right - bin) / (right - middle)));
};
const drift = noise([64, 64], 3).data;

const TABLES = {
  'a Fourier basis': ['sinusoids', table(64, 33, (n, k) => Math.cos(turn(k, n)))],
  'windowed cosines, then sines': [
    'sinusoids',
    table(66, 64, (k, n) => hann(n) * Math[k < 33 ? 'cos' : 'sin'](turn(k % 33, n))),
  ],
  'windowed cosines and sines in turn': [
    'sinusoids',
    table(66, 64, (k, n) => hann(n) * Math[k % 2 ? 'sin' : 'cos'](turn(k >> 1, n))),
  ],
  'a cosine transform': [
    'sinusoids',
    table(13, 20, (k, n) => (k ? 0.3 : 0.2) * Math.cos((Math.PI * k * (n + 0.5)) / 20)),
  ],
  positions: ['sinusoids', table(40, 16, position)],
  'a few positions': ['sinusoids', table(3, 16, position)],
  'scaled positions with a row for padding': [
    'sinusoids',
    table(40, 16, (row, column) => (row === 1 ? 0 : position(row, column) / 4)),
  ],
  'the positions of a grid': [
    'sinusoids',
    table(16, 16, (row, column) => position(column < 8 ? row % 4 : row >> 2, column % 8)),
  ],
  'mel filters': ['bands', table(8, 33, triangle)],
  'mel filters as columns': ['bands', table(33, 8, (bin, band) => triangle(band, bin))],
  'a window': ['window', table(1, 64, (_, n) => hann(n))],
  'a pre-emphasis': ['window', [[[-0.97, 1]]]],
  'positions that were trained on': [
    'weight',
    table(40, 16, (row, column) => position(row, column) + drift[row * 16 + column] / 100),
  ],
  'one wave through all rows': ['weight', table(64, 64, (row, column) => Math.sin(1.7 * (row * 64 + column)))],
  'counting numbers': ['weight', table(16, 16, (row, column) => row * 16 + column)],
  'the identity': ['weight', table(16, 16, (row, column) => Number(row === column))],
  'positive noise': ['weight', table(16, 16, (row, column) => Math.abs(drift[row * 16 + column]))],
};

describe.each(['float32', 'float16'])('in %s', (type) => {
  test.each(Object.keys(TABLES))('%s', async (name) => {
    const [reason, values] = TABLES[name];
    expect(await reasonFor(tensor(values, type), chain('CastLike, c x, f', 'MatMul, x f, y'))).toBe(reason);
  });
});

test('no random matrix is taken for a table', async () => {
  for (const seed of range(0, 200)) {
    const dims = [2 + (seed % 9), 2 + (seed % 23)];
    expect(await reasonFor(noise(dims, seed), chain('MatMul, x c, y'))).toBe('weight');
  }
});

test('the statistics of features from a filter bank are fixed too, and the bank gets no adapter', async () => {
  const nodes = chain('MatMul, x mel, bands', 'Log, bands, logs', 'Mul, logs c, scaled', 'MatMul, scaled w, y');
  const model = await modelOf(nodes, { mel: TABLES['mel filters as columns'][1], c: noise([8]), w: noise([8, 2]) });
  expect([...model.parameters.keys()]).toEqual(['w']);
  const adapted = (options) => [...addLora(model, options).parameters.keys()].filter((name) => name.endsWith('_a'));
  expect(adapted({})).toEqual(['w.lora_a']);
  expect(adapted({ weights: ['mel'] })).toEqual(['mel.lora_a']);

  const trained = async (options) =>
    (await trainerOf(model, { loss: (b, { y }) => b.reduceMean(y), ...options })).trainable;
  expect(await trained({ frozen: /^mel/ })).toEqual(['w']);
  expect(await trained({ trainable: ['mel'] })).toEqual(['mel']);
  await expect(trained({ trainable: /^mel/ })).rejects.toThrow(/"mel" is not taken for one/);
});

describe.each(BACKENDS)('on %s', (backend) => {
  const constants = { h0: ZEROS, w: noise([2, 3], 1), u: noise([3, 3], 2), b: noise([3], 3) };
  const cell = (row, state, result, [w, u, b]) =>
    chain(
      `Gemm, ${row} ${w} ${b}, ${result}.p`,
      `Gemm, ${state} ${u} ${result}.p, ${result}.s`,
      `Tanh, ${result}.s, ${result}`,
    );
  const inner = ['wi', 'ui', 'bi'];
  const kept = [
    ...chain('Identity, wi, wo', 'Identity, ui, uo', 'Identity, bi, bo'),
    ...cell('row', 'h', 'next', inner),
  ];
  const [before, after] = [
    ['h', ...inner],
    ['next', 'wo', 'uo', 'bo'],
  ].map((names) => names.map((name) => open(name)));
  const LOOPS = {
    Loop: node('Loop', 'two _ h0 w u b', 'y w2 u2 b2', {
      body: graph([node('Gather', 'x i', 'row'), node('Identity', 'go', 'on'), ...kept], {
        input: [port('i', [], 'int64'), port('go', [], 'bool'), ...before],
        output: [port('on', [], 'bool'), ...after],
      }),
    }),
    Scan: node('Scan', 'h0 w u b x', 'y w2 u2 b2', {
      num_scan_inputs: 1,
      body: graph(kept, { input: [...before, open('row')], output: after }),
    }),
  };

  test.each(Object.keys(LOOPS))('weights that a %s carries train as they do unrolled', async (name) => {
    const integers = { two: tensor(2, 'int64'), one: tensor(1, 'int64'), zero: tensor(0, 'int64') };
    const outer = ['w', 'u', 'b'];
    const unrolled = [
      ...chain('Gather, x zero, x0', 'Gather, x one, x1'),
      ...cell('x0', 'h0', 'h1', outer),
      ...cell('x1', 'h1', 'y', outer),
    ];
    const results = [];
    for (const nodes of [[LOOPS[name]], unrolled]) {
      const model = await modelOf(nodes, { ...constants, ...integers }, [2, 1, 2]);
      const trainer = await trainerOf(model, {
        loss: meanSquaredError(),
        optimizer: sgd({ learningRate: 1 }),
        backend,
        threads: 1,
      });
      expect(trainer.trainable).toEqual(outer);
      await trainer.step({ x: noise([2, 1, 2], 4), target: noise([1, 3], 5) });
      results.push((await trainer.snapshot()).parameters);
      trainer.dispose();
    }
    for (const weight of outer) expectClose(results[0].get(weight), results[1].get(weight));
  });
});
