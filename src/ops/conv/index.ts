import type { MethodsOf } from '../../ir/op-methods.js';
import { CausalConvWithStateOp, MicrosoftCausalConvOp } from './causal.js';
import { ConvOp, ConvTransposeOp } from './conv.js';
import { FusedConvOp } from './fused.js';

export const CONV_OPS = [ConvOp, ConvTransposeOp, CausalConvWithStateOp, MicrosoftCausalConvOp, FusedConvOp] as const;

declare module '../../ir/builder.js' {
  interface OpMethods extends MethodsOf<typeof CONV_OPS> {}
}
