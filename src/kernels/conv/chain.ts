/**
 * Convolutions one after another, a band of rows at a time, so that what lies between them stays in the cache. The rows
 * that two bands share are computed twice.
 */
import { byteLength } from '../../ir/dtype.js';
import { type Dims, range, sizeOf } from '../../ir/shape.js';
import { allocateDestination, type Destination, type Epilogue, mapViews } from '../contraction/epilogue.js';
import type { Schedule, View } from '../schedule.js';
import { divideUp } from '../sizes/arithmetic.js';
import { narrowed } from '../views.js';
import { type ConvGeometry, channelsLast } from './geometry.js';
import { convInto } from './index.js';

export interface ChainLayer {
  readonly w: View;
  readonly geometry: ConvGeometry;
  /** Of its result. */
  readonly dims: Dims;
  /** All but the last have one result, and operands that are the same for all pixels. */
  readonly epilogue: Epilogue;
}

/** Of the threads' caches, for the largest value of a band. */
const CACHE_SHARE = 1 / 2;
/** With fewer, too much is computed twice. */
const LEAST_ROWS = 7;
/** It bounds the launches of a large batch. */
const MOST_BANDS = 64;
const ROWS = 2;

interface Rows {
  readonly first: number;
  readonly count: number;
}

function runBand(s: Schedule, x: View, layers: readonly ChainLayer[], rows: Rows, destination: Destination): void {
  const { w, geometry } = layers[layers.length - 1];
  const earlier = layers.slice(0, -1);
  const previous = earlier.at(-1);
  const { kernel, strides, dilations, padsBegin } = geometry;
  const top = rows.first * strides[0] - padsBegin[0];
  const bottom = top + (rows.count - 1) * strides[0] + (kernel[0] - 1) * dilations[0] + 1;
  const height = (previous ?? x).dims[ROWS];
  const first = Math.min(Math.max(top, 0), height);
  const read = { first, count: Math.max(0, Math.min(bottom, height) - first) };
  let input = narrowed(x, ROWS, read.first, read.count);
  if (previous) {
    const dims = previous.dims.with(0, x.dims[0]).with(ROWS, read.count);
    const between = allocateDestination(s, x.dtype, dims, channelsLast(dims.length), previous.epilogue);
    runBand(s, x, earlier, read, between);
    [input] = between.outputs;
  }
  convInto(s, input, w, { ...geometry, padsBegin: padsBegin.with(0, first - top) }, destination);
}

export function convChain(s: Schedule, x: View, layers: readonly ChainLayer[]): View[] {
  const { dims, epilogue } = layers[layers.length - 1];
  const [batch, , height] = dims;
  const whole = allocateDestination(s, x.dtype, dims, channelsLast(dims.length), epilogue);
  if (dims.includes(0)) return [...whole.outputs];
  const largest = Math.max(...layers.slice(0, -1).map((layer) => byteLength(x.dtype, sizeOf(layer.dims))));
  const wanted = Math.min(
    MOST_BANDS,
    Math.max(1, Math.round(largest / (CACHE_SHARE * s.threads * s.target.cacheBytes))),
  );
  const samplesInBand = divideUp(batch, wanted);
  const rowsInBand = Math.max(LEAST_ROWS, divideUp(height, divideUp(wanted, batch)));
  const cut = (length: number, step: number) =>
    range(0, divideUp(length, step)).map((i) => ({ first: i * step, count: Math.min(step, length - i * step) }));
  for (const samples of cut(batch, samplesInBand)) {
    const ofSamples = (view: View) => narrowed(view, 0, samples.first, samples.count);
    for (const rows of cut(height, rowsInBand)) {
      const destination = mapViews(whole, (view) => narrowed(ofSamples(view), ROWS, rows.first, rows.count));
      runBand(s, ofSamples(x), layers, rows, destination);
    }
  }
  return [...whole.outputs];
}
