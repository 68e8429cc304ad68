/** The public API, as far as it is the same in Node and in the browser. */
/// <reference lib="esnext.disposable" preserve="true" />
import { GradientOp } from './autograd/gradient-op.js';
import { call } from './ir/call.js';
import { installMethods } from './ir/op-methods.js';
import { registerOps } from './ops/core/registry.js';
import { registerBuiltInOps } from './ops/index.js';

registerBuiltInOps();
registerOps([GradientOp]);
installMethods({ call });

export { type DifferentiateOptions, differentiate } from './autograd/differentiate.js';
export { type JvpOptions, jvp } from './autograd/jvp.js';
export { GraphBuilder, type Operand } from './ir/builder.js';
export type {} from './ir/call.js';
export type { DType } from './ir/dtype.js';
export { type ErrorCode, OnnxgradError } from './ir/errors.js';
export type { Value } from './ir/graph.js';
export type { ParameterInit } from './ir/initializers.js';
export type { Feed, Feeds, Model, Port, Results, TensorLike } from './ir/model.js';
export type { Dim, Shape } from './ir/shape.js';
export { type Nested, Tensor, tensor } from './ir/tensor.js';
export { type DataSource, type LoadOptions, loadModel, type ModelSource } from './onnx/load.js';
export { encodeModel, type SaveOptions, saveModel } from './onnx/save.js';
export type {} from './ops/typings.js';
export type { BackendName, KernelTiming } from './runtime/backend.js';
export type { RunOptions } from './runtime/engine.js';
export { Executor } from './runtime/executor.js';
export type { Fallback } from './runtime/fallbacks.js';
export type { Profile } from './runtime/profile.js';
export type { Stream, StreamOptions } from './runtime/stream/stream.js';
export type { Dataset } from './train/batches/data.js';
export { checkGradients, type GradientCheck, type GradientCheckOptions } from './train/gradient-check/index.js';
export type { Scores } from './train/loop/evaluate.js';
export type { BatchResult, FitOptions, FitResult } from './train/loop/fit.js';
export type { EpochResult } from './train/loop/progress.js';
export {
  adapterFeeds,
  addLora,
  applyAdapter,
  encodeAdapter,
  encodePeftAdapter,
  mergeLora,
  savePeftAdapter,
} from './train/lora/index.js';
export { nextTokenLoss, withoutCache } from './train/losses/language.js';
export {
  accuracy,
  binaryAccuracy,
  binaryCrossEntropy,
  crossEntropy,
  huber,
  meanAbsoluteError,
  meanSquaredError,
} from './train/losses/losses.js';
export type { Loss, Metrics, Values } from './train/losses/measure.js';
export { contrastive, klDivergence } from './train/losses/pair-losses.js';
export { auc, type DataMetric, dataMetric, f1Score, precision, recall } from './train/metrics/data-metrics.js';
export { dequantize } from './train/models/dequantize.js';
export { extendModel } from './train/models/extend-model.js';
export { freeBatchSize } from './train/models/free-batch-size.js';
export * as layers from './train/models/layers.js';
export type { Optimizer } from './train/optimizers/optimizer.js';
export { adagrad, adam, adamw, lamb, rmsprop, sgd } from './train/optimizers/optimizers.js';
export { cosineDecay, type Schedule, stepDecay, warmUp } from './train/optimizers/schedules.js';
export { encodeStateDict, loadStateDict } from './train/pytorch/state-dict.js';
export { quantize } from './train/quantize/index.js';
export type { ExportedStep } from './train/step/export-step.js';
export { type StepResult, Trainer, type TrainerOptions } from './train/trainer.js';
export type { Selection } from './train/weights/selection.js';
