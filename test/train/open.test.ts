/** What a loop of one's own needs of a trainer. */
import { describe, expect, test } from 'vitest';
import { lion } from '../../examples/lion.mjs';
import { defineOptimizer } from '../../src/extend.js';
import { adam, crossEntropy, differentiate, extendModel, sgd, Trainer, tensor } from '../../src/node.js';
import {
  BACKENDS,
  classifier,
  clusters,
  coded,
  expectClose,
  noise,
  onOnnxRuntime,
  run,
  trainerOf,
  weightsOf,
} from './models.js';

const batch = clusters(6);
const predictionOf = async (trainer) => (await trainer.predict(batch)).logits;

async function exportedSteps(trainer, count) {
  const { model, state } = await trainer.exportStep();
  const session = await onOnnxRuntime(model);
  for (let step = 0; step < count; step++) {
    const results = await session({ ...batch, ...state });
    for (const name of Object.keys(state)) state[name] = results[`${name}.next`];
  }
  return state;
}

describe.each(BACKENDS)('on %s', (backend) => {
  const on = { backend, threads: 1 };

  test('a step gives values, gradients and their norm, from before its update', async () => {
    const model = classifier();
    const withLoss = extendModel(model, (b, { logits }) => ({
      logits,
      loss: b.softmaxCrossEntropyLoss(logits, b.input('label', 'int64', ['batch'])),
    }));
    const wrt = ['head/weight', 'head/bias', 'hidden/weight', 'input', 'logits'];
    const wanted = await run(differentiate(withLoss, { of: ['loss'], wrt }), batch);
    const options = { ...on, trainable: /^head/, clipNorm: 0.01 };
    const trainer = await trainerOf(model, options);
    const names = ['logits', ...wrt.map((name) => `${name}.grad`)];
    const { outputs, gradientNorm } = await trainer.step(batch, { outputs: [...names, 'head/weight', 'label'] });
    for (const name of names) expectClose(outputs[name], wanted[name]);
    expect(outputs['head/weight']).toEqual(model.parameters.get('head/weight'));
    expect(outputs.label).toEqual(batch.label);
    expectClose([gradientNorm], [Math.hypot(...wanted['head/weight.grad'].data, ...wanted['head/bias.grad'].data)]);

    const plain = await trainerOf(model, options);
    await plain.step(batch);
    expectClose(await predictionOf(trainer), await predictionOf(plain));
  });

  test('setParameters changes trained and frozen weights, and keeps the momentum', async () => {
    const optimizer = sgd({ learningRate: 1, momentum: 0.5 });
    const trainer = await trainerOf(classifier(), { ...on, trainable: /^head/, optimizer });
    const outputs = ['head/bias.grad', 'logits'];
    const first = await trainer.step(batch, { outputs });
    for (const seed of [1, 2]) {
      const other = classifier({ seed });
      await trainer.setParameters(other.parameters);
      expect((await trainer.snapshot()).parameters).toEqual(other.parameters);
      expectClose(await predictionOf(trainer), (await run(other, { input: batch.input })).logits);
    }
    const bias = tensor([1, 2, 3]);
    const setting = trainer.setParameters({ 'head/bias': bias });
    bias.data.fill(0);
    await setting;
    const second = await trainer.step(batch, { outputs });
    const [older, newer] = [first, second].map((result) => result.outputs['head/bias.grad'].data);
    expectClose(
      (await weightsOf(trainer))['head/bias'],
      [1, 2, 3].map((x, i) => x - newer[i] - older[i] / 2),
    );
  });

  test('trainers that share take turns on one set of weights', async () => {
    const optimizer = sgd({ learningRate: 0.5 });
    const head = await trainerOf(classifier(), { ...on, optimizer, trainable: /^head/ });
    await head.step(batch);
    const body = await Trainer.create(classifier({ seed: 5 }), {
      loss: crossEntropy(),
      optimizer,
      frozen: /^head/,
      share: head,
    });
    await Promise.all([body.step(batch), head.step(batch), body.step(batch)]);

    let model = classifier();
    for (const trainable of [/^head/, /^hidden/, /^head/, /^hidden/]) {
      const alone = await trainerOf(model, { optimizer, trainable });
      await alone.step(batch);
      model = await alone.snapshot();
    }
    expect(await weightsOf(head)).toEqual(await weightsOf(body));
    expectClose(await predictionOf(head), (await run(model, { input: batch.input })).logits);
    head.dispose();
    head.dispose();
    await expect(head.step(batch)).rejects.toMatchObject(coded('DISPOSED'));
    await expect(head.snapshot()).rejects.toMatchObject(coded('DISPOSED'));
    await body.step(batch);
  });

  test('shared, set and averaged weights resume with the same bits', async () => {
    const start = async () => {
      const model = classifier({ regularized: true });
      const head = await trainerOf(model, { ...on, trainable: /^head/, ema: 0.9, accumulate: 2 });
      return [head, await trainerOf(model, { ...on, trainable: /^hidden/, optimizer: lion(), share: head, seed: 3 })];
    };
    const turns = async (trainers, count) => {
      for (let turn = 0; turn < count; turn++) for (const trainer of trainers) await trainer.step(batch);
      return Promise.all(trainers.map((trainer) => trainer.encodeCheckpoint()));
    };
    const straight = await start();
    await straight[1].setParameters({ 'norm/bias': noise([8]) });
    const saved = await turns(straight, 3);
    const resumed = await start();
    for (const [i, trainer] of resumed.entries()) await trainer.loadCheckpoint(saved[i]);
    expect(await turns(resumed, 3)).toEqual(await turns(straight, 3));
    expect(await weightsOf(resumed[0])).toMatchObject({ 'norm/bias': [...noise([8]).data] });
  });

  test("the average starts at the first update's weights, and counts updates", async () => {
    const trainer = await trainerOf(classifier(), {
      ...on,
      ema: 0.75,
      accumulate: 2,
      optimizer: adam({ learningRate: 0.1 }),
    });
    const averaged = async () => (await trainer.snapshot({ ema: true })).parameters.get('head/bias');
    expect(await averaged()).toEqual(classifier().parameters.get('head/bias'));
    const exported = await exportedSteps(trainer, 6);
    let wanted: number[] | undefined;
    for (let update = 0; update < 3; update++) {
      await trainer.fit([batch, batch]);
      const now = (await weightsOf(trainer))['head/bias'];
      wanted = wanted?.map((x, i) => 0.75 * x + 0.25 * now[i]) ?? now;
    }
    expectClose(await averaged(), wanted);
    expectClose(exported['head/bias:ema'], wanted);
  });

  test('Lion follows its formula, also in the exported step', async () => {
    const optimizer = lion({ learningRate: 0.3, weightDecay: 0.1, betas: [0.5, 0.8] });
    const trainer = await trainerOf(classifier(), { ...on, optimizer });
    const exported = await exportedSteps(trainer, 5);
    let weight = (await weightsOf(trainer))['head/weight'];
    let mean = weight.map(() => 0);
    for (let step = 0; step < 5; step++) {
      const { data } = (await trainer.step(batch, { outputs: ['head/weight.grad'] })).outputs['head/weight.grad'];
      weight = weight.map((x, i) => 0.97 * x - 0.3 * Math.sign(0.5 * mean[i] + 0.5 * data[i]));
      mean = mean.map((x, i) => 0.8 * x + 0.2 * data[i]);
    }
    expectClose((await weightsOf(trainer))['head/weight'], weight);
    expectClose(exported['head/weight'], weight);
  });
});

test("Lion's update fuses into as few kernels as Adam's", async () => {
  const kernelsOf = async (optimizer) => {
    const trainer = await trainerOf(classifier(), { backend: 'wasm', threads: 1, optimizer });
    return (await trainer.profile(batch)).kernels.length;
  };
  expect(await kernelsOf(lion())).toBeLessThanOrEqual(await kernelsOf(adam()));
});

test('a value that the loss names can be fetched, and so can one in training mode', async () => {
  const loss = (b, values) => b.reduceMean(b.named('rows', b.reduceSumSquare(values.logits, [1])));
  const model = classifier({ regularized: true });
  const dropped = model.graph.ops.find((op) => op.definition.type === 'Dropout').outputs[0].name;
  const trainer = await trainerOf(model, { loss });
  const { outputs } = await trainer.step({ input: batch.input }, { outputs: ['loss/rows.grad', dropped] });
  expectClose(outputs['loss/rows.grad'], new Array(6).fill(1 / 6));
  expect(outputs[dropped].data.some((x) => x === 0)).toBe(true);
});

test('a checkpoint from before a weight was set has the old value', async () => {
  const trainer = await trainerOf(classifier(), { trainable: /^head/ });
  const before = await trainer.encodeCheckpoint();
  await trainer.fit(batch, { earlyStopping: { patience: 1 } });
  await trainer.setParameters({ 'hidden/bias': noise([8]) });
  await trainer.loadCheckpoint(await trainer.encodeCheckpoint());
  await trainer.loadCheckpoint(before);
  expect((await trainer.snapshot()).parameters).toEqual(classifier().parameters);
});

describe('bad input changes nothing', () => {
  const sharing = (trainer, model, options) => trainerOf(model, { share: trainer, ...options });
  const rule = (update, slots = {}) =>
    defineOptimizer('odd', { learningRate: 1 }, () => ({ slots, begin: (b) => update.bind(undefined, b) }))();

  test.each([
    ['UNKNOWN_NAME', /"logit".*"logits"/, (trainer) => trainer.step(batch, { outputs: ['logit.grad'] })],
    ['TYPE_MISMATCH', /only floats/, (trainer) => trainer.step(batch, { outputs: ['label.grad'] })],
    ['INVALID_ARGUMENT', /list of names/, (trainer) => trainer.step(batch, { outputs: 'logits' })],
    ['INVALID_ARGUMENT', /no average/, (trainer) => trainer.snapshot({ ema: true })],
    ['UNKNOWN_NAME', /"input" is no parameter/, (trainer) => trainer.setParameters({ input: batch.input })],
    [
      'SHAPE_MISMATCH',
      /hidden\/weight.*float32\[4, 5\].*hidden\/bias.*head\/weight/s,
      (trainer) => trainer.setParameters(classifier({ units: 5 }).parameters),
    ],
    [
      'SHAPE_MISMATCH',
      /hidden\/weight" is float32\[4, 8\] there, and float32\[4, 5\] here.*hidden\/bias.*head\/weight/s,
      (trainer) => sharing(trainer, classifier({ units: 5 })),
    ],
    [
      'INVALID_ARGUMENT',
      /backend is that of the other/,
      (trainer) => sharing(trainer, classifier(), { backend: 'wasm' }),
    ],
    [
      'INVALID_ARGUMENT',
      /"odd" gives float32\[\]/,
      (trainer) => sharing(trainer, classifier(), { optimizer: rule((b) => b.constant(0)) }),
    ],
    [
      'INVALID_ARGUMENT',
      /slot "last"/,
      (trainer) => {
        const optimizer = rule((_, weight, gradient, slots) => Object.assign(slots, { last: gradient }) && weight);
        return sharing(trainer, classifier(), { optimizer });
      },
    ],
    ['INVALID_ARGUMENT', /slot "gradient"/, async () => rule((_, weight) => weight, { gradient: 0 })],
  ])('%s %s', async (code, message, attempt) => {
    const trainer = await trainerOf(classifier(), { trainable: /^head/ });
    const before = await trainer.encodeCheckpoint();
    await expect(attempt(trainer)).rejects.toMatchObject(coded(code, message));
    expect(await trainer.encodeCheckpoint()).toEqual(before);
  });

  test('the gradient of probabilities that the loss goes behind is an error, and no zeros', async () => {
    const model = extendModel(classifier(), (b, { logits }) => ({ chances: b.softmax(logits) }));
    const stepping = (await trainerOf(model)).step(batch, { outputs: ['chances.grad'] });
    await expect(stepping).rejects.toMatchObject(coded('NO_GRADIENT', /behind a Softmax/));
  });
});
