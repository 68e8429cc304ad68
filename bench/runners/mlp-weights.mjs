import { loadModel } from '../../dist/node.js';
import { job } from './serve.mjs';

/** For peers that cannot read ONNX: each layer's weight, as [out, in], and then its bias. */
export const weights = [...(await loadModel(job.path)).parameters]
  .sort(([a], [b]) => a[0].localeCompare(b[0]) || b.localeCompare(a))
  .map(([, tensor]) => tensor);

/** PyTorch's defaults for AdamW. */
export const ADAMW = { beta1: 0.9, beta2: 0.999, epsilon: 1e-8, weightDecay: 0.01 };
