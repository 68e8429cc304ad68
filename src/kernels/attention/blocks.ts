/** Products and transposes of blocks that stay in cache. */
import type { Scalar } from '../../ir/scalar.js';
import { range } from '../../ir/shape.js';
import { CACHE_LINE_FLOATS } from '../contraction/pack.js';
import { forCount, movedBy } from '../contraction/tile.js';
import { fma, type Index, type KernelBuilder, type Pointer, type Target } from '../language/index.js';

/** Sizes of heads are multiples of this, so tiles of this many rows leave none over. */
const TILE_ROWS = 4;
const FLOAT_BYTES = 4;

/** As many as keep the sums within the registers that a product's tile has, and a power of two. */
export const tileVectors = ({ tile }: Target): number => (tile.rows * tile.vectors >= 4 * TILE_ROWS ? 4 : 2);

/** Rows of neighbouring elements. */
export interface Lines {
  readonly data: Pointer;
  readonly pitch: Index;
}

export const lineOf = ({ data, pitch }: Lines, line: Scalar): Pointer => data.at(line.mul(pitch));

/** The tokens of a head lie far apart, and a product asks for only a few of them at a time. */
export function prefetchLines(k: KernelBuilder, lines: Lines, count: Scalar, length: Scalar): void {
  k.for(0, count, (line) => {
    const start = k.let(lineOf(lines, line));
    k.for(0, length, (at) => start.prefetch(at), CACHE_LINE_FLOATS);
  });
}

export interface BlockProduct {
  /** With `isTransposed`, its lines run along the rows of the result, and else along the depth. */
  readonly a: Lines;
  readonly isTransposed?: boolean;
  readonly b: Lines;
  /** It has room for whole vectors. */
  readonly c: Lines;
  readonly adds?: boolean;
  readonly rows: Scalar;
  readonly depth: Scalar;
  readonly columns: Scalar;
}

export function multiplyBlocks(k: KernelBuilder, { a, isTransposed, b, c, adds, ...size }: BlockProduct): void {
  const { lanes } = k.target;
  const most = tileVectors(k.target);
  const aStep = k.let(k.index(isTransposed ? a.pitch : 1).mul(FLOAT_BYTES));
  const bStep = k.let(k.index(b.pitch).mul(FLOAT_BYTES));
  const tile = (top: Scalar, left: Scalar, vectors: number) => {
    // Rows past the last one repeat it, and store what it stores.
    const rows = range(0, TILE_ROWS).map((within) => top.add(within).min(size.rows.sub(1)));
    const starts = range(0, vectors).map((vector) => vector * lanes);
    const totals = rows.map(() => starts.map(() => k.local(k.zero('float32'), lanes)));
    const factors = rows.map((row) => k.cursor(isTransposed ? a.data.at(row) : lineOf(a, row)));
    const line = k.cursor(b.data.at(left));
    // Each step loads for the next, so that no compiler reads the line again for each row. The last reads it twice.
    const others = starts.map((start) => k.local(line.value.load(start, k.target)));
    const remaining = k.local(size.depth);
    k.while(remaining.value.greater(0), () => {
      factors.forEach((cursor, row) => {
        const factor = cursor.value.loadSplat(0, k.target);
        for (const [at, total] of totals[row].entries()) total.set(fma(factor, others[at].value, total.value));
        cursor.set(movedBy(cursor.value, aStep));
      });
      remaining.set(remaining.value.sub(1));
      line.set(movedBy(line.value, remaining.value.greater(0).select(bStep, 0)));
      others.forEach((other, at) => void other.set(line.value.load(starts[at], k.target)));
    });
    const places = rows.map((row) => k.let(lineOf(c, row).at(left)));
    const results = totals.map((sums, row) =>
      sums.map(({ value }, at) => (adds ? k.let(value.add(places[row].load(starts[at], k.target))) : value)),
    );
    for (const [row, sums] of results.entries())
      for (const [at, sum] of sums.entries()) places[row].store(starts[at], sum, k.target);
  };
  const strip = (left: Scalar) =>
    forCount(
      k,
      k.let(
        size.columns
          .sub(left)
          .add(lanes - 1)
          .div(lanes),
      ),
      most,
      (vectors) => k.for(0, size.rows, (top) => tile(top, left, vectors), TILE_ROWS),
    );
  k.for(0, size.columns, strip, most * lanes);
}

export interface Transposition {
  readonly from: Lines;
  readonly to: Lines;
  /** Of `from`. */
  readonly rows: Scalar;
  readonly columns: Scalar;
  /** Set if `to` has room for whole vectors. The last row then fills them. */
  readonly fills?: boolean;
  readonly factor?: Scalar;
}

export function transposeBlock(k: KernelBuilder, { from, to, rows, columns, fills, factor }: Transposition): void {
  const { lanes } = k.target;
  k.forSpans(0, rows, lanes, (top, span) =>
    k.forSpans(0, columns, lanes, (left) => {
      const loaded = range(0, lanes).map((lane) => lineOf(from, top.add(lane).min(rows.sub(1))).load(left, k.target));
      // From the last line up, so that the junk of lines past the end is overwritten.
      for (const [lane, line] of [...k.transpose(loaded).entries()].reverse()) {
        const place = lineOf(to, left.add(lane).min(columns.sub(1)));
        place.store(top, factor ? line.mul(factor) : line, fills ? k.target : span);
      }
    }),
  );
}
