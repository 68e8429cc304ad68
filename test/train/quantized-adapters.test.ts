/** Adapters beside quantized layers, and merged into them. */

import { describe, expect, test } from 'vitest';
import { numbersOf, tensorOf } from '../../src/ir/tensor-tools.js';
import {
  adam,
  addLora,
  applyAdapter,
  dequantize,
  encodeAdapter,
  encodeModel,
  encodePeftAdapter,
  GraphBuilder,
  loadModel,
  meanSquaredError,
  mergeLora,
  Tensor,
  tensor,
} from '../../src/node.js';
import { DynamicQuantizeMatMulOp, MatMulIntegerToFloatOp, QGemmOp } from '../../src/ops/quantize/mat-mul.js';
import { MatMulNBitsOp } from '../../src/ops/quantize/mat-mul-n-bits.js';
import { MatMulBnb4Op } from '../../src/ops/quantize/packed.js';
import { withFloatCompute } from '../../src/passes/float-compute.js';
import { coded, expectClose, noise, onOnnxRuntime, run, trainerOf } from './models.js';

const WIDTH = 32;
const MIDDLE = tensor(128, 'uint8');
const ZEROS = tensor(new Array(WIDTH).fill(0), 'int8');
const stored = (b, name, data) => b.graph.addConstant(b.claimName(name), data);
const scaled = (x, factor) => Array.from(x.data as Float32Array, (value) => factor * value);
const levels = (b, name, dims) =>
  stored(b, `${name}.weight_quantized`, tensorOf('int8', scaled(noise(dims, name.length), 30), dims));
const scales = (b, name) =>
  stored(b, `${name}.weight_scale`, tensor(Array.from({ length: WIDTH }, (_, i) => 0.004 + i / 16000)));
const bytes = (dims, seed) => new Tensor('uint8', Uint8Array.from(scaled(noise(dims, seed), 1e4)), dims);
const bias = (b) => b.constant(scaled(noise([WIDTH]), 999).map(Math.round), 'int32');

function packed(b, name, x, { bits = 4, hasZeros = false, hasBias = false } = {}) {
  const blockScales = new Array(2 * WIDTH).fill(0).map((_, i) => (i % 2 ? 0.6 : -0.5) / 2 ** bits);
  return b.append(new MatMulNBitsOp({ K: WIDTH, N: WIDTH, blockSize: 16, bits }), [
    x,
    stored(b, `${name}.weight_Q4`, bytes([WIDTH, 2, 2 * bits], name.length)),
    stored(b, `${name}.weight_scales`, tensorOf(x.dtype, blockScales, [WIDTH, 2])),
    hasZeros ? new Tensor('uint8', new Array(WIDTH).fill(0x79), [WIDTH, 1]) : undefined,
    undefined,
    hasBias ? noise([WIDTH]) : undefined,
  ])[0];
}

function dynamic(b, name, x, multiply) {
  const [rounded, scale, zeroPoint] = b.dynamicQuantizeLinear(x);
  const sums = b.cast(multiply(rounded, zeroPoint), { to: 'float32' });
  return b.mul(sums, b.mul(scale, x.rank === 2 ? scales(b, name) : b.constant(0.005)));
}

const asImage = (b, x, layer) => b.reshape(layer(b.reshape(x, [0, WIDTH, 1, 1])), [0, WIDTH]);
const rounded = (b, x) => b.quantizeLinear(x, 0.03, MIDDLE);
const restored = (b, x) => b.dequantizeLinear(x, 0.03, MIDDLE);
const SQUARE = [WIDTH, WIDTH];
const FILTERS = [WIDTH, WIDTH, 1, 1];

/** Layers that keep their nodes. */
const KEPT = {
  MatMulNBits: packed,
  'MatMulNBits with zero points and a bias': (b, name, x) => packed(b, name, x, { hasZeros: true, hasBias: true }),
  'MatMulNBits of 8 bits': (b, name, x) => packed(b, name, x, { bits: 8 }),
  'MatMulNBits in float16': (b, name, x) => b.cast(packed(b, name, b.cast(x, { to: 'float16' })), { to: 'float32' }),
  MatMulInteger: (b, name, x) => dynamic(b, name, x, (q, zero) => b.matMulInteger(q, levels(b, name, SQUARE), zero)),
  ConvInteger: (b, name, x) =>
    asImage(b, x, (image) => dynamic(b, name, image, (q, zero) => b.convInteger(q, levels(b, name, FILTERS), zero))),
  DynamicQuantizeMatMul: (b, name, x) =>
    b.append(new DynamicQuantizeMatMulOp(), [x, levels(b, name, SQUARE), scales(b, name), ZEROS, noise([WIDTH])])[0],
  MatMulIntegerToFloat(b, name, x) {
    const [q, scale, zero] = b.dynamicQuantizeLinear(x);
    return b.append(new MatMulIntegerToFloatOp(), [q, levels(b, name, SQUARE), scale, scales(b, name), zero])[0];
  },
  'Gemm between quantizers'(b, name, x) {
    const scale = scales(b, name);
    const weight = b.dequantizeLinear(levels(b, name, SQUARE), scale, ZEROS, { axis: 0 });
    const offsets = b.dequantizeLinear(bias(b), tensor(scaled(scale.constant, 0.03)), undefined, { axis: 0 });
    return restored(b, rounded(b, b.gemm(restored(b, rounded(b, x)), weight, offsets, { transB: true })));
  },
};

const operands = (b, name, x, dims) => [rounded(b, x), 0.03, MIDDLE, levels(b, name, dims), scales(b, name), ZEROS];
/** Layers that round their own results. */
const TAKEN_APART = {
  QLinearMatMul: (b, name, x) => restored(b, b.qLinearMatMul(...operands(b, name, x, SQUARE), 0.03, MIDDLE)),
  QLinearConv: (b, name, x) =>
    asImage(b, x, (image) => restored(b, b.qLinearConv(...operands(b, name, image, FILTERS), 0.03, MIDDLE, bias(b)))),
  QGemm: (b, name, x) => b.append(new QGemmOp({ transB: true }), [...operands(b, name, x, SQUARE), bias(b)])[0],
};
const LAYERS = { ...KEPT, ...TAKEN_APART };

const reloaded = (model) => loadModel(encodeModel(model));
function twoOf(layer) {
  const b = new GraphBuilder();
  return reloaded(b.build({ y: layer(b, 'second', layer(b, 'first', b.input('x', 'float32', ['n', WIDTH]))) }));
}
const typesOf = ({ graph }) => graph.ops.map(({ definition }) => definition.type).sort();
const count = (model, type) => typesOf(model).filter((one) => one === type).length;
const x = noise([16, WIDTH], 3);
const outputOf = async (model) => (await run(model, { x })).y;

function distance(first, second) {
  const theirs = numbersOf(second);
  return Math.hypot(...Array.from(numbersOf(first), (value, i) => value - theirs[i]));
}

/** The model with an adapter on its first layer, as if trained. */
function adapted(base, strength) {
  const model = addLora(base, { rank: 2, weights: /^first/ });
  const [name, { dims }] = [...model.parameters].find(([key]) => key.endsWith('lora_b'));
  return model.withParameters({ [name]: new Tensor('float32', scaled(noise(dims, 9), strength), dims) });
}

const TRAINING = { loss: meanSquaredError(), optimizer: adam({ learningRate: 0.02 }), trainable: /lora/ };
const batch = { x, target: noise([16, WIDTH], 5) };

describe.each(Object.keys(LAYERS))('an adapter on %s', (form) => {
  test('leaves the layers quantized, and learns through the later one', async () => {
    const base = await twoOf(LAYERS[form]);
    const model = adapted(base, 0);
    if (form in KEPT) {
      for (const type of typesOf(base).filter((one) => /uantize|Integer|NBits/.test(one)))
        expect(count(model, type)).toBe(count(base, type));
      expect(await outputOf(model)).toEqual(await outputOf(base));
    } else expect(count(model, form)).toBe(1);
    const trainer = await trainerOf(model, TRAINING);
    const { loss } = await trainer.evaluate([batch]);
    for (let step = 0; step < 5; step++) await trainer.step(batch);
    expect((await trainer.evaluate([batch])).loss).toBeLessThan(loss);
  });

  test('is the one that the model in floats has, in files and checkpoints', async () => {
    const base = await twoOf(LAYERS[form]);
    const inFloats = adapted(withFloatCompute(base), 0.3);
    const model = adapted(base, 0.3);
    expect(encodeAdapter(model)).toEqual(encodeAdapter(inFloats));
    for (const file of [encodeAdapter(inFloats), encodePeftAdapter(inFloats)])
      expect(await outputOf(await applyAdapter(base, file))).toEqual(await outputOf(model));
    const [before, after] = await Promise.all([inFloats, model].map((one) => trainerOf(one, TRAINING)));
    await before.step(batch);
    await after.loadCheckpoint(await before.encodeCheckpoint());
    expect(encodeAdapter(await after.snapshot())).toEqual(encodeAdapter(await before.snapshot()));
  });

  test('merges into floats, and leaves the other layer alone', async () => {
    const base = await twoOf(LAYERS[form]);
    const model = await reloaded(adapted(base, 0.3));
    const merged = await mergeLora(model);
    const weights = base.graph.constants.filter(({ name }) => /weight_(Q4|quantized)/.test(name));
    expect(weights.map(({ name }) => merged.value(name).dtype)).toEqual(['float32', weights[1].dtype]);
    const [got, wanted] = await Promise.all([merged, model].map(async (one) => outputOf(await dequantize(one))));
    expectClose(got, wanted, /float16/.test(form) ? 1e-2 : 1e-5);
  });

  // The stronger adapter takes weights out of their range.
  test.each([0.6, 2])('of strength %d merges into the form that the layer has', async (strength) => {
    const base = await twoOf(LAYERS[form]);
    const model = await reloaded(adapted(base, strength));
    const merged = await mergeLora(model, { requantize: true });
    if (form in KEPT) expect(typesOf(merged)).toEqual(typesOf(base));
    for (const { name, type } of base.graph.constants.filter((one) => /weight/.test(one.name)))
      expect(merged.value(name).type).toEqual(type);
    const wanted = await outputOf(model);
    const effect = distance(await outputOf(base), wanted);
    expect(distance(await outputOf(merged), wanted)).toBeLessThan(0.4 * effect);
    const { y } = await (await onOnnxRuntime(merged))({ x });
    expect(distance(new Tensor('float32', y.data, y.dims), wanted)).toBeLessThan(0.4 * effect);
  });
});

describe('requantizing', () => {
  const weightOf = async (model) => (await dequantize(model)).parameters.get('first.weight_Q4').data;

  test('keeps a change that is far below half a step, on average', async () => {
    const base = await twoOf(packed);
    const model = adapted(base, 0.03);
    const [old, exact, again] = await Promise.all(
      [base, await mergeLora(model), await mergeLora(model, { requantize: true })].map(weightOf),
    );
    const alongChange = (weights) => exact.reduce((sum, w, i) => sum + (w - old[i]) * (weights[i] - old[i]), 0);
    expect(alongChange(again) / alongChange(exact)).toBeCloseTo(1, 0);
  });

  test('leaves a weight as it is under an adapter that has learnt nothing', async () => {
    const base = await twoOf(packed);
    expect(await weightOf(await mergeLora(adapted(base, 0), { requantize: true }))).toEqual(await weightOf(base));
  });

  test('leaves a tied table as it is, and merges a float layer too', async () => {
    const b = new GraphBuilder();
    const table = b.dequantizeLinear(levels(b, 'first', SQUARE), 0.005);
    const hidden = b.matMul(b.input('x', 'float32', ['n', WIDTH]), b.parameter('float', noise(SQUARE)));
    const base = b.build({ y: b.matMul(hidden, table), row: b.gather(table, [1]) });
    const merged = await mergeLora(addLora(adapted(base, 0.3), { weights: ['float'] }), { requantize: true });
    const [got, before] = await Promise.all([merged, base].map((model) => run(model, { x })));
    expect(got.row).toEqual(before.row);
    expect(got.y).not.toEqual(before.y);
    expect([...merged.parameters.keys()]).toEqual(['float']);
  });

  test('refuses a form that it cannot write, which still merges into floats', async () => {
    const bnb = (b, name, input) =>
      b.append(new MatMulBnb4Op({ K: WIDTH, N: WIDTH, blockSize: 32, quantType: 1 }), [
        input,
        stored(b, `${name}.weight_Bnb4`, bytes([512], 1)),
        scales(b, name),
      ])[0];
    for (const base of [await twoOf(bnb), withFloatCompute(await twoOf(packed))]) {
      const model = adapted(base, 0.3);
      await expect(mergeLora(model, { requantize: true })).rejects.toMatchObject(
        coded('UNSUPPORTED_OP', /quantize\(\)/),
      );
      expectClose(await outputOf(await mergeLora(model)), await outputOf(model));
    }
  });
});
