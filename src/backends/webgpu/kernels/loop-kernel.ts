/** The shaders of loops. A row is one position of the axes that are kept, and has a thread, or a team of them. */

import { type DType, isBigInt } from '../../../ir/dtype.js';
import { inputReplacer, type Scalar } from '../../../ir/scalar.js';
import { range, sizeOf } from '../../../ir/shape.js';
import { combine } from '../../../kernels/loops/kernel.js';
import type { View } from '../../../kernels/schedule.js';
import { divideUp } from '../../../kernels/sizes/arithmetic.js';
import { Loop } from '../../../kernels/template/loop.js';
import { type Walk, writePasses } from '../../../kernels/template/passes.js';
import { isPositions, layoutsOf, mapOperand } from '../../../kernels/template/readable.js';
import { stridesIn } from '../../../kernels/views.js';
import type { OnChipArray } from '../language/builder.js';
import { WORKGROUP_SIZE } from '../language/program.js';
import { isInlined, type Offsets, offsetIn, type Shader } from '../language/shader.js';
import type { GpuSchedule } from '../schedule.js';

/** About as many workgroups as keep a large GPU busy. With fewer, long sums are cut into parts. */
export const BUSY_GROUPS = 256;
/** One thread takes a whole row of up to this many elements, or of more where it gains nothing by coalescing in a team. */
const MOST_ALONE = 32;
const MOST_ALONE_ACROSS = 128;
/** The elements that each thread of a team takes at least, to pay for the barriers. */
const LEAST_IN_TEAM = 16;
/** What each thread sums before a row is worth cutting into parts, which takes a second launch. */
const LEAST_IN_PART = 16;
/** This many neighbouring threads should read neighbouring elements. */
const COALESCED = 32;

/** How the threads of a workgroup share some rows. */
interface Team {
  /** The threads of one row: a power of two. */
  readonly lanes: number;
  /** Whether they are neighbours, or else the threads of neighbouring rows are. */
  readonly isAlongRow: boolean;
  /** How many workgroups share a row. Each writes its own results, `rows` elements after the last one's. */
  readonly parts: number;
}

function extentOf({ dims, order, reducedAxes }: Loop) {
  const [kept, reduced] = [false, true].map((is) => order.filter((axis) => reducedAxes.includes(axis) === is));
  const [rows, length] = [kept, reduced].map((axes) => sizeOf(axes.map((axis) => dims[axis])));
  return { kept, reduced, rows, length };
}

const powerOfTwoFrom = (count: number): number => 2 ** Math.ceil(Math.log2(Math.max(1, count)));

/** Whether the largest operand lies in memory along a reduced axis. */
function liesAlongRows({ reads, reducedAxes, dims }: Loop): boolean {
  const moving = ({ strides }: View) => range(0, dims.length).filter((axis) => dims[axis] > 1 && strides[axis] !== 0);
  const extent = (view: View) => (isPositions(view) ? 0 : sizeOf(moving(view).map((axis) => dims[axis])));
  const [largest] = [...reads.values()].sort((a, b) => extent(b) - extent(a));
  const [innermost] = moving(largest).sort((a, b) => Math.abs(largest.strides[a]) - Math.abs(largest.strides[b]));
  return reducedAxes.includes(innermost);
}

/** A second launch can combine parts only if nothing else needs the totals, and if there is a binding for the parts. */
function canCut(s: GpuSchedule, loop: Loop): boolean {
  const sources = [...loop.reads.values()].flatMap((operand) => operand.decoder?.sources ?? [operand]);
  const views = [...sources, ...loop.writes.map(({ to }) => to)];
  return (
    new Set(views.filter((view) => !isInlined(view)).map(({ buffer }) => buffer)).size < s.mostPorts &&
    [...loop.reductions].every(([{ type }, { pass }]) => pass === 0 && !isBigInt(type)) &&
    loop.writes.every(({ value, isReduced }) => isReduced || loop.passesBefore(value) === 0)
  );
}

function teamFor(loop: Loop, mayCut: boolean): Team | undefined {
  const { rows, length } = extentOf(loop);
  if (loop.reductions.size === 0 || length <= MOST_ALONE) return undefined;
  const isAlongRow = liesAlongRows(loop);
  if (!isAlongRow && rows >= BUSY_GROUPS * WORKGROUP_SIZE) return undefined;
  if (length <= MOST_ALONE_ACROSS && (!isAlongRow || loop.isCached)) return undefined;
  const most = isAlongRow ? WORKGROUP_SIZE : WORKGROUP_SIZE / Math.min(COALESCED, powerOfTwoFrom(rows));
  const lanes = Math.min(most, powerOfTwoFrom(length / LEAST_IN_TEAM));
  const wanted = Math.min(BUSY_GROUPS / divideUp(rows * lanes, WORKGROUP_SIZE), length / lanes / LEAST_IN_PART);
  return { lanes, isAlongRow, parts: mayCut ? Math.max(1, Math.floor(wanted)) : 1 };
}

/** How a thread reaches memory. `shift` is what the offsets of its part are further on by. */
const accessOf = (k: Shader, shift?: Scalar): Pick<Walk<Offsets>, 'lanes' | 'read' | 'write'> => ({
  lanes: 1,
  read: (operand, offsets, by) => k.read(operand, offsets, by),
  write: ({ to, isReduced }, offsets, value) =>
    k.store(to, isReduced && shift ? offsetIn(offsets, to).add(shift) : offsetIn(offsets, to), value),
});

function walkAlone(k: Shader, loop: Loop, start: Offsets, index: Scalar): Walk<Offsets> {
  const { kept, reduced } = extentOf(loop);
  const row = k.advance(start, kept, index);
  return {
    ...accessOf(k),
    visit: (body) => k.visit(row, reduced, body),
    join: (own) => own,
    finish: (body) => body(row),
  };
}

function walkInTeam(k: Shader, loop: Loop, start: Offsets, team: Team): Walk<Offsets> {
  const { kept, reduced, ...extent } = extentOf(loop);
  const rows = k.size(extent.rows);
  const lanes = k.size(team.lanes);
  const rowsInGroup = WORKGROUP_SIZE / team.lanes;
  const laneStep = k.size(team.isAlongRow ? 1 : rowsInGroup);
  const { quotient: slow, remainder: fast } = k.divide(k.thread, team.isAlongRow ? lanes : laneStep);
  const lane = k.let(team.isAlongRow ? fast : slow);
  const { quotient: block, remainder: part } = k.divide(k.group, k.size(team.parts));
  const index = k.let(block.mul(k.size(rowsInGroup)).add(team.isAlongRow ? slow : fast));
  // A thread without a row has no elements, but the others wait for it at the barriers.
  const hasRow = k.let(index.less(rows));
  const row = k.advance(start, kept, index.min(rows.sub(1)));
  const partLength = k.size(divideUp(extent.length, team.parts));
  const first = k.let(part.mul(partLength));
  const end = hasRow.select(first.add(partLength).min(k.size(extent.length)), 0);
  const arrays = new Map<DType, OnChipArray>();
  return {
    ...accessOf(k, part.mul(rows)),
    visit: (body) => k.for(first.add(lane), end, (i) => body(k.advance(row, reduced, i)), lanes),
    join(own, { combination }) {
      const totals = arrays.get(own.type) ?? k.array('workgroup', own.type, WORKGROUP_SIZE);
      arrays.set(own.type, totals);
      k.barrier();
      totals.store(k.thread, own);
      k.barrier();
      const gap = k.local(lanes.div(2));
      k.while(gap.value.greater(0), () => {
        k.if(lane.less(gap.value), () => {
          const partner = totals.load(k.thread.add(gap.value.mul(laneStep)));
          totals.store(k.thread, combine(combination, totals.load(k.thread), partner));
        });
        k.barrier();
        gap.set(gap.value.div(2));
      });
      return totals.load(k.thread.sub(lane.mul(laneStep)));
    },
    finish: (body) => k.if(lane.equal(0).and(hasRow), () => body(row)),
  };
}

function launch(s: GpuSchedule, loop: Loop, team: Team | undefined): void {
  const { rows, length } = extentOf(loop);
  const reads = [...loop.reads.values()];
  const work = {
    name: loop.name,
    groups: divideUp(rows * (team?.lanes ?? 1), WORKGROUP_SIZE) * (team?.parts ?? 1),
    flops: rows * length * (loop.reductions.size + 1),
    isPointwise: loop.reductions.size === 0 && reads.every(({ shift }) => !shift),
  };
  s.launch(work, (k) => {
    const start = k.start([...reads.flatMap(layoutsOf), ...loop.writes.map(({ to }) => to)]);
    if (team) writePasses(k, loop, walkInTeam(k, loop, start, team));
    else k.forItems(rows, (row) => writePasses(k, loop, walkAlone(k, loop, start, row)));
  });
}

/** The first launch reduces each part, and the second combines the parts in a fixed order. */
function launchInParts(s: GpuSchedule, loop: Loop, team: Team): void {
  const { name, dims, reducedAxes, order } = loop;
  const { rows } = extentOf(loop);
  const keptDims = dims.map((size, axis) => (reducedAxes.includes(axis) ? 1 : size));
  const memory = s.allocate('uint32', [loop.reductions.size, team.parts, rows]);
  const first = Object.assign(new Loop(name, dims, reducedAxes, order), {
    reads: loop.reads,
    reductions: loop.reductions,
  });
  const second = new Loop(name, [...keptDims, team.parts], [dims.length], [dims.length, ...order]);
  const inSecond = (view: View, stride = 0): View => ({
    ...view,
    dims: second.dims,
    strides: [...view.strides, stride],
  });
  const totals = new Map(
    Array.from(loop.reductions, ([symbol, { combination }], i) => {
      const layout = { offset: i * team.parts * rows, dims: keptDims, strides: stridesIn(keptDims, order) };
      const parts = { ...memory, ...layout, dtype: symbol.type };
      first.write(parts, symbol);
      return [symbol, second.reduce(combination, second.read(inSecond(parts, rows)))];
    }),
  );
  const moved = inputReplacer((_, symbol) => {
    const operand = loop.reads.get(symbol);
    return operand ? second.read(mapOperand(operand, inSecond)) : (totals.get(symbol) as Scalar);
  });
  for (const write of loop.writes) {
    if (write.isReduced) second.write(inSecond(write.to), moved(write.value));
    else first.writes.push(write);
  }
  launch(s, first, team);
  launch(s, second, teamFor(second, false));
}

export function runLoop(s: GpuSchedule, loop: Loop): void {
  const team = teamFor(loop, canCut(s, loop));
  if (team && team.parts > 1) launchInParts(s, loop, team);
  else launch(s, loop, team);
}
