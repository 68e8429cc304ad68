import { describe, expect, test } from 'vitest';
import * as api from '../../src/node.js';
import { classifier, clusters, coded, expectClose, run, trainerOf } from './models.js';
import pytorch from './pytorch-values.json';

const { GraphBuilder, tensor, sgd, adam, crossEntropy, meanSquaredError, accuracy } = api;
const [label, target] = [tensor(pytorch.label, 'int64'), tensor(pytorch.target, 'float64')];
const start = pytorch.logits.flat(2);
const MAKERS = { ...api };

/** A model whose output is its one weight, or a function of it. */
function bare(finish = (b, w) => b.identity(w), weight = tensor(pytorch.logits, 'float64')) {
  const b = new GraphBuilder();
  return b.build({ y: finish(b, b.parameter('w', weight)) });
}
const weightOf = async (trainer) => Array.from((await trainer.snapshot()).parameters.get('w').data);

describe('as in PyTorch', () => {
  test.each(pytorch.losses)('$name with $options', async ({ name, options, loss, gradient }) => {
    const trainer = await trainerOf(bare(), { loss: MAKERS[name](options), optimizer: sgd({ learningRate: 1 }) });
    const result = await trainer.step(name === 'crossEntropy' && !options.softTargets ? { label } : { target });
    expect(result.loss).toBeCloseTo(loss, 10);
    expectClose(
      (await weightOf(trainer)).map((x, i) => start[i] - x),
      gradient,
      1e-10,
    );
  });

  test.each(pytorch.losses)('$name with $options, on values', async ({ name, options, loss }) => {
    const answers = name === 'crossEntropy' && !options.softTargets ? label : target;
    const onValues = (b, values) =>
      MAKERS[name]({ ...options, output: b.neg(values.y), target: b.constant(answers) })(b, values);
    const trainer = await trainerOf(
      bare((b, w) => b.neg(w)),
      { loss: onValues },
    );
    expect((await trainer.step({})).loss).toBeCloseTo(loss, 10);
  });

  test.each(pytorch.contrasts)('$name with $options', async ({ options, loss, gradient }) => {
    const contrast = (b, values) => {
      const [anchors, positives] = b.split(b.reshape(values.y, [6, 4]), {
        sections: [options.anchors, 6 - options.anchors],
      });
      return api.contrastive({ ...options, anchors, positives })(b, values);
    };
    const trainer = await trainerOf(bare(), { loss: contrast, optimizer: sgd({ learningRate: 1 }) });
    expect((await trainer.step({})).loss).toBeCloseTo(loss, 10);
    expectClose(
      (await weightOf(trainer)).map((x, i) => start[i] - x),
      gradient,
      1e-10,
    );
  });

  test.each(pytorch.optimizers)('$name with $options', async ({ name, options, weights }) => {
    const trainer = await trainerOf(bare(), { loss: meanSquaredError(), optimizer: MAKERS[name](options) });
    for (let step = 0; step < pytorch.steps; step++) await trainer.step({ target });
    expectClose(await weightOf(trainer), weights, 1e-10);
  });
});

describe('losses', () => {
  const far = tensor([[200, -200]]);

  test.each([
    ['a Softmax', (b, w) => b.softmax(w)],
    ['a Softmax between transposes', (b, w) => b.transpose(b.softmax(b.transpose(w), { axis: 0 }))],
  ])('cross-entropy takes the logits behind %s', async (_, finish) => {
    const trainer = await trainerOf(bare(finish, far));
    expect((await trainer.step({ label: tensor([1]) })).loss).toBe(400);
  });

  test('binary cross-entropy takes the logits behind a Sigmoid, or else probabilities when told', async () => {
    const behind = await trainerOf(
      bare((b, w) => b.sigmoid(w), far),
      { loss: api.binaryCrossEntropy() },
    );
    expect((await behind.step({ target: tensor([[0, 1]]) })).loss).toBe(200);
    const told = await trainerOf(bare(undefined, tensor([0.25])), {
      loss: api.binaryCrossEntropy({ probabilities: true }),
    });
    expect((await told.step({ target: tensor([1]) })).loss).toBeCloseTo(Math.log(4), 6);
  });

  test('a batch of ignored labels has a loss of 0, and does not count in a mean', async () => {
    const trainer = await trainerOf(bare(undefined, tensor([[0, 1]])), { loss: crossEntropy({ ignoreIndex: -100 }) });
    const batches = [{ label: tensor([-100]) }, { label: tensor([1]) }];
    expect((await trainer.evaluate(batches.slice(0, 1))).loss).toBe(0);
    const { loss, metrics } = await trainer.evaluate(batches, { metrics: { right: accuracy() } });
    expectClose([loss, metrics.right], [Math.log(1 + 1 / Math.E), 1]);
  });

  test('a function weights made losses, shares their target and declares inputs of its own', async () => {
    const loss = (b, values) =>
      b.add(b.mul(meanSquaredError()(b, values), b.input('share', 'float32', [])), api.meanAbsoluteError()(b, values));
    const trainer = await trainerOf(bare(undefined, tensor([3])), { loss });
    expect((await trainer.step({ target: tensor([1]), share: tensor(0.5) })).loss).toBe(4);
  });

  test("a model's own guess is not taken for the target of the same name", async () => {
    const b = new GraphBuilder();
    const scores = b.identity(b.parameter('w', tensor([[0, 50]])));
    const trainer = await trainerOf(b.build({ label: b.argMax(scores, { axis: 1, keepdims: false }), scores }));
    expect((await trainer.step({ label: tensor([0]) })).loss).toBe(50);
  });

  test('a class that both sides rule out adds nothing to KL divergence, and logits are no probabilities', async () => {
    const masked = bare((b, w) => b.add(w, [0, 0, -Infinity]), tensor([[0, 0, 0]]));
    const trainer = await trainerOf(masked, { loss: api.klDivergence() });
    expect((await trainer.step({ target: tensor([[1, 0, 0]]) })).loss).toBeCloseTo(Math.LN2, 6);
    await expect(trainer.step({ target: tensor([[2, -1, 0]]) })).rejects.toMatchObject(coded('NON_FINITE'));
  });

  test('a target that is a value of another shape is refused, although it has as many elements', async () => {
    const loss = (b, values) => meanSquaredError({ target: b.transpose(values.y) })(b, values);
    await expect(trainerOf(bare(), { loss })).rejects.toMatchObject(coded('SHAPE_MISMATCH', /shape \[2, 3, 4\]/));
  });

  test('a scalar of the graph serves by its name', async () => {
    const model = bare((b, w) => b.reduceSumSquare(w), tensor([1, 2]));
    const trainer = await trainerOf(model, { loss: 'y', optimizer: sgd({ learningRate: 0.25 }) });
    expect((await trainer.step({})).loss).toBe(5);
    expect(await weightOf(trainer)).toEqual([0.5, 1]);
  });

  test('accuracies count what they say', async () => {
    const scores = tensor([
      [3, 2, -1],
      [-1, 2, 3],
      [2, 3, -1],
      [3, -1, 2],
    ]);
    const trainer = await trainerOf(bare(undefined, scores));
    const metrics = {
      top: accuracy(),
      two: accuracy({ topK: 2 }),
      signs: api.binaryAccuracy({ output: 'y', target: 'on' }),
    };
    const on = tensor([
      [1, 1, 1],
      [1, 1, 1],
      [1, 1, 0],
      [1, 0, 1],
    ]);
    const result = await trainer.evaluate([{ label: tensor([0, 1, 2, 2]), on }], { metrics });
    expectClose(Object.values(result.metrics), [1 / 4, 3 / 4, 10 / 12]);
  });
});

describe('optimizers', () => {
  test('Lamb moves a weight by the rate times its norm', async () => {
    const trainer = await trainerOf(bare(undefined, tensor([3, 4])), {
      loss: meanSquaredError(),
      optimizer: api.lamb({ learningRate: 0.1 }),
    });
    await trainer.step({ target: tensor([0, 9]) });
    expectClose(await weightOf(trainer), [3 - 0.5 / Math.SQRT2, 4 + 0.5 / Math.SQRT2]);
  });

  test('groups have their own settings, and schedules count updates, not steps', async () => {
    const asked = [];
    const learningRate = (updates) => asked.push(updates) && 0.1;
    const optimizer = adam({ learningRate, groups: [{ parameters: /^head/g, learningRate: 0 }] });
    const model = classifier();
    const trainer = await trainerOf(model, { optimizer, accumulate: 2 });
    await trainer.fit(clusters(12), { batchSize: 2 });
    expect(asked).toEqual([0, 1, 2]);
    const { parameters } = await trainer.snapshot();
    const changed = [...parameters].filter(([name, x]) =>
      x.data.some((y, i) => y !== model.parameters.get(name).data[i]),
    );
    expect(changed.map(([name]) => name)).toEqual(['hidden/weight', 'hidden/bias']);
  });

  test('accumulating halves is a step on the whole, clipping included', async () => {
    const options = { optimizer: sgd({ learningRate: 1 }), clipNorm: 0.1 };
    const [whole, halves] = [
      await trainerOf(classifier(), options),
      await trainerOf(classifier(), { ...options, accumulate: 2 }),
    ];
    const data = clusters(8);
    await whole.fit(data, { batchSize: 8, epochs: 2 });
    await halves.fit(data, { batchSize: 4, epochs: 2 });
    expectClose((await halves.predict(data)).logits, (await run(await whole.snapshot(), { input: data.input })).logits);
  });

  test('schedules', () => {
    const at = (schedule) => [0, 1, 2, 3, 4, 9].map(schedule);
    expectClose(
      at(api.warmUp(api.cosineDecay(1, { updates: 2, to: 0.2 }), { updates: 2 })),
      [0.5, 1, 1, 0.6, 0.2, 0.2],
    );
    expect(at(api.stepDecay(8, { every: 3, factor: 0.5 }))).toEqual([8, 8, 8, 4, 4, 1]);
  });

  test('wrong settings are refused by name', async () => {
    expect(() => adam({ lr: 1 })).toThrow(/no option "lr".*"learningRate"/);
    expect(() => adam({ betas: [0.9, 1] })).toThrow(/betas/);
    expect(() => sgd({ learningRate: -1 })).toThrow(/learningRate/);
    expect(() => sgd({ nesterov: true })).toThrow(/momentum/);
    const twice = adam({ groups: [{ parameters: /head/ }, { parameters: /bias/ }] });
    await expect(trainerOf(classifier(), { optimizer: twice })).rejects.toMatchObject(
      coded('INVALID_ARGUMENT', /"head\/bias" is in two/),
    );
  });
});
