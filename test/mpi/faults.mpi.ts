import { availableParallelism } from 'node:os';
import { beforeAll, describe, expect, test } from 'vitest';
import { expectClose } from './close.js';
import { JOBS, outcomesOf } from './launch.js';

const sumOf = (values: number[]) => values.reduce((a, b) => a + b);
const meanOf = (values: number[]) => sumOf(values) / values.length;

describe.each(JOBS)('%s with %i ranks on %s', (launcher, size, backend) => {
  const last = size - 1;
  let ranks: Awaited<ReturnType<typeof outcomesOf>>;
  const each = (name: string) => ranks.map((outcomes) => outcomes[name]);
  beforeAll(async () => {
    ranks = await outcomesOf('apart.mjs', backend, launcher, size);
  });

  test('Dropout differs between ranks, and the weights do not', () => {
    expect(new Set(each('dropout').map(({ dropped }) => String(dropped))).size).toBe(size);
    expect(new Set(each('dropout').map(({ weights }) => JSON.stringify(weights))).size).toBe(1);
  });

  test("BatchNorm's running statistics are the mean of the ranks', by their rows", () => {
    const outcomes = each('batchNorm');
    const columns = outcomes.map(({ given }) => given.filter((_, i) => i % 6 === 2));
    const deviations = columns.flatMap((column) => column.map((x) => (x - meanOf(column)) ** 2));
    expectClose([outcomes[0].mean[2], outcomes[0].variance[2]], [meanOf(columns.flat()), meanOf(deviations)]);
    for (const { mean, variance } of outcomes)
      expect([mean, variance]).toEqual([outcomes[0].mean, outcomes[0].variance]);
  });

  test('each rank reads its share alone, and nothing where it has none', () => {
    const read = each('reading');
    expect(read.flat(2).toSorted((a, b) => a - b)).toEqual([...Array(25).keys()]);
    expect(read.map(([first]) => first.length)).toEqual(size === 2 ? [4, 4] : [3, 3, 2]);
    expect(read.map(({ length }) => length)).toEqual([4, 3, 3].slice(0, size));
  });

  test('the ranks do not take more threads than there are cores', () => {
    expect(new Set(each('threads')).size).toBe(1);
    expect(sumOf(each('threads'))).toBeLessThanOrEqual(Math.max(size, availableParallelism()));
  });

  test.each([
    ['nan', 'NON_FINITE', `The loss of step 1 is not finite.* Rank ${last}: Row 1 of the batch's "x" holds NaN`],
    ['label', 'INVALID_DATA', `^Rank ${last}: Row 0 of "label" has the label 7`],
    ['path', 'IO_ERROR', '^Rank 0: .*folder'],
    ['stray', 'REPLICA_MISMATCH', `out of step: rank 0 is at step 1 .*, and rank ${last} at the start of the data`],
    ['tensors', 'REPLICA_MISMATCH', `Ranks 0 and ${last} differ .*\n  the hash of the data`],
    ['stream', 'REPLICA_MISMATCH', `Ranks 0 and ${last} differ at batch 1 of epoch 1`],
    ['examples', 'REPLICA_MISMATCH', `Ranks 0 and ${last} differ at batch 1 of epoch 1`],
    ['batchSize', 'REPLICA_MISMATCH', '25 rows in batches of 8 and 25 rows in batches of 4'],
    ['setting', 'REPLICA_MISMATCH', 'the hash of "head/bias"'],
  ])(
    'a fault of one rank ends the call on all, changes nothing, and leaves them in step: %s',
    (name, code, pattern) => {
      const [first] = each(name);
      expect(first).toMatchObject({ code, message: expect.stringMatching(pattern), steps: 0, after: first.before });
      expect(first.next).toBeGreaterThan(0);
      for (const outcome of each(name)) expect(outcome).toEqual(first);
    },
  );

  test.each([
    ['collate', 'Error', 'a torn picture', 0],
    ['callback', 'RangeError', 'no more', 1],
  ])("the program's own error stays itself, and the other ranks hear of it: %s", (name, kind, message, steps) => {
    const outcomes = each(name);
    expect(outcomes.pop()).toMatchObject({ message, steps, next: outcomes[0].next });
    for (const outcome of outcomes)
      expect(outcome).toMatchObject({ code: 'REPLICA_FAILED', message: `Rank ${last}: ${kind}: ${message}`, steps });
  });

  test.each([
    ['otherWeights', 'the hash of "hidden/weight"'],
    ['otherLoss', 'the nodes of the model and the loss'],
    ['otherOptimizer', 'the optimizer'],
    ['otherSeed', 'seed: 0 and 5'],
    ['otherRate', 'learning rate 0.1, and rank 1 at .* learning rate 0.2'],
  ])('ranks that start differently are refused: %s', (name, pattern) => {
    for (const { thrown } of each(name))
      expect(thrown).toEqual({ code: 'REPLICA_MISMATCH', message: expect.stringMatching(pattern) });
  });

  test('one rank stops all, the first alone writes, and they resume with the same bits', () => {
    for (const [rank, { resumed, straight, ...rest }] of each('stopping').entries()) {
      expect(rest).toEqual({ code: 'ABORTED', steps: 2, wrote: rank === 0 });
      expect(resumed).toEqual(straight);
    }
  });
});
