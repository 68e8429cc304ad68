/** Tables that are held in memory, to be turned into the tensors of a model's inputs. */
import { textDecoder } from '../../data/files.js';
import { type Column, CsvLayout, type CsvOptions, type Row, SAMPLE_ROWS, scan } from '../../data/formats/csv-layout.js';
import { type DecimalMark, meansNumber } from '../../data/formats/numerals.js';
import type { RowSource } from '../../data/formats/rows.js';
import { cellText } from '../../data/table.js';
import { fail } from '../../ir/errors.js';

export interface Table {
  readonly columns: readonly Column[];
  /** The first rows of data. */
  readonly sample: readonly Row[];
  readonly hasHeader: boolean;
  /** The number of the first row, if titles above it were left out. */
  readonly start: number | undefined;
  /** No fewer than the rows of data. */
  readonly mostRows: number;
  forEachRow(visit: (row: Row) => void): void;
  decimalMark(columns: readonly Column[]): DecimalMark;
}

/** No string is longer. */
const LARGEST_CSV = 2 ** 29 - 24;

/** Rows are parsed anew for each pass, so that a large file is never held as cells. */
export function tableOfCsv(bytes: Uint8Array, options: CsvOptions): Table {
  if (bytes.length > LARGEST_CSV) fail('LIMIT_EXCEEDED', 'it is past the 512 MB that a CSV file may have here.');
  const decode = textDecoder(options.encoding);
  const text = (decode(bytes) + decode()).replace(/\r\n?/g, '\n');
  const layout = new CsvLayout(text, options);
  const { columns, sample, header, titles } = layout;
  let mostRows = 1;
  for (let at = text.indexOf('\n'); at >= 0; at = text.indexOf('\n', at + 1)) mostRows++;
  return {
    columns,
    sample,
    hasHeader: !!header,
    start: titles.length > 0 ? (header ?? sample[0]).number : undefined,
    mostRows,
    forEachRow(visit) {
      scan(text, layout.delimiter, (row, isBroken) => {
        if (layout.isData(row, isBroken)) visit(row);
      });
    },
    decimalMark: (some) =>
      layout.decimalMark(
        some.map(({ position }) => position),
        text,
      ),
  };
}

export async function tableOfRows(source: RowSource): Promise<Table> {
  const rows: Row[] = [];
  for await (const piece of source.pieces())
    for (const { number, cells } of piece) rows.push({ number, cells: cells.map(cellText) });
  if (rows.length === 0) fail('INVALID_DATA', 'it has no rows.');
  const sample = rows.slice(0, SAMPLE_ROWS);
  const columns = source.columns.map((name, position) => {
    const cells = sample.map((row) => row.cells[position]).filter(Boolean);
    return { name, position, isNumeric: cells.filter(meansNumber).length >= cells.length / 2 };
  });
  return {
    columns,
    sample,
    hasHeader: true,
    start: undefined,
    mostRows: rows.length,
    forEachRow: (visit) => rows.forEach(visit),
    decimalMark: () => source.decimalMark([]),
  };
}
