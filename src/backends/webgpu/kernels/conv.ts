/** The three convolutions, as contractions over a view of overlapping windows. Results are channels-last in memory. */

import { type Dims, range } from '../../../ir/shape.js';
import { axesOf, divided, repeated, withAxes } from '../../../kernels/axes.js';
import { allocateDestination, type Epilogue, mapViews } from '../../../kernels/contraction/epilogue.js';
import {
  asImage,
  type ConvGeometry,
  type Correlation,
  channelsLast,
  imageAxes,
  type Window,
  windowsOf,
} from '../../../kernels/conv/geometry.js';
import { phasesOf } from '../../../kernels/conv/phases.js';
import type { View } from '../../../kernels/schedule.js';
import { mapOperand, type Readable } from '../../../kernels/template/readable.js';
import { windowed } from '../../../kernels/template/windows.js';
import { permuted } from '../../../kernels/views.js';
import type { GpuSchedule } from '../schedule.js';
import { contract } from './contract.js';

/** Gives [batch, ...space, group, channel of the group]. */
function inGroups(image: View, count: number): View {
  const { batch, space, channel } = imageAxes(image);
  return withAxes(image, [batch, ...space, ...divided(channel, count)]);
}

/** Gives [batch, ...outputs, group, output channel, ...taps, input channel]. */
function patchesOf(x: View, windows: readonly Window[], groupCount: number, outputChannels: number): Readable {
  const [group, inputs] = divided(axesOf(x)[1], groupCount);
  return windowed(asImage(x), windows, [group, repeated(outputChannels)], [inputs]);
}

function correlate(s: GpuSchedule, x: View, { windows, weights, destination }: Correlation): void {
  const [group, ...rest] = axesOf(weights);
  const patch = rest.slice(0, -1);
  const outputs = rest[rest.length - 1];
  const pixels = destination.outputs[0].dims.slice(0, -1).map(repeated);
  contract(s, {
    name: 'conv',
    a: patchesOf(x, windows, group.size, outputs.size),
    b: withAxes(weights, [...pixels, group, outputs, ...patch]),
    destination: mapViews(destination, (image) => inGroups(image, group.size)),
  });
}

const convolution =
  (isTransposed: boolean) =>
  (s: GpuSchedule, x: View, w: View, geometry: ConvGeometry, dims: Dims, epilogue?: Epilogue): View[] => {
    const results = allocateDestination(s, x.dtype, dims, channelsLast(dims.length), epilogue);
    const [filters, second, ...taps] = axesOf(w);
    const [group, first] = divided(filters, geometry.group);
    // A dense copy in this order is read in whole cache lines. For weights that never change, it is made once.
    const weights = s.dense(withAxes(w, [group, ...taps, ...(isTransposed ? [first, second] : [second, first])]));
    const whole = { windows: windowsOf(geometry, dims), weights, destination: mapViews(results, asImage) };
    for (const correlation of isTransposed ? phasesOf(whole) : [whole]) correlate(s, x, correlation);
    return [...results.outputs];
  };

export const conv = convolution(false);
export const convTranspose = convolution(true);

export function convWeightGradient(s: GpuSchedule, x: View, dy: View, geometry: ConvGeometry): View {
  const { group, kernel } = geometry;
  const inputs = x.dims[1] / group;
  const outputs = dy.dims[1] / group;
  const patches = patchesOf(x, windowsOf(geometry, dy.dims), group, outputs);
  const slopes = withAxes(dy, [...axesOf(inGroups(asImage(dy), group)), ...[...kernel, inputs].map(repeated)]);
  // The pixels become the depth.
  const order = [...range(kernel.length + 1, patches.dims.length), ...range(0, kernel.length + 1)];
  const destination = allocateDestination(s, x.dtype, [group, outputs, ...kernel, inputs]);
  const a = mapOperand(patches, (view) => permuted(view, order));
  contract(s, { name: 'convWeightGradient', a, b: permuted(slopes, order), destination });
  const [, filter, ...patch] = axesOf(destination.outputs[0]);
  return withAxes(destination.outputs[0], [{ ...filter, size: dy.dims[1] }, ...patch.slice(-1), ...patch.slice(0, -1)]);
}
