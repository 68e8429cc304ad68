/**
 * The kernel under every matrix product and convolution.
 *
 * A work item is a block of the result. Its depth is cut so that a block of B stays in the second-level cache, while
 * a strip of a few rows of A stays in the first and meets each panel of that block in turn. The sums of one strip and
 * one panel, a tile, stay in registers.
 */
import type { DType } from '../../ir/dtype.js';
import type { Scalar } from '../../ir/scalar.js';
import {
  defineKernel,
  fma,
  indices,
  type KernelBuilder,
  type Pointer,
  reads,
  type Target,
  writes,
} from '../language/index.js';
import { range } from './axes.js';
import type { EpiloguePlan } from './epilogue.js';
import { offsetAt, offsetsParameter } from './offsets.js';
import { lanesFor } from './pack.js';

/** Up to this many rows left over are done one by one, against several panels at once. This is matrix times vector. */
const mostSingleRows = ({ tile }: Target) => Math.max(1, Math.floor(tile.rows / 3));
export const singleRowPanels = ({ tile }: Target): number => Math.floor((2 * tile.rows) / 3);

interface Tile {
  /** The start of each row of A. */
  readonly rows: readonly Pointer[];
  /** The start of each panel of B, and how many vectors of it to take. */
  readonly panels: readonly Pointer[];
  readonly vectors: number;
  readonly sums: Pointer;
  /** Memory to ask for meanwhile, and by how many bytes to move on at each step. */
  readonly ahead?: { readonly from: Pointer; readonly step: Scalar };
}

interface Pass {
  /** The byte offsets in a row of A for this part of the depth. */
  readonly first: Pointer;
  readonly last: Pointer;
  readonly bStep: Scalar;
  readonly sumsPitch: Scalar;
  /** Whether earlier parts have left sums to add to. */
  readonly resumes: Scalar;
}

function accumulate(k: KernelBuilder, { rows, panels, vectors, sums, ahead }: Tile, pass: Pass): void {
  const span = { lanes: lanesFor(k.target, sums.type) };
  const columns = range(panels.length * vectors);
  const totals = rows.map(() => columns.map(() => k.local(k.zero(sums.type), span.lanes)));
  const eachTotal = (visit: (line: Pointer, index: number, total: (typeof totals)[0][0]) => void) =>
    totals.forEach((line, row) => {
      const start = sums.at(pass.sumsPitch.mul(row));
      for (const [column, total] of line.entries()) visit(start, column * span.lanes, total);
    });

  const depth = k.cursor(pass.first);
  const cursors = panels.map((panel) => k.cursor(panel));
  const hint = ahead && k.cursor(ahead.from);
  k.while(depth.value.address.equal(pass.last.address).not(), () => {
    const offset = depth.value.load();
    const b = cursors.flatMap(({ value }) => range(vectors).map((vector) => value.load(vector * span.lanes, span)));
    rows.forEach((row, position) => {
      const a = row.withAddress(row.address.add(offset)).loadSplat(0, span);
      for (const [column, total] of totals[position].entries()) total.set(fma(a, b[column], total.value));
    });
    hint?.value.prefetch(0);
    if (ahead) hint?.set(hint.value.withAddress(hint.value.address.add(ahead.step)));
    for (const cursor of cursors) cursor.set(cursor.value.at(pass.bStep));
    depth.set(depth.value.at(1));
  });
  // Each pass starts from zero: added one by one to a long total, its terms would lose their last digits.
  k.if(pass.resumes, () => eachTotal((line, index, total) => total.set(total.value.add(line.load(index, span)))));
  eachTotal((line, index, total) => line.store(index, total.value, span));
}

export function multiplyKernel(name: string, target: Target, type: DType, epilogue: EpiloguePlan) {
  const offsets = offsetsParameter(target);
  const signature = {
    a: { data: reads(type), rows: offsets, rowsPerBatch: 'index', depthBytes: reads(target.index) },
    b: { data: reads(type), batches: offsets, panelStride: 'index', step: 'index', stepBytes: 'index' },
    size: { rows: 'index', columns: 'index', depth: 'index' },
    /** Slices of the depth, batches, blocks of columns, blocks of rows. */
    grid: indices(4),
    passDepth: 'index',
    /** `rowStep` is 0 if there is one pass: then every strip uses the same lines. */
    scratch: { data: writes(type), threadStride: 'index', pitch: 'index', rowStep: 'index' },
    destination: epilogue.signature,
  } as const;

  return defineKernel(name, `${type} ${epilogue.key}`, signature, (k, variables) => {
    const { a, b, size, grid, passDepth, scratch, destination } = variables;
    const { tile } = target;
    const lanes = lanesFor(target, type);
    const width = tile.vectors * lanes;
    const half = Math.floor(tile.vectors / 2);
    /** The `part`th of `parts` nearly equal ranges, which start at multiples of `unit`. */
    const share = (total: Scalar, unit: number, part: Scalar, parts: Scalar) => {
      const units = total.add(unit - 1).div(unit);
      const [each, extra] = [units.div(parts), units.binary('rem', parts)];
      return [part, part.add(1)].map((edge) => k.let(edge.mul(each).add(edge.min(extra)).mul(unit).min(total)));
    };

    k.for(k.begin, k.end, (item) => {
      const [slice, batch, columnBlock, rowBlock] = k.unravel(item, grid);
      const [front, back] = share(size.depth, 1, slice, grid[0]);
      const [left, right] = share(size.columns, width, columnBlock, grid[2]);
      const [top, bottom] = share(size.rows, tile.rows, rowBlock, grid[3]);
      const count = k.let(right.sub(left));
      const panels = k.let(count.add(width - 1).div(width));
      const block = k.let(b.data.at(offsetAt(b.batches, batch).add(left.div(width).mul(b.panelStride))));
      const rowOfA = (row: Scalar) => k.let(a.data.at(offsetAt(a.rows, batch.mul(a.rowsPerBatch).add(row))));
      const strips = bottom.sub(top).add(tile.rows - 1);
      const aheadStep = k.let(b.stepBytes.div(strips.div(tile.rows)));

      const start = k.local(front);
      const doPass = () => {
        const end = k.let(start.value.add(passDepth).min(back));
        const pass = {
          first: k.let(a.depthBytes.at(start.value)),
          last: k.let(a.depthBytes.at(end)),
          bStep: b.step,
          sumsPitch: scratch.pitch,
          resumes: k.let(start.value.greater(front)),
        };
        const firstPanel = k.let(block.at(start.value.mul(b.step)));
        const panelAt = (panel: Scalar) => firstPanel.at(panel.mul(b.panelStride));
        // Weights come from far away. Each strip asks for its share of the next pass's, or the next block's.
        const nextBlock = block.at(panels.mul(b.panelStride));
        const ahead = k.local(end.less(back).select(block.at(end.mul(b.step)).address, nextBlock.address));
        const aheadPerStrip = k.let(aheadStep.mul(end.sub(start.value)));

        const row = k.local(top);
        k.while(row.value.less(bottom), () => {
          const remaining = k.let(bottom.sub(row.value));
          const height = k.let(remaining.greater(mostSingleRows(target)).select(remaining.min(tile.rows), 1));
          const line = row.value.sub(top).mul(scratch.rowStep);
          const sums = k.let(scratch.data.at(k.thread.mul(scratch.threadStride).add(line)));
          const wholeStrip = () => {
            const rows = range(tile.rows).map((within) => rowOfA(row.value.add(height.sub(1).min(within))));
            k.for(0, panels, (panel) => {
              const from = block.withAddress(ahead.value).at(panel.mul(b.panelStride));
              const place = { rows, panels: [panelAt(panel)], sums: k.let(sums.at(panel.mul(width))) };
              k.if(
                count.sub(panel.mul(width)).greater(half * lanes),
                () => accumulate(k, { ...place, vectors: tile.vectors, ahead: { from, step: aheadStep } }, pass),
                () => accumulate(k, { ...place, vectors: half }, pass),
              );
            });
            ahead.set(ahead.value.add(aheadPerStrip));
          };
          const singleRow = () => {
            const rows = [rowOfA(row.value)];
            const group = (first: Scalar) => {
              const some = range(singleRowPanels(target)).map((next) => panelAt(first.add(next).min(panels.sub(1))));
              accumulate(
                k,
                { rows, panels: some, vectors: tile.vectors, sums: k.let(sums.at(first.mul(width))) },
                pass,
              );
            };
            k.for(0, panels, group, singleRowPanels(target));
          };
          k.if(height.equal(1), singleRow, wholeStrip);

          k.if(end.equal(back), () => {
            const firstRow = k.let(slice.mul(grid[1]).add(batch).mul(size.rows).add(row.value));
            k.for(0, height, (within) => {
              const done = k.let(sums.at(within.mul(scratch.pitch)));
              epilogue.finishRow(k, destination, { row: firstRow.add(within), column: left, count, sums: done });
            });
          });
          row.set(row.value.add(height));
        });
        start.set(end);
      };
      k.doWhile(doPass, start.value.less(back));
    });
  });
}
