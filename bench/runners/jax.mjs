import { defaultDevice, init, jit, nn, numpy as np, tree, valueAndGrad } from '@jax-js/jax';
import { ADAMW, weights } from './mlp-weights.mjs';
import { feeds, job, serve } from './serve.mjs';

await init('wasm');
defaultDevice('wasm');
const { beta1, beta2, epsilon, weightDecay } = ADAMW;

// Each use of an array takes it over, unless it goes through `.ref`.
function lossOf(parameters, input, labels) {
  let x = input;
  for (let i = 0; i < parameters.length; i += 2) {
    x = np.matmul(x, parameters[i]).add(parameters[i + 1]);
    if (i + 2 < parameters.length) x = nn.relu(x);
  }
  const wanted = nn.oneHot(labels, x.shape[1]);
  return nn.logSoftmax(x).mul(wanted).sum(1).mean().neg();
}

const step = jit(([parameters, means, squares], input, labels, [first, second]) => {
  const [loss, gradients] = valueAndGrad(lossOf)(tree.ref(parameters), input, labels);
  const m = means.map((mean, i) => mean.mul(beta1).add(gradients[i].ref.mul(1 - beta1)));
  const v = squares.map((square, i) => square.mul(beta2).add(np.square(gradients[i]).mul(1 - beta2)));
  const updated = parameters.map((parameter, i) => {
    const change = m[i].ref.div(first.ref).div(np.sqrt(v[i].ref.div(second.ref)).add(epsilon));
    return parameter.mul(1 - job.learningRate * weightDecay).sub(change.mul(job.learningRate));
  });
  tree.dispose([first, second]);
  return [loss, [updated, m, v]];
});

const initial = weights.map(({ data, dims }) => np.array(data, { shape: [...dims] }).transpose());
let state = [initial, ...[0, 1].map(() => initial.map(({ shape }) => np.zeros(shape)))];
let steps = 0;

await serve(async () => {
  steps++;
  const input = np.array(feeds.input.data, { shape: feeds.input.dims });
  const labels = np.array(Int32Array.from(feeds.target.data, Number));
  const [loss, next] = step(
    state,
    input,
    labels,
    [beta1, beta2].map((beta) => np.array(1 - beta ** steps)),
  );
  state = next;
  return (await loss.data())[0];
});
