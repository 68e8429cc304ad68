// The page's side of runners/chromium.mjs.

/** A page's clock is coarse, so quick calls are timed in groups that last at least this long. */
const LEAST_SAMPLE_MILLISECONDS = 1;

const CONTESTANTS = {
  async onnxgrad(feeds, { backend, threads }) {
    const { Executor, loadModel } = await import('/onnxgrad.min.js');
    const model = await loadModel('/model.onnx');
    const executor = await Executor.create(model, { backend, threads, fallback: false });
    return {
      threads: executor.threads,
      call: async () => (await executor.run(feeds))[model.outputs[0].name].data,
      details: async () => ({
        flops: (await executor.profile(feeds)).kernels.reduce((sum, { flops }) => sum + flops, 0),
      }),
    };
  },

  async onnxruntime(feeds, { backend, threads }) {
    const ort = await import('/ort.wasm.min.mjs');
    ort.env.wasm.numThreads = threads;
    const options = { executionProviders: [backend], graphOptimizationLevel: 'all', logSeverityLevel: 3 };
    const session = await ort.InferenceSession.create('/model.onnx', options);
    const tensors = Object.fromEntries(
      Object.entries(feeds).map(([name, { type, data, dims }]) => [name, new ort.Tensor(type, data, dims)]),
    );
    // It lowers this setting where it cannot have the threads.
    return {
      threads: ort.env.wasm.numThreads,
      call: async () => (await session.run(tensors))[session.outputNames[0]].data,
    };
  },
};

/** The median time of one call. */
async function time(call, budget) {
  const times = [];
  for (const deadline = performance.now() + budget; times.length < 3 || performance.now() < deadline; ) {
    const start = performance.now();
    let [calls, elapsed] = [0, 0];
    for (; elapsed < LEAST_SAMPLE_MILLISECONDS; elapsed = performance.now() - start, calls++) await call();
    times.push(elapsed / calls);
  }
  return times.sort((a, b) => a - b)[times.length >> 1];
}

export async function enter({ library, ports, ...options }) {
  const feeds = {};
  for (const [position, { name, type, dims, array }] of ports.entries()) {
    const bytes = await (await fetch(`/feed${position}`)).arrayBuffer();
    feeds[name] = { type, dims, data: new globalThis[array](bytes) };
  }
  const { threads, call, details } = await CONTESTANTS[library](feeds, options);
  if (threads !== options.threads) throw new Error(`${library} got ${threads} of its ${options.threads} threads`);
  return { call, details, time: (budget) => time(call, budget) };
}
