import type { MethodsOf } from '../../ir/op-methods.js';
import { RegexFullMatchOp, StringConcatOp, StringNormalizerOp, StringSplitOp } from './strings.js';
import { TfIdfVectorizerOp } from './tf-idf.js';

export const TEXT_OPS = [
  StringConcatOp,
  StringSplitOp,
  StringNormalizerOp,
  RegexFullMatchOp,
  TfIdfVectorizerOp,
] as const;

declare module '../../ir/builder.js' {
  interface OpMethods extends MethodsOf<typeof TEXT_OPS> {}
}
