/**
 * A transposed convolution as plain ones. Outputs that are a stride apart meet the same taps, so each remainder, or
 * phase, is a correlation of stride 1 with some of the taps in reverse order.
 */
import { range } from '../../ir/shape.js';
import { along } from '../axes.js';
import { mapViews } from '../contraction/epilogue.js';
import { divideUp } from '../sizes/arithmetic.js';
import type { Correlation, Window } from './geometry.js';

function splitAxis({ windows, weights, destination }: Correlation, axis: number): Correlation[] {
  const { outputs, taps, stride, dilation, pad } = windows[axis];
  return range(0, Math.min(stride, outputs)).map((phase) => {
    const met = range(0, taps).filter((tap) => (phase + pad - tap * dilation) % stride === 0);
    const last = met.at(-1) ?? 0;
    const gap = met.length > 1 ? met[1] - met[0] : stride;
    const window: Window = {
      outputs: divideUp(outputs - phase, stride),
      taps: met.length,
      stride: 1,
      dilation: (gap * dilation) / stride,
      pad: met.length > 0 ? (last * dilation - phase - pad) / stride : 0,
    };
    return {
      windows: windows.with(axis, window),
      weights: along(weights, axis + 1, last, window.taps, -gap),
      destination: mapViews(destination, (image) => along(image, axis + 1, phase, window.outputs, stride)),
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
