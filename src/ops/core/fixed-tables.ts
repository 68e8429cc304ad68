/** Recognizes constants that a formula made, by their values. Training leaves no weight in one of these forms. */
import { DTYPES, type TypedArray } from '../../ir/dtype.js';
import { decodeElements } from '../../ir/elements.js';
import { range } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';

/** A tensor as the rows, or the columns, of a matrix. Elements are read one by one, since most tests end after a few. */
interface Lines {
  readonly count: number;
  readonly length: number;
  at(line: number, position: number): number;
}

/** How many lines stand for all. */
const LINES_SAMPLED = 32;
/** Smaller tables can have any form by chance. */
const LEAST_SIZE = 16;

/** Of a table's largest value. Tables are often computed from large angles, or stored in 16 bits on their way. */
const toleranceOf = ({ type }: Tensor): number => (type === 'bfloat16' ? 1.6e-2 : 2e-3);

function readerOf({ type, data }: Tensor): (index: number) => number {
  const array = data as TypedArray;
  if (type === 'float32' || type === 'float64') return (index) => array[index] as number;
  return (index) => decodeElements(type, array.subarray(index, index + 1), 1)[0] as number;
}

/** Both ways through the matrices that have the tensor's first axis, or its last, as one side. */
function viewsOf(data: Tensor, dims: readonly number[]): Lines[] {
  const read = readerOf(data);
  const widths = new Set([dims[dims.length - 1], data.size / dims[0]]);
  return [...widths].flatMap((width): Lines[] => [
    { count: data.size / width, length: width, at: (row, column) => read(row * width + column) },
    { count: width, length: data.size / width, at: (column, row) => read(row * width + column) },
  ]);
}

function sampled({ count }: Lines): number[] {
  const taken = Math.min(count, LINES_SAMPLED);
  return range(0, taken).map((i) => Math.floor((i * count) / taken));
}

const largestOf = (values: readonly number[]): number => values.reduce((most, x) => Math.max(most, Math.abs(x)), 0);

/** A sinusoid of frequency f has x[n - 1] + x[n + 1] = 2 cos(f) x[n]. Gives the best such factor, and its worst miss. */
function fitSinusoid(x: readonly number[]): { factor: number; miss: number; height: number } {
  let energy = 0;
  let agreement = 0;
  for (let n = 1; n < x.length - 1; n++) {
    energy += x[n] ** 2;
    agreement += x[n] * (x[n - 1] + x[n + 1]);
  }
  const factor = energy > 0 ? agreement / energy : 0;
  let miss = 0;
  for (let n = 1; n < x.length - 1; n++) miss = Math.max(miss, Math.abs(x[n - 1] + x[n + 1] - factor * x[n]));
  return { factor, miss, height: largestOf(x) };
}

const STRETCH = { least: 5, most: 16 };
/** A table's first rows may be for padding or a class token, and a transform's first has another scale. */
const SKIPPED = 3;

/**
 * Whether the lines are sinusoids, of several frequencies. A windowed Fourier basis is, across its filters. Only a stretch
 * of the first half is read, as sines may follow cosines. With a `step` of 2, they may alternate.
 */
function areSinusoids(lines: Lines, step: number, tolerance: number): boolean {
  const half = Math.floor(lines.length / 2 / step);
  const isLong = half >= SKIPPED + STRETCH.least;
  const stretch = isLong
    ? range(SKIPPED, Math.min(half, SKIPPED + STRETCH.most))
    : range(1, Math.floor(lines.length / step));
  if (stretch.length < STRETCH.least) return false;
  const fits = sampled(lines).map((line) => fitSinusoid(stretch.map((n) => lines.at(line, n * step))));
  const height = largestOf(fits.map((fit) => fit.height));
  if (!fits.every(({ miss }) => miss <= 2 * tolerance * height)) return false;
  const factors = fits.filter((fit) => fit.height > height / 4).map(({ factor }) => factor);
  const isWave = factors.every((factor) => Math.abs(factor) <= 2 + 8 * tolerance);
  return isWave && factors.length >= 3 && Math.max(...factors) - Math.min(...factors) > 0.25;
}

/** Whether each line has the sines and cosines of the same angles, `gap` apart. That also holds for a grid's positions. */
function pairsSinesWithCosines(lines: Lines, gap: number, tolerance: number): boolean {
  if (!Number.isInteger(gap) || lines.length % (2 * gap) !== 0) return false;
  let fractions = 0;
  for (const line of sampled(lines)) {
    const isBlank = line < SKIPPED && lines.at(line, 0) === 0 && lines.at(line, gap) === 0;
    for (let n = 0; n < lines.length && !isBlank; n++) {
      if (n % (2 * gap) >= gap) continue;
      const x = lines.at(line, n);
      if (!(Math.abs(Math.hypot(x, lines.at(line, n + gap)) - 1) <= tolerance)) return false;
      if (!Number.isInteger(x)) fractions++;
    }
  }
  return fractions >= 4;
}

interface Hill {
  readonly peak: number;
  readonly rises: number;
  readonly falls: number;
  readonly width: number;
}

/** Windows end in rounding errors around zero. */
const NOISE = 1e-6;

/** Describes a line that is nowhere negative, and never rises again once it has fallen. */
function hillIn(lines: Lines, line: number): Hill | undefined {
  const hill = { peak: 0, rises: 0, falls: 0, width: 0 };
  let last = 0;
  for (let n = 0; n < lines.length; n++) {
    const x = lines.at(line, n);
    if (!(x >= -NOISE) || (x > last + NOISE && hill.falls > 0)) return undefined;
    if (x > last + NOISE) Object.assign(hill, { peak: n, rises: hill.rises + 1 });
    if (x < last - NOISE) hill.falls++;
    if (x > 0) hill.width++;
    last = x;
  }
  return hill;
}

/** Mel, Bark and ERB filters: narrow hills, each further up than the one before. Some may be too narrow for any bin. */
function areBands(lines: Lines): boolean {
  const hills: Hill[] = [];
  for (const line of sampled(lines)) {
    const hill = hillIn(lines, line);
    if (!hill) return false;
    if (hill.width > 0) hills.push(hill);
  }
  const areInOrder = hills.every(({ peak }, i) => i === 0 || peak >= hills[i - 1].peak);
  const filled = hills.reduce((sum, { width }) => sum + width, 0) / (hills.length * lines.length);
  // A matrix that starts as the identity has no slopes.
  return hills.length >= 4 && areInOrder && filled <= 0.5 && hills.some(({ rises }) => rises > 1);
}

function isWindow(data: Tensor): boolean {
  const read = readerOf(data);
  const hill = hillIn({ count: 1, length: data.size, at: (_, n) => read(n) }, 0);
  return !!hill && Math.min(hill.rises, hill.falls) >= 6;
}

/** The kernel of x[n] - 0.97 x[n - 1], with which speech features start. */
function isPreEmphasis(data: Tensor): boolean {
  const read = readerOf(data);
  return data.size === 2 && data.dims.length > 2 && read(1) === 1 && read(0) >= -1 && read(0) <= -0.9;
}

/** What kind of fixed table a float tensor is, if it is one. */
export function fixedTableIn(data: Tensor): 'sinusoids' | 'bands' | 'window' | undefined {
  if (DTYPES[data.type].bits < 16) return undefined;
  if (isPreEmphasis(data)) return 'window';
  if (data.size < LEAST_SIZE) return undefined;
  const dims = data.dims.filter((dim) => dim > 1);
  if (dims.length === 1) return isWindow(data) ? 'window' : undefined;
  const tolerance = toleranceOf(data);
  for (const lines of viewsOf(data, dims)) {
    const gaps = [1, lines.length / 4, lines.length / 2];
    if (gaps.some((gap) => pairsSinesWithCosines(lines, gap, tolerance))) return 'sinusoids';
    if (areSinusoids(lines, 1, tolerance) || areSinusoids(lines, 2, tolerance)) return 'sinusoids';
    if (areBands(lines)) return 'bands';
  }
  return undefined;
}

/** Masks block with numbers at least this far below zero. No learned bias is. */
const MASK_LEVEL = -1e4;
/** A mask shows itself in its first rows, and reading all of every weight would slow loading down. */
const MOST_INSPECTED = 2 ** 16;

const startOf = ({ type, data, size }: Tensor) =>
  decodeElements(type, data, Math.min(size, MOST_INSPECTED)) as ArrayLike<number>;

export function holdsMask(data: Tensor): boolean {
  const values = startOf(data);
  const count = Math.min(data.size, MOST_INSPECTED);
  let zeros = 0;
  let ones = 0;
  for (let i = 0; i < count; i++) {
    if (values[i] <= MASK_LEVEL) return true;
    if (values[i] === 0) zeros++;
    if (values[i] === 1) ones++;
  }
  // All zeros, or all ones, is how a bias or a scale starts.
  return zeros > 0 && ones > 0 && zeros + ones === count;
}

function holdsThroughout(data: Tensor, test: (values: ArrayLike<number>, i: number) => boolean): boolean {
  const values = startOf(data);
  for (let i = 0; i < Math.min(data.size, MOST_INSPECTED); i++) if (!test(values, i)) return false;
  return true;
}

export const holdsZeros = (data: Tensor): boolean => holdsThroughout(data, (x, i) => x[i] === 0);

/** Whether the numbers are above zero and fall throughout, as the frequencies of position encodings do. */
export const holdsFallingNumbers = (data: Tensor): boolean =>
  data.size >= 4 && holdsThroughout(data, (x, i) => x[i] > 0 && (i === 0 || x[i] < x[i - 1]));
