/** Parsers for the values of flags, and the flags that several commands share. */
import { type Command, InvalidArgumentError, Option } from 'commander';

function numberWhere(wanted: string, fits: (x: number) => boolean): (text: string) => number {
  return (text) => {
    const [top, bottom = 1, ...rest] = text.split('/').map((part) => (part.trim() ? Number(part) : Number.NaN));
    const x = top / bottom;
    if (rest.length > 0 || !Number.isFinite(x) || !fits(x)) throw new InvalidArgumentError(`It must be ${wanted}.`);
    return x;
  };
}

export const anyNumber = numberWhere('a number, such as 0.5, 1e-3 or 1/255', () => true);
export const positive = numberWhere('a number above 0, such as 0.5, 1e-3 or 1/255', (x) => x > 0);
export const notNegative = numberWhere('a number from 0 up', (x) => x >= 0);
export const share = numberWhere('from 0 up to below 1, such as 0.1', (x) => x >= 0 && x < 1);
export const count = numberWhere('a whole number from 1 up', (x) => Number.isSafeInteger(x) && x >= 1);
export const integer = numberWhere('a whole number', Number.isSafeInteger);

/** A list with commas, which may also be given in several flags. */
export const list = (text: string, earlier: readonly string[] = []): string[] => [
  ...earlier,
  ...text.split(',').map((item) => item.trim()),
];

export function pattern(text: string): RegExp {
  try {
    return new RegExp(text);
  } catch (error) {
    throw new InvalidArgumentError(`${(error as Error).message}.`);
  }
}

function sizes(text: string, earlier: ReadonlyMap<string, number> = new Map()): Map<string, number> {
  const entries = list(text).map((item) => {
    const [, name, size] = /^(.+)=(.+)$/.exec(item) ?? [];
    if (!name) throw new InvalidArgumentError('It must be a name and a size, such as batch=8.');
    return [name, count(size)] as const;
  });
  return new Map([...earlier, ...entries]);
}

export const BACKENDS = ['native', 'wasm', 'webgpu', 'reference'] as const;

export const withBackend = (command: Command): Command =>
  command
    .optionsGroup('Where it runs:')
    .addOption(new Option('--backend <name>', 'the backend').choices(['auto', ...BACKENDS]).default('auto'))
    .option('--threads <n>', 'how many threads (default: one for each core)', count);

export const withPreparation = (command: Command): Command =>
  command
    .optionsGroup('Reading the data:')
    .option('--scale <factor>', 'multiply float inputs by this, such as 1/255 for byte images', anyNumber)
    .option('--mean <list>', 'then subtract this: one number, or one for each channel', (x) => list(x).map(anyNumber))
    .option('--std <list>', 'then divide by this: one number, or one for each channel', (x) => list(x).map(positive))
    .option('--columns <list>', 'CSV: the columns that feed the model, by name or by number from 1', list)
    .option('--ignore <list>', 'CSV: columns to leave out', list)
    .option('--delimiter <char>', 'CSV: what separates cells, or "tab" (default: found from the file)')
    .addOption(new Option('--decimal <mark>', 'CSV: the decimal mark (default: found)').choices(['point', 'comma']))
    .option('--header', 'CSV: the first row names the columns (default: found)')
    .option('--no-header', 'CSV: the first row is data')
    .option('--encoding <name>', 'CSV: such as windows-1252 or utf-16le (default: utf-8)');

export const withRawInputs = (command: Command): Command =>
  command
    .option('--tokenizer <folder>', 'text: where tokenizer.json is (default: in or beside the model)')
    .option('--max-length <tokens>', "text: cut what is longer (default: 512, or the model's limit)", count)
    .option('--image-size <pixels>', "pictures: their width and height (default: the model's, else 224)", count);

export const withSample = (command: Command): Command =>
  command
    .optionsGroup('What it runs on:')
    .option('-i, --input <[name=]file...>', 'inputs as for `run`; the others are made up')
    .option('--dim <name=size>', 'the size of a named axis (default: 1 for the batch, 32 for others)', sizes);
