import { describe, expect, test, vi } from 'vitest';
import { CpuSchedule } from '../../src/backends/cpu/schedule.js';
import { Random } from '../../src/ir/random.js';
import { range } from '../../src/ir/shape.js';
import { sampleOf } from '../../src/kernels/sizes/tape.js';
import { Executor, GraphBuilder, tensor } from '../../src/node.js';
import { expectClose, randomTensor } from '../ops/harness.js';

/** One layer of attention over a cache that grows. */
function decoder() {
  const b = new GraphBuilder();
  const x = b.input('x', 'float32', ['batch', 2, 'time', 4]);
  const past = b.input('past_key_values.0.key', 'float32', ['batch', 2, 'past', 4]);
  const present = b.concat([past, b.tanh(x)], { axis: 2 });
  const y = b.matMul(b.softmax(b.matMul(x, b.transpose(present, { perm: [0, 1, 3, 2] }))), present);
  return b.build({ y, 'present.0.key': present });
}

/** A running sum of looked-up rows, whose result also reads the state before the run. */
function counter() {
  const b = new GraphBuilder();
  const state = b.input('state', 'float32', [null, 1]);
  const next = b.add(state, b.gather(tensor([[1], [10]]), b.input('row', 'int64', [null])));
  return b.build({ before: b.identity(state), stateN: next });
}

const rows = (...list) => ({ row: tensor(list, 'int64') });

describe.each(['reference', 'wasm', 'native'])('on %s', (backend) => {
  test('two streams that take turns give what feeding their caches back gives', async () => {
    const executor = await Executor.create(decoder(), { backend, fallback: false });
    const random = new Random(0);
    const turns = [1, 3].map((batch) => ({
      batch,
      stream: executor.stream(),
      past: randomTensor(random, [batch, 2, 0, 4]),
    }));
    for (const time of [5, 1, 0, 1, 70, 1, 90, 1]) {
      for (const turn of turns) {
        const x = randomTensor(random, [turn.batch, 2, time, 4]);
        const want = await executor.run({ x, 'past_key_values.0.key': turn.past });
        turn.past = want['present.0.key'];
        expectClose(await turn.stream.run({ x }), { y: want.y });
      }
    }
    executor.dispose();
  });

  test('state starts as zeros or as given, outlasts a failed run, and is reset in turn', async () => {
    const executor = await Executor.create(counter(), { backend });
    const carry = { state: 'stateN' };
    const stream = executor.stream({ carry });
    const stateBefore = async (on, feeds) => (await on.run(feeds)).before.toArray().flat();
    expect(await stateBefore(stream, rows(0, 1))).toEqual([0, 0]);
    await expect(stream.run(rows(0, 2))).rejects.toMatchObject({ code: 'INDEX_OUT_OF_RANGE' });
    const runs = range(0, 2).map(() => stateBefore(stream, rows(1, 1)));
    stream.reset();
    runs.push(stateBefore(stream, rows(1)));
    expect(await Promise.all(runs)).toEqual([[1, 10], [11, 20], [0]]);

    const seeded = executor.stream({ carry, initial: { state: tensor([[5]]) } });
    expect([await stateBefore(seeded, rows(0)), await stateBefore(seeded, rows(0))]).toEqual([[5], [6]]);
    seeded.reset();
    expect(await stateBefore(seeded, rows(0))).toEqual([5]);
    seeded.dispose();
    await expect(seeded.run(rows(0))).rejects.toMatchObject({ code: 'DISPOSED' });
    expect(await stateBefore(stream, rows(0))).toEqual([10]);
    executor.dispose();
  });
});

test('a cache is appended to in place', async () => {
  const b = new GraphBuilder();
  const past = b.input('past_key_values.0', 'float32', [2, 'past']);
  const model = b.build({ 'present.0': b.concat([past, b.input('x', 'float32', [2, 'time'])], { axis: 1 }) });
  const executor = await Executor.create(model, { backend: 'wasm' });
  const stream = executor.stream();
  await stream.run({ x: randomTensor(new Random(0), [2, 500]) });
  const copy = vi.spyOn(CpuSchedule.prototype, 'copy');
  await stream.run({ x: randomTensor(new Random(0), [2, 1]) });
  expect(copy.mock.calls.map(([from]) => from.dims.map(sampleOf))).toEqual([[2, 1]]);
  copy.mockRestore();
});

test('what cannot be carried is refused by name', async () => {
  const executor = await Executor.create(counter(), { backend: 'reference' });
  expect(() => executor.stream()).toThrow(/needs something to carry/);
  expect(() => executor.stream({ carry: { stat: 'stateN' } })).toThrow(/no input "stat".*"state"/);
  expect(() => executor.stream({ carry: { state: 'next' } })).toThrow(/no value "next"/);
  expect(() => executor.stream({ carry: { row: 'stateN' } })).toThrow(/cannot be carried/);
  expect(() => executor.stream({ cary: {} })).toThrow(/no option "cary"/);
  const carry = { state: 'stateN' };
  expect(() => executor.stream({ carry, initial: { state: tensor([1]) } })).toThrow(/"state" takes/);
  await expect(executor.stream({ carry }).run({ ...rows(0), state: tensor([[1]]) })).rejects.toThrow(/is carried/);
});
