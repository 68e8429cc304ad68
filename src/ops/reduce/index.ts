import type { MethodsOf } from '../../ir/op-methods.js';
import { ArgMaxOp, ArgMinOp } from './arg-extreme.js';
import { CumProdOp, CumSumOp } from './cumulative.js';
import { DERIVED_REDUCE_OPS } from './derived.js';
import { LogCumSumExpOp } from './log-cum-sum-exp.js';
import { FOLD_OPS } from './reduce.js';
import { HardmaxOp, LogSoftmaxOp, SoftmaxOp } from './softmax.js';

export const REDUCE_OPS = [
  ArgMaxOp,
  ArgMinOp,
  SoftmaxOp,
  LogSoftmaxOp,
  HardmaxOp,
  CumSumOp,
  CumProdOp,
  LogCumSumExpOp,
  ...FOLD_OPS,
  ...DERIVED_REDUCE_OPS,
] as const;

declare module '../../ir/builder.js' {
  interface OpMethods extends MethodsOf<typeof REDUCE_OPS> {}
}
