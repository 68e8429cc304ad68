/** Training on a raw table: with a network that is built for it, or that was built for one like it. */
import { dirname } from 'node:path';
import type { Row } from '../../data/formats/csv-layout.js';
import type { Cell } from '../../data/formats/rows.js';
import { cellText, Table } from '../../data/table.js';
import { listed } from '../../data/wording.js';
import { fail, quote } from '../../ir/errors.js';
import { range } from '../../ir/shape.js';
import { type Model, Tensor } from '../../node.js';
import { Hash } from '../../toolkit.js';
import { COLUMNS_KEY } from '../data/examples.js';
import type { Published } from '../published.js';
import { intakeOf, taskOf } from '../task.js';
import { type GivenFlags, withDefaults } from '../train/flags.js';
import type { TrainingSpec } from '../train/spec.js';
import { answersOf, fixedIn, goalFor, Moments, onlyPath, refuseFlags, splitterFor } from './goal.js';
import { RowStore } from './row-store.js';
import { candidatesIn, categoriesOf, type Feature, FeatureReader, UNKNOWN } from './table-features.js';
import { buildNetwork, type CategoryFeature, CODES, coreOf, NUMBERS } from './table-network.js';
import { Tally, Target, targetColumn } from './target.js';

const HIDDEN = [128, 64];
/** Rarer ones count as unknown, which keeps the first layer small. */
const MOST_CATEGORIES = 256;
/** The epochs are as many as give about this many updates, up to the most. */
const UPDATES = 20_000;
const MOST_EPOCHS = 200;
const PATIENCE = 20;
/** How a spreadsheet marks its last row. */
const TOTAL = /^\s*(grand total|totals?|sum)\s*:?\s*$/i;
const TEXT_ADVICE = ' If the column holds categories, give --categorical. To leave it out, give --ignore.';

/** The first pass, which finds the classes and the categories. Numbers come first among the features. */
async function survey(table: Table, published: Published | undefined, flags: GivenFlags, notes: string[]) {
  const saved = published?.model;
  const column = targetColumn(table, flags, taskOf(saved)?.target);
  const isNumeric = await table.findNumeric();
  const target = new Target(table, column, isNumeric[column], flags);
  const forced = flags.categorical?.map((name) => table.column(name, '--categorical')) ?? [];
  const candidates = saved ? [] : candidatesIn(table, column, flags, notes);
  const tallies = new Map(
    candidates.filter((one) => !isNumeric[one] || forced.includes(one)).map((one) => [one, new Tally()]),
  );
  let last: Row<Cell> | undefined;
  for await (const rows of table.pieces()) {
    last = rows.at(-1) ?? last;
    for (const row of rows) {
      target.see(row);
      if (target.has(row)) for (const [one, tally] of tallies) tally.add(cellText(row.cells[one]));
    }
  }
  if (last && target.has(last) && last.cells.some((cell) => TOTAL.test(cellText(cell))))
    notes.push(`${table.placeOf(last)} looks like a sum of the others, and is trained on. If it is one, delete it.`);
  target.decide(published && (await fixedIn(published, flags)), notes);
  const features: readonly Feature[] = intakeOf(saved, 'table')?.columns ?? [
    ...candidates.filter((one) => !tallies.has(one)).map((one) => ({ name: table.columns[one] })),
    ...[...tallies].flatMap(
      ([one, tally]) => categoriesOf(table.columns[one], tally, forced.includes(one) || !!flags.columns, notes) ?? [],
    ),
  ];
  if (features.length === 0) fail('INVALID_DATA', `${table.title} has no column to learn ${quote(target.name)} from.`);
  return { target, features };
}

/** A pass that gives each row's features and then its answer, in an array that the next row overwrites. */
async function encode(
  table: Table,
  features: readonly Feature[],
  target: Target,
  notes: string[],
  take: (row: Float32Array) => void,
) {
  const reader = new FeatureReader(table, features, TEXT_ADVICE);
  const answers = target.readerFor(table);
  const values = new Float32Array(features.length + 1);
  for await (const rows of table.pieces()) {
    for (const row of rows) {
      if (!answers.has(row)) continue;
      for (let i = 0; i < features.length; i++) values[i] = reader.read(row, i);
      values[features.length] = answers.read(row);
      take(values);
    }
  }
  notes.push(...reader.notes);
}

/** The categories that the training rows have most often, and the new code of each old one. */
function commonest(feature: CategoryFeature, counts: Float64Array, notes: string[]) {
  const seen = range(0, counts.length).filter((code) => counts[code] > 0);
  if (seen.length > MOST_CATEGORIES)
    notes.push(
      `Of the ${seen.length} categories of ${quote(feature.name)}, the commonest ${MOST_CATEGORIES} are told apart.`,
    );
  const kept = seen
    .sort((a, b) => counts[b] - counts[a])
    .slice(0, MOST_CATEGORIES)
    .sort((a, b) => a - b);
  const codes = new Int32Array(counts.length).fill(UNKNOWN);
  for (const [code, old] of kept.entries()) codes[old] = code;
  const categories = kept.map((code) => feature.categories[code]);
  return { name: feature.name, categories, spellings: kept.map((code) => feature.spellings[code]), codes };
}

/** `recodes` has the model's code for each stored one, where they differ. */
function collator(features: readonly Feature[], recodes: readonly Int32Array[] | undefined) {
  const numbers = features.filter(({ categories }) => !categories).length;
  const categories = features.length - numbers;
  return (rows: readonly Float32Array[]) => {
    const values = new Float32Array(rows.length * numbers);
    const codes = new BigInt64Array(rows.length * categories);
    for (const [i, row] of rows.entries()) {
      values.set(row.subarray(0, numbers), i * numbers);
      for (let j = 0; j < categories; j++)
        codes[i * categories + j] = BigInt(recodes?.[j][row[numbers + j]] ?? row[numbers + j]);
    }
    return {
      ...(numbers > 0 && { [NUMBERS]: new Tensor('float32', values, [rows.length, numbers]) }),
      ...(categories > 0 && { [CODES]: new Tensor('int64', codes, [rows.length, categories]) }),
      ...answersOf(rows.map((row) => row[features.length])),
    };
  };
}

function defaultsFor(rows: number, hasValidation: boolean, flags: GivenFlags) {
  // Larger batches for more rows, since a step of so small a network is mostly overhead.
  const batchSize = flags.batchSize ?? (rows > 1e6 ? 1024 : rows > 2e4 ? 256 : 32);
  const epochs = Math.min(Math.ceil(UPDATES / Math.ceil(rows / batchSize)), MOST_EPOCHS);
  return {
    batchSize,
    epochs,
    optimizer: 'adamw',
    schedule: 'cosine',
    patience: hasValidation && !flags.epochs ? PATIENCE : undefined,
  } as const;
}

/** `published` is a model that this has built before. */
export async function tableJob(
  published: Published | undefined,
  given: GivenFlags,
  notes: string[],
): Promise<TrainingSpec> {
  const saved = published?.model;
  refuseFlags(given, 'a network that is built for a table', [
    'newHead',
    'lora',
    'dequantize',
    'scale',
    'mean',
    'std',
    'labels',
    'validationLabels',
    'text',
    'output',
    'ignoreLabel',
  ]);
  if (saved) refuseFlags(given, 'a network that is built already', ['hidden', 'columns', 'ignore', 'categorical']);
  const table = await Table.open(onlyPath(given.data, '--data'), given);
  const other = given.validation && (await Table.open(onlyPath(given.validation, '--validation'), given));
  if (table.source.start) notes.push(`Left out what stands above row ${table.source.start} of ${table.title}.`);
  const { target, features } = await survey(table, published, given, notes);

  const training = new RowStore(features.length + 1, dirname(given.out));
  const held = new RowStore(features.length + 1, dirname(given.out));
  const dispose = () => [training, held].forEach((store) => void store.dispose());
  try {
    const isHeld = splitterFor(target.sizes, given);
    const moments = range(0, features.length + 1).map(() => new Moments());
    const counts = features.map(({ categories }) => categories && new Float64Array(categories.length));
    const hash = new Hash();
    await encode(table, features, target, notes, (row) => {
      if (isHeld(target.classes ? row[features.length] : 0)) return held.add(row);
      training.add(row);
      hash.addBytes(new Uint8Array(row.buffer));
      for (let i = 0; i < row.length; i++) {
        const tally = counts[i];
        if (!tally) moments[i].add(row[i]);
        else if (row[i] !== UNKNOWN) tally[row[i]]++;
      }
    });
    if (other) await encode(other, features, target, notes, (row) => held.add(row));

    const flags = withDefaults(given, defaultsFor(training.rows, held.rows > 0, given));
    const answers = target.classes ? { classes: target.classes } : moments[features.length];
    const numbers = features.flatMap(({ name, categories }, i) => {
      const { mean, std, count } = moments[i];
      return categories ? [] : [{ name, mean, std, hasGaps: count < training.rows }];
    });
    const categories = saved
      ? undefined
      : features.flatMap((feature, i) =>
          feature.categories ? [commonest(feature as CategoryFeature, counts[i] as Float64Array, notes)] : [],
        );
    const size = target.classes ? { classes: target.classes.length } : moments[features.length];
    const { model: whole, columns } = categories
      ? buildNetwork({ numbers, categories }, size, { hidden: flags.hidden ?? HIDDEN, seed: flags.seed })
      : { model: saved as Model, columns: intakeOf(saved, 'table')?.columns ?? [] };
    const options = {
      batchSize: flags.batchSize,
      collate: collator(
        features,
        categories?.map(({ codes }) => codes),
      ),
    };
    const sideOf = async (store: RowStore) => ({ data: await store.examples().batches(options), rows: store.rows });
    const described = {
      numbers: numbers.map(({ name }) => quote(name)),
      categories: columns.flatMap(({ name, categories: its }) => (its ? [`${quote(name)} (${its.length})`] : [])),
      target: [quote(target.name)],
    };
    return {
      flags,
      model: coreOf(whole),
      whole,
      goal: goalFor(whole, answers, given, notes),
      training: await sideOf(training),
      validation: held.rows > 0 ? await sideOf(held) : undefined,
      dataId: String(hash),
      overview: Object.entries(described).flatMap(([name, list]) => (list.length > 0 ? [[name, listed(list)]] : [])),
      task: { intake: { kind: 'table', columns }, target: target.name },
      metadata: { [COLUMNS_KEY]: JSON.stringify(columns.map(({ name }) => name)) },
      dispose,
    };
  } catch (error) {
    dispose();
    throw error;
  }
}
