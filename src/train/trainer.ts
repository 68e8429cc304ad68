import { blaming, blamingLater, fail, quote } from '../ir/errors.js';
import { type Feeds, Model, type Results } from '../ir/model.js';
import { checkKeys } from '../ir/options.js';
import type { Tensor } from '../ir/tensor.js';
import { fileAccess } from '../onnx/file-access.js';
import type { AnyModel } from '../passes/rewrite-model.js';
import type { BackendName } from '../runtime/backend.js';
import { Engine } from '../runtime/engine.js';
import type { Fallback } from '../runtime/fallbacks.js';
import { type Profile, profiled } from '../runtime/profile.js';
import { checkSupported } from '../runtime/supported.js';
import { copyBatch } from './batches/batch.js';
import type { Dataset } from './batches/data.js';
import { checkPath, encodeCheckpoint, restoreCheckpoint } from './checkpoint/index.js';
import { readBytes } from './formats/safetensors.js';
import { Learner, NO_METRICS } from './learner.js';
import { evaluate, predict, type Scores } from './loop/evaluate.js';
import { Fit, type FitOptions, type FitResult } from './loop/fit.js';
import type { Progress } from './loop/progress.js';
import { graphMetrics } from './metrics/data-metrics.js';
import { FREED_NOTE } from './models/free-batch-size.js';
import { type ExportedStep, exportStep } from './step/export-step.js';
import { cellName, type Setup, type SetupOptions, setUp } from './step/setup.js';
import { contentsFor, type NewParameters, withContents } from './weights/store.js';
import { WeightPool } from './weights/weight-pool.js';

/** What to train, to what end, and where. */
export interface TrainerOptions extends SetupOptions {
  /** Another trainer. Weights of the same name are then one set, on its backend, and have its values. */
  readonly share?: Trainer<unknown, unknown>;
  /** The processes that train together, each on its share of every batch: `await mpi()`, from `onnxgrad/mpi`. */
  readonly replicas?: Replicas;
}

/** The processes of one job. Each runs the same program. */
export interface Replicas {
  /** Which of them this is, counted from 0. */
  readonly rank: number;
  /** How many there are. */
  readonly size: number;
  /** @internal */
  createTrainer<In, Out>(model: Model<In, Out>, options: TrainerOptions): Promise<Trainer<In, Out>>;
}

/** What one step shows. All of it is from before the update. */
export interface StepResult<Name extends string = never> {
  readonly loss: number;
  /** The joint norm of the batch's gradients, before clipping. */
  readonly gradientNorm: number;
  readonly outputs: Record<Name, Tensor>;
}

const RUN_KEYS = ['backend', 'threads', 'fallback', 'seed', 'disable', 'target'];
const TRAINER_KEYS = [
  'loss',
  'optimizer',
  'trainable',
  'frozen',
  'clipNorm',
  'accumulate',
  'trainingMode',
  'recompute',
  'ema',
  'share',
  'replicas',
];

/** Trains a model's weights. They stay on the backend, and the model that was given never changes. */
export class Trainer<In = Feeds, Out = Results> {
  readonly #learner: Learner;
  readonly #progress: Progress = {};
  #isFitting = false;

  protected constructor(learner: Learner) {
    this.#learner = learner;
  }

  /** Fails if there is nothing to train, if a gradient is missing, or if a backend that is named cannot start. */
  static async create<In, Out>(model: Model<In, Out>, options: TrainerOptions): Promise<Trainer<In, Out>> {
    const replicas = options?.replicas;
    if (replicas === undefined)
      return Trainer.start(model, options, (...parts) => new Trainer<In, Out>(new Learner(...parts)));
    if (!replicas?.createTrainer) fail('INVALID_ARGUMENT', 'replicas must be what `await mpi()` gives.');
    return replicas.createTrainer(model, options);
  }

  /** @internal */
  protected static async start<Made>(
    model: AnyModel,
    options: TrainerOptions,
    make: (setup: Setup, pool: WeightPool, seed: number) => Made,
  ): Promise<Made> {
    if (!(model instanceof Model))
      fail('INVALID_ARGUMENT', 'Trainer.create takes a model, from `await loadModel()` or from a builder.');
    checkKeys('Trainer.create', options, [...TRAINER_KEYS, ...RUN_KEYS]);
    checkSupported(model.graph);
    const setup = setUp(model, options);
    const { share, seed = 0 } = options;
    const startOn = (pool: WeightPool) => pool.join(setup, () => make(setup, pool, seed));
    if (share !== undefined) {
      if (!(share instanceof Trainer)) fail('INVALID_ARGUMENT', 'share must be a trainer. Is an `await` missing?');
      const { pool } = share.#learner;
      pool.checkOptions(options);
      return share.#learner.between(() => startOn(pool));
    }
    // The trainer's seed goes into the key of each step instead, so that a checkpoint can bring its own.
    const engine = await Engine.create({ ...options, seed: 0 });
    try {
      return startOn(new WeightPool(engine, options));
    } catch (error) {
      engine.dispose();
      throw error;
    }
  }

  /** The names of the weights that it trains: those selected, as far as the loss depends on them. */
  get trainable(): readonly string[] {
    return this.#learner.setup.weights;
  }

  /** The constants that have changed and are not trained, such as those that an older checkpoint had trained. @internal */
  get retired(): readonly string[] {
    return this.#learner.store.untrained;
  }

  /** How many batches it has learnt from. */
  get steps(): number {
    return this.#learner.counters.steps;
  }

  /** The backend in use. */
  get backend(): BackendName {
    return this.#learner.engine.backend.name;
  }

  get threads(): number {
    return this.#learner.engine.backend.threads;
  }

  /** Why `auto` did not take a faster backend, why there are not more threads, and whether the batch size was freed. */
  get reasons(): readonly string[] {
    const { engine, hasFreedBatchSize } = this.#learner;
    return hasFreedBatchSize ? [...engine.reasons, FREED_NOTE] : engine.reasons;
  }

  /** The nodes that have run on the reference backend so far, for lack of a kernel. */
  get fallbacks(): readonly Fallback[] {
    return this.#learner.engine.fallbacks;
  }

  /**
   * Learns from one batch, which holds the model's inputs and the loss's targets. The loss is from before the update.
   * If it or a gradient is not finite, nothing changes, and the error names the node that was the cause.
   * `outputs` names values to give as well, and as `name.grad` the loss's gradient with respect to any of them.
   */
  async step<Name extends string = never>(
    batch: In & Feeds,
    options: { readonly outputs?: readonly Name[] } = {},
  ): Promise<StepResult<Name>> {
    checkKeys('step', options, ['outputs']);
    const { outputs: given = [] } = options;
    if (!Array.isArray(given) || given.some((name) => typeof name !== 'string'))
      fail('INVALID_ARGUMENT', 'outputs must be a list of names.');
    const names = [...new Set<string>(given)];
    const learner = this.#learner;
    const { values, norm, fetched } = await learner.enqueue(batch, (data) => learner.step(data, NO_METRICS, names));
    const outputs = Object.fromEntries(names.map((name, position) => [name, fetched[position]]));
    return { loss: values[0], gradientNorm: norm, outputs: outputs as Record<Name, Tensor> };
  }

  /** Replaces weights, trained or frozen, or running statistics. The optimizer's state and the average stay. */
  async setParameters(changes: NewParameters): Promise<void> {
    const { setup, store } = this.#learner;
    const contents = contentsFor(setup.model, changes);
    await this.#learner.between(() => store.write(contents));
  }

  /** Learns from all of the data, once for each epoch. It lets the event loop run meanwhile. */
  async fit(data: Dataset, options: FitOptions = {}): Promise<FitResult> {
    this.#checkIdle('fit');
    this.#isFitting = true;
    try {
      return await new Fit(this.#learner, this.#progress, data, options, (path) => this.saveCheckpoint(path)).run();
    } finally {
      this.#isFitting = false;
    }
  }

  #checkIdle(method: string): void {
    if (this.#isFitting) fail('INVALID_ARGUMENT', `A fit is under way: await or abort it before calling ${method}.`);
  }

  /** The mean loss and metrics over some data, in inference mode. */
  async evaluate(data: Dataset, options: Pick<FitOptions, 'batchSize' | 'metrics' | 'signal'> = {}): Promise<Scores> {
    checkKeys('evaluate', options, ['batchSize', 'metrics', 'signal']);
    const { batchSize, metrics = NO_METRICS, signal } = options;
    const { batch } = this.#learner.program('evaluate', graphMetrics(metrics));
    return evaluate(this.#learner, this.#learner.sourceOf(data, batchSize, batch), metrics, signal);
  }

  /** The model's outputs with the present weights, in inference mode. With `batchSize`, it runs that many rows at a time. */
  async predict(inputs: In, options: Pick<FitOptions, 'batchSize' | 'signal'> = {}): Promise<Out> {
    checkKeys('predict', options, ['batchSize', 'signal']);
    return (await predict(this.#learner, inputs, options.batchSize, options.signal)) as Out;
  }

  /**
   * The model with the present weights and running statistics: the same inputs and outputs, in inference mode. With
   * `ema`, the weights that this trainer trains are their moving averages.
   */
  async snapshot(options: { readonly ema?: boolean } = {}): Promise<Model<In, Out>> {
    checkKeys('snapshot', options, ['ema']);
    const learner = this.#learner;
    const { setup, store } = learner;
    if (options.ema && setup.ema === undefined)
      fail('INVALID_ARGUMENT', 'The trainer keeps no average. Create it with an option such as { ema: 0.999 }.');
    const contents = await learner.schedule(function* () {
      const averaged = new Set(options.ema && learner.counters.updates > 0 ? setup.weights : []);
      const { changed } = store;
      const cells = yield* store.read(changed.map((name) => (averaged.has(name) ? cellName(name, 'ema') : name)));
      return new Map(Array.from(cells.values(), (x, position) => [changed[position], x]));
    });
    return withContents(setup.model, contents) as Model<In, Out>;
  }

  /** A checkpoint in the safetensors format: weights, optimizer state, step, seed, and the position of `fit`. */
  encodeCheckpoint(): Promise<Uint8Array<ArrayBuffer>> {
    return this.#learner.schedule(() => encodeCheckpoint(this.#learner, this.#progress));
  }

  /** Writes a checkpoint. An older file at `path` is replaced only once the new one is complete. */
  async saveCheckpoint(path: string): Promise<void> {
    checkPath(path);
    await fileAccess().write([{ path, chunks: [await this.encodeCheckpoint()] }]);
  }

  /** Takes up the state in a checkpoint, from a path or from bytes. One from another model changes nothing, and fails. */
  async loadCheckpoint(source: string | Uint8Array): Promise<void> {
    this.#checkIdle('loadCheckpoint');
    const subject = () => `cannot load the checkpoint${typeof source === 'string' ? ` ${quote(source)}` : ''}`;
    const bytes = await blamingLater(subject, () => readBytes(source));
    await this.#learner.between(() => blaming(subject, () => restoreCheckpoint(this.#learner, this.#progress, bytes)));
  }

  /** Forward pass, loss, backward pass and update as one standard ONNX model, with the state to start it from. */
  exportStep(): Promise<ExportedStep> {
    const learner = this.#learner;
    return learner.schedule(function* () {
      const kept = yield* learner.store.read(learner.setup.kept);
      return exportStep(learner.setup, learner.objective('train', NO_METRICS), kept, learner.counters);
    });
  }

  /** Takes a step to warm up, and another to time each kernel. It then puts the state back as it was. */
  async profile(batch: In & Feeds): Promise<Profile> {
    const learner = this.#learner;
    return learner.enqueue(batch, function* (given) {
      const data = copyBatch(given);
      const { counters, setup, store } = learner;
      const kept = yield* store.read(setup.kept);
      const stepWithUpdate = () => {
        learner.counters = { ...counters, roundBatches: setup.accumulate - 1 };
        return learner.step(data, NO_METRICS);
      };
      try {
        yield* stepWithUpdate();
        return yield* profiled(learner.engine, stepWithUpdate());
      } finally {
        store.write(kept);
        learner.counters = counters;
      }
    });
  }

  /** Frees the trainer's memory, once the calls that are under way have ended, and those that share it are disposed. */
  dispose(): void {
    this.#learner.dispose();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }
}
