/** Files that earlier versions stored open whole. `stored/write.mjs` wrote them, and what that version computed. */
import { copyFileSync, readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { describe, expect, test } from 'vitest';
import { adam, applyAdapter, loadModel, meanSquaredError, sgd, tensor } from '../../src/node.js';
import { decodeSafetensors, encodeSafetensors } from '../../src/train/formats/safetensors.js';
import { onnxgrad, scratch } from '../cli/harness.js';
import { BACKENDS, classifier, coded, expectClose, run, trainerOf } from './models.js';

const stored = (name) => fileURLToPath(new URL(`stored/0.1.0/${name}`, import.meta.url));
const results = JSON.parse(readFileSync(stored('results.json'), 'utf8'));
const x = tensor(results.rows);
const data = { x, target: tensor(results.targets) };
const FIT = { epochs: 3, batchSize: 2, earlyStopping: { patience: 9 }, resume: true };
const { at, put } = scratch();

describe.each(BACKENDS)('on %s', (backend) => {
  const options = {
    loss: meanSquaredError(),
    optimizer: adam({ learningRate: 0.05 }),
    accumulate: 3,
    backend,
    threads: 1,
  };
  async function resumed(source = stored('run.checkpoint')) {
    const trainer = await trainerOf(await loadModel(stored('regressor.onnx')), options);
    await trainer.loadCheckpoint(source);
    return trainer;
  }

  test('a checkpoint of version 1 has its weights, also one that is no longer trained', async () => {
    const trainer = await resumed();
    expect(trainer.trainable).toEqual(['hidden/weight', 'hidden/bias', 'head/weight', 'head/bias']);
    expect(trainer.steps).toBe(8);
    expectClose((await trainer.predict({ x })).y, results.stopped);
    expectClose((await run(await trainer.snapshot(), { x })).y, results.stopped);
  });

  test("it has its optimizer's state and its unfinished round", async () => {
    const trainer = await resumed();
    await trainer.step({ x: tensor(results.rows.slice(0, 2)), target: tensor(results.targets.slice(0, 2)) });
    const { parameters } = await trainer.snapshot();
    expectClose(parameters.get('head/weight'), results.afterRound);
    expect(parameters.get('head/bias').data[0]).not.toBe(0);
  });

  test('it has its best epoch', async () => {
    const trainer = await resumed();
    expect((await trainer.fit(data, { ...FIT, epochs: 1 })).bestEpoch).toBe(1);
    expectClose((await trainer.predict({ x })).y, results.best);
  });

  test('it goes on where it stood, and loses nothing when it is saved anew', async () => {
    const direct = await resumed();
    const again = await resumed(await direct.encodeCheckpoint());
    const result = await direct.fit(data, FIT);
    expect(direct.steps).toBe(15);
    expect(await again.fit(data, FIT)).toEqual(result);
    expect(await again.predict({ x })).toEqual(await direct.predict({ x }));
  });

  test('a round that had overflowed is given up once', async () => {
    const { tensors, metadata } = decodeSafetensors(readFileSync(stored('run.checkpoint')));
    tensors.get('hidden/bias:accumulated').data[0] = Infinity;
    const trainer = await resumed(encodeSafetensors({ tensors, metadata }));
    await expect(trainer.step(data)).rejects.toMatchObject(coded('NON_FINITE', /new round/));
    for (let step = 0; step < 3; step++) await trainer.step(data);
    expect((await trainer.predict({ x })).y.data.every(Number.isFinite)).toBe(true);
  });

  test('an adapter of version 1 applies, with the constant that went with it', async () => {
    const adapted = await applyAdapter(await loadModel(stored('regressor.onnx')), stored('adapter.safetensors'));
    const trainer = await trainerOf(adapted, options);
    expectClose((await trainer.predict({ x })).y, results.adapted);
  });

  test('a model that the command trained has its results, its classes and its columns', async () => {
    const on = ['--backend', backend, '--threads', '1', '--json'];
    const swapped = put('swapped.csv', ['height,width', ...results.rows.map((row) => row.toReversed())].join('\n'));
    await onnxgrad('run', stored('trained.onnx'), '-i', swapped, '-o', at('y.json'), ...on);
    expectClose(JSON.parse(readFileSync(at('y.json'), 'utf8')).y.data, results.trained);
    const predictions = JSON.parse((await onnxgrad('predict', stored('trained.onnx'), swapped, ...on)).out);
    expectClose(
      predictions.map(({ probabilities }) => Math.log(probabilities.wide / probabilities.narrow)),
      results.rows.map((_, row) => results.trained[2 * row] - results.trained[2 * row + 1]),
    );
    const { out } = await onnxgrad(
      'train',
      stored('trained.onnx'),
      '-d',
      stored('table.csv'),
      '-o',
      at('more.onnx'),
      ...on,
    );
    expect(JSON.parse(out)).toMatchObject({ classes: ['wide', 'narrow'], epochs: [{ metrics: { accuracy: 1 } }] });
  });
});

test('a checkpoint of version 1 from another model or optimizer is refused', async () => {
  const regressor = await loadModel(stored('regressor.onnx'));
  for (const [model, optimizer] of [
    [classifier(), adam()],
    [regressor, sgd()],
  ]) {
    const trainer = await trainerOf(model, { loss: meanSquaredError(), accumulate: 3, optimizer });
    await expect(trainer.loadCheckpoint(stored('run.checkpoint'))).rejects.toMatchObject({
      code: 'CHECKPOINT_MISMATCH',
    });
  }
});

test('the command says how the weights of an old checkpoint differ', async () => {
  copyFileSync(stored('command.checkpoint'), at('old.onnx.checkpoint'));
  const flags = '--loss mse --target 3 -b 4 --accumulate 2 -e 2 --resume --backend reference'.split(' ');
  const result = await onnxgrad(
    'train',
    stored('regressor.onnx'),
    '-d',
    stored('numbers.csv'),
    '-o',
    at('old.onnx'),
    ...flags,
  );
  expect(result).toMatchObject({ code: 0, err: expect.stringMatching(/after 3 steps.*: head\/bias.*: inverse_std/s) });
});
