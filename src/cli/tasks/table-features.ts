/** Which columns of a raw table a network learns from, and their cells as numbers. */
import type { Row } from '../../data/formats/csv-layout.js';
import { isMissing } from '../../data/formats/numerals.js';
import type { Cell } from '../../data/formats/rows.js';
import { labelKey, looseName, tidyLabel } from '../../data/names.js';
import { cellText, type Table } from '../../data/table.js';
import { counted, formatCount } from '../../data/wording.js';
import { fail, quote } from '../../ir/errors.js';
import { INDEX_NAMES } from '../data/columns.js';
import type { TableColumn } from '../task.js';
import type { GivenFlags } from '../train/flags.js';
import { MOST_TEXTS, type Tally } from './target.js';

/** The code of a category that the model does not know. */
export const UNKNOWN = -1;
/** Up to this many different texts are categories, however few the rows. */
const FEW_CATEGORIES = 20;
/** Such as "40.3 mm", "12%" or "$5". */
const WITH_UNIT = /^\s*(-?[\d.,]+\s*[\p{L}\p{Sc}%°/]{1,5}|\p{Sc}\s*-?[\d.,]+)\s*$/u;

/** A missing category is one too, however it is written. */
const categoryKey = (text: string): string => (isMissing(text) ? '' : labelKey(text));

export interface Feature extends Omit<TableColumn, 'input'> {
  /** For each category, the ways in which the table writes it. */
  readonly spellings?: readonly (readonly string[])[];
}

/** The columns that may be features. */
export function candidatesIn(table: Table, target: number, flags: GivenFlags, notes: string[]): number[] {
  const pick = (flag: string, names: readonly string[] = []) => names.map((name) => table.column(name, flag));
  const left = new Set([target, ...pick('--ignore', flags.ignore)]);
  const [first, second] = table.columns;
  // pandas and R leave the header of their row numbers empty.
  const isIndex = (first === '1' && second !== '2') || INDEX_NAMES.test(looseName(first) || '_');
  if (isIndex && !flags.columns && !left.has(0)) {
    notes.push(`Left out the column ${quote(first)}, which names the rows.`);
    left.add(0);
  }
  const chosen = flags.columns
    ? [...new Set(pick('--columns', flags.columns))]
    : table.columns.map((_, column) => column);
  const twice = chosen.find((column) => !left.has(column) && table.columns.indexOf(table.columns[column]) < column);
  if (twice !== undefined)
    fail(
      'INVALID_DATA',
      `${table.title} has two columns named ${quote(table.columns[twice])}. Rename one, or give --ignore ${twice + 1}.`,
    );
  return chosen.filter((column) => !left.has(column));
}

/** Gives nothing for a column that there is nothing to learn from. One that is `wanted` stays where it can. */
export function categoriesOf(name: string, tally: Tally, isWanted: boolean, notes: string[]): Feature | undefined {
  const groups = [...tally.groupBy(categoryKey)].sort(([a], [b]) => (a < b ? -1 : 1));
  const filled = [...tally.counts].reduce((sum, [text, count]) => sum + (isMissing(text) ? 0 : count), 0);
  if (tally.isOverfull && isWanted)
    fail('LIMIT_EXCEEDED', `The column ${quote(name)} has more than ${formatCount(MOST_TEXTS)} categories.`);
  if (tally.isOverfull || (!isWanted && groups.length > Math.max(FEW_CATEGORIES, filled / 2))) {
    const count = tally.isOverfull ? `more than ${formatCount(MOST_TEXTS)}` : formatCount(groups.length);
    const measures = [...tally.counts.keys()].filter((text) => WITH_UNIT.test(text));
    const reason =
      measures.length > tally.counts.size / 2
        ? `its cells, such as ${quote(measures[0])}, have a unit. To learn from the numbers, take that out`
        : `its ${count} different texts are names or remarks, not categories`;
    notes.push(`Left out the column ${quote(name)}: ${reason}.`);
    return undefined;
  }
  if (groups.length < 2) {
    notes.push(`Left out the column ${quote(name)}, which is the same in every row.`);
    return undefined;
  }
  return {
    name,
    categories: groups.map(([key, [commonest]]) => (key === '' ? '' : tidyLabel(commonest))),
    spellings: groups.map(([, texts]) => texts),
  };
}

/** Reads the features of a table's rows, wherever its columns stand and however it spells them. */
export class FeatureReader {
  readonly #columns: readonly number[];
  readonly #codes: readonly (Map<string, number> | undefined)[];
  readonly #numberIn: ReturnType<Table['numberReader']>;
  readonly #unknown = new Map<number, { readonly first: string; count: number }>();

  constructor(
    private readonly table: Table,
    features: readonly Feature[],
    advice = '',
  ) {
    this.#columns = features.map(
      ({ name }) =>
        table.find(name) ?? fail('INVALID_DATA', `${table.title} has no column ${quote(name)}, which the model takes.`),
    );
    this.#codes = features.map(
      ({ categories }) => categories && new Map(categories.map((name, code) => [categoryKey(name), code])),
    );
    this.#numberIn = table.numberReader(
      this.#columns.filter((_, i) => !this.#codes[i]),
      advice,
    );
  }

  /** A number, NaN for a missing one, or the code of a category. */
  read(row: Row<Cell>, feature: number): number {
    const column = this.#columns[feature];
    const codes = this.#codes[feature];
    if (!codes) return this.#numberIn(row, column);
    const text = cellText(row.cells[column]);
    const code = codes.get(text) ?? codes.get(categoryKey(text));
    if (code !== undefined) return code;
    const unknown = this.#unknown.get(feature) ?? {
      first: `${this.table.placeOf(row, column)} holds ${quote(text)}`,
      count: 0,
    };
    unknown.count++;
    this.#unknown.set(feature, unknown);
    return UNKNOWN;
  }

  get notes(): string[] {
    return Array.from(this.#unknown.values(), ({ first, count }) => {
      const more = count > 1 ? `, as in ${counted(count - 1, 'more row')}` : '';
      return `${first}, which the model was not trained on. It counts as none of the categories${more}.`;
    });
  }
}
