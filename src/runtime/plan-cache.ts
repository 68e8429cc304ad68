/** Finds a plan that serves a job's data, and binds it to their sizes. All that it keeps is bounded in bytes. */
import { type Data, isMap, Tensor } from '../ir/tensor.js';
import { copyOf } from '../ir/tensor-tools.js';
import { formatType, typeOfData } from '../ir/value-type.js';
import { constantKey, contentKey, identityOf } from '../ops/keys.js';
import { isState } from './backend.js';
import type { Job } from './job.js';
import { type Given, isSizeTensor, makePlan, type Plan, type PlanRequest } from './planner.js';
import { RecentMap } from './recent.js';
import type { Sizes } from './sizes/sizes.js';

const MEBIBYTE = 2 ** 20;
/** A job has several plans only where a guard fails, as when a flag picks another branch. */
const MOST_PLAN_BYTES = 64 * MEBIBYTE;
/** So many plans stay whatever they weigh, or two for each part of the longest run. A run must not evict the next one's. */
const LEAST_PLANS = 8;
const PLANS_FOR_A_PART = 2;
/** Sizes are cheap to work out, so this only has to hold a few that take turns. */
const MOST_SIZED_PLANS = 128;

/** A plan with the sizes of one run. */
export interface SizedPlan {
  readonly plan: Plan;
  readonly sizes: Sizes;
}

/** The plans of one job for inputs of the same types and ranks, the one that last served first. */
interface Entry {
  readonly plan: Plan;
  readonly family: string;
}

interface Call {
  readonly job: Job;
  readonly inputs: readonly Given['data'][];
  /** Tensors that never change, so that the body of a loop can be planned for them. */
  readonly constants: ReadonlySet<unknown>;
}

function isConstant({ job, inputs, constants }: Call, position: number): boolean {
  const input = inputs[position];
  return input instanceof Tensor && (constants.has(input) || (job.byValue[position] && !isSizeTensor(input)));
}

function tensorKey({ job, constants }: Call, input: Tensor, position: number, sizes: boolean): string {
  if (constants.has(input)) return constantKey(input);
  if (job.byValue[position] && (sizes || !isSizeTensor(input))) return contentKey(input);
  return `${input.type}${sizes ? `[${input.dims}]` : input.dims.length}`;
}

/** Equal for inputs of the same sizes, or without `sizes`, for those that one plan might. */
function keyOf(call: Call, sizes: boolean): string {
  const { job, inputs } = call;
  let key = `${identityOf(job)}`;
  inputs.forEach((input, position) => {
    if (job.reads[position] && !isState(job.reads[position])) return;
    if (input === null || Array.isArray(input) || isMap(input)) key += ` ${formatType(typeOfData(input as Data))}`;
    else key += ` ${tensorKey(call, input as Tensor, position, sizes)}`;
  });
  return key;
}

export class PlanCache {
  readonly #families = new Map<string, Entry[]>();
  readonly #plans = new RecentMap<Plan, Entry>(
    MOST_PLAN_BYTES,
    (entry) => this.#forget(entry),
    ({ plan }) => plan.heldBytes,
  );
  readonly #sized = new RecentMap<string, SizedPlan & { readonly entry: Entry }>(MOST_SIZED_PLANS);
  #leastPlans = LEAST_PLANS;

  /** `data` has one item for each input that is no variable. `part` counts the plans of this run so far, from 1. */
  obtain(
    job: Job,
    data: readonly Data[],
    constants: ReadonlySet<unknown>,
    part: number,
    request: () => PlanRequest,
  ): SizedPlan {
    this.#leastPlans = Math.max(this.#leastPlans, PLANS_FOR_A_PART * part);
    let next = 0;
    const inputs = job.graph.inputs.map((_, position) => job.reads[position] ?? data[next++]);
    const call = { job, inputs, constants };
    const sized = this.#sized.obtain(keyOf(call, true), () => this.#find(call, request));
    this.#plans.obtain(sized.plan, () => sized.entry);
    return sized;
  }

  #find(call: Call, request: () => PlanRequest): SizedPlan & { entry: Entry } {
    const { job, inputs, constants } = call;
    const family = keyOf(call, false);
    const entries = this.#families.get(family) ?? [];
    // The sizes outlive the call, and the caller may then write to what it fed.
    const kept = inputs.map((input, position) =>
      job.byValue[position] && input instanceof Tensor && !constants.has(input) ? copyOf(input) : input,
    );
    for (const entry of entries) {
      const sizes = entry.plan.program.solve(kept);
      if (!sizes) continue;
      this.#families.set(family, [entry, ...entries.filter((other) => other !== entry)]);
      return { plan: entry.plan, sizes, entry };
    }
    const given = kept.map((data, position) => ({ data, isConstant: isConstant(call, position) }));
    const entry = { plan: makePlan(job, given, request()), family };
    const sizes = entry.plan.program.solve(kept);
    if (!sizes) throw new Error('A plan does not serve the sizes that it was made for.');
    this.#families.set(family, [entry, ...entries]);
    return { plan: entry.plan, sizes, entry };
  }

  #forget(entry: Entry): void {
    this.#sized.evict((sized) => sized.entry === entry);
    entry.plan.compiled?.segment.dispose();
    const others = this.#families.get(entry.family)?.filter((other) => other !== entry) ?? [];
    if (others.length > 0) this.#families.set(entry.family, others);
    else this.#families.delete(entry.family);
  }

  /** Disposes of what was used longest ago. No segment may be running. */
  trim(): void {
    this.#plans.trim(() => this.#plans.size <= this.#leastPlans);
    this.#sized.trim();
  }

  clear(): void {
    this.#plans.evict(() => true);
  }
}
