/** The loop over epochs and batches. */
import { blaming, blamingLater, fail, OnnxgradError, quote, suggest } from '../../ir/errors.js';
import { checkKeys } from '../../ir/options.js';
import { mixKey } from '../../ir/random.js';
import type { Dataset, Source } from '../batches/data.js';
import { tryCheckpoint } from '../checkpoint/index.js';
import { type Learner, NO_METRICS } from '../learner.js';
import type { Metrics } from '../losses/measure.js';
import { type AnyMetrics, Gathering, graphMetrics } from '../metrics/data-metrics.js';
import { checkCount, checkNumber } from '../settings.js';
import { FrozenFronts } from '../step/frozen-front.js';
import { addReadings, evaluate, meansOf, type Scores, toScores } from './evaluate.js';
import { pacer } from './pacer.js';
import { checkResumable, type EpochResult, type Position, type Progress, type Reading } from './progress.js';

/** The scores of one batch, and where it is in the data. */
export interface BatchResult extends Scores {
  readonly epoch: number;
  /** Counted from 1 in each epoch. */
  readonly batch: number;
  /** How many the epoch has, where that is known. */
  readonly batches: number | undefined;
  readonly rows: number;
}

/** When to stop before the last epoch. It looks at the validation scores, or without those at the training scores. */
export interface EarlyStopping {
  /** How many epochs in a row may fail to beat the best one. With `Infinity`, it only keeps the best weights. */
  readonly patience: number;
  /** `'loss'`, the default, or the name of a metric. */
  readonly monitor?: string;
  /** By default, more is better for accuracies and less for everything else. */
  readonly goal?: 'min' | 'max';
  /** The least gain that counts. */
  readonly minDelta?: number;
}

/** How `fit` goes through the data, and what it does on the way. */
export interface FitOptions {
  /** 1 by default. */
  readonly epochs?: number;
  /** For data that is given as tensors. It is 32 by default, and the last batch may be shorter. */
  readonly batchSize?: number;
  /** Whether tensors' rows are put in a new order for each epoch, by the trainer's seed. They are by default. */
  readonly shuffle?: boolean;
  /** Evaluated after each epoch. */
  readonly validation?: Dataset;
  /** Those over the whole data are computed on `validation`, or without it on the training data after each epoch. */
  readonly metrics?: AnyMetrics;
  /** The trainer ends with the weights of the best epoch. */
  readonly earlyStopping?: EarlyStopping;
  /** Saves a checkpoint after each epoch, when aborted, and after each `everySteps` steps. The path is tried first. */
  readonly checkpoint?: { readonly path: string; readonly everySteps?: number };
  /** Goes on from where the last `fit`, or that of a restored checkpoint, stood. `epochs` includes those done. */
  readonly resume?: boolean;
  /** Names the data, so that `resume` refuses other data. By default it is a hash, which streams do not have. */
  readonly dataId?: string;
  readonly onBatchEnd?: (result: BatchResult) => unknown;
  readonly onEpochEnd?: (result: EpochResult) => unknown;
  /** Ends the call between two batches, with the error `ABORTED`. */
  readonly signal?: AbortSignal;
}

/** What `fit` gives: the scores of each epoch. */
export interface FitResult {
  readonly epochs: readonly EpochResult[];
  /** With `earlyStopping`, the epoch whose weights the trainer now has. */
  readonly bestEpoch?: number;
}

const FIT_KEYS = [
  'epochs',
  'batchSize',
  'shuffle',
  'validation',
  'metrics',
  'earlyStopping',
  'checkpoint',
  'resume',
  'dataId',
  'onBatchEnd',
  'onEpochEnd',
  'signal',
];

/** Gives an epoch's score, of which less is better. */
function scorer(stopping: EarlyStopping, metrics: AnyMetrics): (result: EpochResult) => number {
  checkKeys('earlyStopping', stopping, ['patience', 'monitor', 'goal', 'minDelta']);
  const { patience, monitor = 'loss', minDelta = 0 } = stopping;
  if (patience !== Infinity) checkCount('patience', patience);
  checkNumber('minDelta', minDelta, 'a number from 0 up');
  const names = ['loss', ...Object.keys(metrics)];
  if (!names.includes(monitor))
    fail('UNKNOWN_NAME', `earlyStopping cannot monitor ${quote(monitor)}. ${suggest(monitor, names)}`);
  const metric = metrics[monitor];
  const usualGoal = (metric as { goal?: string } | undefined)?.goal ?? 'min';
  const { goal = usualGoal } = stopping;
  if (goal !== 'min' && goal !== 'max') fail('INVALID_ARGUMENT', `goal must be "min" or "max", not ${quote(goal)}.`);
  return (result) => {
    const scores = result.validation ?? result;
    return (monitor === 'loss' ? scores.loss : scores.metrics[monitor]) * (goal === 'max' ? -1 : 1);
  };
}

export class Fit {
  /** Those that are computed in the graph. */
  readonly #metrics: Metrics;
  /** Whether the training data is read once more after each epoch, for the metrics over the whole of it. */
  readonly #rereads: boolean;
  readonly #source: Source;
  readonly #validation: Source | undefined;
  /** Whether it goes on from an earlier position. */
  readonly #resumes: boolean;
  readonly #position: Position;
  /** One for all epochs, which may each be too short to be worth a pause. */
  readonly #pace: () => Promise<void>;
  readonly #scoreOf: ((result: EpochResult) => number) | undefined;

  /** Checks the options and the data, and changes nothing. `save` writes a checkpoint. */
  constructor(
    private readonly learner: Learner,
    private readonly progress: Progress,
    data: Dataset,
    private readonly options: FitOptions,
    private readonly save: (path: string) => Promise<void>,
  ) {
    checkKeys('fit', options, FIT_KEYS);
    const {
      epochs = 1,
      batchSize,
      shuffle = true,
      validation,
      metrics = NO_METRICS,
      earlyStopping,
      checkpoint,
      resume,
      dataId,
    } = options;
    checkCount('epochs', epochs);
    if (checkpoint) checkKeys('checkpoint', checkpoint, ['path', 'everySteps']);
    if (dataId !== undefined && typeof dataId !== 'string') fail('INVALID_ARGUMENT', 'dataId must be a string.');
    checkCount('everySteps', checkpoint?.everySteps ?? 1);
    this.#metrics = graphMetrics(metrics);
    const inputs = learner.program('train', this.#metrics).batch;
    this.#rereads = !new Gathering(metrics, learner.setup.model, inputs).isEmpty && !validation;
    this.#pace = pacer(options.signal);
    this.#scoreOf = earlyStopping && scorer(earlyStopping, metrics);
    this.#source = learner.sourceOf(data, batchSize, inputs);
    this.#validation =
      validation &&
      blaming(
        () => 'The validation data',
        () => learner.sourceOf(validation, batchSize, inputs),
      );
    if ((epochs > 1 || this.#rereads) && (this.#source.isSpent || this.#validation?.isSpent)) {
      fail('INVALID_DATA', 'An iterator serves one epoch only. Give a function that makes a new one for each.');
    }
    const reading: Reading = {
      layout: `${this.#source.layout}, ${shuffle ? 'shuffled' : 'in order'}, with the metrics [${Object.keys(metrics)}]`,
      dataId: dataId ?? this.#source.hash(),
      validationId: this.#validation?.hash(),
    };
    const earlier = resume ? progress.position : undefined;
    if (earlier) checkResumable(earlier, reading);
    this.#resumes = !!earlier;
    this.#position = { epochs: [], batch: 0, totals: { sums: [], weights: [] }, ...earlier, ...reading };
  }

  async run(): Promise<FitResult> {
    const { learner, progress, options } = this;
    const { epochs = 1, checkpoint, earlyStopping } = options;
    if (checkpoint) await tryCheckpoint(learner.setup, checkpoint.path, !!earlyStopping);
    progress.position = this.#position;
    if (!this.#resumes) progress.bestWeights = undefined;
    const { epochs: done } = this.#position;
    const isOutOfPatience = () =>
      done.length - (this.#position.best?.epoch ?? 0) >= (earlyStopping?.patience ?? Infinity);
    if (epochs > 1 && !learner.pool.options.disable?.includes('frozen-front'))
      learner.fronts = new FrozenFronts(learner.engine);
    try {
      while (done.length < epochs && !isOutOfPatience()) {
        await this.#train(done.length + 1);
        // Before the validation, which is to score the weights that the call ends with.
        if (done.length + 1 === epochs) await this.#finishRound();
        const result = await this.#finishEpoch(done.length + 1);
        await this.#checkpoint();
        await options.onEpochEnd?.(result);
      }
    } catch (error) {
      if (error instanceof OnnxgradError && error.code === 'ABORTED') await this.#checkpoint();
      throw error;
    } finally {
      learner.fronts = undefined;
    }
    const best = earlyStopping && progress.bestWeights;
    if (best) await learner.between(() => this.#goBackTo(best));
    else await this.#finishRound();
    return { epochs: [...done], ...(best && { bestEpoch: this.#position.best?.epoch }) };
  }

  #finishRound(): Promise<void> {
    return this.learner.engine.enqueue([], () => this.learner.finishRound());
  }

  /** The gradients of an unfinished round are those of the weights that are given up. */
  #goBackTo(weights: NonNullable<Progress['bestWeights']>): void {
    this.learner.store.restore(weights);
    this.learner.dropRound();
  }

  async #checkpoint(): Promise<void> {
    if (this.options.checkpoint) await this.save(this.options.checkpoint.path);
  }

  async #train(epoch: number): Promise<void> {
    const { learner } = this;
    const { shuffle = true, onBatchEnd, checkpoint } = this.options;
    const position = this.#position;
    const metrics = this.#metrics;
    // By the step that the epoch started at, so that a second `fit` does not repeat the orders of the first.
    if (shuffle && position.batch === 0) position.key = mixKey(learner.seed, learner.counters.steps);
    const place = () => `Epoch ${epoch}, batch ${position.batch + 1}`;
    for await (const feeds of this.#source.batches(epoch, position.batch, position.key, { isBrief: true })) {
      await this.#pace();
      const { values, rows } = await blamingLater(place, () =>
        learner.enqueue(feeds, function* (batch) {
          const readings = yield* learner.step(batch, metrics);
          // In the same task as the step, so that no checkpoint can come between them.
          addReadings(position.totals, readings);
          position.batch++;
          return readings;
        }),
      );
      if (checkpoint?.everySteps && learner.counters.steps % checkpoint.everySteps === 0) await this.#checkpoint();
      if (onBatchEnd)
        await onBatchEnd({
          ...toScores(values, metrics),
          epoch,
          batch: position.batch,
          batches: this.#source.length,
          rows,
        });
    }
  }

  async #finishEpoch(epoch: number): Promise<EpochResult> {
    const { learner, progress, options } = this;
    const position = this.#position;
    const scoresOn = (source: Source) =>
      evaluate(learner, source, options.metrics ?? NO_METRICS, options.signal, epoch);
    const validation = this.#validation && (await scoresOn(this.#validation));
    const { loss, metrics: means } = meansOf(position.totals, this.#metrics);
    const metrics = this.#rereads ? { ...(await scoresOn(this.#source)).metrics, ...means } : means;
    const result = { epoch, loss, metrics, ...(validation && { validation }) };
    const score = this.#scoreOf?.(result) ?? Number.NaN;
    if (score < (position.best?.score ?? Infinity) - (options.earlyStopping?.minDelta ?? 0)) {
      progress.bestWeights = await learner.engine.enqueue([], () => learner.store.read(learner.store.changed));
      position.best = { epoch, score };
    }
    position.epochs.push(result);
    Object.assign(position, { batch: 0, totals: { sums: [], weights: [] } });
    return result;
  }
}
