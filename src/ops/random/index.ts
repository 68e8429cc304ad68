import type { MethodsOf } from '../../ir/op-methods.js';
import { BernoulliOp, MultinomialOp, RandomNormalLikeOp, RandomNormalOp, RandomUniformOp } from './distributions.js';
import { RandomUniformLikeOp } from './uniform.js';

export const RANDOM_OPS = [
  RandomUniformLikeOp,
  RandomUniformOp,
  RandomNormalOp,
  RandomNormalLikeOp,
  BernoulliOp,
  MultinomialOp,
] as const;

declare module '../../ir/builder.js' {
  interface OpMethods extends MethodsOf<typeof RANDOM_OPS> {}
}
