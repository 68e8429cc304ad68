/** Tells what kind of data the flags name. Each kind's code loads only when it is needed. */
import '../../data/node.js';
import { extensionOf } from '../../data/files.js';
import { Table } from '../../data/table.js';
import { fail, quote } from '../../ir/errors.js';
import { hasCausalCache } from '../../toolkit.js';
import { statOf } from '../files.js';
import type { Published } from '../published.js';
import { type Intake, intakeOf } from '../task.js';
import { arraysJob } from '../train/datasets.js';
import type { GivenFlags } from '../train/flags.js';
import type { TrainingSpec } from '../train/spec.js';
import { refuseFlags } from './goal.js';
import { hasTokenizer, takesTokens } from './tokens.js';

const TABLES = ['.csv', '.tsv', '.json', '.jsonl', '.ndjson', '.parquet'];

/** A table of token ids has a column for each position, and one of text has hardly any numbers. */
async function holdsText(path: string, flags: GivenFlags): Promise<boolean> {
  if (!TABLES.includes(extensionOf(path))) return false;
  // What is wrong with the file is said when it is read in earnest.
  const table = await Table.open(path, flags).catch(() => undefined);
  if (!table) return extensionOf(path) !== '.json' && extensionOf(path) !== '.csv';
  if (table.columns.some((name) => /^input.?ids/i.test(name))) return false;
  const texts = (await table.findNumeric()).filter((is) => !is).length;
  return texts > 1 || (texts === 1 && (table.columns.length <= 3 || table.find('text') !== undefined));
}

export async function kindOf(published: Published | undefined, flags: GivenFlags): Promise<Intake['kind']> {
  const [path] = flags.data;
  const isFolder = statOf(path)?.isDirectory();
  if (isFolder && !published)
    fail(
      'INVALID_ARGUMENT',
      `${quote(path)} is a folder. Pictures need a model to start from, as in: train resnet18.onnx --new-head`,
    );
  if (isFolder) return 'pictures';
  if (!published || intakeOf(published.model, 'table')) return 'table';
  const isCausal =
    !flags.newHead &&
    (hasCausalCache(published.model) || flags.loss === 'next-token' || !!intakeOf(published.model, 'language'));
  const isProse = isCausal && extensionOf(path) === '.txt' && hasTokenizer(published, flags);
  const isText =
    flags.text !== undefined ||
    (takesTokens(published.model) && flags.data.length === 1 && (isProse || (await holdsText(path, flags))));
  return isText ? (isCausal ? 'language' : 'text') : 'arrays';
}

export async function jobFor(
  kind: Intake['kind'],
  published: Published | undefined,
  flags: GivenFlags,
  notes: string[],
): Promise<TrainingSpec> {
  if (kind !== 'pictures') refuseFlags(flags, 'this data, which is no folder of pictures', ['imageSize', 'augment']);
  if (kind !== 'text' && kind !== 'language')
    refuseFlags(flags, 'this data, which is no text', ['tokenizer', 'maxLength']);
  if (kind === 'table' || !published) return (await import('./table.js')).tableJob(published, flags, notes);
  refuseFlags(flags, 'a model that is given', ['hidden', 'categorical']);
  if (kind === 'pictures') return (await import('./pictures.js')).picturesJob(published, flags, notes);
  if (kind === 'text') return (await import('./text.js')).textJob(published, flags, notes);
  if (kind === 'language') return (await import('./language.js')).languageJob(published, flags, notes);
  return arraysJob(published.model, flags, notes);
}
