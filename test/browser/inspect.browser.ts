/** The playground's tab that shows a model. */
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { encodeModel, GraphBuilder, layers, quantize, saveModel, Tensor } from '../../dist/node.js';
import { DESKTOP, PHONE, usePlayground } from './harness.js';

const { folder, open } = usePlayground();
const LAYERS = 30;
const WIDTH = 64;
const DECODER = join(folder, 'decoder.onnx');
const ITS_DATA = `${DECODER}.data`;

/** Each layer has two cache inputs and two cache outputs, and all of them read one mask. */
function decoder() {
  const b = new GraphBuilder({ seed: 1 });
  const input = (name) => b.input(name, 'float32', ['length', WIDTH]);
  const mask = input('mask');
  const outputs = {};
  let x = input('x');
  for (let layer = 0; layer < LAYERS; layer++) {
    x = b.scope(`model/layers.${layer}`, () => {
      const mixed = layers.dense(b, 'mix', b.mul(x, mask), { units: WIDTH });
      for (const part of ['key', 'value'])
        outputs[`present.${layer}.${part}`] = b.concat([input(`past_key_values.${layer}.${part}`), mixed], { axis: 0 });
      return b.tanh(mixed);
    });
  }
  return b.build({ y: b.scope('head', () => b.relu(x)), ...outputs });
}

beforeAll(async () => saveModel(await quantize(decoder(), { to: 'int4' }), DECODER, { externalData: true }));

const fileOf = (name, model) => ({
  name,
  mimeType: 'application/octet-stream',
  buffer: Buffer.from(encodeModel(model)),
});

async function openTab(viewport = DESKTOP) {
  const { page, errors } = await open('#inspect', viewport);
  const settled = async () => {
    for (const id of ['inspect-status', 'graph-status'])
      await page.locator(`#${id}:not([data-state=busy])`).waitFor({ state: 'attached' });
  };
  const choose = async (...files) => {
    await page.locator('#file').setInputFiles(files);
    await settled();
  };
  return { page, errors, settled, choose, textsOf: (selector) => page.locator(selector).allTextContents() };
}

describe.each([DESKTOP, PHONE])('at $width px', (viewport) => {
  test('a decoder is a chain of layers, with its caches as groups, in text that can be read', async () => {
    const { page, errors, choose, textsOf } = await openTab(viewport);
    await choose(DECODER, ITS_DATA);
    expect(await textsOf('#inputs td:first-child')).toEqual(['mask', 'x', 'past_key_values.* (60)']);
    expect(await textsOf('#graph .port text:first-of-type')).toEqual([
      'mask',
      'x',
      'past_key_values.*',
      'y',
      'present.*',
    ]);
    const boxes = await page
      .locator('#graph [data-scope^="model/layers."]')
      .evaluateAll((all) => all.map((box) => box.getBoundingClientRect().y));
    expect(boxes).toEqual([...new Set(boxes)].sort((a, b) => a - b));
    expect(boxes).toHaveLength(LAYERS);
    const heights = await page
      .locator('#graph text')
      .evaluateAll((all) => all.map((text) => text.getBoundingClientRect().height));
    expect(Math.min(...heights)).toBeGreaterThanOrEqual(11);
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(viewport.width);
    expect(errors).toEqual([]);
  });

  test('the graph pans and zooms, and a box unfolds in its place on a click', async () => {
    const { page, errors, choose, settled, textsOf } = await openTab(viewport);
    await choose(DECODER, ITS_DATA);
    await page.locator('#graph').scrollIntoViewIfNeeded();
    const layer = page.locator('#graph [data-scope="model/layers.0"]');
    const frame = await page.locator('#graph').boundingBox();
    const before = await layer.boundingBox();
    const start = { x: Math.round(frame.x) + 20, y: Math.round(frame.y) + 200 };
    await page.mouse.move(start.x, start.y);
    await page.mouse.down();
    await page.mouse.move(start.x + 10, start.y + 30, { steps: 2 });
    await page.mouse.up();
    const panned = await layer.boundingBox();
    expect([panned.x - before.x, panned.y - before.y]).toEqual([expect.closeTo(10, 0), expect.closeTo(30, 0)]);
    await page.mouse.wheel(0, 100);
    await expect.poll(async () => (await layer.boundingBox()).width).toBeLessThan(panned.width - 5);

    const { x, y, width, height } = await layer.boundingBox();
    const worker = page.waitForEvent('worker');
    await page.mouse.click(x + width / 2, y + height / 2);
    await worker;
    await settled();
    expect(await textsOf('#graph [data-scope^="model/layers.0"] text:first-of-type')).toEqual(
      expect.arrayContaining(['Mul', 'Tanh']),
    );
    expect((await layer.first().boundingBox()).y).toBeCloseTo(y, -1);
    await page.getByRole('button', { name: 'Fold all' }).click();
    await expect.poll(() => layer.count()).toBe(1);
    expect(errors).toEqual([]);
  });
});

test('the nodes inside an If are counted and drawn', async () => {
  const { choose, textsOf } = await openTab();
  const b = new GraphBuilder();
  const x = b.input('x', 'float32', [2]);
  const [y] = b.if(
    b.input('flag', 'bool', []),
    (b) => [b.exp(b.neg(x))],
    (b) => [b.tanh(x)],
  );
  await choose(fileOf('branches.onnx', b.build({ y })));
  expect(await textsOf('#summary')).toEqual(['Nodes: 4. Weights: 0.']);
  expect((await textsOf('#graph .forward text:first-of-type')).sort()).toEqual(['Exp', 'If', 'Neg', 'Tanh']);
});

test('quantized weights are counted, apart from the trainable ones, and a model with none of those has a gradient', async () => {
  const { page, choose, settled, textsOf } = await openTab();
  await choose(DECODER, ITS_DATA);
  expect((await textsOf('#summary'))[0]).toContain('Weights: 124,800, of which 1,920 are trainable.');

  const b = new GraphBuilder();
  const matrix = b.dequantizeLinear(b.constant(new Tensor('int8', [1, 2, 3, 4, 5, 6], [3, 2])), b.constant(0.5));
  await choose(fileOf('bytes.onnx', b.build({ y: b.matMul(b.input('x', 'float32', [1, 3]), matrix) })));
  expect((await textsOf('#summary'))[0]).toContain('Weights: 6, of which 0 are trainable.');
  await page.getByLabel('With its gradient').check();
  await settled();
  expect(await textsOf('#graph .port text')).toContain('x.grad');
});

test.each([
  ['its model', [DECODER, ITS_DATA], /keeps its weights in decoder\.onnx\.data\. Choose that too/],
  ['its data', [ITS_DATA, DECODER], /Choose its \.onnx file too/],
])('given only %s, it asks for the other file, and takes it', async (_, [first, second], question) => {
  const { choose, textsOf } = await openTab();
  await choose(first);
  expect((await textsOf('#inspect-status'))[0]).toMatch(question);
  await choose(second);
  expect(await textsOf('#inspect-status, #model-name')).toEqual(['', 'decoder.onnx']);
});

test('names stay text, and a load that fails clears the old model', async () => {
  const { page, errors, choose, settled, textsOf } = await openTab();
  const name = '<img src=x><b>&amp;';
  const b = new GraphBuilder();
  const scaled = b.mul(b.input(name, 'float32', ['batch', 3]), b.parameter('w', new Tensor('float32', [1, 2, 3])));
  await choose(fileOf('<b>.onnx', b.build({ y: b.abs(scaled) })));
  expect(await textsOf('#model-name, #inputs td')).toEqual(['<b>.onnx', name, 'float32', '[batch, 3]']);
  expect(await textsOf('#graph text')).toEqual(expect.arrayContaining([name, 'Abs']));
  expect(await page.locator('#inspect :is(img, b)').count()).toBe(0);
  await page.getByLabel('With its gradient').check();
  await settled();
  expect(await textsOf('#graph .backward text')).toContain('AbsGrad');

  await choose({ name: 'notes.onnx', mimeType: 'text/plain', buffer: Buffer.from('This is no model.') });
  expect((await textsOf('#inspect-status[data-state=error]'))[0]).toMatch(/notes\.onnx.*cannot load/);
  expect(await textsOf('#model-name, #inputs td, #operators li, #graph text')).toEqual(['']);
  expect(errors).toEqual([]);
});
