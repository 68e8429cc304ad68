/** The built `onnxgrad/data`, as a bundler and a page meet it. */
import { cpSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import * as esbuild from 'esbuild';
import { parquetWriteBuffer } from 'hyparquet-writer';
import sharp from 'sharp';
import { expect, onTestFinished, test } from 'vitest';
import { serveFiles } from '../../scripts/chromium.mjs';
import { encodeNpz } from '../../src/data/formats/npz.js';
import { tensor } from '../../src/node.js';
import { CONFIG, idsOf, plain, TEMPLATE, tokenizerJson } from '../data/fixtures.js';
import { inRepository, useChromium, useFolder } from './harness.js';

const project = useFolder();
const open = useChromium();

test('a page reads tables, arrays, pictures and a tokenizer', async () => {
  for (const name of ['dist', 'package.json'])
    cpSync(inRepository(name), join(project, 'node_modules/onnxgrad', name), { recursive: true });
  cpSync(inRepository('test/browser/pages/data.js'), join(project, 'data.js'));
  const twoPixels = sharp(Uint8Array.of(255, 0, 0, 0, 0, 255), { raw: { width: 2, height: 1, channels: 3 } });
  const files = {
    'index.html': '<!doctype html><link rel="icon" href="data:,"><script type="module" src="./built.js"></script>',
    'rows.csv.gz': gzipSync('name;size\r\né;1,5\r\n'),
    'rows.parquet': new Uint8Array(parquetWriteBuffer({ columnData: [{ name: 'size', data: [1.5], type: 'DOUBLE' }] })),
    'arrays.npz': await encodeNpz(new Map([['x', tensor([1, 2])]])),
    'turned.png': await twoPixels.withMetadata({ orientation: 6 }).png().toBuffer(),
    'clear.png': await plain({ r: 0, g: 0, b: 0, alpha: 0 }, 4, 4, 4).png().toBuffer(),
    'tokenizer.json': JSON.stringify(tokenizerJson(false)),
    'tokenizer_config.json': JSON.stringify({ ...CONFIG, chat_template: TEMPLATE }),
  };
  for (const [name, content] of Object.entries(files)) writeFileSync(join(project, name), content);
  await esbuild.build({
    absWorkingDir: project,
    entryPoints: ['data.js'],
    outfile: 'built.js',
    bundle: true,
    format: 'esm',
  });

  const { origin, close } = await serveFiles((path) => join(project, path));
  onTestFinished(close);
  const { page, errors } = await open(`${origin}/index.html`);
  expect(await page.evaluate(() => globalThis.readAll('.'))).toEqual({
    csv: [{ name: 'é', size: 1.5 }],
    parquet: [{ size: 1.5 }],
    npz: [1, 2],
    turned: [255, 0, 0, 0, 0, 255],
    clear: [255, 255, 255],
    chat: idsOf('<user> sky <end> <assistant>'),
  });
  expect(errors).toEqual([]);
});
