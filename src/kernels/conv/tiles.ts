/**
 * The two kernels around a Winograd product. Each multiplies square tiles by a fixed matrix from both sides, for all
 * channels at once. One goes from an image to planes, [position in a tile, tile, channel], and the other goes back.
 */
import type { Scalar } from '../../ir/scalar.js';
import { range } from '../../ir/shape.js';
import { type Destination, type EpiloguePlan, planEpilogue } from '../contraction/epilogue.js';
import { defineKernel, fma, indices, type KernelBuilder, type Pointer, reads, writes } from '../language/index.js';
import type { Schedule, View } from '../schedule.js';
import { divideUp, roundUp } from '../sizes/arithmetic.js';

export type Matrix = readonly (readonly number[])[];

const CACHE_LINE = 16;
const COST_PER_POINT = 12;

/** Lines of channels get room for whole vectors, and one cache line more to keep them out of the same cache sets. */
const linePitch = (channels: number) => roundUp(channels, 2 * CACHE_LINE) + CACHE_LINE;

/** Sets each line of `to` to the sum of the lines of `from`, weighted by one row of the matrix. */
function combine(k: KernelBuilder, matrix: Matrix, from: Pointer[], to: Pointer[], channels: Scalar): void {
  const { target } = k;
  const [sources, targets] = [from, to].map((lines) => lines.map((line) => k.let(line)));
  k.forSpans(0, channels, target.lanes, (channel) => {
    const values = sources.map((source) => source.load(channel, target));
    matrix.forEach((row, position) => {
      // A term with a factor of 1 goes first, where it needs no multiplication.
      const terms = range(0, row.length).filter((term) => row[term] !== 0);
      const [first, ...rest] = terms.sort((a, b) => Number(row[b] === 1) - Number(row[a] === 1));
      const start = row[first] === 1 ? values[first] : values[first].mul(row[first]);
      const add = (sum: Scalar, term: number) =>
        Math.abs(row[term]) === 1
          ? sum.binary(row[term] > 0 ? 'add' : 'sub', values[term])
          : fma(values[term], row[term], sum);
      targets[position].store(channel, rest.reduce(add, start), target);
    });
  });
}

const SCRATCH = { data: writes('float32'), threadStride: 'index', pitch: 'index' } as const;

/** A square of lines for the half-transformed tile, and a row more. */
function allocateScratch(s: Schedule, matrix: Matrix, channels: number) {
  const pitch = linePitch(channels);
  const threadStride = matrix.length * (matrix[0].length + 1) * pitch;
  return { data: s.allocate('float32', [s.threads, threadStride]), threadStride, pitch };
}

function workOf(s: Schedule, matrix: Matrix, tiles: number, channels: number) {
  const vectors = divideUp(channels, s.target.lanes);
  return { count: tiles, cost: tiles * matrix.length * matrix[0].length * (vectors + 1) * COST_PER_POINT };
}

function toPlanesKernel(matrix: Matrix) {
  const signature = {
    image: { data: reads('float32'), dims: indices(4), strides: indices(3) },
    planes: { data: writes('float32'), strides: indices(2) },
    tiles: { grid: indices(3), step: 'index', pads: indices(2) },
    scratch: SCRATCH,
  } as const;
  return defineKernel('winogradIn', matrix.join(';'), signature, (k, { image, planes, tiles, scratch }) => {
    const outputs = matrix.length;
    const inputs = matrix[0].length;
    const [, height, width, channels] = image.dims;
    const line = (number: Scalar) => scratch.data.at(k.thread.mul(scratch.threadStride).add(number.mul(scratch.pitch)));
    const zeros = k.let(line(k.index(outputs * inputs)));
    k.forSpans(0, channels, k.target.lanes, (channel) => zeros.store(channel, 0, k.target));
    const isWithin = (at: Scalar, size: Scalar) => at.greaterOrEqual(0).and(at.less(size));

    k.for(k.begin, k.end, (tile) => {
      const [sample, ...place] = k.unravel(tile, tiles.grid);
      const [top, left] = place.map((at, axis) => k.let(at.mul(tiles.step).sub(tiles.pads[axis])));
      k.for(0, inputs, (column) => {
        const x = left.add(column);
        const pixels = range(0, inputs).map((row) => {
          const pixel = image.data.at(k.offset([sample, top.add(row), x], image.strides));
          const isInside = isWithin(top.add(row), height).and(isWithin(x, width));
          return pixel.withAddress(isInside.select(pixel.address, zeros.address));
        });
        const half = range(0, outputs).map((row) => line(column.add(row * inputs)));
        combine(k, matrix, pixels, half, channels);
      });
      k.for(0, outputs, (row) => {
        const half = range(0, inputs).map((column) => line(row.mul(inputs).add(column)));
        const points = range(0, outputs).map((column) =>
          k.offset([row.mul(outputs).add(column), tile], planes.strides),
        );
        combine(
          k,
          matrix,
          half,
          points.map((point) => planes.data.at(point)),
          channels,
        );
      });
    });
  });
}

/** Memory for planes, in which whole vectors may be stored. */
export function allocatePlanes(s: Schedule, points: number, tiles: number, channels: number): View {
  const pitch = roundUp(channels, s.target.lanes);
  const planeStride = linePitch(tiles * pitch);
  const memory = s.allocate('float32', [points, planeStride]);
  return { ...memory, dims: [points, tiles, channels], strides: [planeStride, pitch, 1] };
}

export interface Tiling {
  /** Tiles down and across. */
  readonly counts: readonly number[];
  readonly step: number;
  /** How far the first tile starts before the image. */
  readonly pads: readonly number[];
}

/** The channels of the image are contiguous. */
export function toPlanes(s: Schedule, matrix: Matrix, image: View, { counts, step, pads }: Tiling): View {
  const [batch, , , channels] = image.dims;
  const tiles = batch * counts[0] * counts[1];
  const planes = allocatePlanes(s, matrix.length ** 2, tiles, channels);
  const args = {
    image: { data: image, dims: image.dims, strides: image.strides },
    planes: { data: planes, strides: planes.strides },
    tiles: { grid: [batch, ...counts], step, pads },
    scratch: allocateScratch(s, matrix, channels),
  };
  s.launch(toPlanesKernel(matrix), args, workOf(s, matrix, tiles, channels));
  return planes;
}

function fromPlanesKernel(matrix: Matrix, epilogue: EpiloguePlan) {
  const signature = {
    planes: { data: reads('float32'), strides: indices(2) },
    dims: indices(4),
    grid: indices(3),
    scratch: SCRATCH,
    destination: epilogue.signature,
  } as const;
  return defineKernel('winogradOut', `${matrix.join(';')} ${epilogue.key}`, signature, (k, variables) => {
    const { planes, grid, scratch, destination } = variables;
    const outputs = matrix.length;
    const inputs = matrix[0].length;
    const [, height, width, channels] = variables.dims;
    const line = (number: Scalar) => scratch.data.at(k.thread.mul(scratch.threadStride).add(number.mul(scratch.pitch)));
    const sums = (column: Scalar) => line(column.add(outputs * inputs));

    k.for(k.begin, k.end, (tile) => {
      const [sample, ...place] = k.unravel(tile, grid);
      const [top, left] = place.map((at) => k.let(at.mul(outputs)));
      k.for(0, inputs, (column) => {
        const points = range(0, inputs).map((row) => k.offset([column.add(row * inputs), tile], planes.strides));
        const half = range(0, outputs).map((row) => line(column.add(row * inputs)));
        combine(
          k,
          matrix,
          points.map((point) => planes.data.at(point)),
          half,
          channels,
        );
      });
      k.for(0, height.sub(top).min(outputs), (row) => {
        const half = range(0, inputs).map((column) => line(row.mul(inputs).add(column)));
        combine(
          k,
          matrix,
          half,
          range(0, outputs).map((column) => sums(k.index(column))),
          channels,
        );
        const first = k.let(sample.mul(height).add(top).add(row).mul(width).add(left));
        k.for(0, width.sub(left).min(outputs), (column) => {
          const pixel = { row: first.add(column), column: k.index(0), count: channels, sums: k.let(sums(column)) };
          epilogue.finishRow(k, destination, pixel);
        });
      });
    });
  });
}

/** The tiles that come out lie side by side, and are cut off at the edges of the destination's images. */
export function fromPlanes(s: Schedule, matrix: Matrix, planes: View, destination: Destination): void {
  const { dims } = destination.outputs[0];
  const [, tiles, channels] = planes.dims;
  const epilogue = planEpilogue(s, destination);
  const args = {
    planes: { data: planes, strides: planes.strides },
    dims,
    grid: [dims[0], divideUp(dims[1], matrix.length), divideUp(dims[2], matrix.length)],
    scratch: allocateScratch(s, matrix, channels),
    destination: epilogue.args,
  };
  s.launch(fromPlanesKernel(matrix, epilogue), args, workOf(s, matrix, tiles, channels));
}
