/** From what `predict` is given to batches of the model's inputs. */
import { cut } from '../../data/batches.js';
import { filesIn, isImageName, readImages } from '../../data/images.js';
import { cellText, Table } from '../../data/table.js';
import { fail, quote } from '../../ir/errors.js';
import { range } from '../../ir/shape.js';
import { type Model, type RunOptions, Tensor } from '../../node.js';
import { takeRows } from '../../toolkit.js';
import { batchAxisOf, type DataFlags, refuseMissing } from '../data/examples.js';
import { parseSources, readFeeds } from '../data/feeds.js';
import { statOf } from '../files.js';
import type { Published } from '../published.js';
import { intakeOf, type TableColumn } from '../task.js';
import { imageFeeds, type LookFlags, lookOf } from '../tasks/look.js';
import { FeatureReader, UNKNOWN } from '../tasks/table-features.js';
import { textColumn, USUAL_LENGTH } from '../tasks/text.js';
import { Cuts, type TokenFlags, tokenFeeds, tokenizerOf } from '../tasks/tokens.js';

export interface PredictFlags extends DataFlags, LookFlags, TokenFlags, Pick<RunOptions, 'backend' | 'threads'> {
  readonly text?: readonly string[];
  readonly as?: 'classes' | 'numbers';
  readonly classes?: readonly string[];
  readonly maxTokens?: number;
  readonly chat?: boolean;
  readonly json?: boolean;
}

export interface Questions {
  readonly feeds: Readonly<Record<string, Tensor>>;
  /** What the output calls each row. */
  readonly names: readonly string[];
}

const ROWS_AT_A_TIME = 256;
const EXAMPLES_AT_A_TIME = 16;
/** It stands for a category that the model does not know. No cell is left with such spaces. */
const NO_CATEGORY = ' \0 ';

async function* fromPictures(published: Published, paths: readonly string[], flags: PredictFlags, notes: string[]) {
  const look = await lookOf(published, flags, notes);
  const files = (await Promise.all(paths.map((path) => (statOf(path)?.isDirectory() ? filesIn(path) : [path])))).flat();
  if (files.length === 0) fail('INVALID_DATA', `${quote(paths[0])} has no pictures.`);
  for (const names of cut(files, EXAMPLES_AT_A_TIME))
    yield { names, feeds: imageFeeds(published.model, await readImages(names, look)) };
}

const nameOf = (table: Table, row: { readonly number: number }, tables: number): string =>
  tables > 1 ? table.placeOf(row) : `${table.source.unit} ${row.number}`;

async function* fromTables(
  columns: readonly TableColumn[],
  paths: readonly string[],
  flags: PredictFlags,
  notes: string[],
) {
  for (const path of paths) {
    // A row or two cannot show whether the first is a header, but the model's columns do.
    const header = flags.header ?? columns.some(({ name }) => !/^\d+$/.test(name));
    const table = await Table.open(path, { ...flags, header });
    const reader = new FeatureReader(table, columns);
    for await (const piece of table.pieces()) {
      for (const rows of cut(piece, ROWS_AT_A_TIME)) {
        const feeds = columns.map(({ input, categories }, i): [string, Tensor] => {
          const values = rows.map((row) => reader.read(row, i));
          const texts = categories && values.map((code) => (code === UNKNOWN ? NO_CATEGORY : categories[code]));
          return [input, new Tensor(texts ? 'string' : 'float32', texts ?? values, [rows.length, 1])];
        });
        yield { names: rows.map((row) => nameOf(table, row, paths.length)), feeds: Object.fromEntries(feeds) };
      }
    }
    notes.push(...reader.notes);
  }
}

export interface Named {
  readonly name: string;
  readonly text: string;
}

/** Those of `--text`, and then those of each table's column. */
export async function* textsOf(paths: readonly string[], flags: PredictFlags, saved?: string): AsyncGenerator<Named[]> {
  yield (flags.text ?? []).map((text, i) => ({ name: `text ${i + 1}`, text }));
  for (const path of paths) {
    const table = await Table.open(path, flags);
    const column = textColumn(table, '--columns', flags.columns?.join(), saved);
    for await (const rows of table.pieces())
      yield rows.map((row) => ({ name: nameOf(table, row, paths.length), text: cellText(row.cells[column]) }));
  }
}

async function* fromTexts(published: Published, paths: readonly string[], flags: PredictFlags, notes: string[]) {
  const saved = intakeOf(published.model, 'text');
  const { tokenizer, maxLength } = await tokenizerOf(published, flags, saved?.maxLength ?? USUAL_LENGTH);
  const cuts = new Cuts(maxLength);
  for await (const piece of textsOf(paths, flags, saved?.column)) {
    for (const some of cut(piece, EXAMPLES_AT_A_TIME)) {
      const tokens = some.map(({ name, text }) => cuts.encode(tokenizer, text, () => name));
      yield { names: some.map(({ name }) => name), feeds: tokenFeeds(published.model, tokenizer, tokens) };
    }
  }
  notes.push(...cuts.notes);
}

/** As `run` reads them, but with the scaling that the model was trained with. */
async function* fromArrays(model: Model, paths: readonly string[], flags: PredictFlags, notes: string[]) {
  const { scale, mean, std } = intakeOf(model, 'arrays') ?? intakeOf(model, 'pictures') ?? {};
  const read = await readFeeds(model, parseSources(model, paths), { scale, mean, std, ...flags }, notes);
  const all = model.inputs.map((port) => {
    const x = read.get(port.name);
    return {
      name: port.name,
      x: x instanceof Tensor ? x : refuseMissing(port, 'the argument'),
      axis: batchAxisOf(model, port),
    };
  });
  const count = all.find(({ x }) => x.dims.length > 0)?.x.dims[0] ?? 1;
  const canCut = all.every(({ x, axis }) => x.dims.length === 0 || (axis === 0 && x.dims[0] === count));
  for (const rows of cut(range(0, count), canCut ? ROWS_AT_A_TIME : count)) {
    const feeds = all.map(({ name, x }) => [name, canCut && x.dims.length > 0 ? takeRows(x, rows) : x]);
    yield { names: rows.map((row) => `example ${row + 1}`), feeds: Object.fromEntries(feeds) };
  }
}

export function questionsFor(
  published: Published,
  paths: readonly string[],
  flags: PredictFlags,
  notes: string[],
): AsyncIterable<Questions> {
  const { model } = published;
  const table = intakeOf(model, 'table');
  if (flags.text || intakeOf(model, 'text')) return fromTexts(published, paths, flags, notes);
  if (table) return fromTables(table.columns, paths, flags, notes);
  if (paths.some((path) => isImageName(path) || statOf(path)?.isDirectory()))
    return fromPictures(published, paths, flags, notes);
  return fromArrays(model, paths, flags, notes);
}
