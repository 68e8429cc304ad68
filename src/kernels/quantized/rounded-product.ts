/**
 * A product with weights in blocks, whose activations are rounded to int8, block by block. The sums within a block are
 * then integers, and only one float product for each block remains.
 */
import type { Scalar } from '../../ir/scalar.js';
import { range } from '../../ir/shape.js';
import type { Destination } from '../contraction/epilogue.js';
import { defineKernel, fma, type KernelBuilder, reads, type Target, writes } from '../language/index.js';
import { retype, unguarded } from '../math/marks.js';
import type { OpenView, Schedule } from '../schedule.js';
import { divideUp, productOf } from '../sizes/arithmetic.js';
import type { Size } from '../sizes/tape.js';
import { BLOCKS_SIGNATURE, eachBlock, PANEL_VECTORS, type PackedBlocks } from './blocks.js';
import { activationType, addProducts, type Coding, codesInWord, groupOf, groupsInWord } from './coding.js';
import { hasManyRegisters, isWebAssembly, multiplyInTiles } from './tiles.js';

const GREATEST_LEVEL = 127;
/** Blocks are whole vectors on every target, and short enough to be rounded in registers. */
export const canRound = (blockSize: number): boolean => blockSize % 16 === 0 && blockSize <= 256;
const COST_PER_BLOCK = 40;

const heightOf = (target: Target): number => (hasManyRegisters(target) ? 8 : isWebAssembly(target) ? 3 : 4);

/** Where a row's first block lies among all, which are in the order [strip, block, row]. A tile then reads one stream. */
function firstBlockOf(k: KernelBuilder, row: Scalar, blocks: Scalar): Scalar {
  const height = heightOf(k.target);
  const top = row.div(height).mul(height);
  return k.let(top.mul(blocks).add(row.sub(top)));
}

const roundKernel = (coding: Coding, blockSize: number) =>
  defineKernel(
    'roundBlocks',
    `${coding.group} ${blockSize}`,
    { x: reads('float32'), blocks: 'index', levels: writes(activationType(coding)), terms: writes('float32') },
    (k, { x, blocks, levels, terms }) =>
      k.for(k.begin, k.end, (row) => {
        const { lanes } = k.target;
        const first = firstBlockOf(k, row, blocks);
        k.for(0, blocks, (block) => {
          const from = k.let(x.at(row.mul(blocks).add(block).mul(blockSize)));
          const values = range(0, blockSize / lanes).map((vector) => from.load(vector * lanes, { lanes }));
          // As integers, magnitudes keep their order, and a NaN is the greatest: so it reaches the scale.
          const magnitudes = values.map((value) => value.abs().bitcast('int32'));
          const greatest = k.let(k.max(magnitudes.reduce((a, b) => a.max(b))).bitcast('float32'));
          const factor = k.let(greatest.greater(2 ** -120).select(greatest.like(GREATEST_LEVEL).div(greatest), 0));
          const rounded = values.map((value) => {
            const level = value.mul(factor).unary('round');
            return k.let(level.equal(level).select(level, 0));
          });
          const place = k.let(first.add(block.mul(heightOf(k.target))));
          const to = k.let(levels.at(place.mul(blockSize)));
          for (const [vector, level] of rounded.entries())
            to.store(vector * lanes, retype(unguarded(level.cast('int32')), levels.type), { lanes });
          terms.store(place.mul(2), greatest.div(GREATEST_LEVEL));
          terms.store(place.mul(2).add(1), k.sum(rounded.reduce((a, b) => a.add(b))).neg());
        });
      }),
  );

/** `x` is dense: [rows, whole blocks]. */
export function roundedProduct(s: Schedule, x: OpenView, weights: PackedBlocks, destination: Destination<Size>): void {
  const { format, args } = weights;
  const { coding } = format;
  const [rows] = x.dims;
  const { blocks } = args;
  const blockSize = args.wordsInBlock * codesInWord(coding);
  const height = heightOf(s.target);
  const strips = divideUp(rows, height);
  const levels = s.allocate(activationType(coding), [strips, blocks, height, blockSize]);
  // For each block of each row: its scale, and minus the sum of its levels.
  const terms = s.allocate('float32', [strips, blocks, height, 2]);
  const work = { count: rows, cost: productOf([rows, blocks, COST_PER_BLOCK + blockSize / 2]) };
  s.launch(roundKernel(coding, blockSize), { x, blocks, levels, terms }, work);

  const signature = { levels: reads(levels.dtype), terms: reads('float32'), weights: BLOCKS_SIGNATURE };
  multiplyInTiles<typeof signature>(s, {
    name: 'roundedProduct',
    variant: `${JSON.stringify(format)} ${blockSize}`,
    signature,
    args: { levels, terms, weights: args },
    words: args.words,
    height,
    sumType: 'float32',
    destination,
    rows,
    depth: weights.depth,
    stepCost: 2 * groupsInWord(coding),
    openStrip(k, { levels, terms, weights }, strip) {
      const span = { lanes: k.target.lanes };
      const columns = range(0, PANEL_VECTORS).map((vector) => vector * span.lanes);
      const first = firstBlockOf(k, strip.first, weights.blocks);
      const groupsInBlock = blockSize / coding.group;
      return (panel, lines) => {
        // The float totals wait in memory, which leaves all registers to the integer sums.
        for (const line of lines) for (const column of columns) line.store(column, 0, span);
        const inputs = k.cursor(levels.withAddress(levels.at(first.mul(blockSize)).address, 'int32'));
        const own = k.cursor(terms.at(first.mul(2)));
        eachBlock(k, format, weights, { panel, prefetches: lines.length === 1 }, (block) => {
          const sums = lines.map(() => columns.map(() => k.local(k.zero('int32'), span.lanes)));
          block.eachWord(
            (words, index) => {
              for (const group of range(0, groupsInWord(coding))) {
                const codes = words.map((word) => groupOf(word, coding, group));
                for (const [row, ofRow] of sums.entries()) {
                  const input = inputs.value.loadSplat(
                    row * groupsInBlock + index * groupsInWord(coding) + group,
                    span,
                  );
                  for (const [vector, sum] of ofRow.entries())
                    sum.set(addProducts(k, coding, codes[vector], input, sum.value));
                }
              }
            },
            (count) => inputs.set(inputs.value.at(count * groupsInWord(coding))),
          );
          const scales = block.scales();
          const zeros = block.zeros();
          for (const [row, line] of lines.entries()) {
            const scale = own.value.loadSplat(2 * row, span);
            const negatedSum = own.value.loadSplat(2 * row + 1, span);
            for (const [vector, column] of columns.entries()) {
              const centred = fma(zeros[vector], negatedSum, sums[row][vector].value.cast('float32'));
              line.store(column, fma(centred, scale.mul(scales[vector]), line.load(column, span)), span);
            }
          }
          inputs.set(inputs.value.at((height - 1) * groupsInBlock));
          own.set(own.value.at(2 * height));
        });
      };
    },
  });
}
