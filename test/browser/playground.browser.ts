import { join } from 'node:path';
import { build, type PreviewServer, preview } from 'vite';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Executor, encodeModel, GraphBuilder, loadModel, Tensor } from '../../dist/node.js';
import { loadMnist } from '../../examples/mnist-data.mjs';
import { inRepository, useChromium, useFolder } from './harness.js';

const folder = useFolder();
const open = useChromium();
let server: PreviewServer;

beforeAll(async () => {
  const config = { root: inRepository('playground'), logLevel: 'error', build: { outDir: join(folder, 'site') } };
  await build(config);
  server = await preview({ ...config, preview: { port: 0 } });
});
afterAll(() => server?.close());

const openPlayground = (hash = '') => open(server.resolvedUrls.local[0] + hash);

test('it listens on loopback, and its page is isolated', async () => {
  expect(server.httpServer.address().address).toBe('127.0.0.1');
  const { page } = await openPlayground();
  expect(await page.evaluate(() => crossOriginIsolated)).toBe(true);
});

test('it trains, reads a drawn digit, and gives a trained model to download', async () => {
  const { page, errors } = await openPlayground();
  await page.getByLabel('Images').selectOption('1200');
  await page.getByRole('button', { name: 'Train' }).click();
  await page.locator('#train-status:not([data-state=busy])').waitFor();
  expect(await page.locator('#train-status').textContent()).toMatch(/^Trained on wasm/);
  expect(Number.parseFloat(await page.locator('#accuracy').textContent())).toBeGreaterThan(75);

  await page.locator('#pad').scrollIntoViewIfNeeded();
  const { x, y, width, height } = await page.locator('#pad').boundingBox();
  await page.mouse.move(x + 0.55 * width, y + 0.2 * height);
  await page.mouse.down();
  await page.mouse.move(x + 0.45 * width, y + 0.8 * height, { steps: 3 });
  await page.mouse.up();
  await expect.poll(() => page.locator('#guess').textContent(), { timeout: 30_000 }).toBe('1');

  const [download] = await Promise.all([
    page.waitForEvent('download'),
    page.getByRole('button', { name: 'Download' }).click(),
  ]);
  const executor = await Executor.create(await loadModel(await download.path()), { backend: 'wasm', threads: 1 });
  const { image, label } = await loadMnist('t10k');
  const first = new Tensor('float32', image.data.subarray(0, 100 * 28 * 28), [100, 1, 28, 28]);
  const rows = (await executor.run({ image: first })).logits.toArray();
  executor.dispose();
  expect(rows.filter((row, i) => row.indexOf(Math.max(...row)) === label.data[i]).length).toBeGreaterThan(75);
  expect(errors).toEqual([]);
});

test('it trains on webgpu, and can be stopped', async () => {
  const { page, errors } = await openPlayground();
  await page.getByLabel('Backend').selectOption('webgpu');
  await page.getByRole('button', { name: 'Train' }).click();
  await page.locator('#loss:not(:text-is("–")), #train-status[data-state=error]').first().waitFor();
  expect(await page.locator('#train-status').textContent()).toMatch(/^Training on webgpu/);
  await page.getByRole('button', { name: 'Stop' }).click();
  await page.locator('#train-status:not([data-state=busy])').waitFor();
  expect(await page.locator('#train-status').textContent()).toMatch(/^Stopped/);
  expect(errors).toEqual([]);
});

test('it shows the ports and the graph of a file, with names as text, and says what is wrong with a bad one', async () => {
  const { page, errors } = await openPlayground('#inspect');
  const name = '<img src=x><b>&amp;';
  const b = new GraphBuilder();
  const scaled = b.mul(b.input(name, 'float32', ['batch', 3]), b.parameter('w', new Tensor('float32', [1, 2, 3])));
  const buffer = Buffer.from(encodeModel(b.build({ y: b.abs(scaled) })));
  const choose = (file) => page.locator('#file').setInputFiles({ mimeType: 'application/octet-stream', ...file });
  await choose({ name: '<b>.onnx', buffer });
  await page.getByRole('heading', { name: '<b>.onnx' }).waitFor();
  expect(await page.locator('#inputs td').allTextContents()).toEqual([name, 'float32', '[batch, 3]']);
  expect(await page.locator('#graph text').allTextContents()).toEqual(expect.arrayContaining([name, 'Abs']));
  expect(await page.locator('#inspect :is(img, b)').count()).toBe(0);

  await page.getByLabel('With its gradient').check();
  expect(await page.locator('#graph .backward text').allTextContents()).toContain('AbsGrad');

  await choose({ name: 'notes.onnx', buffer: Buffer.from('This is no model.') });
  expect(await page.locator('#inspect-status[data-state=error]').textContent()).toMatch(/notes\.onnx.*cannot load/);
  expect(errors).toEqual([]);
});
