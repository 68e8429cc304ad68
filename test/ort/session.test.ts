/** Each program runs on the adapter and on onnxruntime-node, and must see the same. */
import * as peer from 'onnxruntime-node';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Executor, encodeModel, GraphBuilder, tensor } from '../../src/node.js';
import * as adapter from '../../src/ort/node.js';

const b = new GraphBuilder();
const x = b.input('x', 'float32', ['batch', 2]);
const bytes = encodeModel(b.build({ y: b.add(x, b.parameter('w', tensor([1, 2]))), best: b.argMax(x, { axis: 1 }) }));
const plain = (results) =>
  Object.entries(results)
    .map(([name, { type, dims, data }]) => [name, type, dims, Array.from(data)])
    .sort();
const feedsFor = (ort) => ({ x: new ort.Tensor('float32', [1, 5, 4, 3], [2, 2]) });

test.each(
  Object.entries({
    'all outputs': (session, ort) => session.run(feedsFor(ort)),
    'a list of fetches': (session, ort) => session.run(feedsFor(ort), ['best']),
    'a record of fetches': (session, ort) => session.run(feedsFor(ort), { y: null }),
    'run options': (session, ort) => session.run(feedsFor(ort), { tag: 'a run' }),
    'a feed too many': (session, ort) => session.run({ ...feedsFor(ort), mask: new ort.Tensor([true]) }),
  }),
)('%s', async (_title, program) => {
  const [got, want] = await Promise.all(
    [adapter, peer].map(async (ort) => program(await ort.InferenceSession.create(bytes), ort)),
  );
  expect(plain(got)).toEqual(plain(want));
  for (const result of Object.values(got)) expect(result).toBeInstanceOf(adapter.Tensor);
});

test('a session describes its ports as onnxruntime does, also from a part of a buffer', async () => {
  const padded = Uint8Array.of(9, 9, ...bytes, 9).buffer;
  const [got, want] = await Promise.all(
    [adapter, peer].map((ort) => ort.InferenceSession.create(padded, 2, bytes.length, {})),
  );
  for (const field of ['inputNames', 'outputNames', 'inputMetadata', 'outputMetadata'])
    expect(got[field]).toEqual(want[field]);
});

test('a fetch that is a tensor is filled', async () => {
  const y = new adapter.Tensor(new Float32Array(4), [2, 2]);
  const results = await (await adapter.InferenceSession.create(bytes)).run(feedsFor(adapter), { y });
  expect([results.y, [...y.data]]).toEqual([y, [2, 7, 5, 5]]);
});

test('providers that it lacks are passed over, and a released session refuses to run', async () => {
  await expect(adapter.InferenceSession.create(bytes, { executionProviders: ['cuda'] })).rejects.toThrow(/no "cuda"/);
  const session = await adapter.InferenceSession.create(bytes, { executionProviders: ['cuda', { name: 'wasm' }] });
  await session.release();
  await expect(session.run(feedsFor(adapter))).rejects.toMatchObject({ code: 'DISPOSED' });
});

test.each([[[1]], [[1, 1]], [[3]]])('a scalar input takes dims %j', async (dims) => {
  const scalar = new GraphBuilder();
  const file = encodeModel(scalar.build({ y: scalar.neg(scalar.input('rate', 'float32', [])) }));
  const data = Array.from({ length: dims[0] }, (_, i) => i + 1);
  const [got, want] = await Promise.all(
    [adapter, peer].map(async (ort) => {
      const session = await ort.InferenceSession.create(file, { logSeverityLevel: 4 });
      const run = (...given) => session.run({ rate: new ort.Tensor('float32', ...given) }).then(plain);
      return [await run(data, dims), await run([5], [])];
    }),
  );
  expect(got).toEqual(want);
});

test('options that would change a run are not passed over', async () => {
  const session = await adapter.InferenceSession.create(bytes);
  const feeds = feedsFor(adapter);
  const options = { activeLoraAdapters: [{}] };
  for (const rest of [[options], [['y'], options], [{ y: null }, options]]) {
    await expect(session.run(feeds, ...rest)).rejects.toThrow(/activeLoraAdapters/);
  }
  await expect(session.run(feeds, { terminate: true })).rejects.toMatchObject({ code: 'ABORTED' });
  expect(await session.run(feeds, { activeLoraAdapters: [] })).toHaveProperty('y');
});

test('its handler frees a session', async () => {
  const session = await adapter.InferenceSession.create(bytes);
  await session.handler.dispose();
  await expect(session.run(feedsFor(adapter))).rejects.toMatchObject({ code: 'DISPOSED' });
});

test('env.wasm.numThreads counts without a provider', async () => {
  const create = vi.spyOn(Executor, 'create');
  adapter.env.wasm.numThreads = 3;
  onTestFinished(() => {
    create.mockRestore();
    adapter.env.wasm.numThreads = undefined;
  });
  await adapter.InferenceSession.create(bytes);
  expect((await create.mock.results[0].value).threads).toBe(3);
});
