/** The state of a training on its device, and the tasks that read and change it. */
import { fail, quote } from '../ir/errors.js';
import type { Feeds, Model } from '../ir/model.js';
import { mixKey } from '../ir/random.js';
import type { Data, Tensor } from '../ir/tensor.js';
import { numbersOf } from '../ir/tensor-tools.js';
import { identityOf } from '../ops/keys.js';
import type { AnyModel } from '../passes/rewrite-model.js';
import type { Variable } from '../runtime/backend.js';
import type { Engine } from '../runtime/engine.js';
import type { Job } from '../runtime/job.js';
import { RecentMap } from '../runtime/recent.js';
import { settled, type Task } from '../runtime/task.js';
import { type Batch, copyBatch, readBatch, rowsIn, toBatch } from './batches/batch.js';
import { type Dataset, type Source, sourceOf } from './batches/data.js';
import { AT_START, type Counters, NO_ROUND } from './loop/counters.js';
import type { Metrics } from './losses/measure.js';
import { bakedAxes, freeBatchSize, hidesBakedRow } from './models/free-batch-size.js';
import type { FrozenFronts } from './step/frozen-front.js';
import { explainNonFinite } from './step/non-finite.js';
import { type BatchInput, buildObjective, type Objective } from './step/objective.js';
import { CLIP_EPSILON, type GradientPart, limitOf } from './step/phases.js';
import {
  type AccumulationMoment,
  accumulationProgram,
  type BatchProgram,
  forwardProgram,
  gradientProgram,
  gradientsJob,
  roundNormJob,
  type ScalarProgram,
  type UpdateMoment,
  updateProgram,
} from './step/programs.js';
import { cellName, type Setup } from './step/setup.js';
import { Store } from './weights/store.js';
import type { WeightPool } from './weights/weight-pool.js';

/** The loss and each metric of one batch, and how much each counts in a mean over batches. */
export interface Readings {
  readonly values: readonly number[];
  readonly weights: readonly number[];
  readonly rows: number;
}

/** What a step shows besides. */
export interface StepReadings extends Readings {
  /** Of the batch's gradients, before clipping. */
  readonly norm: number;
  readonly fetched: readonly Data[];
}

/** What a program is for, and what it gives. */
export interface Request {
  readonly purpose: Purpose;
  readonly metrics: Metrics;
  readonly fetched?: readonly string[];
}

export type Purpose = 'train' | 'evaluate' | 'predict';

/** One run of a program. */
export interface Pass {
  readonly program: BatchProgram;
  readonly inputs: Data[];
  readonly results: Data[];
  readonly rows: number;
}

/** One for each request in use. */
const MOST_PROGRAMS = 8;
const LOOK_AT_THE_DATA = 'Look for a huge value in the batch.';
export const NO_METRICS: Metrics = {};

const numberIn = (scalar: Data | undefined): number => numbersOf(scalar as Tensor)[0];

function readingsOf({ weighted }: BatchProgram, results: readonly Data[], rows: number): Readings {
  const [values, weights]: number[][] = [[], []];
  let next = 0;
  for (const hasWeight of weighted) {
    values.push(numberIn(results[next++]));
    weights.push(hasWeight ? numberIn(results[next++]) : rows);
  }
  return { values, weights, rows };
}

/** It has each batch to itself. One that shares its batches with other processes is a subclass, in `src/mpi`. */
export class Learner {
  counters: Counters = AT_START;
  readonly store: Store;
  /** Set while a `fit` goes through the same data several times. */
  fronts: FrozenFronts | undefined;
  /** The setup's, or the same with its batch size freed, once a batch has needed that. */
  #model: AnyModel;
  /** Set once a batch of several rows has shown whether the nodes are made for one. */
  #hasTriedRows = false;
  #isDisposed = false;
  readonly #programs = new RecentMap<string, BatchProgram>(MOST_PROGRAMS);
  /** Only where an update takes several batches. */
  readonly #rounds: { readonly add: ScalarProgram<AccumulationMoment>; readonly norm: Job } | undefined;
  readonly #update: ScalarProgram<UpdateMoment>;

  constructor(
    setup: Setup,
    readonly pool: WeightPool,
    public seed: number,
    placed?: ReadonlyMap<string, Variable>,
  ) {
    this.#model = setup.model;
    this.store = new Store(setup, pool, placed);
    const variables = this.store;
    if (setup.accumulate > 1)
      this.#rounds = { add: accumulationProgram(setup, variables), norm: roundNormJob(setup, variables) };
    this.#update = updateProgram(setup, variables);
    // A missing gradient shows now, and not at the first step.
    this.program('train', NO_METRICS);
  }

  get setup(): Setup {
    return this.store.setup;
  }

  get engine(): Engine {
    return this.pool.engine;
  }

  /** The engine may live on, for a trainer that shares it. */
  checkOpen(): void {
    if (this.#isDisposed) fail('DISPOSED', 'It has been disposed.');
  }

  dispose(): void {
    if (!this.#isDisposed) this.pool.leave();
    this.#isDisposed = true;
  }

  objective(purpose: Purpose, metrics: Metrics, fetched?: readonly string[]): Objective {
    const { held, weights, training, loss } = this.setup;
    return buildObjective({
      model: this.#model,
      held,
      training: purpose === 'train' ? training : new Set(),
      loss: purpose === 'predict' ? undefined : loss,
      metrics,
      countedFor: purpose === 'train' && this.#rounds ? weights : undefined,
      fetched,
    });
  }

  program(purpose: Purpose, metrics: Metrics, fetched?: readonly string[]): BatchProgram {
    let key = `${purpose} ${identityOf(this.#model)} ${identityOf(this.setup)}`;
    if (fetched?.length) key += JSON.stringify(fetched);
    for (const metric of Object.values(metrics))
      key += typeof metric === 'function' ? ` ${identityOf(metric)}` : ` "${metric}"`;
    this.#programs.trim();
    return this.#programs.obtain(key, () => this.programFor(purpose, this.objective(purpose, metrics, fetched)));
  }

  protected programFor(purpose: Purpose, objective: Objective): BatchProgram {
    return (purpose === 'train' ? gradientProgram : forwardProgram)(this.setup, objective, this.store);
  }

  /** The batches that `step` and `measure` are to get. */
  sourceOf(data: Dataset, batchSize: number | undefined, inputs: readonly BatchInput[]): Source {
    return sourceOf(data, batchSize, inputs);
  }

  /** `find` gives tensors with a row for each row of the batch. This gives them for the whole of a batch that is shared. */
  forWholeBatch(_batch: Batch, find: () => Task<Tensor[]>): Task<Tensor[]> {
    return find();
  }

  /** Runs a task on a batch, after those that are under way. */
  enqueue<T>(feeds: unknown, task: (batch: Batch) => Task<T>): Promise<T> {
    this.checkOpen();
    const batch = toBatch(feeds);
    const names = Object.keys(batch);
    const data = Object.values(batch);
    return this.engine.enqueue(data, (kept) =>
      task(kept === data ? batch : Object.fromEntries(names.map((name, i) => [name, kept[i]]))),
    );
  }

  /** Runs a task when no step is under way. */
  async schedule<T>(task: () => Task<T>): Promise<T> {
    this.checkOpen();
    return this.engine.enqueue([], task);
  }

  between<T>(work: () => T): Promise<T> {
    return this.schedule(() => settled(work()));
  }

  /** Frees a batch size that is baked into the model, if the batch needs that. Gives the batch to go on with. */
  *#fitModelTo(given: Batch): Task<Batch> {
    const { model } = this.setup;
    const axes = bakedAxes(model, given);
    if (!axes) {
      if (this.#hasTriedRows) return given;
      const isBaked = hidesBakedRow(model, given);
      this.#hasTriedRows = isBaked === false;
      if (!isBaked) return given;
    }
    // The caller may write to its own while this waits.
    const batch = copyBatch(given);
    const freed = freeBatchSize(model as Model, { ...this.pool.options, axes, sample: batch as Feeds });
    // Shapes alone also suspect a model that sums its rows up on purpose. That one goes on as it is.
    this.#model = yield* settled(axes ? freed : freed.catch(() => model));
    this.#hasTriedRows = true;
    return batch;
  }

  get hasFreedBatchSize(): boolean {
    return this.#model !== this.setup.model;
  }

  /** Runs a program on a batch. */
  *run(
    request: Request,
    given: Batch,
    execute = (program: BatchProgram, inputs: Data[]): Task<Data[]> =>
      (this.fronts ?? this.engine).run(program.job, inputs),
  ): Task<Pass> {
    const batch = this.hasFreedBatchSize ? given : yield* this.#fitModelTo(given);
    const program = this.program(request.purpose, request.metrics, request.fetched);
    const inputs = readBatch(program.batch, batch);
    this.#restartRandom();
    return { program, inputs, results: yield* execute(program, inputs), rows: rowsIn(program.batch, inputs) };
  }

  #restartRandom(): void {
    this.engine.restartRandom(this.randomKey());
  }

  protected randomKey(): number {
    return mixKey(this.seed, this.counters.steps);
  }

  /** Runs a program that has a loss. */
  protected score(request: Request, batch: Batch): Task<Pass> {
    return this.run(request, batch);
  }

  /** A sentence about what made a training pass give numbers that are not finite. */
  protected explain({ program, inputs }: Pass): Task<string> {
    this.#restartRandom();
    return explainNonFinite(this.engine, program.job, inputs);
  }

  *measure(batch: Batch, metrics: Metrics): Task<Readings> {
    const { program, results, rows } = yield* this.score({ purpose: 'evaluate', metrics }, batch);
    return readingsOf(program, results, rows);
  }

  /** A batch that fails a check changes nothing. */
  *step(batch: Batch, metrics: Metrics, names: readonly string[] = []): Task<StepReadings> {
    const { accumulate, statistics, largestSquare } = this.setup;
    const pass = yield* this.score({ purpose: 'train', metrics, fetched: names }, batch);
    const { program, results, rows } = pass;
    const fetched = results.splice(results.length - names.length);
    const readings = readingsOf(program, results, rows);
    const norm = yield* this.#normOf('gradient', results.pop());
    const faults = statistics.length > 0 ? numberIn(results.pop()) : 0;
    const [loss] = readings.values;
    if (!Number.isFinite(loss) || !Number.isFinite(norm))
      this.#refuse(Number.isFinite(loss) ? 'A gradient' : 'The loss', yield* this.explain(pass));
    if (faults > 0) this.#refuse(`The running statistic ${quote(yield* this.#faultyStatistic())}`, LOOK_AT_THE_DATA);
    if (norm ** 2 > largestSquare) this.#refuse('The square of a gradient', `${LOOK_AT_THE_DATA} Or set clipNorm.`);

    if (this.#rounds) {
      yield* this.#addToRound(this.#rounds.add, numberIn(results.pop()));
      if (this.counters.roundBatches >= accumulate) yield* this.finishRound();
    } else yield* this.#applyUpdate(norm);
    this.counters = { ...this.counters, steps: this.counters.steps + 1 };
    return { values: readings.values, weights: readings.weights, rows, norm, fetched };
  }

  #refuse(what: string, cause: string): never {
    const step = this.counters.steps + 1;
    fail('NON_FINITE', `${what} of step ${step} is not finite, so the weights stay as they were. ${cause}`);
  }

  *#faultyStatistic(): Task<string> {
    const { statistics } = this.setup;
    const pending = [...(yield* this.store.read(statistics.map((name) => cellName(name, 'pending')))).values()];
    const isSound = (name: string, position: number) =>
      Array.from(numbersOf(pending[position])).every((x) => Math.abs(x) < limitOf(this.setup, name));
    return statistics.find((name, position) => !isSound(name, position)) as string;
  }

  *#addToRound({ job, scalarsAt }: ScalarProgram<AccumulationMoment>, count: number): Task<void> {
    const { roundBatches, roundCount } = this.counters;
    const total = (roundCount || roundBatches * count) + count;
    yield* this.engine.run(job, scalarsAt({ isFirst: roundBatches === 0, share: count / total }));
    this.counters = { ...this.counters, roundBatches: roundBatches + 1, roundCount: total };
  }

  /** Updates from the batches of the round that is under way, however few they are. */
  *finishRound(): Task<void> {
    if (!this.#rounds || this.counters.roundBatches === 0) return;
    const [squared] = yield* this.engine.run(this.#rounds.norm, []);
    const norm = yield* this.#normOf('accumulated', squared);
    if (!Number.isFinite(norm)) {
      this.dropRound();
      fail('NON_FINITE', 'The gradients of a round overflow, so the weights stay as they were. A new round starts.');
    }
    yield* this.#applyUpdate(norm);
  }

  dropRound(): void {
    this.counters = { ...this.counters, ...NO_ROUND };
  }

  *#applyUpdate(norm: number): Task<void> {
    const { updates } = this.counters;
    const scale = Math.min((this.setup.clipNorm ?? Infinity) / (norm + CLIP_EPSILON), 1);
    yield* this.engine.run(this.#update.job, this.#update.scalarsAt({ updates, scale }));
    this.counters = { ...this.counters, ...NO_ROUND, updates: updates + 1 };
  }

  /** The square of a finite gradient can overflow. Only then are the gradients read, to tell which it was. */
  *#normOf(part: GradientPart, squared: Data | undefined): Task<number> {
    if (numberIn(squared) !== Infinity) return Math.sqrt(numberIn(squared));
    const gradients = yield* this.engine.run(gradientsJob(this.setup, part, this.store), []);
    let norm = 0;
    for (const gradient of gradients) {
      const elements = numbersOf(gradient as Tensor);
      for (let i = 0; i < elements.length; i++) norm = Math.hypot(norm, elements[i]);
    }
    return norm;
  }
}
