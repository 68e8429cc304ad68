/** What the command needs of the library beyond its public API. It is not exported, since an export stays for good. */
export { isDifferentiable } from './autograd/path.js';
export { NODE_FILES } from './node/files.js';
export { decodeTensor, encodeTensor } from './onnx/tensors.js';
export { decodeData } from './onnx/test-data.js';
export { findOp } from './ops/core/registry.js';
export { castTo } from './ops/core/shape-tools.js';
export { MOVES } from './ops/core/weight-flow.js';
export { judgeConstants, REASONS } from './ops/core/weights.js';
export { withFloatCompute } from './passes/float-compute.js';
export { adaptable, LORA_PARTS } from './passes/lora.js';
export { storedValues } from './passes/stored.js';
export { sourceOf } from './train/batches/data.js';
export { expectsNaN } from './train/batches/missing-values.js';
export { rowOf, takeRows } from './train/batches/rows.js';
export { Hash } from './train/formats/hash.js';
export { decodeSafetensors, encodeSafetensors, parseObject } from './train/formats/safetensors.js';
export { hasCausalCache, IGNORED_LABEL, isCacheInput } from './train/losses/language.js';
export {
  type ClassScores,
  Confusion,
  labelsOf,
  lastComputation,
  placeOfMost,
  probabilitiesOf,
  rowsOf,
  sumOf,
} from './train/metrics/confusion.js';
export { bakedAxes, FREED_NOTE } from './train/models/free-batch-size.js';
export type { QuantizeOptions } from './train/quantize/index.js';
export type { Replicas } from './train/trainer.js';
export { select, selectAmongAll, weightsIn } from './train/weights/selection.js';
export { modulePathsOf } from './train/weights/weight-paths.js';
