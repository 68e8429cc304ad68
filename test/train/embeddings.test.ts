/** A large table's gradient is kept only for the rows that were read. Its twin is the dense one. */
import { describe, expect, test } from 'vitest';
import { Random } from '../../src/ir/random.js';
import { adamw, GraphBuilder, lamb, meanSquaredError, sgd, Trainer, tensor } from '../../src/node.js';
import { expectClose, randomTensor } from '../ops/harness.js';

const ROWS = 2100;

function network(width) {
  const b = new GraphBuilder({ seed: 1 });
  const table = b.parameter('table', randomTensor(new Random(0), [ROWS, width]));
  const words = b.gather(table, b.input('ids', 'int64', ['batch', 'time']));
  return b.build({ y: b.reduceMean(b.mul(words, b.input('scale', 'float32', [])), [1], { keepdims: false }) });
}

/** Rows come twice, counted from either end, and differ from batch to batch. */
function batchFor(width, seed, scale = 1) {
  const random = new Random(seed);
  const time = 1 + random.below(9);
  const line = () => Array.from({ length: time }, () => 5 * seed + random.below(8) - ROWS * random.below(2));
  return { ids: tensor([line(), line()], 'int64'), scale: tensor(scale), target: randomTensor(random, [2, width]) };
}

const withPenalty = (b, values) =>
  b.add(meanSquaredError()(b, values), b.reduceMean(b.abs(values.table), { keepdims: false }));

describe.each([
  ['reference', 3],
  ['wasm', 21],
  ['native', 260],
])('on %s', (backend, width) => {
  const batchOf = (seed, scale?) => batchFor(width, seed, scale);
  const pair = (options) =>
    Promise.all(
      [[], ['sparse-gradients']].map((disable) =>
        Trainer.create(network(width), { loss: meanSquaredError(), backend, disable, ...options }),
      ),
    );
  const tableOf = async (trainer) => (await trainer.snapshot()).parameters.get('table');

  test.each([
    ['AdamW', { optimizer: adamw() }],
    ['rounds', { optimizer: lamb(), accumulate: 2 }],
    ['a loss that reads the whole table', { optimizer: sgd({ momentum: 0.9 }), loss: withPenalty }],
  ])('the weights are the same with %s', async (_, options) => {
    const [sparse, dense] = await pair(options);
    for (let seed = 0; seed < 4; seed++) {
      const [got, wanted] = [await sparse.step(batchOf(seed)), await dense.step(batchOf(seed))];
      expect(got.gradientNorm / wanted.gradientNorm).toBeCloseTo(1, 5);
    }
    expectClose({ table: await tableOf(sparse) }, { table: await tableOf(dense) });
  });

  test('a refused step leaves nothing in the rows that it read', async () => {
    const [sparse, dense] = await pair({ optimizer: sgd({ learningRate: 1 }), clipNorm: 1e-3 });
    await expect(sparse.step(batchOf(9, Number.NaN))).rejects.toThrow(/not finite.*"scale" holds NaN/);
    const [got, wanted] = await Promise.all(
      [sparse, dense].map((one) => one.step(batchOf(1), { outputs: ['table.grad'] })),
    );
    expect(got.outputs['table.grad'].data).toEqual(wanted.outputs['table.grad'].data);
    expectClose({ table: await tableOf(sparse) }, { table: await tableOf(dense) });
  });
});
