/** A trainer whose calls all ranks make together. */
import { CpuBackend } from '../backends/cpu/backend.js';
import { blamingLater, quote } from '../ir/errors.js';
import type { Value } from '../ir/graph.js';
import type { Feeds, Model } from '../ir/model.js';
import type { Profile } from '../runtime/profile.js';
import type { Dataset } from '../train/batches/data.js';
import { checkPath } from '../train/checkpoint/index.js';
import { readBytes } from '../train/formats/safetensors.js';
import { NO_METRICS } from '../train/learner.js';
import type { Scores } from '../train/loop/evaluate.js';
import type { FitOptions, FitResult } from '../train/loop/fit.js';
import { updateProgram } from '../train/step/programs.js';
import { type StepResult, Trainer, type TrainerOptions } from '../train/trainer.js';
import { contentsFor, type NewParameters } from '../train/weights/store.js';
import { digestOf, digestOfNodes } from './digest.js';
import { SharedLearner } from './learner.js';
import type { Facts, World } from './world.js';

const hashesOf = (tensors: Iterable<readonly [string, unknown]>): Facts =>
  Object.fromEntries(Array.from(tensors, ([name, x]) => [`the hash of ${quote(name)}`, digestOf(x)]));

/** The bits of a reduction depend on the kernels and the threads, and the ranks must have the same after each update. */
function factsOf(learner: SharedLearner): Facts {
  const { setup, store, seed } = learner;
  const { backend } = learner.engine;
  const { graph } = learner.objective('train', NO_METRICS);
  const constants: Value[] = [...setup.held.map((name) => setup.model.value(name)), ...graph.constants];
  return {
    'the backend': backend.name,
    'the instruction set': backend instanceof CpuBackend ? backend.device.target.name : undefined,
    threads: backend.threads,
    disable: learner.pool.options.disable?.toSorted().join(),
    seed,
    accumulate: setup.accumulate,
    clipNorm: setup.clipNorm,
    'the hash of the nodes of the model and the loss': digestOfNodes(graph),
    'the hash of the optimizer and of what it trains': digestOf(updateProgram(setup, store).job.graph),
    ...hashesOf(constants.map(({ name, constant }) => [name, constant])),
  };
}

export class SharedTrainer<In, Out> extends Trainer<In, Out> {
  readonly #learner: SharedLearner;
  readonly #world: World;

  private constructor(learner: SharedLearner) {
    super(learner);
    this.#learner = learner;
    this.#world = learner.world;
  }

  static join<In, Out>(
    world: World,
    title: string,
    model: Model<In, Out>,
    options: TrainerOptions,
  ): Promise<Trainer<In, Out>> {
    return world.together(async () => {
      const trainer = await Trainer.start(
        model,
        options,
        (...parts) => new SharedTrainer<In, Out>(new SharedLearner(world, title, ...parts)),
      );
      try {
        world.agree(`the start of ${title}`, factsOf(trainer.#learner));
        return trainer;
      } catch (error) {
        trainer.dispose();
        throw error;
      }
    });
  }

  /** With a meeting at its end, so that a failure after the last batch ends this call on all ranks, and no later one. */
  #together<T>(name: string, work: () => Promise<T>): Promise<T> {
    return this.#world.together(async () => {
      const result = await work();
      this.#world.meet(`the end of ${name}`);
      return result;
    });
  }

  override step<Name extends string = never>(
    batch: In & Feeds,
    options?: { readonly outputs?: readonly Name[] },
  ): Promise<StepResult<Name>> {
    return this.#world.together(() => super.step(batch, options));
  }

  override profile(batch: In & Feeds): Promise<Profile> {
    return this.#together('profile', () => super.profile(batch));
  }

  override setParameters(changes: NewParameters): Promise<void> {
    return this.#world.together(async () => {
      const contents = contentsFor(this.#learner.setup.model, changes);
      await this.#learner.between(() => {
        this.#world.agree('setParameters', hashesOf(contents));
        this.#learner.store.write(contents);
      });
    });
  }

  override fit(data: Dataset, options: FitOptions = {}): Promise<FitResult> {
    return this.#together('fit', async () => {
      const { epochs = 1, shuffle = true, resume = false, dataId, metrics, earlyStopping, validation } = options ?? {};
      this.#world.agree('the start of fit', {
        ...{ epochs, shuffle, resume, dataId },
        metrics: Object.keys(metrics ?? {}).join(),
        earlyStopping: JSON.stringify(earlyStopping),
        validation: !!validation,
      });
      return super.fit(data, this.#world.rank === 0 ? options : { ...options, checkpoint: undefined });
    });
  }

  override evaluate(data: Dataset, options?: Parameters<Trainer['evaluate']>[1]): Promise<Scores> {
    return this.#together('evaluate', () => super.evaluate(data, options));
  }

  /** The other ranks neither write nor wait, so each may call it by its own clock. */
  override async saveCheckpoint(path: string): Promise<void> {
    checkPath(path);
    if (this.#world.rank === 0) await super.saveCheckpoint(path);
  }

  /** Rank 0 reads it for all, so the file need only be on its machine. */
  override loadCheckpoint(source: string | Uint8Array): Promise<void> {
    return this.#together('loadCheckpoint', async () => {
      const subject = () => `cannot load the checkpoint${typeof source === 'string' ? ` ${quote(source)}` : ''}`;
      const own = this.#world.rank === 0 ? await blamingLater(subject, () => readBytes(source)) : undefined;
      await super.loadCheckpoint(await this.#learner.between(() => this.#world.broadcast('loadCheckpoint', own)));
    });
  }
}
