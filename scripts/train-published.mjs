// Trains each model of a folder of ONNX test cases for some steps with default settings, and checks that its loss falls.
// A case is a folder with model.onnx and test_data_set_0/input_N.pb. Build first.
// Usage: node scripts/train-published.mjs FOLDER [--only NAME] [--backend wasm] [--steps 10]
import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import onnxProto from 'onnx-proto';
import {
  crossEntropy,
  dequantize,
  Executor,
  encodeModel,
  loadModel,
  meanSquaredError,
  Tensor,
  Trainer,
} from '../dist/node.js';

const { values: options, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    only: { type: 'string', default: '' },
    backend: { type: 'string', default: 'auto' },
    steps: { type: 'string', default: '10' },
  },
});
const where = { backend: options.backend, threads: 1 };

/** Reads a TensorProto as the one output of a model without nodes. */
async function readTensor(path) {
  const { ModelProto, TensorProto } = onnxProto.onnx;
  const initializer = Object.assign(TensorProto.decode(await readFile(path)), { name: 'x' });
  const graph = { name: 'holder', initializer: [initializer], output: [{ name: 'x' }] };
  const holder = await loadModel(ModelProto.create({ irVersion: 8, opsetImport: [{ version: 18 }], graph }));
  return (await runOnce(holder, {}, { backend: 'reference' })).x;
}

async function runOnce(model, feeds, runOptions = where) {
  const executor = await Executor.create(model, runOptions);
  return executor.run(feeds).finally(() => executor.dispose());
}

/** A classifier learns to give class 1 for its sample, and any other model to give one half everywhere. */
function taskFor({ type, dims, size }) {
  const isClassifier = dims[1] > 1 && size === dims[0] * dims[1];
  if (isClassifier)
    return { loss: crossEntropy(), targets: { label: new Tensor('int64', new Array(dims[0]).fill(1)) } };
  return { loss: meanSquaredError(), targets: { target: new Tensor(type, new Array(size).fill(0.5), dims) } };
}

async function train(model, feeds) {
  const { loss, targets } = taskFor((await runOnce(model, feeds))[model.outputs[0].name]);
  const trainer = await Trainer.create(model, { loss, ...where });
  try {
    const batch = { ...feeds, ...targets };
    const { loss: first } = await trainer.step(batch);
    while (trainer.steps < Number(options.steps)) await trainer.step(batch);
    // Measured on the saved file, so that a fault in saving shows too.
    const saved = await Trainer.create(await loadModel(encodeModel(await trainer.snapshot())), { loss, ...where });
    const { loss: last } = await saved.evaluate([batch]).finally(() => saved.dispose());
    if (!(last < first)) throw new Error(`the loss went from ${first} to ${last}`);
    return `${trainer.trainable.length} weights, loss ${first.toPrecision(3)} to ${last.toPrecision(3)}`;
  } finally {
    trainer.dispose();
  }
}

async function tryCase(folder) {
  const model = await loadModel(join(folder, 'model.onnx'));
  const feeds = {};
  for (const [i, { name }] of model.inputs.entries())
    feeds[name] = await readTensor(join(folder, `test_data_set_0/input_${i}.pb`));
  try {
    return await train(model, feeds);
  } catch (error) {
    if (error.code !== 'NOTHING_TO_TRAIN') throw error;
    const floats = await dequantize(model);
    return floats === model ? error.code : `${error.code}; dequantized: ${await train(floats, feeds)}`;
  }
}

for (const name of (await readdir(positionals[0])).filter((one) => one.match(options.only))) {
  try {
    console.log(`${name}: ${await tryCase(join(positionals[0], name))}`);
  } catch (error) {
    console.log(`${name}: FAILED: ${error.message}`);
    process.exitCode = 1;
  }
}
