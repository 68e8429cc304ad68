/** Weights as integer levels: each is (level − zero) · scale, with the zero and the scale of its group. */
import type { DType } from '../../ir/dtype.js';
import { pack, unpack } from '../../ir/elements.js';
import { type Dims, sizeOf } from '../../ir/shape.js';
import { aroundAxis } from '../../ir/tensor-tools.js';

/** Without VNNI, onnxruntime adds pairs of products of bytes in 16 bits. Levels up to this cannot overflow those. */
export const SEVEN_BITS = 64;

/** Which elements of a tensor share a scale, as DequantizeLinear has it. Without an axis, all do. */
export interface Grouping {
  readonly dims: Dims;
  readonly axis?: number;
  /** Without it, each position along the axis is a group. */
  readonly blockSize?: number;
}

export interface Grid extends Grouping {
  readonly least: number;
  readonly greatest: number;
  readonly scales: ArrayLike<number>;
  readonly zeros: ArrayLike<number>;
}

/** Gives the group of the element at an index. */
export function groupsOf({ dims, axis, blockSize }: Grouping): (index: number) => number {
  if (axis === undefined) return () => 0;
  const [, length, inner] = aroundAxis(dims, axis);
  if (!blockSize) return (index) => Math.floor(index / inner) % length;
  const blocks = Math.ceil(length / blockSize);
  return (index) => {
    const line = Math.floor(index / inner);
    const block = Math.floor(line / length) * blocks + Math.floor((line % length) / blockSize);
    return block * inner + (index % inner);
  };
}

/** Each weight's level: the nearest, or the one below it after `offset`, from 0 to 1, is added. */
export function levelsOn(grid: Grid, weights: ArrayLike<number>, offset = () => 0.5): Int32Array {
  const { least, greatest, scales, zeros } = grid;
  const groupOf = groupsOf(grid);
  const levels = new Int32Array(sizeOf(grid.dims));
  for (let i = 0; i < levels.length; i++) {
    const group = groupOf(i);
    const steps = scales[group] === 0 ? 0 : weights[i] / scales[group];
    levels[i] = Math.max(least, Math.min(greatest, Math.floor(steps + zeros[group] + offset())));
  }
  return levels;
}

/** Levels several to a byte, lowest first, as MatMulNBits has them. */
export function packLevels(levels: ArrayLike<number>, bits: number): Uint8Array {
  return pack(`uint${bits}` as DType, new Uint8Array(levels)) as Uint8Array;
}

export function unpackLevels(bytes: ArrayLike<number>, bits: number): Uint8Array {
  return unpack(`uint${bits}` as DType, new Uint8Array(bytes), (bytes.length * 8) / bits) as Uint8Array;
}

/** The weight of each group that is furthest from zero. */
export function extremesOf(grouping: Grouping, weights: ArrayLike<number>): Float32Array {
  const groupOf = groupsOf(grouping);
  const extremes = new Float32Array(groupOf(weights.length - 1) + 1);
  for (let i = 0; i < weights.length; i++) {
    const group = groupOf(i);
    if (Math.abs(weights[i]) > Math.abs(extremes[group])) extremes[group] = weights[i];
  }
  return extremes;
}
