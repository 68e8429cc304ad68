import { existsSync, statSync } from 'node:fs';
import { expect, test } from 'vitest';
import { Drift } from '../../src/cli/quantize/drift.js';
import { GraphBuilder, layers, loadModel, saveModel, tensor } from '../../src/node.js';
import { noise, run } from '../train/models.js';
import { onnxgrad, REFERENCE, reported, scratch } from './harness.js';

const { at, put, putModel } = scratch();

function classifier(batch: string | number) {
  const b = new GraphBuilder();
  const hidden = b.relu(layers.dense(b, 'hidden', b.input('x', 'float32', [batch, 64]), { units: 128 }));
  return b.build({ logits: layers.dense(b, 'head', hidden, { units: 4 }) });
}
const model = classifier('batch');
const path = putModel('model.onnx', model);
const x = noise([10, 64]);
const rows = put('rows.json', JSON.stringify(x.toArray()));
const typesIn = async (file) => (await loadModel(file)).graph.ops.map(({ definition }) => definition.type);

test('it reports the sizes of the files, and how far the outputs moved on the data', async () => {
  const out = at('small.onnx');
  const report = await reported('quantize', path, '--to', 'int4', '--data', rows, '-o', out, ...REFERENCE);
  expect(report.bytes).toEqual({ before: statSync(path).size, after: statSync(out).size });
  const [before, after] = await Promise.all([model, await loadModel(out)].map((one) => run(one, { x })));
  const differences = Array.from(before.logits.data, (value, i) => Math.abs(value - after.logits.data[i]));
  expect(report.outputs).toMatchObject([
    {
      name: 'logits',
      relativeError: expect.closeTo(Math.hypot(...differences) / Math.hypot(...before.logits.data), 5),
      largestDifference: expect.closeTo(Math.max(...differences), 5),
    },
  ]);
});

test('without data it says that the inputs were made up, and it counts external data', async () => {
  await saveModel(model, at('split.onnx'), { externalData: true });
  const { code, out, err } = await onnxgrad('quantize', at('split.onnx'), '-o', at('bytes.onnx'), ...REFERENCE);
  expect(code).toBe(0);
  expect(out).toMatch(/from 3\d\.\d kB\.\n.*relative error.*\n +logits +[\d.]+%/);
  expect(err).toMatch(/made-up inputs/);
  expect(await typesIn(at('bytes.onnx'))).toContain('MatMulInteger');
});

test('--calibration makes it static, also where the batch size is fixed', async () => {
  const fixed = putModel('fixed.onnx', classifier(1));
  const flags = ['--calibration', rows, '--exclude', 'head', '-o', at('static.onnx'), ...REFERENCE];
  const { outputs } = await reported('quantize', fixed, ...flags);
  expect(outputs[0].relativeError).toBeLessThan(0.025);
  expect((await typesIn(at('static.onnx'))).filter((type) => type === 'QuantizeLinear')).toHaveLength(1);
});

test.each([
  [['--to', 'int3'], 2, /int8, int4, float16/],
  [['--to', 'int4', '--calibration', rows], 2, /--calibration is for int8/],
  [['--data', put('narrow.json', '[[1, 2]]')], 3, /"x"/],
  [['-o', path], 2, /overwrite/],
])('%s is refused, and nothing is written', async (flags, exitCode, message) => {
  const { code, err } = await onnxgrad('quantize', path, '-o', at('none.onnx'), ...flags, ...REFERENCE);
  expect([code, existsSync(at('none.onnx'))]).toEqual([exitCode, false]);
  expect(err).toMatch(message);
});

test('padding does not count, and the top entry is found in each row', () => {
  const drift = new Drift();
  const states = (second, third) => ({ y: tensor([[[3, 0], second, third]]) });
  drift.add(states([0, 4], [1, 1]), states([0, -1], [9, 9]), tensor([[1, 1, 0]], 'int64'));
  expect(drift.outputs).toEqual([{ name: 'y', relativeError: 1, largestDifference: 5, sameTop: 0.5 }]);
});
