/**
 * The loops around every product with narrow weights. A work item is a block of the result, whose weights stay in the
 * second-level cache while strips of a few rows meet each of their panels in turn. They are so small that the depth is
 * never cut.
 */
import type { DType } from '../../ir/dtype.js';
import type { Scalar } from '../../ir/scalar.js';
import { range } from '../../ir/shape.js';
import { type Destination, planEpilogue } from '../contraction/epilogue.js';
import {
  type Arguments,
  defineKernel,
  indices,
  type KernelBuilder,
  type Pointer,
  type Signature,
  type Target,
  type Variables,
  writes,
} from '../language/index.js';
import type { OpenView, Schedule, View } from '../schedule.js';
import { divideUp, isEqual, productOf, workedOut } from '../sizes/arithmetic.js';
import type { Size } from '../sizes/tape.js';

/** Rows that one tile multiplies. */
export interface Strip {
  readonly matrix: Scalar;
  readonly first: Scalar;
  /** One, or the tile's height. Rows past the matrix's last one repeat that. */
  readonly rows: readonly Scalar[];
}

/** Multiplies a strip with a panel, counted over all matrices, and stores the sums of each row in its line. */
export type MultiplyPanel = (panel: Scalar, lines: readonly Pointer[]) => void;

export interface TiledProduct<S> {
  readonly name: string;
  readonly variant: string;
  readonly signature: S;
  readonly args: Arguments<S, OpenView>;
  /** As `packWords` gives them. */
  readonly words: View;
  readonly height: number;
  readonly sumType: DType;
  /** Its axes before the last count the matrices, and then the rows of each. */
  readonly destination: Destination<Size>;
  readonly rows: Size;
  readonly depth: number;
  /** Vector instructions for one row and one vector of words. */
  readonly stepCost: number;
  openStrip(k: KernelBuilder, variables: Variables<S>, strip: Strip): MultiplyPanel;
}

/** A block's weights share a second-level cache of 512 kB with the rows that stream by. */
const MOST_BLOCK_BYTES = 192 * 1024;
/** The sums of one strip should stay in the first-level cache until the epilogue takes them. */
const MOST_BLOCK_COLUMNS = 384;
/** One cache line more keeps the lines of a strip from falling into the same cache sets. */
const LINE_PITCH = MOST_BLOCK_COLUMNS + 16;
const ITEMS_PER_THREAD = 4;
/** Weights come from far away, and each is used at once. This many bytes ahead they are asked for. */
export const PREFETCH_BYTES = 2048;

export const hasManyRegisters = ({ tile }: Target): boolean => tile.rows * tile.vectors >= 16;

export const isWebAssembly = ({ index }: Target): boolean => index === 'int32';

/** Cuts the rows before the columns, since each block of columns reads all its rows anew. */
function blocksOf(threads: number, words: View, strips: number): { across: number; down: number } {
  const [matrices, panels, depth, width] = words.dims;
  const fitting = Math.max(1, Math.min(Math.floor(MOST_BLOCK_BYTES / (4 * depth * width)), MOST_BLOCK_COLUMNS / width));
  const least = divideUp(panels, Math.floor(fitting));
  if (threads === 1) return { across: least, down: 1 };
  const wanted = divideUp(threads * ITEMS_PER_THREAD, matrices);
  const down = Math.max(1, Math.min(Math.floor(strips / 2), divideUp(wanted, least)));
  let across = Math.min(panels, Math.max(least, divideUp(down === 1 ? threads : wanted, down)));
  while ((matrices * across * down) % threads !== 0 && across < panels) across++;
  return { across, down };
}

export function multiplyInTiles<const S extends Record<string, Signature>>(
  s: Schedule,
  product: TiledProduct<S>,
): void {
  const { words, height, sumType, destination, rows, openStrip } = product;
  const { threads, target } = s;
  const [matrices, panels, depthInWords, width] = words.dims;
  const columns = destination.outputs[0].dims.at(-1) as Size;
  if (isEqual(productOf([rows, columns]), 0)) return;
  const epilogue = planEpilogue(s, destination);
  const signature = {
    // Its type is the caller's business.
    own: product.signature as Record<never, Signature>,
    size: { rows: 'index', columns: 'index', panels: 'index' },
    /** Matrices, blocks of columns, blocks of rows. */
    grid: indices(3),
    scratch: writes(sumType),
    destination: epilogue.signature,
  } as const;

  const variant = `${product.variant} ${height} ${width} ${epilogue.key}`;
  const kernel = defineKernel(product.name, variant, signature, (k, { own, size, grid, scratch, destination }) => {
    const sums = k.let(scratch.at(k.thread.mul(height * LINE_PITCH)));
    const strips = k.let(size.rows.add(height - 1).div(height));
    k.for(k.begin, k.end, (item) => {
      const [matrix, columnBlock, rowBlock] = k.unravel(item, grid);
      const edges = (total: Scalar, part: Scalar, parts: Scalar) =>
        [part, part.add(1)].map((edge) => k.let(edge.mul(total).div(parts)));
      const [firstPanel, endPanel] = edges(size.panels, columnBlock, grid[1]);
      const [firstStrip, endStrip] = edges(strips, rowBlock, grid[2]);
      const bottom = k.let(endStrip.mul(height).min(size.rows));
      const left = k.let(firstPanel.mul(width));
      const count = k.let(endPanel.mul(width).min(size.columns).sub(left));

      const row = k.local(firstStrip.mul(height));
      k.while(row.value.less(bottom), () => {
        const first = k.let(row.value);
        const remaining = k.let(bottom.sub(first));
        // A few rows that are left over go faster one by one.
        const taken = k.let(remaining.greater(Math.max(1, Math.floor(height / 3))).select(remaining.min(height), 1));
        const multiply = (tileRows: number) => () => {
          const strip = { matrix, first, rows: range(0, tileRows).map((i) => first.add(taken.sub(1).min(i))) };
          const multiplyPanel = openStrip(k, own as Variables<S>, strip);
          k.for(firstPanel, endPanel, (panel) => {
            const corner = k.let(sums.at(panel.sub(firstPanel).mul(width)));
            const lines = range(0, tileRows).map((i) => corner.at(i * LINE_PITCH));
            multiplyPanel(k.let(matrix.mul(size.panels).add(panel)), lines);
          });
        };
        k.if(taken.equal(1), multiply(1), multiply(height));
        k.for(0, taken, (within) => {
          const line = k.let(sums.at(within.mul(LINE_PITCH)));
          const done = k.let(matrix.mul(size.rows).add(first).add(within));
          epilogue.finishRow(k, destination, { row: done, column: left, count, sums: line });
        });
        row.set(first.add(taken));
      });
    });
  });

  const rowCost = matrices * panels * (width / target.lanes) * (depthInWords * product.stepCost + epilogue.cost);
  const { across, down, count, cost } = workedOut({ rows }, (given) => {
    const blocks = blocksOf(threads, words, divideUp(given.rows, height));
    // Loading and decoding the weights costs about as much as three more rows.
    return { ...blocks, count: matrices * blocks.across * blocks.down, cost: (given.rows + 3) * rowCost };
  });
  const args = {
    own: product.args as object,
    size: { rows, columns, panels },
    grid: [matrices, across, down],
    scratch: s.allocate(sumType, [threads, height * LINE_PITCH]),
    destination: epilogue.args,
  };
  s.launch(kernel, args, {
    count,
    cost,
    flops: productOf([2, matrices, rows, columns, product.depth]),
  });
}
