import { describe, expect, test } from 'vitest';
import {
  adam,
  addLora,
  applyAdapter,
  dequantize,
  encodeAdapter,
  encodeModel,
  extendModel,
  freeBatchSize,
  GraphBuilder,
  layers,
  loadModel,
  meanSquaredError,
  mergeLora,
  Tensor,
  tensor,
} from '../../src/node.js';
import { MatMulNBitsOp } from '../../src/ops/quantize/mat-mul-n-bits.js';
import { classifier, clusters, coded, expectClose, noise, onOnnxRuntime, run, trainerOf } from './models.js';

function modelOf(shape, build) {
  const b = new GraphBuilder();
  return b.build({ y: build(b, b.input('x', 'float32', shape)) });
}
const reloaded = (model) => loadModel(encodeModel(model));
const typesOf = ({ graph }) => graph.ops.map(({ definition }) => definition.type);

/** Trains towards noise, and checks that the loss falls. */
async function trained(model, x, options = {}) {
  const trainer = await trainerOf(model, {
    loss: meanSquaredError(),
    optimizer: adam({ learningRate: 0.02 }),
    ...options,
  });
  const batch = { x, target: noise((await trainer.predict({ x })).y.dims, 5) };
  const before = await trainer.evaluate([batch]);
  for (let step = 0; step < 5; step++) await trainer.step(batch);
  expect((await trainer.evaluate([batch])).loss).toBeLessThan(before.loss);
  return trainer.snapshot();
}

describe('a baked-in batch size', () => {
  const head = (b, x) => layers.dense(b, 'head', x, { units: 2 });
  /** nn.MultiheadAttention merges the batch with the heads after it, and then with the positions before it. */
  function attention(b, x, positions, learned?) {
    const [batch] = x.shape;
    const swapped = (value) => b.transpose(value, { perm: [1, 0, 2] });
    const heads = (value) => swapped(b.reshape(value, [value.shape[0], batch * 2, 2]));
    const keys = heads(swapped(x));
    const scores = b.matMul(learned ? heads(learned) : keys, b.transpose(keys, { perm: [0, 2, 1] }));
    const rows = b.reshape(swapped(b.matMul(b.softmax(scores), keys)), [positions * batch, 4]);
    return swapped(b.reshape(head(b, rows), [positions, batch, 2]));
  }
  const BAKED = {
    'a flattening Reshape': [[1, 2, 3], (b, x) => head(b, b.reshape(x, [1, 6]))],
    'a Reshape that has a -1 already': [[1, 2, 3], (b, x) => head(b, b.reshape(b.reshape(x, [1, -1]), [1, 6]))],
    'a size of 2, merged with an axis and split off again': [
      [2, 3, 4],
      (b, x) => b.reshape(head(b, b.reshape(x, [6, 4])), [2, 3, 2]),
    ],
    'the batch on an inner axis': [
      [1, 3, 4],
      (b, x) =>
        head(b, b.transpose(b.reshape(b.transpose(x, { perm: [1, 0, 2] }), [3, 1, 2, 2]), { perm: [1, 0, 2, 3] })),
    ],
    'a class token': [[1, 3, 4], (b, x) => head(b, b.concat([b.parameter('token', noise([1, 1, 4])), x], { axis: 1 }))],
    "Resize's sizes": [[1, 1, 2, 2], (b, x) => head(b, b.resize(x, undefined, undefined, [1, 1, 4, 4]))],
    'a first state': [
      [1, 3, 2],
      (b, x) => {
        const [w, r] = ['w', 'r'].map((name, seed) => b.parameter(name, noise([1, 2, 2], seed)));
        return b.squeeze(
          b.rnn(b.transpose(x, { perm: [1, 0, 2] }), w, r, undefined, undefined, noise([1, 1, 2]), {
            hiddenSize: 2,
          })[1],
          [0],
        );
      },
    ],
    'a Reshape that stands for a Transpose': [
      [1, 3, 4],
      (b, x) => head(b, b.reduceMax(b.reshape(x, [3, 1, 4]), [0], { keepdims: false })),
    ],
    "PyTorch's attention": [[1, 3, 4], (b, x) => attention(b, x, 3)],
    'the same with a size of 2': [[2, 3, 4], (b, x) => attention(b, x, 3)],
    'the same on one position': [[1, 1, 4], (b, x) => attention(b, x, 1)],
    'the same with learned queries': [
      [1, 3, 4],
      (b, x) => attention(b, x, 2, b.parameter('queries', noise([2, 1, 4]))),
    ],
    'an input that claims to be free': [['n', 2, 3], (b, x) => head(b, b.reshape(x, [1, 6]))],
  };

  test.each(Object.keys(BAKED))('is freed from %s, and the snapshot keeps it', async (name) => {
    const [shape, build] = BAKED[name];
    const model = await reloaded(modelOf(shape, build));
    const x = noise(shape.with(0, 5));
    const snapshot = await trained(model, x);
    expect([snapshot.inputs, snapshot.details.keepsNodes]).toEqual([model.inputs, true]);
    const freed = await freeBatchSize(snapshot, { backend: 'reference' });
    expectClose((await (await onOnnxRuntime(freed))({ x })).y, (await run(freed, { x })).y);
  });

  test('is refused where rows would mix', async () => {
    const model = modelOf([1, 4], (b, x) => head(b, b.sub(x, b.reduceMean(x))));
    const trainer = await trainerOf(model, { loss: meanSquaredError() });
    const step = (rows) => trainer.step({ x: noise([rows, 4]), target: noise([rows, 2]) });
    await expect(step(3)).rejects.toMatchObject(coded('SHAPE_MISMATCH', /cannot be freed.*another "y".*batches of 1/));
    expect((await step(1)).loss).toBeGreaterThan(0);
  });
});

test('a model is cut at an inner value, and gets a new head', async () => {
  const base = await reloaded(classifier());
  const cut = base.graph.ops.find(({ definition }) => definition.type === 'Relu').outputs[0].name;
  const model = extendModel(base, (b, values) => ({ logits: layers.dense(b, 'new', values[cut], { units: 5 }) }));
  expect([...model.parameters.keys()]).toEqual(['hidden/weight', 'hidden/bias', 'new/weight', 'new/bias']);
  const { input } = clusters(3);
  expectClose((await (await onOnnxRuntime(model))({ input })).logits, (await run(model, { input })).logits);
  expect(() => extendModel(base, (_, { nothing }) => ({ nothing }))).toThrow(/no value "nothing"/);
});

const levels = (b, name, dims, seed = 0) =>
  b.graph.addConstant(
    b.claimName(name),
    new Tensor(
      'int8',
      Array.from(noise(dims, seed).data, (x) => Math.round(30 * x)),
      dims,
    ),
  );
const [ZERO, MIDDLE] = [tensor(0, 'uint8'), tensor(128, 'uint8')];
const QUANTIZED = {
  'QLinear ops, with a Relu folded in': [
    ['n', 2, 3, 3],
    (b, x) => {
      const bias = b.constant([900, -700], 'int32');
      const features = b.qLinearConv(
        b.quantizeLinear(x, 0.03, MIDDLE),
        0.03,
        MIDDLE,
        levels(b, 'filters', [2, 2, 2, 2]),
        [0.01, 0.02],
        tensor([0, 0], 'int8'),
        0.02,
        ZERO,
        bias,
      );
      const y = b.qLinearMatMul(
        b.reshape(features, [0, 8]),
        0.02,
        ZERO,
        levels(b, 'w', [8, 3], 1),
        0.01,
        tensor(0, 'int8'),
        0.04,
        MIDDLE,
      );
      return b.dequantizeLinear(y, 0.04, MIDDLE);
    },
  ],
  'pairs of quantizers': [
    ['n', 4],
    (b, x) => {
      const rounded = b.dequantizeLinear(b.quantizeLinear(x, 0.03, MIDDLE), 0.03, MIDDLE);
      return b.matMul(rounded, b.dequantizeLinear(levels(b, 'w', [4, 3]), [0.01, 0.02, 0.03]));
    },
  ],
  'dynamic quantization': [
    ['n', 4],
    (b, x) => {
      const [bytes, scale, zeroPoint] = b.dynamicQuantizeLinear(x);
      return b.mul(
        b.cast(b.matMulInteger(bytes, levels(b, 'w', [4, 3]), zeroPoint), { to: 'float32' }),
        b.mul(scale, [0.01, 0.02, 0.03]),
      );
    },
  ],
};

describe.each(Object.keys(QUANTIZED))('a model of %s', (name) => {
  const [shape, build] = QUANTIZED[name];
  const x = noise(shape.with(0, 4), 3);

  test('has nothing to train until it is dequantized', async () => {
    const model = await reloaded(modelOf(shape, build));
    await expect(trainerOf(model)).rejects.toMatchObject(coded('NOTHING_TO_TRAIN', /dequantize/));
    const floats = await dequantize(model);
    expect(floats.parameters.get('w').type).toBe('float32');
    expect(typesOf(floats).join()).not.toMatch(/uantize|Integer|QLinear/);
    expectClose((await run(floats, { x })).y, (await run(model, { x })).y, 0.05);
    await trained(floats, x);
  });

  test('takes adapters, and keeps its weights quantized', async () => {
    const snapshot = await trained(addLora(await reloaded(modelOf(shape, build)), { rank: 2 }), x);
    expect(snapshot.value('w').dtype).toBe('int8');
    // A merged layer may no longer round its input, so the two are compared without any rounding.
    const [merged, apart] = await Promise.all([await mergeLora(snapshot), snapshot].map(dequantize));
    expectClose((await run(merged, { x })).y, (await run(apart, { x })).y);
  });
});

test('packed 4-bit weights are dequantized, and take adapters', async () => {
  const model = modelOf(['n', 16], (b, x) => {
    const packed = b.graph.addConstant(
      b.claimName('w'),
      new Tensor(
        'uint8',
        new Uint8Array(160).map((_, i) => 37 * i),
        [20, 1, 8],
      ),
    );
    return b.append(new MatMulNBitsOp({ K: 16, N: 20, blockSize: 16 }), [x, packed, new Array(20).fill(0.1)])[0];
  });
  const x = noise([3, 16]);
  const floats = await dequantize(model);
  expect([...floats.parameters].map(([name, { dims }]) => [name, dims])).toEqual([['w', [16, 20]]]);
  expectClose((await run(floats, { x })).y, (await run(model, { x })).y);
  expect([...(await trained(addLora(model), x)).parameters.keys()]).toEqual(['w.lora_a', 'w.lora_b']);
});

describe('LoRA', () => {
  const ADAPTED = {
    MatMul: [['n', 3, 4], (b, x) => layers.dense(b, 'fc', x, { units: 5 })],
    Gemm: [
      [4, 4],
      (b, x) =>
        b.gemm(x, b.parameter('w', noise([5, 4])), b.parameter('c', noise([5])), {
          transA: true,
          transB: true,
          alpha: 0.5,
        }),
    ],
    Conv: [
      ['n', 4, 5, 5],
      (b, x) => layers.conv(b, 'c', x, { channels: 6, kernel: 3, groups: 2, stride: 2, padding: 1 }),
    ],
    'a shared weight': [
      ['n', 3],
      (b, x) => {
        const w = b.parameter('w', noise([3, 3]));
        return b.matMul(b.matMul(b.matMul(x, w), w), b.transpose(w));
      },
    ],
  };

  test.each(Object.keys(ADAPTED))('on %s starts as the original, trains, is kept alone, and merges', async (name) => {
    const [shape, build] = ADAPTED[name];
    const [base, x] = [await reloaded(modelOf(shape, build)), noise(shape.with(0, 4))];
    const adapted = addLora(base, { rank: 2, alpha: 3 });
    expect((await run(adapted, { x })).y).toEqual((await run(base, { x })).y);
    const snapshot = await trained(adapted, x, { trainable: /lora/ });
    const { y } = await run(snapshot, { x });
    expect((await run(await applyAdapter(base, encodeAdapter(snapshot)), { x })).y).toEqual(y);
    const merged = await mergeLora(await reloaded(snapshot));
    expect(typesOf(merged)).toEqual(typesOf(base).filter((type) => type !== 'Transpose'));
    for (const weight of base.parameters.keys()) expect(merged.parameters.has(weight)).toBe(true);
    expectClose((await (await onOnnxRuntime(merged))({ x })).y, y, 1e-4);
  });

  test('is chosen by the name of a weight or a node, and refuses another model', async () => {
    const adapted = addLora(classifier(), { weights: /hidden\/MatMul/ });
    expect([...adapted.parameters.keys()].filter((name) => /lora/.test(name))).toEqual([
      'hidden/weight.lora_a',
      'hidden/weight.lora_b',
    ]);
    const adapter = encodeAdapter(adapted, { include: /head/ });
    expect((await applyAdapter(classifier({ seed: 1 }), adapter)).parameters.get('head/bias')).toEqual(
      adapted.parameters.get('head/bias'),
    );
    await expect(applyAdapter(classifier({ units: 9 }), adapter)).rejects.toMatchObject({ code: 'SHAPE_MISMATCH' });
    await expect(applyAdapter(modelOf(...ADAPTED.MatMul), adapter)).rejects.toMatchObject(
      coded('CHECKPOINT_MISMATCH', /"hidden\/weight"/),
    );
  });
});

describe('layers', () => {
  const LAYERS = {
    conv: [
      ['n', 2, 6],
      (b, x) => layers.conv(b, 'l', x, { channels: 3, kernel: 2, dilation: 3, padding: 'same' }),
      [3, 6],
    ],
    embedding: [
      ['n', 3],
      (b, x) => layers.embedding(b, 'l', b.cast(b.greater(x, 0), { to: 'int64' }), { count: 2, size: 4 }),
      [3, 4],
    ],
    batchNorm: [['n', 2, 3], (b, x) => layers.batchNorm(b, 'l', x), [2, 3]],
    layerNorm: [['n', 3], (b, x) => layers.layerNorm(b, 'l', x), [3]],
    rmsNorm: [['n', 3], (b, x) => layers.rmsNorm(b, 'l', x), [3]],
    groupNorm: [['n', 4, 3], (b, x) => layers.groupNorm(b, 'l', x, { groups: 2 }), [4, 3]],
    attention: [['n', 3, 4], (b, x) => layers.attention(b, 'l', x, { heads: 2, causal: true, dropout: 0.1 }), [3, 4]],
    'lstm sequence': [
      ['n', 3, 2],
      (b, x) => layers.lstm(b, 'l', x, { units: 2, bidirectional: true }).sequence,
      [3, 4],
    ],
    'lstm last': [['n', 3, 2], (b, x) => layers.lstm(b, 'l', x, { units: 5 }).last, [5]],
  };

  test.each(Object.keys(LAYERS))('%s trains, and onnxruntime runs it', async (name) => {
    const [shape, build, row] = LAYERS[name];
    const x = noise(shape.with(0, 4));
    const snapshot = await trained(modelOf(shape, build), x);
    const { y } = await run(snapshot, { x });
    expect(y.dims).toEqual([4, ...row]);
    expectClose((await (await onOnnxRuntime(snapshot))({ x })).y, y);
  });

  test.each([
    ['later positions', () => ({ causal: true })],
    ['padding', (b) => ({ mask: b.constant([[true, true, false]]) })],
  ])('attention does not see %s', async (_, options) => {
    const model = modelOf([1, 'positions', 4], (b, x) => layers.attention(b, 'l', x, { heads: 2, ...options(b) }));
    const [x, other] = [noise([1, 3, 4]), noise([1, 3, 4])];
    other.data.fill(9, 8);
    const [first, second] = await Promise.all([x, other].map(async (x) => (await run(model, { x })).y.toArray()[0]));
    expect(first.slice(0, 2)).toEqual(second.slice(0, 2));
    expect(first[2]).not.toEqual(second[2]);
  });
});
