import { expect, test } from 'vitest';
import { Executor, loadModel, Tensor } from '../../dist/node.js';
import { loadMnist } from '../../examples/mnist-data.mjs';
import { PHONE, usePlayground } from './harness.js';

const { open: openPlayground, server } = usePlayground();

test('it listens on loopback, and its page is isolated', async () => {
  expect(server().httpServer.address().address).toBe('127.0.0.1');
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

async function expectMessageByButton(page, pattern) {
  const status = page.locator('#train-status[data-state=error]');
  expect(await status.textContent()).toMatch(pattern);
  const message = await status.boundingBox();
  const button = await page.getByRole('button', { name: 'Train' }).boundingBox();
  expect(message.y - button.y).toBeLessThan(120);
  expect(message.y + message.height).toBeLessThan(PHONE.height);
}

test('on a phone without a GPU, it says by the button what to do, and downloads nothing', async () => {
  const { page, requests } = await openPlayground('', PHONE);
  await page.evaluate(() => Object.assign(navigator.gpu, { requestAdapter: async () => null }) && undefined);
  await page.getByLabel('Backend').selectOption('webgpu');
  await page.getByRole('button', { name: 'Train' }).click();
  await expectMessageByButton(page, /no GPU.*Choose WebAssembly/);
  expect(requests.filter((path) => path.includes('idx'))).toEqual([]);
});

test('it shows how far the download is, and what to do when that is cut', async () => {
  const { page, errors } = await openPlayground('', PHONE);
  const held = new Promise((resolve) => page.route(/train-images/, resolve));
  await page.getByRole('button', { name: 'Train' }).click();
  await page.getByText('Loading MNIST: 1.6 of 11.0 MB').waitFor();
  await (await held).abort();
  await expectMessageByButton(page, /could not be downloaded.*press Train again/);
  expect(await page.getByRole('button', { name: 'Train' }).isEnabled()).toBe(true);
  expect(errors).toEqual([]);
});
