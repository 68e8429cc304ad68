/** Sums of products over any axes of two views: what matrix products and convolutions have in common. */

import { byteLength, type DType, isHalf } from '../../ir/dtype.js';
import { range } from '../../ir/shape.js';
import { axesOf, merged, type OpenAxis, repeated, volume } from '../axes.js';
import type { OpenView, Schedule } from '../schedule.js';
import {
  bytesIn,
  divideUp,
  isEqual,
  isLess,
  magnitudeOf,
  plus,
  productOf,
  roundUp,
  workedOut,
} from '../sizes/arithmetic.js';
import type { Size } from '../sizes/tape.js';
import { type Destination, planEpilogue } from './epilogue.js';
import { multiplyKernel } from './multiply.js';
import { offsetsOf, offsetTable } from './offsets.js';
import { CACHE_LINE_FLOATS, lanesFor, type Matrices, packPanels } from './pack.js';
import { mostSingleRows } from './strip.js';

/** destination[outer, column] = the sum over depth of a[outer, depth] * b[outer, depth, column]. */
export interface Contraction {
  /** For profiles. */
  readonly name: string;
  readonly a: OpenView;
  /** With float32 in `a`, it may hold 16-bit floats. */
  readonly b: OpenView;
  /** How many axes the depth has. Those before them are the outer ones. */
  readonly depthRank: number;
  readonly destination: Destination<Size>;
  /** Cuts the depth into parts that threads can share. The destination then has one more axis, in front, for them. */
  readonly slices?: Size;
  /** Contractions with the same B, one after another, may share this record. Then only the first packs B. */
  readonly shared?: { panels?: ReturnType<typeof arrangeB> };
}

/** The depth of a pass: a strip of A this long leaves most of the first-level cache to the panels that stream by. */
const MOST_PASS_DEPTH = 384;
/** A block of B, and a block of unfinished sums. They share the second-level cache with the next block. */
const B_SHARE = 1 / 4;
const SUMS_SHARE = 3 / 16;
/** Each thread can keep the whole of a B that takes up to this much. */
const CACHED_SHARE = 1 / 2;
/** The sums of one strip should stay in the first-level cache until the epilogue takes them. */
const MOST_BLOCK_COLUMNS = 384;
const MOST_VECTOR_COLUMNS = 2048;
const ITEMS_PER_THREAD = 4;
/** Rows of B that lie at most this far apart are as good as packed. */
const NEAR_BYTES = 256;
/** Packing pays for B if more strips than this read it, and for a transposed A if more panels than this do. */
const FEW_STRIPS = 2;
const FEW_PANELS = 2;

type Machine = Pick<Schedule, 'target' | 'threads'>;

/** The next count of blocks that makes the largest one smaller. Four panels in three blocks are no better than in two. */
const finer = (blocks: number, tiles: number): number => divideUp(tiles, divideUp(tiles, blocks) - 1);

/** How many blocks to cut the columns and the rows into. */
function chooseBlocks(s: Machine, tiles: Record<'panels' | 'strips', number>, least: typeof tiles, others: number) {
  let { panels: across, strips: down } = least;
  // A single strip waits for memory, which serves several panels at once faster than one.
  const wanted = s.threads === 1 || tiles.strips === 1 ? s.threads : s.threads * ITEMS_PER_THREAD;
  const isUneven = (count: number) => count < wanted || (count % s.threads !== 0 && count < wanted * ITEMS_PER_THREAD);
  while (isUneven(others * across * down) && (across < tiles.panels || down < tiles.strips)) {
    // Squarish blocks read the least. A panel is about twice as wide as a strip is high.
    const isWide = (2 * tiles.panels) / across > tiles.strips / down;
    if (down === tiles.strips || (isWide && across < tiles.panels)) across = finer(across, tiles.panels);
    else down = finer(down, tiles.strips);
  }
  return [across, down];
}

/** Columns are dealt evenly, so that 96 of them make two panels of 48, and not one of 64 and a slower one of 32. */
function panelWidth({ target }: Machine, type: DType, columns: Size): number {
  const lanes = lanesFor(target, type);
  const widest = target.tile.vectors * lanes;
  return typeof columns === 'number' ? roundUp(divideUp(columns, divideUp(columns, widest)), lanes) : widest;
}

const isNear = (type: DType, stride: Size): boolean => !isLess(NEAR_BYTES, bytesIn(type, magnitudeOf(stride)));

function arrangeB(s: Schedule, b: Matrices<Size>, width: number, strips: Size) {
  const [depth = repeated(1), ...moreDepths] = merged(b.depths);
  const isInRows = moreDepths.length === 0 && (isEqual(b.columns.stride, 1) || isEqual(b.columns.size, 1));
  const isReadable = isInRows && !isHalf(b.data.dtype);
  const staysPut =
    !s.isConstant(b.data) && isReadable && (isNear(b.data.dtype, depth.stride) || !isLess(FEW_STRIPS, strips));
  // Packing nothing still compiles the kernel, so that another batch size will not have to.
  const packed = packPanels(s, staysPut ? { ...b, batches: [repeated(0)] } : b, width);
  if (staysPut) return { data: b.data, batches: offsetsOf(s, b.batches), panelStride: width, step: depth.stride };
  const [batches, panels] = axesOf(packed);
  return { data: packed, batches: offsetsOf(s, [batches]), panelStride: panels.stride, step: width };
}

/** Whether each tile's worth of steps reads neighbours. A length that is open has a say only if it is the whole depth. */
function hasRuns({ target }: Machine, depths: readonly OpenAxis[]): boolean {
  const [inner = repeated(1), ...outer] = merged(depths).reverse();
  const isEven = outer.length === 0 || (typeof inner.size === 'number' && inner.size % target.tile.depth === 0);
  return isEven && isEqual(inner.stride, 1);
}

/** A is read in place, unless it is transposed: then a strip takes a little of many cache lines, for each panel. */
function arrangeA(
  s: Schedule,
  data: OpenView,
  batches: OpenAxis[],
  rows: OpenAxis[],
  depths: OpenAxis[],
  panels: Size,
) {
  const inRows = (data: OpenView, outer: OpenAxis[], depths: OpenAxis[]) => ({
    data,
    rows: offsetsOf(s, outer),
    depthBytes: offsetTable(
      s,
      depths.map(({ size, stride }) => ({ size, stride: bytesIn(data.dtype, stride) })),
    ),
    hasRuns: Number(hasRuns(s, depths)),
  });
  const [row = repeated(1), ...moreRows] = merged(rows);
  const [depth = repeated(1), ...moreDepths] = merged(depths);
  const isTransposed = moreRows.length + moreDepths.length === 0 && isEqual(row.stride, 1);
  if (!isTransposed || isNear(data.dtype, depth.stride) || !isLess(FEW_PANELS, panels))
    return inRows(data, [...batches, ...rows], depths);
  // One panel that is as wide as A is deep holds A row by row. An odd count of lines spreads the rows over the cache.
  const width = plus(roundUp(depth.size, 2 * CACHE_LINE_FLOATS), CACHE_LINE_FLOATS);
  const packed = packPanels(s, { data, batches, depths: [row], columns: depth }, width);
  const [matrices, , lines] = axesOf(packed);
  return inRows(packed, [matrices, lines], [{ size: depth.size, stride: 1 }]);
}

type Extents = Record<'parts' | 'batches' | 'rows' | 'depth' | 'width' | 'panels' | 'strips', number>;

/** Cuts a product into blocks that stay in cache and that threads can share. */
function blockingOf(
  machine: Machine,
  type: DType,
  { parts, batches, rows, depth, width, ...tiles }: Extents,
  epilogueCost: number,
) {
  const { target } = machine;
  const { tile } = target;
  const lanes = lanesFor(target, type);
  const sliceDepth = roundUp(Math.max(1, divideUp(depth, parts)), tile.depth);
  const passes = divideUp(sliceDepth, MOST_PASS_DEPTH);
  const passDepth = roundUp(divideUp(sliceDepth, passes), tile.depth);
  const fitting = (bytes: number, elements: number) => Math.max(1, Math.floor(bytes / byteLength(type, elements)));
  const isVector = rows <= mostSingleRows(target);
  // A single strip reads B once, so none of it has to stay.
  const cachedPanels = tiles.strips === 1 ? Infinity : fitting(B_SHARE * target.cacheBytes, passDepth * width);
  const mostPanels = Math.min(cachedPanels, divideUp(isVector ? MOST_VECTOR_COLUMNS : MOST_BLOCK_COLUMNS, width));
  const mostStrips = fitting(SUMS_SHARE * target.cacheBytes, tile.rows * width * Math.min(mostPanels, tiles.panels));
  const least = {
    panels: divideUp(tiles.panels, mostPanels),
    strips: passes === 1 ? 1 : divideUp(tiles.strips, mostStrips),
  };
  // A thread with a band of rows finds in its own cache what it wrote in the kernel before. But it reads all of B.
  const { threads } = machine;
  const staysCached = byteLength(type, depth * width * tiles.panels) <= CACHED_SHARE * target.cacheBytes;
  const keepsRows = (staysCached || rows >= width * tiles.panels) && tiles.strips >= 2 * threads;
  const bands = parts * batches === 1 && keepsRows ? threads : 1;
  const inBand = { panels: tiles.panels, strips: Math.floor(tiles.strips / bands) };
  const leastInBand = { ...least, strips: Math.min(inBand.strips, divideUp(least.strips, bands)) };
  const [across, down] = chooseBlocks(machine, inBand, leastInBand, parts * batches * bands);
  // One cache line more keeps the lines of a strip from falling into the same cache sets.
  const pitch = divideUp(tiles.panels, across) * width + CACHE_LINE_FLOATS;
  // A single row takes a load for each multiplication.
  const steps = isVector ? 2 * rows : tiles.strips * tile.rows;
  return {
    bands,
    across,
    down,
    passDepth,
    pitch,
    threadStride: pitch * tile.rows * (passes === 1 ? 1 : divideUp(tiles.strips, bands * down)),
    rowStep: passes === 1 ? 0 : pitch,
    count: parts * batches * bands * across * down,
    cost: batches * tiles.panels * (width / lanes) * (steps * depth + rows * epilogueCost),
  };
}

export function contract(s: Schedule, contraction: Contraction): void {
  const { name, a, b, depthRank, destination, slices, shared = {} } = contraction;
  const { target, threads } = s;
  const type = a.dtype;
  const aAxes = axesOf(a);
  const bAxes = axesOf(b);
  const outer = range(0, aAxes.length - depthRank);
  // Where B does not change, an axis only adds rows to one product.
  const isBatch = (axis: number) => !isEqual(bAxes[axis].stride, 0) && !isEqual(bAxes[axis].size, 1);
  const batchesIn = (axes: OpenAxis[]) => outer.filter(isBatch).map((axis) => axes[axis]);
  const rowsIn = (axes: OpenAxis[]) => outer.filter((axis) => !isBatch(axis)).map((axis) => axes[axis]);
  const aDepths = aAxes.slice(outer.length);
  const columnAxis = bAxes[aAxes.length];
  const batches = volume(batchesIn(aAxes));
  const rows = volume(rowsIn(aAxes));
  const columns = columnAxis.size;
  const depth = volume(aDepths);
  if (isEqual(productOf([batches, rows, columns]), 0)) return;

  const epilogue = planEpilogue(s, destination, (axes) => {
    const [sliceAxes, rest] = slices ? [axes.slice(0, 1), axes.slice(1)] : [[], axes];
    return [...sliceAxes, ...batchesIn(rest), ...rowsIn(rest)];
  });
  const width = panelWidth(s, type, columns);
  const parts = slices ?? 1;
  const panels = divideUp(columns, width);
  const strips = divideUp(rows, target.tile.rows);
  const epilogueCost = epilogue.cost;
  const { bands, across, down, passDepth, pitch, threadStride, rowStep, count, cost } = workedOut(
    { parts, batches, rows, depth, width, panels, strips },
    (extents) => blockingOf({ target, threads }, type, extents, epilogueCost),
  );
  const matrices = { data: b, batches: batchesIn(bAxes), depths: bAxes.slice(outer.length, -1), columns: columnAxis };
  const blockSize = productOf([divideUp(panels, across), passDepth, width]);
  shared.panels ??= arrangeB(s, matrices, width, strips);
  s.launch(
    multiplyKernel(name, target, { type, stored: b.dtype, width }, epilogue),
    {
      a: arrangeA(s, a, batchesIn(aAxes), rowsIn(aAxes), aDepths, panels),
      b: { ...shared.panels, stepBytes: bytesIn(b.dtype, shared.panels.step) },
      widened: b.dtype === type ? [] : [{ data: s.allocate(type, [threads, blockSize]), threadStride: blockSize }],
      size: { rows, columns, depth },
      grid: [parts, batches, bands, across, down],
      passDepth,
      scratch: { data: s.allocate(type, [threads, threadStride]), threadStride, pitch, rowStep },
      destination: epilogue.args,
    },
    { count, cost, flops: productOf([2, batches, rows, columns, depth]) },
  );
}
