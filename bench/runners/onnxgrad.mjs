import { feeds, job, serve } from './serve.mjs';

const startedAt = performance.now();
const { adamw, crossEntropy, Executor, loadModel, meanSquaredError, Trainer } = await import('../../dist/node.js');
const model = await loadModel(job.path);
const options = { backend: job.backend, threads: job.threads, fallback: job.fallback ?? false };
const ports = { output: model.outputs[0].name, target: 'target' };
const runner = job.checkedSteps
  ? await Trainer.create(model, {
      ...options,
      loss: (feeds.target.type === 'float32' ? meanSquaredError : crossEntropy)(ports),
      optimizer: adamw({ learningRate: job.learningRate }),
    })
  : await Executor.create(model, options);

async function details() {
  const { kernels } = await runner.profile(feeds);
  return { flops: kernels.reduce((sum, { flops }) => sum + flops, 0) };
}

await serve(
  async () => (job.checkedSteps ? (await runner.step(feeds)).loss : (await runner.run(feeds))[ports.output].data),
  { startedAt, details },
);
