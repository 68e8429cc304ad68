import type { MethodsOf } from '../../ir/op-methods.js';
import { StopGradientOp } from './stop-gradient.js';

export const CORE_OPS = [StopGradientOp] as const;

declare module '../../ir/builder.js' {
  interface OpMethods extends MethodsOf<typeof CORE_OPS> {}
}
