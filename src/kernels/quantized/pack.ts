/** Copies narrow weights into panels of words, in their own width. */
import { DTYPES, type DType } from '../../ir/dtype.js';
import type { Scalar } from '../../ir/scalar.js';
import { range } from '../../ir/shape.js';
import { type Axis, merged, volume, withAxes } from '../axes.js';
import { offsetAt, offsetsOf, offsetsParameter } from '../contraction/offsets.js';
import { defineKernel, reads, type Target, writes } from '../language/index.js';
import { shiftLeft } from '../math/bits.js';
import type { Schedule, Unpack, View } from '../schedule.js';
import { divideUp } from '../sizes/arithmetic.js';
import { asBits } from '../views.js';
import { bitOf, type Coding, codeAt, codesInWord, WORD_BITS } from './coding.js';

/** Matrices whose depth is `runs` of elements, such as the channels of each tap. Each run is padded to whole words. */
export interface NarrowMatrices {
  readonly data: View;
  readonly matrices: readonly Axis[];
  readonly runs: readonly Axis[];
  readonly run: Axis;
  readonly columns: Axis;
}

export interface WordLayout {
  readonly coding: Coding;
  /** The columns of a panel: whole vectors. */
  readonly width: number;
  /** Moves bytes from the signed range to the unsigned one, or back. */
  readonly flipsSign?: boolean;
}

const SIGN_BITS = 0x80808080 | 0;
const COST_PER_GATHER = 40;

/** Pairs of a code's lowest bit in the source's word, and in the packed one. */
const movesOf = (coding: Coding): [number, number][] =>
  range(0, codesInWord(coding)).map((code) => [code * coding.bits, bitOf(coding, code)]);

function packKernel(target: Target, type: DType, areNeighbours: boolean, layout: WordLayout) {
  const { coding, width, flipsSign } = layout;
  const offsets = offsetsParameter(target);
  const signature = {
    source: { data: reads(type), matrices: offsets, runs: offsets, step: 'index', columnStride: 'index' },
    packed: writes('int32'),
    size: { panels: 'index', runs: 'index', length: 'index', words: 'index', columns: 'index' },
  } as const;
  const variant = `${type} ${areNeighbours} ${coding.bits} ${coding.group} ${width} ${flipsSign}`;
  return defineKernel('packWords', variant, signature, (k, { source, packed, size }) => {
    const { lanes } = target;
    const elementBits = DTYPES[type].bits;
    const elements = WORD_BITS / elementBits;
    const moves = movesOf(coding);
    const joined = (parts: Scalar[]) => parts.reduce((word, part) => word.or(part));
    const coded = (word: Scalar) => {
      const codes = flipsSign ? word.binary('xor', SIGN_BITS) : word;
      if (moves.every(([from, to]) => from === to)) return codes;
      return joined(moves.map(([from, to]) => shiftLeft(codeAt(codes, from, coding.bits), to)));
    };
    k.for(k.begin, k.end, (item) => {
      const [matrix, panel, run] = k.unravel(item, [0, size.panels, size.runs]);
      const start = k.let(source.data.at(offsetAt(source.matrices, matrix).add(offsetAt(source.runs, run))));
      k.forSpans(0, width, lanes, (within) => {
        // Lanes past the last column repeat it or are zero, so that no junk slows the arithmetic.
        const column = k.let(panel.mul(width).add(within).min(size.columns.sub(1)));
        const span = { lanes, count: k.let(size.columns.sub(column)) };
        const from = k.let(start.at(column.mul(source.columnStride)));
        const to = k.let(packed.at(item.mul(size.words).mul(width).add(within)));
        const elementAt = (index: Scalar) => {
          const at = index.min(size.length.sub(1)).mul(source.step);
          const loaded = areNeighbours ? from.load(at, span) : from.loadStrided(at, source.columnStride, span);
          return index.less(size.length).select(k.masked(loaded.cast('int32'), span, 0), 0);
        };
        k.for(0, size.words, (word) => {
          const parts = range(0, elements).map((i) => shiftLeft(elementAt(word.mul(elements).add(i)), i * elementBits));
          to.store(word.mul(width), coded(joined(parts)), { lanes });
        });
      });
    });
  });
}

/** The same matrices as unsigned elements, which are whole words if each run lies in memory as words already. */
function widestElements(source: NarrowMatrices): NarrowMatrices {
  const { data, matrices, runs, run, columns } = source;
  const count = WORD_BITS / DTYPES[data.dtype].bits;
  const distances = [data.offset, run.size, ...[...matrices, ...runs, columns].map(({ stride }) => stride)];
  if (run.stride !== 1 || distances.some((distance) => distance % count !== 0))
    return { ...source, data: asBits(data) };
  const inWords = ({ size, stride }: Axis): Axis => ({ size, stride: stride / count });
  return {
    data: { ...data, dtype: 'uint32', offset: data.offset / count },
    matrices: matrices.map(inWords),
    runs: runs.map(inWords),
    run: { size: run.size / count, stride: 1 },
    columns: inWords(columns),
  };
}

const offsetsIn = (axes: readonly Axis[]): number[] =>
  axes.reduce(
    (starts, { size, stride }) => starts.flatMap((start) => range(0, size).map((i) => start + i * stride)),
    [0],
  );

function unpacker({ data, matrices, runs, run, columns }: NarrowMatrices, layout: WordLayout): Unpack {
  const { coding, width, flipsSign } = layout;
  const elementBits = DTYPES[data.dtype].bits;
  const elements = WORD_BITS / elementBits;
  const moves = movesOf(coding);
  const mask = 2 ** coding.bits - 1;
  const decoded = (word: number) =>
    moves.reduce((plain, [from, to]) => plain | (((word >>> to) & mask) << from), 0) ^ (flipsSign ? SIGN_BITS : 0);
  return (packed, source) => {
    const words = new Int32Array(packed.buffer, packed.byteOffset, packed.byteLength / 4);
    const target = new DTYPES[asBits(data).dtype].array(source.buffer as ArrayBuffer, source.byteOffset, source.length);
    const starts = offsetsIn(runs);
    let at = 0;
    for (const matrix of offsetsIn(matrices)) {
      for (let first = 0; first < columns.size; first += width) {
        for (const start of starts) {
          for (let index = 0; index < run.size; index += elements, at += width) {
            for (let column = first; column < Math.min(first + width, columns.size); column++) {
              const word = decoded(words[at + column - first]);
              const place = matrix + start + column * columns.stride;
              for (let i = 0; i < Math.min(elements, run.size - index); i++)
                target[place + (index + i) * run.stride] = word >>> (i * elementBits);
            }
          }
        }
      }
    }
  };
}

/** Gives a dense int32 view: [matrix, panel, word, column]. */
export function packWords(s: Schedule, given: NarrowMatrices, layout: WordLayout): View {
  const { data, matrices, runs, run, columns } = widestElements(given);
  const elements = WORD_BITS / DTYPES[data.dtype].bits;
  const panels = divideUp(columns.size, layout.width);
  const words = divideUp(run.size, elements);
  const packed = s.allocate('int32', [volume(matrices), panels, volume(runs) * words, layout.width]);
  const count = volume(matrices) * panels * volume(runs);
  const source = {
    data,
    matrices: offsetsOf(s, matrices),
    runs: offsetsOf(s, runs),
    step: run.stride,
    columnStride: columns.stride,
  };
  s.launch(
    packKernel(s.target, data.dtype, columns.stride === 1, layout),
    { source, packed, size: { panels, runs: volume(runs), length: run.size, words, columns: columns.size } },
    { count, cost: count * words * elements * (layout.width / s.target.lanes) * COST_PER_GATHER },
  );
  const axes = [...given.matrices, ...given.runs, given.run, given.columns];
  const [line, ...others] = merged(axes.toSorted((a, b) => b.stride - a.stride));
  if (data.offset === 0 && others.length === 0 && line?.stride === 1)
    s.notePacking(withAxes(given.data, axes), packed, unpacker(given, layout));
  return packed;
}
