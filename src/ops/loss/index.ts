import type { MethodsOf } from '../../ir/op-methods.js';
import { NegativeLogLikelihoodLossOp, SoftmaxCrossEntropyLossOp } from './class-losses.js';

export const LOSS_OPS = [NegativeLogLikelihoodLossOp, SoftmaxCrossEntropyLossOp] as const;

declare module '../../ir/builder.js' {
  interface OpMethods extends MethodsOf<typeof LOSS_OPS> {}
}
