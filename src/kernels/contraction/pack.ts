/** Copies matrices into narrow panels, which a product then reads from end to end. */

import { type DType, isHalf } from '../../ir/dtype.js';
import type { Scalar } from '../../ir/scalar.js';
import { range } from '../../ir/shape.js';
import { type Axis, merged, volume, withAxes } from '../axes.js';
import { defineKernel, hasVectors, indices, reads, type Target, writes } from '../language/index.js';
import type { Schedule, Unpack, View } from '../schedule.js';
import { divideUp, isEqual, productOf, roundUp } from '../sizes/arithmetic.js';
import type { Size } from '../sizes/tape.js';
import { asBits } from '../views.js';
import { offsetAt, offsetsOf, offsetsParameter } from './offsets.js';

export const CACHE_LINE_FLOATS = 16;

export const lanesFor = (target: Target, type: DType): number => (hasVectors(type) ? target.lanes : 1);

/** A work item, for a source whose columns are neighbours and for any other. Each reads long runs of the source. */
const ACROSS = { depth: 16, panels: 32 };
const ALONG = { depth: 512, panels: 1 };
const COST_PER_VECTOR = 8;

function packKernel(target: Target, type: DType) {
  const offsets = offsetsParameter(target);
  const signature = {
    source: { data: reads(type), batches: offsets, depths: offsets, columnStride: 'index' },
    packed: writes(type),
    size: { depth: 'index', columns: 'index', panels: 'index', width: 'index', pitch: 'index' },
    block: { depth: 'index', panels: 'index' },
    grid: indices(3),
  } as const;
  return defineKernel('packPanels', type, signature, (k, { source, packed, size, block, grid }) => {
    const lanes = lanesFor(target, type);
    const { columnStride, depths } = source;
    k.for(k.begin, k.end, (item) => {
      const [batch, depthBlock, panelBlock] = k.unravel(item, grid);
      const matrix = k.let(source.data.at(offsetAt(source.batches, batch)));
      const top = k.let(depthBlock.mul(block.depth));
      const firstPanel = k.let(panelBlock.mul(block.panels));
      const bottom = k.let(top.add(block.depth).min(size.depth));
      k.for(firstPanel, firstPanel.add(block.panels).min(size.panels), (panel) =>
        k.forSpans(0, size.pitch, lanes, (within) => {
          // Lanes past the last column repeat it or are zero, so that no junk slows the arithmetic.
          const column = panel.mul(size.width).add(within).min(size.columns.sub(1));
          const span = { lanes, count: k.let(size.columns.sub(column)) };
          const from = k.let(matrix.at(column.mul(columnStride)));
          const to = k.let(packed.at(batch.mul(size.panels).add(panel).mul(size.depth).mul(size.pitch).add(within)));
          const put = (depth: Scalar, value: Scalar) => to.store(depth.mul(size.pitch), value, { lanes });
          const copy = () =>
            k.for(top, bottom, (depth) => put(depth, k.masked(from.load(offsetAt(depths, depth), span), span, 0)));
          const transposeOrGather = () => {
            const next = k.local(top);
            k.while(depths.stride.equal(1).and(next.value.add(lanes).lessOrEqual(bottom)), () => {
              const starts = range(0, lanes).map((lane) => span.count.sub(1).min(lane).mul(columnStride));
              const square = k.transpose(starts.map((start) => from.load(start.add(next.value), span)));
              for (const [line, value] of square.entries()) put(next.value.add(line), value);
              next.set(next.value.add(lanes));
            });
            k.for(next.value, bottom, (depth) =>
              put(depth, from.loadStrided(offsetAt(depths, depth), columnStride, span)),
            );
          };
          k.if(columnStride.equal(1), copy, transposeOrGather);
        }),
      );
    });
  });
}

const asMovable = <U extends Size>(view: View<U>): View<U> => (isHalf(view.dtype) ? asBits(view) : view);

export interface Matrices<U extends Size = number> {
  readonly data: View<U>;
  readonly batches: readonly Axis<U>[];
  readonly depths: readonly Axis<U>[];
  readonly columns: Axis<U>;
}

/** Whether these are plain numbers, whose axes visit the first so many elements of their buffer, each once. */
function isContiguous(matrices: Matrices<Size>): matrices is Matrices {
  const axes = [...matrices.batches, ...matrices.depths, matrices.columns];
  if (!axes.every((axis): axis is Axis => typeof axis.size === 'number' && typeof axis.stride === 'number'))
    return false;
  const [line, ...others] = merged(axes.toSorted((a, b) => b.stride - a.stride));
  return matrices.data.offset === 0 && others.length === 0 && line?.stride === 1;
}

const offsetsIn = (axes: readonly Axis[]): number[] =>
  axes.reduce(
    (starts, { size, stride }) => starts.flatMap((start) => range(0, size).map((i) => start + i * stride)),
    [0],
  );

function unpacker({ batches, depths, columns }: Matrices, width: number, pitch: number): Unpack {
  return (packed, source) => {
    const lines = offsetsIn(depths);
    let at = 0;
    for (const matrix of offsetsIn(batches)) {
      for (let first = 0; first < columns.size; first += width) {
        const count = Math.min(width, columns.size - first);
        for (const line of lines) {
          for (let i = 0; i < count; i++) source[matrix + line + (first + i) * columns.stride] = packed[at + i];
          at += pitch;
        }
      }
    }
  };
}

/** Gives a dense [batch, panel, depth, pitch] view with `width` columns in a panel. The pitch is whole vectors. */
export function packPanels<U extends Size = number>(s: Schedule, matrices: Matrices<U>, width: Size<U>): View<U> {
  const { data, batches, depths, columns } = matrices;
  const lanes = lanesFor(s.target, data.dtype);
  const depth = volume(depths);
  const panels = divideUp(columns.size, width);
  const pitch = roundUp(width, lanes);
  const packed = s.allocate(data.dtype, [volume(batches), panels, depth, pitch]);
  const isAcross = isEqual(columns.stride, 1);
  const block = isAcross ? ACROSS : ALONG;
  const grid = [volume(batches), divideUp(depth, block.depth), divideUp(panels, block.panels)];
  const source = {
    data: asMovable(data),
    batches: offsetsOf(s, batches),
    depths: offsetsOf(s, depths),
    columnStride: columns.stride,
  };
  const gathers = !isAcross && !isEqual(merged(depths).at(-1)?.stride ?? 0, 1);
  const vectorCost = COST_PER_VECTOR + (gathers ? 2 * lanes : 0);
  s.launch(
    packKernel(s.target, source.data.dtype),
    { source, packed: asMovable(packed), size: { depth, columns: columns.size, panels, width, pitch }, block, grid },
    { count: productOf(grid), cost: productOf([grid[0], panels, depth, pitch, vectorCost / lanes]) },
  );
  if (isContiguous(matrices) && typeof width === 'number')
    s.notePacking(
      withAxes(data, [...batches, ...depths, columns]),
      packed,
      unpacker(matrices, width, roundUp(width, lanes)),
    );
  return packed;
}
