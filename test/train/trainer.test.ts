import { describe, expect, test, vi } from 'vitest';
import { CpuBackend } from '../../src/backends/cpu/backend.js';
import {
  accuracy,
  adam,
  adamw,
  encodeModel,
  GraphBuilder,
  layers,
  loadModel,
  meanSquaredError,
  sgd,
  tensor,
  warmUp,
} from '../../src/node.js';
import { classifier, clusters, coded, expectClose, noise, onOnnxRuntime, run, trainerOf, weightsOf } from './models.js';

const quick = () => adam({ learningRate: 0.03 });

describe.each(['reference', 'wasm', 'auto'])('on %s', (backend) => {
  test('onnxruntime gives what we do for a model that we trained', async () => {
    const trainer = await trainerOf(await loadModel(encodeModel(classifier({ regularized: true }))), {
      backend,
      threads: 1,
      optimizer: quick(),
    });
    const held = clusters(30, 1);
    const { epochs } = await trainer.fit(clusters(90), {
      epochs: 4,
      batchSize: 16,
      validation: held,
      metrics: { accuracy: accuracy() },
    });
    expect(epochs[3].loss).toBeLessThan(epochs[0].loss);
    expect(epochs[3].validation.metrics.accuracy).toBeGreaterThan(0.85);
    const theirs = await (await onOnnxRuntime(await trainer.snapshot()))({ input: held.input });
    expectClose((await trainer.predict(held, { batchSize: 7 })).logits, theirs.logits);
    trainer.dispose();
  });

  test('a loss that is not finite changes nothing, and names its node', async () => {
    const b = new GraphBuilder();
    const x = layers.batchNorm(b, 'norm', layers.dense(b, 'fc', b.input('x', 'float32', ['n', 2]), { units: 2 }));
    // The infinity of a mask comes first, and does no harm.
    const masked = b.softmax(b.add(x, [0, -Infinity]));
    const model = b.build({ y: b.add(masked, b.log(b.input('z', 'float32', ['n', 2]), { name: 'culprit' })) });
    const trainer = await trainerOf(model, { loss: meanSquaredError(), backend, threads: 1, accumulate: 2 });
    const good = {
      x: noise([2, 2]),
      z: tensor([
        [1, 2],
        [3, 4],
      ]),
      target: noise([2, 2], 1),
    };
    await trainer.step(good);
    const before = await trainer.encodeCheckpoint();
    await expect(
      trainer.step({
        ...good,
        z: tensor([
          [1, 2],
          [-3, 4],
        ]),
      }),
    ).rejects.toMatchObject(coded('NON_FINITE', /loss of step 2.*Log "culprit".*NaN/));
    await expect(
      trainer.step({
        ...good,
        x: tensor([
          [1, 2],
          [Number.NaN, 4],
        ]),
      }),
    ).rejects.toThrow(/Row 1 of the batch's "x" holds NaN/);
    expect(await trainer.encodeCheckpoint()).toEqual(before);
    trainer.dispose();
  });
});

describe('a step', () => {
  const ofWeight = (values, loss, options) => {
    const b = new GraphBuilder();
    return trainerOf(b.build({ loss: loss(b, b.parameter('w', tensor(values))) }), { loss: 'loss', ...options });
  };

  test('names the node whose gradient is not finite', async () => {
    const trainer = await ofWeight([0], (b, w) => b.sqrt(w, { name: 'root' }));
    await expect(trainer.step({})).rejects.toMatchObject(coded('NON_FINITE', /A gradient.*"root\/.*backward/));
  });

  test('clips a finite gradient whose square overflows', async () => {
    const options = { clipNorm: 5, optimizer: sgd({ learningRate: 1 }) };
    const trainer = await ofWeight([0, 0], (b, w) => b.reduceSum(b.mul(w, [3e30, 4e30])), options);
    await trainer.step({});
    expectClose((await weightsOf(trainer)).w, [-3, -4]);
  });

  test('compiles nothing when the learning rate changes', async () => {
    const optimizer = adamw({ learningRate: warmUp(0.1, { updates: 9 }) });
    const trainer = await trainerOf(classifier(), { backend: 'wasm', threads: 1, clipNorm: 1, optimizer });
    const compile = vi.spyOn(CpuBackend.prototype, 'compile');
    for (let step = 0; step < 5; step++) await trainer.step(clusters(4));
    expect(compile).toHaveBeenCalledTimes(2);
    compile.mockRestore();
    trainer.dispose();
  });

  test('queues calls that overlap, and has taken its batch when it returns', async () => {
    const [eager, patient] = [await trainerOf(classifier()), await trainerOf(classifier())];
    const reused = clusters(4);
    const pending = [1, 2, 3].map((seed) => {
      reused.input.data.set(clusters(4, seed).input.data);
      return eager.step(reused);
    });
    for (const seed of [1, 2, 3]) expect(await pending[seed - 1]).toEqual(await patient.step(clusters(4, seed)));
  });

  test('takes labels of any numeric type, also as a column', async () => {
    const trainer = await trainerOf(classifier());
    const { input, label } = clusters(3);
    expect(await trainer.evaluate({ input, label: tensor([[0], [1], [2]], 'uint8') })).toEqual(
      await trainer.evaluate({ input, label }),
    );
  });

  test('refuses a target that would broadcast', async () => {
    const trainer = await trainerOf(classifier(), { loss: meanSquaredError() });
    for (const dims of [[1, 3], [4, 1], [4]]) {
      await expect(trainer.step({ input: noise([4, 4]), target: noise(dims) })).rejects.toMatchObject({
        code: 'INVALID_FEED',
      });
    }
  });

  test('a profile has all three phases, and leaves no trace', async () => {
    const trainer = await trainerOf(classifier({ regularized: true }), { accumulate: 3 });
    const before = await trainer.encodeCheckpoint();
    expect((await trainer.profile(clusters(4))).kernels.map(({ kernel }) => kernel)).toContain('Sqrt');
    expect(await trainer.encodeCheckpoint()).toEqual(before);
    trainer.dispose();
    await expect(trainer.step(clusters(4))).rejects.toMatchObject({ code: 'DISPOSED' });
  });
});

describe('what is trained', () => {
  test('is chosen by name or pattern, and listed', async () => {
    const listed = async (options) => (await trainerOf(classifier(), options)).trainable;
    expect(await listed({ frozen: /hidden/ })).toEqual(['head/weight', 'head/bias']);
    expect(await listed({ trainable: (name) => name.endsWith('bias'), frozen: ['head/bias'] })).toEqual([
      'hidden/bias',
    ]);
    await expect(listed({ trainable: ['head/wieght'] })).rejects.toMatchObject(coded('UNKNOWN_NAME', /"head\/weight"/));
    await expect(listed({ trainable: /nothing/ })).rejects.toMatchObject({ code: 'NOTHING_TO_TRAIN' });
    expect(await listed({ loss: (b, values) => b.reduceSum(values['hidden/bias']) })).toEqual(['hidden/bias']);
  });

  test("our layers' BatchNorm and Dropout train, also from a file, unless that is switched off", async () => {
    const model = await loadModel(encodeModel(classifier({ regularized: true })));
    const data = clusters(8);
    const still = { optimizer: sgd({ learningRate: 0 }) };
    const [on, off] = [await trainerOf(model, still), await trainerOf(model, { ...still, trainingMode: false })];
    expect((await on.step(data)).loss).not.toBe((await on.step(data)).loss);
    expect((await off.step(data)).loss).toBe((await off.evaluate(data, { batchSize: 8 })).loss);
    expect((await weightsOf(on))['norm/mean']).not.toEqual((await weightsOf(off))['norm/mean']);
    expect(encodeModel(await off.snapshot())).toEqual(encodeModel(model));
  });

  test('a BatchNorm of a file trains when asked, with statistics of its own, and is saved for inference', async () => {
    const b = new GraphBuilder();
    const [one, zero] = [b.parameter('one', tensor([1])), b.parameter('zero', tensor([0]))];
    const x = b.input('x', 'float32', ['n', 1]);
    const model = b.build({
      y: b.batchNormalization(x, one, zero, b.identity(zero), one, { name: 'bn', epsilon: 0, momentum: 0.5 }),
    });
    const options = { loss: meanSquaredError(), optimizer: sgd({ learningRate: 0 }), trainingMode: ['bn'] };
    const trainer = await trainerOf(model, options);
    expect((await trainer.step({ x: tensor([[1], [7]]), target: tensor([[-1], [1]]) })).loss).toBeCloseTo(0, 6);
    // The mean is now 2, and the variance 5.
    expectClose((await run(await trainer.snapshot(), { x: tensor([[12]]) })).y, [10 / Math.sqrt(5)]);
  });

  test('nodes in training mode are saved in inference mode', async () => {
    const b = new GraphBuilder();
    const y = b.dropout(b.mul(b.input('x', 'float32', [64]), b.parameter('w', tensor([2]))), 0.5, true);
    const trainer = await trainerOf(b.build({ y }), { loss: meanSquaredError(), optimizer: sgd({ learningRate: 0 }) });
    const [x, target] = [1, 2].map((value) => tensor(new Array(64).fill(value)));
    expect((await trainer.step({ x, target })).loss).toBe(4);
    expect((await run(await trainer.snapshot(), { x })).y).toEqual(target);
  });

  test('float16 weights add up updates that are too small for them', async () => {
    const b = new GraphBuilder();
    const model = b.build({ y: b.mul(b.input('x', 'float16', [1]), b.parameter('w', tensor([1], 'float16'))) });
    const trainer = await trainerOf(model, { loss: 'y', optimizer: sgd({ learningRate: 2 ** -13 }) });
    const x = tensor([1], 'float16');
    for (let step = 0; step < 16; step++) await trainer.step({ x });
    const wanted = tensor([1 - 2 ** -9], 'float16');
    expect((await trainer.snapshot()).parameters.get('w')).toEqual(wanted);
    expect((await trainer.predict({ x })).y).toEqual(wanted);
  });
});

describe('the exported step', () => {
  test.each([
    { optimizer: adamw({ learningRate: 0.05, groups: [{ parameters: /bias/, learningRate: 0.01 }] }) },
    { optimizer: sgd({ learningRate: 0.5, momentum: 0.9, dampening: 0.1 }), clipNorm: 0.3, accumulate: 3 },
  ])('gives the same curve on onnxruntime, from where the trainer stands', async (options) => {
    const model = classifier({ regularized: true });
    const withoutDropout = model.withParameters({
      [model.graph.ops.find(({ name }) => /drop/.test(name)).inputs[1].name]: tensor(0),
    });
    const trainer = await trainerOf(withoutDropout, options);
    await trainer.step(clusters(6));
    const exported = await trainer.exportStep();
    const step = await onOnnxRuntime(exported.model);
    let { state } = exported;
    const advance = async (batch) => {
      const results = await step({ ...batch, ...state });
      state = Object.fromEntries(Object.keys(state).map((name) => [name, results[`${name}.next`]]));
      return results;
    };
    for (let seed = 1; seed <= 12; seed++) {
      const broken = clusters(6);
      broken.input.data[0] = Infinity;
      expect((await advance(broken)).finite.data[0]).toBe(0);
      expectClose((await advance(clusters(6, seed))).loss, [(await trainer.step(clusters(6, seed))).loss]);
    }
    expectClose(state['norm/variance'], (await weightsOf(trainer))['norm/variance']);
  });
});
