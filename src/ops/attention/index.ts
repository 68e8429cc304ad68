import type { MethodsOf } from '../../ir/op-methods.js';
import { AttentionOp } from './attention.js';
import { FlexAttentionOp } from './flex-attention.js';
import { LinearAttentionOp } from './linear-attention.js';
import { RotaryEmbeddingOp } from './rotary-embedding.js';
import { TensorScatterOp } from './tensor-scatter.js';

export const ATTENTION_OPS = [
  AttentionOp,
  FlexAttentionOp,
  LinearAttentionOp,
  RotaryEmbeddingOp,
  TensorScatterOp,
] as const;

declare module '../../ir/builder.js' {
  interface OpMethods extends MethodsOf<typeof ATTENTION_OPS> {}
}
