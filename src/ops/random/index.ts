import type { MethodsOf } from '../../ir/op-methods.js';
import { RandomUniformLikeOp } from './uniform.js';

export const RANDOM_OPS = [RandomUniformLikeOp] as const;

declare module '../../ir/builder.js' {
  interface OpMethods extends MethodsOf<typeof RANDOM_OPS> {}
}
