/** Tables in any format, and what their cells mean. */
import { blaming, blamingLater, fail, quote, suggest } from '../ir/errors.js';
import { checkKeys } from '../ir/options.js';
import { Examples } from './examples.js';
import { extensionOf, type FileSource, nameOf, openFile, textOf, titleOf } from './files.js';
import type { CsvOptions, Row } from './formats/csv-layout.js';
import { PARQUET_MAGIC, startsWith, ZIP_MAGIC } from './formats/magic.js';
import { type DecimalMark, isMissing, markIn, meansNumber, parseNumeral } from './formats/numerals.js';
import { openJsonLines, openJsonList } from './formats/records.js';
import type { Cell, RowSource } from './formats/rows.js';
import type { OpenFile } from './host.js';
import { isImageName } from './images.js';
import { looseName } from './names.js';

export type TableFormat = 'csv' | 'lines' | 'list' | 'parquet';

/** How many rows decide whether a column of text holds numbers. */
const SAMPLE_ROWS = 10_000;

/** Gives nothing for JSON that is no list of objects. */
export async function tableFormatOf(file: OpenFile, encoding?: string): Promise<TableFormat | undefined> {
  const extension = extensionOf(file.name);
  if (isImageName(file.name))
    fail(
      'INVALID_FILE',
      'it is a picture. `train` takes a folder with a subfolder for each class, `predict` the files.',
    );
  if (extension === '.parquet' || startsWith(await file.read(0, PARQUET_MAGIC.length), PARQUET_MAGIC)) return 'parquet';
  if (startsWith(await file.read(0, ZIP_MAGIC.length), ZIP_MAGIC))
    fail('INVALID_FILE', 'it is a zip archive. Save a workbook as CSV.');
  if (extension === '.jsonl' || extension === '.ndjson') return 'lines';
  let start = '';
  for await (start of textOf(file, encoding)) break;
  if (/^\s*\[\s*\{/.test(start)) return 'list';
  // A .json file with one object holds tensors by name.
  if ((extension === '.json' ? /^\s*\{.*\}\s*\n\s*\{/ : /^\s*\{\s*"/).test(start)) return 'lines';
  return extension === '.json' ? undefined : 'csv';
}

export async function openRows(file: OpenFile, format: TableFormat, options: CsvOptions): Promise<RowSource> {
  if (format === 'csv') return (await import('./formats/csv.js')).openCsv(file, options);
  if (format === 'parquet') return (await import('./formats/parquet.js')).openParquet(file, options);
  return (format === 'lines' ? openJsonLines : openJsonList)(file, options);
}

export const isEmptyCell = (cell: Cell): boolean =>
  typeof cell === 'string' ? isMissing(cell) : cell === null || Number.isNaN(cell);

export const cellText = (cell: Cell): string =>
  typeof cell === 'string'
    ? cell
    : cell === null || Number.isNaN(cell)
      ? ''
      : typeof cell === 'object'
        ? JSON.stringify(cell, (_, x) => (typeof x === 'bigint' ? String(x) : x))
        : String(cell);

/** A table on disk. Its errors name the file, and the place in it. */
export class Table {
  readonly columns: readonly string[];

  private constructor(
    /** What a message calls it. */
    readonly title: string,
    readonly source: RowSource,
  ) {
    this.columns = source.columns;
  }

  static open(source: FileSource, options: CsvOptions): Promise<Table> {
    const title = titleOf(nameOf(source));
    return blamingLater(
      () => title,
      async () => {
        const file = await openFile(source);
        const format =
          (await tableFormatOf(file, options.encoding)) ??
          fail('INVALID_FILE', 'it is no table. In JSON, that is a list of objects, or one object to a line.');
        return new Table(title, await openRows(file, format, options));
      },
    );
  }

  async *pieces(): AsyncGenerator<readonly Row<Cell>[]> {
    try {
      yield* this.source.pieces();
    } catch (error) {
      await blamingLater(
        () => this.title,
        () => Promise.reject(error),
      );
    }
  }

  /** The column with this name, or else with one that differs in case, spaces or punctuation. */
  find(name: string): number | undefined {
    const exact = this.columns.indexOf(name);
    const found = exact >= 0 ? exact : this.columns.findIndex((one) => looseName(one) === (looseName(name) || null));
    return found >= 0 ? found : undefined;
  }

  /** As `find`, but also by its number from 1. `asker` is the flag or the thing that needs it. */
  column(name: string, asker: string): number {
    const numbered = /^\d+$/.test(name) && this.columns[Number(name) - 1] !== undefined ? Number(name) - 1 : undefined;
    return (
      this.find(name) ??
      numbered ??
      fail('UNKNOWN_NAME', `${this.title} has no column ${quote(name)}, for ${asker}. ${suggest(name, this.columns)}`)
    );
  }

  placeOf(row: Pick<Row, 'number'>, column?: number): string {
    const within = column === undefined ? '' : `, column ${quote(this.columns[column])}`;
    return `${this.title}: ${this.source.unit} ${row.number}${within}`;
  }

  /** For each column, whether most of the first cells that it has are numbers. */
  async findNumeric(): Promise<boolean[]> {
    const tallies = this.columns.map(() => ({ filled: 0, numbers: 0 }));
    const isOpen = ({ filled }: (typeof tallies)[number]) => filled < SAMPLE_ROWS;
    for await (const rows of this.pieces()) {
      for (const [column, tally] of tallies.entries()) {
        for (let i = 0; i < rows.length && isOpen(tally); i++) {
          const cell = rows[i].cells[column];
          if (isEmptyCell(cell)) continue;
          tally.filled++;
          if (typeof cell === 'string' ? meansNumber(cell) : typeof cell !== 'object') tally.numbers++;
        }
      }
      if (!tallies.some(isOpen)) break;
    }
    return tallies.map(({ filled, numbers }) => numbers > filled / 2);
  }

  decimalMark(columns: readonly number[]): DecimalMark {
    return blaming(
      () => this.title,
      () => this.source.decimalMark(columns),
    );
  }

  /** Gives a function that reads a number from one of these columns, and NaN for a missing one. */
  numberReader(columns: readonly number[], advice = ''): (row: Row<Cell>, column: number) => number {
    const mark = this.decimalMark(columns);
    return (row, column) => {
      const cell = row.cells[column];
      const value =
        typeof cell === 'string' ? parseNumeral(cell, mark) : typeof cell === 'object' ? Number.NaN : +(cell as number);
      if (Number.isFinite(Math.fround(value)) || isEmptyCell(cell)) return value;
      const text = cellText(cell);
      const why = markIn(text) ? ` The file is read with a decimal ${mark}.` : advice;
      const problem = Number.isNaN(value) ? `no number.${why}` : 'too large for float32.';
      return fail('INVALID_DATA', `${this.placeOf(row, column)} holds ${quote(text)}, which is ${problem}`);
    };
  }
}

/**
 * The rows of a CSV, JSON Lines, JSON or Parquet file, as objects. They are read anew for each pass, so the file may be
 * larger than memory. In CSV, a column of numbers gives numbers, and `null` for a missing one, unless `text` lists it.
 */
// biome-ignore lint/suspicious/noExplicitAny: as for JSON.parse, only the caller knows the types
export async function readTable<T = Record<string, any>>(
  source: FileSource,
  options: CsvOptions & { readonly text?: readonly string[] } = {},
): Promise<Examples<T>> {
  checkKeys('readTable', options, ['delimiter', 'decimal', 'header', 'encoding', 'text']);
  const table = await Table.open(source, options);
  const twice = table.columns.find((name, i) => table.columns.indexOf(name) < i);
  if (twice !== undefined) fail('INVALID_DATA', `${table.title} has two columns named ${quote(twice)}.`);
  const isNumeric = table.source.isText ? await table.findNumeric() : [];
  for (const name of options.text ?? []) isNumeric[table.column(name, 'the option "text"')] = false;
  const numberIn = table.numberReader(
    isNumeric.flatMap((is, column) => (is ? [column] : [])),
    ' To read the column as text, list it in the option "text".',
  );
  const read = (row: Row<Cell>, column: number) => {
    const cell = isNumeric[column] ? numberIn(row, column) : row.cells[column];
    return Number.isNaN(cell) ? null : cell;
  };
  return new Examples(async function* () {
    for await (const rows of table.pieces())
      yield rows.map((row) => Object.fromEntries(table.columns.map((name, column) => [name, read(row, column)])) as T);
  });
}
