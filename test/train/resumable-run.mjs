// A training that goes on from its checkpoint, if there is one, and prints a hash of how it ended. Tests kill it.
import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { pathToFileURL } from 'node:url';

const [entry, path] = process.argv.slice(2);
const { accuracy, adamw, cosineDecay, crossEntropy, GraphBuilder, layers, Tensor, Trainer } = await import(
  pathToFileURL(entry)
);

const ROWS = 100;
const b = new GraphBuilder();
const hidden = layers.batchNorm(b, 'norm', layers.dense(b, 'hidden', b.input('x', 'float32', ['n', 8]), { units: 64 }));
const model = b.build({ y: layers.dense(b, 'head', layers.dropout(b, 'drop', b.relu(hidden)), { units: 3 }) });
const data = {
  x: new Tensor(
    'float32',
    new Float32Array(ROWS * 8).map((_, i) => Math.sin(i * i)),
    [ROWS, 8],
  ),
  label: new Tensor(
    'int32',
    new Int32Array(ROWS).map((_, row) => row % 3),
  ),
};
const optimizer = adamw({ learningRate: cosineDecay(0.01, { updates: 40 }) });
const trainer = await Trainer.create(model, {
  loss: crossEntropy(),
  optimizer,
  accumulate: 2,
  backend: 'wasm',
  threads: 1,
});
if (existsSync(path)) await trainer.loadCheckpoint(path);
const result = await trainer.fit(data, {
  epochs: 6,
  batchSize: 8,
  validation: data,
  metrics: { accuracy: accuracy() },
  earlyStopping: { patience: Infinity },
  checkpoint: { path, everySteps: 1 },
  resume: true,
  onBatchEnd: () => console.log(`step ${trainer.steps}`),
});
const hash = createHash('sha256').update(await trainer.encodeCheckpoint());
console.log(`end ${hash.update(JSON.stringify(result)).digest('hex')}`);
