/** Weights in blocks along the depth, each with a scale and a zero point, and how a kernel turns them into floats. */
import { DTYPES, type DType, isHalf } from '../../ir/dtype.js';
import type { Scalar } from '../../ir/scalar.js';
import { range } from '../../ir/shape.js';
import { type Axis, axesOf } from '../axes.js';
import { fma, type KernelBuilder, type Pointer, reads, type Variables } from '../language/index.js';
import { bitsToHalf } from '../math/half.js';
import { retype } from '../math/marks.js';
import type { Schedule, View } from '../schedule.js';
import { bitOf, type Coding, codeAt, codesInWord, hasSignedCodes, WORD_BITS } from './coding.js';
import { packWords } from './pack.js';
import { PREFETCH_BYTES } from './tiles.js';

/** A matrix of [depth, columns], whose elements are (code - zero point) · scale. */
export interface BlockMatrix {
  /** [column, element]. Bytes may hold several codes, lowest first. 16-bit floats stand for themselves. */
  readonly codes: View;
  readonly bits: number;
  readonly depth: number;
  /** Whole words of codes. */
  readonly blockSize: number;
  /** [column, block], in float32. */
  readonly scales?: View;
  /** As `scales`, or one for all. */
  readonly zeros: View | number;
}

/** Two chains of sums are enough for one row, and leave registers for many. */
export const PANEL_VECTORS = 2;
/** A longer block is a loop over parts of this many words. */
const MOST_UNROLLED_WORDS = 4;

/** All that the code of a kernel depends on. */
export interface BlockFormat {
  readonly coding: Coding;
  readonly halfType?: DType;
  readonly unrolledWords: number;
  readonly hasScales: boolean;
  /** The zero point of all blocks, unless they have their own. */
  readonly zero?: number;
  /** What is taken from a code to store it, and whether its top bit is then a sign. */
  readonly shift: number;
  readonly isSigned: boolean;
}

export const BLOCKS_SIGNATURE = {
  words: reads('int32'),
  scales: reads('float32'),
  zeros: reads('float32'),
  blocks: 'index',
  wordsInBlock: 'index',
} as const;

export type BlockVariables = Variables<typeof BLOCKS_SIGNATURE>;

export interface PackedBlocks {
  readonly format: BlockFormat;
  readonly depth: number;
  readonly columns: number;
  /** Panels. A format that lacks scales or zero points never reads what stands in for them. */
  readonly args: Record<'words' | 'scales' | 'zeros', View> & Record<'blocks' | 'wordsInBlock', number>;
}

export function packBlocks(s: Schedule, matrix: BlockMatrix, coding: Coding): PackedBlocks {
  const { codes, depth, blockSize, scales, zeros } = matrix;
  const width = PANEL_VECTORS * s.target.lanes;
  const pack = (data: View, how: Coding, flipsSign?: boolean) => {
    const [columns, run] = axesOf(data) as [Axis, Axis];
    return packWords(s, { data, matrices: [], runs: [], run, columns }, { coding: how, width, flipsSign });
  };
  const isSigned = hasSignedCodes(s.target, coding);
  const shift = (isSigned ? 128 : 0) - (DTYPES[codes.dtype].kind === 'int' ? 128 : 0);
  const words = pack(codes, coding, shift !== 0);
  const floats = (data?: View | number): View =>
    typeof data === 'object' ? pack(data, { bits: WORD_BITS, group: 1 }) : words;
  const wordsInBlock = blockSize / codesInWord(coding);
  return {
    format: {
      coding,
      halfType: isHalf(codes.dtype) ? codes.dtype : undefined,
      unrolledWords: [MOST_UNROLLED_WORDS, 2, 1].find((count) => wordsInBlock % count === 0) as number,
      hasScales: scales !== undefined,
      zero: typeof zeros === 'number' ? zeros : undefined,
      shift,
      isSigned,
    },
    depth,
    columns: codes.dims[0],
    args: { words, scales: floats(scales), zeros: floats(zeros), blocks: Math.ceil(depth / blockSize), wordsInBlock },
  };
}

/** One block of a panel. Each list has an entry for each vector of columns. */
export interface WeightBlock {
  scales(): Scalar[];
  /** As stored codes. */
  zeros(): Scalar[];
  /** Visits the block's words. `done` is told how many have been visited since it was last called. */
  eachWord(visit: (words: Scalar[], index: number) => void, done: (count: number) => void): void;
}

/** With `prefetches`, it asks for what comes next: for a kernel that uses each weight only once. */
export function eachBlock(
  k: KernelBuilder,
  format: BlockFormat,
  weights: BlockVariables,
  { panel, prefetches }: { panel: Scalar; prefetches: boolean },
  visit: (block: WeightBlock) => void,
): void {
  const { lanes } = k.target;
  const width = PANEL_VECTORS * lanes;
  const line = (from: Pointer, index: number) => {
    if (prefetches)
      for (let at = (16 - ((index * width) % 16)) % 16; at < width; at += 16)
        from.prefetch(index * width + at + PREFETCH_BYTES / 4);
    return range(0, PANEL_VECTORS).map((vector) => from.load(index * width + vector * lanes, { lanes }));
  };
  const first = k.let(panel.mul(weights.blocks));
  const cursor = k.cursor(weights.words.at(first.mul(weights.wordsInBlock).mul(width)));
  k.for(first, first.add(weights.blocks), (block) => {
    const parameters = (from: Pointer) => line(k.let(from.at(block.mul(width))), 0);
    const all = (value: number) => range(0, PANEL_VECTORS).map(() => k.zero('float32').like(value));
    const shifted = (zero: Scalar) => (format.shift === 0 ? zero : zero.sub(format.shift));
    visit({
      scales: () => (format.hasScales ? parameters(weights.scales) : all(1)),
      zeros: () =>
        format.zero === undefined ? parameters(weights.zeros).map(shifted) : all(format.zero - format.shift),
      eachWord(visitWords, done) {
        const end = k.let(cursor.value.at(weights.wordsInBlock.mul(width)));
        const part = () => {
          for (const index of range(0, format.unrolledWords)) visitWords(line(cursor.value, index), index);
          cursor.set(cursor.value.at(format.unrolledWords * width));
          done(format.unrolledWords);
        };
        k.doWhile(part, cursor.value.address.equal(end.address).not());
      },
    });
  });
}

/** Visits a block's weights as floats, one step of the depth at a time. `done` is told how many steps have gone by. */
export function eachDecoded(
  k: KernelBuilder,
  { coding, halfType, hasScales, isSigned }: BlockFormat,
  block: WeightBlock,
  visit: (weights: Scalar[], step: number) => void,
  done: (steps: number) => void,
): void {
  const scales = block.scales();
  const offsets = block.zeros().map((zero, vector) =>
    k.let(
      zero
        .add(isSigned ? 128 : 0)
        .mul(scales[vector])
        .neg(),
    ),
  );
  const decode = (word: Scalar, code: number, vector: number) => {
    const level = codeAt(isSigned ? word.binary('xor', 0x80808080 | 0) : word, bitOf(coding, code), coding.bits);
    if (halfType) return retype(bitsToHalf(level, halfType), 'float32');
    const amount = level.cast('float32');
    return hasScales ? fma(amount, scales[vector], offsets[vector]) : amount.add(offsets[vector]);
  };
  const count = codesInWord(coding);
  block.eachWord(
    (words, index) => {
      for (const code of range(0, count))
        visit(
          words.map((word, vector) => decode(word, code, vector)),
          index * count + code,
        );
    },
    (words) => done(words * count),
  );
}
