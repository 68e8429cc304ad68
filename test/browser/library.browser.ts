/** The built package, installed in a project of its own, as pages and bundlers meet it. */
import { cpSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as esbuild from 'esbuild';
import * as vite from 'vite';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import * as extend from '../../dist/extend.js';
import * as onnxgrad from '../../dist/node.js';
import * as ort from '../../dist/ort/node.js';
import { ISOLATION, serveFiles } from '../../scripts/chromium.mjs';
import { inRepository, useChromium, useFolder } from './harness.js';
import { scenario } from './pages/scenario.js';

const POLICY = "script-src 'self' 'wasm-unsafe-eval'";
const policy = (text) => ({ 'content-security-policy': text });
const TWO_THREADS = { backend: 'wasm', threads: 2 };

const project = useFolder();
const open = useChromium();
/** What the reference backend makes of the scenario, in Node. */
let expected: { losses: number[]; logits: number[] };

const writePage = (name, script) =>
  writeFileSync(
    join(project, `${name}.html`),
    `<!doctype html><link rel="icon" href="data:,">${script ? `<script type="module" src="./${script}"></script>` : ''}`,
  );

beforeAll(async () => {
  cpSync(inRepository('test/browser/pages'), project, { recursive: true });
  cpSync(inRepository('dist/onnxgrad.min.js'), join(project, 'onnxgrad.min.js'));
  // A copy, since Vite treats a linked package as source.
  for (const name of ['dist', 'package.json'])
    cpSync(inRepository(name), join(project, 'node_modules/onnxgrad', name), { recursive: true });
  symlinkSync(inRepository('node_modules/onnxruntime-common'), join(project, 'node_modules/onnxruntime-common'));
  writeFileSync(join(project, 'package.json'), '{ "type": "module" }');
  for (const name of ['plain', 'in-worker', 'esbuild']) writePage(name, `${name}.js`);
  writePage('index', 'bundled.js');
  writePage('blank');
  expected = await scenario(onnxgrad, extend, ort, { backend: 'reference' });
  expect(expected.losses.at(-1)).toBeLessThan(expected.losses[0] / 2);
});

async function serve(headers) {
  const { origin, close } = await serveFiles((path) => join(project, path), headers);
  onTestFinished(close);
  return origin;
}

async function visit(url, options) {
  const { page, errors, requests } = await open(`${url}?${new URLSearchParams({ options: JSON.stringify(options) })}`);
  const outcome = await page.evaluate(() => globalThis.outcome);
  expect(errors).toEqual([]);
  return { ...outcome, requests, workers: page.workers().length };
}

function expectTrained(outcome, facts) {
  const near = (values) => values.map((value) => expect.closeTo(value, 2));
  expect(outcome.error).toBeUndefined();
  expect(outcome).toMatchObject({ ...facts, tripled: [3, -6] });
  expect(outcome.losses).toEqual(near(expected.losses));
  expect(outcome.logits).toEqual(near(expected.logits));
  expect(outcome.nextResumed).toEqual(outcome.next);
}

test('an isolated page trains on two threads, with no side files', async () => {
  const outcome = await visit(`${await serve(ISOLATION)}/plain.html`, TWO_THREADS);
  expectTrained(outcome, { backend: 'wasm', threads: 2, reasons: [], workers: 1 });
  const files = outcome.requests.filter((path) => path.startsWith('/'));
  expect(files.sort()).toEqual(['/onnxgrad.min.js', '/plain.html', '/plain.js', '/scenario.js']);
});

test('a page that is not isolated trains on one thread, and says why', async () => {
  const outcome = await visit(`${await serve()}/plain.html`, { threads: 2 });
  expectTrained(outcome, { backend: 'wasm', threads: 1, workers: 0 });
  expect(outcome.reasons.at(-1)).toMatch(/not cross-origin isolated/);
});

test('a worker trains, with workers of its own', async () => {
  expectTrained(await visit(`${await serve(ISOLATION)}/in-worker.html`, TWO_THREADS), { threads: 2, reasons: [] });
});

test.each(['plain', 'in-worker'])('a policy that forbids blob workers leaves one thread: %s', async (name) => {
  const outcome = await visit(`${await serve({ ...ISOLATION, ...policy(POLICY) })}/${name}.html`, TWO_THREADS);
  expectTrained(outcome, { threads: 1, reasons: [expect.stringContaining('worker-src blob:')] });
});

test('a policy that allows blob workers gets its threads', async () => {
  const origin = await serve({ ...ISOLATION, ...policy(`${POLICY}; worker-src blob:`) });
  expectTrained(await visit(`${origin}/plain.html`, TWO_THREADS), { threads: 2, reasons: [] });
});

test('a policy that forbids WebAssembly makes auto take the reference backend, and wasm an error', async () => {
  const url = `${await serve(policy("script-src 'self'"))}/plain.html`;
  const outcome = await visit(url, {});
  expectTrained(outcome, { backend: 'reference' });
  expect(outcome.reasons.at(-1)).toMatch(/WebAssembly may not be compiled/);
  expect(await visit(url, { backend: 'wasm' })).toMatchObject({ code: 'BACKEND_UNAVAILABLE' });
});

test('a page trains on webgpu', async () => {
  expectTrained(await visit(`${await serve(policy(POLICY))}/plain.html`, { backend: 'webgpu' }), { backend: 'webgpu' });
});

test('esbuild bundles it with no configuration', async () => {
  const files = { entryPoints: [join(project, 'bundled.js')], outfile: join(project, 'esbuild.js') };
  const { warnings } = await esbuild.build({ ...files, bundle: true, minify: true });
  expect(warnings).toEqual([]);
  expectTrained(await visit(`${await serve(ISOLATION)}/esbuild.html`, TWO_THREADS), { threads: 2 });
});

test('Vite bundles it with no configuration', async () => {
  await vite.build({ root: project, base: './', logLevel: 'error' });
  const origin = await serve({ ...ISOLATION, ...policy(`${POLICY}; worker-src blob:`) });
  expectTrained(await visit(`${origin}/dist/index.html`, TWO_THREADS), { threads: 2 });
});

test("Vite's development server serves it with no configuration", async () => {
  const server = await vite.createServer({ root: project, logLevel: 'error', server: { host: '127.0.0.1', port: 0 } });
  onTestFinished(() => server.close());
  await server.listen();
  expectTrained(await visit(server.resolvedUrls.local[0], {}), { backend: 'wasm' });
});

/** The source of a function to run in a blank page. It is text, since the test runner rewrites `import()`. */
async function inBlankPage(source) {
  const { page } = await open(`${await serve()}/blank.html`);
  return page.evaluate(`import('./onnxgrad.min.js').then(${source})`);
}

test('a model loads from a URL with progress, and a missing one is a coded error', async () => {
  const b = new onnxgrad.GraphBuilder();
  const bytes = onnxgrad.encodeModel(
    b.build({ y: onnxgrad.layers.dense(b, 'fc', b.input('x', 'float32', [1, 99]), { units: 99 }) }),
  );
  writeFileSync(join(project, 'dense.onnx'), bytes);
  const outcome = await inBlankPage(async ({ loadModel }) => {
    const reports = [];
    const { inputs } = await loadModel('dense.onnx', { onProgress: (progress) => reports.push(progress) });
    return {
      last: reports.at(-1),
      input: inputs[0].name,
      missing: await loadModel('missing.onnx').catch(({ code }) => code),
    };
  });
  expect(outcome).toEqual({ last: { loaded: bytes.length, total: bytes.length }, input: 'x', missing: 'IO_ERROR' });
});

test('the page goes on drawing during a fit', async () => {
  const code = await inBlankPage(async ({ GraphBuilder, layers, meanSquaredError, Trainer, tensor }) => {
    const b = new GraphBuilder();
    const model = b.build({ y: layers.dense(b, 'fc', b.input('x', 'float32', ['n', 1]), { units: 1 }) });
    const trainer = await Trainer.create(model, { loss: meanSquaredError({ output: 'y', target: 't' }) });
    const controller = new AbortController();
    // Only a frame ends this fit in time.
    const onBatchEnd = ({ epoch }) => epoch === 2 && requestAnimationFrame(() => controller.abort());
    const options = { epochs: 1e6, onBatchEnd, signal: controller.signal };
    return trainer.fit({ x: tensor([[1]]), t: tensor([[2]]) }, options).then(
      () => 'finished',
      ({ code }) => code,
    );
  });
  expect(code).toBe('ABORTED');
});
