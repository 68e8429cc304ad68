import { describe, expect, test } from 'vitest';
import { numbersOf, tensorOf } from '../../src/ir/tensor-tools.js';
import {
  addLora,
  applyAdapter,
  dequantize,
  encodeAdapter,
  encodeModel,
  GraphBuilder,
  layers,
  loadModel,
  mergeLora,
  quantize,
  Tensor,
  tensor,
} from '../../src/node.js';
import { appendIf } from '../../src/ops/control/if.js';
import { coded, noise, onOnnxRuntime, PLAIN, run } from './models.js';

const reloaded = (model) => loadModel(encodeModel(model));
function modelOf(shape, build, type = 'float32') {
  const b = new GraphBuilder({ seed: 1 });
  return b.build({ y: build(b, b.input('x', type, shape)) });
}
const typesOf = ({ ops }) => ops.flatMap((op) => [op.definition.type, ...op.subgraphs.flatMap(typesOf)]);
const count = (model, type) => typesOf(model.graph).filter((one) => one === type).length;

function relativeError(got, wanted) {
  expect(got.dims).toEqual(wanted.dims);
  const [ours, theirs] = [got, wanted].map((x) => Array.from(numbersOf(new Tensor(x.type, x.data, x.dims))));
  return Math.hypot(...ours.map((x, i) => x - theirs[i])) / Math.hypot(...theirs);
}

const dense = (b, name, x, units = 64) => layers.dense(b, name, x, { units });
const conv = (b, name, x, options = {}) => layers.conv(b, name, x, { channels: 16, kernel: 3, padding: 1, ...options });
const perceptron = () => modelOf(['n', 72], (b, x) => dense(b, 'head', b.relu(dense(b, 'hidden', x))));
const IDS = new Tensor('int64', [3, 0, 49, 7, 7, 20], [2, 3]);

function residualNetwork(batch: string | number = 'n') {
  return modelOf([batch, 16, 6, 6], (b, x) => {
    const stem = b.maxPool(b.relu(conv(b, 'stem', x)), { kernelShape: [2, 2] });
    const inner = b.clip(conv(b, 'depthwise', stem, { groups: 16 }), 0, 6);
    const sum = b.relu(b.add(conv(b, 'last', inner), stem));
    return dense(b, 'head', b.flatten(b.globalAveragePool(sum)));
  });
}

/** Each is a model, its input, and the node that each target has to give it. */
const MODELS = {
  'dense layers whose depth is no whole number of blocks': [
    perceptron,
    noise([5, 72]),
    { int8: 'MatMulInteger', int4: 'MatMulNBits' },
  ],
  'a Gemm with all its attributes': [
    () =>
      modelOf([64, 'n'], (b, x) => {
        const attributes = { transA: true, transB: true, alpha: 0.5, beta: 2 };
        return b.gemm(x, b.parameter('w', noise([96, 64], 1)), b.parameter('c', noise([96], 2)), attributes);
      }),
    noise([64, 3]),
    { int8: 'MatMulInteger', int4: 'MatMulNBits' },
  ],
  'a table that is tied to the last layer': [
    () =>
      modelOf(
        ['n', 3],
        (b, ids) => {
          const table = b.parameter('table', noise([100, 64]));
          return b.matMul(b.tanh(b.gather(table, ids)), b.transpose(table));
        },
        'int64',
      ),
    IDS,
    { int8: 'MatMulInteger', int4: 'GatherBlockQuantized' },
  ],
  'a table of rows that are no whole blocks': [
    () => modelOf(['n', 3], (b, ids) => b.gather(b.parameter('table', noise([100, 50])), ids), 'int64'),
    IDS,
    { int8: 'DequantizeLinear', int4: 'DequantizeLinear' },
  ],
  'weights that both branches of an If read': [
    () =>
      modelOf(['n', 64], (b, x) => {
        const w = b.parameter('w', noise([128, 64], 1));
        const branch = (input) => (inner) => [inner.matMul(input(inner), inner.transpose(w))];
        const isPositive = b.greater(b.reduceMax(x, { keepdims: false }), 0);
        return appendIf(
          b,
          isPositive,
          branch((inner) => inner.relu(x)),
          branch(() => x),
        )[0];
      }),
    noise([2, 64]),
    { int8: 'MatMulInteger', int4: 'MatMulNBits' },
  ],
  convolutions: [residualNetwork, noise([2, 16, 6, 6]), { int8: 'Conv', int4: 'Conv' }],
  'an LSTM': [
    () => modelOf(['n', 3, 32], (b, x) => layers.lstm(b, 'lstm', x, { units: 32 }).last),
    noise([2, 3, 32]),
    { int8: 'LSTM', int4: 'LSTM' },
  ],
};

/** Rounding normal weights costs about 0.7% in 8 bits and 9% in 4, in each layer. */
const TOLERANCES = { int8: 0.025, int4: 0.16, float16: 0.001 };
const weightBytes = ({ graph }) => graph.constants.reduce((sum, { constant }) => sum + constant.data.byteLength, 0);

describe.each(Object.keys(MODELS))('a model of %s', (name) => {
  const [build, x, nodes] = MODELS[name];

  test.each(Object.keys(TOLERANCES))('shrinks to %s, and stays close here and in onnxruntime', async (to) => {
    const model = await reloaded(build());
    const small = await reloaded(await quantize(model, { to }));
    expect([small.inputs, small.outputs]).toEqual([model.inputs, model.outputs]);
    expect(count(small, nodes[to] ?? 'Cast')).toBeGreaterThan(0);
    expect(weightBytes(small) / weightBytes(model)).toBeLessThan(to === 'float16' ? 0.53 : 0.33);
    const { y } = await run(model, { x });
    expect(relativeError((await run(small, { x })).y, y)).toBeLessThan(TOLERANCES[to]);
    expect(relativeError((await (await onOnnxRuntime(small))({ x })).y, y)).toBeLessThan(TOLERANCES[to]);
  });
});

describe('static int8', () => {
  const x = noise([8, 16, 6, 6], 4);

  test('rounds every value between the convolutions, and leaves the last result in floats', async () => {
    const model = residualNetwork();
    const small = await reloaded(
      await quantize(model, { to: 'int8', calibration: { x, label: noise([8]) }, ...PLAIN }),
    );
    expect(typesOf(small.graph).join()).not.toMatch(/Relu|Clip|Dynamic/);
    for (const op of small.graph.ops.filter(({ definition }) => /Conv|Pool/.test(definition.type))) {
      for (const input of op.inputs) expect(input.producer.definition.type).toBe('DequantizeLinear');
      expect(op.outputs[0].uses.map((use) => use.op.definition.type)).toEqual(['QuantizeLinear']);
    }
    expect(count(small, 'QuantizeLinear')).toBe(8);
    const { y } = await run(model, { x });
    expect(relativeError((await run(small, { x })).y, y)).toBeLessThan(TOLERANCES.int8);
    expect(relativeError((await (await onOnnxRuntime(small))({ x })).y, y)).toBeLessThan(TOLERANCES.int8);
  });

  test('takes its ranges from all batches, and cuts tensors to a fixed batch size', async () => {
    const options = { to: 'int8', ...PLAIN };
    const rows = Array.from({ length: 8 }, (_, row) => ({
      x: new Tensor('float32', x.data.slice(row * 576, (row + 1) * 576), [1, 16, 6, 6]),
    }));
    const [whole, byRow, first] = await Promise.all(
      [{ x }, rows, rows.slice(0, 1)].map((calibration) => quantize(residualNetwork(1), { ...options, calibration })),
    );
    expect(encodeModel(byRow)).toEqual(encodeModel(whole));
    expect(encodeModel(first)).not.toEqual(encodeModel(whole));
  });

  test('keeps the bias of a filter that has died', async () => {
    const model = modelOf([1, 1, 2, 2], (b, image) =>
      b.conv(
        image,
        b.parameter('w', new Tensor('float32', [1e-12, 0.7], [2, 1, 1, 1])),
        b.parameter('c', tensor([3, 0])),
      ),
    );
    const feeds = { x: noise([1, 1, 2, 2]) };
    const small = await quantize(model, { to: 'int8', calibration: [feeds], ...PLAIN });
    expect((await run(small, feeds)).y.data[0]).toBeCloseTo(3, 1);
  });
});

test('no two neighbouring levels overflow a 16-bit sum, and more than seven bits are used', async () => {
  const { data, dims } = (await quantize(perceptron(), { to: 'int8' })).value('hidden/weight_quantized').constant;
  const rows = new Tensor('int8', data, dims).toArray();
  const sums = rows.flatMap((row, k) => row.map((level, output) => Math.abs(level + rows[k ^ 1][output])));
  expect(Math.max(...sums)).toBeLessThanOrEqual(128);
  expect(Math.max(...data)).toBeGreaterThan(64);
});

test('a model in float16 is quantized, and keeps its types', async () => {
  const half = (x) => tensorOf('float16', x.data, x.dims);
  const model = modelOf(['n', 64], (b, x) => b.matMul(x, b.parameter('w', half(noise([64, 8], 1)))), 'float16');
  const x = half(noise([2, 64]));
  for (const to of ['int8', 'int4']) {
    const { y } = await run(await quantize(model, { to }), { x });
    expect(y.type).toBe('float16');
    expect(relativeError(y, (await run(model, { x })).y)).toBeLessThan(TOLERANCES[to]);
  }
});

test('what is excluded, or too large for float16, stays as it is', async () => {
  const model = perceptron();
  const small = await quantize(model, { to: 'int4', exclude: /head/ });
  expect([...small.parameters.keys()]).toEqual(['hidden/bias', 'head/weight', 'head/bias']);
  const huge = model.withParameters({ 'head/weight': new Tensor('float32', new Array(4096).fill(1e5), [64, 64]) });
  const { parameters } = await quantize(huge, { to: 'float16' });
  expect(['hidden/weight', 'head/weight'].map((name) => parameters.get(name).type)).toEqual(['float16', 'float32']);
});

describe.each([{ to: 'int8' }, { to: 'int4' }, { to: 'int8', calibration: { x: noise([4, 16, 6, 6]) } }])(
  'a model in $to goes on',
  (options) => {
    const x = noise([4, 16, 6, 6]);
    const model = residualNetwork();
    const lora = addLora(model, { rank: 2, weights: /stem|head/ });
    const adapted = lora.withParameters({ 'stem/weight.lora_b': noise([16, 2, 1, 1], 2) });

    test('to floats that can be trained', async () => {
      const floats = await dequantize(await reloaded(await quantize(model, { ...options, ...PLAIN })));
      const matrices = ({ parameters }) => [...parameters.values()].filter(({ dims }) => dims.length > 1).length;
      expect(matrices(floats)).toBe(matrices(model));
    });

    test("to take the float model's adapter, and to have it merged", async () => {
      const small = await reloaded(await quantize(model, { ...options, ...PLAIN }));
      const applied = await applyAdapter(small, encodeAdapter(adapted));
      const merged = await mergeLora(applied, { requantize: true });
      expect(typesOf(merged.graph).sort()).toEqual(typesOf(small.graph).sort());
      const { y } = await run(applied, { x });
      expect(relativeError((await run(merged, { x })).y, y)).toBeLessThan(TOLERANCES[options.to]);
      expect(relativeError((await run(small, { x })).y, y)).toBeGreaterThan(TOLERANCES[options.to]);
    });
  },
);

test('adapters are merged first', async () => {
  const adapted = addLora(perceptron(), { rank: 1 }).withParameters({ 'head/weight.lora_b': noise([1, 64]) });
  const [direct, merged] = await Promise.all(
    [adapted, await mergeLora(adapted)].map((model) => quantize(model, { to: 'int8' })),
  );
  expect(encodeModel(direct)).toEqual(encodeModel(merged));
});

test.each([
  ['no target', {}, 'INVALID_ARGUMENT', /int8 or int4 or float16/],
  ['a misspelt option', { to: 'int8', calibrate: [] }, 'INVALID_ARGUMENT', /"calibration"/],
  ['calibration for 4 bits', { to: 'int4', calibration: [] }, 'INVALID_ARGUMENT', /for int8/],
  ['no batches', { to: 'int8', calibration: [] }, 'INVALID_DATA', /no batches/],
  ['data without the input', { to: 'int8', calibration: { z: noise([2, 72]) } }, expect.any(String), /"x"/],
  ['data with a gap', { to: 'int8', calibration: { x: tensor([new Array(72).fill(NaN)]) } }, 'INVALID_DATA', /finite/],
  ['an exclusion of nothing', { to: 'int8', exclude: /tail/ }, 'UNKNOWN_NAME', /exclude/],
])('%s is refused', async (_, options, code, message) => {
  await expect(quantize(perceptron(), options)).rejects.toMatchObject(coded(code, message));
});

test('a model that is quantized already, or has a weight that is not finite, is refused', async () => {
  const options = { to: 'int8' };
  const again = quantize(await quantize(perceptron(), options), options);
  await expect(again).rejects.toMatchObject(coded('INVALID_ARGUMENT', /quantized already/));
  const broken = perceptron().withParameters({
    'head/weight': new Tensor('float32', new Array(4096).fill(NaN), [64, 64]),
  });
  await expect(quantize(broken, options)).rejects.toMatchObject(coded('INVALID_DATA', /"head\/weight"/));
});
