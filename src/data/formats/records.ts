/** Tables of JSON objects: one to a line, or all in one list. */
import { fail } from '../../ir/errors.js';
import { textOf } from '../files.js';
import type { OpenFile } from '../host.js';
import type { CsvOptions } from './csv-layout.js';
import { LONGEST_ROW, type RowSource } from './rows.js';

interface Entry {
  readonly number: number;
  readonly fields: Readonly<Record<string, unknown>>;
}
type Entries = () => AsyncIterable<readonly Entry[]> | Iterable<readonly Entry[]>;

/** A list is parsed whole, and no string is longer. */
const LONGEST_LIST = 500e6;
/** Past this, keys are data and not names. */
const MOST_COLUMNS = 10_000;

function parse(text: string, subject: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    return fail('INVALID_FILE', `${subject} is no JSON: ${(error as Error).message}.`);
  }
}

function entryOf(fields: unknown, unit: RowSource['unit'], number: number): Entry {
  if (typeof fields !== 'object' || !fields || Array.isArray(fields))
    fail('INVALID_DATA', `${unit} ${number} is no JSON object, such as {"name": "value"}.`);
  return { number, fields: fields as Entry['fields'] };
}

async function* linesOf(file: OpenFile, encoding: string | undefined): AsyncGenerator<Entry[]> {
  let number = 0;
  let rest = '';
  const read = (line: string): Entry[] => {
    number++;
    return line.trim() ? [entryOf(parse(line, `line ${number}`), 'line', number)] : [];
  };
  for await (const text of textOf(file, encoding)) {
    const lines = (rest + text).split('\n');
    rest = lines.pop() as string;
    yield lines.flatMap(read);
    if (rest.length > LONGEST_ROW) fail('LIMIT_EXCEEDED', `line ${number + 1} is longer than 16 MB.`);
  }
  yield read(rest);
}

/** It reads all entries first, because a key may first show in the last one. */
async function tableOf(entries: Entries, unit: RowSource['unit'], options: CsvOptions): Promise<RowSource> {
  const keys = new Set<string>();
  for await (const piece of entries()) {
    for (const { fields } of piece) for (const key of Object.keys(fields)) keys.add(key);
    if (keys.size > MOST_COLUMNS) fail('LIMIT_EXCEEDED', `it has more than ${MOST_COLUMNS} different keys.`);
  }
  if (keys.size === 0) fail('INVALID_DATA', 'it is empty.');
  const columns = [...keys];
  const cellsOf = (fields: Entry['fields']) => columns.map((key) => (Object.hasOwn(fields, key) ? fields[key] : null));
  return {
    columns,
    unit,
    isText: false,
    decimalMark: () => options.decimal ?? 'point',
    async *pieces() {
      for await (const piece of entries())
        yield piece.map(({ number, fields }) => ({ number, cells: cellsOf(fields) }));
    },
  };
}

export const openJsonLines = (file: OpenFile, options: CsvOptions): Promise<RowSource> =>
  tableOf(() => linesOf(file, options.encoding), 'line', options);

export async function openJsonList(file: OpenFile, options: CsvOptions): Promise<RowSource> {
  const refuse = () => fail('LIMIT_EXCEEDED', 'it is past the 500 MB that a JSON list may have. Use JSON Lines.');
  if (file.size > LONGEST_LIST) refuse();
  let text = '';
  for await (const piece of textOf(file, options.encoding)) {
    text += piece;
    if (text.length > LONGEST_LIST) refuse();
  }
  const entries = (parse(text, 'it') as unknown[]).map((fields, i) => entryOf(fields, 'row', i + 1));
  return tableOf(() => [entries], 'row', options);
}
