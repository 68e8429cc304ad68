import type { MethodsOf } from '../../ir/op-methods.js';
import { DFTOp, STFTOp } from './dft.js';
import { BlackmanWindowOp, HammingWindowOp, HannWindowOp, MelWeightMatrixOp } from './tables.js';

export const SIGNAL_OPS = [DFTOp, STFTOp, HannWindowOp, HammingWindowOp, BlackmanWindowOp, MelWeightMatrixOp] as const;

declare module '../../ir/builder.js' {
  interface OpMethods extends MethodsOf<typeof SIGNAL_OPS> {}
}
