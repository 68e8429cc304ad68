/** The innermost loop of a product: a few rows of A against a few vectors of B, with all their sums in registers. */
import type { Scalar } from '../../ir/scalar.js';
import { range } from '../../ir/shape.js';
import { fma, type KernelBuilder, type Pointer } from '../language/index.js';
import { CACHE_LINE_FLOATS, lanesFor } from './pack.js';

/** How far on in its own panel a tile asks for memory, in elements. */
const LOOKAHEAD = 1024;

export interface Tile {
  /** The start of each row of A. */
  readonly rows: readonly Pointer[];
  /** The start of each panel of B, and how many vectors of it to take. */
  readonly panels: readonly Pointer[];
  readonly vectors: number;
  /** Where each panel's sums go, in the first row. */
  readonly sums: readonly Pointer[];
  /** Memory to ask for meanwhile, and by how many bytes to move on at each step. */
  readonly ahead?: { readonly from: Pointer; readonly step: Scalar };
  /** How many steps share one look at the table, up to the pass's `lastOfRuns`. */
  readonly unroll?: number;
}

export interface Pass {
  /** The byte offsets in a row of A for this part of the depth. */
  readonly first: Pointer;
  readonly last: Pointer;
  /** Up to here, the offsets come in runs of neighbours, each as long as the target's tile is deep. */
  readonly lastOfRuns: Pointer;
  readonly bStepBytes: Scalar;
  readonly sumsPitch: Scalar;
  /** Above 0 if earlier parts have left sums to add to. */
  readonly resumes: Scalar;
}

export const movedBy = (pointer: Pointer, bytes: Scalar): Pointer => pointer.withAddress(pointer.address.add(bytes));

export function accumulate(
  k: KernelBuilder,
  { rows, panels, vectors, sums, ahead, unroll = 1 }: Tile,
  pass: Pass,
): void {
  const { type } = sums[0];
  const span = { lanes: lanesFor(k.target, type) };
  const starts = range(0, vectors).map((vector) => vector * span.lanes);
  const totals = rows.map(() => range(0, panels.length * vectors).map(() => k.local(k.zero(type), span.lanes)));
  const eachTotal = (visit: (line: Pointer, index: number, total: (typeof totals)[0][0]) => void) =>
    totals.forEach((line, row) => {
      const places = sums.map((place) => place.at(pass.sumsPitch.mul(row)));
      for (const [column, total] of line.entries())
        visit(places[Math.floor(column / vectors)], starts[column % vectors], total);
    });

  const depth = k.cursor(pass.first);
  const cursors = panels.map((panel) => k.cursor(panel));
  const hint = ahead && k.cursor(ahead.from);
  const goUpTo = (last: Pointer, steps: number) =>
    k.while(depth.value.address.equal(last.address).not(), () => {
      const offset = depth.value.load();
      const lines = rows.map((row) => movedBy(row, offset));
      for (const step of range(0, steps)) {
        const b = cursors.flatMap(({ value }) => starts.map((start) => value.load(start, span)));
        lines.forEach((line, row) => {
          const a = line.loadSplat(step, span);
          for (const [column, total] of totals[row].entries()) total.set(fma(a, b[column], total.value));
        });
        // With few strips, the hint covers too little of a wide panel.
        if (ahead && span.lanes >= CACHE_LINE_FLOATS)
          for (const start of starts) cursors[0].value.prefetch(start + LOOKAHEAD);
        hint?.value.prefetch(0);
        if (ahead) hint?.set(movedBy(hint.value, ahead.step));
        for (const cursor of cursors) cursor.set(movedBy(cursor.value, pass.bStepBytes));
      }
      depth.set(depth.value.at(steps));
    });
  if (unroll > 1) goUpTo(pass.lastOfRuns, unroll);
  goUpTo(pass.last, 1);
  // Each pass starts from zero: added one by one to a long total, its terms would lose their last digits.
  k.if(pass.resumes.greater(0), () =>
    eachTotal((line, index, total) => total.set(total.value.add(line.load(index, span)))),
  );
  eachTotal((line, index, total) => line.store(index, total.value, span));
}

/** Runs the code for `count`, which is from 1 to `most`. Each count has code of its own. */
export function forCount(k: KernelBuilder, count: Scalar, most: number, emit: (count: number) => void): void {
  if (most === 1) emit(1);
  else
    k.if(
      count.less(most),
      () => forCount(k, count, most - 1, emit),
      () => emit(most),
    );
}
