import * as tf from '@tensorflow/tfjs';
import { ADAMW, weights } from './mlp-weights.mjs';
import { feeds, job, serve } from './serve.mjs';

if (job.backend === 'webgpu') {
  const { create, globals } = await import('webgpu');
  Object.assign(globalThis, globals);
  Object.defineProperty(globalThis, 'navigator', { value: { gpu: create([]), userAgent: '' } });
}
await import(`@tensorflow/tfjs-backend-${job.backend}`);
if (!(await tf.setBackend(job.backend))) throw new Error(`TensorFlow.js cannot start ${job.backend}`);

const variables = weights.map(({ data, dims }) =>
  tf.variable(dims.length === 2 ? tf.transpose(tf.tensor(data, dims)) : tf.tensor(data, dims)),
);
// It has no AdamW. The decay is left out, which only saves it work.
const optimizer = tf.train.adam(job.learningRate, ADAMW.beta1, ADAMW.beta2, ADAMW.epsilon);

function lossOf() {
  let x = tf.tensor(feeds.input.data, feeds.input.dims);
  for (let i = 0; i < variables.length; i += 2) {
    x = tf.fused.matMul({
      a: x,
      b: variables[i],
      bias: variables[i + 1],
      activation: i + 2 < variables.length ? 'relu' : 'linear',
    });
  }
  const labels = tf.tensor(Int32Array.from(feeds.target.data, Number), feeds.target.dims, 'int32');
  return tf.losses.softmaxCrossEntropy(tf.oneHot(labels, x.shape[1]), x);
}

await serve(async () => {
  const loss = tf.tidy(() => optimizer.minimize(lossOf, true));
  const [value] = await loss.data();
  loss.dispose();
  return value;
});
