import { describe, expect, test } from 'vitest';
import { accuracy, adam, GraphBuilder, meanSquaredError, sgd, Tensor, tensor } from '../../src/node.js';
import { classifier, clusters, coded, trainerOf, weightsOf } from './models.js';

/** Predicts one constant, whatever the input. */
function constantModel(options = {}) {
  const b = new GraphBuilder();
  const y = b.add(b.mul(b.input('x', 'float32', ['n']), 0), b.parameter('w', tensor([0])));
  return trainerOf(b.build({ y }), { loss: meanSquaredError(), optimizer: sgd({ learningRate: 0.25 }), ...options });
}

describe('fit', () => {
  const rows = [0, 1, 2, 3, 4, 5, 6];
  async function orders(seed, options = {}) {
    const seen = [];
    const metrics = { row: (b, { x }) => b.reduceSum(x) };
    const trainer = await constantModel({ seed });
    const onBatchEnd = (result) => seen.push(result.metrics.row);
    await trainer.fit(
      { x: tensor(rows), target: tensor(rows) },
      { epochs: 2, batchSize: 1, metrics, onBatchEnd, ...options },
    );
    return [seen.slice(0, rows.length), seen.slice(rows.length)];
  }

  test('shuffles by the seed, anew for each epoch', async () => {
    const [first, second] = await orders(1);
    expect([first.toSorted(), second.toSorted()]).toEqual([rows, rows]);
    expect(first).not.toEqual(second);
    expect(await orders(1)).toEqual([first, second]);
    expect(await orders(2)).not.toEqual([first, second]);
    expect(await orders(1, { shuffle: false })).toEqual([rows, rows]);
  });

  test('weights a short last batch by its rows', async () => {
    const trainer = await constantModel({ optimizer: sgd({ learningRate: 0 }) });
    const seen = [];
    const onBatchEnd = ({ batch, batches, rows }) => seen.push([batch, batches, rows]);
    const { epochs } = await trainer.fit({ x: tensor(rows), target: tensor(rows) }, { batchSize: 4, onBatchEnd });
    expect(seen).toEqual([
      [1, 2, 4],
      [2, 2, 3],
    ]);
    expect(epochs[0].loss).toBeCloseTo(13, 5);
  });

  test('takes lists, async iterables and functions alike', async () => {
    const batches = [clusters(3, 1), clusters(5, 2)];
    async function* stream() {
      yield* batches;
    }
    const fitted = async (data) => (await trainerOf(classifier())).fit(data, { epochs: 2 });
    expect(await fitted(stream)).toEqual(await fitted(batches));
    await expect(fitted(stream())).rejects.toMatchObject(coded('INVALID_DATA', /one epoch only/));
    await expect(fitted([])).rejects.toMatchObject(coded('INVALID_DATA', /no batches/));
  });

  test('stops early, with the weights of the best epoch', async () => {
    // The weight goes 4, 6, 7, 7.5 towards 8, and so passes the 6 that validation wants.
    const trainer = await constantModel();
    const [data, validation] = [8, 6].map((target) => ({ x: tensor([0]), target: tensor([target]) }));
    const { epochs, bestEpoch } = await trainer.fit(data, { epochs: 9, validation, earlyStopping: { patience: 2 } });
    expect([epochs.map((epoch) => epoch.validation.loss), bestEpoch]).toEqual([[4, 0, 1, 2.25], 2]);
    expect((await weightsOf(trainer)).w).toEqual([6]);
  });

  test('knows that more accuracy is better', async () => {
    const trainer = await trainerOf(classifier(), { optimizer: adam({ learningRate: 0.02 }) });
    const earlyStopping = { patience: Infinity, monitor: 'right' };
    const { epochs, bestEpoch } = await trainer.fit(clusters(60), {
      epochs: 5,
      metrics: { right: accuracy() },
      earlyStopping,
    });
    const scores = epochs.map(({ metrics }) => metrics.right);
    expect(bestEpoch).toBeGreaterThan(1);
    expect(scores[bestEpoch - 1]).toBe(Math.max(...scores));
  });

  test('lets a timer run, which can abort it', async () => {
    const trainer = await constantModel();
    const data = { x: tensor(rows), target: tensor(rows) };
    const stop = new AbortController();
    const onBatchEnd = () => trainer.steps === 1 && setTimeout(() => stop.abort());
    const fitting = trainer.fit(data, { epochs: 1e9, signal: stop.signal, onBatchEnd });
    await expect(trainer.fit(data)).rejects.toThrow(/under way/);
    await expect(fitting).rejects.toMatchObject({ code: 'ABORTED' });
    expect(trainer.steps).toBeGreaterThan(0);
  });

  test('names the row of bad data, before it trains', async () => {
    const trainer = await trainerOf(classifier());
    const spoilt = (name, element, value) => {
      const data = clusters(50);
      data[name].data[element] = value;
      return data;
    };
    const refused = (data, message, options) =>
      expect(trainer.fit(data, options)).rejects.toMatchObject(coded('INVALID_DATA', message));
    await refused(spoilt('label', 41, 3n), /Row 41 of "label" has the label 3.*from 0 to 2/);
    await refused(spoilt('input', 4 * 17 + 2, Number.NaN), /Row 17 of "input" holds NaN/);
    await refused(clusters(4), /validation data: Row 7 /, { validation: spoilt('label', 7, -1n) });
    await refused({ ...clusters(4), label: tensor([0, 1.5, 0, 0]) }, /Row 1 .* 1.5/);
    await refused({ ...clusters(4), label: tensor([0]) }, /"input" has 4 rows, but "label" has 1/);
    expect(trainer.steps).toBe(0);
    await refused([clusters(2), spoilt('label', 9, 5n)], /Epoch 1, batch 2: Row 9 /);
  });
});

test('batches count by their rows, also where the first input has those on another axis', async () => {
  const b = new GraphBuilder();
  const state = b.reduceSum(b.input('state', 'float32', [2, 'batch', 1]), [0], { keepdims: false });
  const model = b.build({ y: b.mul(state, b.parameter('w', tensor([1]))) });
  const trainer = await trainerOf(model, { loss: meanSquaredError() });
  const batchOf = (rows: number, error: number) => ({
    state: new Tensor('float32', new Float32Array(2 * rows), [2, rows, 1]),
    target: new Tensor('float32', new Float32Array(rows).fill(error), [rows, 1]),
  });
  expect((await trainer.evaluate([batchOf(3, 0), batchOf(1, 2)])).loss).toBe(1);
});
