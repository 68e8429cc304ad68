/** MatMulInteger and ConvInteger. Each gives a view for each result of its epilogue, or the one of the int32 sums. */
import { axesOf, broadcast, divided, repeated, withAxes } from '../axes.js';
import { allocateDestination, type Epilogue, mapViews } from '../contraction/epilogue.js';
import { asImage, type ConvGeometry, channelsLast, imageAxes, windowsOf } from '../conv/geometry.js';
import type { OpenView, Schedule, View } from '../schedule.js';
import { productOf, roundUp } from '../sizes/arithmetic.js';
import type { Size } from '../sizes/tape.js';
import { pinnedView, reshapedView } from '../views.js';
import { activationType } from './coding.js';
import { integerDepthwise } from './integer-depthwise.js';
import { byteCoding, integerProduct } from './integer-product.js';
import { stageBytes } from './stage.js';

const BYTES_IN_WORD = 4;

/** Bytes with their zero points: one for an input, and for weights one or one for each output. No axis of weights is empty. */
export interface Quantized<V> {
  readonly levels: V;
  readonly zero: V;
}

const forEachOutput = (zero: View, outputs: number): View =>
  broadcast(withAxes(zero, axesOf(zero).slice(-1)), [outputs]);

/** [..., depth] times [depth, columns]. */
export function matMulInteger(
  s: Schedule,
  x: Quantized<OpenView>,
  w: Quantized<View>,
  epilogue?: Epilogue<Size>,
): OpenView[] {
  const [run, columns] = axesOf(w.levels);
  const outer = x.levels.dims.slice(0, -1);
  const destination = allocateDestination(s, 'int32', [...outer, columns.size], undefined, epilogue);
  const lines = reshapedView(s.dense(x.levels), [productOf(outer), 1, 1, run.size]) as OpenView;
  const data = stageBytes(s, lines, x.zero, {
    type: activationType(byteCoding(s.target)),
    before: [0, 0],
    after: [0, 0],
    pitch: roundUp(run.size, BYTES_IN_WORD),
  });
  const axes = axesOf(data);
  integerProduct(s, {
    name: 'matMulInteger',
    a: { data, rows: axes.slice(0, 1), depths: axes.slice(-1) },
    aZero: x.zero,
    weights: { data: w.levels, matrices: [], runs: [], run, columns },
    weightZeros: forEachOutput(w.zero, columns.size),
    destination,
  });
  return [...destination.outputs];
}

/** As `conv`, with results that are channels-last in memory. */
export function convInteger(
  s: Schedule,
  x: Quantized<View>,
  w: Quantized<View>,
  geometry: ConvGeometry,
  dims: readonly number[],
  epilogue?: Epilogue,
): View[] {
  const results = allocateDestination(s, 'int32', dims, channelsLast(dims.length), epilogue);
  if (dims.includes(0)) return [...results.outputs];
  const images = mapViews(results, asImage);
  const [filters, inputs, ...filterTaps] = axesOf(w.levels);
  const isDepthwise = inputs.size === 1 && filters.size === geometry.group;
  const source = imageAxes(asImage(x.levels));
  const [groups, channels] = divided(source.channel, isDepthwise ? 1 : geometry.group);
  const windows = windowsOf(geometry, dims);
  const beyond = windows.map(({ outputs, taps, stride, dilation, pad }, axis) =>
    Math.max(0, (outputs - 1) * stride + (taps - 1) * dilation - pad + 1 - source.space[axis].size),
  );
  const staged = stageBytes(s, withAxes(x.levels, [source.batch, ...source.space, groups, channels]), x.zero, {
    type: isDepthwise ? 'int8' : activationType(byteCoding(s.target)),
    before: [0, ...windows.map(({ pad }) => Math.max(0, pad))],
    after: [0, ...beyond],
    pitch: isDepthwise ? channels.size : roundUp(channels.size, BYTES_IN_WORD),
  });

  const [batch, ...rest] = axesOf(pinnedView(staged));
  const [group, run] = rest.slice(-2);
  const along = (size: 'outputs' | 'taps', step: 'stride' | 'dilation') =>
    windows.map((window, axis) => ({ size: window[size], stride: window[step] * rest[axis].stride }));
  const cropped = windows.reduce((offset, { pad }, axis) => offset + Math.max(0, -pad) * rest[axis].stride, 0);
  const image = withAxes(staged, [repeated(1)], cropped);
  const pixels = [batch, ...along('outputs', 'stride')];
  const taps = along('taps', 'dilation');
  const weightZeros = forEachOutput(w.zero, filters.size);
  if (isDepthwise) {
    const weights = withAxes(w.levels, [...filterTaps, filters]);
    integerDepthwise(s, { image, pixels, taps, imageZero: x.zero, weights, weightZeros, destination: images });
    return [...results.outputs];
  }
  const [matrices, columns] = divided(filters, geometry.group);
  integerProduct(s, {
    name: 'convInteger',
    a: { data: image, rows: [group, ...pixels], depths: [...taps, run] },
    aZero: x.zero,
    weights: { data: w.levels, matrices: [matrices], runs: filterTaps, run: inputs, columns },
    weightZeros,
    destination: mapViews(images, (view) => {
      const { batch, space, channel } = imageAxes(view);
      const [ofGroup, outputs] = divided(channel, geometry.group);
      return withAxes(view, [ofGroup, batch, ...space, outputs]);
    }),
  });
  return [...results.outputs];
}
