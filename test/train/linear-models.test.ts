/** Files as skl2onnx writes them. */
import { describe, expect, test } from 'vitest';
import { range } from '../../src/ir/shape.js';
import { crossEntropy, encodeModel, extendModel, loadModel, meanSquaredError, sgd, tensor } from '../../src/node.js';
import { file, node, opsOf, port, saved, stored } from '../onnx/files.js';
import { BACKENDS, expectClose, noise, onOnnxRuntime, run, trainerOf } from './models.js';

function fileOf(nodes, initializer = []) {
  const opsets = { '': 18, 'ai.onnx.ml': 1 };
  return file(nodes, { opsets, initializer, input: [port('x', ['n', 2])], output: [port('y', ['n', 'k'])] });
}

const classifier = (scores, transform, coefficients, intercepts) =>
  node('ai.onnx.ml.LinearClassifier', 'x', `label ${scores}`, {
    coefficients,
    intercepts,
    classlabels_ints: range(0, intercepts.length),
    post_transform: transform,
  });
const THREE = [
  [0.5, -1, 0.25, 2, -0.75, 0.5],
  [0.5, 0, -0.25],
];
const normalizer = node('ai.onnx.ml.Normalizer', 's', 'y', { norm: 'L1' });
const CLASSIFIERS = {
  multinomial: fileOf([classifier('s', 'SOFTMAX', ...THREE), normalizer]),
  'one against the rest': fileOf([classifier('s', 'LOGISTIC', ...THREE), normalizer]),
  binary: fileOf([classifier('y', 'LOGISTIC', [-0.5, 1, 0.5, -1], [0.25, -0.25])]),
  'binary, from plain ops': fileOf(
    [
      node('MatMul', 'x w', 'm'),
      node('Add', 'm b', 'z'),
      node('Sigmoid', 'z', 'p'),
      node('Sub', 'one p', 'q'),
      node('Concat', 'q p', 'y', { axis: 1 }),
    ],
    [stored('w', [[0.5], [-1]]), stored('b', [[0.25]]), stored('one', 1)],
  ),
};
const x = noise([4, 2]);

test.each(['NONE', 'SOFTMAX', 'LOGISTIC', 'SOFTMAX_ZERO', 'PROBIT'])(
  "the scores under %s are onnxruntime's",
  async (transform) => {
    const model = await loadModel(fileOf([classifier('y', transform, [0.5, 0, 0, 0.5, 0.25, 0.25], [0, 0.25, 0.5])]));
    const rows = tensor([
      [transform === 'PROBIT' ? 0.25 : 0, 0.5],
      [0.75, 0.125],
    ]);
    expectClose((await run(model, { x: rows })).y, (await (await onOnnxRuntime(model))({ x: rows })).y);
  },
);

describe.each(BACKENDS)('on %s', (backend) => {
  test.each(Object.keys(CLASSIFIERS))('a %s classifier trains on its log loss, and keeps its nodes', async (name) => {
    const model = await loadModel(CLASSIFIERS[name]);
    expect(encodeModel(model)).toEqual(new Uint8Array(CLASSIFIERS[name]));
    const labels = [0, 1, 1, 0];
    const data = { x, label: tensor(labels, 'int64') };
    const trainer = await trainerOf(model, {
      loss: crossEntropy(),
      optimizer: sgd({ learningRate: 0.5 }),
      backend,
      threads: 1,
    });
    expect(trainer.trainable).toHaveLength(2);
    const { epochs } = await trainer.fit(data, { epochs: 5 });
    const { loss } = await trainer.evaluate(data);
    expect(loss).toBeLessThan(epochs[0].loss);

    const trained = await trainer.snapshot();
    expect(opsOf(saved(trained).graph)).toEqual(opsOf(saved(model).graph));
    expect((await loadModel(encodeModel(trained))).parameters).toEqual(trained.parameters);
    const { y } = await (await onOnnxRuntime(trained))({ x });
    expectClose([loss], [labels.reduce((sum, label, row) => sum - Math.log(y.data[row * y.dims[1] + label]), 0) / 4]);
    trainer.dispose();
  });

  test('a regressor finds its line, and also saves as part of another model', async () => {
    const model = await loadModel(
      fileOf([node('ai.onnx.ml.LinearRegressor', 'x', 'y', { coefficients: [0.5, 0.5], intercepts: [0.5] })]),
    );
    const rows = noise([16, 2]);
    const target = tensor(range(0, 16).map((row) => [rows.data[2 * row] - 2 * rows.data[2 * row + 1] + 5]));
    const trainer = await trainerOf(model, {
      loss: meanSquaredError(),
      optimizer: sgd({ learningRate: 0.3 }),
      backend,
      threads: 1,
    });
    await trainer.fit({ x: rows, target }, { epochs: 80 });
    const trained = await trainer.snapshot();
    expectClose(
      saved(trained).graph.node[0].attribute.flatMap(({ floats }) => floats),
      [1, -2, 5],
    );
    const extended = extendModel(trained, (b, { y }) => ({ same: b.identity(y) }));
    expectClose((await (await onOnnxRuntime(extended))({ x: rows })).same, target);
    trainer.dispose();
  });
});
