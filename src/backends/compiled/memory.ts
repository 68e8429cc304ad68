/** Gives each allocation of a trace that is neither a constant nor a variable a place, for as long as it is needed. */

import { checkLimit } from '../../ir/limits.js';
import { numberIn, type Size, sampleOf } from '../../kernels/sizes/tape.js';
import { type Allocation, type Statement, touchedBy } from './actions.js';
import { CONSTANT, EVERY_RUN } from './steps.js';
import type { Trace } from './tracer.js';

/** Gives working memory its places. */
export interface Allocator {
  /** All that it has needed, in bytes. */
  readonly size: number;
  take(bytes: number): number;
  release(place: number, bytes: number): void;
}

/** Hands out ranges, taking the tightest gap that fits, so that memory is reused while it is still in cache. */
export class Arena implements Allocator {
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
    let position = gaps.length;
    while (position > 0 && gaps[position - 1].end > start) position--;
    if (gaps[position]?.start === freed.end) freed.end = gaps.splice(position, 1)[0].end;
    if (gaps[position - 1]?.end === start) freed.start = gaps.splice(--position, 1)[0].start;
    gaps.splice(position, 0, freed);
  }
}

/** Adds what is in use at each moment. What a loop finds or leaves behind is in use from its start to its end. */
function addMoments(statements: readonly Statement<unknown>[], level: number, moments: Allocation[][]): void {
  for (const statement of statements) {
    if (!('body' in statement)) {
      moments.push(touchedBy(statement));
      continue;
    }
    const lasting = [statement.going.owner, ...statement.stacks.map(({ owner }) => owner)];
    const start = moments.push(lasting);
    addMoments(statement.body, level + 1, moments);
    for (const moment of moments.slice(start))
      lasting.push(...moment.filter((allocation) => allocation.level <= level));
    moments.push(lasting);
  }
}

/** When each of some allocations is first and last needed. It numbers them. */
export class Lifetimes {
  readonly allocations: readonly Allocation[];
  /** In order of time: an allocation's index where it starts, and the complement of that where it ends. */
  readonly #events: number[] = [];
  readonly #bytes: readonly Size[];

  /** Takes the allocations that are in use at each moment. */
  constructor(moments: readonly (readonly Allocation[])[]) {
    const lastUse = new Map<Allocation, number>();
    for (const [time, moment] of moments.entries()) for (const allocation of moment) lastUse.set(allocation, time);
    this.allocations = [...lastUse.keys()];
    for (const [index, allocation] of this.allocations.entries()) allocation.index = index;
    this.#bytes = this.allocations.map(({ bytes }) => bytes);
    let started = 0;
    for (const [time, moment] of moments.entries()) {
      for (const { index } of moment) if (index === started) this.#events.push(started++);
      for (const allocation of moment) {
        if (lastUse.get(allocation) !== time) continue;
        this.#events.push(~allocation.index);
        lastUse.delete(allocation);
      }
    }
  }

  /** Gives them places in which they do not meet, by their indices. */
  layOut(numbers: Float64Array, alignment: number, arena: Allocator): number[] {
    const places: number[] = [];
    const sizes: number[] = [];
    for (const event of this.#events) {
      if (event < 0) {
        arena.release(places[~event], sizes[~event]);
        continue;
      }
      sizes[event] = Math.max(1, Math.ceil(numberIn(numbers, this.#bytes[event]) / alignment)) * alignment;
      places[event] = arena.take(sizes[event]);
    }
    return places;
  }
}

export class MemoryPlan {
  /** The constants that runs read. */
  readonly constants: readonly Allocation[];
  /** Of those, what serves few other traces. */
  readonly tableBytes: number;
  readonly #computedBytes: number;
  readonly #working: Lifetimes;

  constructor(trace: Trace<unknown>) {
    const first = trace.inputs.map(({ allocation }) => allocation);
    const moments = [first];
    addMoments(trace.everyRun, EVERY_RUN, moments);
    moments.push(trace.outputs.map(({ allocation }) => allocation.owner));
    const used = new Set(moments.flat());
    for (const { region } of trace.uploads) if (used.has(region.allocation)) first.push(region.allocation);

    this.#working = new Lifetimes(moments.map((moment) => moment.filter(({ isWorking }) => isWorking)));
    this.constants = [...used].filter(({ level }) => level === CONSTANT);
    this.tableBytes = bytesOf(this.constants.filter(({ isTable }) => isTable));
    this.#computedBytes = bytesOf([...new Set(trace.setUp.flatMap(touchedBy))].filter(({ data }) => !data));
  }

  /** The place of each allocation of working memory in one run, by its index. */
  layOut(numbers: Float64Array, alignment: number, arena: Allocator): number[] {
    const places = this.#working.layOut(numbers, alignment, arena);
    checkLimit('planBytes', arena.size + this.#computedBytes, 'the memory that these shapes need, in bytes,');
    return places;
  }
}

const bytesOf = (constants: readonly Allocation[]): number =>
  constants.reduce((sum, { bytes }) => sum + sampleOf(bytes), 0);
