/** What a loop reads: a view, which may reach past the edges of an image, or stand for positions and no memory. */
import type { Scalar } from '../../ir/scalar.js';
import { type Dims, stridesOf } from '../../ir/shape.js';
import type { View } from '../schedule.js';

/** Computes an element from other memory. */
export interface Decoder {
  /** Views of positions, whose values at the element `read` gets. */
  readonly positions: readonly View[];
  /** All that `read` loads from. */
  readonly sources: readonly View[];
  read(load: (view: View, position: readonly Scalar[]) => Scalar, at: readonly Scalar[]): Scalar;
}

interface Bound {
  /** Among the image's spatial axes. */
  readonly axis: number;
  readonly position: View;
  readonly size: number;
}

export interface Readable extends View {
  /** An element exists only where each position is from 0 up to its size. Elsewhere it reads as `fill`, or 0. */
  readonly bounds?: readonly Bound[];
  readonly fill?: number | bigint;
  /** An int32 that is added to the offset of each element. */
  readonly shift?: Scalar;
  readonly decoder?: Decoder;
}

const NO_MEMORY = {};

/** An int32 view in which each element is its own offset. */
export const positions = (dims: Dims, strides: Dims = stridesOf(dims), offset = 0): View => ({
  buffer: NO_MEMORY,
  dtype: 'int32',
  dims,
  strides,
  offset,
});

export const isPositions = (view: View): boolean => view.buffer === NO_MEMORY;

/** The views whose offsets a kernel must follow to read an operand. */
export const layoutsOf = (operand: Readable): View[] => [
  operand,
  ...(operand.bounds ?? []).map(({ position }) => position),
  ...(operand.decoder?.positions ?? []),
];

export const mapOperand = (operand: Readable, change: (view: View) => View): Readable => ({
  ...operand,
  ...change(operand),
  bounds: operand.bounds?.map((bound) => ({ ...bound, position: change(bound.position) })),
  decoder: operand.decoder && { ...operand.decoder, positions: operand.decoder.positions.map(change) },
});
