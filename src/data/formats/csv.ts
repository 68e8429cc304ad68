/** Reads CSV piece by piece. */
import Papa from 'papaparse';
import { fail } from '../../ir/errors.js';
import { textOf } from '../files.js';
import type { OpenFile } from '../host.js';
import { CsvLayout, type CsvOptions, isFilled, type Row, SAMPLE_CHARACTERS, SAMPLE_ROWS } from './csv-layout.js';
import { LONGEST_ROW, type RowSource } from './rows.js';

/** The start of a file has at least this much, in which to look for a decimal mark. */
const LEAST_START = 2 ** 20;
/** Cells may hold line breaks, so that a row takes several lines. */
const LEAST_LINES = 10 * SAMPLE_ROWS;

async function startOf(file: OpenFile, encoding: string | undefined): Promise<string> {
  let start = '';
  let lines = 0;
  for await (const text of textOf(file, encoding)) {
    start += text;
    lines += text.split('\n').length - 1;
    if (start.length > SAMPLE_CHARACTERS || (start.length > LEAST_START && lines > LEAST_LINES))
      return start.slice(0, start.lastIndexOf('\n') + 1 || undefined);
  }
  return start;
}

async function* piecesOf(file: OpenFile, layout: CsvLayout, encoding: string | undefined): AsyncGenerator<Row[]> {
  const parser = new Papa.Parser({ delimiter: layout.delimiter, newline: '\n' });
  const isPacked = layout.columns.every(({ position }, i) => position === i);
  let number = 0;
  let rest = '';
  const parse = (text: string, isLast: boolean): Row[] => {
    const { data, errors, meta }: Papa.ParseResult<string[]> = parser.parse(text, 0, !isLast);
    const broken = new Set(errors.map(({ row }) => row));
    const rows: Row[] = [];
    for (const [i, cells] of data.entries()) {
      const row = { number: ++number, cells };
      if (!cells.some(isFilled) || !layout.isData(row, broken.has(i))) continue;
      rows.push(isPacked ? row : { number, cells: layout.columns.map(({ position }) => cells[position]) });
    }
    rest = text.slice(meta.cursor);
    return rows;
  };
  // A row that is not finished is parsed again only once it has doubled, which keeps a long one from taking ages.
  let tried = 0;
  for await (const text of textOf(file, encoding)) {
    rest += text;
    if (rest.length < Math.min(2 * tried, LONGEST_ROW)) continue;
    yield parse(rest, false);
    tried = rest.length;
    if (tried > LONGEST_ROW)
      fail('LIMIT_EXCEEDED', `row ${number + 1} is longer than 16 MB. Is a quotation mark not closed?`);
  }
  yield parse(rest, true);
}

export async function openCsv(file: OpenFile, options: CsvOptions): Promise<RowSource> {
  const start = await startOf(file, options.encoding);
  const layout = new CsvLayout(start, options);
  const positionsOf = (columns: readonly number[]) => columns.map((column) => layout.columns[column].position);
  return {
    columns: layout.columns.map(({ name, position }) => name || String(position + 1)),
    unit: 'row',
    isText: true,
    start: layout.titles.length > 0 ? (layout.header ?? layout.sample[0]).number : undefined,
    decimalMark: (columns) => layout.decimalMark(positionsOf(columns), start),
    pieces: () => piecesOf(file, layout, options.encoding),
  };
}
