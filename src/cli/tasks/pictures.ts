/** Training on a folder of pictures, with a subfolder for each class. */
import { cut } from '../../data/batches.js';
import { Examples } from '../../data/examples.js';
import { decodeImage, imageFolder, type LabelledImage, stackImages } from '../../data/images.js';
import { labelKey } from '../../data/names.js';
import { counted, listed } from '../../data/wording.js';
import { fail, OnnxgradError, quote } from '../../ir/errors.js';
import { Hash } from '../../toolkit.js';
import type { Published } from '../published.js';
import type { Look } from '../task.js';
import { type GivenFlags, withDefaults } from '../train/flags.js';
import { withNewHead } from '../train/head.js';
import { checkClasses } from '../train/labels.js';
import { fineTuning, withAdapters } from '../train/settings.js';
import type { TrainingSpec } from '../train/spec.js';
import { answersOf, fixedIn, goalFor, onlyPath, refuseFlags, splitterFor } from './goal.js';
import { formatScaling, imageFeeds, lookOf } from './look.js';
import { classesFor } from './target.js';

/** Decoded pictures are kept up to this many bytes. The others are decoded again in each epoch. */
const MOST_KEPT = 2 ** 29;
/** How many are decoded at a time, on the threads that sharp has. */
const AT_A_TIME = 16;
/** Exporters fold BatchNorm into the convolutions. Without it, a ResNet takes a higher rate badly. */
const RATES = { weights: 1e-5, adapters: 1e-3 };
const PART_NAMES = /^(train|training|val|valid|validation|test|testing)$/i;

interface Picture extends LabelledImage {
  readonly pixels?: Uint8Array;
}

/** `knownFor` gives the classes that the folder's must be among. */
async function picturesIn(folder: string, knownFor: (names: readonly string[]) => readonly string[] | undefined) {
  const { classes: names, examples } = await imageFolder(folder);
  const known = knownFor(names);
  if (!known && names.every((name) => PART_NAMES.test(name))) {
    const advice = 'Give the one to train on as --data, and another as --validation.';
    fail(
      'INVALID_DATA',
      `The subfolders of ${quote(folder)}, ${listed(names.map(quote))}, are parts of the data and not classes. ${advice}`,
    );
  }
  const classes = known ?? names;
  const labels = names.map((name) => {
    const label = classes.includes(name) ? classes.indexOf(name) : classes.map(labelKey).indexOf(labelKey(name));
    if (label >= 0) return label;
    const advice = 'For other classes than the model has, give --new-head.';
    return fail(
      'INVALID_DATA',
      `${quote(name)} in ${quote(folder)} is none of the classes ${listed(classes.map(quote))}. ${advice}`,
    );
  });
  return { classes, pictures: await examples.map(({ path, label }) => ({ path, label: labels[label] })).toArray() };
}

/** Decodes every picture, so that none can stop the training later. */
async function decodeAll(found: readonly LabelledImage[], look: Look, hash: Hash): Promise<Picture[]> {
  const pictures: Picture[] = [];
  const faults: { readonly path: string; readonly error: OnnxgradError }[] = [];
  for (const some of cut(found, AT_A_TIME)) {
    const results = await Promise.allSettled(some.map(({ path }) => decodeImage(path, look)));
    for (const [i, result] of results.entries()) {
      if (result.status === 'fulfilled') {
        const pixels = result.value;
        hash.addText(String(some[i].label)).addBytes(pixels);
        pictures.push(pictures.length * pixels.length < MOST_KEPT ? { ...some[i], pixels } : some[i]);
      } else if (result.reason instanceof OnnxgradError && result.reason.code !== 'BACKEND_UNAVAILABLE')
        faults.push({ path: some[i].path, error: result.reason });
      else throw result.reason;
    }
  }
  if (faults.length === 0) return pictures;
  const [{ error }, ...rest] = faults;
  const more = rest.length > 0 ? ` Also unreadable: ${listed(rest.map(({ path }) => quote(path)))}.` : '';
  return fail(error.code, `${error.message}${more} Move ${rest.length > 0 ? 'them' : 'it'} out of the folder.`);
}

export async function picturesJob(published: Published, given: GivenFlags, notes: string[]): Promise<TrainingSpec> {
  refuseFlags(given, 'a folder of pictures', [
    'labels',
    'validationLabels',
    'target',
    'text',
    'columns',
    'ignore',
    'ignoreLabel',
  ]);
  const look = await lookOf(published, given, notes);
  const fixed = given.newHead ? undefined : await fixedIn(published, given);
  const known = (names: readonly string[]) => given.classes ?? classesFor(names, fixed);
  const { classes, pictures: found } = await picturesIn(onlyPath(given.data, '--data'), known);
  checkClasses(classes, Infinity);
  if (classes.length < 2)
    fail(
      'INVALID_DATA',
      `${quote(given.data[0])} has only ${counted(classes.length, 'subfolder')}, so there is nothing to tell apart.`,
    );
  const others = given.validation
    ? (await picturesIn(onlyPath(given.validation, '--validation'), () => classes)).pictures
    : [];
  // Under a head of zeros, a ResNet's features learn more slowly.
  const head = given.newHead
    ? withNewHead(published.model, { classes: classes.length }, given, { isDrawn: true })
    : undefined;
  const model = withAdapters(head?.model ?? published.model, given);
  const goal = goalFor(model, { classes }, given, notes);

  const augment = given.augment ?? ['crop'];
  const hash = new Hash().addText(JSON.stringify([look, augment]));
  const all = await decodeAll([...found, ...others], look, hash);
  const sizes = new Map<number, number>();
  for (const { label } of found) sizes.set(label, (sizes.get(label) ?? 0) + 1);
  const isHeld = splitterFor(sizes, given);
  const training: Picture[] = [];
  const held: Picture[] = [];
  for (const [i, picture] of all.entries())
    (i >= found.length || isHeld(picture.label) ? held : training).push(picture);

  const flags = withDefaults(given, fineTuning(given, training.length, { batchSize: 32, rates: RATES }));
  const sideOf = async (pictures: readonly Picture[], changes: readonly string[]) => {
    const options = { ...look, crop: changes.includes('crop'), flip: changes.includes('flip') };
    const data = await Examples.from(pictures).batches({
      batchSize: flags.batchSize,
      async collate(some, random) {
        const decoded = await Promise.all(some.map(({ path, pixels }) => pixels ?? decodeImage(path, look)));
        return {
          ...imageFeeds(model, stackImages(decoded, { ...options, random })),
          ...answersOf(some.map(({ label }) => label)),
        };
      },
    });
    return { data, rows: pictures.length };
  };
  return {
    flags,
    model,
    goal,
    training: await sideOf(training, augment),
    validation: held.length > 0 ? await sideOf(held, []) : undefined,
    dataId: String(hash),
    overview: [
      ['pictures', `${look.width} by ${look.height}, ${formatScaling(look)} --augment ${augment}`],
      ...(head ? [['head', head.place]] : []),
    ],
    task: { intake: { kind: 'pictures', ...look } },
  };
}
