/**
 * A transposed convolution as plain ones. Outputs that are a stride apart meet the same taps, so each remainder, or
 * phase, is a correlation of stride 1 with some of the taps in reverse order.
 */
import { type Axis, axesOf, divideUp, range, withAxes } from '../contraction/axes.js';
import { mapViews } from '../contraction/epilogue.js';
import type { View } from '../schedule.js';
import type { Correlation, Window } from './geometry.js';

/** Every `step`th position of one axis of a view, from `first`. */
function everyNth(view: View, axis: number, first: number, step: number, size: number): View {
  const axes = axesOf(view);
  const picked: Axis = { size, stride: step * axes[axis].stride };
  return withAxes(view, axes.with(axis, picked), first * axes[axis].stride);
}

function splitAxis({ windows, weights, destination }: Correlation, axis: number): Correlation[] {
  const { outputs, taps, stride, dilation, pad } = windows[axis];
  return range(Math.min(stride, outputs)).map((phase) => {
    const met = range(taps).filter((tap) => (phase + pad - tap * dilation) % stride === 0);
    const [last, gap] = [met.at(-1) ?? 0, met.length > 1 ? met[1] - met[0] : stride];
    const window: Window = {
      outputs: divideUp(outputs - phase, stride),
      taps: met.length,
      stride: 1,
      dilation: (gap * dilation) / stride,
      pad: met.length > 0 ? (last * dilation - phase - pad) / stride : 0,
    };
    return {
      windows: windows.with(axis, window),
      weights: everyNth(weights, axis + 1, last, -gap, window.taps),
      destination: mapViews(destination, (image) => everyNth(image, axis + 1, phase, stride, window.outputs)),
    };
  });
}

/** Here the windows are transposed: input `i` and tap `t` add to output `i * stride + t * dilation - pad`. */
export function phasesOf(transposed: Correlation): Correlation[] {
  return transposed.windows.reduce(
    (phases, _, axis) => phases.flatMap((phase) => splitAxis(phase, axis)),
    [transposed],
  );
}
