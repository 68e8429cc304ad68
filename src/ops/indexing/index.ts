import type { MethodsOf } from '../../ir/op-methods.js';
import { GatherElementsOp, ScatterElementsOp, ScatterOp } from './elements.js';
import { GatherOp } from './gather.js';
import { NonZeroOp } from './non-zero.js';

export const INDEXING_OPS = [GatherOp, GatherElementsOp, ScatterElementsOp, ScatterOp, NonZeroOp] as const;

declare module '../../ir/builder.js' {
  interface OpMethods extends MethodsOf<typeof INDEXING_OPS> {}
}
