import type { MethodsOf } from '../../ir/op-methods.js';
import { ENCODER_OPS } from './encoders.js';
import { FEATURE_OPS } from './features.js';
import { LINEAR_MODEL_OPS } from './linear.js';
import { MAP_OPS } from './maps.js';
import { SVM_OPS } from './svm.js';
import { TREE_OPS } from './trees.js';

export const ML_OPS = [
  ...FEATURE_OPS,
  ...LINEAR_MODEL_OPS,
  ...ENCODER_OPS,
  ...TREE_OPS,
  ...SVM_OPS,
  ...MAP_OPS,
] as const;

declare module '../../ir/builder.js' {
  interface OpMethods extends MethodsOf<typeof ML_OPS> {}
}
