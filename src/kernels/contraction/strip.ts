/** A strip of A against the panels of a block of B, tile by tile. */
import type { DType } from '../../ir/dtype.js';
import type { Scalar } from '../../ir/scalar.js';
import { range } from '../../ir/shape.js';
import { defineSubroutine, type KernelBuilder, reads, type Target, type Variables, writes } from '../language/index.js';
import { offsetAt, offsetsParameter } from './offsets.js';
import { lanesFor } from './pack.js';
import { accumulate, forCount } from './tile.js';

/** A product of up to this many rows does them one by one, against several panels at once. This is matrix times vector. */
export const mostSingleRows = ({ tile }: Target): number => Math.max(1, Math.floor(tile.rows / 3));
const singleRowPanels = ({ tile }: Target): number => Math.floor((2 * tile.rows) / 3);
/** Up to half a strip that is left over has code of its own, unless so few rows go one by one. */
export function halfHeight(target: Target): number | undefined {
  const half = Math.floor(target.tile.rows / 2);
  return half > mostSingleRows(target) ? half : undefined;
}

const stripSignature = (target: Target, type: DType) =>
  ({
    a: { data: reads(type), rows: offsetsParameter(target), firstRow: 'index', height: 'index' },
    b: { data: reads(type), panelStride: 'index', width: 'index', columns: 'index' },
    sums: writes(type),
    /** What to ask for meanwhile, beside the first panel. */
    ahead: { from: reads(type), step: 'index' },
    pass: {
      first: reads(target.index),
      last: reads(target.index),
      lastOfRuns: reads(target.index),
      bStepBytes: 'index',
      sumsPitch: 'index',
      resumes: 'index',
    },
  }) as const;

export type Strip = Variables<ReturnType<typeof stripSignature>>;

/** Gives the function that sums the tile of one panel. A strip that is too low repeats its last row. */
export function openStrip(k: KernelBuilder, { a, b, sums, ahead, pass }: Strip, tileRows: number) {
  const rows = range(0, tileRows).map((within) =>
    k.let(a.data.at(offsetAt(a.rows, a.firstRow.add(a.height.sub(1).min(within))))),
  );
  return (panel: Scalar, vectors: number, unroll = 1): void => {
    const start = panel.mul(b.panelStride);
    const tile = {
      rows,
      panels: [b.data.at(start)],
      sums: [sums.at(panel.mul(b.width))],
      ahead: { from: ahead.from.at(start), step: ahead.step },
    };
    accumulate(k, { ...tile, vectors, unroll }, pass);
  };
}

/**
 * The tiles, from a panel on, that are narrower or lower than a whole one. They take much code and little
 * time, so all products share them.
 */
export function partialTiles(target: Target, type: DType) {
  const { tile } = target;
  const lanes = lanesFor(target, type);
  const signature = { strip: stripSignature(target, type), firstPanel: 'index' } as const;
  return defineSubroutine('partialTiles', type, signature, (k, { strip, firstPanel }) => {
    const { a, b, sums, pass } = strip;
    const panels = k.let(b.columns.add(b.width).sub(1).div(b.width));
    const tilesOf = (tileRows: number, mostVectors: number) => () => {
      const sumTile = openStrip(k, strip, tileRows);
      k.for(firstPanel, panels, (panel) => {
        const columns = b.columns.sub(panel.mul(b.width)).min(b.width);
        forCount(k, k.let(columns.add(lanes - 1).div(lanes)), mostVectors, (vectors) => sumTile(panel, vectors));
      });
    };
    const singleRow = () => {
      const rows = [k.let(a.data.at(offsetAt(a.rows, a.firstRow)))];
      const group = (first: Scalar, size: number, vectors: number) => {
        const some = range(0, size).map((next) => first.add(next));
        const starts = some.map((panel) => b.data.at(panel.mul(b.panelStride)));
        accumulate(k, { rows, panels: starts, vectors, sums: some.map((panel) => sums.at(panel.mul(b.width))) }, pass);
      };
      const together = singleRowPanels(target);
      const grouped = k.let(panels.div(together).mul(together));
      forCount(k, b.width.div(lanes), tile.vectors, (vectors) => {
        if (together > 1) k.for(0, grouped, (first) => group(first, together, vectors), together);
        k.for(together > 1 ? grouped : 0, panels, (panel) => group(panel, 1, vectors));
      });
    };
    const half = halfHeight(target);
    const narrow = tilesOf(tile.rows, tile.vectors - 1);
    k.if(
      a.height.equal(1),
      singleRow,
      half ? () => k.if(a.height.lessOrEqual(half), tilesOf(half, tile.vectors), narrow) : narrow,
    );
  });
}
