/** Sorts steps into those that run once and those that run every time, and gives each buffer of the latter a place. */
import { checkLimit } from '../../ir/limits.js';
import { sizeOf } from '../../ir/shape.js';
import { roundUp } from '../../kernels/contraction/axes.js';
import type { View } from '../../kernels/schedule.js';
import { isDense } from '../../kernels/views.js';
import type { Lowered } from './lower.js';
import { type Buffer, bufferOf, buffersRead, buffersWritten, type Recorder, type Step } from './steps.js';

export interface MemoryPlan<Call> {
  /** They compute the constant buffers that have no data. */
  readonly once: readonly Step<Call>[];
  readonly everyRun: readonly Step<Call>[];
  /** The constant buffers that runs read. */
  readonly constants: ReadonlySet<Buffer>;
  /** Where each buffer that is neither constant nor a variable lies in the arena. */
  readonly offsets: ReadonlyMap<Buffer, number>;
  readonly arenaBytes: number;
}

/** A buffer that several steps write is constant only if all of them are, and that spreads to its readers. */
function settleConstants(steps: readonly Step<unknown>[]): void {
  for (let changed = true; changed; ) {
    changed = false;
    for (const step of steps) {
      if (step.touches.every(({ view }) => bufferOf(view).isConstant)) continue;
      for (const buffer of buffersWritten(step)) {
        changed ||= buffer.isConstant;
        buffer.isConstant = false;
      }
    }
  }
}

/** Lets a result be computed right into its variable, where nothing needs the old contents any more. */
function storeInPlace({ steps, stores, inputs }: Lowered<unknown>): Set<View> {
  const [firstWrite, lastRead] = [new Map<Buffer, number>(), new Map<Buffer, number>()];
  steps.forEach((step, time) => {
    for (const buffer of buffersRead(step)) lastRead.set(buffer, time);
    for (const buffer of buffersWritten(step)) if (!firstWrite.has(buffer)) firstWrite.set(buffer, time);
  });
  const placed = new Set<View>();
  for (const { from, to } of stores) {
    const [source, target] = [bufferOf(from), bufferOf(to)];
    const [written, read] = [firstWrite.get(source), lastRead.get(target) ?? -1];
    if (written === undefined || source.isConstant || source.variable || source.bytes !== target.bytes) continue;
    if (inputs.some((input) => input.buffer === source) || read > written) continue;
    const { touches, isPointwise } = steps[written];
    const isWhole = ({ view }: { view: View }) =>
      view.offset === 0 && isDense(view) && sizeOf(view.dims) === sizeOf(to.dims);
    const overlapping = touches.filter(({ view }) => view.buffer === target || view.buffer === source);
    if (read === written && !(isPointwise && overlapping.every(isWhole))) continue;
    source.variable = target.variable;
    placed.add(to);
  }
  return placed;
}

/** Gives working memory its places. */
export interface Allocator {
  /** All that it has needed, in bytes. */
  readonly size: number;
  take(bytes: number): number;
  release(place: number, bytes: number): void;
}

/** Hands out ranges, taking the tightest gap that fits, so that memory is reused while it is still in cache. */
class Arena implements Allocator {
  size = 0;
  /** In order, and never adjacent. */
  readonly #gaps: { start: number; end: number }[] = [];

  take(bytes: number): number {
    let best: { start: number; end: number } | undefined;
    for (const gap of this.#gaps) {
      if (gap.end - gap.start >= bytes && (!best || gap.end - gap.start < best.end - best.start)) best = gap;
    }
    if (!best) {
      const start = this.#gaps.at(-1)?.end === this.size ? (this.#gaps.pop()?.start as number) : this.size;
      this.size = start + bytes;
      return start;
    }
    best.start += bytes;
    if (best.start === best.end) this.#gaps.splice(this.#gaps.indexOf(best), 1);
    return best.start - bytes;
  }

  release(start: number, bytes: number): void {
    const gaps = this.#gaps;
    const freed = { start, end: start + bytes };
    let position = gaps.findLastIndex((gap) => gap.end <= start) + 1;
    if (gaps[position]?.start === freed.end) freed.end = gaps.splice(position, 1)[0].end;
    if (gaps[position - 1]?.end === start) freed.start = gaps.splice(--position, 1)[0].start;
    gaps.splice(position, 0, freed);
  }
}

/** Gives buffers places in which they do not meet, from the buffers that are in use at each moment. */
export function layOut(used: readonly (readonly Buffer[])[], alignment: number, arena: Allocator = new Arena()) {
  const moments = used.map((buffers) => [...new Set(buffers)]);
  const lastUse = new Map(moments.flatMap((buffers, time) => buffers.map((buffer) => [buffer, time] as const)));
  const sizeOfBuffer = ({ bytes }: Buffer) => roundUp(Math.max(bytes, 1), alignment);
  const offsets = new Map<Buffer, number>();
  moments.forEach((buffers, time) => {
    for (const buffer of buffers) if (!offsets.has(buffer)) offsets.set(buffer, arena.take(sizeOfBuffer(buffer)));
    for (const buffer of buffers)
      if (lastUse.get(buffer) === time) arena.release(offsets.get(buffer) as number, sizeOfBuffer(buffer));
  });
  return { offsets, arenaBytes: arena.size };
}

/** It adds to `s` the copies of those results that cannot be computed right into their variables. */
export function planMemory<Call>(
  lowered: Lowered<Call>,
  s: Recorder<Call>,
  alignment: number,
  without: ReadonlySet<string>,
  arena: Allocator = new Arena(),
): MemoryPlan<Call> {
  settleConstants(s.steps);
  const placed = without.has('in-place') ? new Set() : storeInPlace(lowered);
  s.ops = [];
  for (const { from, to } of lowered.stores) if (!placed.has(to)) s.copy(from, to);

  const runsOnce = (step: Step<Call>) => step.touches.every(({ view }) => bufferOf(view).isConstant);
  const [once, everyRun] = [s.steps.filter(runsOnce), s.steps.filter((step) => !runsOnce(step))];
  const constants = new Set(
    [...everyRun.flatMap(buffersRead), ...lowered.outputs.map(bufferOf)].filter(({ isConstant }) => isConstant),
  );
  const inArena = (views: readonly View[]) =>
    views.map(bufferOf).filter((buffer) => !buffer.isConstant && !buffer.variable);
  const moments = [lowered.inputs, ...everyRun.map(({ touches }) => touches.map(({ view }) => view)), lowered.outputs];
  const { offsets, arenaBytes } = layOut(moments.map(inArena), alignment, arena);
  const computed = new Set(once.flatMap(buffersWritten));
  checkLimit(
    'planBytes',
    [...computed].reduce((sum, { bytes }) => sum + bytes, arenaBytes),
    'the memory that these shapes need, in bytes,',
  );
  return { once, everyRun, constants, offsets, arenaBytes };
}
