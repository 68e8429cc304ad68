/** What the ops that read an image between its pixels share. */
import type { GraphBuilder } from '../../ir/builder.js';
import type { DType } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import type { Value } from '../../ir/graph.js';
import { repeat, sizeOf } from '../../ir/shape.js';
import { castTo, iota, joinSizes, reshapeTo, type Size, shapeOf, sizeAs } from '../core/shape-tools.js';

/** The type that coordinates and weights are computed in. */
export const realTypeOf = (x: Value): DType => (x.dtype === 'float64' ? x.dtype : 'float32');

/** Keys' cubic kernel, at distances from 0 up. */
export function cubicWeight(b: GraphBuilder, distance: Value, a: number): Value {
  const near = b.add(b.mul(b.sub(b.mul(distance, a + 2), a + 3), b.mul(distance, distance)), 1);
  const beyond = b.sub(distance, 2);
  const far = b.mul(b.mul(b.sub(distance, 1), a), b.mul(beyond, beyond));
  return b.where(b.less(distance, 1), near, b.where(b.less(distance, 2), far, 0));
}

/** One of the pixels along an axis that a point is mixed from. Its position is a whole number, held in a float. */
export interface Tap {
  readonly position: Value;
  readonly weight: Value | undefined;
}

export function linearTaps(b: GraphBuilder, point: Value): Tap[] {
  const below = b.stopGradient(b.floor(point));
  const fraction = b.sub(point, below);
  return [
    { position: below, weight: b.sub(1, fraction) },
    { position: b.add(below, 1), weight: fraction },
  ];
}

/** A pixel that a point is mixed from, by its offset in a channel. The offset is safe to read even if it is outside. */
export interface Corner {
  readonly offset: Value;
  readonly isInside: Value;
  readonly weight: Value | undefined;
}

/** An expansion has some nodes for each corner, and their number multiplies with each axis. */
const MOST_CORNERS = 1024;

/** Every way to choose one tap on each axis. */
export function cornersOf(b: GraphBuilder, taps: readonly (readonly Tap[])[], sizes: readonly Size[]): Corner[] {
  const count = sizeOf(taps.map(({ length }) => length));
  if (count > MOST_CORNERS)
    fail('LIMIT_EXCEEDED', `a point would mix ${count} pixels, past the limit of ${MOST_CORNERS}.`);
  const byAxis = taps.map((list, axis) =>
    list.map(({ position, weight }): Corner => {
      // NaN fails both tests, and so never becomes an index.
      const isInside = b.and(b.greaterOrEqual(position, 0), b.less(position, sizeAs(b, sizes[axis], position.dtype)));
      return { offset: castTo(b, b.where(isInside, position, 0), 'int32'), isInside, weight };
    }),
  );
  return byAxis.reduce((corners, list, axis) =>
    corners.flatMap((outer) =>
      list.map((inner) => ({
        offset: b.add(b.mul(outer.offset, sizeAs(b, sizes[axis], 'int32')), inner.offset),
        isInside: b.and(outer.isInside, inner.isInside),
        weight: outer.weight && inner.weight && b.mul(outer.weight, inner.weight),
      })),
    ),
  );
}

/** What a corner adds to its point: nothing if it is outside. */
export function weighted(b: GraphBuilder, pixels: Value, { isInside, weight }: Corner): Value {
  return b.where(isInside, weight ? b.mul(pixels, weight) : pixels, 0);
}

/** Reads `[images, channels, pixels]` at corners of the shape `[images, 1, points]`. */
export function sampleChannels(b: GraphBuilder, images: Value, corners: readonly Corner[]): Value {
  const shape = joinSizes(b, [shapeOf(b, images, 0, 2), shapeOf(b, corners[0].offset, 2)]);
  return corners
    .map((corner) => weighted(b, b.gatherElements(images, b.expand(corner.offset, shape), { axis: 2 }), corner))
    .reduce((sum, term) => b.add(sum, term));
}

/** 0, `step`, 2 `step` and so on, along the axis that has `after` others behind it. */
export const ramp = (b: GraphBuilder, count: Size, step: number, after: number, type: DType = 'int64'): Value =>
  reshapeTo(b, b.mul(iota(b, count, type), step), [count, ...repeat(1, after)]);
