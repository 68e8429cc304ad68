import { gzipSync } from 'node:zlib';
import { parquetWriteBuffer } from 'hyparquet-writer';
import { expect, test } from 'vitest';
import { encodeNpy } from '../../src/data/formats/npy.js';
import { encodeNpz } from '../../src/data/formats/npz.js';
import { readArrays, readTable } from '../../src/data/node.js';
import { tensor } from '../../src/node.js';
import { encodeSafetensors } from '../../src/train/formats/safetensors.js';
import { scratch } from '../cli/harness.js';

const { folder, put } = scratch();
const read = async (source, options?) => (await readTable(source, options)).toArray();

const ROWS = [
  { name: 'Zoë, "Z"', size: 1234.5, count: 3 },
  { name: 'two\nlines', size: null, count: 4 },
  { name: 'c', size: -0.25, count: 5 },
];
const CSV = 'name,size,count\n"Zoë, ""Z""",1234.5,3\n"two\nlines",NA,4\nc,-0.25,5';
const LINES = ROWS.map((row) => JSON.stringify(row)).join('\n');
const PARQUET = new Uint8Array(
  parquetWriteBuffer({
    rowGroupSize: 2,
    columnData: [
      { name: 'name', data: ROWS.map(({ name }) => name), type: 'STRING' },
      { name: 'size', data: ROWS.map(({ size }) => size), type: 'DOUBLE' },
      { name: 'count', data: ROWS.map(({ count }) => BigInt(count)), type: 'INT64' },
    ],
  }),
);

test.each<[string, string | Uint8Array]>([
  ['a.csv', CSV],
  ['a.csv.gz', gzipSync(CSV)],
  [
    'excel.csv',
    '\uFEFFReport\r\n\r\n;name;size;count\r\n;"Zoë, ""Z""";1.234,5;3\r\n;;;\r\n;"two\r\nlines";;4\r\n;c;-0,25;5\r\n',
  ],
  ['a.jsonl', `\uFEFF${LINES.replace(',"size":null', '').replaceAll('\n', '\r\n\r\n')}`],
  ['lines.json', LINES],
  ['list.json', JSON.stringify(ROWS, null, 2)],
  ['a.parquet', PARQUET],
])('%s gives the rows, from a path, a File and bytes', async (name, content) => {
  for (const source of [put(name, content), new File([content], name), Buffer.from(content)])
    expect(await read(source)).toEqual(ROWS);
});

test('a file of many pieces is read whole, wherever they end', async () => {
  const rows = Array.from({ length: 60_000 }, (_, i) => ({ id: i, text: `é€${'x'.repeat(i % 7)}\n"${i}"` }));
  const lines = rows.map(({ id, text }) => `${id},"${text.replaceAll('"', '""')}"`);
  const csv = ['id,text', ...lines].join('\n').replaceAll('\n', '\r\n');
  expect(JSON.stringify(await read(put('long.csv', csv)))).toBe(JSON.stringify(rows));
  await expect(read(put('long.csv', `${csv}\r\noops,x`))).rejects.toThrow('row 60002, column "id" holds "oops"');
});

test('a column of lists is not taken for the cells', async () => {
  const rows = await read(
    put('films.csv', 'title,genres\nUp,Family|Comedy\nHeat,Crime|Drama|Action\nJaws,Horror|Drama'),
  );
  expect(rows[2]).toEqual({ title: 'Jaws', genres: 'Horror|Drama' });
});

test('"text" keeps digits as they are', async () => {
  expect(await read(put('zip.csv', 'zip,n\n01234,1\n'), { text: ['ZIP'] })).toEqual([{ zip: '01234', n: 1 }]);
});

test.each<[string, string | Uint8Array, RegExp]>([
  ['bad.jsonl', `${LINES}\n\n{"name": "d",}`, /bad.jsonl": line 5 is no JSON/],
  ['bad.jsonl', '{"a":1}\n[1]', /line 2 is no JSON object/],
  ['bad.jsonl', '\n', /it is empty/],
  ['bad.json', '[1, 2]', /it is no table/],
  ['bad.csv', `${CSV}\nd,1,"2`, /row 5 has a quotation mark/],
  ['bad.csv', `a,b\n${'1,2\n'.repeat(300)}3,"${'x'.repeat(2 ** 24 + 1)}`, /row 302 is longer than 16 MB/],
  ['bad.csv', 'a,a\n1,2', /two columns named "a"/],
  ['bad.csv.gz', gzipSync(CSV).subarray(0, 40), /cannot unpack/],
  ['bad.parquet', PARQUET.subarray(0, 90), /cannot be read as Parquet/],
  ['photo.PNG', 'x', /it is a picture/],
])('%s is refused with its cause (%#)', async (name, content, message) => {
  await expect(read(put(name, content))).rejects.toThrow(message);
});

test('a folder is called one', () => expect(read(folder)).rejects.toThrow(/it is a folder/));

test('arrays are known by their bytes, and a damaged archive is noticed', async () => {
  const x = tensor([[1.5, 2]]);
  const tensors = new Map([['x', x]]);
  const npz = await encodeNpz(tensors);
  expect(await readArrays(encodeNpy(x))).toEqual({ data: x });
  expect(await readArrays(new Blob([npz]))).toEqual({ x });
  expect(await readArrays(encodeSafetensors({ tensors, metadata: {} }))).toEqual({ x });
  const checksum = Buffer.from(npz).indexOf('PK\x01\x02') + 16;
  await expect(readArrays(npz.with(checksum, npz[checksum] ^ 1))).rejects.toThrow(/damaged/);
});
