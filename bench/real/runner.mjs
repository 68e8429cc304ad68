// A contestant on real work. A round is so many calls, each of a size that has not been seen, and its time is their mean.
import { existsSync, readFileSync } from 'node:fs';
import { basename } from 'node:path';
import { job, serve } from '../runners/serve.mjs';
import { INFERENCE, sentences, series, shuffledSizes, text } from './calls.mjs';

async function openSession() {
  const isWeb = job.library === 'onnxruntime-web';
  const ort = await import(job.library === 'onnxgrad' ? '../../dist/ort/node.js' : job.library);
  if (isWeb) ort.env.wasm.numThreads = job.threads;
  const data = `${job.path}.data`;
  const session = await ort.InferenceSession.create(isWeb ? readFileSync(job.path) : job.path, {
    executionProviders: [job.backend === 'wasm' ? 'wasm' : 'cpu'],
    graphOptimizationLevel: 'all',
    intraOpNumThreads: job.threads,
    logSeverityLevel: 3,
    ...(isWeb && existsSync(data) && { externalData: [{ path: basename(data), data: readFileSync(data) }] }),
  });
  const toTensor = (x) => (x instanceof ort.Tensor ? x : new ort.Tensor(x.type, x.data, x.dims));
  const run = (feeds) => session.run(Object.fromEntries(Object.entries(feeds).map(([name, x]) => [name, toTensor(x)])));
  return { run, inputNames: session.inputNames };
}

async function openStream() {
  const { Executor, loadModel } = await import('../../dist/node.js');
  const stream = (
    await Executor.create(await loadModel(job.path), { backend: job.backend, threads: job.threads })
  ).stream();
  return { run: (feeds) => stream.run(feeds), keepsCache: true };
}

const TRAINING = {
  async finetune(og) {
    const loss = (b, values) => b.reduceMean(b.abs(values.last_hidden_state), { keepdims: false });
    return { model: await og.loadModel(job.path), loss, sizes: shuffledSizes([1, 4], [8, 68]), batchOf: sentences };
  },

  async lora(og) {
    const model = og.addLora(og.withoutCache(await og.loadModel(job.path)), { weights: /qkv_proj/, rank: 8 });
    return {
      model,
      loss: og.nextTokenLoss(),
      trainable: /lora/,
      sizes: job.sizes ?? shuffledSizes([1, 2], [24, 64]),
      batchOf: text,
    };
  },

  async lstm(og) {
    const batchOf = (dims) => series(dims, job.features);
    return { model: await og.loadModel(job.path), loss: og.crossEntropy(), sizes: job.sizes, batchOf };
  },
};

async function trainingCalls() {
  const og = await import('../../dist/node.js');
  const { model, sizes, batchOf, ...settings } = await TRAINING[job.work](og);
  const optimizer = og.adamw({ learningRate: 1e-4 });
  const trainer = await og.Trainer.create(model, {
    ...settings,
    optimizer,
    backend: job.backend,
    threads: job.threads,
  });
  return (function* () {
    for (const dims of sizes) {
      const batch = batchOf(dims);
      yield async () => (await trainer.step(batch)).loss;
    }
  })();
}

const calls = job.checkedSteps
  ? await trainingCalls()
  : INFERENCE[job.work](job.streams ? await openStream() : await openSession(), job);

function nextCall() {
  const { value, done } = calls.next();
  if (done) throw new Error('The sizes have run out: take fewer rounds.');
  return value;
}

/** With `repeats`, each call is made twice, and the second is timed. */
async function time() {
  let total = 0;
  for (let count = 0; count < job.callsInARound; count++) {
    const call = nextCall();
    if (job.repeats) await call();
    const start = performance.now();
    await call();
    total += performance.now() - start;
  }
  return total / job.callsInARound;
}

await serve(() => nextCall()(), { time });
