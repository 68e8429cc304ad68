import { readFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { buildBundle } from '../scripts/bundle.mjs';
import type * as source from '../src/node.js';
import { encode } from '../src/onnx/codec.js';
import { SAMPLES } from './onnx/files.js';

const { code, metafile, warnings } = await buildBundle();
const bundled: typeof source = await import(`data:text/javascript;base64,${Buffer.from(code).toString('base64')}`);

test('the whole library is one file, which imports nothing, and is as small as the manual says', () => {
  expect(warnings).toEqual([]);
  expect(Object.values(metafile.outputs)).toMatchObject([
    { imports: [], exports: expect.arrayContaining(['Trainer', 'extend', 'ort']) },
  ]);
  expect(gzipSync(code).length).toBeLessThanOrEqual(290_000);
});

test('a page that loads and runs models, on any backend, takes at most 250 kB gzipped', async () => {
  const core = await buildBundle("export { Executor, loadModel, tensor } from './src/browser.ts';");
  expect(gzipSync(core.code).length).toBeLessThanOrEqual(250_000);
});

const files = { ...SAMPLES };
for (const name of ['every-field', 'function-default', 'unknown-fields'])
  files[name] = new Uint8Array(readFileSync(new URL(`onnx/round-trip/${name}.onnx`, import.meta.url)));

test.each(Object.keys(files))('its part of protobufjs gives %s back byte for byte', async (name) => {
  expect(bundled.encodeModel(await bundled.loadModel(files[name]))).toEqual(files[name]);
});

test('it reads and writes each form of a number as the source does', async () => {
  const many = (values) => Array.from({ length: 200 }, (_, i) => values[i % values.length]);
  const initializer = [
    { dataType: 1, floatData: many([1.5, -0, Infinity]) },
    { dataType: 11, doubleData: many([Math.PI, 5e-324]) },
    { dataType: 6, int32Data: many([-1, 2 ** 31 - 1]) },
    { dataType: 7, int64Data: many(['-9223372036854775808', '9007199254740993', -1]) },
    { dataType: 13, uint64Data: many(['18446744073709551615', 2 ** 40]) },
  ].map((fields, i) => ({ name: `é${i}`, dims: [200], ...fields }));
  const output = initializer.map(({ name }) => ({ name }));
  const message = { irVersion: 10, opsetImport: [{ version: 21 }], graph: { name: 'g', initializer, output } };
  const model = await bundled.loadModel(message);
  expect(bundled.encodeModel(model)).toEqual(encode('ModelProto', message));
  expect([...model.value('é3').constant.data.slice(0, 3)]).toEqual([-(2n ** 63n), 2n ** 53n + 1n, -1n]);
  expect([...model.value('é4').constant.data.slice(0, 2)]).toEqual([2n ** 64n - 1n, 2n ** 40n]);
  await expect(bundled.loadModel(bundled.encodeModel(model).slice(0, 900))).rejects.toThrow(/cut short/);
});
