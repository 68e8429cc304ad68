import { mkdirSync } from 'node:fs';
import { relative } from 'node:path';
import sharp from 'sharp';
import { expect, test } from 'vitest';
import { imageFolder, readImages } from '../../src/data/node.js';
import { scratch } from '../cli/harness.js';
import { plain } from './fixtures.js';

const { at, put, folder } = scratch();
const BYTES = { scale: 1, channelsLast: true };
const grey = (rows: number[][]) =>
  sharp(Uint8Array.from(rows.flat()), { raw: { width: rows[0].length, height: rows.length, channels: 1 } });
const greysOf = async (picture, width: number, height: number, options = {}) =>
  (await readImages([await picture.toBuffer()], { width, height, scale: 1, channels: 1, ...options })).toArray()[0][0];

const colourOf = async (picture) => [
  ...(await readImages([await picture.toBuffer()], { width: 1, height: 1, ...BYTES })).data,
];
const deep = sharp(Uint16Array.of(200 * 257, 50 * 257, 20 * 257), { raw: { width: 1, height: 1, channels: 3 } });

test.each([
  ['colour', plain('#c83214'), [200, 50, 20]],
  ['grey', plain('#505050').toColourspace('b-w'), [80, 80, 80]],
  ['16 bits', deep.toColourspace('rgb16'), [200, 50, 20]],
  ['transparent', plain({ r: 0, g: 0, b: 0, alpha: 0 }, 4, 4, 4), [255, 255, 255]],
  ['transparent grey', plain({ r: 0, g: 0, b: 0, alpha: 0.2 }, 4, 4, 4).toColourspace('b-w'), [204, 204, 204]],
])('%s gives its colour in sRGB', async (_, picture, colour) => {
  expect(await colourOf(picture.png())).toEqual(colour);
});

// Inks cannot give a colour back exactly, so this asks for the corner of the cube.
test.each([
  ['red', [1, 0, 0]],
  ['yellow', [1, 1, 0]],
  ['black', [0, 0, 0]],
])('%s in CMYK stays so', async (colour, corner) => {
  expect((await colourOf(plain(colour).toColourspace('cmyk').jpeg())).map((x) => Math.round(x / 255))).toEqual(corner);
});

test('a picture is turned upright, and cut around its centre', async () => {
  const picture = () => grey([[10, 20, 30, 40]]).png();
  expect(await greysOf(picture().withMetadata({ orientation: 6 }), 1, 4)).toEqual([[10], [20], [30], [40]]);
  expect(await greysOf(picture(), 2, 1)).toEqual([[20, 30]]);
});

test('channels come first, and are scaled one by one', async () => {
  const x = await readImages([await plain('#ff3300').png().toBuffer()], {
    width: 2,
    height: 1,
    mean: [0.5],
    std: [0.5, 0.1, 1],
  });
  expect(x).toMatchObject({ dims: [1, 3, 1, 2], data: Float32Array.of(1, 1, -3, -3, -0.5, -0.5) });
});

test('crops shift and flips mirror, as `random` says', async () => {
  const row = (options: object) => greysOf(grey([[0, 1, 2, 3, 4, 5, 6, 7]]).png(), 8, 1, options);
  expect(await row({ crop: true, random: () => 0.99 })).toEqual([[1, 2, 3, 4, 5, 6, 7, 7]]);
  expect(await row({ crop: true, flip: true, random: () => 0 })).toEqual([[6, 5, 4, 3, 2, 1, 0, 0]]);
  expect(await row({ flip: true, random: () => 0.6 })).toEqual([[0, 1, 2, 3, 4, 5, 6, 7]]);
});

test('a damaged file is named', async () => {
  const noise = sharp({ create: { width: 64, height: 64, channels: 3, noise: { type: 'gaussian' } } });
  const jpeg = await noise.jpeg().toBuffer();
  for (const content of [jpeg.subarray(0, jpeg.length >> 1), 'text', ''])
    await expect(readImages([put('cut.jpg', content)], { width: 8, height: 8 })).rejects.toThrow(
      /cut.jpg": it is damaged/,
    );
});

test('a folder gives its classes in order, without what systems leave in it', async () => {
  for (const name of ['pets/dog/more', 'pets/cat', 'pets/.git', 'pets/__MACOSX'])
    mkdirSync(at(name), { recursive: true });
  for (const name of ['README.txt', 'cat/b.png', 'cat/.DS_Store', 'cat/._b.png', 'dog/Thumbs.db', 'dog/more/a.JPG'])
    put(`pets/${name}`, '');
  const { classes, examples } = await imageFolder(at('pets'));
  expect(classes).toEqual(['cat', 'dog']);
  const found = await examples
    .map(({ path, label }) => [relative(folder, path).replaceAll('\\', '/'), label])
    .toArray();
  expect(found).toEqual([
    ['pets/cat/b.png', 0],
    ['pets/dog/more/a.JPG', 1],
  ]);
  await expect(imageFolder(at('pets/cat'))).rejects.toThrow(/no subfolders/);
  mkdirSync(at('pets/eel'));
  await expect(imageFolder(at('pets'))).rejects.toThrow(/eel" has no pictures/);
  put('pets/loose.png', '');
  await expect(imageFolder(at('pets'))).rejects.toThrow(/loose.png" has no class/);
});
