import type { ByName } from '../ir/match.js';
import { installMethods } from '../ir/op-methods.js';
import { ATTENTION_OPS } from './attention/index.js';
import { CONTROL_METHODS, CONTROL_OPS } from './control/index.js';
import { CONV_OPS } from './conv/index.js';
import { CORE_OPS } from './core/index.js';
import { registerBuiltIn } from './core/registry.js';
import { ELEMENTWISE_METHODS, ELEMENTWISE_OPS } from './elementwise/index.js';
import { EXPERIMENTAL_OPS } from './experimental/ops.js';
import { IMAGE_OPS } from './image/index.js';
import { INDEXING_OPS } from './indexing/index.js';
import { LINEAR_OPS } from './linear/index.js';
import { LOSS_OPS } from './loss/index.js';
import { MICROSOFT_OPS } from './microsoft/index.js';
import { ML_OPS } from './ml/index.js';
import { NORM_OPS } from './norm/index.js';
import { POOL_OPS } from './pool/index.js';
import { CONTRIBUTED_QUANTIZE_OPS, QUANTIZE_OPS } from './quantize/index.js';
import { RANDOM_OPS } from './random/index.js';
import { RECURRENT_OPS } from './recurrent/index.js';
import { REDUCE_OPS } from './reduce/index.js';
import { SEQUENCE_METHODS, SEQUENCE_OPS } from './sequence/index.js';
import { SHAPE_METHODS, SHAPE_OPS } from './shape/index.js';
import { SIGNAL_OPS } from './signal/index.js';
import { TEXT_OPS } from './text/index.js';
import { OPTIMIZER_OPS } from './training/optimizers.js';

/** Every op that comes with onnxgrad. A new family also needs a line in `typings.ts`. */
export const BUILT_IN_OPS = {
  CORE_OPS,
  IMAGE_OPS,
  NORM_OPS,
  LOSS_OPS,
  POOL_OPS,
  CONV_OPS,
  ELEMENTWISE_OPS,
  INDEXING_OPS,
  LINEAR_OPS,
  ML_OPS,
  OPTIMIZER_OPS,
  QUANTIZE_OPS,
  CONTRIBUTED_QUANTIZE_OPS,
  RANDOM_OPS,
  SIGNAL_OPS,
  TEXT_OPS,
  REDUCE_OPS,
  SHAPE_OPS,
  CONTROL_OPS,
  SEQUENCE_OPS,
  RECURRENT_OPS,
  ATTENTION_OPS,
  MICROSOFT_OPS,
  EXPERIMENTAL_OPS,
};

declare module '../ir/match.js' {
  interface OpsByName extends ByName<(typeof BUILT_IN_OPS)[keyof typeof BUILT_IN_OPS][number]> {}
}

export function registerBuiltInOps(): void {
  for (const family of Object.values(BUILT_IN_OPS)) registerBuiltIn(family);
  installMethods({ ...ELEMENTWISE_METHODS, ...SHAPE_METHODS, ...CONTROL_METHODS, ...SEQUENCE_METHODS });
}
