// Builds a CNN, saves it as ONNX, loads that file, and trains it for one epoch of MNIST. `npm start` runs this.
import { mkdir } from 'node:fs/promises';
import { SingleBar } from 'cli-progress';
import {
  accuracy,
  adam,
  cosineDecay,
  crossEntropy,
  GraphBuilder,
  layers,
  loadModel,
  saveModel,
  Trainer,
} from 'onnxgrad';
import { loadMnist } from './mnist-data.mjs';

const BATCH_SIZE = 64;

const b = new GraphBuilder({ seed: 1 });
let x = b.input('image', 'float32', ['batch', 1, 28, 28]);
for (const channels of [32, 64]) {
  x = b.relu(layers.conv(b, `conv${channels}`, x, { channels, kernel: 3, padding: 'same' }));
  x = b.maxPool(x, { kernelShape: [2, 2], strides: [2, 2] });
}
x = b.relu(layers.dense(b, 'hidden', b.flatten(x), { units: 128 }));
await mkdir('out', { recursive: true });
await saveModel(b.build({ logits: layers.dense(b, 'head', x, { units: 10 }) }), 'out/mnist-untrained.onnx');

const [train, test] = await Promise.all([loadMnist('train'), loadMnist('t10k')]);
const images = train.label.size;
const updates = Math.ceil(images / BATCH_SIZE);

const trainer = await Trainer.create(await loadModel('out/mnist-untrained.onnx'), {
  loss: crossEntropy({ output: 'logits', target: 'label' }),
  optimizer: adam({ learningRate: cosineDecay(2e-3, { updates }) }),
});
console.log(`Backend: ${trainer.backend}, threads: ${trainer.threads}`);
for (const reason of trainer.reasons) console.log(`  ${reason}`);

const bar = new SingleBar({ format: '{bar} {value}/{total} batches, loss {loss}, {eta} s left', noTTYOutput: true });
bar.start(updates, 0, { loss: '-' });
const start = performance.now();
await trainer.fit(train, {
  batchSize: BATCH_SIZE,
  onBatchEnd: ({ batch, loss }) => bar.update(batch, { loss: loss.toFixed(3) }),
});
const seconds = (performance.now() - start) / 1000;
bar.stop();
console.log(`One epoch: ${seconds.toFixed(1)} s, ${Math.round(images / seconds)} images a second`);

const { metrics } = await trainer.evaluate(test, { batchSize: BATCH_SIZE, metrics: { accuracy: accuracy() } });
console.log(`Test accuracy: ${(100 * metrics.accuracy).toFixed(2)}%`);
await saveModel(await trainer.snapshot(), 'out/mnist.onnx');
console.log('Wrote out/mnist.onnx');
trainer.dispose();
