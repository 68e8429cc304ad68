/** Sums of products over any axes of two views: what matrix products and convolutions have in common. */
import { byteLength } from '../../ir/dtype.js';
import type { Schedule, View } from '../schedule.js';
import { type Axis, axesOf, divideUp, merged, range, repeated, roundUp, volume } from './axes.js';
import { type Destination, planEpilogue } from './epilogue.js';
import { multiplyKernel, singleRowPanels } from './multiply.js';
import { offsetsOf, offsetTable } from './offsets.js';
import { lanesFor, type Matrices, packPanels } from './pack.js';

/** destination[outer, column] = the sum over depth of a[outer, depth] * b[outer, depth, column]. */
export interface Contraction {
  /** For profiles. */
  readonly name: string;
  readonly a: View;
  readonly b: View;
  /** How many axes the depth has. Those before them are the outer ones. */
  readonly depthRank: number;
  readonly destination: Destination;
  /** Cuts the depth into parts that threads can share. The destination then has one more axis, in front, for them. */
  readonly slices?: number;
  /** Contractions with the same B, one after another, may share this record. Then only the first packs B. */
  readonly shared?: { panels?: ReturnType<typeof arrangeB> };
}

/** The depth of a pass: a strip of A this long leaves most of the first-level cache to the panels that stream by. */
const MOST_PASS_DEPTH = 384;
/** A block of B, and a block of unfinished sums. They share a second-level cache of 512 kB with the next block. */
const MOST_B_BYTES = 128 * 1024;
const MOST_SUMS_BYTES = 96 * 1024;
/** The sums of one strip should stay in the first-level cache until the epilogue takes them. */
const MOST_BLOCK_COLUMNS = 384;
const ITEMS_PER_THREAD = 4;
/** Rows of B that lie at most this far apart are as good as packed. */
const NEAR_BYTES = 256;
/** Packing pays for B if more strips than this read it, and for a transposed A if more panels than this do. */
const FEW_STRIPS = 2;
const FEW_PANELS = 4;
const CACHE_LINE_BYTES = 64;

/** How many blocks to cut the columns and the rows into. */
function chooseBlocks(s: Schedule, tiles: { panels: number; strips: number }, least: typeof tiles, others: number) {
  let { panels: across, strips: down } = least;
  const wanted = s.threads === 1 ? 1 : s.threads * ITEMS_PER_THREAD;
  const isUneven = (count: number) => count < wanted || (count % s.threads !== 0 && count < wanted * ITEMS_PER_THREAD);
  while (isUneven(others * across * down) && (across < tiles.panels || down < tiles.strips)) {
    // Squarish blocks read the least. A panel is about twice as wide as a strip is high.
    const isWide = (2 * tiles.panels) / across > tiles.strips / down;
    if (down === tiles.strips || (isWide && across < tiles.panels)) across++;
    else down++;
  }
  return [across, down];
}

function arrangeB(s: Schedule, b: Matrices, width: number, strips: number) {
  const [depth = repeated(1), ...moreDepths] = merged(b.depths);
  const isReadable = moreDepths.length === 0 && (b.columns.stride === 1 || b.columns.size === 1);
  const isNear = byteLength(b.data.dtype, Math.abs(depth.stride)) <= NEAR_BYTES;
  const staysPut = isReadable && !s.isConstant(b.data) && (isNear || strips <= FEW_STRIPS);
  // Packing nothing still compiles the kernel, so that another batch size will not have to.
  const packed = packPanels(s, staysPut ? { ...b, batches: [repeated(0)] } : b, width);
  if (staysPut) return { data: b.data, batches: offsetsOf(s, b.batches), panelStride: width, step: depth.stride };
  const [batches, panels] = axesOf(packed);
  return { data: packed, batches: offsetsOf(s, [batches]), panelStride: panels.stride, step: width };
}

/** A is read in place, unless it is transposed: then a strip takes a little of many cache lines, for each panel. */
function arrangeA(s: Schedule, data: View, batches: Axis[], rows: Axis[], depths: Axis[], panels: number) {
  const inBytes = ({ size, stride }: Axis) => ({ size, stride: byteLength(data.dtype, 1) * stride });
  const [columns = repeated(1), ...moreRows] = merged(rows);
  const isTransposed = moreRows.length === 0 && columns.stride === 1;
  const isFar = byteLength(data.dtype, Math.abs(merged(depths).at(-1)?.stride ?? 0)) > NEAR_BYTES;
  if (!(isTransposed && isFar && panels > FEW_PANELS)) {
    const depthBytes = offsetTable(s, depths.map(inBytes));
    return { data, rows: offsetsOf(s, [...batches, ...rows]), rowsPerBatch: volume(rows), depthBytes };
  }
  const height = s.target.tile.rows;
  const packed = packPanels(s, { data, batches, depths, columns }, height);
  const [matrices, strips, depth] = axesOf(packed);
  return {
    data: packed,
    rows: offsetsOf(s, [matrices, strips, { size: height, stride: 1 }]),
    rowsPerBatch: strips.size * height,
    depthBytes: offsetTable(s, [inBytes(depth)]),
  };
}

export function contract(s: Schedule, contraction: Contraction): void {
  const { name, a, b, depthRank, destination, slices, shared = {} } = contraction;
  const type = a.dtype;
  const [aAxes, bAxes] = [axesOf(a), axesOf(b)];
  const outer = range(aAxes.length - depthRank);
  // Where B does not change, an axis only adds rows to one product.
  const isBatch = (axis: number) => bAxes[axis].stride !== 0 && bAxes[axis].size !== 1;
  const batchesIn = (axes: Axis[]) => outer.filter(isBatch).map((axis) => axes[axis]);
  const rowsIn = (axes: Axis[]) => outer.filter((axis) => !isBatch(axis)).map((axis) => axes[axis]);
  const [aDepths, columnAxis] = [aAxes.slice(outer.length), bAxes[aAxes.length]];
  const [batches, rows] = [volume(batchesIn(aAxes)), volume(rowsIn(aAxes))];
  const [columns, depth] = [columnAxis.size, volume(aDepths)];
  if (batches * rows * columns === 0) return;

  const { tile } = s.target;
  const lanes = lanesFor(s.target, type);
  const width = tile.vectors * lanes;
  const tiles = { panels: divideUp(columns, width), strips: divideUp(rows, tile.rows) };
  const parts = slices ?? 1;
  const sliceDepth = Math.max(1, divideUp(depth, parts));
  const passes = divideUp(sliceDepth, MOST_PASS_DEPTH);
  const passDepth = divideUp(sliceDepth, passes);
  const fitting = (bytes: number, elements: number) => Math.max(1, Math.floor(bytes / byteLength(type, elements)));
  const mostPanels = Math.min(fitting(MOST_B_BYTES, passDepth * width), divideUp(MOST_BLOCK_COLUMNS, width));
  const mostStrips = fitting(MOST_SUMS_BYTES, tile.rows * width * Math.min(mostPanels, tiles.panels));
  const least = {
    panels: divideUp(tiles.panels, mostPanels),
    strips: passes === 1 ? 1 : divideUp(tiles.strips, mostStrips),
  };
  const [across, down] = chooseBlocks(s, tiles, least, parts * batches);

  // One cache line more keeps the lines of a strip from falling into the same cache sets.
  const pitch =
    roundUp(divideUp(tiles.panels, across), singleRowPanels(s.target)) * width + fitting(CACHE_LINE_BYTES, 1);
  const threadStride = pitch * tile.rows * (passes === 1 ? 1 : divideUp(tiles.strips, down));
  const scratch = { data: s.allocate(type, [s.threads, threadStride]), threadStride, pitch };

  const epilogue = planEpilogue(s, destination, (axes) => {
    const [sliceAxes, rest] = slices ? [axes.slice(0, 1), axes.slice(1)] : [[], axes];
    return [...sliceAxes, ...batchesIn(rest), ...rowsIn(rest)];
  });
  const matrices = { data: b, batches: batchesIn(bAxes), depths: bAxes.slice(outer.length, -1), columns: columnAxis };
  shared.panels ??= arrangeB(s, matrices, width, tiles.strips);
  const { panels } = shared;
  s.launch(
    multiplyKernel(name, s.target, type, epilogue),
    {
      a: arrangeA(s, a, batchesIn(aAxes), rowsIn(aAxes), aDepths, tiles.panels),
      b: { ...panels, stepBytes: byteLength(type, 1) * panels.step },
      size: { rows, columns, depth },
      grid: [parts, batches, across, down],
      passDepth,
      scratch: { ...scratch, rowStep: passes === 1 ? 0 : pitch },
      destination: epilogue.args,
    },
    {
      count: parts * batches * across * down,
      cost: batches * tiles.panels * tile.vectors * (roundUp(rows, tile.rows) * depth + rows * epilogue.cost),
      flops: 2 * batches * rows * columns * depth,
    },
  );
}
