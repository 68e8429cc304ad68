/** Training a causal language model on texts or chats. */
import { basename, dirname, join } from 'node:path';
import { cut } from '../../data/batches.js';
import { Examples } from '../../data/examples.js';
import { extensionOf, openFile, textOf } from '../../data/files.js';
import type { Row } from '../../data/formats/csv-layout.js';
import type { Cell } from '../../data/formats/rows.js';
import { cellText, Table } from '../../data/table.js';
import type { Message, Tokenizer, Tokens } from '../../data/tokenizer.js';
import { counted, formatCount } from '../../data/wording.js';
import { blaming, blamingLater, fail, quote } from '../../ir/errors.js';
import { nextTokenLoss, withoutCache } from '../../node.js';
import { Hash, IGNORED_LABEL, parseObject } from '../../toolkit.js';
import { statOf, writeFile } from '../files.js';
import { type Published, pathBeside, readSideFile, SIDE_FILES } from '../published.js';
import { type GivenFlags, withDefaults } from '../train/flags.js';
import { comparedIn } from '../train/objective.js';
import { fineTuning, withAdapters } from '../train/settings.js';
import type { TrainingSpec } from '../train/spec.js';
import { onlyPath, refuseFlags, splitterFor } from './goal.js';
import { textColumn, USUAL_LENGTH } from './text.js';
import { Cuts, tokenFeeds, tokenizerOf } from './tokens.js';

/** Small, because each token of a batch has a logit for every word. */
const BATCH_SIZE = 4;
const RATES = { weights: 2e-5, adapters: 1e-3 };

type Lesson = Required<Tokens>;

interface Corpus {
  readonly lessons: Lesson[];
  readonly isChat: boolean;
}

const isLearnt = (label: number, position: number): boolean => position > 0 && label !== IGNORED_LABEL;

/** It ends with the token that tells the model to stop. */
function lessonOf(tokenizer: Tokenizer, text: string): Lesson {
  const { ids } = tokenizer.encode(text);
  const ended = tokenizer.endId === undefined || ids.at(-1) === tokenizer.endId ? ids : [...ids, tokenizer.endId];
  return { ids: ended, labels: ended };
}

/** A long text is several lessons, so that none of it is lost. */
const piecesOf = ({ ids }: Lesson, maxLength: number): Lesson[] =>
  cut(ids, maxLength)
    .filter(({ length }) => length > 1)
    .map((piece) => ({ ids: piece, labels: piece }));

function completionOf(tokenizer: Tokenizer, prompt: string, completion: string): Lesson {
  const start = tokenizer.encode(prompt).ids;
  const { ids } = lessonOf(tokenizer, prompt + completion);
  // A token may span the end of the prompt, and is then learnt.
  const shared = ids.findIndex((id, i) => id !== start[i]);
  return { ids, labels: ids.map((id, i) => (shared < 0 || i < shared ? IGNORED_LABEL : id)) };
}

async function readCorpus(path: string, tokenizer: Tokenizer, cuts: Cuts, flags: GivenFlags): Promise<Corpus> {
  const { maxLength } = cuts;
  if (extensionOf(path) === '.txt' && !flags.text) {
    let text = '';
    const read = async () => {
      for await (const piece of textOf(await openFile(path), flags.encoding)) text += piece;
    };
    await blamingLater(() => quote(path), read);
    return { lessons: piecesOf(lessonOf(tokenizer, text), maxLength), isChat: false };
  }
  const table = await Table.open(path, flags);
  const messages = flags.text ? undefined : table.find('messages');
  const prompt = flags.text ? undefined : table.find('prompt');
  const completion = flags.text ? undefined : table.find('completion');
  const fitted = (row: Row<Cell>, make: () => Lesson): Lesson[] => {
    const { ids, labels } = blaming(() => table.placeOf(row), make);
    if (!labels.some(isLearnt)) fail('INVALID_DATA', `${table.placeOf(row)} has no reply to learn.`);
    if (!labels.slice(0, maxLength).some(isLearnt))
      fail(
        'INVALID_DATA',
        `${table.placeOf(row)} has its reply past the first ${maxLength} tokens. Give --max-length, or shorten it.`,
      );
    if (ids.length > maxLength) cuts.add(table.placeOf(row));
    return [{ ids: ids.slice(0, maxLength), labels: labels.slice(0, maxLength) }];
  };
  let lessonsIn: (row: Row<Cell>) => Lesson[];
  if (messages !== undefined)
    lessonsIn = (row) => fitted(row, () => tokenizer.encodeChat(row.cells[messages] as Message[]));
  else if (prompt !== undefined && completion !== undefined)
    lessonsIn = (row) =>
      fitted(row, () => completionOf(tokenizer, cellText(row.cells[prompt]), cellText(row.cells[completion])));
  else {
    const column = textColumn(table, '--text', flags.text);
    lessonsIn = ({ cells }) => piecesOf(lessonOf(tokenizer, cellText(cells[column])), maxLength);
  }
  const lessons: Lesson[] = [];
  for await (const rows of table.pieces()) for (const lesson of rows.flatMap(lessonsIn)) lessons.push(lesson);
  return { lessons, isChat: messages !== undefined };
}

/** onnxruntime-genai and Transformers.js load a folder, so the saved model gets the files that the original had. */
async function copySideFiles(from: string, { out, force }: GivenFlags): Promise<string[]> {
  const notes: string[] = [];
  for (const name of SIDE_FILES) {
    const source = pathBeside(from, name);
    if (!source) continue;
    let text = await readSideFile(source);
    if (name === 'genai_config.json') {
      const config: { model?: { decoder?: { filename?: string } } } = parseObject(text, quote(source));
      if (config.model?.decoder) config.model.decoder.filename = basename(out);
      text = `${JSON.stringify(config, null, 4)}\n`;
    }
    const path = join(dirname(out), name);
    const isOriginal = statOf(path)?.ino === statOf(source)?.ino;
    if (!statOf(path) || (force && !isOriginal)) await writeFile(path, text);
    else if ((await readSideFile(path)) !== text)
      notes.push(`Left ${quote(path)} as it was, so it is not that of the saved model.`);
  }
  return notes;
}

export async function languageJob(published: Published, given: GivenFlags, notes: string[]): Promise<TrainingSpec> {
  refuseFlags(given, 'a language model that learns to go on', [
    'labels',
    'validationLabels',
    'target',
    'classes',
    'scale',
    'mean',
    'std',
    'columns',
    'ignore',
    'ignoreLabel',
    'labelSmoothing',
    'classWeights',
  ]);
  if ((given.loss ?? 'next-token') !== 'next-token')
    fail('INVALID_ARGUMENT', `A language model learns by next-token, not by ${given.loss}.`);
  const { tokenizer, maxLength, metadata } = await tokenizerOf(published, given, USUAL_LENGTH);
  const cuts = new Cuts(maxLength);
  const { lessons, isChat } = await readCorpus(onlyPath(given.data, '--data'), tokenizer, cuts, given);
  const held = given.validation
    ? (await readCorpus(onlyPath(given.validation, '--validation'), tokenizer, cuts, given)).lessons
    : [];
  notes.push(...cuts.notes);
  if (lessons.length === 0) fail('INVALID_DATA', `${quote(given.data[0])} has no text to learn from.`);
  // Nothing is held out unasked: each line may be the only one with its fact.
  const isHeld = splitterFor(new Map([[0, lessons.length]]), { split: 0, ...given });
  const training: Lesson[] = [];
  for (const lesson of lessons) (isHeld(0) ? held : training).push(lesson);

  const { name: output, row } = comparedIn(published.model, given);
  const whole = withAdapters(published.model, given, row?.at(-1));
  const model = withoutCache(whole);
  const flags = withDefaults(given, fineTuning(given, training.length, { batchSize: BATCH_SIZE, rates: RATES }));
  const sideOf = async (examples: readonly Lesson[]) => ({
    data: await Examples.from(examples).batches({
      batchSize: flags.batchSize,
      lengthOf: ({ ids }) => ids.length,
      collate: (some) => tokenFeeds(model, tokenizer, some),
    }),
    rows: examples.length,
  });
  const hash = new Hash();
  for (const { ids, labels } of training) hash.addText(`${ids} ${labels}`);
  const count = (pick: (lesson: Lesson) => number) => training.reduce((sum, lesson) => sum + pick(lesson), 0);
  const learnt = formatCount(count(({ labels }) => labels.filter(isLearnt).length));
  return {
    flags,
    model,
    whole,
    goal: { name: 'next-token', loss: nextTokenLoss({ output }), metrics: {} },
    training: await sideOf(training),
    validation: held.length > 0 ? await sideOf(held) : undefined,
    dataId: String(hash),
    overview: [
      [
        isChat ? 'chats' : 'texts',
        `${counted(
          count(({ ids }) => ids.length),
          'token',
        )}, of which ${learnt} are learnt`,
      ],
    ],
    task: { intake: { kind: 'language', isChat } },
    metadata,
    saveMore: () => copySideFiles(published.path, given),
  };
}
