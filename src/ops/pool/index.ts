import type { MethodsOf } from '../../ir/op-methods.js';
import { AveragePoolOp } from './average.js';
import { GlobalAveragePoolOp, GlobalLpPoolOp, GlobalMaxPoolOp, LpPoolOp } from './derived.js';
import { MaxPoolOp, MaxUnpoolOp } from './max.js';

export const POOL_OPS = [
  AveragePoolOp,
  GlobalAveragePoolOp,
  GlobalLpPoolOp,
  GlobalMaxPoolOp,
  LpPoolOp,
  MaxPoolOp,
  MaxUnpoolOp,
] as const;

declare module '../../ir/builder.js' {
  interface OpMethods extends MethodsOf<typeof POOL_OPS> {}
}
