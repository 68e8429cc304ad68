/**
 * The three convolutions, over any number of spatial axes, in float32 or float64. Views have ONNX's dims and any
 * strides. Results are channels-last in memory: a view for each result of the epilogue, or one if there is none.
 */
import { axesOf, divided, withAxes } from '../axes.js';
import { allocateDestination, type Destination, type Epilogue, mapViews } from '../contraction/epilogue.js';
import type { Schedule, View } from '../schedule.js';
import { depthwiseCorrelation, depthwiseWeightGradient } from './depthwise.js';
import { asImage, type ConvGeometry, type Correlation, channelsLast, windowsOf } from './geometry.js';
import { implicitCorrelation, implicitWeightGradient } from './implicit.js';
import { padImage } from './pad.js';
import { phasesOf } from './phases.js';
import { winogradCorrelation, winogradFor, winogradWeightGradient } from './winograd.js';

export type { ConvGeometry };

const isDepthwise = (group: number, inputs: number, outputs: number) => group === inputs && group === outputs;

function correlate(
  s: Schedule,
  x: View,
  geometry: ConvGeometry,
  channels: number,
  correlations: readonly Correlation[],
): void {
  const { group, exact } = geometry;
  if (isDepthwise(group, x.dims[1], channels)) {
    const image = s.dense(asImage(x));
    for (const correlation of correlations) depthwiseCorrelation(s, image, correlation);
    return;
  }
  const winograd = !exact && correlations.length === 1 && winogradFor(s, x, correlations[0].windows, group, channels);
  if (winograd) {
    winogradCorrelation(s, winograd, s.dense(asImage(x)), correlations[0]);
    return;
  }
  const windowSets = correlations.map(({ windows }) => windows);
  const padded = padImage(s, asImage(x), windowSets);
  for (const correlation of correlations) implicitCorrelation(s, padded, correlation);
}

/** `w` is [output channels, input channels / group, ...kernel]. */
export function convInto(s: Schedule, x: View, w: View, geometry: ConvGeometry, results: Destination): void {
  const { dims } = results.outputs[0];
  const [filters, inputs, ...taps] = axesOf(w);
  const [group, outputs] = divided(filters, geometry.group);
  const weights = withAxes(w, [group, ...taps, inputs, outputs]);
  const whole = { windows: windowsOf(geometry, dims), weights, destination: mapViews(results, asImage) };
  if (!dims.includes(0)) correlate(s, x, geometry, dims[1], [whole]);
}

/** `dims` are those of the result. */
export function conv(
  s: Schedule,
  x: View,
  w: View,
  geometry: ConvGeometry,
  dims: readonly number[],
  epilogue?: Epilogue,
): View[] {
  const results = allocateDestination(s, x.dtype, dims, channelsLast(dims.length), epilogue);
  convInto(s, x, w, geometry, results);
  return [...results.outputs];
}

/** `w` is [input channels, output channels / group, ...kernel]. With conv's own `w`, this is its input's gradient. */
export function convTranspose(
  s: Schedule,
  x: View,
  w: View,
  geometry: ConvGeometry,
  dims: readonly number[],
  epilogue?: Epilogue,
): View[] {
  const results = allocateDestination(s, x.dtype, dims, channelsLast(dims.length), epilogue);
  const [filters, outputs, ...taps] = axesOf(w);
  const [group, inputs] = divided(filters, geometry.group);
  const weights = withAxes(w, [group, ...taps, inputs, outputs]);
  const whole = { windows: windowsOf(geometry, dims), weights, destination: mapViews(results, asImage) };
  if (!dims.includes(0)) correlate(s, x, geometry, dims[1], phasesOf(whole));
  return [...results.outputs];
}

/** Gives [...taps, input channel of a group, output channel]. */
function correlateWithSlopes(s: Schedule, x: View, dy: View, geometry: ConvGeometry): View {
  const { group } = geometry;
  const windows = windowsOf(geometry, dy.dims);
  const image = asImage(x);
  const slopes = s.dense(asImage(dy));
  if (isDepthwise(group, x.dims[1], dy.dims[1])) return depthwiseWeightGradient(s, s.dense(image), slopes, windows);
  const winograd = winogradFor(s, x, windows, group, dy.dims[1]);
  if (winograd) return winogradWeightGradient(s, winograd, s.dense(image), slopes, windows);
  return implicitWeightGradient(s, padImage(s, image, [windows]), slopes, windows, group);
}

/** The gradient of conv's `w`, from its input and its output's gradient. In memory, the output channel is innermost. */
export function convWeightGradient(s: Schedule, x: View, dy: View, geometry: ConvGeometry): View {
  const gradient = correlateWithSlopes(s, x, dy, geometry);
  const axes = axesOf(gradient);
  return withAxes(gradient, [...axes.slice(-2).reverse(), ...axes.slice(0, -2)]);
}
