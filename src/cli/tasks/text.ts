/** Training on a column of text, to predict another column. */
import { Examples } from '../../data/examples.js';
import { cellText, Table } from '../../data/table.js';
import type { Tokens } from '../../data/tokenizer.js';
import { fail, quote, suggest } from '../../ir/errors.js';
import { withoutCache } from '../../node.js';
import { Hash, hasCausalCache } from '../../toolkit.js';
import type { Published } from '../published.js';
import { intakeOf, taskOf } from '../task.js';
import { type GivenFlags, withDefaults } from '../train/flags.js';
import { withNewHead } from '../train/head.js';
import { fineTuning, withAdapters } from '../train/settings.js';
import type { TrainingSpec } from '../train/spec.js';
import { answersOf, fixedIn, goalFor, Moments, onlyPath, refuseFlags, splitterFor } from './goal.js';
import { Target, targetColumn } from './target.js';
import { Cuts, tokenFeeds, tokenizerOf } from './tokens.js';

export const USUAL_LENGTH = 512;
const RATES = { weights: 5e-5, adapters: 1e-3 };

interface Labelled extends Tokens {
  readonly answer: number;
}

export function textColumn(table: Table, flag: string, given: string | undefined, saved?: string): number {
  if (given !== undefined) return table.column(given, flag);
  return (
    table.find(saved ?? 'text') ??
    (table.columns.length === 1 ? 0 : undefined) ??
    fail('INVALID_ARGUMENT', `Name the column of text in ${table.title} with ${flag}. ${suggest('', table.columns)}`)
  );
}

export async function textJob(published: Published, given: GivenFlags, notes: string[]): Promise<TrainingSpec> {
  refuseFlags(given, 'a column of text', [
    'labels',
    'validationLabels',
    'scale',
    'mean',
    'std',
    'columns',
    'ignore',
    'ignoreLabel',
  ]);
  const saved = intakeOf(published.model, 'text');
  const body = hasCausalCache(published.model) ? withoutCache(published.model) : published.model;
  const { tokenizer, maxLength, metadata } = await tokenizerOf(published, given, saved?.maxLength ?? USUAL_LENGTH);
  const table = await Table.open(onlyPath(given.data, '--data'), given);
  const column = textColumn(table, '--text', given.text, saved?.column);
  const answerColumn = targetColumn(table, given, taskOf(body)?.target, column);
  if (answerColumn === column) fail('INVALID_ARGUMENT', '--text and --target name the same column.');
  const target = new Target(table, answerColumn, (await table.findNumeric())[answerColumn], given);
  const fixed = given.newHead ? undefined : await fixedIn({ ...published, model: body }, given);
  for await (const rows of table.pieces()) for (const row of rows) target.see(row);
  target.decide(fixed, notes);

  const cuts = new Cuts(maxLength);
  const read = async (from: Table) => {
    const answers = target.readerFor(from);
    const at = from.column(table.columns[column], '--text');
    const examples: Labelled[] = [];
    for await (const rows of from.pieces()) {
      for (const row of rows.filter(answers.has))
        examples.push({
          ...cuts.encode(tokenizer, cellText(row.cells[at]), () => from.placeOf(row)),
          answer: answers.read(row),
        });
    }
    return examples;
  };
  const all = await read(table);
  const held = given.validation ? await read(await Table.open(onlyPath(given.validation, '--validation'), given)) : [];
  notes.push(...cuts.notes);
  const isHeld = splitterFor(target.sizes, given);
  const training: Labelled[] = [];
  for (const example of all) (isHeld(target.classes ? example.answer : 0) ? held : training).push(example);
  const spread = new Moments();
  const hash = new Hash();
  for (const { ids, answer } of training) {
    spread.add(answer);
    hash.addText(`${ids} ${answer}`);
  }

  const { classes } = target;
  const head = given.newHead ? withNewHead(body, classes ? { classes: classes.length } : spread, given) : undefined;
  const model = withAdapters(head?.model ?? body, given);
  const flags = withDefaults(given, fineTuning(given, training.length, { batchSize: 32, rates: RATES }));
  const lengthOf = ({ ids }: Tokens) => ids.length;
  const collate = (some: readonly Labelled[]) => ({
    ...tokenFeeds(model, tokenizer, some),
    ...answersOf(some.map(({ answer }) => answer)),
  });
  const sideOf = async (examples: readonly Labelled[]) => ({
    data: await Examples.from(examples).batches({ batchSize: flags.batchSize, lengthOf, collate }),
    rows: examples.length,
  });
  const longest = training.reduce((most, example) => Math.max(most, lengthOf(example)), 0);
  return {
    flags,
    model,
    goal: goalFor(model, classes ? { classes } : spread, given, notes),
    training: await sideOf(training),
    validation: held.length > 0 ? await sideOf(held.sort((a, b) => lengthOf(a) - lengthOf(b))) : undefined,
    dataId: String(hash),
    overview: [
      ['text', `${quote(table.columns[column])}, of up to ${longest} tokens`],
      ['target', quote(target.name)],
      ...(head ? [['head', head.place]] : []),
    ],
    task: { intake: { kind: 'text', column: table.columns[column], maxLength }, target: target.name },
    metadata,
  };
}
