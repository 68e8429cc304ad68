/** From a model's output to classes with probabilities, or numbers. */
import { fail, quote } from '../../ir/errors.js';
import { isOp } from '../../ir/match.js';
import { formatShape } from '../../ir/shape.js';
import type { Tensor } from '../../node.js';
import { lastComputation, placeOfMost, probabilitiesOf, rowsOf, sumOf } from '../../toolkit.js';
import { classesBeside, type Published, savedClassesOf } from '../published.js';
import { type Answer, taskOf } from '../task.js';
import { checkClasses } from '../train/labels.js';
import { comparedIn, linearClassesOf, widthOf } from '../train/objective.js';
import { percent } from '../train/report.js';
import type { PredictFlags } from './questions.js';

export type Prediction =
  | { readonly label: string; readonly probabilities: Readonly<Record<string, number>> }
  | { readonly value: number | readonly number[] };

/** How many classes a line shows. */
const CLASSES_SHOWN = 3;

export interface Reader {
  readonly output: string;
  read(x: Tensor, rows: number): Prediction[];
}

/** A name that several classes have gets its number, as they would otherwise be one key. */
const distinct = (names: readonly string[]): string[] =>
  names.map((name, i) => (names.indexOf(name) < i ? `${name} (${i})` : name));

export async function readerFor({ model, path }: Published, flags: PredictFlags, notes: string[]): Promise<Reader> {
  const saved = taskOf(model)?.answer;
  const compared = comparedIn(model, { output: saved?.output });
  const { name: output, value } = compared;
  const named =
    flags.classes ??
    savedClassesOf(model) ??
    linearClassesOf(model) ??
    (saved ? undefined : await classesBeside(path, widthOf(compared)));
  const classes = named && distinct(named);
  const last = lastComputation(value);

  const kindFor = (width: number): Answer['kind'] => {
    const isEach = width > 1 && isOp(last, 'Sigmoid') && !linearClassesOf(model);
    if (flags.as) return flags.as === 'numbers' ? 'numbers' : isEach ? 'labels' : 'class';
    if (saved) return saved.kind;
    if (isEach) return 'labels';
    if ((classes && classes.length > 1) || isOp(last, 'Softmax', 'LogSoftmax', 'Sigmoid')) return 'class';
    if (width === 1) return 'numbers';
    notes.push(
      `The model does not say what ${quote(output)} means. Took it for ${width} classes: --as numbers gives it as it is.`,
    );
    return 'class';
  };

  const read = (x: Tensor, rows: number): Prediction[] => {
    const width = x.size / rows;
    const kind = kindFor(width);
    if (!Number.isInteger(width) || (kind !== 'numbers' && x.dims.slice(1).filter((dim) => dim !== 1).length > 1))
      fail(
        'SHAPE_MISMATCH',
        `The output ${quote(output)} is ${formatShape(x.dims)}, which is no one answer for each row. Use \`run\`.`,
      );
    if (kind === 'numbers') return rowsOf(x, width).map((row) => ({ value: width === 1 ? row[0] : row }));
    if (flags.classes) checkClasses(flags.classes, Math.max(width, 2));
    const each = kind === 'labels' ? probabilitiesOf(x, 1, value).map(([, yes]) => yes) : undefined;
    const all = each
      ? Array.from({ length: rows }, (_, row) => each.slice(row * width, (row + 1) * width))
      : probabilitiesOf(x, width, value);
    return all.map((whole) => {
      // An output with more values than the data had classes is read for those alone.
      const row = whole.slice(0, classes?.length);
      const total = each || row.length === whole.length ? 1 : sumOf(row);
      const nameOf = (label: number) => classes?.[label] ?? String(label);
      return {
        label: nameOf(placeOfMost(row)),
        probabilities: Object.fromEntries(row.map((p, label) => [nameOf(label), p / total])),
      };
    });
  };
  return { output, read };
}

/** Two cells: the answer, and what else it might be. */
export function cellsOf(prediction: Prediction): string[] {
  if ('value' in prediction)
    return [
      [prediction.value]
        .flat()
        .map((x) => String(Number(x.toPrecision(6))))
        .join(' '),
      '',
    ];
  const [best, ...rest] = Object.entries(prediction.probabilities)
    .sort((a, b) => b[1] - a[1])
    .slice(0, CLASSES_SHOWN)
    .map(([label, p]) => `${label} ${percent(p)}`);
  return [best, `(${rest.join(', ')})`];
}
