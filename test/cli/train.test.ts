import { existsSync, readFileSync, symlinkSync } from 'node:fs';
import { expect, test } from 'vitest';
import { encodeNpy } from '../../src/data/formats/npy.js';
import { encodeNpz } from '../../src/data/formats/npz.js';
import {
  adamw,
  applyAdapter,
  crossEntropy,
  GraphBuilder,
  loadModel,
  mergeLora,
  quantize,
  Tensor,
  Trainer,
  tensor,
} from '../../src/node.js';
import { file, node, port, stored } from '../onnx/files.js';
import { command, flowerLines, linear, onnxgrad, REFERENCE, scratch } from './harness.js';

const { at, put, putModel } = scratch();
const out = at('out.onnx');
const npz = async (name: string, arrays: Record<string, Tensor>) =>
  put(name, await encodeNpz(new Map(Object.entries(arrays))));
const train = (model: string, ...flags: string[]) => onnxgrad('train', model, '-o', out, ...REFERENCE, ...flags);
const report = async (model: string, ...flags: string[]) => {
  const result = await train(model, '--json', ...flags);
  expect(result).toMatchObject({ code: 0 });
  return JSON.parse(result.out);
};
const rows = (count: number, width: number, value: (row: number, column: number) => number) =>
  tensor(Array.from({ length: count }, (_, i) => Array.from({ length: width }, (_, j) => value(i, j))));

const x = rows(12, 3, (i, j) => Math.cos(i + j * j));
const y = tensor(Array.from({ length: 12 }, (_, i) => BigInt(i % 3)));
const [classifier, data] = [putModel('classifier.onnx', linear([3], 3)), await npz('data.npz', { x, y })];

test('byte images with their channels last train as the library does on prepared ones', async () => {
  const model = linear([3, 1, 2], 3);
  const pixel = (row: number, column: number, channel: number) => row * 20 + column * 7 + channel;
  const bytes = Array.from({ length: 72 }, (_, i) => pixel(Math.floor(i / 6), Math.floor(i / 3) % 2, i % 3));
  const prepared = rows(12, 6, (i, j) => (pixel(i, j % 2, j >> 1) / 256 - [0.5, 0.25, 0][j >> 1]) / 2);
  const trainer = await Trainer.create(model, {
    loss: crossEntropy(),
    optimizer: adamw({ learningRate: 0.1 }),
    seed: 3,
    backend: 'reference',
  });
  await trainer.fit({ x: new Tensor('float32', prepared.data, [12, 3, 1, 2]), label: y }, { epochs: 2, batchSize: 5 });
  const files = [put('b.npy', encodeNpy(y)), put('a.npy', encodeNpy(new Tensor('uint8', bytes, [12, 1, 2, 3])))];
  const flags = '--scale 1/256 --mean 0.5,0.25,0 --std 2 --optimizer adamw --lr 0.1 --seed 3 -e 2 -b 5'.split(' ');
  await report(putModel('images.onnx', model), '-d', ...files, ...flags);
  expect((await loadModel(out)).parameters).toEqual((await trainer.snapshot()).parameters);
  trainer.dispose();
});

test.each([
  ['cross-entropy', linear([3], 3), y],
  ['cross-entropy', linear([3], 3), rows(12, 3, (i, j) => Number(i % 3 === j))],
  ['cross-entropy', linear([3], 2, 'softmax'), rows(12, 2, (_, j) => 0.25 + j / 2)],
  ['binary-cross-entropy', linear([3], 3, 'sigmoid'), rows(12, 3, (i, j) => Number(i % 3 >= j))],
  ['binary-cross-entropy', linear([3], 1), tensor(Array.from({ length: 12 }, (_, i) => (i < 3 ? 'yes' : 'no')))],
  ['mse', linear([3], 1), y],
  ['mse', linear([3], 3), x],
])('it picks %s, and the loss falls (%#)', async (loss, model, labels) => {
  const result = await report(putModel('model.onnx', model), '-d', await npz('some.npz', { x, labels }), '-e', '2');
  expect(result.loss).toBe(loss);
  expect(result.epochs[1].loss).toBeLessThan(result.epochs[0].loss);
});

test("a model's own loss, a state with the batch on another axis, and a scalar input", async () => {
  const b = new GraphBuilder();
  const [input, state] = [b.input('x', 'float32', ['batch', 3]), b.input('state', 'float32', [2, 'batch', 3])];
  const sum = b.mul(b.add(b.mul(input, b.parameter('w', tensor([0, 0, 0]))), state), b.input('gain', 'float32', []));
  const model = putModel('own.onnx', b.build({ cost: b.reduceMean(sum, { keepdims: false }) }));
  const result = await report(model, '-d', await npz('x.npz', { x }), 'state=2', 'gain=3');
  expect(result).toMatchObject({ loss: 'cost', epochs: [{ loss: 6 }] });
});

test('validation comes from a split, from files, or from arrays named for it', async () => {
  expect((await train(classifier, '-d', data, '--split', '0.25')).err).toContain('9, and 3 for validation');
  const [heldX, heldY] = [rows(2, 3, (i, j) => i - j), tensor([1, 2])];
  const given = await report(classifier, '-d', data, '--validation', await npz('held.npz', { x: heldX, y: heldY }));
  const beside = await report(
    classifier,
    '-d',
    await npz('all.npz', { x_test: heldX, x_train: x, y_train: y, y_test: heldY }),
  );
  expect(given.epochs[0].validation.loss).toBeGreaterThan(0);
  expect(beside.epochs).toEqual(given.epochs);
});

test.each([
  [{ x, y: tensor([0, 1]) }, /"x" in .* has 12 rows, but "y" in .* has 2/],
  [{ x: rows(12, 4, () => 0), y }, /row 0, like every row, has the shape \[4\], but the input "x" takes \[3\]/],
  [{ x: rows(12, 3, (i) => (i === 5 ? Number.NaN : 0)), y }, /row 5 \(counted from 0\) holds NaN/],
  [{ x, y: rows(12, 1, (i) => (i === 7 ? 3 : 0)) }, /row 7 \(counted from 0\) holds 3.*0 to 2/],
  [{ a: x, b: x, y }, /not clear which array is the input "x"/],
  [{ x }, /--labels/],
])('bad arrays are refused (%#)', async (arrays, message) => {
  expect(await train(classifier, '-d', await npz('bad.npz', arrays))).toMatchObject({
    code: 3,
    err: expect.stringMatching(message),
  });
});

test('rows are not reshaped where that would mix their axes', async () => {
  const turned = await npz('turned.npz', { x: new Tensor('float32', new Float32Array(120), [12, 5, 2]), y });
  expect((await train(putModel('model.onnx', linear([2, 5], 3)), '-d', turned)).err).toContain('has the shape [5, 2]');
});

test('the saved model is the original with the adapter merged in', async () => {
  const result = await report(classifier, '-d', data, '--lora', '1', '--adapter', at('adapter.safetensors'));
  expect(result.trainable.toSorted()).toEqual(['w.lora_a', 'w.lora_b']);
  const original = await loadModel(classifier);
  const merged = await mergeLora(await applyAdapter(original, at('adapter.safetensors')));
  expect((await loadModel(out)).parameters).toEqual(merged.parameters);
  expect(merged.parameters).not.toEqual(original.parameters);
});

test('--requantize keeps the weights of a quantized model in their own form', async () => {
  const small = await quantize(linear([64], 3), { to: 'int4' });
  const flags = ['-d', await npz('wide.npz', { x: rows(12, 64, (i, j) => Math.cos(i + j * j)), y }), '--lora', '1'];
  const path = putModel('small.onnx', small);
  const savedOps = async (...more: string[]) => {
    await report(path, ...flags, ...more);
    return (await loadModel(out)).graph.ops.map(({ definition }) => definition.type);
  };
  expect(await savedOps('--requantize')).toContain('MatMulNBits');
  expect(await savedOps()).not.toContain('MatMulNBits');
  expect((await train(path, '-d', data, '--requantize')).err).toContain('--requantize needs --lora');
});

test('frozen weights stay, and a pattern must match', async () => {
  const b = new GraphBuilder();
  const scaled = b.mul(b.input('x', 'float32', ['batch', 3]), b.parameter('gain', tensor([1, 2, 3])));
  const model = putModel('two.onnx', b.build({ y: b.add(scaled, b.parameter('bias', tensor([1, 0, 0]))) }));
  expect((await report(model, '-d', data, '--freeze', '^g')).trainable).toEqual(['bias']);
  expect((await loadModel(out)).parameters.get('gain')).toEqual(tensor([1, 2, 3]));
  expect(await train(model, '-d', data, '--freeze', 'head')).toMatchObject({ code: 2 });
});

/** A scikit-learn pipeline that fills gaps, scales, and has its classes in an order of its own. */
const pipeline = put(
  'pipeline.onnx',
  file(
    [
      node('ai.onnx.ml.Imputer', 'x', 'filled', { imputed_value_floats: [0.5], replaced_value_float: Number.NaN }),
      node('Mul', 'filled scale', 'scaled'),
      node(
        'ai.onnx.ml.LinearClassifier',
        'scaled',
        'guess y',
        {
          coefficients: [0.5, 0.5, -0.5, -0.5],
          classlabels_strings: { type: 8, strings: ['yes', 'no'].map((text) => Buffer.from(text)) },
          post_transform: 'LOGISTIC',
        },
        { name: '/head/linear' },
      ),
    ],
    {
      opsets: { '': 18, 'ai.onnx.ml': 1 },
      initializer: [stored('scale', [0.5, 2])],
      input: [port('x', ['n', 2])],
      output: [port('y', ['n', 2])],
    },
  ),
);

test('gaps are left to a model that fills them, and its classes keep their order', async () => {
  const trainedOn = async (gap) => {
    const { classes } = await report(
      pipeline,
      '-d',
      put('gaps.csv', `a,b,label\n1,2,no\n3,${gap},yes\n5,6,no\n7,8,no`),
    );
    return [classes, (await loadModel(out)).parameters];
  };
  const wanted = await trainedOn(0.5);
  expect(wanted[0]).toEqual(['yes', 'no']);
  for (const gap of ['', 'NaN']) expect(await trainedOn(gap)).toEqual(wanted);
});

test('inspect tells where weights are and why a constant is none, and --also trains it', async () => {
  const { out: text } = await onnxgrad('inspect', pipeline, '--no-trial', ...REFERENCE);
  expect(text).toMatch(/linear.coefficients +float32\[1, 2\] +2 +head\n/);
  expect(text).toMatch(/scale +float32\[2\] +2 +it shifts or scales the input/);
  const table = put('two.csv', 'a,b,label\n1,2,no\n3,4,yes');
  expect((await report(pipeline, '-d', table, '--trainable', '^head$', '--also', 'scale')).trainable).toHaveLength(2);
  expect((await train(pipeline, '-d', table, '--trainable', 'scale')).err).toContain('--also');
});

test('an input is overwritten only when asked, also through a link', async () => {
  const model = putModel('own-copy.onnx', linear([3], 3));
  const before = readFileSync(model);
  symlinkSync(model, at('link.onnx'));
  const table = put('table.csv', flowerLines().join('\n'));
  for (const flags of [
    ['-o', model],
    ['-o', at('link.onnx')],
    ['--metrics', table],
    ['--checkpoint', model],
  ])
    expect(await train(model, '-d', table, ...flags)).toMatchObject({
      code: 2,
      err: expect.stringContaining('overwrite the input'),
    });
  expect(readFileSync(model)).toEqual(before);
  expect(await train(model, '-d', table, '-o', model, '--force')).toMatchObject({ code: 0 });
  expect(readFileSync(model)).not.toEqual(before);
});

test('a kept checkpoint extends a run, with its metrics and its plot', async () => {
  const flags = ['-d', data, '--split', '0.25', '-b', '4', '--metrics', at('metrics.csv'), '--plot', at('loss.svg')];
  await report(classifier, ...flags, '-e', '3');
  const [model, metrics] = [readFileSync(out), readFileSync(at('metrics.csv'), 'utf8')];
  expect(metrics).toMatch(/^epoch,loss,accuracy,validation_loss,validation_accuracy\n(\d(,[\d.]+){4}\n){3}$/);
  expect(existsSync(`${out}.checkpoint`)).toBe(false);
  flags.push('--checkpoint', at('kept'));
  await report(classifier, ...flags);
  expect(await train(classifier, ...flags)).toMatchObject({ code: 2, err: expect.stringContaining('--resume') });
  expect(await train(classifier, ...flags, '--resume', '--optimizer', 'sgd')).toMatchObject({ code: 3 });
  expect(await train(classifier, ...flags, '--resume', '--scale', '2')).toMatchObject({
    code: 3,
    err: expect.stringContaining('other data'),
  });
  await report(classifier, ...flags, '-e', '3', '--resume');
  expect([readFileSync(out), readFileSync(at('metrics.csv'), 'utf8')]).toEqual([model, metrics]);
  expect(readFileSync(at('loss.svg'), 'utf8').match(/<circle/g)).toHaveLength(6);
});

test('a terminal gets a bar, and a pipe only lines', async () => {
  const args = ['train', classifier, '-d', data, '-o', out, '-b', '2', ...REFERENCE];
  expect((await command(args, true)).err).toMatch(/█+░* epoch 1\/1 {2}batch \d\/6 {2}loss \d/);
  const piped = await command(args);
  expect(piped.out).toMatch(/^epoch 1\/1 {2}loss [\d.]+ {2}accuracy [\d.]+%\nSaved/);
  expect(piped.err).not.toContain('\x1b');
});
