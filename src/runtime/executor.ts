import { fail } from '../ir/errors.js';
import { extract } from '../ir/extract.js';
import type { Value } from '../ir/graph.js';
import { type Feeds, Model, type Results } from '../ir/model.js';
import { checkKeys } from '../ir/options.js';
import type { Data, Tensor } from '../ir/tensor.js';
import { detached } from '../passes/detach.js';
import type { BackendName } from './backend.js';
import { copyData, Engine, jobOf, type RunOptions } from './engine.js';
import type { Fallback } from './fallbacks.js';
import { checkNamedDims, readFeeds } from './feeds.js';
import type { Job } from './job.js';
import { type Profile, profiled } from './profile.js';
import { RecentMap } from './recent.js';
import { Stream, type StreamJob, type StreamOptions, streamJob } from './stream/stream.js';
import { checkSomeOutputSupported, checkSupported } from './supported.js';
import type { Task } from './task.js';

/** Which values a run gives, in place of the model's outputs. They may be any values of the main graph. */
interface Fetch<Name extends string> {
  readonly outputs: readonly Name[];
}

/** The part of the model that one set of outputs and of overridden initializers takes. */
interface Variant {
  readonly job: Job;
  readonly inputs: readonly Pick<Value, 'name' | 'type'>[];
  readonly names: readonly string[];
}

const MOST_VARIANTS = 32;

/** Runs a model. It plans once, and binds that plan to the sizes of each run. */
export class Executor<In = Feeds, Out = Results> {
  readonly #model: Model<In, Out>;
  readonly #engine: Engine;
  readonly #variants = new RecentMap<string, Variant>(MOST_VARIANTS);
  readonly #streamJobs = new RecentMap<string, StreamJob>(MOST_VARIANTS);
  readonly #overridable: ReadonlyMap<string, Value>;
  readonly #hasBackward: boolean;

  private constructor(model: Model<In, Out>, engine: Engine) {
    this.#model = model;
    this.#engine = engine;
    this.#overridable = new Map(
      model.graph.constants.filter((value) => value.overridable).map((value) => [value.name, value]),
    );
    this.#hasBackward = model.graph.ops.some(({ phase }) => phase === 'backward');
  }

  /** Fails if every output needs an op that is not known here, or if a backend that is named cannot start. */
  static async create<In, Out>(model: Model<In, Out>, options: RunOptions = {}): Promise<Executor<In, Out>> {
    if (!(model instanceof Model))
      fail('INVALID_ARGUMENT', 'Executor.create takes a model, from `await loadModel()` or from a builder.');
    checkSomeOutputSupported(model.graph);
    const own = new Model<In, Out>(detached(model.graph), { outputs: model.details.outputs });
    return new Executor(own, await Engine.create(options));
  }

  /** The backend in use. */
  get backend(): BackendName {
    return this.#engine.backend.name;
  }

  get threads(): number {
    return this.#engine.backend.threads;
  }

  /** Why `auto` did not take a faster backend, and why there are not more threads. Empty if nothing stood in the way. */
  get reasons(): readonly string[] {
    return this.#engine.reasons;
  }

  /** The nodes that have run on the reference backend so far, for lack of a kernel. */
  get fallbacks(): readonly Fallback[] {
    return this.#engine.fallbacks;
  }

  /** The results are the caller's to keep. The feeds may be reused as soon as the promise is returned. */
  run(feeds: In, options?: { outputs?: undefined }): Promise<Out>;
  run<Name extends string>(feeds: In, options: Fetch<Name>): Promise<Record<Name, Tensor>>;
  async run(feeds: In, options?: Partial<Fetch<string>>): Promise<unknown> {
    const { variant, data } = this.#read(feeds, options?.outputs);
    return this.#engine.enqueue(data, (inputs) => this.#compute(variant, inputs, true));
  }

  /** As `run`, on the calling thread. The CPU backends have it. */
  runSync(feeds: In, options?: { outputs?: undefined }): Out;
  runSync<Name extends string>(feeds: In, options: Fetch<Name>): Record<Name, Tensor>;
  runSync(feeds: In, options?: Partial<Fetch<string>>): unknown {
    if (!this.#engine.backend.runsSynchronously)
      fail('INVALID_ARGUMENT', `${this.backend} cannot run synchronously: use \`await executor.run()\`.`);
    const { variant, data } = this.#read(feeds, options?.outputs);
    return this.#engine.now(this.#compute(variant, data, false));
  }

  /** Starts a series of runs whose state, such as a key-value cache, stays on the backend. Each stream has its own. */
  stream(options: StreamOptions = {}): Stream {
    checkKeys('stream', options, ['carry', 'initial']);
    const { carry, initial } = options;
    this.#streamJobs.trim();
    const shared = this.#streamJobs.obtain(JSON.stringify([carry]), () => streamJob(this.#model, this.#engine, carry));
    return new Stream(this.#engine, shared, initial);
  }

  /** Runs once to warm up, and again to time each kernel. */
  async profile(feeds: In): Promise<Profile> {
    const { variant, data } = this.#read(feeds, undefined);
    const engine = this.#engine;
    return engine.enqueue(data.map(copyData), function* (inputs) {
      yield* engine.run(variant.job, inputs);
      return yield* profiled(engine, engine.run(variant.job, inputs));
    });
  }

  *#compute({ job, names }: Variant, inputs: readonly Data[], mayWait: boolean): Task<Record<string, Data>> {
    const results = yield* this.#engine.run(job, inputs, mayWait);
    return Object.fromEntries(names.map((name, position) => [name, results[position]]));
  }

  #read(feeds: In, outputs: readonly string[] | undefined): { variant: Variant; data: Data[] } {
    if (outputs && !Array.isArray(outputs)) fail('INVALID_ARGUMENT', 'outputs must be a list of names.');
    const fed = Object.entries(feeds ?? {}).flatMap(([name, feed]) => (feed === undefined ? [] : [name]));
    const overridden = fed.filter((name) => this.#overridable.has(name)).sort();
    this.#variants.trim();
    const variant = this.#variants.obtain(JSON.stringify([outputs, overridden]), () =>
      this.#variantFor(outputs, overridden),
    );
    const data = readFeeds(variant.inputs, feeds);
    if (this.#hasBackward) checkNamedDims(variant.inputs, data);
    return { variant, data };
  }

  #variantFor(outputs: readonly string[] | undefined, overridden: readonly string[]): Variant {
    const model = this.#model;
    const names = [...(outputs ?? model.outputs.map(({ name }) => name))];
    const inputs = [...model.graph.inputs, ...overridden.map((name) => this.#overridable.get(name) as Value)];
    const { graph } = extract(model.graph, { inputs, outputs: outputs?.map((name) => model.value(name)) });
    checkSupported(graph);
    return {
      job: jobOf(graph),
      names,
      inputs: inputs.map(({ name, type, overridable }) => ({ name, type: overridable ?? type })),
    };
  }

  /** Frees the executor's memory, once the runs that are under way have ended. */
  dispose(): void {
    this.#engine.dispose();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }
}
