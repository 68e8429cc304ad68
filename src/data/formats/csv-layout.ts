/** Finds the table in a CSV file: its delimiter, its header, its columns and its decimal mark. */
import Papa from 'papaparse';
import { fail, quote } from '../../ir/errors.js';
import { range } from '../../ir/shape.js';
import { soundsLikeTarget } from '../names.js';
import { counted } from '../wording.js';
import { type DecimalMark, isNumeral, markIn, meansNumber } from './numerals.js';

/** How a CSV file is laid out. What is not given is found from the file. */
export interface CsvOptions {
  /** What separates cells, or `'tab'`. */
  readonly delimiter?: string;
  readonly decimal?: DecimalMark;
  /** Whether the first row names the columns. */
  readonly header?: boolean;
  /** `'utf-8'` by default. */
  readonly encoding?: string;
}

export interface Row<Cell = string> {
  /** As a spreadsheet numbers it: from 1, with titles and empty rows. */
  readonly number: number;
  readonly cells: readonly Cell[];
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
export const SAMPLE_ROWS = 200;
export const SAMPLE_CHARACTERS = 2 ** 24;

export const isFilled = (cell = ''): boolean => cell.trim() !== '';
const filledIn = ({ cells }: Row): number => cells.filter(isFilled).length;

/** Visits the rows that are not empty, until `visit` gives false. */
export function scan(text: string, delimiter: string, visit: (row: Row, isBroken: boolean) => unknown): void {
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
  const samples = DELIMITERS.map((delimiter) => ({ delimiter, rows: sampleOf(text, delimiter) }));
  const splitting = samples.filter(({ rows }) => rows.filter(({ cells }) => cells.length > 1).length > rows.length / 2);
  // A column of lists, such as "Action|Comedy", splits most rows too, but not all alike.
  const found = splitting.find(({ rows }) => usualWidth(rows).share === 1) ?? splitting[0];
  // With none that splits, the file has one column.
  return found?.delimiter ?? DELIMITERS.find((delimiter) => !text.includes(delimiter)) ?? ',';
}

export class CsvLayout {
  readonly columns: readonly Column[];
  /** The first rows of data. */
  readonly sample: readonly Row[];
  readonly header: Row | undefined;
  /** The rows above the table, which are left out. */
  readonly titles: readonly Row[];
  readonly delimiter: string;
  readonly #decimal: DecimalMark | undefined;
  readonly #positions: ReadonlySet<number>;

  /** `text` is the file or its start, with line feeds alone. */
  constructor(text: string, options: CsvOptions) {
    if (text.includes('\0')) fail('INVALID_FILE', 'it is no CSV in this encoding, and no other known format.');
    this.#decimal = options.decimal;
    this.delimiter = options.delimiter?.replace(/^(tab|\\t)$/, '\t') ?? findDelimiter(text);
    const rows = sampleOf(text, this.delimiter);
    if (rows.length === 0) fail('INVALID_DATA', 'it is empty.');
    const { width } = usualWidth(rows);
    // The later half is data even in a short file with titles.
    const body = rows.slice(rows.length >> 1);
    const numeric = range(0, width).filter((position) => {
      const cells = body.map((row) => row.cells[position]).filter(isFilled);
      return cells.length > 0 && cells.filter(meansNumber).length >= cells.length / 2;
    });
    const { header, start } = findHeader(rows, numeric, options.header);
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
    this.#positions = new Set(this.columns.map(({ position }) => position));
  }

  /** Refuses a row that does not fit. A header that stands again, as in files that were joined, is no data. */
  isData({ number, cells }: Row, isBroken: boolean): boolean {
    if (number < this.sample[0].number) return false;
    if (isBroken) fail('INVALID_DATA', `row ${number} has a quotation mark that is not closed.`);
    if (this.header?.cells.every((cell, i) => cell === cells[i]) && !cells.every((cell) => isNumeral(cell)))
      return false;
    const width = (this.columns.at(-1)?.position ?? 0) + 1;
    const isStray = (cell: string, position: number) => !this.#positions.has(position) && isFilled(cell);
    if (cells.length < width || (cells.length > this.#positions.size && cells.some(isStray))) {
      const count = cells.length < width ? cells.length : cells.findLastIndex((cell) => isFilled(cell)) + 1;
      const hint = cells.length > width && this.delimiter === ',' ? ' A decimal comma needs quotation marks.' : '';
      fail(
        'INVALID_DATA',
        `row ${number} has ${counted(count, 'cell')}, but the table has ${counted(width, 'column')}.${hint}`,
      );
    }
    return true;
  }

  /**
   * What most cells at these positions use, in the sample or else in `text`. Where only numbers such as 1.234 could
   * tell, it has to be given.
   */
  decimalMark(positions: readonly number[], text: string): DecimalMark {
    if (this.#decimal) return this.#decimal;
    const votes = { point: 0, comma: 0, either: 0 };
    let doubt = '';
    const count = ({ number, cells }: Row) => {
      for (const position of number < this.sample[0].number ? [] : positions) {
        const cell = cells[position] ?? '';
        const mark = markIn(cell);
        // Between commas, a point is what every program writes.
        if (mark) votes[mark === 'either' && this.delimiter === ',' && cell.includes('.') ? 'point' : mark]++;
        if (mark === 'either') doubt ||= `${quote(cell)} in row ${number}`;
      }
    };
    this.sample.forEach(count);
    const mayHaveMarks = (this.delimiter === ',' ? /[."]/ : /[.,]/).test(text);
    if (votes.point + votes.comma === 0 && mayHaveMarks) scan(text, this.delimiter, count);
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
