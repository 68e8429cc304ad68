import { MicrosoftAttentionOp, MultiHeadAttentionOp } from './attention.js';
import { FusedGemmOp, FusedMatMulOp } from './fused-mat-mul.js';
import { GELU_OPS } from './gelu.js';
import { GroupQueryAttentionOp } from './group-query-attention.js';
import { EmbedLayerNormalizationOp, SkipLayerNormalizationOp, SkipSimplifiedLayerNormalizationOp } from './norms.js';
import { MicrosoftRotaryEmbeddingOp } from './rotary-embedding.js';

export const MICROSOFT_OPS = [
  MicrosoftAttentionOp,
  MultiHeadAttentionOp,
  GroupQueryAttentionOp,
  MicrosoftRotaryEmbeddingOp,
  EmbedLayerNormalizationOp,
  SkipLayerNormalizationOp,
  SkipSimplifiedLayerNormalizationOp,
  FusedMatMulOp,
  FusedGemmOp,
  ...GELU_OPS,
] as const;
