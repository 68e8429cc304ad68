/**
 * Any number of axes as one flat index. A table gives the offset at each index. This is
 * why one kernel serves matrix products and convolutions of every rank and layout.
 */

import type { Scalar } from '../../ir/scalar.js';
import { merged, type OpenAxis, repeated, volume } from '../axes.js';
import {
  type Arguments,
  defineKernel,
  indices,
  reads,
  type Target,
  type Variables,
  writes,
} from '../language/index.js';
import type { OpenView, Schedule } from '../schedule.js';
import { maxOf, times } from '../sizes/arithmetic.js';

/** Tables of up to this many axes share a kernel. */
const USUAL_RANK = 5;
const COST_PER_ENTRY = 100;

const fillTable = ({ index }: Target, rank: number) =>
  defineKernel(
    'offsetTable',
    `${rank}`,
    { table: writes(index), dims: indices(rank), strides: indices(rank) },
    (k, { table, dims, strides }) =>
      k.for(k.begin, k.end, (entry) => table.store(entry, k.offset(k.unravel(entry, dims), strides))),
  );

const tables = new WeakMap<Schedule, Map<string, OpenView>>();

/** The offset of every element of these axes, in row-major order. */
export function offsetTable(s: Schedule, axes: readonly OpenAxis[]): OpenView {
  const fewest = merged(axes);
  const known = tables.get(s) ?? new Map<string, OpenView>();
  tables.set(s, known);
  const key = fewest.map(({ size, stride }) => `${size}*${stride}`).join();
  if (!known.has(key)) {
    const count = volume(fewest);
    const table = s.allocate(s.target.index, [maxOf(count, 1)]);
    while (fewest.length < USUAL_RANK) fewest.unshift(repeated(1));
    const args = { table, dims: fewest.map(({ size }) => size), strides: fewest.map(({ stride }) => stride) };
    s.launch(fillTable(s.target, fewest.length), args, { count, cost: times(count, COST_PER_ENTRY) });
    known.set(key, table);
  }
  return known.get(key) as OpenView;
}

/** Axes that merge into one need only a stride. Their `tableStep` is 0, and the table is a single zero. */
export const offsetsParameter = ({ index }: Target) =>
  ({ table: reads(index), tableStep: 'index', stride: 'index' }) as const;
type Offsets = ReturnType<typeof offsetsParameter>;

export function offsetsOf(s: Schedule, axes: readonly OpenAxis[]): Arguments<Offsets, OpenView> {
  const fewest = merged(axes);
  if (fewest.length > 1) return { table: offsetTable(s, fewest), tableStep: 1, stride: 0 };
  return { table: offsetTable(s, []), tableStep: 0, stride: fewest[0]?.stride ?? 0 };
}

export function offsetAt({ table, tableStep, stride }: Variables<Offsets>, index: Scalar): Scalar {
  return table.load(index.mul(tableStep)).add(index.mul(stride));
}
