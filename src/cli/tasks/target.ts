/** The column of right answers: whether it holds classes or numbers, and which. */
import type { Row } from '../../data/formats/csv-layout.js';
import { type DecimalMark, parseNumeral } from '../../data/formats/numerals.js';
import type { Cell } from '../../data/formats/rows.js';
import { labelKey, soundsLikeTarget, tidyLabel } from '../../data/names.js';
import { cellText, isEmptyCell, type Table } from '../../data/table.js';
import { counted, formatCount, listed } from '../../data/wording.js';
import { fail, quote, suggest } from '../../ir/errors.js';
import type { GivenFlags } from '../train/flags.js';
import { checkClasses } from '../train/labels.js';

/** Whole numbers with no more different values than this are taken for classes. */
const MOST_NUMBERED_CLASSES = 20;
/** A column with more different texts than this holds names or remarks. */
export const MOST_TEXTS = 10_000;

/** How often each text of a column occurs. */
export class Tally {
  /** Empty once there are too many. */
  readonly counts = new Map<string, number>();
  isOverfull = false;

  add(text: string): void {
    if (this.isOverfull) return;
    const count = this.counts.get(text);
    // A copy, because a cell is a view that would keep its whole piece of the file in memory.
    this.counts.set(count ? text : structuredClone(text), (count ?? 0) + 1);
    if (this.counts.size <= MOST_TEXTS) return;
    this.isOverfull = true;
    this.counts.clear();
  }

  /** The spellings of each key, the commonest first. */
  groupBy(keyOf: (text: string) => string): Map<string, string[]> {
    const groups = new Map<string, string[]>();
    for (const [text] of [...this.counts].sort((a, b) => b[1] - a[1]))
      groups.set(keyOf(text), [...(groups.get(keyOf(text)) ?? []), text]);
    return groups;
  }
}

export function targetColumn(table: Table, flags: GivenFlags, saved: string | undefined, taken?: number): number {
  if (flags.target && flags.target.length > 1 && table.find(flags.target.join()) === undefined)
    fail('INVALID_ARGUMENT', '--target takes one column here. For several, train a model of your own.');
  if (flags.target) return table.column(flags.target.join(), '--target');
  const others = table.columns.flatMap((_, column) => (column === taken ? [] : [column]));
  const named = others.filter((column) => soundsLikeTarget(table.columns[column]));
  const found =
    (saved === undefined ? undefined : table.find(saved)) ?? [named, others].find(({ length }) => length === 1)?.[0];
  return found ?? fail('INVALID_ARGUMENT', `Name the column to predict with --target. ${suggest('', table.columns)}`);
}

/** What a model that stays as it is allows. */
export interface Fixed {
  readonly hasClasses: boolean;
  /** Those that `train` saved with it. */
  readonly classes?: readonly string[];
  /** Those of its `config.json`. */
  readonly published?: readonly string[];
}

/** The classes of a published model keep their places, where the data has no others. */
export function classesFor(found: readonly string[], fixed: Fixed | undefined): readonly string[] | undefined {
  const known = new Set(fixed?.published?.map(labelKey));
  const fits = known.size === fixed?.published?.length && found.every((name) => known.has(labelKey(name)));
  return fixed?.classes ?? (fits ? fixed?.published : undefined);
}

export const isRegression = (loss: string | undefined): boolean => ['mse', 'l1', 'huber'].includes(loss ?? '');

/** It is shown every row first, and then decides. */
export class Target {
  /** Absent for numbers. */
  classes: readonly string[] | undefined;
  /** The rows of each class. Numbers are all in group 0. */
  readonly sizes = new Map<number, number>();
  readonly #tally = new Tally();
  readonly #places = new Map<string, number>();
  #rows = 0;
  #empty: { readonly first: number; readonly count: number } | undefined;
  /** Set for a column of numbers. */
  #mark: DecimalMark | undefined;

  constructor(
    private readonly table: Table,
    private readonly column: number,
    private readonly isNumeric: boolean,
    private readonly flags: GivenFlags,
  ) {}

  get name(): string {
    return this.table.columns[this.column];
  }

  /** A row without an answer is left out. "NA" counts as one only if --classes lists it. */
  has({ cells }: Row<Cell>, column = this.column): boolean {
    return !isEmptyCell(cells[column]) || !!this.flags.classes?.includes(cellText(cells[column]).trim());
  }

  see(row: Row<Cell>): void {
    if (this.has(row)) {
      this.#rows++;
      this.#tally.add(cellText(row.cells[this.column]));
    } else this.#empty = { first: this.#empty?.first ?? row.number, count: (this.#empty?.count ?? 0) + 1 };
  }

  /** The same for "1" and "1.0", and for "Yes" and "yes". */
  #keyOf(text: string): string {
    const number = this.#mark ? parseNumeral(text, this.#mark) : Number.NaN;
    return Number.isNaN(number) ? labelKey(text) : String(number);
  }

  decide(fixed: Fixed | undefined, notes: string[]): void {
    const { table, flags, column } = this;
    const subject = `${table.title}: the column ${quote(this.name)}`;
    if (this.#rows === 0) fail('INVALID_DATA', `${subject} is empty.`);
    if (this.#empty) {
      const { count, first } = this.#empty;
      notes.push(
        `Left out ${counted(count, 'row')} with no ${quote(this.name)}, the first at ${table.source.unit} ${first}.`,
      );
    }
    this.#mark = this.isNumeric ? table.decimalMark([column]) : undefined;
    const groups = this.#tally.groupBy((text) => this.#keyOf(text));
    const keys = [...groups.keys()];
    const areFew =
      !this.#tally.isOverfull && keys.length <= MOST_NUMBERED_CLASSES && keys.every((key) => /^-?\d+$/.test(key));
    const isTold = flags.loss !== undefined || flags.classes !== undefined;
    const hasClasses = isTold ? !isRegression(flags.loss) : (fixed?.hasClasses ?? (!this.isNumeric || areFew));
    if (!hasClasses) {
      this.sizes.set(0, this.#rows);
      return;
    }
    if (this.#tally.isOverfull || (keys.length > MOST_NUMBERED_CLASSES && keys.length === this.#rows))
      fail(
        'INVALID_DATA',
        `${subject} has too many different values to be classes: ${this.#tally.isOverfull ? `more than ${formatCount(MOST_TEXTS)}` : 'one for each row'}.`,
      );
    if (this.isNumeric && !isTold && !fixed && keys.length > 2)
      notes.push(
        `Took the ${keys.length} values of ${quote(this.name)} for classes. To predict a number, give --loss mse.`,
      );
    keys.sort((a, b) => (this.isNumeric && Number(a) - Number(b)) || (a < b ? -1 : 1));
    const spellings = keys.map((key) => [...new Set(groups.get(key)?.map(tidyLabel))]);
    const given = flags.classes ?? classesFor(keys, fixed);
    const merged = spellings.filter(({ length }) => length > 1).map((list) => list.map(quote).join(' = '));
    if (merged.length > 0 && !given)
      notes.push(`Took as one class each: ${listed(merged)}. --classes can keep them apart.`);
    this.classes = given ?? spellings.map(([commonest]) => commonest);
    checkClasses(this.classes, Infinity);
    if (this.classes.length < 2)
      fail('INVALID_DATA', `${subject} has only ${quote(this.classes[0])}, so there is nothing to tell apart.`);
    for (const [text, count] of this.#tally.counts) {
      const label = this.#placeOf(text);
      this.sizes.set(label, (this.sizes.get(label) ?? 0) + count);
    }
  }

  /** The exact spelling is tried first, so that classes may differ in case alone. */
  #placeOf(text: string): number {
    let place = this.#places.get(text);
    if (place !== undefined) return place;
    const classes = this.classes as readonly string[];
    const key = this.#keyOf(text);
    place = classes.indexOf(tidyLabel(text));
    if (place < 0) place = classes.findIndex((name) => this.#keyOf(name) === key);
    this.#places.set(structuredClone(text), place);
    return place;
  }

  /** Gives a function that reads the class's number, or the number, from a row of this table or of another like it. */
  readerFor(table: Table): { has(row: Row<Cell>): boolean; read(row: Row<Cell>): number } {
    const column = table === this.table ? this.column : table.column(this.name, 'the right answers');
    const has = (row: Row<Cell>) => this.has(row, column);
    const { classes } = this;
    if (!classes) {
      const numberIn = table.numberReader([column]);
      return { has, read: (row) => numberIn(row, column) };
    }
    const read = (row: Row<Cell>) => {
      const text = cellText(row.cells[column]);
      const place = this.#placeOf(text);
      if (place >= 0) return place;
      const problem = `which is none of the classes ${listed(classes.map(quote))}`;
      return fail('INVALID_DATA', `${table.placeOf(row, column)} holds ${quote(text)}, ${problem}.`);
    };
    return { has, read };
  }
}
