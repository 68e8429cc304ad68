// Runs a contestant in a page of headless Chromium. The page times its own calls, so that driving it costs nothing.
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { ISOLATION, launchChromium, serveFiles } from '../../scripts/chromium.mjs';
import { feeds, job, serve } from './serve.mjs';

const here = (path) => fileURLToPath(new URL(path, import.meta.url));
const FILES = {
  '/': here('../pages/index.html'),
  '/contestants.mjs': here('../pages/contestants.mjs'),
  '/onnxgrad.min.js': here('../../dist/onnxgrad.min.js'),
  '/model.onnx': job.path,
  ...Object.fromEntries(Object.values(job.feeds).map(({ file }, position) => [`/feed${position}`, file])),
};
const PEER_FOLDER = here('../node_modules/onnxruntime-web/dist');

const { origin } = await serveFiles((path) => FILES[path] ?? join(PEER_FOLDER, path), ISOLATION);
const browser = await launchChromium();
const page = await browser.newPage();
await page.goto(origin);
const ports = Object.entries(feeds).map(([name, { type, dims, data }]) => ({
  name,
  type,
  dims,
  array: data.constructor.name,
}));
const contestant = await page.evaluateHandle(async (settings) => (await import('/contestants.mjs')).enter(settings), {
  library: job.library,
  backend: job.backend,
  threads: job.threads,
  ports,
});

await serve(() => contestant.evaluate(async ({ call }) => Array.from(await call(), Number)), {
  details: () => contestant.evaluate(({ details }) => details?.()),
  time: (budget) => contestant.evaluate(({ time }, milliseconds) => time(milliseconds), budget),
  close: () => browser.close(),
});
