/**
 * Float32 products with narrow weights. A few rows meet the weights as they are decoded, in registers. For many rows,
 * and for the transposed product of a gradient, a part of the matrix at a time is decoded for the float32 kernel.
 */
import { Scalar } from '../../ir/scalar.js';
import { range } from '../../ir/shape.js';
import { axesOf, repeated, withAxes } from '../axes.js';
import { contract } from '../contraction/contract.js';
import type { Destination } from '../contraction/epilogue.js';
import { defineKernel, fma, reads, type Target, writes } from '../language/index.js';
import { matMul } from '../matmul.js';
import type { OpenView, Schedule, View } from '../schedule.js';
import { divideUp } from '../sizes/arithmetic.js';
import type { Size } from '../sizes/tape.js';
import { narrowed, permuted } from '../views.js';
import {
  BLOCKS_SIGNATURE,
  type BlockFormat,
  eachBlock,
  eachDecoded,
  PANEL_VECTORS,
  type PackedBlocks,
} from './blocks.js';
import { codesInWord } from './coding.js';
import { hasManyRegisters, multiplyInTiles } from './tiles.js';

/** A decoded part should stay in the last-level cache until the product has read it. */
const MOST_DECODED_BYTES = 4 * 2 ** 20;
const COST_PER_DECODED = 6;

/** Each row takes an address register. */
const heightOf = (target: Target): number => (hasManyRegisters(target) ? 6 : 3);

/** `x` is dense: [rows, whole blocks]. */
export function productOfFewRows(
  s: Schedule,
  x: OpenView,
  weights: PackedBlocks,
  destination: Destination<Size>,
): void {
  const { format, args } = weights;
  const [rows, pitch] = x.dims;
  const signature = { x: reads('float32'), pitch: 'index', weights: BLOCKS_SIGNATURE } as const;
  multiplyInTiles<typeof signature>(s, {
    name: 'decodedProduct',
    variant: JSON.stringify(format),
    signature,
    args: { x, pitch, weights: args },
    words: args.words,
    height: heightOf(s.target),
    sumType: 'float32',
    destination,
    rows,
    depth: weights.depth,
    stepCost: 2 * codesInWord(format.coding),
    openStrip(k, { x, pitch, weights }, strip) {
      const span = { lanes: k.target.lanes };
      const starts = strip.rows.map((row) => k.let(x.at(row.mul(pitch))));
      return (panel, lines) => {
        const rows = starts.map((start) => k.cursor(start));
        const sums = rows.map(() => range(0, PANEL_VECTORS).map(() => k.local(k.zero('float32'), span.lanes)));
        const multiply = (decoded: Scalar[], step: number) => {
          for (const [position, row] of rows.entries()) {
            const input = row.value.loadSplat(step, span);
            for (const [vector, sum] of sums[position].entries()) sum.set(fma(input, decoded[vector], sum.value));
          }
        };
        const advance = (steps: number) => {
          for (const row of rows) row.set(row.value.at(steps));
        };
        eachBlock(k, format, weights, { panel, prefetches: true }, (block) =>
          eachDecoded(k, format, block, multiply, advance),
        );
        for (const [position, line] of lines.entries())
          for (const [vector, sum] of sums[position].entries()) line.store(vector * span.lanes, sum.value, span);
      };
    },
  });
}

const decodeKernel = (format: BlockFormat) =>
  defineKernel(
    'decodeWeights',
    JSON.stringify(format),
    // It claims to read the product's other operand, or its result would be lifted out of the run, and kept.
    { weights: BLOCKS_SIGNATURE, firstPanel: 'index', y: writes('float32'), pitch: 'index', partner: reads('float32') },
    (k, { weights, firstPanel, y, pitch }) =>
      k.for(k.begin, k.end, (item) => {
        const { lanes } = k.target;
        const line = k.cursor(y.at(item.mul(PANEL_VECTORS * lanes)));
        const store = (decoded: Scalar[]) => {
          for (const [vector, value] of decoded.entries()) line.value.store(vector * lanes, value, { lanes });
          line.set(line.value.at(pitch));
        };
        eachBlock(k, format, weights, { panel: k.let(firstPanel.add(item)), prefetches: true }, (block) =>
          eachDecoded(k, format, block, store, () => {}),
        );
      }),
  );

/** Yields [depth, some columns] in float32, with the number of the first column. */
function* decodedParts(s: Schedule, weights: PackedBlocks, partner: OpenView): Generator<[View, number]> {
  const { format, args, depth, columns } = weights;
  const [, panels, words, width] = args.words.dims;
  const lines = words * codesInWord(format.coding);
  const parts = Math.min(panels, divideUp(4 * lines * panels * width, MOST_DECODED_BYTES));
  const each = divideUp(panels, parts);
  for (let firstPanel = 0; firstPanel < panels; firstPanel += each) {
    const count = Math.min(each, panels - firstPanel);
    // One cache line more keeps the lines of a panel from falling into the same cache sets.
    const pitch = count * width + 16;
    const y = s.allocate('float32', [lines, pitch]);
    const cost = count * lines * PANEL_VECTORS * COST_PER_DECODED;
    s.launch(decodeKernel(format), { weights: args, firstPanel, y, pitch, partner }, { count, cost });
    const first = firstPanel * width;
    yield [{ ...y, dims: [depth, Math.min(count * width, columns - first)] }, first];
  }
}

/** `x` is [..., depth], with any strides. */
export function productOfManyRows(s: Schedule, x: OpenView, weights: PackedBlocks, whole: Destination<Size>): void {
  const last = x.dims.length - 1;
  for (const [part, first] of decodedParts(s, weights, x)) {
    const columnsOf = (view: OpenView) => narrowed(view, last, first, part.dims[1]);
    const b = withAxes<Size>(part, [...x.dims.slice(0, last).map(repeated<Size>), ...axesOf(part)]);
    const destination = { ...whole, operands: whole.operands.map(columnsOf), outputs: whole.outputs.map(columnsOf) };
    contract(s, { name: 'matMul', a: x, b, depthRank: 1, destination });
  }
}

/** [..., rows, columns] times the weights' transpose. */
export function transposedProduct(s: Schedule, x: OpenView, weights: PackedBlocks): OpenView {
  const results = [Scalar.input(0, 'float32').add(Scalar.input(1, 'float32'))];
  let sum: OpenView | undefined;
  for (const [part, first] of decodedParts(s, weights, x)) {
    const columns = narrowed(x, x.dims.length - 1, first, part.dims[1]);
    [sum] = matMul<Size>(s, columns, permuted(part, [1, 0]), sum && { operands: [sum], results });
  }
  return sum as OpenView;
}
