/** What the convolution recipes share. Inside this folder, an image has the axes [batch, ...space, channel]. */
import { range } from '../../ir/shape.js';
import { type Axis, axesOf, withAxes } from '../axes.js';
import type { Destination } from '../contraction/epilogue.js';
import type { View } from '../schedule.js';

/** The attributes of a convolution, with an entry for each spatial axis. */
export interface ConvGeometry {
  readonly kernel: readonly number[];
  readonly strides: readonly number[];
  readonly dilations: readonly number[];
  readonly padsBegin: readonly number[];
  readonly padsEnd: readonly number[];
  readonly group: number;
  /** Asks for plain sums of products, which are exact on whole numbers. Winograd's transforms round. */
  readonly exact?: boolean;
}

/** On one axis, tap `t` of output `o` reads input `o * stride + t * dilation - pad`, or zero if there is none. */
export interface Window {
  readonly outputs: number;
  readonly taps: number;
  readonly stride: number;
  readonly dilation: number;
  /** It may be negative. */
  readonly pad: number;
}

/** A sliding sum of products. A convolution is one of these, and a transposed one is one for each phase. */
export interface Correlation {
  readonly windows: readonly Window[];
  /** [group, ...taps, input channel, output channel], with the channels of one group. */
  readonly weights: View;
  /** Images. */
  readonly destination: Destination;
}

export function windowsOf({ kernel, strides, dilations, padsBegin }: ConvGeometry, outputDims: readonly number[]) {
  return kernel.map((taps, axis): Window => {
    const stride = strides[axis];
    const dilation = dilations[axis];
    const pad = padsBegin[axis];
    return { outputs: outputDims[axis + 2], taps, stride, dilation, pad };
  });
}

/** The order in memory of ONNX's [batch, channel, ...space]. */
export const channelsLast = (rank: number): number[] => [0, ...range(2, rank), 1];

export function asImage(view: View): View {
  const [batch, channel, ...space] = axesOf(view);
  return withAxes(view, [batch, ...space, channel]);
}

export function imageAxes(image: View): { batch: Axis; space: Axis[]; channel: Axis } {
  const [batch, ...rest] = axesOf(image);
  return { batch, space: rest.slice(0, -1), channel: rest[rest.length - 1] };
}
