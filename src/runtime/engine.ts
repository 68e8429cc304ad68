import { fail, quote, suggest } from '../ir/errors.js';
import type { EvaluateContext, Graph, Value } from '../ir/graph.js';
import { isOp } from '../ir/match.js';
import { mixKey } from '../ir/random.js';
import { type Data, isMap, Tensor } from '../ir/tensor.js';
import { copyOf } from '../ir/tensor-tools.js';
import { OPTIMIZATIONS } from '../passes/optimize.js';
import { type Backend, type BackendName, isState, type KernelTiming, type VariablePorts } from './backend.js';
import { chooseBackend } from './choose-backend.js';
import { ConstantFolder } from './constant-folder.js';
import { evaluateAnew } from './evaluate.js';
import type { Fallback } from './fallbacks.js';
import type { Job } from './job.js';
import { PlanCache, type SizedPlan } from './plan-cache.js';
import type { PlanRequest } from './planner.js';
import { sizeTensorOf } from './sizes/sizes.js';
import { finish, finishNow, settled, type Task } from './task.js';

/** How and where to run. */
export interface RunOptions {
  /** `'auto'`, the default, takes `native` where that works, and otherwise `wasm`. */
  readonly backend?: BackendName | 'auto';
  /** By default, as many as the process has cores to itself. */
  readonly threads?: number;
  /** `false` makes it an error that a node has no kernel on the backend. */
  readonly fallback?: boolean;
  /** Decides what random ops draw. */
  readonly seed?: number;
  /** Optimizations to switch off, by name, to measure them or to narrow a fault down. */
  readonly disable?: readonly string[];
  /** An instruction set to keep to, for tests. @internal */
  readonly target?: string;
}

/** What a profiled run gathers. */
export interface Recording {
  readonly timings: KernelTiming[];
  arenaBytes: number;
}

export const copyData = (data: Data): Data =>
  data instanceof Tensor ? copyOf(data) : isMap(data) ? new Map(data) : (data?.map(copyData) ?? null);

/** With such a flag known from the start, nothing is computed for the branch that it does not take. */
const picksBranch = ({ uses }: Value): boolean => uses.some(({ op, position }) => isOp(op, 'If') && position === 0);

/** A graph to run, some of whose inputs and outputs may be variables. */
export const jobOf = (graph: Graph, { reads = [], writes = [] }: Partial<VariablePorts> = {}): Job => ({
  graph,
  reads,
  writes,
  byValue: graph.inputs.map((input, position) => !reads[position] && picksBranch(input)),
});

/** What one run of a job, or of a subgraph within it, carries from plan to plan. */
interface Run {
  readonly backend: Backend;
  readonly mayWait: boolean;
  /** Results that nothing else refers to, so that they need no copy. */
  unshared: Set<Data>;
  /** The plans' own constants, as far as they are handed to host ops. */
  readonly constants: Set<Data>;
}

/** Plans and runs graphs on one backend, one call after another. Executors and trainers each have one. */
export class Engine {
  readonly fallbacks: Fallback[] = [];
  /** While this is set, runs are profiled into it. */
  recording: Recording | undefined;
  readonly #plans = new PlanCache();
  readonly #folder = new ConstantFolder();
  readonly #noted = new Set<string>();
  readonly #bodies = new WeakMap<Graph, Job>();
  readonly #seed: number;
  #round = 0;
  #keysDrawn = 0;
  #pending: Promise<unknown> | undefined;
  #disposed = false;

  private constructor(
    readonly backend: Backend,
    /** Why a faster backend, or more threads, are not in use. */
    readonly reasons: readonly string[],
    private readonly options: RunOptions,
    private readonly without: ReadonlySet<string>,
  ) {
    this.#seed = options.seed ?? Math.random();
  }

  static async create(options: RunOptions): Promise<Engine> {
    const { backend: name = 'auto', threads, target, seed = 0, disable = [] } = options;
    if (!Number.isFinite(seed)) fail('INVALID_ARGUMENT', `seed must be a finite number, not ${seed}.`);
    const unknown = disable.find((pass) => !OPTIMIZATIONS.includes(pass));
    if (unknown !== undefined)
      fail('INVALID_ARGUMENT', `There is no optimization ${quote(unknown)}. ${suggest(unknown, OPTIMIZATIONS)}`);
    const without = new Set(disable);
    const { backend, reasons } = await chooseBackend(name, { threads, without, target });
    return new Engine(
      backend,
      [...reasons, ...(backend.threadsReason ? [backend.threadsReason] : [])],
      options,
      without,
    );
  }

  /** Makes what random ops draw from now on a function of the seed and this number, such as a training step's. */
  restartRandom(round: number): void {
    [this.#round, this.#keysDrawn] = [round, 0];
  }

  /**
   * Runs a task at once, or else after those that are under way. In that case `inputs` are copied first, so the caller
   * may always reuse its arrays as soon as this returns.
   */
  async enqueue<T>(inputs: readonly Data[], task: (inputs: readonly Data[]) => Task<T>): Promise<T> {
    this.#checkOpen();
    const kept = this.#pending ? inputs.map(copyData) : inputs;
    const start = () => finish(this.#afterTrimming(task(kept)));
    const result = this.#pending ? this.#pending.then(start) : start();
    if (result instanceof Promise) {
      const release = () => {
        if (this.#pending === pending) this.#pending = undefined;
      };
      const pending: Promise<void> = result.then(release, release);
      this.#pending = pending;
    }
    return result;
  }

  /** Runs a task that does not wait. */
  now<T>(task: Task<T>): T {
    this.#checkOpen();
    if (this.#pending) fail('INVALID_ARGUMENT', 'A run is still under way: await it before a synchronous one.');
    return finishNow(this.#afterTrimming(task));
  }

  *#afterTrimming<T>(task: Task<T>): Task<T> {
    this.#plans.trim();
    return yield* task;
  }

  #checkOpen(): void {
    if (this.#disposed) fail('DISPOSED', 'It has been disposed.');
  }

  /** Takes one item for each input that is no variable, and gives one, the caller's own, for each such output. */
  *run(job: Job, inputs: readonly Data[], mayWait = true): Task<Data[]> {
    const run: Run = { backend: this.backend, mayWait, unshared: new Set(), constants: new Set() };
    const results = yield* this.#run(job, inputs, run);
    return results.map((data) => (run.unshared.delete(data) ? data : copyData(data)));
  }

  *#run(first: Job, inputs: readonly Data[], run: Run): Task<Data[]> {
    let data = inputs as Data[];
    for (let job: Job | undefined = first, part = 1; job; part++) {
      const sized: SizedPlan = this.#plans.obtain(job, data, run.constants, part, () => this.#contextFor(run.backend));
      data = yield* this.#follow(sized, data, run);
      job = sized.plan.rest;
      // What is not handed on may be collected.
      if (job) run.unshared = new Set(data.filter((item) => run.unshared.has(item)));
    }
    return data;
  }

  #contextFor(backend: Backend): PlanRequest {
    const noteFallbacks = (fallbacks: readonly Fallback[]) => {
      if (this.options.fallback === false && fallbacks.length > 0) {
        const listed = fallbacks.map(({ node, reason }) => `\n  ${quote(node)}: ${reason}`);
        fail('NO_KERNEL', `With fallback: false, every node needs a kernel.${listed.join('')}`);
      }
      for (const fallback of fallbacks) {
        const key = `${fallback.node} ${fallback.reason}`;
        if (!this.#noted.has(key)) this.fallbacks.push(fallback);
        this.#noted.add(key);
      }
    };
    return { backend, folder: this.#folder, without: this.without, noteFallbacks };
  }

  *#follow(sized: SizedPlan, inputs: readonly Data[], run: Run): Task<Data[]> {
    const { mayWait, unshared } = run;
    const { plan, sizes } = sized;
    const { usedLater } = plan;
    const held = new Map<Value, Data>(plan.inputs.map((value, position) => [value, inputs[position]]));
    const hold = (values: readonly Value[], data: readonly Data[]) =>
      values.forEach((value, i) => void held.set(value, data[i]));
    const dataOf = (value: Value): Data => {
      const tensor = sizeTensorOf(value);
      return value.constant ?? (tensor ? sizes.tensor(tensor) : (held.get(value) as Data));
    };
    for (const [key, seed] of plan.randomKeys) {
      held.set(
        key,
        new Tensor('uint32', Uint32Array.of(mixKey(seed ?? this.#seed, this.#round, this.#keysDrawn++)), []),
      );
    }
    // The caller may write to its feeds as soon as anything is waited for.
    const secure = <T>(result: T, alsoUsed: readonly Value[] = []): T => {
      if (!(result instanceof Promise)) return result;
      for (const value of [...usedLater, ...alsoUsed]) {
        const data = held.get(value);
        if (data && !unshared.has(data)) held.set(value, copyData(data));
      }
      return result;
    };

    if (plan.compiled) {
      const { segment, inputs: reads, outputs, stored } = plan.compiled;
      const states = stored.flatMap(({ value, variable }) =>
        isState(variable) ? { state: variable, dims: sizes.dims(value.shape) } : [],
      );
      for (const { state, dims } of states) yield* settled(secure(state.reserve(dims), reads));
      const results = yield* settled(
        secure(segment.run(sizes, reads.map(dataOf) as Tensor[], mayWait, this.recording?.timings)),
      );
      if (this.recording) this.recording.arenaBytes = Math.max(this.recording.arenaBytes, segment.arenaBytes);
      if (segment.ownsResults) for (const result of results) unshared.add(result);
      hold(outputs, results);
      for (const { state, dims } of states) state.resize(dims);
    }
    for (const value of usedLater) {
      const variable = plan.variables.get(value);
      if (variable && !held.has(value)) held.set(value, yield* settled(secure(variable.read())));
      if (value.constant && plan.hostOps.length > 0) run.constants.add(value.constant);
    }
    for (const op of plan.hostOps) {
      const start = performance.now();
      hold(
        op.outputs,
        evaluateAnew(
          op,
          op.inputs.map((input) => input && dataOf(input)),
          this.#hostContext(run),
        ),
      );
      if (op.subgraphs.length > 0) continue;
      const milliseconds = performance.now() - start;
      this.recording?.timings.push({
        kernel: `${op.definition.type} (reference)`,
        nodes: [op.name],
        milliseconds,
        flops: 0,
        bytes: 0,
      });
    }
    return plan.results.map(dataOf);
  }

  #hostContext({ backend, constants }: Run): EvaluateContext {
    return {
      runGraph: (graph, inputs) => {
        const job = this.#bodies.get(graph) ?? jobOf(graph);
        this.#bodies.set(graph, job);
        const { subgraphBackend } = backend;
        if (subgraphBackend !== backend) {
          const reason = `${backend.name} leaves subgraphs that kernels alone cannot run to ${subgraphBackend.name}`;
          this.#contextFor(backend).noteFallbacks([{ node: graph.name, op: 'subgraph', reason }]);
        }
        // A plan that is evicted here has run its compiled part, which is all that disposing takes from it.
        this.#plans.trim();
        return finishNow(
          this.#run(job, inputs, { backend: subgraphBackend, mayWait: false, unshared: new Set(), constants }),
        );
      },
    };
  }

  /** Does something at once, or else after the calls that are under way and before any later one. */
  afterPending(work: () => void): void {
    if (this.#pending) this.#pending.then(work);
    else work();
  }

  /** Frees everything, once the calls that are under way have ended. */
  dispose(): void {
    if (this.#disposed) return;
    this.#disposed = true;
    this.afterPending(() => {
      this.backend.dispose();
      this.#plans.clear();
    });
  }
}
