import { expect, test, vi } from 'vitest';
import { Random } from '../../src/ir/random.js';
import { GraphBuilder, layers, meanSquaredError, sgd, Trainer } from '../../src/node.js';
import { Engine } from '../../src/runtime/engine.js';
import { expectClose, randomTensor } from '../ops/harness.js';

const ROWS = 22;
const WIDTH = 256;
const random = new Random(3);
const rowsOf = (count: number) => ({
  x: randomTensor(random, [count, WIDTH]),
  target: randomTensor(random, [count, 2]),
});
const [data, validation] = [rowsOf(ROWS), rowsOf(5)];
const otherWeight = randomTensor(random, [WIDTH, WIDTH]);

/** Gives the result, and how many rows the frozen layer has been run on. */
async function fitted(between, disable: string[], onEpochEnd?) {
  const b = new GraphBuilder({ seed: 1 });
  const weight = b.parameter('front', { dims: [WIDTH, WIDTH], init: 'xavier' });
  const features = b.named('features', b.tanh(b.matMul(between(b, b.input('x', 'float32', ['batch', WIDTH])), weight)));
  const model = b.build({
    y: layers.dense(b, 'head', layers.dropout(b, 'late', features, { rate: 0.2 }), { units: 2 }),
  });
  const options = { loss: meanSquaredError(), optimizer: sgd({ learningRate: 0.01 }), trainable: /^head/ };
  using trainer = await Trainer.create(model, { ...options, backend: 'wasm', threads: 1, disable });
  const run = vi.spyOn(Engine.prototype, 'run');
  const { epochs } = await trainer.fit(data, {
    epochs: 3,
    batchSize: 8,
    validation,
    onEpochEnd: () => onEpochEnd?.(trainer),
  });
  const withFront = run.mock.calls.filter(([{ graph }]) =>
    graph.ops.some(({ outputs }) => outputs[0].name === 'features'),
  );
  const rows = withFront.reduce((sum, [, [x]]) => sum + x.dims[0], 0);
  run.mockRestore();
  return { rows, last: epochs.at(-1), weights: Object.fromEntries((await trainer.snapshot()).parameters) };
}

async function rowsComputed(between, onEpochEnd?): Promise<number> {
  const plain = await fitted(between, ['frozen-front'], onEpochEnd);
  const reusing = await fitted(between, [], onEpochEnd);
  expectClose(reusing.weights, plain.weights);
  expect(reusing.last.validation.loss).toBeCloseTo(plain.last.validation.loss, 5);
  expect(plain.rows).toBe(3 * (ROWS + 5));
  return reusing.rows;
}

test('fit runs a frozen front once for each row, and on two rows alone for each program', async () => {
  expect(await rowsComputed((_, x) => x)).toBe(ROWS + 5 + 2 * 2);
});

test.each([
  ['mixes the rows of a batch', (b, x) => b.sub(x, b.reduceMean(x, [0]))],
  ['draws random numbers', (b, x) => layers.dropout(b, 'early', x, { rate: 0.5 })],
])('a front that %s is run in every epoch', async (_, between) => {
  expect(await rowsComputed(between)).toBeGreaterThanOrEqual(3 * ROWS);
});

test('a frozen weight that is set meanwhile counts from then on', async () => {
  expect(
    await rowsComputed(
      (_, x) => x,
      (trainer) => trainer.setParameters({ front: otherWeight }),
    ),
  ).toBeGreaterThanOrEqual(3 * ROWS);
});
