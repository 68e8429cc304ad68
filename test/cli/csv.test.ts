import { beforeAll, expect, test } from 'vitest';
import { encodeNpz } from '../../src/data/formats/npz.js';
import { loadModel, tensor } from '../../src/node.js';
import { FLOWERS, flowerLines, linear, onnxgrad, REFERENCE, SPECIES, scratch } from './harness.js';

const { at, put, putModel } = scratch();
const model = putModel('model.onnx', linear([3], 3));
const out = at('out.onnx');
const train = (data: string, ...flags: string[]) =>
  onnxgrad('train', model, '-d', data, '-o', out, '--optimizer', 'sgd', ...REFERENCE, ...flags);
const weights = async () => (await loadModel(out)).parameters.get('w');

const lines = flowerLines();
const german = flowerLines(';', (x) => x.toLocaleString('de-DE'));
const text = (rows: string[]) => `${rows.join('\n')}\n`;
const withLine = (number: number, line: string) => text(lines.with(number - 1, line));
const numbered = (first = 0) => FLOWERS.map((row) => [...row.slice(0, 3), row[3] + first].join());

let expected: unknown;
beforeAll(async () => {
  const arrays = new Map([
    ['x', tensor(FLOWERS.map((row) => row.slice(0, 3)))],
    ['y', tensor(FLOWERS.map((row) => row[3]))],
  ]);
  await train(put('clean.npz', await encodeNpz(arrays)));
  expected = await weights();
  expect(expected).not.toEqual(linear([3], 3).parameters.get('w'));
});

test.each<[string, string | Uint8Array, ...string[]]>([
  ['a clean file', text(lines)],
  ['semicolons, decimal commas and thousands marks', text(german)],
  ['tabs', text(flowerLines('\t'))],
  ['quoted decimal commas', text(flowerLines(',', (x) => `"${String(x).replace('.', ',')}"`))],
  ['a BOM and CRLF', `\uFEFF${lines.join('\r\n')}`],
  ['empty rows', text(lines.flatMap((line) => ['', line, ',,,']))],
  ['titles', text(['Flowers, spring 2024', 'Export;;;', '', ...german])],
  ['a sep line', text(['sep=;', ...german])],
  ['empty columns around the table', text(lines.map((line) => `,${line},,`))],
  ['an index column', text(lines.map((line, i) => `${i === 0 ? '' : i},${line}`))],
  ['a column of remarks', text(lines.map((line, i) => `${line},${i === 0 ? 'Remarks' : i % 2 ? '' : `pot ${i}`}`))],
  ['the labels first', text(lines.map((line) => line.replace(/(.*),(.*)/, '$2,$1')))],
  [
    'case and spaces',
    text(lines.map((line, i) => (i % 2 ? line : line.toUpperCase().replaceAll(',', ' , ')))),
    '--target',
    'Species',
  ],
  ['no header', text(numbered())],
  ["pandas's header", text(['0,1,2,label', ...numbered()])],
  ['a header that comes again', text(lines.toSpliced(6, 0, lines[0]))],
  ['labels from 1', text(numbered(1)), '--classes', '1,2,3'],
  ['UTF-16', Buffer.from(`\uFEFF${text(flowerLines('\t'))}`, 'utf16le'), '--encoding', 'utf-16le'],
])('%s: the same weights as from arrays', async (_, content, ...flags) => {
  expect(await train(put('data.csv', content), ...flags)).toMatchObject({ code: 0 });
  expect(await weights()).toEqual(expected);
});

test('labels may be in a table of their own', async () => {
  const labels = put(
    'labels.csv',
    text(lines.map((line, i) => `${i === 0 ? 'file' : `${i}.png`},${i === 0 ? 'label' : line.split(',')[3]}`)),
  );
  expect(
    await train(put('data.csv', text(lines.map((line) => line.replace(/,[^,]*$/, '')))), '-l', labels),
  ).toMatchObject({ code: 0 });
  expect(await weights()).toEqual(expected);
});

test.each<[string, string | Uint8Array, RegExp]>([
  ['a bad cell', withLine(5, '1,n/a,2,setosa'), /row 5, column "weight" holds "n\/a"/],
  ['a bad cell in the first row', text(numbered().with(0, 'oops,1,2,0')), /row 1, column 1 holds "oops"/],
  ['an empty cell, after empty rows', `\n\n${withLine(5, '1,,2,setosa')}`, /row 7, column "weight" is empty/],
  ['numbers in brackets', text(flowerLines(',', (x) => `(${x})`)), /row 2, column "length" holds "\(0.25\)"/],
  ['a short row', withLine(4, '1,2,setosa'), /row 4 has 3 cells/],
  ['a decimal comma without quotes', withLine(4, '1,5,2,3,setosa'), /row 4 has 5 cells.*decimal comma/],
  ['an open quote', withLine(13, '1,2,3,"setosa'), /row 13 has a quotation mark/],
  ['a number too large', withLine(3, '1e99,2,3,setosa'), /row 3, column "length" holds 1e\+99, which is too large/],
  ['a label out of range', text(numbered().with(6, '1,2,3,7')), /row 7, column 4 holds 7.*from 0 to 2/],
  ['labels from 1', text(numbered(1)), /row 3, column 4 holds 3.*--classes/],
  ['a misspelt label', withLine(9, '1,2,3,setossa'), /row 9, column "species" holds "setossa"/],
  ['mixed decimal marks', text(german.with(3, '0.5;1;2;setosa')), /row 4, column "length" holds "0.5".*decimal comma/],
  ['a doubtful decimal mark', 'a;b;c;label\n1.234;1;2;0\n5;6;7;1\n', /"1.234" in row 2.*--decimal/],
  ['labels at either end', '0,5,6,0\n1,5,6,0\n2,5,6,0\n', /--target 1 or --target 4/],
  ['text that may be a feature', 'kind,a,b,grade\nm,5,6,0\nf,5,6,1\nm,5,6,2\n', /--target "kind" or --target "grade"/],
  ['a header or data', '0,1,2,3\n1,5,6,0\n2,5,6,1\n', /--header or --no-header/],
  ['too many columns', text(lines.map((line, i) => `${i === 0 ? 'age' : i},${line}`)), /4 values.*the model takes 3/],
  ['another encoding', Buffer.from(text(lines).replace('length', 'Länge'), 'latin1'), /--encoding/],
  ['no rows', lines[0], /no rows/],
])('%s is refused with its cause', async (_, content, message) => {
  expect(await train(put('data.csv', content))).toMatchObject({ code: 3, err: expect.stringMatching(message) });
});

test('the saved model remembers its classes and the order of its columns', async () => {
  const order = SPECIES.toReversed();
  const data = put('data.csv', text(lines));
  expect((await train(data, '--classes', order.join())).err).toContain('0 "virginica", 1 "versi color", 2 "setosa"');
  const again = await onnxgrad('train', out, '-d', data, '-o', at('again.onnx'), '--json', ...REFERENCE);
  expect(JSON.parse(again.out).classes).toEqual(order);
  const turned = put('turned.csv', text(lines.map((line) => line.split(',').reverse().join())));
  const run = (path: string) => onnxgrad('run', out, '-i', path, '--json', ...REFERENCE);
  expect(JSON.parse((await run(data)).out).scores.dims).toEqual([12, 3]);
  expect((await run(turned)).out).toBe((await run(data)).out);
});
