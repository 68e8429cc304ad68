/**
 * 3 by 3 convolutions of stride 1 with fewer multiplications, by Winograd's minimal filtering.
 *
 * Tiles of the input, and the weights, are taken as polynomials and evaluated at a few points. There the convolution
 * is one matrix product over the channels for each point. A 4 by 4 tile of outputs so takes 36 products in place of
 * 144. The error is a few millionths of the outputs' scale, and a NaN reaches every output of the tiles that read it.
 */
import { byteLength } from '../../ir/dtype.js';
import { Scalar } from '../../ir/scalar.js';
import { range } from '../../ir/shape.js';
import { along, axesOf, repeated, withAxes } from '../axes.js';
import { type Contraction, contract } from '../contraction/contract.js';
import { type Destination, mapViews } from '../contraction/epilogue.js';
import { sumSlices } from '../contraction/slices.js';
import type { Schedule, View } from '../schedule.js';
import { divideUp } from '../sizes/arithmetic.js';
import type { Correlation, Window } from './geometry.js';
import { allocatePlanes, fromPlanes, type Matrix, type Tiling, toPlanes } from './tiles.js';

const TAPS = 3;
/** With fewer channels on either side, the transforms cost more than the products save. */
const LEAST_CHANNELS = 24;
/** Transformed weights are larger, and each image must have this many tiles to make up for reading them. */
const LEAST_TILES = 12;
/** Images go through in chunks whose planes take about this much for each thread, so that they stay in cache. */
const CHUNK_BYTES = 2 ** 20;

/** Each matrix takes its part of the convolution to the points. Its transpose brings that part back. */
export interface Winograd {
  /** Outputs along a tile's side. */
  readonly size: number;
  readonly input: Matrix;
  readonly weights: Matrix;
  readonly output: Matrix;
}

/** The coefficients of the product of (x - root), from the constant term up. */
const withRoots = (roots: readonly number[]) =>
  roots.reduce((terms, root) => terms.concat(0).map((term, power) => (terms[power - 1] ?? 0) - root * term), [1]);

/** The Toom-Cook construction, for these points and the one at infinity. */
function atPoints(points: readonly number[]): Winograd {
  const size = points.length + 2 - TAPS;
  const others = (point: number) => points.filter((other) => other !== point);
  const powers = (count: number, scale: (point: number) => number) => [
    ...points.map((point) => range(0, count).map((power) => point ** power * scale(point))),
    range(0, count).map((power) => Number(power === count - 1)),
  ];
  return {
    size,
    input: [...points.map((point) => [...withRoots(others(point)), 0]), withRoots(points)],
    weights: powers(TAPS, (point) => others(point).reduce((scale, other) => scale / (point - other), 1)),
    output: powers(size, () => 1),
  };
}

/** Largest first. Points near 1 in size lose the fewest digits, and these are exact in binary. */
const VARIANTS = [atPoints([0, 0.625, -0.625, 1.5, -1.5]), atPoints([0, 1, -1])];

const transposed = (matrix: Matrix): Matrix => matrix[0].map((_, column) => matrix.map((row) => row[column]));

/** The variant that pays for a convolution of `x`, which has ONNX's dims, if any does. */
export function winogradFor(
  s: Schedule,
  x: View,
  windows: readonly Window[],
  group: number,
  outputs: number,
): Winograd | undefined {
  if (s.without.has('winograd')) return undefined;
  const fits = windows.every(({ taps, stride, dilation }) => taps === TAPS && stride === 1 && dilation === 1);
  if (!fits || windows.length !== 2 || group !== 1 || x.dtype !== 'float32') return undefined;
  if (Math.min(x.dims[1], outputs) < LEAST_CHANNELS) return undefined;
  return VARIANTS.find(({ size }) => {
    const [down, across] = windows.map(({ outputs }) => outputs);
    return Math.min(down, across) >= size && divideUp(down, size) * divideUp(across, size) >= LEAST_TILES;
  });
}

const plainly = (output: View): Destination => ({
  operands: [],
  results: [Scalar.input(0, 'float32')],
  outputs: [output],
});

/** [point, row, depth] times [point, depth, column]. */
function multiplyPlanes(s: Schedule, a: View, b: View, shared?: Contraction['shared']): View {
  const products = allocatePlanes(s, a.dims[0], a.dims[1], b.dims[2]);
  const right = withAxes(b, axesOf(b).toSpliced(1, 0, repeated(a.dims[1])));
  contract(s, { name: 'winogradProduct', a, b: right, depthRank: 1, destination: plainly(products), shared });
  return products;
}

/** Weights [..., down, across, input, output] as one small image for each input channel. */
function asImages(weights: View): View {
  const [down, across, inputs, outputs] = axesOf(weights).slice(-4);
  return withAxes(weights, [inputs, down, across, outputs]);
}

/** Nearly equal ranges, as [first, size], that are no shorter than `least` unless there is only one. */
function ranges(total: number, least: number): [number, number][] {
  const count = Math.max(1, Math.floor(total / Math.ceil(least)));
  const edge = (part: number) => Math.floor((total * part) / count);
  return range(0, count).map((part) => [edge(part), edge(part + 1) - edge(part)]);
}

/** Cuts the work into a few samples at a time, or into bands of one sample. There is at least one chunk. */
function chunksOf(s: Schedule, { input, size }: Winograd, x: View, windows: readonly Window[], outputs: number) {
  const [batch, , , inputs] = x.dims;
  const [down, across] = windows.map((window) => divideUp(window.outputs, size));
  const tileBytes = byteLength(x.dtype, input.length ** 2 * (inputs + outputs));
  // Each chunk also reads all the weights, which should not outweigh its tiles.
  const tiles = Math.max((s.threads * CHUNK_BYTES) / tileBytes, inputs, outputs);
  return ranges(batch, tiles / (down * across)).flatMap(([first, samples]) =>
    ranges(down, tiles / across).map(([band, rows]) => {
      const top = band * size;
      const tiling: Tiling = { counts: [rows, across], step: size, pads: [windows[0].pad - top, windows[1].pad] };
      const height = Math.min(rows * size, windows[0].outputs - top);
      const cutOutput = (image: View) => along(along(image, 0, first, samples), 1, top, height);
      return { x: along(x, 0, first, samples), tiling, cutOutput };
    }),
  );
}

/** `x` is a dense image. */
export function winogradCorrelation(s: Schedule, variant: Winograd, x: View, correlation: Correlation): void {
  const whole = { counts: [1, 1], step: TAPS, pads: [0, 0] };
  const weights = toPlanes(s, variant.weights, s.dense(asImages(correlation.weights)), whole);
  const shared = {};
  for (const chunk of chunksOf(s, variant, x, correlation.windows, weights.dims[2])) {
    const products = multiplyPlanes(s, toPlanes(s, variant.input, chunk.x, chunk.tiling), weights, shared);
    fromPlanes(s, transposed(variant.output), products, mapViews(correlation.destination, chunk.cutOutput));
  }
}

/** Both images are dense. Gives [down, across, input channel, output channel]. */
export function winogradWeightGradient(
  s: Schedule,
  variant: Winograd,
  x: View,
  dy: View,
  windows: readonly Window[],
): View {
  const chunks = chunksOf(s, variant, x, windows, dy.dims[3]);
  const parts = s.allocate('float32', [chunks.length, TAPS, TAPS, x.dims[3], dy.dims[3]]);
  chunks.forEach((chunk, part) => {
    const inputs = toPlanes(s, variant.input, chunk.x, chunk.tiling);
    const slopes = toPlanes(s, variant.output, chunk.cutOutput(dy), { ...chunk.tiling, pads: [0, 0] });
    const [points, tile, channel] = axesOf(inputs);
    const products = multiplyPlanes(s, withAxes(inputs, [points, channel, tile]), slopes);
    fromPlanes(s, transposed(variant.weights), products, plainly(asImages(along(parts, 0, part, 1))));
  });
  return sumSlices(s, parts);
}
