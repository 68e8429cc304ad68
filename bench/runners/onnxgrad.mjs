import { job, median, serve, feeds as whole } from './serve.mjs';

const startedAt = performance.now();
const { adamw, addLora, crossEntropy, Executor, loadModel, meanSquaredError, Trainer } = await import(
  job.module ?? '../../dist/node.js'
);
const loaded = await loadModel(job.path);
const model = job.loraRank ? addLora(loaded, { weights: /query|value/, rank: job.loraRank }) : loaded;
const replicas = job.ranks && (await (await import('../../dist/mpi/index.js')).mpi());

function ownRows({ type, dims: [rows, ...rest], data }) {
  const length = data.length / job.ranks;
  const start = replicas.rank * length;
  return { type, dims: [rows / job.ranks, ...rest], data: data.subarray(start, start + length) };
}

const feeds = replicas ? Object.fromEntries(Object.entries(whole).map(([name, x]) => [name, ownRows(x)])) : whole;
const options = { backend: job.backend, threads: job.threads, fallback: job.fallback ?? false };
const ports = { output: model.outputs[0].name, target: 'target' };
const runner = job.checkedSteps
  ? await Trainer.create(model, {
      ...options,
      loss: (feeds.target.type === 'float32' ? meanSquaredError : crossEntropy)(ports),
      optimizer: adamw({ learningRate: job.learningRate }),
      trainable: job.loraRank && /lora/,
      replicas,
    })
  : await Executor.create(model, options);

// The other ranks step whenever the first does, until it has ended.
if (replicas?.rank) {
  try {
    while (true) await runner.step(feeds);
  } catch (error) {
    if (!/rank 0 is at its end/.test(error.message)) throw error;
    process.exit();
  }
}

async function details() {
  if (replicas) return {};
  const { kernels } = await runner.profile(feeds);
  const gradientBytes = runner.trainable?.reduce((sum, name) => sum + 4 * model.value(name).constant.size, 0);
  return { flops: kernels.reduce((sum, { flops }) => sum + flops, 0), gradientBytes };
}

async function timeKernels(budget) {
  const times = [];
  for (const deadline = performance.now() + budget; times.length < 3 || performance.now() < deadline; )
    times.push((await runner.profile(feeds)).milliseconds);
  return median(times);
}

await serve(
  async () => (job.checkedSteps ? (await runner.step(feeds)).loss : (await runner.run(feeds))[ports.output].data),
  { startedAt, details, time: job.timesKernels && timeKernels },
);
