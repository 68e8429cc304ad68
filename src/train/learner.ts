/** The state of a training on its device, and the tasks that read and change it. */
import { fail, OnnxgradError } from '../ir/errors.js';
import type { Feeds, Model } from '../ir/model.js';
import { mixKey } from '../ir/random.js';
import { sizeOf } from '../ir/shape.js';
import { type Data, Tensor } from '../ir/tensor.js';
import { numbersOf, tensorOf, zeros } from '../ir/tensor-tools.js';
import { identityOf } from '../passes/keys.js';
import type { AnyModel } from '../passes/rewrite-model.js';
import type { Variable } from '../runtime/backend.js';
import type { Engine, RunOptions } from '../runtime/engine.js';
import type { Job } from '../runtime/planner.js';
import { RecentMap } from '../runtime/recent.js';
import { settled, type Task } from '../runtime/task.js';
import { type Batch, copyBatch, readBatch, rowsIn, toBatch } from './batch.js';
import { bakedAxes, freeBatchSize } from './free-batch-size.js';
import type { Metrics } from './measure.js';
import { explainNonFinite } from './non-finite.js';
import { buildObjective, type Objective } from './objective.js';
import { CLIP_EPSILON, type GradientPart } from './phases.js';
import {
  accumulationJob,
  forwardProgram,
  gradientProgram,
  type Program,
  type UpdateProgram,
  updateProgram,
  type Variables,
} from './programs.js';
import { type Cell, cellName, type Setup } from './setup.js';

/** The loss and each metric of one batch, and how much each counts in a mean over batches. */
export interface Readings {
  readonly values: readonly number[];
  readonly weights: readonly number[];
  readonly rows: number;
}

type Purpose = 'train' | 'evaluate' | 'predict';

/** One for each purpose and set of metrics in use. */
const MOST_PROGRAMS = 8;
export const NO_METRICS: Metrics = {};

const numberIn = (scalar: Data | undefined): number => numbersOf(scalar as Tensor)[0];

function firstContents({ type, dims, initial }: Cell): Tensor {
  if (initial instanceof Tensor) return initial.type === type ? initial : tensorOf(type, numbersOf(initial), dims);
  return initial === 0 ? zeros(type, dims) : tensorOf(type, new Float64Array(sizeOf(dims)).fill(initial), dims);
}

function readingsOf({ weighted }: Program, results: readonly Data[], rows: number): Readings {
  const [values, weights]: number[][] = [[], []];
  let next = 0;
  for (const hasWeight of weighted) {
    values.push(numberIn(results[next++]));
    weights.push(hasWeight ? numberIn(results[next++]) : rows);
  }
  return { values, weights, rows };
}

export class Learner {
  /** How many batches it has learnt from. */
  steps = 0;
  seed: number;
  /** The setup's model, or the same with its batch size freed. */
  #model: AnyModel;
  readonly #variables: Variables;
  readonly #programs = new RecentMap<string, Program>(MOST_PROGRAMS);
  readonly #accumulation: Job | undefined;
  readonly #update: UpdateProgram;

  constructor(
    readonly setup: Setup,
    readonly engine: Engine,
    private readonly options: RunOptions,
  ) {
    this.seed = options.seed ?? 0;
    this.#model = setup.model;
    this.#variables = new Map(
      Array.from(setup.cells, ([name, cell]) => [name, engine.backend.createVariable(firstContents(cell))]),
    );
    this.#accumulation = setup.accumulate > 1 ? accumulationJob(setup, this.#variables) : undefined;
    this.#update = updateProgram(setup, this.#variables);
    // A missing gradient shows now, and not at the first step.
    this.program('train', NO_METRICS);
  }

  objective(purpose: Purpose, metrics: Metrics): Objective {
    const { held, training, loss } = this.setup;
    return buildObjective({
      model: this.#model,
      held,
      training: purpose === 'train' ? training : new Set(),
      loss: purpose === 'predict' ? undefined : loss,
      metrics,
    });
  }

  program(purpose: Purpose, metrics: Metrics): Program {
    let key = `${purpose} ${identityOf(this.#model)}`;
    for (const metric of Object.values(metrics))
      key += typeof metric === 'function' ? ` ${identityOf(metric)}` : ` "${metric}"`;
    this.#programs.trim();
    const make = purpose === 'train' ? gradientProgram : forwardProgram;
    return this.#programs.obtain(key, () => make(this.setup, this.objective(purpose, metrics), this.#variables));
  }

  /** Runs a task on a batch, after those that are under way. */
  enqueue<T>(feeds: unknown, task: (batch: Batch) => Task<T>): Promise<T> {
    const batch = toBatch(feeds);
    const [names, data] = [Object.keys(batch), Object.values(batch)];
    return this.engine.enqueue(data, (kept) =>
      task(kept === data ? batch : Object.fromEntries(names.map((name, i) => [name, kept[i]]))),
    );
  }

  /** Runs `work` when no step is under way. */
  between(work: () => void): Promise<void> {
    return this.engine.enqueue([], () => settled(work()));
  }

  /** Gives a copy of the batch, as the caller may write to its own while this waits. */
  *#freeBatchSize(given: Batch, axes: Record<string, number> | undefined): Task<Batch> {
    const batch = copyBatch(given);
    this.#model = yield* settled(
      freeBatchSize(this.#model as Model, { ...this.options, axes, sample: batch as Feeds }),
    );
    return batch;
  }

  /** Runs a program on a batch. A baked-in batch size shows in an input's shape, or else when the plan is made. */
  *run(purpose: Purpose, metrics: Metrics, batch: Batch): Task<{ program: Program; inputs: Data[]; results: Data[] }> {
    const mayFree = this.#model === this.setup.model;
    const axes = mayFree ? bakedAxes(this.#model, batch) : undefined;
    if (axes) return yield* this.run(purpose, metrics, yield* this.#freeBatchSize(batch, axes));
    const program = this.program(purpose, metrics);
    const inputs = readBatch(program.batch, batch);
    this.#restartRandom();
    try {
      return { program, inputs, results: yield* this.engine.run(program.job, inputs) };
    } catch (error) {
      if (!mayFree || !(error instanceof OnnxgradError && error.code === 'SHAPE_MISMATCH')) throw error;
      let kept: Batch;
      try {
        kept = yield* this.#freeBatchSize(batch, undefined);
      } catch {
        throw error;
      }
      return yield* this.run(purpose, metrics, kept);
    }
  }

  #restartRandom(): void {
    this.engine.restartRandom(mixKey(this.seed, this.steps));
  }

  *measure(batch: Batch, metrics: Metrics): Task<Readings> {
    const { program, inputs, results } = yield* this.run('evaluate', metrics, batch);
    return readingsOf(program, results, rowsIn(inputs));
  }

  *step(batch: Batch, metrics: Metrics): Task<Readings> {
    const { accumulate, clipNorm } = this.setup;
    const { program, inputs, results } = yield* this.run('train', metrics, batch);
    const readings = readingsOf(program, results, rowsIn(inputs));
    let norm = yield* this.#normOf('gradient', results.at(-1));
    if (!Number.isFinite(readings.values[0]) || !Number.isFinite(norm)) {
      this.#restartRandom();
      const cause = yield* explainNonFinite(this.engine, program.job, inputs);
      const what = Number.isFinite(readings.values[0]) ? 'A gradient' : 'The loss';
      fail('NON_FINITE', `${what} of step ${this.steps + 1} is not finite, so the weights stay as they were. ${cause}`);
    }
    const position = this.steps % accumulate;
    if (this.#accumulation) {
      const [squared] = yield* this.engine.run(this.#accumulation, [tensorOf('bool', [position === 0], [])]);
      norm = (yield* this.#normOf('accumulated', squared)) / accumulate;
      if (!Number.isFinite(norm)) fail('NON_FINITE', `The sum of the gradients overflows at step ${this.steps + 1}.`);
    }
    if (position === accumulate - 1) {
      const scale = Math.min((clipNorm ?? Infinity) / (norm + CLIP_EPSILON), 1) / accumulate;
      const { job, scalarsAt } = this.#update;
      yield* this.engine.run(job, scalarsAt({ updates: Math.floor(this.steps / accumulate), scale }));
    }
    this.steps++;
    return readings;
  }

  /** The square of a finite gradient can overflow. Only then are the gradients read, to tell which it was. */
  *#normOf(part: GradientPart, squared: Data | undefined): Task<number> {
    if (numberIn(squared) !== Infinity) return Math.sqrt(numberIn(squared));
    let norm = 0;
    for (const gradient of (yield* this.read(this.setup.weights.map((name) => cellName(name, part)))).values()) {
      const elements = numbersOf(gradient);
      for (let i = 0; i < elements.length; i++) norm = Math.hypot(norm, elements[i]);
    }
    return norm;
  }

  /** The cells that make up the state between steps. */
  get kept(): string[] {
    return Array.from(this.setup.cells).flatMap(([name, { isScratch }]) => (isScratch ? [] : [name]));
  }

  *read(names: readonly string[]): Task<Map<string, Tensor>> {
    const contents = new Map<string, Tensor>();
    for (const name of names) contents.set(name, yield* settled((this.#variables.get(name) as Variable).read()));
    return contents;
  }

  write(contents: ReadonlyMap<string, Tensor>): void {
    for (const [name, data] of contents) this.#variables.get(name)?.write(data);
  }
}
