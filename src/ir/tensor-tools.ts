/** What plain `evaluate()` methods read and write tensors with, whatever their element type. */
import { DTYPES, type DType, isBigInt, type TypedArray } from './dtype.js';
import { allocateSlots, decodeElements, type Element, encodeElements, pack, type Slots, unpack } from './elements.js';
import type { Rounding } from './minifloat.js';
import { type Dims, padShape, sizeOf, stridesOf } from './shape.js';
import { checkDims, Tensor } from './tensor.js';

/** The values, exactly: bigints for 64-bit integers, 0 and 1 for bool. It may be the tensor's own array. */
export const elementsOf = (x: Tensor): ArrayLike<number | bigint | string> => decodeElements(x.type, x.data, x.size);

/** The values as numbers. It may be the tensor's own array. */
export function numbersOf(x: Tensor): ArrayLike<number> {
  const values = elementsOf(x);
  return isBigInt(x.type) || x.type === 'string' ? Float64Array.from(values, Number) : (values as ArrayLike<number>);
}

export const listOf = (x: Tensor): number[] => Array.from(numbersOf(x));

/** A tensor of these values, converted as a cast converts them. */
export function tensorOf(type: DType, values: ArrayLike<Element>, dims: Dims, rounding?: Rounding): Tensor {
  return new Tensor(type, encodeElements(type, values, rounding), dims);
}

export function zeros(type: DType, dims: Dims): Tensor {
  return new Tensor(type, pack(type, allocateSlots(type, checkDims(type, dims))), dims);
}

/** The stored elements, one to a slot, to be moved but not computed with. */
export const slotsOf = (x: Tensor): Slots => unpack(x.type, x.data, x.size);

/** A tensor whose slots `fill` writes. They start as zeros. */
export function fillSlots(type: DType, dims: Dims, fill: (slots: Slots) => void): Tensor {
  const slots = allocateSlots(type, checkDims(type, dims));
  fill(slots);
  return new Tensor(type, pack(type, slots), dims);
}

/** A shorter run is copied sooner than a view of it is made. */
const SHORTEST_BULK_COPY = 32;

/** Copies a run of slots between two tensors of one type. */
export function copySlots(to: Slots, at: number, from: Slots, start: number, length: number): void {
  if (length >= SHORTEST_BULK_COPY && ArrayBuffer.isView(from)) {
    (to as Uint8Array).set((from as unknown as Uint8Array).subarray(start, start + length), at);
  } else for (let i = 0; i < length; i++) to[at + i] = from[start + i];
}

export const reshaped = (x: Tensor, dims: Dims): Tensor => new Tensor(x.type, x.data, dims);
export const copyOf = (x: Tensor): Tensor =>
  // A Node Buffer's `slice` would share its memory.
  new Tensor(x.type, x.type === 'string' ? x.data.slice() : Uint8Array.prototype.slice.call(x.data), x.dims);

/** The memory of a tensor that holds no strings, without a copy. */
export function bytesOf(x: Tensor): Uint8Array {
  const { buffer, byteOffset, byteLength } = x.data as TypedArray;
  return new Uint8Array(buffer, byteOffset, byteLength);
}

/** A tensor over a copy of `bytes`, which need not be aligned. */
export function tensorOfBytes(type: DType, bytes: Uint8Array, dims: Dims): Tensor {
  return new Tensor(type, new DTYPES[type].array(new Uint8Array(bytes).buffer), dims);
}

/** Visits every position of `dims` in row-major order, with its offset under `strides`. */
export function forEachOffset(
  dims: Dims,
  strides: Dims,
  start: number,
  visit: (offset: number, i: number) => void,
): void {
  const size = sizeOf(dims);
  const position = dims.map(() => 0);
  for (let i = 0, offset = start; i < size; i++) {
    visit(offset, i);
    for (let axis = dims.length - 1; axis >= 0; axis--) {
      offset += strides[axis];
      if (++position[axis] < dims[axis]) break;
      offset -= strides[axis] * dims[axis];
      position[axis] = 0;
    }
  }
}

/** The one strided copy behind transposes, slices and broadcasts. */
export function strided(x: Tensor, dims: Dims, strides: Dims, start = 0): Tensor {
  const from = slotsOf(x);
  return fillSlots(x.type, dims, (to) =>
    forEachOffset(dims, strides, start, (offset, i) => {
      to[i] = from[offset];
    }),
  );
}

/** The elements that keep their positions under other dims of the same rank, with zeros after them along each axis. */
export function resized(x: Tensor, dims: Dims): Tensor {
  const from = slotsOf(x);
  const kept = dims.map((size, axis) => Math.min(size, x.dims[axis]));
  const lines = kept.slice(0, -1);
  const starts: number[] = [];
  forEachOffset(lines, stridesOf(x.dims), 0, (offset) => starts.push(offset));
  return fillSlots(x.type, dims, (to) =>
    forEachOffset(lines, stridesOf(dims), 0, (offset, line) =>
      copySlots(to, offset, from, starts[line], kept.at(-1) ?? 1),
    ),
  );
}

/** Strides that read a dense tensor as if it were broadcast to `rank` axes. */
export function broadcastStrides(dims: Dims, rank: number): number[] {
  const padded = padShape(dims, rank);
  return stridesOf(padded).map((stride, axis) => (padded[axis] === 1 ? 0 : stride));
}

export function broadcastTo(x: Tensor, dims: Dims): Tensor {
  return x.size === sizeOf(dims) ? reshaped(x, dims) : strided(x, dims, broadcastStrides(x.dims, dims.length));
}

export function transposed(x: Tensor, permutation: readonly number[]): Tensor {
  const strides = stridesOf(x.dims);
  const permute = (list: Dims) => permutation.map((axis) => list[axis]);
  return strided(x, permute(x.dims), permute(strides));
}

/** The sizes before, along and after an axis. */
export function aroundAxis(dims: Dims, axis: number): [outer: number, length: number, inner: number] {
  return [sizeOf(dims.slice(0, axis)), dims[axis], sizeOf(dims.slice(axis + 1))];
}

/** Whether two tensors have one type, one shape and the same bits. */
export function sameData(x: Tensor, y: Tensor): boolean {
  if (x === y) return true;
  if (x.type !== y.type || String(x.dims) !== String(y.dims)) return false;
  const [ours, theirs] = x.type === 'string' ? [x.data, y.data] : [bytesOf(x), bytesOf(y)];
  for (let i = 0; i < ours.length; i++) if (ours[i] !== theirs[i]) return false;
  return true;
}
