import { blaming, blamingLater, fail, quote } from '../ir/errors.js';
import { type Feeds, Model, type Results } from '../ir/model.js';
import { checkKeys } from '../ir/options.js';
import { fileAccess } from '../onnx/file-access.js';
import type { BackendName } from '../runtime/backend.js';
import { Engine } from '../runtime/engine.js';
import type { Fallback } from '../runtime/planner.js';
import { type Profile, profiled } from '../runtime/profile.js';
import { checkSupported } from '../runtime/supported.js';
import { copyBatch } from './batch.js';
import { checkPath, encodeCheckpoint, restoreCheckpoint } from './checkpoint/index.js';
import { type Dataset, sourceOf } from './data.js';
import { graphMetrics } from './data-metrics.js';
import { evaluate, predict, type Scores } from './evaluate.js';
import { type ExportedStep, exportStep } from './export-step.js';
import { Fit, type FitOptions, type FitResult } from './fit.js';
import { Learner, NO_METRICS } from './learner.js';
import type { Progress } from './progress.js';
import { readBytes } from './safetensors.js';
import { setUp, type TrainerOptions } from './setup.js';
import { withContents } from './store.js';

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
];

/** Trains a model's weights. They stay on the backend, and the model that was given never changes. */
export class Trainer<In = Feeds, Out = Results> {
  readonly #learner: Learner;
  readonly #progress: Progress = {};
  #isFitting = false;

  private constructor(learner: Learner) {
    this.#learner = learner;
  }

  /** Fails if there is nothing to train, if a gradient is missing, or if a backend that is named cannot start. */
  static async create<In, Out>(model: Model<In, Out>, options: TrainerOptions): Promise<Trainer<In, Out>> {
    if (!(model instanceof Model))
      fail('INVALID_ARGUMENT', 'Trainer.create takes a model, from `await loadModel()` or from a builder.');
    checkKeys('Trainer.create', options, [...TRAINER_KEYS, ...RUN_KEYS]);
    checkSupported(model.graph);
    const setup = setUp(model, options);
    // The trainer's seed goes into the key of each step instead, so that a checkpoint can bring its own.
    const engine = await Engine.create({ ...options, seed: 0 });
    try {
      return new Trainer(new Learner(setup, engine, options));
    } catch (error) {
      engine.dispose();
      throw error;
    }
  }

  /** The names of the weights that it trains: those selected, as far as the loss depends on them. */
  get trainable(): readonly string[] {
    return this.#learner.setup.weights;
  }

  /** The constants that an older checkpoint had trained, and that now keep those values. @internal */
  get retired(): readonly string[] {
    return this.#learner.store.retired;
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

  /** Why `auto` did not take a faster backend, and why there are not more threads. */
  get reasons(): readonly string[] {
    return this.#learner.engine.reasons;
  }

  /** The nodes that have run on the reference backend so far, for lack of a kernel. */
  get fallbacks(): readonly Fallback[] {
    return this.#learner.engine.fallbacks;
  }

  /**
   * Learns from one batch, which holds the model's inputs and the loss's targets. The loss is from before the update.
   * If it or a gradient is not finite, nothing changes, and the error names the node that was the cause.
   */
  async step(batch: In & Feeds): Promise<{ loss: number }> {
    const { values } = await this.#learner.enqueue(batch, (data) => this.#learner.step(data, NO_METRICS));
    return { loss: values[0] };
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
    return evaluate(this.#learner, sourceOf(data, batchSize, batch), metrics, signal);
  }

  /** The model's outputs with the present weights, in inference mode. With `batchSize`, it runs that many rows at a time. */
  async predict(inputs: In, options: Pick<FitOptions, 'batchSize' | 'signal'> = {}): Promise<Out> {
    checkKeys('predict', options, ['batchSize', 'signal']);
    return (await predict(this.#learner, inputs, options.batchSize, options.signal)) as Out;
  }

  /** The model with the present weights and running statistics: the same inputs and outputs, in inference mode. */
  async snapshot(): Promise<Model<In, Out>> {
    const { engine, setup, store } = this.#learner;
    const contents = await engine.enqueue([], () => store.read(store.changed));
    return withContents(setup.model, contents) as Model<In, Out>;
  }

  /** A checkpoint in the safetensors format: weights, optimizer state, step, seed, and the position of `fit`. */
  encodeCheckpoint(): Promise<Uint8Array<ArrayBuffer>> {
    return this.#learner.engine.enqueue([], () => encodeCheckpoint(this.#learner, this.#progress));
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
    return learner.engine.enqueue([], function* () {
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

  /** Frees the trainer's memory, once the calls that are under way have ended. */
  dispose(): void {
    this.#learner.engine.dispose();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }
}
