import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { encodeModel, loadModel, OnnxgradError, sgd, tensor } from '../../src/node.js';
import { decodeSafetensors, encodeSafetensors } from '../../src/train/formats/safetensors.js';
import { classifier, clusters, coded, trainerOf } from './models.js';

test.each([
  ['tensors', () => clusters(20)],
  ['batches', () => [1, 2, 3, 4, 5].map((seed) => clusters(4, seed))],
])('an aborted fit over %s saves, and resumes with its own seed', async (_, data) => {
  const folder = mkdtempSync(join(tmpdir(), 'onnxgrad-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const [model, path, options] = [
    classifier({ regularized: true }),
    join(folder, 'run.safetensors'),
    { epochs: 3, batchSize: 4 },
  ];
  const [straight, first] = [await trainerOf(model, { seed: 7 }), await trainerOf(model, { seed: 7 })];
  const result = await straight.fit(data(), options);

  const stop = new AbortController();
  const onBatchEnd = ({ epoch, batch }) => epoch === 2 && batch === 2 && stop.abort();
  await expect(
    first.fit(data(), { ...options, checkpoint: { path }, signal: stop.signal, onBatchEnd }),
  ).rejects.toThrow(/aborted/);
  const second = await trainerOf(await loadModel(encodeModel(model)));
  await second.loadCheckpoint(path);
  expect(second.steps).toBe(7);
  await expect(second.fit(clusters(21), { ...options, resume: true })).rejects.toMatchObject(
    coded('CHECKPOINT_MISMATCH', /21 rows/),
  );
  expect(await second.fit(data(), { ...options, resume: true })).toEqual(result);
  expect((await second.snapshot()).parameters).toEqual((await straight.snapshot()).parameters);
});

test.each([
  [{ units: 9 }, {}, /"head\/weight" is float32\[8, 3\] there, and float32\[9, 3\] here/],
  [{}, { optimizer: sgd() }, /the optimizer is adam there, and sgd here/],
  [{}, { trainable: /./ }, /lacks "hidden\/weight"/],
  [{}, { trainable: ['head/bias'] }, /has "head\/weight", which is not trained here/],
  [{ seed: 1 }, {}, /frozen weight "hidden\/weight"/],
  [{ activation: 'tanh' }, {}, /number of Tanh nodes is none there, and 1 here/],
])('a checkpoint from elsewhere is refused, with the difference: %j %j', async (model, options, message) => {
  const bytes = await (await trainerOf(classifier(), { trainable: /head/ })).encodeCheckpoint();
  const other = await trainerOf(classifier(model), { trainable: /head/, ...options });
  const before = await other.encodeCheckpoint();
  await expect(other.loadCheckpoint(bytes)).rejects.toMatchObject(coded('CHECKPOINT_MISMATCH', message));
  expect(await other.encodeCheckpoint()).toEqual(before);
});

test('a damaged file, or one of another kind or version, is refused', async () => {
  const trainer = await trainerOf(classifier());
  const bytes = await trainer.encodeCheckpoint();
  const file = decodeSafetensors(bytes);
  const withMetadata = (changes) => encodeSafetensors({ ...file, metadata: { ...file.metadata, ...changes } });
  const damaged = [0, 7, 8, 100, bytes.length - 1].map((length) => bytes.subarray(0, length));
  const others = [
    { version: '3' },
    { version: '1' },
    { format: 'pt' },
    { state: '{"steps":-1}' },
    { facts: 'null' },
  ].map(withMetadata);
  for (const bad of [...damaged, ...others, encodeModel(classifier())]) {
    await expect(trainer.loadCheckpoint(bad)).rejects.toMatchObject({ code: 'INVALID_FILE' });
  }
});

test('no byte can change unnoticed', async () => {
  const trainer = await trainerOf(classifier({ units: 1 }));
  await trainer.fit(clusters(4));
  const bytes = await trainer.encodeCheckpoint();
  for (let at = 0; at < bytes.length; at++) {
    await expect(trainer.loadCheckpoint(bytes.with(at, bytes[at] ^ 1))).rejects.toBeInstanceOf(OnnxgradError);
  }
});

test('a path is tried before the first step, and a file that is there stays', async () => {
  const folder = mkdtempSync(join(tmpdir(), 'onnxgrad-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const old = join(folder, 'old');
  writeFileSync(old, 'earlier work');
  const trainer = await trainerOf(classifier());
  for (const path of [folder, join(folder, 'missing', 'run'), join(old, 'run'), join(folder, 'x'.repeat(300))]) {
    await expect(trainer.fit(clusters(4), { checkpoint: { path } })).rejects.toMatchObject({ code: 'IO_ERROR' });
  }
  await expect(trainer.fit(clusters(4), { checkpoint: {} })).rejects.toMatchObject({ code: 'INVALID_ARGUMENT' });
  await expect(trainer.fit([{}], { checkpoint: { path: old } })).rejects.toMatchObject({ code: 'INVALID_FEED' });
  expect([trainer.steps, readdirSync(folder), readFileSync(old, 'utf8')]).toEqual([0, ['old'], 'earlier work']);
});

test('other data of the same size is refused on resuming', async () => {
  async function resume([data, options], [otherData, otherOptions]) {
    const [first, second] = [await trainerOf(classifier()), await trainerOf(classifier())];
    await first.fit(data, options);
    await second.loadCheckpoint(await first.encodeCheckpoint());
    return second.fit(otherData, { ...otherOptions, epochs: 2, resume: true }).then(
      () => 'resumed',
      ({ code }) => code,
    );
  }
  const [one, other] = [clusters(6), clusters(6, 1)];
  const stream = () => [one];
  const best = (validation) => [one, { validation, earlyStopping: { patience: 2 } }];
  expect(await resume([one], [other])).toBe('CHECKPOINT_MISMATCH');
  expect(await resume([[one]], [[other]])).toBe('CHECKPOINT_MISMATCH');
  expect(await resume([stream, { dataId: 'a' }], [stream, { dataId: 'b' }])).toBe('CHECKPOINT_MISMATCH');
  expect(await resume(best(one), best(other))).toBe('CHECKPOINT_MISMATCH');
  expect(await resume([one], [{ label: one.label, input: one.input }])).toBe('resumed');
  expect(await resume([one, { dataId: 'a' }], [other, { dataId: 'a' }])).toBe('resumed');
});

test('safetensors has the layout of its specification', () => {
  const tensors = new Map([
    ['b', tensor([7], 'uint8')],
    ['a', tensor([[1]], 'int16')],
  ]);
  const bytes = Buffer.from(encodeSafetensors({ tensors, metadata: { k: 'v' } }));
  const end = 8 + Number(bytes.readBigUInt64LE());
  expect(JSON.parse(bytes.toString('utf8', 8, end))).toEqual({
    __metadata__: { k: 'v' },
    a: { dtype: 'I16', shape: [1, 1], data_offsets: [0, 2] },
    b: { dtype: 'U8', shape: [1], data_offsets: [2, 3] },
  });
  expect([end % 8, ...bytes.subarray(end)]).toEqual([0, 1, 0, 7]);
  expect(decodeSafetensors(bytes).tensors).toEqual(tensors);
});
