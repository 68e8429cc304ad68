import { expect, test } from 'vitest';
import * as og from '../../src/node.js';

/** Its output is its input, times a weight of 1. */
function trainerFor(width: number, loss: og.Loss, last?: 'sigmoid' | 'softmax') {
  const b = new og.GraphBuilder();
  const y = b.mul(b.input('x', 'float32', ['batch', width]), b.parameter('w', og.tensor([1])));
  return og.Trainer.create(b.build({ y: last ? b[last](y) : y }), { loss, backend: 'reference' });
}
const METRICS = { auc: og.auc(), precision: og.precision(), recall: og.recall({ label: 1 }), f1: og.f1Score() };
const near = (scores: object) =>
  Object.fromEntries(Object.entries(scores).map(([name, x]) => [name, expect.closeTo(x, 9)]));

test.each([undefined, 'sigmoid'] as const)('two classes from one score, with a tie (%s)', async (last) => {
  using trainer = await trainerFor(1, og.binaryCrossEntropy(), last);
  const data = { x: og.tensor([[-2], [-1], [0.2], [0.2], [3]]), target: og.tensor([0, 1, 0, 1, 1]) };
  const { metrics } = await trainer.evaluate(data, { batchSize: 2, metrics: METRICS });
  expect(metrics).toEqual(near({ auc: 4.5 / 6, precision: 7 / 12, recall: 2 / 3, f1: 7 / 12 }));
});

test.each([undefined, 'softmax'] as const)('three classes, and a label that is ignored (%s)', async (last) => {
  using trainer = await trainerFor(3, og.crossEntropy({ ignoreIndex: -1 }), last);
  const x = og.tensor([
    [3, 0, 0],
    [1, 0, 0],
    [0, 2, 0],
    [0, 3, 0],
    [0, 0, 9],
  ]);
  const { metrics } = await trainer.evaluate(
    { x, label: og.tensor([0, 1, 1, 2, -1]) },
    { batchSize: 3, metrics: METRICS },
  );
  expect(metrics).toEqual(
    near({ auc: (1 + 2 / 4 + 0.5 / 3) / 3, precision: 1 / 3, recall: 1 / 2, f1: (2 / 3 + 1 / 2) / 3 }),
  );
});

test.each([true, false])(
  'a plain function sees all rows, and drives early stopping (validation: %s)',
  async (isHeld) => {
    using trainer = await trainerFor(1, og.meanSquaredError());
    const data = { x: og.tensor([[1], [2], [3]]), target: og.tensor([[2], [4], [6]]) };
    const scores = [1, 5, 2, 3];
    const own = og.dataMetric(
      (outputs, targets) => {
        expect([outputs.dims, targets]).toEqual([[3, 1], data.target]);
        return scores.shift();
      },
      { goal: 'max' },
    );
    const { epochs, bestEpoch } = await trainer.fit(data, {
      epochs: 9,
      batchSize: 2,
      validation: isHeld ? data : undefined,
      metrics: { own, l1: og.meanAbsoluteError() },
      earlyStopping: { monitor: 'own', patience: 2 },
    });
    expect(epochs.map((epoch) => (epoch.validation ?? epoch).metrics.own)).toEqual([1, 5, 2, 3]);
    expect(bestEpoch).toBe(2);
  },
);
