/** Reads the files that flags name, and decides which array feeds which input. */
import { basename } from 'node:path';
import type { CsvOptions } from '../../data/formats/csv-layout.js';
import { looseName, soundsLikeTarget } from '../../data/names.js';
import { listed } from '../../data/wording.js';
import { blaming, fail, quote, suggest } from '../../ir/errors.js';
import { formatShape } from '../../ir/shape.js';
import { tensor } from '../../ir/tensor.js';
import { statOf } from '../files.js';
import { readContents } from '../formats/index.js';
import type { Table } from '../formats/whole-table.js';
import { type NamedArray, sourceOf } from './arrays.js';
import { type ColumnFlags, type Role, readColumns, TARGET, type Wanted } from './columns.js';
import { rowsFit } from './conform.js';

/** `[name=]path[:key]`, or `name=number`. */
export interface Source {
  readonly role?: Role;
  readonly path: string;
  readonly key?: string;
  readonly number?: number;
}

export function parseSource(text: string, inputs: readonly string[]): Source {
  if (statOf(text)) return { path: text };
  // Names and paths may both hold "=".
  const name = inputs.filter((one) => text.startsWith(`${one}=`)).sort((a, b) => b.length - a.length)[0];
  const prefix = name ?? /^([^=/\\]+)=/.exec(text)?.[1];
  if (prefix !== undefined && name === undefined && !soundsLikeTarget(prefix))
    fail('UNKNOWN_NAME', `The model has no input ${quote(prefix)}. ${suggest(prefix, inputs)}`);
  const [role, path] = prefix === undefined ? [undefined, text] : [name ?? TARGET, text.slice(prefix.length + 1)];
  if (statOf(path)) return { role, path };
  if (name !== undefined && path.trim() !== '' && !Number.isNaN(Number(path)))
    return { role, path, number: Number(path) };
  const colon = [...path.matchAll(/:/g)].find(({ index }) => statOf(path.slice(0, index))?.isFile())?.index;
  return colon === undefined ? { role, path } : { role, path: path.slice(0, colon), key: path.slice(colon + 1) };
}

export interface Gathered {
  readonly assigned: Map<Role, NamedArray>;
  /** The inputs that are filled with one number. */
  readonly fills: Map<string, NamedArray>;
  /** Arrays and tables that no flag has given a role. */
  readonly loose: NamedArray[];
  readonly tables: { readonly table: Table; readonly path: string; readonly role?: Role }[];
}

export async function gather(sources: readonly Source[], flags: CsvOptions): Promise<Gathered> {
  const gathered: Gathered = { assigned: new Map(), fills: new Map(), loose: [], tables: [] };
  for (const [position, { role, path, key, number }] of sources.entries()) {
    if (role !== undefined && sources.findIndex((other) => other.role === role) < position)
      fail('INVALID_ARGUMENT', `${role === TARGET ? 'The target' : quote(role)} is given twice.`);
    if (number !== undefined) {
      const name = role as string;
      gathered.fills.set(name, { name, source: `${name}=${path}`, tensor: tensor(number, 'float64') });
      continue;
    }
    const contents = await readContents(path, flags);
    if ('columns' in contents) {
      gathered.tables.push({ table: contents, path, role });
      continue;
    }
    if (key !== undefined && !contents.has(key))
      fail('UNKNOWN_NAME', `${quote(path)} has no array ${quote(key)}. ${suggest(key, contents.keys())}`);
    const arrays = [...contents]
      .filter(([name]) => key === undefined || name === key)
      .map(([name, x]) => ({
        name: name || basename(path).replace(/\.(npy|json|pb)(\.gz)?$/i, ''),
        source: sourceOf(path, name),
        tensor: x,
      }));
    if (role === undefined) gathered.loose.push(...arrays);
    else if (arrays.length === 1) gathered.assigned.set(role, arrays[0]);
    else
      fail(
        'INVALID_ARGUMENT',
        `${quote(path)} has ${arrays.length} arrays. Add ":" and a name to its path. ${suggest('', contents.keys())}`,
      );
  }
  return gathered;
}

export interface Matched {
  readonly arrays: ReadonlyMap<Role, NamedArray>;
  readonly columns: readonly string[] | undefined;
}

const describe = ({ source, tensor: x }: NamedArray): string => `${source} (${x.type}${formatShape(x.dims)})`;

/** By name first, then by what alone fits. It never takes one of two that would both do. */
export function match(
  gathered: Gathered,
  wanted: Wanted,
  flags: ColumnFlags & { readonly classes?: readonly string[] },
  notes: string[],
): Matched {
  const arrays = new Map(gathered.assigned);
  const loose = new Set(gathered.loose);
  const tables = gathered.tables.toSorted((a, b) => Number(a.role === undefined) - Number(b.role === undefined));
  const open = () => [...wanted.inputs].filter(([name]) => !arrays.has(name) && !gathered.fills.has(name));
  const lacksTarget = () => !!wanted.target && !arrays.has(TARGET);
  const take = (role: Role, test: (array: NamedArray) => boolean) => {
    const found = [...loose].filter(test);
    if (found.length === 1 && !arrays.has(role) && loose.delete(found[0])) arrays.set(role, found[0]);
  };

  if (lacksTarget() && flags.target && tables.length === 0) {
    const key = flags.target.join(',');
    take(TARGET, ({ name }) => name === key);
    take(TARGET, ({ name }) => looseName(name).replace(HELD_OUT, '') === looseName(key).replace(/^train|train$/, ''));
    if (lacksTarget())
      fail(
        'UNKNOWN_NAME',
        `--target names ${quote(key)}, which is no array. ${suggest(
          key,
          gathered.loose.map(({ name }) => name),
        )}`,
      );
  }
  for (const [input] of open()) take(input, ({ name }) => name === input);
  for (const [input] of open()) take(input, ({ name }) => looseName(name).replace(PART, '') === looseName(input));
  if (lacksTarget()) take(TARGET, ({ name }) => soundsLikeTarget(name));

  let columns: readonly string[] | undefined;
  for (const [position, { table, path, role }] of tables.entries()) {
    if (open().length === 1 && role === undefined && lacksTarget() && loose.size === 1)
      take(TARGET, ({ tensor: x }) => !rowsFit(x, open()[0][1]));
    if (open().length === 1 && role === undefined && lacksTarget())
      take(open()[0][0], ({ tensor: x }) => rowsFit(x, open()[0][1]));
    const isLast = position === tables.length - 1;
    const part: Wanted = {
      inputs: new Map(open().filter(([name]) => role === undefined || role === name)),
      target: lacksTarget() && (role === TARGET || isLast) ? wanted.target : undefined,
      gaps: wanted.gaps,
      texts: wanted.texts,
      knownColumns: wanted.knownColumns,
    };
    if (part.inputs.size === 0 && !part.target)
      fail('INVALID_ARGUMENT', `${quote(path)} is left over: every input has its data.`);
    const read = blaming(
      () => quote(path),
      () => readColumns(table, quote(path), part, flags, !!flags.classes, notes),
    );
    for (const [owner, array] of read.arrays) arrays.set(owner, array);
    columns ??= read.names;
  }

  for (let left = Infinity; open().length < left; ) {
    left = open().length;
    for (const [input, shape] of open()) {
      const isRival = (x: NamedArray) => open().some(([other, its]) => other !== input && rowsFit(x.tensor, its));
      take(input, (array) => rowsFit(array.tensor, shape) && !isRival(array));
    }
  }
  if (open().length === 1 && (loose.size === 1 || (loose.size === 2 && lacksTarget()))) {
    // Of two files that both fit, or of which neither does, the input comes first.
    const [first] = loose;
    take(open()[0][0], (array) => array === first);
  }
  if (lacksTarget() && !wanted.target?.isOptional && open().length === 0) take(TARGET, () => true);
  if (loose.size > 0 && (open().length > 0 || (lacksTarget() && !wanted.target?.isOptional))) {
    const [what, flag] =
      open().length > 0
        ? [`the input ${quote(open()[0][0])}`, `${open()[0][0]}=FILE, or FILE:ARRAY for one of several`]
        : ['the target', '--target'];
    fail(
      'INVALID_DATA',
      `It is not clear which array is ${what}: there are ${listed([...loose].map(describe))}. Say so with ${flag}.`,
    );
  }
  if (loose.size > 0) notes.push(`Left out ${listed([...loose].map(({ source }) => source))}.`);
  return { arrays, columns };
}

const HELD_OUT = /^(test|validation|valid|val)|(test|validation|valid|val)$/;
const PART = /^(train|test|validation|valid|val)|(train|test|validation|valid|val)$/;

/** Takes out the arrays that stand beside `x_train` and the like, as `x_val` or else `x_test`. */
export function takeHeldOut(gathered: Gathered): Gathered | undefined {
  const { loose } = gathered;
  const stemOf = ({ name }: NamedArray) => looseName(name).replace(PART, '');
  const trained = new Set(loose.filter(({ name }) => !HELD_OUT.test(looseName(name))).map(stemOf));
  const others = loose.filter((array) => HELD_OUT.test(looseName(array.name)) && trained.has(stemOf(array)));
  if (others.length === 0) return undefined;
  for (const array of others) loose.splice(loose.indexOf(array), 1);
  const validation = others.filter(({ name }) => !/^test|test$/.test(looseName(name)));
  return { assigned: new Map(), fills: gathered.fills, loose: validation.length > 0 ? validation : others, tables: [] };
}
