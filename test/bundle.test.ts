import { gzipSync } from 'node:zlib';
import { build } from 'esbuild';
import { expect, test } from 'vitest';
import { BUNDLE_OPTIONS } from '../scripts/bundle.mjs';

test('the whole library is one file of at most 250 kB gzipped, which imports nothing', async () => {
  const { outputFiles, metafile, warnings } = await build({ ...BUNDLE_OPTIONS, write: false, metafile: true });
  expect(warnings).toEqual([]);
  expect(Object.values(metafile.outputs)).toMatchObject([
    { imports: [], exports: expect.arrayContaining(['Trainer', 'extend', 'ort']) },
  ]);
  expect(gzipSync(outputFiles[0].contents).length).toBeLessThanOrEqual(250_000);
});
