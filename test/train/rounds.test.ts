/** Accumulation, and what keeps a bad batch from ruining a run. */
import { describe, expect, test } from 'vitest';
import { adam, crossEntropy, GraphBuilder, layers, meanSquaredError, sgd, tensor } from '../../src/node.js';
import { joinRows } from '../../src/train/batches/rows.js';
import { BACKENDS, classifier, coded, expectClose, noise, onOnnxRuntime, trainerOf, weightsOf } from './models.js';

const batchOf = (labels, seed) => ({ input: noise([labels.length, 4], seed), label: tensor(labels, 'int64') });
const joined = (batches) =>
  Object.fromEntries(Object.keys(batches[0]).map((name) => [name, joinRows(batches.map((batch) => batch[name]))]));
const labelsIn = (b) => b.input('label', 'int64', ['batch']);

/** Each with labels for three batches. */
const SOME_IGNORED = [
  [-1, -1],
  [0, -1, -1],
  [1, 2, 1],
];
const RAGGED = [[0], [1, 2, 1, 0], [2, 2]];
const LOSSES = {
  'rows of any number': [crossEntropy(), RAGGED],
  'ignored labels': [crossEntropy({ ignoreIndex: -1, labelSmoothing: 0.1 }), SOME_IGNORED],
  'class weights': [crossEntropy({ classWeights: [1, 5, 0.5] }), RAGGED],
  "ONNX's own loss": [
    (b, { logits }) => b.softmaxCrossEntropyLoss(logits, labelsIn(b), [1, 5, 0.5], { ignoreIndex: -1 }),
    SOME_IGNORED.slice(1),
  ],
  'a penalty beside the loss': [
    (b, values) =>
      b.add(
        crossEntropy({ ignoreIndex: -1 })(b, values),
        b.reduceMean(b.abs(values['head/weight']), { keepdims: false }),
      ),
    SOME_IGNORED,
  ],
  'a masked mean by hand': [
    (b, { logits }) => {
      const mask = b.cast(b.greaterOrEqual(labelsIn(b), 0), { to: 'float32' });
      return b.div(b.reduceSum(b.mul(b.reduceMax(logits, [1], { keepdims: false }), mask)), b.reduceSum(mask));
    },
    SOME_IGNORED.slice(1),
  ],
};

describe.each(BACKENDS)('on %s', (backend) => {
  const on = { backend, threads: 1, optimizer: sgd({ learningRate: 1 }) };
  async function weightsAfter(model, options, batches) {
    const trainer = await trainerOf(model, { ...on, ...options });
    await trainer.fit(batches);
    return Object.values(await weightsOf(trainer).finally(() => trainer.dispose())).flat();
  }

  test.each(Object.keys(LOSSES))('a round is one joined batch, full or not, with %s', async (name) => {
    const [loss, labels] = LOSSES[name];
    const batches = labels.map(batchOf);
    const wanted = await weightsAfter(classifier(), { loss, clipNorm: 0.5 }, [joined(batches)]);
    for (const accumulate of [batches.length, 8])
      expectClose(await weightsAfter(classifier(), { loss, clipNorm: 0.5, accumulate }, batches), wanted);
  });

  /** The gradient of its weight is `x`. */
  function product(reduce = 'reduceSum', shape = ['n']) {
    const b = new GraphBuilder();
    const terms = b.mul(b.input('x', 'float32', shape), b.parameter('w', tensor(0)));
    return b.build({ loss: b[reduce](terms, { keepdims: false }) });
  }

  test('sequences count by their length, and sums count alike', async () => {
    const options = { loss: 'loss', accumulate: 2 };
    const batches = [{ x: tensor([[8]]) }, { x: tensor([[4, 4, 4]]) }];
    expectClose(await weightsAfter(product('reduceMean', [1, 't']), options, batches), [-5]);
    expectClose(await weightsAfter(product(), options, [{ x: tensor([8]) }, { x: tensor([4, 4, 4]) }]), [-10]);
  });

  test('gradients whose sum would overflow do not stop a run', async () => {
    const options = { loss: 'loss', accumulate: 2, optimizer: sgd({ learningRate: 1e-30 }) };
    const batches = [3e38, 3e38, -1e38, -1e38].map((x) => ({ x: tensor([x]) }));
    const b = new GraphBuilder();
    const w = b.parameter('w', tensor([0]));
    const model = b.build({ loss: b.mul(b.input('x', 'float32', [1]), b.sub(w, b.stopGradient(w))) });
    expectClose(await weightsAfter(model, options, batches), [-2e8]);
  });

  test("a gradient that would overflow Adam's state is refused, and the next one trains", async () => {
    const trainer = await trainerOf(product(), { ...on, loss: 'loss', optimizer: adam({ learningRate: 1 }) });
    await expect(trainer.step({ x: tensor([1e30]) })).rejects.toMatchObject(coded('NON_FINITE', /square.*clipNorm/));
    await trainer.step({ x: tensor([1]) });
    expectClose((await weightsOf(trainer)).w, [-1]);
    trainer.dispose();
  });

  test.each([
    ['float32', 1e20],
    ['float16', 6e4],
  ])('a running variance that %s cannot hold is refused', async (type, huge) => {
    const b = new GraphBuilder();
    const model = b.build({ y: layers.batchNorm(b, 'norm', b.input('x', type, ['n', 1])) });
    const trainer = await trainerOf(model, { ...on, loss: meanSquaredError() });
    const batch = (x) => ({ x: tensor([[x], [-x]], type), target: tensor([[1], [0]]) });
    const before = await trainer.encodeCheckpoint();
    await expect(trainer.step(batch(huge))).rejects.toMatchObject(coded('NON_FINITE', /"norm\/variance"/));
    expect(await trainer.encodeCheckpoint()).toEqual(before);
    await trainer.step(batch(1));
    trainer.dispose();
  });

  test('NaN that the model fills in is no error, and other NaN is', async () => {
    const b = new GraphBuilder();
    const x = b.mul(b.input('x', 'float32', ['n', 1]), 2);
    const model = b.build({ y: layers.dense(b, 'head', b.where(b.isNaN(x), 0, x), { units: 1 }) });
    const withGap = (gap, target = 0) =>
      weightsAfter(model, { loss: meanSquaredError() }, { x: tensor([[1], [gap]]), target: tensor([[1], [target]]) });
    expect(await withGap(Number.NaN)).toEqual(await withGap(0));
    await expect(withGap(0, Number.NaN)).rejects.toMatchObject(coded('INVALID_DATA', /Row 1 of "target"/));
  });
});

test('a round spans epochs, and the last one ends before the last validation', async () => {
  const asked = [];
  const optimizer = sgd({ learningRate: (updates) => asked.push(updates) && 0.1 });
  const trainer = await trainerOf(classifier(), { optimizer, accumulate: 4 });
  const batches = RAGGED.map(batchOf);
  const { epochs } = await trainer.fit(batches, { epochs: 2, validation: batches });
  expect(asked).toEqual([0, 1]);
  expect(epochs[1].validation).toEqual(await trainer.evaluate(batches));
  await trainer.fit(batches);
  expect(asked).toEqual([0, 1, 2]);
});

test('the exported step counts batches as the trainer does, from the middle of a round', async () => {
  const trainer = await trainerOf(classifier(), {
    loss: crossEntropy({ ignoreIndex: -1 }),
    accumulate: 3,
    optimizer: sgd({ learningRate: 1 }),
  });
  const [first, ...rest] = [...SOME_IGNORED.toReversed(), ...RAGGED].map(batchOf);
  await trainer.step(first);
  let { model, state } = await trainer.exportStep();
  const step = await onOnnxRuntime(model);
  for (const batch of rest) {
    const results = await step({ ...batch, ...state });
    state = Object.fromEntries(Object.keys(state).map((name) => [name, results[`${name}.next`]]));
    await trainer.step(batch);
  }
  expectClose(state['head/weight'], (await weightsOf(trainer))['head/weight']);
});
