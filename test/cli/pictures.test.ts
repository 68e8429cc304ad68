import { mkdirSync, rmSync } from 'node:fs';
import ort from 'onnxruntime-node';
import { beforeAll, expect, test } from 'vitest';
import { encodeNpy } from '../../src/data/formats/npy.js';
import { GraphBuilder, layers, loadModel, Tensor, tensor } from '../../src/node.js';
import { plain } from '../data/fixtures.js';
import { linear, onnxgrad, REFERENCE, reported, scratch } from './harness.js';

const { at, put, putModel } = scratch();

/** A classifier of 100 classes, or its feature map alone. */
function network(end: 'softmax' | 'map', batch: number | string = 'batch') {
  const b = new GraphBuilder({ seed: 1 });
  const map = b.tanh(
    layers.conv(b, 'conv', b.input('pixels', 'float32', [batch, 3, 4, 4]), { channels: 6, kernel: 3 }),
  );
  if (end === 'map') return b.build({ map });
  const pooled = b.named('pooled', b.reshape(b.globalAveragePool(map), [batch === 1 ? 1 : -1, 6]));
  return b.build({ scores: b.softmax(layers.dense(b, 'fc', pooled, { units: 100 })) });
}

const CLASSES = ['__proto__', 'grün', 'red'];
const colourOf = (label: number, i: number) => ({
  r: label === 2 ? 250 : 9 * i,
  g: label === 1 ? 250 : 5 * i,
  b: label === 0 ? 250 : 0,
});
const photos = at('photos');
const out = at('out.onnx');
const classifier = putModel('classifier.onnx', network('softmax'));
const train = (model: string, ...flags: string[]) =>
  onnxgrad('train', model, '-d', photos, '-o', out, '-b', '8', '--json', '--force', ...REFERENCE, ...flags);
const NEW_HEAD = ['--new-head', '--head-learning-rate', '0.1', '-e', '4'];

beforeAll(async () => {
  for (const [label, name] of CLASSES.entries()) {
    mkdirSync(at(`photos/${name}`), { recursive: true });
    put(`photos/${name}/.DS_Store`, 'x');
    for (let i = 0; i < 10; i++) {
      const format = i % 2 ? 'png' : 'jpeg';
      put(
        `photos/${name}/${i}.${format}`,
        await plain(colourOf(label, i), 5 + i, 8)
          .toFormat(format)
          .toBuffer(),
      );
    }
  }
});

test.each([
  ['a classifier', network('softmax'), /6 features of "pooled"\n/],
  ['one with a batch of 1', network('softmax', 1), /6 features of "pooled"\n/],
  ['a feature map', network('map'), /6 features of "map", pooled\n/],
])('a new head on %s learns a folder, and predict needs only the file', async (_, model, place) => {
  const result = await train(putModel('model.onnx', model), ...NEW_HEAD, '--scale', '1/100', '--mean', '1,0,0');
  expect(result.err).toMatch(place);
  expect(JSON.parse(result.out)).toMatchObject({ classes: CLASSES, heldOut: { rows: 6, accuracy: 1 } });
  const answers = await reported('predict', out, at('photos/red/3.png'), at('photos/grün'), ...REFERENCE);
  expect(answers.map(({ label }) => label)).toEqual(['red', ...Array(10).fill('grün')]);
  expect(Object.keys(answers[0].probabilities)).toEqual(CLASSES);

  const pixels = [250 / 100 - 1, 15 / 100, 0].flatMap((value) => Array(16).fill(value));
  const session = await ort.InferenceSession.create(out);
  const { probabilities } = await session.run({ pixels: new ort.Tensor('float32', pixels, [1, 3, 4, 4]) });
  expect(Object.values(answers[0].probabilities)).toEqual(Array.from(probabilities.data, (p) => expect.closeTo(p, 5)));
});

test('a second new head replaces the first, and adapters leave it out', async () => {
  await train(classifier, ...NEW_HEAD);
  const { trainable } = JSON.parse((await train(out, ...NEW_HEAD, '--lora', '2')).out);
  expect(trainable.toSorted()).toEqual(['conv/weight.lora_a', 'conv/weight.lora_b', 'head/bias', 'head/weight']);
  expect([...(await loadModel(out)).parameters.keys()].sort()).toEqual([
    'conv/bias',
    'conv/weight',
    'head/bias',
    'head/weight',
  ]);
});

test('without a new head, few classes on a wide output get a warning, and too many an error', async () => {
  expect((await train(classifier, '-e', '1')).err).toMatch(
    /Warning: the data has 3 of the model's 100 classes.*--new-head/,
  );
  expect((await train(putModel('two.onnx', linear([3, 4, 4], 2)))).err).toMatch(
    /3 classes, but "scores" gives 2 values. Give --new-head/,
  );
  expect((await train(putModel('map.onnx', network('map')))).err).toMatch(/no list of classes.*--new-head/);
});

test('the scaling and the classes that are published with a model are used', async () => {
  mkdirSync(at('published/onnx'), { recursive: true });
  const b = new GraphBuilder();
  const means = b.reduceMean(b.input('x', 'float32', ['batch', 3, 'height', 'width']), [2, 3], { keepdims: false });
  const model = putModel('published/onnx/model.onnx', b.build({ means }));
  put(
    'published/preprocessor_config.json',
    '{"size":{"height":4},"image_mean":[0.5,0.5,0.5],"image_std":[0.5,0.5,0.5]}',
  );
  put('published/config.json', '{"id2label":{"0":"r","1":"g","2":"b"}}');
  const picture = put('lime.png', await plain('lime').png().toBuffer());
  expect(await reported('predict', model, picture, '--as', 'numbers', ...REFERENCE)).toEqual([{ value: [-1, 1, -1] }]);
  expect((await onnxgrad('predict', model, picture, ...REFERENCE)).out).toMatch(
    /lime.png +g 78.7% +\(r 10.7%, b 10.7%\)/,
  );
});

test('the classes of a published model keep their places', async () => {
  mkdirSync(at('named'));
  put('named/config.json', JSON.stringify({ id2label: { 0: 'RED', 1: 'other', 2: '__proto__', 3: 'grün' } }));
  const { classes, heldOut } = JSON.parse(
    (await train(putModel('named/model.onnx', linear([3, 4, 4], 4)), '--lr', '0.05')).out,
  );
  expect(classes).toEqual(['RED', 'other', '__proto__', 'grün']);
  expect(heldOut.accuracy).toBe(1);
});

test('files that are no pictures are all named before training starts', async () => {
  const bad = [put('photos/red/cut.png', '\x89PNG'), put('photos/red/notes.txt', 'hello')];
  const result = await train(classifier, ...NEW_HEAD);
  for (const path of bad) rmSync(path);
  expect(result).toMatchObject({ code: 3, err: expect.stringMatching(/cut.png": it is damaged.*notes.txt/) });
  expect(result.err).not.toContain('epoch');
});

test('a picture, a folder of parts, or a folder with no model gets advice', async () => {
  const errorOf = async (...args: string[]) => (await onnxgrad('train', ...args, '-o', out)).err;
  expect(await errorOf(classifier, '-d', put('a.png', await plain('red').png().toBuffer()))).toMatch(/it is a picture/);
  expect(await errorOf('-d', photos)).toMatch(/Pictures need a model/);
  for (const part of ['train', 'val']) {
    mkdirSync(at(`parts/${part}/cat`), { recursive: true });
    put(`parts/${part}/cat/a.png`, '');
  }
  expect(await errorOf(classifier, '-d', at('parts'), '--new-head')).toMatch(/parts of the data and not classes/);
});

test('arrays get a new head too, and predict applies the scaling that they were trained with', async () => {
  const bytes = Array.from({ length: 12 * 48 }, (_, i) =>
    Math.floor(i / 16) % 3 === Math.floor(i / 48) % 3 ? 255 : 0,
  );
  const x = put('x.npy', encodeNpy(new Tensor('uint8', bytes, [12, 3, 4, 4])));
  const labels = Array.from({ length: 12 }, (_, i) => [5, 7, 30][i % 3]);
  const args = ['-d', x, '-l', put('y.npy', encodeNpy(tensor(labels))), '--scale', '1/255', '-o', out];
  await reported('train', classifier, ...args, ...NEW_HEAD, '-e', '20', ...REFERENCE);
  const answers = await reported('predict', out, x, ...REFERENCE);
  expect(answers.map(({ label }) => Number(label))).toEqual(labels);
  const run = await reported('run', out, '-i', x, '--scale', '1/255', ...REFERENCE);
  expect(answers.flatMap(({ probabilities }) => Object.values(probabilities))).toEqual(run.probabilities.data);
});
