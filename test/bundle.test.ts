import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { buildBundle } from '../scripts/bundle.mjs';

test('the whole library is one file of at most 250 kB gzipped, which imports nothing', async () => {
  const { code, metafile, warnings } = await buildBundle();
  expect(warnings).toEqual([]);
  expect(Object.values(metafile.outputs)).toMatchObject([
    { imports: [], exports: expect.arrayContaining(['Trainer', 'extend', 'ort']) },
  ]);
  expect(gzipSync(code).length).toBeLessThanOrEqual(250_000);
});
