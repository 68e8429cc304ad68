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
export { checkGradients, type GradientCheck, type GradientCheckOptions } from './train/check-gradients.js';
export type { Dataset } from './train/data.js';
export { auc, type DataMetric, dataMetric, f1Score, precision, recall } from './train/data-metrics.js';
export { dequantize } from './train/dequantize.js';
export type { Scores } from './train/evaluate.js';
export type { ExportedStep } from './train/export-step.js';
export { extendModel } from './train/extend-model.js';
export type { BatchResult, FitOptions, FitResult } from './train/fit.js';
export { freeBatchSize } from './train/free-batch-size.js';
export { nextTokenLoss, withoutCache } from './train/language.js';
export * as layers from './train/layers.js';
export {
  adapterFeeds,
  addLora,
  applyAdapter,
  encodeAdapter,
  encodePeftAdapter,
  mergeLora,
  savePeftAdapter,
} from './train/lora/index.js';
export {
  accuracy,
  binaryAccuracy,
  binaryCrossEntropy,
  crossEntropy,
  huber,
  meanAbsoluteError,
  meanSquaredError,
} from './train/losses.js';
export type { Loss, Metrics, Values } from './train/measure.js';
export type { Optimizer } from './train/optimizer.js';
export { adagrad, adam, adamw, lamb, rmsprop, sgd } from './train/optimizers.js';
export { contrastive, klDivergence } from './train/pair-losses.js';
export type { EpochResult } from './train/progress.js';
export { encodeStateDict, loadStateDict } from './train/pytorch/state-dict.js';
export { quantize } from './train/quantize/index.js';
export { cosineDecay, type Schedule, stepDecay, warmUp } from './train/schedules.js';
export type { Selection } from './train/selection.js';
export { type StepResult, Trainer, type TrainerOptions } from './train/trainer.js';
