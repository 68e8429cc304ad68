/** Models and layers as parts of others. */
import { describe, expect, test } from 'vitest';
import { verify } from '../../src/ir/verify.js';
import {
  differentiate,
  encodeModel,
  extendModel,
  GraphBuilder,
  jvp,
  layers,
  loadModel,
  meanSquaredError,
  sgd,
  tensor,
} from '../../src/node.js';
import { classifier, coded, expectClose, noise, onOnnxRuntime, run, trainerOf, weightsOf } from './models.js';

const reload = (model) => loadModel(encodeModel(model));
const rows = (b, name) => b.input(name, 'float32', ['batch', 4]);
const feeds = { left: noise([5, 4], 1), right: noise([5, 4], 2) };
const failure = (work) => {
  try {
    work();
  } catch (error) {
    return error;
  }
};

function twins(encoder, scopes = ['encoder', 'encoder']) {
  const b = new GraphBuilder();
  const left = b.call(encoder, { input: rows(b, 'left') }, { scope: scopes[0] }).logits;
  const right = b.call(encoder, { input: rows(b, 'right') }, { scope: scopes[1] }).logits;
  return b.build({ difference: b.sub(left, right) });
}

describe('call', () => {
  test.each([
    ['built', async () => classifier()],
    ['loaded', () => reload(classifier())],
  ])('two calls of a %s model share its weights, and add up their gradients', async (_, make) => {
    const encoder = await make();
    const model = twins(encoder);
    verify(model.graph);
    expect([...model.parameters.keys()]).toEqual([...encoder.parameters.keys()].map((name) => `encoder/${name}`));
    const seed = noise([5, 3], 3);
    const alone = (input) => run(differentiate(encoder), { input, 'logits.grad': seed });
    const [left, right] = [await alone(feeds.left), await alone(feeds.right)];
    const between = (name) => Array.from(left[name].data, (x, i) => x - right[name].data[i]);
    const both = await run(differentiate(model), { ...feeds, 'difference.grad': seed });
    expectClose(both['encoder/hidden/weight.grad'], between('hidden/weight.grad'));
    expectClose((await (await onOnnxRuntime(model))(feeds)).difference, between('logits'));
  });

  test('two scopes have weights of their own, and no scope keeps the names', () => {
    expect(twins(classifier(), ['a', 'b']).parameters.size).toBe(8);
    expect([...twins(classifier(), []).parameters.keys()]).toEqual([...classifier().parameters.keys()]);
  });

  test('both calls train in training mode on one set of statistics, also once saved', async () => {
    const model = twins(classifier({ regularized: true }));
    const stepOf = async (subject) => {
      const trainer = await trainerOf(subject, { loss: meanSquaredError() });
      const { loss } = await trainer.step({ ...feeds, target: noise([5, 3]) });
      return { loss, mean: (await weightsOf(trainer))['encoder/norm/mean'] };
    };
    const built = await stepOf(model);
    const weight = model.parameters.get('encoder/hidden/weight').data;
    const meanOf = ({ data }, unit) => data.reduce((sum, x, i) => sum + x * weight[(i % 4) * 8 + unit], 0) / 5;
    expectClose(
      built.mean,
      built.mean.map((_, unit) => 0.09 * meanOf(feeds.left, unit) + 0.1 * meanOf(feeds.right, unit)),
    );
    expect(await stepOf(await reload(model))).toEqual(built);
  });

  test('a call in a loop takes its weights from the main graph', async () => {
    const square = new GraphBuilder();
    const cell = square.build({ y: layers.dense(square, 'cell', rows(square, 'x'), { units: 4 }) });
    const b = new GraphBuilder();
    const first = b.call(cell, { x: rows(b, 'x') }, { scope: 'part' }).y;
    const { carried } = b.loop({ trips: 2, carried: [first] }, (inner, [x]) => ({
      carried: [inner.call(cell, { x }, { scope: 'part' }).y],
    }));
    const model = b.build({ y: carried[0] });
    expect(model.parameters.size).toBe(2);
    let y = feeds.left;
    for (let trip = 0; trip < 3; trip++) y = (await run(cell, { x: y })).y;
    expectClose((await run(await reload(model), { x: feeds.left })).y, y);
  });

  test('a model that is called in a loss is no part of what is trained', async () => {
    const teacher = classifier({ seed: 9 });
    const loss = (b, values) =>
      meanSquaredError({ target: b.call(teacher, { input: values.input }).logits })(b, values);
    const options = { optimizer: sgd({ learningRate: 0.1 }) };
    const inside = await trainerOf(classifier(), { ...options, loss });
    const outside = await trainerOf(classifier(), { ...options, loss: meanSquaredError() });
    await inside.step({ input: feeds.left });
    await outside.step({ input: feeds.left, target: (await run(teacher, { input: feeds.left })).logits });
    expect(await weightsOf(inside)).toEqual(await weightsOf(outside));
  });

  test('another model under the same scope is refused with each difference, and adds nothing', () => {
    const b = new GraphBuilder();
    const input = rows(b, 'x');
    b.call(classifier(), { input }, { scope: 'net' });
    const before = [b.graph.ops.length, b.graph.constants.length];
    expect(failure(() => b.call(classifier({ units: 5 }), { input }, { scope: 'net' }))).toMatchObject(
      coded(
        'NAME_CLASH',
        /hidden\/weight" is float32\[4, 8\], and float32\[4, 5\].*hidden\/bias.*head\/bias" has other/s,
      ),
    );
    expect([b.graph.ops.length, b.graph.constants.length]).toEqual(before);
  });

  test.each([
    ['INVALID_ARGUMENT', /also needs.*"input"/, () => ({})],
    ['UNKNOWN_NAME', /no input "x"/, (b) => ({ x: rows(b, 'x') })],
    ['SHAPE_MISMATCH', /takes float32\[batch, 4\]/, (b) => ({ input: b.input('x', 'float32', [2, 3]) })],
    ['TYPE_MISMATCH', /not int64/, (b) => ({ input: b.input('x', 'int64', [2, 4]) })],
  ])('wrong inputs give %s', (code, message, inputs) => {
    const b = new GraphBuilder();
    expect(failure(() => b.call(classifier(), inputs(b)))).toMatchObject(coded(code, message));
  });
});

describe('reuse', () => {
  test.each([
    ['dense', { units: 2 }],
    ['conv', { channels: 2, kernel: 3 }],
    ['batchNorm', {}],
    ['layerNorm', {}],
    ['rmsNorm', {}],
    ['groupNorm', { groups: 2 }],
    ['attention', { heads: 2 }],
    ['lstm', { units: 2 }],
  ])('%s takes the weights of the earlier call', async (kind, options) => {
    const b = new GraphBuilder();
    const x = b.input('x', 'float32', ['batch', 4, 6]);
    const apply = (more) => layers[kind](b, 'twice', x, { ...options, ...more });
    const first = apply();
    const weights = b.graph.constants.filter((value) => value.isParameter).length;
    const second = apply({ reuse: true });
    const model = b.build({ first: first.last ?? first, second: second.last ?? second });
    expect(model.parameters.size).toBe(weights);
    const results = await run(await reload(model), { x: noise([2, 4, 6]) });
    expect(results.second).toEqual(results.first);
  });

  test("it reaches a loaded model's layer", async () => {
    const model = extendModel(await reload(classifier()), (b, { input }) => ({
      y: layers.dense(b, 'hidden', b.neg(input), { units: 8, reuse: true }),
    }));
    expect([...model.parameters.keys()]).toEqual(['hidden/weight', 'hidden/bias']);
  });

  test('another shape, or no earlier call, is an error', () => {
    const b = new GraphBuilder();
    const x = rows(b, 'x');
    layers.dense(b, 'a', x, { units: 2 });
    expect(failure(() => layers.dense(b, 'a', x, { units: 3, reuse: true }))).toMatchObject(
      coded('SHAPE_MISMATCH', /\[4, 2\].*\[4, 3\]/),
    );
    expect(failure(() => layers.dense(b, 'b', x, { units: 2, reuse: true }))).toMatchObject(coded('UNKNOWN_NAME'));
    expect(failure(() => layers.dense(b, 'a', x, { units: 2 }))).toMatchObject(coded('NAME_CLASH'));
  });
});

test('the ops of ai.onnx.ml put preprocessing before a model, and onnxruntime runs that', async () => {
  const b = new GraphBuilder();
  const filled = b.imputer(rows(b, 'raw'), { imputedValueFloats: [5], replacedValueFloat: Number.NaN });
  const { logits } = b.call(classifier(), { input: b.scaler(filled, { offset: [1], scale: [0.5] }) });
  const score = b.linearRegressor(logits, b.parameter('coefficients', tensor([[1, 0, -1]])), [2]);
  const results = await (await onOnnxRuntime(b.build({ score })))({ raw: tensor([[Number.NaN, 1, 3, -1]]) });
  const { data } = (await run(classifier(), { input: tensor([[2, 0, 1, -1]]) })).logits;
  expectClose(results.score, [data[0] - data[2] + 2]);
});

test('metadata is saved, follows the model through changes, and can be removed', async () => {
  const plain = classifier();
  const labelled = plain.withMetadata({ author: 'me', licence: 'MIT' });
  expect(plain.metadata.size).toBe(0);
  const loaded = await reload(await (await trainerOf(labelled)).snapshot());
  expect(Object.fromEntries(loaded.metadata)).toEqual({ author: 'me', licence: 'MIT' });
  const changed = loaded.withMetadata({ author: undefined, licence: 'none' });
  for (const model of [changed, jvp(changed), changed.extract({})])
    expect(Object.fromEntries((await reload(model)).metadata)).toEqual({ licence: 'none' });
  expect(failure(() => plain.withMetadata({ size: tensor(1) }))).toMatchObject(coded('INVALID_ARGUMENT', /"size"/));
});
