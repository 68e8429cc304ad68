/** The shaders of loops. A row is one position of the axes that are kept, and has a thread, or a team of them. */
import { isBigInt } from '../../../ir/dtype.js';
import { inputReplacer, type Scalar } from '../../../ir/scalar.js';
import { range, sizeOf } from '../../../ir/shape.js';
import { combine, neutral } from '../../../kernels/loops/kernel.js';
import type { View } from '../../../kernels/schedule.js';
import { divideUp } from '../../../kernels/sizes/arithmetic.js';
import { stridesIn } from '../../../kernels/views.js';
import type { GpuSchedule } from '../schedule.js';
import { typeName } from '../wgsl/expressions.js';
import { isPositions, layoutsOf, mapOperand } from '../wgsl/operand.js';
import { isInlined, type Place, type Shader, WORKGROUP_SIZE } from '../wgsl/shader.js';
import { Loop, type Reduction } from './loop.js';

/** About as many workgroups as keep a large GPU busy. With fewer, long sums are cut into parts. */
export const BUSY_GROUPS = 256;
/** One thread takes a whole row of up to this many elements, or of more where it gains nothing by coalescing in a team. */
const [MOST_ALONE, MOST_ALONE_ACROSS] = [32, 128];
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

/** What the two kinds of shader do differently. */
interface Walk {
  readonly row: Place;
  /** Visits the thread's elements of its row. */
  visit(body: (place: Place) => void): void;
  /** Gives the result of all the row's threads, from each one's own. */
  join(own: Scalar, reduction: Reduction): Scalar;
  /** Runs in one of the row's threads. `shift` is what the offsets of its part are further on by. */
  finish(body: (shift: string) => void): void;
}

function walkAlone(k: Shader, loop: Loop, start: Place): Walk {
  const { kept, reduced, rows } = extentOf(loop);
  const index = k.let(`group * ${WORKGROUP_SIZE} + thread`);
  k.line(`if (${index} >= ${k.size(rows)}) { return; }`);
  const row = k.advance(start, kept, index);
  return { row, visit: (body) => k.visit(row, reduced, body), join: (own) => own, finish: (body) => body('0') };
}

function walkInTeam(k: Shader, loop: Loop, start: Place, team: Team): Walk {
  const { kept, reduced, ...extent } = extentOf(loop);
  const height = WORKGROUP_SIZE / team.lanes;
  const [lanes, parts, rows, length] = [team.lanes, team.parts, extent.rows, extent.length].map((n) => k.size(n));
  const [laneStep, rowStep] = (team.isAlongRow ? [1, team.lanes] : [height, 1]).map((n) => k.size(n));
  const [groupRows, partLength] = [height, divideUp(extent.length, team.parts)].map((n) => k.size(n));
  const [lane, part] = [k.let(`thread / ${laneStep} % ${lanes}`), k.let(`group % ${parts}`)];
  const index = k.let(`group / ${parts} * ${groupRows} + thread / ${rowStep} % ${groupRows}`);
  // A thread without a row may not return, as the others wait for it at the barriers.
  const row = k.advance(start, kept, k.let(`min(${index}, ${rows} - 1)`));
  const end = k.let(`select(0, min(${length}, (${part} + 1) * ${partLength}), ${index} < ${rows})`);
  return {
    row,
    visit: (body) => k.for(`${part} * ${partLength} + ${lane}`, end, lanes, (i) => body(k.advance(row, reduced, i))),
    join(own, { combination }) {
      const totals = `totals_${typeName(own.type)}`;
      k.shared.add(`var<workgroup> ${totals}: array<${typeName(own.type)}, ${WORKGROUP_SIZE}>;`);
      k.line(`workgroupBarrier(); ${totals}[thread] = ${k.value(own)}; workgroupBarrier();`);
      k.block(`for (var gap = ${lanes} / 2; gap > 0; gap /= 2)`, () => {
        k.block(`if (${lane} < gap)`, () => {
          const [a, b] = ['thread', `thread + gap * ${laneStep}`].map((at) => k.scalar(`${totals}[${at}]`, own.type));
          k.line(`${totals}[thread] = ${k.value(combine(combination, a, b))};`);
        });
        k.line('workgroupBarrier();');
      });
      return k.scalar(`${totals}[thread - ${lane} * ${laneStep}]`, own.type);
    },
    finish: (body) => k.block(`if (${lane} == 0 && ${index} < ${rows})`, () => body(`${part} * ${rows}`)),
  };
}

/** Each pass computes its values from the operands anew: on a GPU that costs less than keeping a row. */
function writePasses(k: Shader, loop: Loop, walk: Walk): void {
  const totals = new Map<Scalar, Scalar>();
  const valuesAt = (place: Place) => {
    const at: (formula: Scalar) => Scalar = inputReplacer((_, symbol) => {
      const operand = loop.reads.get(symbol);
      return operand ? k.read(operand, place, operand.shift && at(operand.shift)) : (totals.get(symbol) as Scalar);
    });
    return at;
  };
  const lastPass = Math.max(0, ...Array.from(loop.reductions.values(), ({ pass }) => pass + 1));
  for (let pass = 0; pass <= lastPass; pass++) {
    const reductions = [...loop.reductions].filter(([, reduction]) => reduction.pass === pass);
    const writes = loop.writes.filter(({ value, isReduced }) => !isReduced && loop.passesBefore(value) === pass);
    if (reductions.length + writes.length === 0) continue;
    const running = reductions.map(([{ type }, { combination }]) => k.var(k.value(neutral(combination, type))));
    walk.visit((place) => {
      const at = valuesAt(place);
      reductions.forEach(([{ type }, { combination, terms }], i) => {
        k.line(`${running[i]} = ${k.value(combine(combination, k.scalar(running[i], type), at(terms)))};`);
      });
      if (loop.failure) k.failIf(at(loop.failure));
      // All loads come before the first store, which may be to the same place.
      const values = writes.map(({ value }) => at(value));
      for (const [i, { to }] of writes.entries()) k.store(to, place.get(to) as string, values[i]);
    });
    for (const [i, [symbol, reduction]] of reductions.entries())
      totals.set(symbol, walk.join(k.scalar(running[i], symbol.type), reduction));
  }
  walk.finish((shift) => {
    const at = valuesAt(walk.row);
    for (const { to, value, isReduced } of loop.writes)
      if (isReduced) k.store(to, k.let(`${walk.row.get(to)} + ${shift}`), at(value));
  });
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
    writePasses(k, loop, team ? walkInTeam(k, loop, start, team) : walkAlone(k, loop, start));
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
