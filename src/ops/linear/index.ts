import type { MethodsOf } from '../../ir/op-methods.js';
import { DetOp } from './det.js';
import { EinsumOp } from './einsum.js';
import { GroupedMatMulOp } from './grouped-mat-mul.js';
import { GemmOp, MatMulOp } from './mat-mul.js';

export const LINEAR_OPS = [MatMulOp, GemmOp, GroupedMatMulOp, EinsumOp, DetOp] as const;

declare module '../../ir/builder.js' {
  interface OpMethods extends MethodsOf<typeof LINEAR_OPS> {}
}
