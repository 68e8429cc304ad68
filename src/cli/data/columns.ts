/** Decides which columns of a table feed which input and which are the target, and reads them. */

import type { Column } from '../../data/formats/csv-layout.js';
import { type DecimalMark, isMissing, markIn, parseNumeral } from '../../data/formats/numerals.js';
import { looseName, soundsLikeTarget } from '../../data/names.js';
import { listed } from '../../data/wording.js';
import { fail, quote, suggest } from '../../ir/errors.js';
import { isStatic, type Shape, sizeOf } from '../../ir/shape.js';
import { Tensor } from '../../ir/tensor.js';
import type { Table } from '../formats/whole-table.js';
import type { NamedArray } from './arrays.js';

export interface ColumnFlags {
  readonly columns?: readonly string[];
  readonly ignore?: readonly string[];
  readonly target?: readonly string[];
}

/** What is still to be found. */
export interface Wanted {
  /** The shape of one row of each input. */
  readonly inputs: ReadonlyMap<string, Shape | undefined>;
  /** The inputs for which a cell may be empty, and is then NaN. */
  readonly gaps: ReadonlySet<Role>;
  /** The inputs that take strings. */
  readonly texts: ReadonlySet<Role>;
  /** How many values the compared output has in a row, as far as known. */
  readonly target?: { readonly width: number | undefined; readonly isOptional: boolean };
  /** The columns of an earlier table, or of the model's training, whose order a table with the same names takes on. */
  readonly knownColumns?: readonly string[];
}

/** The key of the target, among those of the inputs. */
export const TARGET = Symbol('target');
export type Role = string | typeof TARGET;

export const INDEX_NAMES = /^(|id|idx|index|row|no|nr|unnamed0)$/;

const titleOf = ({ name, position }: Column): string => (name ? quote(name) : String(position + 1));
const without = (columns: readonly Column[], others: readonly Column[]) => {
  const gone = new Set(others);
  return columns.filter((column) => !gone.has(column));
};

function finderIn({ columns }: Table): (name: string) => Column | undefined {
  const index = (keyOf: (column: Column) => string) => new Map(columns.toReversed().map((one) => [keyOf(one), one]));
  const exact = index(({ name }) => name);
  const loose = index(({ name }) => looseName(name));
  return (name) => exact.get(name) ?? (looseName(name) ? loose.get(looseName(name)) : undefined);
}

function pick(table: Table, flag: string, names: readonly string[] = []): Column[] {
  const find = finderIn(table);
  return names.map(
    (name) =>
      find(name) ??
      table.columns.find(({ position }) => String(position + 1) === name) ??
      fail(
        'UNKNOWN_NAME',
        `${flag} names ${quote(name)}, which is no column. ${suggest(
          name,
          table.columns.map((one) => one.name || String(one.position + 1)),
        )}`,
      ),
  );
}

/** Whether a column has whole numbers that could be the labels of this many classes. */
function mayHoldLabels({ sample }: Table, { position }: Column, classes: number): boolean {
  const values = new Set(sample.map(({ cells }) => parseNumeral(cells[position] ?? '', 'point')));
  return values.size >= Math.min(classes, 3) && [...values].every((x) => Number.isInteger(x) && x >= 0 && x < classes);
}

/** Whether a column has text that could name this many classes, unlike names and remarks. */
function mayNameClasses({ sample }: Table, { position }: Column, classes: number): boolean {
  const labels = new Set(sample.map(({ cells }) => (cells[position] ?? '').trim().toLowerCase()));
  return !labels.has('') && labels.size > 1 && labels.size <= Math.max(classes, 2);
}

function askForTarget(...columns: readonly Column[]): never {
  const flags = columns.map((column) => `--target ${titleOf(column)}`).join(' or ');
  return fail('INVALID_DATA', `two columns could hold the right answers. Give ${flags}.`);
}

/** `spare` is how many more columns there are than the inputs take, and `width` how many values the output has. */
function guessTarget(table: Table, free: readonly Column[], spare: number | undefined, width = 1): Column[] {
  const texts = free.filter(({ isNumeric }) => !isNumeric);
  const named = free.filter(({ name }) => soundsLikeTarget(name) && looseName(name) !== 'y');
  if (named.length === 1) return named;
  const last = free[free.length - 1];
  if (texts.length === 1 && (spare === undefined || spare <= 1)) {
    // Text before a column that would serve as well may be a feature.
    if (texts[0] !== last && (width === 1 || mayHoldLabels(table, last, width))) askForTarget(texts[0], last);
    return texts;
  }
  const classes = spare === texts.length ? texts.filter((column) => mayNameClasses(table, column, width)) : [];
  if (classes.length === 1) return classes;
  // Beside "z", it is a coordinate.
  const [y, z] = ['y', 'z'].map((letter) => free.find(({ name }) => looseName(name) === letter));
  if (y && !z && (spare ?? 1) <= 1) return [y];
  if (texts.length > 1) {
    fail('INVALID_DATA', `the columns ${listed(texts.map(titleOf))} all hold text. Name the labels with --target.`);
  }
  if (width > 1 && spare === width && texts.length === 0) return free.slice(-width);
  if (free.length > 1 && width > 1 && mayHoldLabels(table, free[0], width)) askForTarget(free[0], last);
  return [last];
}

function assign(table: Table, wanted: Wanted, flags: ColumnFlags, notes: string[]): Map<Role, Column[]> {
  const sizes = Array.from(wanted.inputs.values(), (shape) => (isStatic(shape) ? sizeOf(shape) : Number.NaN));
  const needed = sizes.reduce((sum, size) => sum + size, 0);
  const known = wanted.knownColumns?.map(finderIn(table));
  const isKnown = known?.every((column) => !!column) && new Set(known).size === known.length && wanted.inputs.size > 0;
  const given =
    flags.columns && wanted.inputs.size > 0
      ? pick(table, '--columns', flags.columns)
      : isKnown
        ? (known as Column[])
        : undefined;
  let target = wanted.target && flags.target ? pick(table, '--target', flags.target) : [];
  const ignored = wanted.inputs.size > 0 ? pick(table, '--ignore', flags.ignore) : [];
  let free = without(table.columns, [...ignored, ...target]);

  const seeksTarget = !!wanted.target && target.length === 0;
  const [first] = free;
  const isIndex = table.hasHeader && first && INDEX_NAMES.test(looseName(first.name)) && !given?.includes(first);
  if (isIndex && free.length > needed + (seeksTarget ? 1 : 0)) {
    notes.push(`Left out the column ${titleOf(first)}, which names the rows.`);
    free = free.slice(1);
  }
  if (wanted.inputs.size === 0) {
    const named = free.filter(({ name }) => soundsLikeTarget(name));
    return new Map([
      [TARGET, target.length > 0 ? target : named.length === 1 && free.length !== wanted.target?.width ? named : free],
    ]);
  }

  const spare = Number.isNaN(needed) ? undefined : free.length - needed;
  const candidates = without(free, given ?? []);
  const isNamed = candidates.some(({ name }) => soundsLikeTarget(name));
  if (seeksTarget && (!wanted.target?.isOptional || isNamed) && candidates.length > 0) {
    if (spare === 0 && !isNamed && free.every(({ isNumeric }) => isNumeric)) {
      fail(
        'INVALID_DATA',
        `the model takes all ${needed} columns, so none is left for the right answers. Add one, or give --labels.`,
      );
    }
    target = guessTarget(table, candidates, spare, wanted.target?.width);
  }
  let features = without(given ?? free, [...target, ...ignored]);
  const texts = features.filter(({ isNumeric }) => !isNumeric);
  if (!given && wanted.texts.size === 0 && texts.length > 0 && features.length - texts.length === needed) {
    notes.push(`Left out the text in ${listed(texts.map(titleOf))}: the other columns are as many as the model takes.`);
    features = without(features, texts);
  }
  const roles = new Map<Role, Column[]>(target.length > 0 ? [[TARGET, target]] : []);
  for (const name of wanted.inputs.keys()) {
    const isOwn = (column: Column) => {
      if (wanted.inputs.has(column.name)) return column.name === name;
      return (
        looseName(column.name).replace(/\d+$/, '') === looseName(name) || looseName(column.name) === looseName(name)
      );
    };
    const own = wanted.inputs.size === 1 ? features : features.filter(isOwn);
    if (own.length > 0) roles.set(name, own);
  }
  if (features.length !== needed && wanted.inputs.size === 1 && !Number.isNaN(needed)) {
    const advice = table.columns.length === 1 ? 'Give --delimiter.' : 'Choose with --columns, --ignore or --target.';
    const beside = target.length > 0 ? ` beside the target ${listed(target.map(titleOf))}` : '';
    fail(
      'SHAPE_MISMATCH',
      `row ${table.sample[0].number} has ${features.length} values${beside} (columns ${listed(features.map(titleOf))}), but the model takes ${needed}. ${advice}`,
    );
  }
  const unused = without(features, [...roles.values()].flat());
  if (unused.length > 0)
    notes.push(`Left out the columns ${listed(unused.map(titleOf))}, which no input is named after.`);
  return roles;
}

function refuseCell(cell: string, row: number, column: Column, mark: DecimalMark): never {
  const place = `row ${row}, column ${titleOf(column)}`;
  if (cell.trim() === '') return fail('INVALID_DATA', `${place} is empty. Fill it in, or delete the row.`);
  const advice = markIn(cell)
    ? ` The file is read with a decimal ${mark}.`
    : column.isNumeric || /\d/.test(cell)
      ? ''
      : ` To leave the column out, give --ignore ${titleOf(column)}.`;
  return fail('INVALID_DATA', `${place} holds ${quote(cell)}, which is no number.${advice}`);
}

export interface TableParts {
  readonly arrays: Map<Role, NamedArray>;
  /** The names of the columns that feed inputs, if all have one. */
  readonly names: string[] | undefined;
}

/** With `labelsAreText`, the target is kept as text even where it looks like numbers. */
export function readColumns(
  table: Table,
  source: string,
  wanted: Wanted,
  flags: ColumnFlags,
  labelsAreText: boolean,
  notes: string[],
): TableParts {
  const roles = assign(table, wanted, flags, notes);
  const { mostRows } = table;
  const parts = Array.from(roles, ([role, columns]) => {
    const isLabel = role === TARGET && columns.length === 1 && (labelsAreText || !columns[0].isNumeric);
    const isText = isLabel || wanted.texts.has(role);
    return {
      role: role as Role,
      columns,
      isText,
      texts: [] as string[],
      numbers: new Float64Array(isText ? 0 : mostRows * columns.length),
    };
  });
  const mark = table.decimalMark(parts.flatMap(({ columns, isText }) => (isText ? [] : columns)));
  const rows: number[] = [];
  table.forEachRow(({ number, cells }) => {
    for (const { role, columns, isText, texts, numbers } of parts) {
      let next = rows.length * columns.length;
      for (const column of columns) {
        const cell = cells[column.position];
        const value = isText ? 0 : parseNumeral(cell, mark);
        const isRefused = Number.isNaN(value) && !(wanted.gaps.has(role) && isMissing(cell));
        if (isRefused || (isText && role === TARGET && cell.trim() === '')) refuseCell(cell, number, column, mark);
        if (isText) texts.push(cell.trim());
        else numbers[next++] = value;
      }
    }
    rows.push(number);
  });
  if (table.start) notes.push(`Left out what stands above row ${table.start} of ${source}.`);
  const arrays = parts.map(({ role, columns, isText, texts, numbers }): [Role, NamedArray] => {
    const dims = [rows.length, columns.length];
    const tensor = isText
      ? new Tensor('string', texts, dims)
      : new Tensor('float64', numbers.subarray(0, sizeOf(dims)), dims);
    return [role, { name: '', source, tensor, rows, columns: columns.map(titleOf) }];
  });
  const names = parts.flatMap(({ role, columns }) => (role === TARGET ? [] : columns.map(({ name }) => name)));
  return {
    arrays: new Map<Role, NamedArray>(arrays),
    names: names.length > 0 && names.every(Boolean) ? names : undefined,
  };
}
