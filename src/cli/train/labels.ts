/** Turns labels, as a file spells them, into the numbers of classes. */
import { labelKey, tidyLabel } from '../../data/names.js';
import { listed } from '../../data/wording.js';
import { fail, quote } from '../../ir/errors.js';
import { Tensor } from '../../ir/tensor.js';
import { elementsOf, numbersOf } from '../../ir/tensor-tools.js';
import type { NamedArray } from '../data/arrays.js';
import { refuseElement } from '../data/conform.js';

const labelsOf = ({ tensor }: NamedArray): string[] =>
  Array.from(elementsOf(tensor), (label) => tidyLabel(String(label)));

function tally(labels: Iterable<string>): Map<string, number> {
  const counts = new Map<string, number>();
  for (const label of labels) counts.set(label, (counts.get(label) ?? 0) + 1);
  return counts;
}

/** The labels in sorted order, each as it is most often spelled. There may be `most`. */
export function findClasses(array: NamedArray, most: number, notes: string[]): string[] {
  const labels = labelsOf(array);
  const spellings = new Map<string, string[]>();
  for (const [label] of [...tally(labels)].sort((a, b) => b[1] - a[1]))
    spellings.set(labelKey(label), [...(spellings.get(labelKey(label)) ?? []), label]);
  if (spellings.size > most) {
    const counts = [...tally(labels.map(labelKey))].sort((a, b) => b[1] - a[1]);
    const rarest = labels.findIndex((label) => labelKey(label) === counts[counts.length - 1][0]);
    const all = listed(counts.map(([key, count]) => `${quote(spellings.get(key)?.[0] ?? key)} (${count})`));
    refuseElement(
      array,
      rarest,
      `the rarest of ${counts.length} labels, but the model has ${most} classes. The labels are ${all}.`,
    );
  }
  const merged = [...spellings.values()].filter((list) => list.length > 1);
  if (merged.length > 0) {
    notes.push(
      `Took as one class each: ${listed(merged.map((list) => list.map(quote).join(' = ')))}. --classes can keep them apart.`,
    );
  }
  // By code points, as scikit-learn sorts, and not by this machine's language.
  return [...spellings].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, [label]]) => label);
}

export function checkClasses(classes: readonly string[], most: number): void {
  const twice = [...tally(classes.map(tidyLabel))].find(([, count]) => count > 1);
  if (twice) fail('INVALID_ARGUMENT', `--classes lists ${quote(twice[0])} twice.`);
  if (classes.length > most)
    fail('INVALID_ARGUMENT', `There are ${classes.length} class names, but the model has ${most} classes.`);
}

/** The exact spelling is tried first, so that classes may differ in case alone. */
export function encodeLabels(array: NamedArray, classes: readonly string[], ignored: number | undefined): NamedArray {
  const numbered = (spell: (label: string) => string) =>
    new Map(classes.map((name, i) => [spell(name), i] as const).reverse());
  const exact = numbered(tidyLabel);
  const loose = numbered(labelKey);
  if (ignored !== undefined) exact.set(String(ignored), ignored);
  const numbers = Float64Array.from(
    labelsOf(array),
    (label, i) =>
      exact.get(label) ??
      loose.get(labelKey(label)) ??
      refuseElement(array, i, `which is none of the classes ${listed(classes.map(quote))}. --classes names others.`),
  );
  return { ...array, tensor: new Tensor('float64', numbers, array.tensor.dims) };
}

export function checkLabels(array: NamedArray, classes: number, ignored: number | undefined): void {
  const labels = numbersOf(array.tensor);
  for (let i = 0; i < labels.length; i++) {
    const label = labels[i];
    if ((Number.isInteger(label) && label >= 0 && label < classes) || label === ignored) continue;
    const distinct = [...new Set(Array.from(labels))].sort((a, b) => a - b);
    const advice =
      distinct.length <= classes && distinct.every(Number.isInteger)
        ? ' If the classes are numbered otherwise, list them in order with --classes.'
        : '';
    const range = classes === Infinity ? 'from 0 up' : `from 0 to ${classes - 1}`;
    refuseElement(array, i, `but the model's labels are whole numbers ${range}.${advice}`);
  }
}
