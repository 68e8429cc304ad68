import type { MethodsOf } from '../../ir/op-methods.js';
import { GemmOp, MatMulOp } from './mat-mul.js';

export const LINEAR_OPS = [MatMulOp, GemmOp] as const;

declare module '../../ir/builder.js' {
  interface OpMethods extends MethodsOf<typeof LINEAR_OPS> {}
}
