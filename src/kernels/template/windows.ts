import type { Dims } from '../../ir/shape.js';
import { type Axis, repeated, withAxes } from '../axes.js';
import { imageAxes, type Window } from '../conv/geometry.js';
import type { View } from '../schedule.js';
import { positions, type Readable } from './readable.js';

/**
 * Every tap of every output in an image: [batch, ...outputs, ...`middle`, ...taps, ...`last`]. Those two split the
 * image's channel, which by default stays whole, in the middle. Padding is what lies out of the operand's bounds.
 */
export function windowed(
  image: View,
  windows: readonly Window[],
  middle = [imageAxes(image).channel],
  last: Axis[] = [],
): Readable {
  const { batch, space } = imageAxes(image);
  const unfold = (view: View, spaceStrides: Dims, other: (axis: Axis) => Axis) =>
    withAxes(
      view,
      [
        other(batch),
        ...windows.map(({ outputs, stride }, axis) => ({ size: outputs, stride: stride * spaceStrides[axis] })),
        ...middle.map(other),
        ...windows.map(({ taps, dilation }, axis) => ({ size: taps, stride: dilation * spaceStrides[axis] })),
        ...last.map(other),
      ],
      windows.reduce((shift, { pad }, axis) => shift - pad * spaceStrides[axis], 0),
    );
  const bounds = windows.flatMap(({ outputs, taps, stride, dilation, pad }, axis) => {
    const { size } = space[axis];
    if (pad <= 0 && (outputs - 1) * stride + (taps - 1) * dilation - pad < size) return [];
    const alongAxis = windows.map((_, other) => Number(other === axis));
    return [{ axis, size, position: unfold(positions([]), alongAxis, (other) => repeated(other.size)) }];
  });
  return {
    ...unfold(
      image,
      space.map(({ stride }) => stride),
      (axis) => axis,
    ),
    bounds,
  };
}
