/** Training on arrays, and on tables of numbers, that feed a model's inputs as they are. */

import { looseName } from '../../data/names.js';
import { listed } from '../../data/wording.js';
import { fail } from '../../ir/errors.js';
import { mixKey, Random } from '../../ir/random.js';
import { formatShape, range } from '../../ir/shape.js';
import type { Dataset, Model, Tensor } from '../../node.js';
import { withoutCache } from '../../node.js';
import { Hash, hasCausalCache, isCacheInput, sourceOf, takeRows } from '../../toolkit.js';
import type { NamedArray } from '../data/arrays.js';
import { TARGET } from '../data/columns.js';
import {
  batchAxisOf,
  COLUMNS_KEY,
  examplesOf,
  inputsWithGaps,
  namesIn,
  rowShapesOf,
  textInputsOf,
  withBatchAt,
} from '../data/examples.js';
import { parseSources } from '../data/feeds.js';
import { type Gathered, gather, type Matched, match, type Source, takeHeldOut } from '../data/sources.js';
import { headFor, nextTokenObjective, noteCopying } from './array-goals.js';
import { type GivenFlags, type TrainFlags, withDefaults } from './flags.js';
import { chooseObjective, comparedIn, type Objective, ownLoss, widthOf } from './objective.js';
import { withAdapters } from './settings.js';
import type { TrainingSpec } from './spec.js';

/** For the layers below a new head, which are trained already. */
const BODY_RATE = 1e-4;

/** Each input and the target, with the rows on the first axis. */
type Examples = ReadonlyMap<string, Tensor>;

interface Datasets {
  /** With a new head and adapters. */
  readonly model: Model;
  readonly training: Examples;
  readonly validation: Examples | undefined;
  readonly objective: Objective;
  readonly columns: readonly string[] | undefined;
  readonly overview: string[][];
}

const rowsIn = (examples: Examples): number => [...examples.values()].find(({ dims }) => dims.length > 0)?.dims[0] ?? 0;

export function sourcesOf(model: Model, data: readonly string[] | undefined, labels: string | undefined): Source[] {
  const target = parseSources(model, labels === undefined ? [] : [labels]);
  return [...parseSources(model, data), ...target.map((source): Source => ({ ...source, role: TARGET }))];
}

/** The same rows are held out whatever the seed, so that runs can be compared and resumed. */
function split(examples: Examples, share: number): [Examples, Examples] {
  const rows = rowsIn(examples);
  const held = Math.round(rows * share);
  if (held === 0 || held === rows) fail('INVALID_ARGUMENT', `--split ${share} of ${rows} rows leaves one side empty.`);
  const random = new Random(0);
  const parts: [number[], number[]] = [[], []];
  for (const row of range(0, rows)) parts[random.below(rows - row) < held - parts[1].length ? 1 : 0].push(row);
  const take = (picked: number[]) =>
    new Map([...examples].map(([name, x]) => [name, x.dims.length > 0 ? takeRows(x, picked) : x]));
  return [take(parts[0]), take(parts[1])];
}

const originOf = (array: NamedArray | undefined): string =>
  array
    ? `${array.source}${array.columns ? `, column${array.columns.length > 1 ? 's' : ''} ${listed(array.columns)}` : ''}`
    : '';

/** `base` is what is trained, but for a new head. */
async function readDatasets(base: Model, flags: TrainFlags, isCausal: boolean, notes: string[]): Promise<Datasets> {
  let model = base;
  const own = flags.newHead ? undefined : ownLoss(model, flags);
  const width = flags.newHead ? undefined : widthOf(comparedIn(model, flags));
  const target = own && !flags.labels ? undefined : { width, isOptional: isCausal };
  const matchIn = (gathered: Gathered, knownColumns: Matched['columns']) =>
    match(
      gathered,
      { inputs: rowShapesOf(model), gaps: inputsWithGaps(model), texts: textInputsOf(model), target, knownColumns },
      flags,
      notes,
    );
  const targetIn = ({ arrays }: Matched, flag: string) =>
    arrays.get(TARGET) ??
    fail('INVALID_DATA', `The data has no right answers to learn from. Give ${flag} FILE, or --target.`);
  if (own && flags.labels)
    fail(
      'INVALID_ARGUMENT',
      `The model computes its own loss. Feed its labels by name, with --data NAME=FILE, or choose --loss.`,
    );

  const gathered = await gather(sourcesOf(model, flags.data, flags.labels), flags);
  const beside = takeHeldOut(gathered);
  const matched = matchIn(gathered, namesIn(model, COLUMNS_KEY));
  const inputs = examplesOf(model, gathered, matched, flags, notes);
  const head = flags.newHead ? headFor(model, targetIn(matched, '--labels'), flags, notes) : undefined;
  if (head) model = withAdapters(head.model, flags);
  const objective: Objective = own
    ? { name: own, loss: own, metrics: {} }
    : isCausal
      ? nextTokenObjective(model, matched.arrays.get(TARGET), inputs, flags, notes)
      : chooseObjective(model, targetIn(matched, '--labels'), head?.flags ?? flags, notes);
  const { target: port } = objective;
  if (port) inputs.set(port.name, port.prepare(targetIn(matched, '--labels')));
  if (port && !isCausal) noteCopying(inputs.get(port.name) as Tensor, inputs, notes);
  const overview = [...inputs].map(([name, { type, dims }]) => {
    const origin = originOf(gathered.fills.get(name) ?? matched.arrays.get(name === port?.name ? TARGET : name));
    return [name, `${type}${formatShape(dims)} from ${origin}`];
  });
  if (head) overview.push(['head', head.place]);
  const found = { model, objective, columns: matched.columns, overview };

  if (flags.split) {
    const [training, validation] = split(inputs, flags.split);
    return { ...found, training, validation };
  }
  const held = flags.validation
    ? await gather(sourcesOf(model, flags.validation, flags.validationLabels), flags)
    : beside;
  if (!held) return { ...found, training: inputs, validation: undefined };
  for (const [name, fill] of gathered.fills)
    if (!held.assigned.has(name) && !held.fills.has(name)) held.fills.set(name, fill);
  const heldMatch = matchIn(held, matched.columns);
  if (
    matched.columns &&
    heldMatch.columns &&
    `${heldMatch.columns.map(looseName)}` !== `${matched.columns.map(looseName)}`
  )
    notes.push('The validation table names its columns otherwise, so they are taken in the order in which they stand.');
  const validation = examplesOf(model, held, heldMatch, flags, notes);
  if (port) validation.set(port.name, port.prepare(targetIn(heldMatch, '--validation-labels')));
  if (!flags.validation) notes.push(`Validating on ${listed([...heldMatch.arrays.values()].map(originOf))}.`);
  return { ...found, training: inputs, validation };
}

/** For `--resume`. `fit` cannot see into the batches that `toDataset` may make, nor how they are cut. */
const idOf = (examples: Examples, batchSize: number): string =>
  String(new Hash().addNamed(examples).addText(String(batchSize)));

/** `fit` cuts tensors along their first axis, so batches for a model that has the batch elsewhere are made here. */
function toDataset(model: Model, examples: Examples, batchSize: number, seed: number | undefined): Dataset {
  const axes = new Map(model.inputs.map((port) => [port.name, batchAxisOf(model, port)]));
  const data = Object.fromEntries(examples);
  if ([...axes.values()].every((axis) => axis === 0)) return data;
  const source = sourceOf(data, batchSize, []);
  return function* (epoch) {
    const key = seed === undefined ? undefined : mixKey(seed, epoch);
    for (const batch of source.batches(epoch, 0, key) as Iterable<Record<string, Tensor>>)
      yield Object.fromEntries(Object.entries(batch).map(([name, x]) => [name, withBatchAt(x, axes.get(name) ?? 0)]));
  };
}

export async function arraysJob(given: Model, givenFlags: GivenFlags, notes: string[]): Promise<TrainingSpec> {
  const flags = withDefaults(
    givenFlags,
    givenFlags.newHead ? { learningRate: givenFlags.lora ? undefined : BODY_RATE } : {},
  );
  // Whoever feeds the cache, or names another loss, gets the model as it is.
  const feedsCache = sourcesOf(given, flags.data, undefined).some(
    ({ role }) => typeof role === 'string' && isCacheInput({ name: role }),
  );
  const dropsCache = hasCausalCache(given) && !feedsCache && (flags.loss ?? 'next-token') === 'next-token';
  const isCausal = !flags.newHead && (dropsCache || flags.loss === 'next-token');
  const whole = flags.newHead ? given : withAdapters(given, flags);
  const data = await readDatasets(dropsCache ? withoutCache(whole) : whole, flags, isCausal, notes);
  const { model, training, validation, columns } = data;
  const { batchSize, scale, mean, std } = flags;
  return {
    flags,
    model,
    whole: dropsCache && !flags.newHead ? whole : undefined,
    goal: data.objective,
    training: {
      data: toDataset(model, training, batchSize, flags.shuffle ? flags.seed : undefined),
      rows: rowsIn(training),
    },
    validation: validation && { data: toDataset(model, validation, batchSize, undefined), rows: rowsIn(validation) },
    dataId: idOf(training, batchSize),
    overview: data.overview,
    task: { intake: { kind: 'arrays', scale, mean, std } },
    metadata: columns && { [COLUMNS_KEY]: JSON.stringify(columns) },
  };
}
