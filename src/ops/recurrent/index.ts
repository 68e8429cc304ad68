import type { MethodsOf } from '../../ir/op-methods.js';
import { GRUOp, LSTMOp, RNNOp } from './cells.js';

export const RECURRENT_OPS = [RNNOp, GRUOp, LSTMOp] as const;

declare module '../../ir/builder.js' {
  interface OpMethods extends MethodsOf<typeof RECURRENT_OPS> {}
}
