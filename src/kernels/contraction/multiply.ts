/**
 * The kernel under every matrix product and convolution.
 *
 * A work item is a block of the result. Its depth is cut so that a block of B stays in the second-level cache, while
 * a strip of a few rows of A stays in the first and meets each panel of that block in turn. The sums of one strip and
 * one panel, a tile, stay in registers.
 */
import { byteLength, type DType } from '../../ir/dtype.js';
import type { Scalar } from '../../ir/scalar.js';
import { defineKernel, indices, type Pointer, reads, type Target, writes } from '../language/index.js';
import type { EpiloguePlan } from './epilogue.js';
import { offsetAt, offsetsParameter } from './offsets.js';
import { lanesFor } from './pack.js';
import { halfHeight, mostSingleRows, openStrip, partialTiles } from './strip.js';
import { movedBy } from './tile.js';

/** In a shallower product, asking for the epilogue's memory takes more time than it hides. */
const LEAST_PREFETCHED_DEPTH = 128;

interface Panels {
  readonly type: DType;
  /** Where B is stored in a narrower type, each pass first widens its block. */
  readonly stored: DType;
  readonly width: number;
}

export function multiplyKernel(name: string, target: Target, { type, stored, width }: Panels, epilogue: EpiloguePlan) {
  const offsets = offsetsParameter(target);
  const signature = {
    a: { data: reads(type), rows: offsets, depthBytes: reads(target.index), hasRuns: 'index' },
    b: { data: reads(stored), batches: offsets, panelStride: 'index', stepBytes: 'index' },
    widened: stored === type ? [] : [{ data: writes(type), threadStride: 'index' } as const],
    size: { rows: 'index', columns: 'index', depth: 'index' },
    /** Slices of the depth, batches, bands of rows, blocks of columns, blocks of rows in a band. */
    grid: indices(5),
    passDepth: 'index',
    /** `rowStep` is 0 if there is one pass: then every strip uses the same lines. */
    scratch: { data: writes(type), threadStride: 'index', pitch: 'index', rowStep: 'index' },
    destination: epilogue.signature,
  } as const;

  const kernel = defineKernel('multiply', `${type} ${stored} ${width} ${epilogue.key}`, signature, (k, variables) => {
    const { a, b, widened, size, grid, passDepth, scratch, destination } = variables;
    const { tile } = target;
    const lanes = lanesFor(target, type);
    const half = halfHeight(target);
    const sumPartialTiles = partialTiles(target, type);
    /**
     * The `part`th of `parts` nearly equal ranges, which start at multiples of `unit`. The longer ones are spread out, so
     * that each thread's run of them is as long as the others', and it meets the same weights at every call.
     */
    const share = (total: Scalar, unit: Scalar | number, part: Scalar, parts: Scalar) => {
      const units = total.add(unit).sub(1).div(unit).cast('int64');
      const unitsBefore = (edge: Scalar) => units.mul(edge.cast('int64')).div(parts.cast('int64')).cast(target.index);
      return [part, part.add(1)].map((edge) => k.let(unitsBefore(edge).mul(unit).min(total)));
    };

    /** The panels of one pass, in the type of the sums. */
    const readable = (first: Pointer, panels: Scalar, depth: Scalar) => {
      if (stored === type) return { data: first, panelStride: b.panelStride, stepBytes: b.stepBytes };
      const data = k.let(widened[0].data.at(k.thread.mul(widened[0].threadStride)));
      const panelStride = k.let(depth.mul(width));
      k.for(0, panels, (panel) => {
        const from = k.let(first.at(panel.mul(b.panelStride)));
        const to = k.let(data.at(panel.mul(panelStride)));
        k.for(0, panelStride, (i) => to.store(i, from.load(i, { lanes }).cast(type), { lanes }), lanes);
      });
      return { data, panelStride, stepBytes: k.index(byteLength(type, width)) };
    };

    k.for(k.begin, k.end, (item) => {
      const [slice, batch, band, columnBlock, rowBlock] = k.unravel(item, grid);
      const [front, back] = share(size.depth, tile.depth, slice, grid[0]);
      const [left, right] = share(size.columns, width, columnBlock, grid[3]);
      const [top, bottom] = share(size.rows, tile.rows, band.mul(grid[4]).add(rowBlock), grid[2].mul(grid[4]));
      const count = k.let(right.sub(left));
      const panels = k.let(count.add(width).sub(1).div(width));
      const block = k.let(b.data.at(offsetAt(b.batches, batch).add(left.div(width).mul(b.panelStride))));
      const wholePanels = k.let(count.add(lanes - 1).div(width));
      const strips = bottom.sub(top).add(tile.rows - 1);
      const aheadStep = k.let(b.stepBytes.div(strips.div(tile.rows)));

      const start = k.local(front);
      const doPass = () => {
        const end = k.let(start.value.add(passDepth).min(back));
        const own = readable(k.let(movedBy(block, start.value.mul(b.stepBytes))), panels, end.sub(start.value));
        const pass = {
          first: k.let(a.depthBytes.at(start.value)),
          last: k.let(a.depthBytes.at(end)),
          lastOfRuns: k.let(a.depthBytes.at(start.value.add(end.sub(start.value).and(-tile.depth).mul(a.hasRuns)))),
          bStepBytes: own.stepBytes,
          sumsPitch: scratch.pitch,
          resumes: k.let(start.value.sub(front)),
        };
        // Weights come from far away. Each strip asks for its share of the next pass's, or the next block's.
        const nextBlock = block.at(panels.mul(b.panelStride));
        const ahead = k.local(end.less(back).select(movedBy(block, end.mul(b.stepBytes)).address, nextBlock.address));
        const aheadPerStrip = k.let(aheadStep.mul(end.sub(start.value)));

        const row = k.local(top);
        k.while(row.value.less(bottom), () => {
          const remaining = k.let(bottom.sub(row.value));
          // Rows that are left over find B in cache, where half a strip reads it once and not once for each.
          const goesByRows = (half ? size.rows : remaining).lessOrEqual(mostSingleRows(target));
          const height = k.let(goesByRows.select(k.index(1), remaining.min(tile.rows)));
          const line = row.value.sub(top).mul(scratch.rowStep);
          const sums = k.let(scratch.data.at(k.thread.mul(scratch.threadStride).add(line)));
          const firstRow = k.let(slice.mul(grid[1]).add(batch).mul(size.rows).add(row.value));
          const strip = {
            a: { data: a.data, rows: a.rows, firstRow: k.let(batch.mul(size.rows).add(row.value)), height },
            b: { data: own.data, panelStride: own.panelStride, width: k.index(width), columns: count },
            sums,
            ahead: { from: k.let(block.withAddress(ahead.value, type)), step: aheadStep },
            pass,
          };
          const prefetch = (column: Scalar, columns: Scalar) =>
            k.if(end.equal(back).and(size.depth.greaterOrEqual(LEAST_PREFETCHED_DEPTH)), () =>
              k.for(0, height, (within) =>
                epilogue.prefetchRow(k, destination, {
                  row: firstRow.add(within),
                  column: left.add(column),
                  count: columns,
                }),
              ),
            );
          const isLow = height.lessOrEqual(half ?? 1);
          const whole = k.let(isLow.select(k.index(0), wholePanels));
          k.if(whole.greater(0), () => {
            const sumTile = openStrip(k, strip, tile.rows);
            k.for(0, whole, (panel) => {
              const column = k.let(panel.mul(width));
              prefetch(column, k.let(count.sub(column).min(width)));
              sumTile(panel, width / lanes, tile.depth);
            });
          });
          k.if(whole.less(panels), () => {
            const column = k.let(whole.mul(width));
            k.if(height.greater(1), () => prefetch(column, k.let(count.sub(column))));
            sumPartialTiles(k, { strip, firstPanel: whole });
          });
          ahead.set(ahead.value.add(aheadPerStrip));

          k.if(end.equal(back), () => {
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
  // The name is only for profiles. Products that differ in nothing else share their code.
  return { ...kernel, name };
}
