/** Convolutions as matrix products whose left side is a view of overlapping windows. Nothing is unfolded in memory. */
import { axesOf, divided, repeated, volume, withAxes } from '../axes.js';
import { contract } from '../contraction/contract.js';
import { allocateDestination, mapViews } from '../contraction/epilogue.js';
import { sliceCount, sumSlices } from '../contraction/slices.js';
import type { Schedule, View } from '../schedule.js';
import { type Correlation, imageAxes, type Window } from './geometry.js';

/** The axes that reach every tap of every output in a padded image. */
function unfold(padded: View, windows: readonly Window[], groupCount: number) {
  const { batch, space, channel } = imageAxes(padded);
  const [group, inputs] = divided(channel, groupCount);
  const along = (size: 'outputs' | 'taps', step: 'stride' | 'dilation') =>
    windows.map((window, axis) => ({ size: window[size], stride: window[step] * space[axis].stride }));
  return {
    group,
    pixels: [batch, ...along('outputs', 'stride')],
    patch: [...along('taps', 'dilation'), inputs],
    shift: windows.reduce((shift, { pad }, axis) => shift - pad * space[axis].stride, 0),
  };
}

export function implicitCorrelation(s: Schedule, padded: View, { windows, weights, destination }: Correlation): void {
  const [weightGroup, ...weightRest] = axesOf(weights);
  const { group, pixels, patch, shift } = unfold(padded, windows, weightGroup.size);
  contract(s, {
    name: 'conv',
    a: withAxes(padded, [group, ...pixels, ...patch], shift),
    b: withAxes(weights, [weightGroup, ...pixels.map(({ size }) => repeated(size)), ...weightRest]),
    depthRank: patch.length,
    destination: mapViews(destination, (image) => {
      const { batch, space, channel } = imageAxes(image);
      const [ofGroup, outputs] = divided(channel, group.size);
      return withAxes(image, [ofGroup, batch, ...space, outputs]);
    }),
  });
}

/** Gives [...taps, input channel of a group, output channel]. */
export function implicitWeightGradient(
  s: Schedule,
  padded: View,
  dy: View,
  windows: Window[],
  groupCount: number,
): View {
  const { group, pixels, patch, shift } = unfold(padded, windows, groupCount);
  const { batch, space, channel } = imageAxes(dy);
  const [dyGroup, outputs] = divided(channel, groupCount);
  const slices = sliceCount(s, volume(pixels));
  const parts = allocateDestination(s, dy.dtype, [slices, ...patch.map(({ size }) => size), channel.size]);
  contract(s, {
    name: 'convWeightGradient',
    a: withAxes(padded, [group, ...patch, ...pixels], shift),
    b: withAxes(dy, [dyGroup, ...patch.map(({ size }) => repeated(size)), batch, ...space, outputs]),
    depthRank: pixels.length,
    slices,
    destination: mapViews(parts, (view) => {
      const axes = imageAxes(view);
      const [ofGroup, columns] = divided(axes.channel, groupCount);
      return withAxes(view, [axes.batch, ofGroup, ...axes.space, columns]);
    }),
  });
  return sumSlices(s, parts.outputs[0]);
}
