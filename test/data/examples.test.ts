import { expect, test } from 'vitest';
import { Examples } from '../../src/data/node.js';
import { meanSquaredError, Trainer, tensor } from '../../src/node.js';
import { linear } from '../cli/harness.js';

const upTo = (count: number) => Array.from({ length: count }, (_, i) => i);
const sorted = (list: number[]) => list.toSorted((a, b) => a - b);
const trainerOf = (seed: number) =>
  Trainer.create(linear([1], 1), { loss: meanSquaredError(), backend: 'reference', seed });
const feedsOf = (some: readonly number[], noise = 0) => ({
  x: tensor(some.map((i) => [i / 100 + noise])),
  target: tensor(some.map((i) => [i % 2])),
});

/** The examples of each batch that `fit` asks for. */
async function seenBy(seed: number, options: object, fitOptions = {}, count = 100) {
  const seen: number[][] = [];
  const collate = (some) => feedsOf(seen[seen.push([...some]) - 1]);
  using trainer = await trainerOf(seed);
  await trainer.fit(await Examples.from(upTo(count)).batches({ collate, batchSize: 8, ...options }), fitOptions);
  return seen;
}

test('a split gives each class its share, and each example to one side', async () => {
  const classOf = (i: number) => (i < 90 ? 'many' : i < 100 ? 'few' : 'one');
  const split = async (seed: number) => {
    const sides = await Examples.from(upTo(101)).split({ share: 0.2, stratify: classOf, seed });
    return { training: await sides.training.toArray(), held: await sides.validation.toArray() };
  };
  const { training, held } = await split(1);
  expect(held.map(classOf)).toEqual([...Array(18).fill('many'), 'few', 'few']);
  expect(sorted([...training, ...held])).toEqual(upTo(101));
  expect((await split(1)).held).toEqual(held);
  expect((await split(2)).held).not.toEqual(held);
});

test("fit shuffles by the trainer's seed, anew for each epoch, and loses nothing", async () => {
  const seen = await seenBy(1, { bufferSize: 30 }, { epochs: 2 });
  expect(seen).toHaveLength(26);
  expect(sorted(seen.slice(0, 13).flat())).toEqual(upTo(100));
  expect(seen[13]).not.toEqual(seen[0]);
  expect(await seenBy(1, { bufferSize: 30 }, { epochs: 2 })).toEqual(seen);
  expect((await seenBy(2, { bufferSize: 30 }))[0]).not.toEqual(seen[0]);
  expect((await seenBy(1, {}, { shuffle: false })).flat()).toEqual(upTo(100));
});

test('like lengths go together', async () => {
  const seen = await seenBy(1, { lengthOf: (i) => i % 4 }, {}, 96);
  expect(seen.map((batch) => new Set(batch.map((i) => i % 4)).size)).toEqual(Array(12).fill(1));
  expect(seen.map(([i]) => i % 4)).not.toEqual(sorted(seen.map(([i]) => i % 4)));
});

test('a resumed run makes only the batches that are left, and ends with the same bits', async () => {
  let made = 0;
  const batches = await Examples.from(upTo(40)).batches({
    batchSize: 4,
    collate(some, random) {
      made++;
      return feedsOf(some, random());
    },
  });
  using whole = await trainerOf(3);
  await whole.fit(batches);
  using parted = await trainerOf(3);
  const stop = new AbortController();
  const onBatchEnd = ({ batch }) => batch === 6 && stop.abort();
  await expect(parted.fit(batches, { signal: stop.signal, onBatchEnd })).rejects.toMatchObject({ code: 'ABORTED' });
  made = 0;
  await parted.fit(batches, { resume: true });
  expect(made).toBe(4);
  expect((await parted.snapshot()).parameters).toEqual((await whole.snapshot()).parameters);
});

test('batches are made ahead, and a failure waits for its turn', async () => {
  const started: number[] = [];
  const batches = await Examples.from(upTo(9)).batches({
    batchSize: 1,
    collate: async ([i]) => (started.push(i) === 2 ? Promise.reject(new Error('second')) : feedsOf([i])),
  });
  const reader = batches[Symbol.asyncIterator]();
  await reader.next();
  expect(started).toEqual([0, 1, 2]);
  await expect(reader.next()).rejects.toThrow('second');
});
