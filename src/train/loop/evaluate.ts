/** Passes over data that change nothing. */
import { blamingLater, fail, quote } from '../../ir/errors.js';
import type { Feeds } from '../../ir/model.js';
import { sameShape } from '../../ir/shape.js';
import { type Data, Tensor } from '../../ir/tensor.js';
import { type Batch, toBatch } from '../batches/batch.js';
import { type Source, sourceOf } from '../batches/data.js';
import { joinRows } from '../batches/rows.js';
import { type Learner, NO_METRICS, type Readings } from '../learner.js';
import type { Metrics } from '../losses/measure.js';
import { type AnyMetrics, Gathering, graphMetrics } from '../metrics/data-metrics.js';
import { pacer } from './pacer.js';

/** The mean loss and metrics over some data. */
export interface Scores {
  readonly loss: number;
  readonly metrics: Readonly<Record<string, number>>;
}

/** Weighted sums of the loss and the metrics, and the sums of their weights. */
export interface Totals {
  readonly sums: number[];
  readonly weights: number[];
}

export function addReadings({ sums, weights }: Totals, readings: Readings): void {
  readings.values.forEach((value, i) => {
    sums[i] = (sums[i] ?? 0) + value * readings.weights[i];
    weights[i] = (weights[i] ?? 0) + readings.weights[i];
  });
}

export const toScores = ([loss, ...rest]: readonly number[], metrics: Metrics): Scores => ({
  loss,
  metrics: Object.fromEntries(Object.keys(metrics).map((name, i) => [name, rest[i]])),
});

export const meansOf = ({ sums, weights }: Totals, metrics: Metrics): Scores =>
  toScores(
    sums.map((sum, i) => (weights[i] === 0 ? 0 : sum / weights[i])),
    metrics,
  );

const PREDICTING = { purpose: 'predict', metrics: NO_METRICS } as const;

/** Targets may stay in the data. */
const inputsIn = ({ setup }: Learner, batch: Batch): Batch =>
  Object.fromEntries(Object.entries(batch).filter(([name]) => setup.model.inputs.some((input) => input.name === name)));

export async function evaluate(
  learner: Learner,
  source: Source,
  given: AnyMetrics,
  signal?: AbortSignal,
  epoch = 1,
): Promise<Scores> {
  const metrics = graphMetrics(given);
  const gathering = new Gathering(given, learner.setup.model, learner.program('evaluate', metrics).batch);
  const totals: Totals = { sums: [], weights: [] };
  const pace = pacer(signal);
  let count = 0;
  for await (const feeds of source.batches(epoch, 0)) {
    await pace();
    count++;
    const measure = () =>
      learner.enqueue(feeds, function* (batch) {
        const readings = yield* learner.measure(batch, metrics);
        function* compared() {
          return gathering.pick(batch, (yield* learner.run(PREDICTING, inputsIn(learner, batch))).results);
        }
        if (!gathering.isEmpty) gathering.add(yield* learner.forWholeBatch(batch, compared));
        return readings;
      });
    addReadings(totals, await blamingLater(() => `Batch ${count} of the evaluation`, measure));
  }
  const means = meansOf(totals, metrics);
  return { loss: means.loss, metrics: { ...means.metrics, ...gathering.scores() } };
}

export async function predict(
  learner: Learner,
  given: unknown,
  batchSize?: number,
  signal?: AbortSignal,
): Promise<Batch> {
  const { outputs } = learner.setup.model;
  const data = inputsIn(learner, toBatch(given));
  const pace = pacer(signal);
  const run = (feeds: unknown) => learner.enqueue(feeds, (batch) => learner.run(PREDICTING, batch));
  const parts: Data[][] = [];
  if (batchSize === undefined) parts.push((await run(data)).results);
  else {
    for await (const feeds of sourceOf(data as Feeds, batchSize, []).batches(1, 0)) {
      await pace();
      parts.push((await run(feeds)).results);
    }
  }
  const joined = outputs.map(({ name }, position) => {
    const pieces = parts.map((results) => results[position]);
    const fits = (x: Data): x is Tensor =>
      x instanceof Tensor && x.dims.length > 0 && sameShape(x.dims.slice(1), (pieces[0] as Tensor).dims.slice(1));
    if (pieces.length === 1) return [name, pieces[0]];
    return [
      name,
      pieces.every(fits)
        ? joinRows(pieces)
        : fail('SHAPE_MISMATCH', `The output ${quote(name)} has no rows to join. Leave batchSize out.`),
    ];
  });
  return Object.fromEntries(joined);
}
