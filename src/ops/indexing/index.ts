import type { MethodsOf } from '../../ir/op-methods.js';
import { CompressOp } from './compress.js';
import { GatherElementsOp, ScatterElementsOp, ScatterOp } from './elements.js';
import { GatherOp } from './gather.js';
import { EyeLikeOp, OneHotOp, TriluOp } from './masks.js';
import { GatherNDOp, ScatterNDOp } from './nd.js';
import { NonZeroOp } from './non-zero.js';
import { TopKOp, UniqueOp } from './order.js';
import { ReverseSequenceOp } from './reverse-sequence.js';

export const INDEXING_OPS = [
  GatherOp,
  GatherElementsOp,
  ScatterElementsOp,
  ScatterOp,
  NonZeroOp,
  GatherNDOp,
  ScatterNDOp,
  TriluOp,
  EyeLikeOp,
  OneHotOp,
  CompressOp,
  ReverseSequenceOp,
  TopKOp,
  UniqueOp,
] as const;

declare module '../../ir/builder.js' {
  interface OpMethods extends MethodsOf<typeof INDEXING_OPS> {}
}
