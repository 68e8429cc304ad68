// Writes the files that a version of onnxgrad stores, and what that version computes from them, into a new folder.
// Usage: node write.mjs BUILT_PACKAGE FOLDER
import { execFileSync } from 'node:child_process';
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import proto from 'onnx-proto';

const [home, folder] = process.argv.slice(2).map((path) => resolve(path));
const og = await import(pathToFileURL(`${home}/dist/node.js`).href);
mkdirSync(folder);
process.chdir(folder);

/** onnx-proto drops the metadata that says which tensors are weights, so the file is like an exporter's. */
async function exported(path, units) {
  const b = new og.GraphBuilder({ seed: 1 });
  const centered = b.sub(b.input('x', 'float32', ['n', 2]), b.parameter('mean', og.tensor([0.5, -1])));
  const normalized = b.mul(centered, b.parameter('inverse_std', og.tensor([0.5, 2])));
  const hidden = b.tanh(og.layers.dense(b, 'hidden', normalized, { units: 3 }));
  const product = b.matMul(hidden, b.parameter('head/weight', { dims: [3, units], init: 'uniform', scale: 1 }));
  const y = b.add(product, b.parameter('head/bias', { dims: [units], init: 'zeros' }));
  const { ModelProto } = proto.onnx;
  writeFileSync(path, ModelProto.encode(ModelProto.decode(og.encodeModel(b.build({ y })))).finish());
  return og.loadModel(path);
}

const rows = Array.from({ length: 10 }, (_, row) => [row / 4 - 1, ((row * 7) % 5) / 4 - 1.5]);
const targets = rows.map(([first, second]) => [first - second]);
const data = { x: og.tensor(rows), target: og.tensor(targets) };
const options = { loss: og.meanSquaredError(), optimizer: og.adam({ learningRate: 0.05 }), backend: 'reference' };

async function outputsOf(model) {
  const executor = await og.Executor.create(model, { backend: 'reference' });
  return [...(await executor.run({ x: data.x })).y.data];
}

// It stops in the second epoch, after two of a round's three batches.
const regressor = await exported('regressor.onnx', 1);
const trainer = await og.Trainer.create(regressor, { ...options, accumulate: 3 });
const fit = { epochs: 3, batchSize: 2, earlyStopping: { patience: 9 } };
const stop = new AbortController();
const onBatchEnd = () => trainer.steps === 8 && stop.abort();
await trainer
  .fit(data, { ...fit, checkpoint: { path: 'run.checkpoint' }, signal: stop.signal, onBatchEnd })
  .catch(() => {});
const stopped = await outputsOf(await trainer.snapshot());
const best = await trainer.fit(data, { ...fit, epochs: 1, resume: true }).then(() => trainer.snapshot());

const batch = { x: og.tensor(rows.slice(0, 2)), target: og.tensor(targets.slice(0, 2)) };
await trainer.loadCheckpoint('run.checkpoint');
await trainer.step(batch);
const afterRound = [...(await trainer.snapshot()).parameters.get('head/weight').data];

const adapting = await og.Trainer.create(og.addLora(regressor, { rank: 1 }), { ...options, trainable: /lora|std/ });
await adapting.fit(data, { epochs: 5 });
const adapted = await adapting.snapshot();
writeFileSync('adapter.safetensors', og.encodeAdapter(adapted, { include: ['inverse_std'] }));

function command(line) {
  execFileSync(process.execPath, [`${home}/dist/cli/bin.js`, ...line.split(' '), '--backend', 'reference']);
}

writeFileSync('numbers.csv', rows.map((row, i) => `${row},${targets[i]}\n`).join(''));
command(
  'train regressor.onnx -d numbers.csv --loss mse --target 3 -b 4 --accumulate 2 --checkpoint command.checkpoint -o unused.onnx',
);
rmSync('unused.onnx');

await exported('classifier.onnx', 2);
const lines = rows.map(([width, height]) => `${width},${height},${width > 0 ? 'wide' : 'narrow'}`);
writeFileSync('table.csv', ['width,height,label', ...lines, ''].join('\n'));
command('train classifier.onnx -d table.csv --classes wide,narrow --lora 1 --epochs 30 --lr 0.1 -o trained.onnx');
rmSync('classifier.onnx');

const results = {
  rows,
  targets,
  stopped,
  best: await outputsOf(best),
  afterRound,
  adapted: await outputsOf(adapted),
  trained: await outputsOf(await og.loadModel('trained.onnx')),
};
writeFileSync('results.json', JSON.stringify(results));
