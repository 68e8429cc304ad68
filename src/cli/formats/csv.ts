/** Finds the table in a CSV file: its delimiter, its header, its columns and its decimal mark. */
import Papa from 'papaparse';
import { fail, quote } from '../../ir/errors.js';
import { range } from '../../ir/shape.js';
import { soundsLikeTarget } from '../data/arrays.js';
import { counted } from '../terminal.js';
import { type DecimalMark, isNumeral, markIn, meansNumber } from './numerals.js';

export interface CsvFlags {
  readonly delimiter?: string;
  readonly decimal?: DecimalMark;
  readonly header?: boolean;
  readonly encoding?: string;
}

export interface Row {
  /** As a spreadsheet numbers it: from 1, with titles and empty rows. */
  readonly number: number;
  readonly cells: readonly string[];
}

export interface Column {
  readonly position: number;
  /** Empty where there is no header. */
  readonly name: string;
  readonly isNumeric: boolean;
}

/** A comma comes last, because it is the one that cells hold too. */
const DELIMITERS = ['\t', ';', '|', ','];
/** How many rows the layout is found from. */
const SAMPLE_ROWS = 200;
const SAMPLE_CHARACTERS = 2 ** 24;

const isFilled = (cell = ''): boolean => cell.trim() !== '';
const filledIn = ({ cells }: Row): number => cells.filter(isFilled).length;

/** Visits the rows that are not empty, until `visit` gives false. */
function scan(text: string, delimiter: string, visit: (row: Row, isBroken: boolean) => unknown): void {
  let number = 0;
  Papa.parse<string[]>(text, {
    delimiter,
    newline: '\n',
    step({ data: cells, errors }, parser) {
      number++;
      if (cells.some(isFilled) && visit({ number, cells }, errors.length > 0) === false) parser.abort();
    },
  });
}

function sampleOf(text: string, delimiter: string): Row[] {
  const rows: Row[] = [];
  scan(text.slice(0, SAMPLE_CHARACTERS), delimiter, (row) => rows.push(row) < SAMPLE_ROWS);
  return rows;
}

/** The number of cells that most rows have, and the share of rows that have it. */
function usualWidth(rows: readonly Row[]): { width: number; share: number } {
  const counts = new Map<number, number>();
  for (const { cells } of rows) counts.set(cells.length, (counts.get(cells.length) ?? 0) + 1);
  const [width, count] = [...counts].sort((a, b) => b[1] - a[1] || b[0] - a[0])[0] ?? [0, 0];
  return { width, share: count / rows.length };
}

function findDelimiter(text: string): string {
  const splits = (delimiter: string) => {
    const rows = sampleOf(text, delimiter);
    return rows.filter(({ cells }) => cells.length > 1).length > rows.length / 2;
  };
  // With none that splits, the file has one column.
  return DELIMITERS.find(splits) ?? DELIMITERS.find((delimiter) => !text.includes(delimiter)) ?? ',';
}

function decode(bytes: Uint8Array, encoding = 'utf-8'): string {
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code === 'ERR_ENCODING_NOT_SUPPORTED') fail('INVALID_ARGUMENT', `there is no encoding ${quote(encoding)}.`);
    if (code === 'ERR_STRING_TOO_LONG') fail('LIMIT_EXCEEDED', 'it is past the 512 MB that a CSV file may have.');
    const advice = 'Save it as "CSV UTF-8", or give --encoding, such as windows-1252 or utf-16le.';
    return fail('INVALID_FILE', `it is no text in ${encoding}. ${advice}`);
  }
}

/** Rows are parsed anew for each pass, so that a large file is never held as cells. */
export class Table {
  readonly columns: readonly Column[];
  /** The first rows of data. */
  readonly sample: readonly Row[];
  readonly header: Row | undefined;
  /** The rows above the table, which are left out. */
  readonly titles: readonly Row[];
  readonly #text: string;
  readonly #delimiter: string;
  readonly #flags: CsvFlags;

  constructor(bytes: Uint8Array, flags: CsvFlags) {
    this.#flags = flags;
    this.#text = decode(bytes, flags.encoding).replace(/\r\n?/g, '\n');
    if (this.#text.includes('\0')) fail('INVALID_FILE', 'it is no CSV in this encoding, and no other known format.');
    this.#delimiter = flags.delimiter?.replace(/^(tab|\\t)$/, '\t') ?? findDelimiter(this.#text);
    const rows = sampleOf(this.#text, this.#delimiter);
    if (rows.length === 0) fail('INVALID_DATA', 'it is empty.');
    const { width } = usualWidth(rows);
    // The later half is data even in a short file with titles.
    const body = rows.slice(rows.length >> 1);
    const numeric = range(0, width).filter((position) => {
      const cells = body.map((row) => row.cells[position]).filter(isFilled);
      return cells.length > 0 && cells.filter(meansNumber).length >= cells.length / 2;
    });
    const { header, start } = findHeader(rows, numeric, flags.header);
    this.header = header;
    this.titles = rows.slice(0, header ? start - 1 : start);
    this.sample = rows.slice(start);
    if (this.sample.length === 0) fail('INVALID_DATA', 'it has a header, but no rows of data.');
    const isNumeric = new Set(numeric);
    this.columns = range(0, Math.max(width, header?.cells.length ?? 0))
      .map((position) => ({
        position,
        name: header?.cells[position]?.trim() ?? '',
        isNumeric: isNumeric.has(position),
      }))
      .filter(
        ({ name, position }) => name || (position < width && body.some(({ cells }) => isFilled(cells[position]))),
      );
  }

  /** No fewer than the rows of data. */
  get mostRows(): number {
    let count = 1;
    for (let at = this.#text.indexOf('\n'); at >= 0; at = this.#text.indexOf('\n', at + 1)) count++;
    return count;
  }

  /** Visits each row of data. A header that stands again, as in files that were joined, is left out. */
  forEachRow(visit: (row: Row) => void): void {
    const known = new Set(this.columns.map(({ position }) => position));
    const width = (this.columns.at(-1)?.position ?? 0) + 1;
    scan(this.#text, this.#delimiter, (row, isBroken) => {
      const { number, cells } = row;
      if (number < this.sample[0].number) return;
      if (isBroken) fail('INVALID_DATA', `row ${number} has a quotation mark that is not closed.`);
      if (this.header?.cells.every((cell, i) => cell === cells[i]) && !cells.every((cell) => isNumeral(cell))) return;
      const isStray = (cell: string, position: number) => !known.has(position) && isFilled(cell);
      if (cells.length < width || (cells.length > known.size && cells.some(isStray))) {
        const hint = cells.length > width && this.#delimiter === ',' ? ' A decimal comma needs quotation marks.' : '';
        fail(
          'INVALID_DATA',
          `row ${number} has ${counted(cells.length < width ? cells.length : cells.findLastIndex((cell) => isFilled(cell)) + 1, 'cell')}, but the table has ${counted(width, 'column')}.${hint}`,
        );
      }
      visit(row);
    });
  }

  /** What most cells of these columns use. Where only numbers such as 1.234 could tell, it has to be given. */
  decimalMark(columns: readonly Column[]): DecimalMark {
    if (this.#flags.decimal) return this.#flags.decimal;
    const votes = { point: 0, comma: 0, either: 0 };
    let doubt = '';
    const count = ({ number, cells }: Row) => {
      for (const { position } of columns) {
        const cell = cells[position] ?? '';
        const mark = markIn(cell);
        // Between commas, a point is what every program writes.
        if (mark) votes[mark === 'either' && this.#delimiter === ',' && cell.includes('.') ? 'point' : mark]++;
        if (mark === 'either') doubt ||= `${quote(cell)} in row ${number}`;
      }
    };
    this.sample.forEach(count);
    const mayHaveMarks = (this.#delimiter === ',' ? /[."]/ : /[.,]/).test(this.#text);
    if (votes.point + votes.comma === 0 && mayHaveMarks) this.forEachRow(count);
    if (votes.point + votes.comma === 0 && votes.either > 0) {
      fail(
        'INVALID_DATA',
        `${doubt} may have a decimal mark or a thousands mark. Give --decimal point or --decimal comma.`,
      );
    }
    return votes.comma > votes.point ? 'comma' : 'point';
  }
}

/** `start` is where the data starts among the rows. `numeric` has the positions of the columns of numbers. */
function findHeader(
  rows: readonly Row[],
  numeric: readonly number[],
  given?: boolean,
): { header?: Row; start: number } {
  const usual = rows.map(filledIn).sort((a, b) => a - b)[rows.length >> 1];
  const isData = ({ cells }: Row) =>
    numeric.length > 0 && numeric.filter((position) => meansNumber(cells[position] ?? '')).length >= numeric.length / 2;
  // The header of an index column may be empty.
  const isFull = (row: Row) => filledIn(row) >= usual - (usual > 1 && !isFilled(row.cells[0]) ? 1 : 0);
  const top = Math.max(
    0,
    rows.findIndex((row) => isFull(row) || (isData(row) && (isNumeral(row.cells[0]) || filledIn(row) > 2))),
  );
  const first = rows[top];
  const counting = first.cells.filter(isNumeral);
  const isCounting = counting.length > 2 && counting.every((cell, i) => cell.trim() === String(i));
  const isUnique = (position: number) =>
    rows.filter(({ cells }) => cells[position] === first.cells[position]).length === 1;
  // Columns may be named by numbers, as pandas names them.
  const namesTarget = first.cells.some(
    (cell, position) => cell.length > 1 && soundsLikeTarget(cell) && isUnique(position),
  );
  const isHeader = namesTarget || (isCounting && numeric.some((position) => !isNumeral(first.cells[position])));
  if (given === undefined && isCounting && !isHeader) {
    fail(
      'INVALID_DATA',
      `row ${first.number} counts 0, 1, 2, and may be a header or data. Give --header or --no-header.`,
    );
  }
  // Among labels alone, the header is the one that never comes again.
  const hasHeader = given ?? (isHeader || (numeric.length > 0 ? !isData(first) : isUnique(0)));
  return hasHeader ? { header: first, start: top + 1 } : { start: top };
}
