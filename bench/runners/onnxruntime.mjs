import { readFileSync } from 'node:fs';
import { feeds, job, serve } from './serve.mjs';

const startedAt = performance.now();
const isWeb = job.backend === 'wasm';
const ort = await import(isWeb ? 'onnxruntime-web' : 'onnxruntime-node');
if (isWeb) ort.env.wasm.numThreads = job.threads;
const session = await ort.InferenceSession.create(isWeb ? readFileSync(job.path) : job.path, {
  executionProviders: [job.backend],
  graphOptimizationLevel: 'all',
  intraOpNumThreads: job.threads,
  logSeverityLevel: 3,
});
const tensors = Object.fromEntries(
  Object.entries(feeds).map(([name, { type, data, dims }]) => [name, new ort.Tensor(type, data, dims)]),
);

await serve(async () => (await session.run(tensors))[session.outputNames[0]].data, { startedAt });
