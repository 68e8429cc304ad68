/** Finds the plan for a job and its data, and makes it where there is none yet. */
import { type Data, Tensor } from '../ir/tensor.js';
import { copyOf } from '../ir/tensor-tools.js';
import { formatType, tensorType, typeOfData } from '../ir/value-type.js';
import { constantKey, contentKey, identityOf } from '../passes/keys.js';
import { type Job, makePlan, type Plan, type PlanContext } from './planner.js';
import { RecentMap } from './recent.js';

/** Bounds the memory of plans when input shapes keep changing. A model with data-dependent shapes has several a run. */
const MOST_PLANS = 256;
/** A model of very many parts gets room for more. Otherwise each run would evict the plan that the next starts with. */
const PLANS_FOR_A_PART = 2;

export class PlanCache {
  readonly #plans = new RecentMap<string, Plan>(MOST_PLANS, (plan) => plan.compiled?.segment.dispose());
  readonly #constants = new WeakSet<Tensor>();
  #capacity = MOST_PLANS;

  /** Notes that a tensor never changes, so that the body of a loop can be planned for it. */
  markConstant(x: Tensor): void {
    this.#constants.add(x);
  }

  /** `data` has one item for each input that is no variable. `part` counts the plans of this run so far, from 1. */
  obtain(job: Job, data: readonly Data[], part: number, context: () => PlanContext): Plan {
    this.#capacity = Math.max(this.#capacity, PLANS_FOR_A_PART * part);
    let next = 0;
    const fed = job.graph.inputs.map((_, position) => (job.reads[position] ? undefined : data[next++]));
    const isFixed = (x: Data | undefined, position: number): x is Tensor =>
      x instanceof Tensor && (job.byValue[position] || this.#constants.has(x));
    let key = `${identityOf(job)}`;
    fed.forEach((x, position) => {
      if (x === undefined) return;
      if (isFixed(x, position)) key += ` ${this.#constants.has(x) ? constantKey(x) : contentKey(x)}`;
      else key += x instanceof Tensor ? ` ${x.type}${x.dims}` : ` ${formatType(typeOfData(x))}`;
    });
    return this.#plans.obtain(key, () => {
      const given = fed.map((x, position) => {
        const variable = job.reads[position];
        if (x === undefined) return { type: tensorType(variable?.type ?? 'float32', variable?.dims) };
        if (isFixed(x, position)) return { type: typeOfData(x), data: this.#constants.has(x) ? x : copyOf(x) };
        const declared = job.graph.inputs[position].type;
        return { type: x instanceof Tensor || declared.kind === 'unknown' ? typeOfData(x) : declared };
      });
      return makePlan(job, given, context());
    });
  }

  /** Disposes of the plans that were used longest ago. No compiled part may be running. */
  trim(): void {
    this.#plans.trim(this.#capacity);
  }

  clear(): void {
    this.#plans.trim(0);
  }
}
