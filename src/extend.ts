/** The entry point `onnxgrad/extend`: what it takes to define an op or an optimizer outside the package. */
import './api.js';

export { type AttributeSpec, attribute, REQUIRED } from './ir/attributes.js';
export type { OpMethods } from './ir/builder.js';
export { define } from './ir/definition.js';
export { FLOAT } from './ir/dtype.js';
export { type Inputs, Op, type Tensors } from './ir/graph.js';
export type { MethodsOf } from './ir/op-methods.js';
export type { Scalar } from './ir/scalar.js';
export { type TensorType, tensorType, type ValueType } from './ir/value-type.js';
export {
  forwardIn,
  forwardInShape,
  forwardOut,
  type GradInput,
  type GradInputs,
  GradOp,
  gradOut,
  optional,
} from './ops/core/grad-op.js';
export { registerOps } from './ops/core/registry.js';
export { ElementWiseOp } from './ops/elementwise/template.js';
export { defineOptimizer } from './train/optimizers/optimizer.js';
