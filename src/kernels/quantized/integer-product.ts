/**
 * Exact products of bytes, with int32 sums. Activations become signed and weights unsigned, whatever they were, and
 * the zero points are taken out afterwards:
 *
 *     Σ (a - za)(w - zw) = Σ a·w - za · Σ w - zw · Σ (a - za)
 */
import { DTYPES } from '../../ir/dtype.js';
import type { Scalar } from '../../ir/scalar.js';
import { range } from '../../ir/shape.js';
import { axesOf, merged, type OpenAxis, volume } from '../axes.js';
import type { Destination } from '../contraction/epilogue.js';
import { offsetAt, offsetsOf, offsetsParameter, offsetTable } from '../contraction/offsets.js';
import { defineKernel, type KernelBuilder, type Pointer, reads, type Target, writes } from '../language/index.js';
import type { OpenView, Schedule, View } from '../schedule.js';
import { times } from '../sizes/arithmetic.js';
import type { Size } from '../sizes/tape.js';
import {
  addProducts,
  type Coding,
  groupOf,
  groupsInWord,
  hasSignedCodes,
  inEachPlace,
  integerCoding,
} from './coding.js';
import { type NarrowMatrices, packWords } from './pack.js';
import { asSigned } from './stage.js';
import { hasManyRegisters, isWebAssembly, multiplyInTiles, PREFETCH_BYTES } from './tiles.js';

export const byteCoding = (target: Target): Coding => integerCoding(target, 8);

/** The sums of a tile stay in registers, with room for its weights as they are split into groups. */
function tileOf(target: Target): { rows: number; vectors: number } {
  if (!hasManyRegisters(target)) return { rows: isWebAssembly(target) ? 3 : 4, vectors: 2 };
  return { rows: byteCoding(target).group === 4 ? 6 : 5, vectors: 4 };
}

export interface IntegerProduct {
  readonly name: string;
  /** As `stageBytes` gives it. `rows` counts the matrices first. `depths` ends with a run of whole words. */
  readonly a: { readonly data: OpenView; readonly rows: readonly OpenAxis[]; readonly depths: readonly OpenAxis[] };
  /** One element. */
  readonly aZero: OpenView;
  readonly weights: NarrowMatrices;
  /** One for each column of each matrix, at any stride. */
  readonly weightZeros: View;
  readonly destination: Destination<Size>;
}

/** For each panel, the sums of its columns' codes, and then their zero points as codes. */
function columnTerms(s: Schedule, words: View, zeros: View, columns: number, shift: number): View {
  const [matrices, panels, depth, width] = words.dims;
  const coding = byteCoding(s.target);
  const signature = {
    words: reads('int32'),
    zeros: { data: reads(zeros.dtype), stride: 'index' },
    terms: writes('int32'),
    size: { panels: 'index', depth: 'index', columns: 'index' },
  } as const;
  const kernel = defineKernel('columnTerms', `${zeros.dtype} ${shift}`, signature, (k, { words, zeros, terms, size }) =>
    k.for(k.begin, k.end, (item) => {
      const { lanes } = k.target;
      const [matrix, panel] = k.unravel(item, [0, size.panels]);
      k.forSpans(0, width, lanes, (within) => {
        const from = k.let(words.at(item.mul(size.depth).mul(width).add(within)));
        const sum = k.local(k.zero('int32'), lanes);
        k.for(0, size.depth, (index) => {
          const word = from.load(index.mul(width), { lanes });
          const ones = word.like(inEachPlace(coding, 1));
          for (const group of range(0, groupsInWord(coding)))
            sum.set(addProducts(k, coding, groupOf(word, coding, group), ones, sum.value));
        });
        const column = k.let(panel.mul(width).add(within).min(size.columns.sub(1)));
        const first = matrix.mul(size.columns).add(column).mul(zeros.stride);
        const zero = zeros.data.loadStrided(first, zeros.stride, { lanes, count: size.columns.sub(column) });
        const to = terms.at(item.mul(2 * width).add(within));
        to.store(0, sum.value, { lanes });
        to.store(width, zero.cast('int32').add(shift), { lanes });
      });
    }),
  );
  const terms = s.allocate('int32', [matrices, panels, 2, width]);
  const args = { words, zeros: { data: zeros, stride: zeros.strides[0] }, terms, size: { panels, depth, columns } };
  s.launch(kernel, args, { count: matrices * panels, cost: (volume(axesOf(words)) / s.target.lanes) * 2 });
  return terms;
}

/** A row's memory, as segments of neighbouring words. */
interface Segments {
  /** Byte offsets. */
  readonly starts: Pointer;
  readonly count: Scalar;
  readonly bytes: Scalar;
}

const advanced = (pointer: Pointer, bytes: Scalar): Pointer => pointer.withAddress(pointer.address.add(bytes), 'int32');

function sumOfRow(k: KernelBuilder, coding: Coding, row: Pointer, segments: Segments): Scalar {
  const { lanes } = k.target;
  const sum = k.local(k.zero('int32'), lanes);
  const ones = k.zero('int32').like(inEachPlace(coding, 1));
  const length = k.let(segments.bytes.div(4));
  const whole = k.let(length.and(-lanes));
  k.for(0, segments.count, (segment) => {
    const from = k.let(advanced(row, segments.starts.load(segment)));
    const add = (inputs: Scalar) => sum.set(addProducts(k, coding, ones, inputs, sum.value));
    k.for(0, whole, (i) => add(from.load(i, { lanes })), lanes);
    k.forSpans(whole, length, lanes, (i, span) => add(k.masked(from.load(i, span), span, 0)));
  });
  return k.sum(sum.value);
}

export function integerProduct(
  s: Schedule,
  { name, a, aZero, weights, weightZeros, destination }: IntegerProduct,
): void {
  const { target } = s;
  const { lanes } = target;
  const coding = byteCoding(target);
  const tile = tileOf(target);
  const width = tile.vectors * lanes;
  const shift = (weights.data.dtype === 'int8' ? 128 : 0) - (hasSignedCodes(target, coding) ? 128 : 0);
  const words = packWords(s, weights, { coding, width, flipsSign: shift !== 0 });
  const [matrices, , depthInWords] = words.dims;

  const elementBytes = DTYPES[a.data.dtype].bits / 8;
  const depths = merged(a.depths).map(({ size, stride }) => ({ size, stride: times(stride, elementBytes) }));
  const segment = depths.pop() as OpenAxis;
  const signature = {
    a: { data: reads(a.data.dtype), rows: offsetsParameter(target), count: 'index', zero: reads(aZero.dtype) },
    segments: { starts: reads(target.index), count: 'index', bytes: 'index' },
    words: reads('int32'),
    depthInWords: 'index',
    terms: reads('int32'),
  } as const;
  const rows = volume(matrices === 1 ? a.rows : a.rows.slice(1));

  multiplyInTiles<typeof signature>(s, {
    name,
    variant: aZero.dtype,
    signature,
    args: {
      a: { data: a.data, rows: offsetsOf(s, a.rows), count: rows, zero: aZero },
      segments: { starts: offsetTable(s, depths), count: volume(depths), bytes: times(segment.size, elementBytes) },
      words,
      depthInWords,
      terms: columnTerms(s, words, weightZeros, weights.columns.size, shift),
    },
    words,
    height: tile.rows,
    sumType: 'int32',
    destination,
    rows,
    depth: volume([...weights.runs, weights.run]),
    stepCost: groupsInWord(coding) ** 2,
    openStrip(k, { a, segments, words, depthInWords, terms }, strip) {
      const span = { lanes };
      const zero = k.let(asSigned(a.zero.load()));
      const rows = strip.rows.map((row) => k.let(a.data.at(offsetAt(a.rows, strip.matrix.mul(a.count).add(row)))));
      const rowTerms = rows.map((row) =>
        k.let(sumOfRow(k, coding, row, segments).sub(zero.mul(depthInWords.cast('int32')).mul(4))),
      );
      return (panel, lines) => {
        const columns = range(0, tile.vectors).map((vector) => vector * lanes);
        const own = k.let(terms.at(panel.mul(2 * width)));
        const starts = columns.map((column) => k.let(own.load(column, span).mul(zero.neg())));
        const sums = rows.map(() => starts.map((start) => k.local(start)));
        const addGroups = (groups: readonly number[]) => {
          // A group's codes are bytes, so loading from further on saves a shift.
          const [first] = groups;
          const cursor = k.cursor(advanced(words.at(panel.mul(depthInWords).mul(width)), k.index(first)));
          k.for(0, segments.count, (index) => {
            const offset = k.local(segments.starts.load(index));
            const end = k.let(offset.value.add(segments.bytes));
            const step = () => {
              const loaded = columns.map((column) => cursor.value.load(column, span));
              if (rows.length === 1) for (const column of columns) cursor.value.prefetch(PREFETCH_BYTES / 4 + column);
              for (const group of groups) {
                const codes = loaded.map((word) => groupOf(word, coding, group - first));
                for (const [position, row] of rows.entries()) {
                  const inputs = advanced(row, offset.value).loadSplat(group, span);
                  for (const [vector, sum] of sums[position].entries())
                    sum.set(addProducts(k, coding, codes[vector], inputs, sum.value));
                }
              }
              cursor.set(cursor.value.at(width));
              offset.set(offset.value.add(4 * groupsInWord(coding)));
            };
            k.doWhile(step, offset.value.less(end));
          });
        };
        const groups = range(0, groupsInWord(coding));
        // V8 does all the loads of a step first. With two groups in one, it would run out of registers.
        if (isWebAssembly(target) && rows.length > 1) for (const group of groups) addGroups([group]);
        else addGroups(groups);
        for (const [vector, column] of columns.entries()) {
          const weightZero = own.load(width + column, span);
          for (const [position, line] of lines.entries())
            line.store(column, sums[position][vector].value.sub(weightZero.mul(rowTerms[position])), span);
        }
      };
    },
  });
}
