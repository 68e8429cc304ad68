/** Lists the actions of one trace, each at its own level, from templates that it records or has at hand. */

import type { DType } from '../../ir/dtype.js';
import type { Op } from '../../ir/graph.js';
import type { OpenView } from '../../kernels/schedule.js';
import { productOf } from '../../kernels/sizes/arithmetic.js';
import type { Size } from '../../kernels/sizes/tape.js';
import { isDense } from '../../kernels/views.js';
import { Allocation, denseLayout, type Region, regionKey, type Statement } from './actions.js';
import type { Buffer, Recorder } from './steps.js';
import { type Contents, recordTemplate, shortened, type Template } from './template.js';

/** What to emit. `key` stands for all that `lower` depends on, but for its operands. */
export interface Recipe<S> {
  readonly key: string;
  /** The least level of its results. */
  readonly level: number;
  lower(s: S, operands: readonly OpenView[]): readonly OpenView[];
}

export class Emitter<Call, S extends Recorder<Call>> {
  readonly #templates = new Map<string, Template<Call>>();
  /** By level: the constants' steps, the tables', the run's, and those of each loop that is open. */
  readonly statements: Statement<Call>[][] = [[], [], []];
  /** What other tasks need not compute again. */
  readonly #shared = new Map<string, Allocation>();
  readonly #storage: S;
  #allocationCount = 0;

  constructor(private readonly newSchedule: () => S) {
    this.#storage = newSchedule();
  }

  /** That of the innermost loop that is open, or else of the run. */
  get level(): number {
    return this.statements.length - 1;
  }

  get canLocateRows(): boolean {
    return !!this.#storage.locateRow;
  }

  /** Dense, row-major memory, of the current level unless another is given. */
  allocate(dtype: DType, dims: readonly Size[], level = this.level, key = `${this.#allocationCount++}`): Region {
    const allocation = new Allocation(this.#storage.bytesFor(dtype, productOf(dims)), level, key);
    return { allocation, layout: denseLayout(dtype, dims), level };
  }

  /** Gives the statements that `emitTrip` adds at the level of a new loop. */
  loopBody(emitTrip: () => void): Statement<Call>[] {
    const level = this.statements.push([]) - 1;
    emitTrip();
    // These were copies of one trip's values.
    for (const [key, allocation] of this.#shared) if (allocation.level === level) this.#shared.delete(key);
    return this.statements.pop() as Statement<Call>[];
  }

  emit(recipe: Recipe<S>, operands: readonly Region[], ops: readonly Op[]): Region[] {
    const template = this.#templateOf(recipe, operands);
    const allocations = operands.map(({ allocation }) => allocation);
    const isComputed = allocations.map(() => false);
    for (const { buffer, contents } of template.buffers) {
      const key = contents && keyOf(contents, allocations);
      const found = key === undefined ? undefined : this.#shared.get(key);
      isComputed.push(found !== undefined);
      allocations.push(found ?? this.#allocationFor(buffer, contents, key, allocations));
    }
    for (const { step, level, writes } of template.steps) {
      if (writes.some((index) => !isComputed[index])) this.statements[level].push({ step, allocations, ops });
    }
    return template.outputs.map(({ buffer, layout }) => ({
      allocation: allocations[buffer],
      layout,
      level: recipe.level,
    }));
  }

  #templateOf({ key, level, lower }: Recipe<S>, operands: readonly Region[]): Template<Call> {
    let fullKey = `${this.level} ${key}`;
    for (const operand of operands) fullKey += regionKey(operand);
    let template = this.#templates.get(fullKey);
    if (!template) {
      template = recordTemplate<Call, S>(
        Object.assign(this.newSchedule(), { level: this.level }),
        operands,
        level,
        lower,
      );
      this.#templates.set(fullKey, template);
    }
    return template;
  }

  #allocationFor(
    buffer: Buffer,
    contents: Contents | undefined,
    key: string | undefined,
    before: readonly Allocation[],
  ): Allocation {
    const { bytes, level, data, packingOf } = buffer;
    const allocation = new Allocation(bytes, level, key ?? `${this.#allocationCount++}`);
    allocation.data = data;
    allocation.isTable = contents?.operands.length === 0;
    const source = packingOf && before[packingOf.source.index];
    if (source?.data && source.bytes === packingOf?.bytes) allocation.packingOf = { source, unpack: packingOf.unpack };
    if (key !== undefined) this.#shared.set(key, allocation);
    return allocation;
  }

  /** The same elements, dense and row-major. */
  dense(region: Region, ops: readonly Op[]): Region {
    if (isDense(region.layout)) return region;
    return this.emit({ key: 'dense', level: region.level, lower: (s, [view]) => [s.dense(view)] }, [region], ops)[0];
  }

  /** Copies at the current level, whatever the levels of the two. */
  copy(from: Region, to: Region, ops: readonly Op[]): void {
    const lower = (s: S, [source, target]: readonly OpenView[]) => {
      s.copy(source, target);
      return [];
    };
    this.emit({ key: 'copy', level: this.level, lower }, [from, { ...to, level: this.level }], ops);
  }
}

function keyOf({ key, operands }: Contents, allocations: readonly Allocation[]): string {
  if (operands.length === 0) return key;
  let operandKeys = '';
  for (const index of operands) operandKeys += `(${allocations[index].key})`;
  return shortened(key + operandKeys);
}
