/** Each program runs on the adapter and on onnxruntime-node, and must see the same. */
import * as peer from 'onnxruntime-node';
import { expect, test } from 'vitest';
import { encodeModel, GraphBuilder, tensor } from '../../src/node.js';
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
