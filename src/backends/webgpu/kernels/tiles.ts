/**
 * The tiled product. A workgroup of 16 × 16 threads takes a 64 × 64 tile of the result, and each thread holds 4 × 4 sums
 * in registers. Slices of both sides, 16 deep, pass through workgroup memory, so each load from a buffer serves 64 products.
 */
import type { Scalar } from '../../../ir/scalar.js';
import { range, sizeOf } from '../../../ir/shape.js';
import type { Destination } from '../../../kernels/contraction/epilogue.js';
import { fma, type Index, type Local } from '../../../kernels/language/index.js';
import { divideUp, roundUp } from '../../../kernels/sizes/arithmetic.js';
import { over } from '../../../kernels/template/loop.js';
import { layoutsOf, type Readable } from '../../../kernels/template/readable.js';
import type { OnChipArray } from '../language/builder.js';
import { type Offsets, offsetIn, type Shader } from '../language/shader.js';
import type { GpuSchedule } from '../schedule.js';

/** The threads along each side. A thread's four rows, and its four columns, lie this far apart. */
const SIDE = 16;
export const BLOCK = range(0, 4);
export const TILE = { size: SIDE * BLOCK.length, depth: SIDE };
/** One vector more than a line holds, so that threads which store down a column hit different banks. */
const PITCH = SIDE + 1;

export type Axes = readonly number[];

/** The positions of some axes from `first` on, as far as they are below `end`. */
export interface Stretch {
  readonly axes: Axes;
  readonly first: Scalar;
  readonly end: Scalar;
}

/** One side of a product: an operand, its offsets at the workgroup's matrix, and the tile's rows or columns in that. */
export interface Factor {
  readonly operand: Readable;
  readonly matrix: Offsets;
  readonly side: Stretch;
}

/** The sum at a thread's `i`th row and `j`th column. */
export type BlockOfSums = (i: Index, j: Index) => Scalar;

export class Tile {
  /** The thread's first column and first row in the tile. */
  readonly column: Scalar;
  readonly row: Scalar;
  readonly left: OnChipArray;
  readonly right: OnChipArray;

  constructor(private readonly k: Shader) {
    const { quotient, remainder } = k.divide(k.thread, SIDE);
    this.column = k.let(remainder);
    this.row = quotient;
    this.left = k.array('workgroup', 'float32', SIDE * PITCH, true);
    this.right = k.array('workgroup', 'float32', SIDE * PITCH, true);
  }

  /** The `i`th of the four positions that begin at `own`. */
  positionOf(side: Stretch, own: Scalar, i: Index): Scalar {
    return side.first.add(own).add(this.k.index(i).mul(SIDE));
  }

  /** The offsets at all four. Past the edge, the last row serves again: its sums are never stored. */
  linesOf(from: Offsets, side: Stretch, own: Scalar): Offsets[] {
    return BLOCK.map((i) => this.k.advance(from, side.axes, this.positionOf(side, own, i).min(side.end.sub(1))));
  }

  /** Stores four values of a slice, at a position along `depth`, or zeros if that is past the end. */
  stage(
    slice: OnChipArray,
    lines: Offsets[],
    depth: Stretch,
    down: Scalar,
    across: Scalar,
    value: (offsets: Offsets, i: number) => Scalar,
  ): void {
    const { k } = this;
    const values = k.local(k.zero('float32'), BLOCK.length);
    this.at(lines, depth, down, (offsets) => values.set(k.pack(offsets.map(value))));
    slice.store(down.mul(PITCH).add(across), values.value);
  }

  /** Moves all lines to one position along `depth`, if it is before the end. They share the divisions. */
  at(lines: Offsets[], depth: Stretch, down: Scalar, body: (offsets: Offsets[]) => void): void {
    const { k } = this;
    const position = depth.first.add(down);
    k.if(position.less(depth.end), () => {
      const origin = new Map(Array.from(lines[0].keys(), (view) => [view, k.index(0)]));
      const deeper = k.advance(origin, depth.axes, position);
      body(lines.map((line) => new Map(Array.from(line, ([view, at]) => [view, at.add(offsetIn(deeper, view))]))));
    });
  }

  /** Gives a function that copies a slice of a factor to workgroup memory. */
  loader(slice: OnChipArray, { operand, matrix, side }: Factor, depthAxes: Axes): (depth: Stretch) => void {
    const strideOf = (axes: Axes) =>
      Math.abs(operand.strides[axes.findLast((axis) => operand.dims[axis] > 1) ?? -1] ?? Infinity);
    // Neighbouring threads go the way that the operand lies in memory.
    const liesAlongDepth = strideOf(depthAxes) < strideOf(side.axes);
    const across = liesAlongDepth ? this.row : this.column;
    const down = liesAlongDepth ? this.column : this.row;
    const lines = this.linesOf(matrix, side, across);
    return (depth) => this.stage(slice, lines, depth, down, across, (offsets) => this.k.read(operand, offsets));
  }

  /** A vector for each of the thread's rows. */
  zeros(): Local[] {
    return BLOCK.map(() => this.k.local(this.k.zero('float32'), BLOCK.length));
  }

  /** Adds the product of the two slices that the threads have just staged. */
  accumulate(sums: readonly Local[]): void {
    const { k } = this;
    const step = (line: Scalar) => {
      const a = this.left.load(line.add(this.row));
      const b = this.right.load(line.add(this.column));
      for (const i of BLOCK) sums[i].set(fma(k.lane(a, i), b, sums[i].value));
    };
    k.barrier();
    k.for(0, TILE.depth * PITCH, step, PITCH);
    k.barrier();
  }

  /** What reads the sums can then be a loop, whose code is there once and not sixteen times. */
  indexable(sums: readonly Local[]): BlockOfSums {
    const { k } = this;
    const array = k.array('private', 'float32', BLOCK.length ** 2);
    for (const i of BLOCK) for (const j of BLOCK) array.store(i * BLOCK.length + j, k.lane(sums[i].value, j));
    return (i, j) => array.load(k.index(i).mul(BLOCK.length).add(j));
  }

  multiply(left: Factor, right: Factor, depth: Stretch): BlockOfSums {
    const loaders = [this.loader(this.left, left, depth.axes), this.loader(this.right, right, depth.axes)];
    const sums = this.zeros();
    const step = (first: Scalar) => {
      for (const load of loaders) load({ ...depth, first });
      this.accumulate(sums);
    };
    this.k.for(depth.first, depth.end, step, TILE.depth);
    return this.indexable(sums);
  }

  /** Visits those of the thread's sums that lie within the result. */
  forEach(
    matrix: Offsets,
    rows: Stretch,
    columns: Stretch,
    sums: BlockOfSums,
    body: (offsets: Offsets, sum: Scalar) => void,
  ): void {
    const { k } = this;
    const along = (side: Stretch, own: Scalar, from: Offsets, inner: (offsets: Offsets, i: Scalar) => void) =>
      k.for(0, BLOCK.length, (i) => {
        const position = this.positionOf(side, own, i);
        k.if(position.less(side.end), () => inner(k.advance(from, side.axes, position), i));
      });
    along(rows, this.row, matrix, (row, i) =>
      along(columns, this.column, row, (offsets, j) => body(offsets, sums(i, j))),
    );
  }
}

export interface Product {
  readonly name: string;
  /** It does not change along the columns, and `right` does not along the rows. */
  readonly left: Readable;
  readonly right: Readable;
  readonly axes: { readonly batch: Axes; readonly rows: Axes; readonly columns: Axes; readonly depth: Axes };
  /** Cuts the depth. Each part's sums go one whole output after the last one's. */
  readonly parts: number;
}

export function multiplyInTiles(
  s: GpuSchedule,
  { name, left, right, axes, parts }: Product,
  { operands, results, outputs }: Destination,
): void {
  const count = (list: Axes) => sizeOf(list.map((axis) => left.dims[axis]));
  const tilesAlong = (list: Axes) => divideUp(count(list), TILE.size);
  const grid = [tilesAlong(axes.columns), tilesAlong(axes.rows), count(axes.batch), parts];
  s.launch({ name, groups: sizeOf(grid), flops: 2 * sizeOf(left.dims) }, (k) => {
    const [across, down, batch, part] = k.positionIn(grid);
    const rows = { axes: axes.rows, first: k.let(down.mul(TILE.size)), end: k.size(count(axes.rows)) };
    const columns = { axes: axes.columns, first: k.let(across.mul(TILE.size)), end: k.size(count(axes.columns)) };
    const partDepth = k.size(roundUp(divideUp(count(axes.depth), parts), TILE.depth));
    const first = part.mul(partDepth);
    const depth = { axes: axes.depth, first, end: k.let(first.add(partDepth).min(k.size(count(axes.depth)))) };
    const matrixOf = (views: readonly Readable[]) => k.advance(k.start(views.flatMap(layoutsOf)), axes.batch, batch);

    const tile = new Tile(k);
    const sums = tile.multiply(
      { operand: left, matrix: matrixOf([left]), side: rows },
      { operand: right, matrix: matrixOf([right]), side: columns },
      depth,
    );
    const shift = k.let(part.mul(k.size(sizeOf(outputs[0].dims))));
    tile.forEach(matrixOf([...operands, ...outputs]), rows, columns, sums, (offsets, sum) => {
      const inputs = [sum, ...operands.map((view) => k.read(view, offsets))];
      for (const [n, value] of results.map(over(inputs)).entries())
        k.store(outputs[n], offsetIn(offsets, outputs[n]).add(shift), value);
    });
  });
}
