import type { MethodsOf } from '../../ir/op-methods.js';
import { BatchNormalizationOp } from './batch.js';
import { DropoutOp } from './dropout.js';
import {
  GroupNormalizationOp,
  InstanceNormalizationOp,
  LayerNormalizationOp,
  RMSNormalizationOp,
  SimplifiedLayerNormalizationOp,
} from './layer.js';
import { LpNormalizationOp, LRNOp, MeanVarianceNormalizationOp } from './plain.js';

export const NORM_OPS = [
  BatchNormalizationOp,
  DropoutOp,
  GroupNormalizationOp,
  InstanceNormalizationOp,
  LayerNormalizationOp,
  RMSNormalizationOp,
  SimplifiedLayerNormalizationOp,
  LpNormalizationOp,
  LRNOp,
  MeanVarianceNormalizationOp,
] as const;

declare module '../../ir/builder.js' {
  interface OpMethods extends MethodsOf<typeof NORM_OPS> {}
}
