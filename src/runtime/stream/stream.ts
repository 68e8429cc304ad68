import { fail, quote } from '../../ir/errors.js';
import { extract } from '../../ir/extract.js';
import type { Value } from '../../ir/graph.js';
import type { Feeds, Model, Results, TensorLike } from '../../ir/model.js';
import type { Data, Tensor } from '../../ir/tensor.js';
import { copyOf } from '../../ir/tensor-tools.js';
import { type Engine, jobOf } from '../engine.js';
import { readFeeds } from '../feeds.js';
import type { Job } from '../job.js';
import { checkSupported } from '../supported.js';
import type { Task } from '../task.js';
import { type Carried, carriedValues, startingState } from './carry.js';
import { type Contents, StatePort } from './state.js';

/** What a stream carries from run to run. */
export interface StreamOptions {
  /** Maps an input to the output that feeds it next time. By default, `past_key_values.*` is fed by `present.*`. */
  readonly carry?: Readonly<Record<string, string>>;
  /** What carried inputs start as. By default they are empty along an axis that grows, and else zeros. */
  readonly initial?: Readonly<Record<string, TensorLike>>;
}

/** What all streams of an executor that carry the same values share. */
export interface StreamJob {
  readonly job: Job;
  readonly carried: readonly Carried[];
  readonly ports: readonly StatePort[];
  readonly fed: readonly Value[];
  readonly resultNames: readonly string[];
}

export function streamJob(model: Model<unknown, unknown>, engine: Engine, carry: StreamOptions['carry']): StreamJob {
  const carried = carriedValues(model, carry);
  const ports = carried.map(({ input }) => new StatePort(engine.backend, input.name, input.dtype));
  const fed = model.graph.inputs.filter((value) => !carried.some(({ input }) => input === value));
  const resultNames = model.outputs
    .map(({ name }) => name)
    .filter((name) => !carried.some(({ outputName }) => outputName === name));
  const { graph } = extract(model.graph, {
    inputs: [...fed, ...carried.map(({ input }) => input)],
    outputs: [...resultNames.map((name) => model.value(name)), ...carried.map(({ output }) => output)],
  });
  checkSupported(graph);
  const reads = [...fed.map(() => undefined), ...ports];
  const writes = [...resultNames.map(() => undefined), ...ports];
  return { job: jobOf(graph, { reads, writes }), carried, ports, fed, resultNames };
}

/** Runs of one model that hand values on to each other, in the backend's memory. `executor.stream()` makes one. */
export class Stream {
  readonly #engine: Engine;
  readonly #shared: StreamJob;
  readonly #initial: ReadonlyMap<string, Tensor>;
  /** There are none until the first run has told the batch size. */
  #contents: Contents[] = [];
  #disposed = false;

  /** @internal */
  constructor(engine: Engine, shared: StreamJob, initial: StreamOptions['initial'] = {}) {
    this.#engine = engine;
    this.#shared = shared;
    const given = shared.carried.map(({ input }) => input).filter(({ name }) => initial[name] !== undefined);
    const data = readFeeds(given, initial) as Tensor[];
    this.#initial = new Map(given.map(({ name }, position) => [name, copyOf(data[position])]));
  }

  /** As an executor's `run`, but carried values are neither fed nor given back. A run that fails leaves them as they were. */
  async run(feeds: Feeds): Promise<Results> {
    this.#checkOpen();
    const { carried, fed } = this.#shared;
    const twice = carried.find(({ input }) => feeds?.[input.name] !== undefined);
    if (twice)
      fail('INVALID_FEED', `The input ${quote(twice.input.name)} is carried. Give its first value as \`initial\`.`);
    return this.#engine.enqueue(readFeeds(fed, feeds), (data) => this.#compute(data));
  }

  *#compute(data: readonly Data[]): Task<Results> {
    const { job, carried, ports, fed, resultNames } = this.#shared;
    const isFirst = this.#contents.length === 0;
    if (isFirst) {
      const starts = carried.map((value) => this.#initial.get(value.input.name) ?? startingState(value, fed, data));
      this.#contents = starts.map((start) => ({
        dims: start.dims,
        storage: this.#engine.backend.createVariable(start),
      }));
    }
    for (const [position, port] of ports.entries()) port.contents = this.#contents[position];
    try {
      const results = yield* this.#engine.run(job, data);
      return Object.fromEntries(resultNames.map((name, position) => [name, results[position] as Tensor]));
    } catch (error) {
      // The batch size came from these feeds.
      if (isFirst) this.#free();
      throw error;
    }
  }

  #free(): void {
    for (const { storage } of this.#contents.splice(0)) this.#engine.backend.freeVariable(storage);
  }

  #checkOpen(): void {
    if (this.#disposed) fail('DISPOSED', 'The stream has been disposed.');
  }

  /** Makes the next run a first one again, with any batch size. Runs that are under way end first. */
  reset(): void {
    this.#checkOpen();
    this.#engine.afterPending(() => this.#free());
  }

  /** Frees the state, once the runs that are under way have ended. The executor goes on. */
  dispose(): void {
    if (!this.#disposed) this.reset();
    this.#disposed = true;
  }

  [Symbol.dispose](): void {
    this.dispose();
  }
}
