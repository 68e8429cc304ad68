import { ALIAS_OPS } from './aliases.js';
import { MicrosoftAttentionOp, MultiHeadAttentionOp, QAttentionOp } from './attention.js';
import { MoEOp, QMoEOp } from './experts.js';
import { FusedGemmOp, FusedMatMulOp } from './fused-mat-mul.js';
import { GELU_OPS } from './gelu.js';
import { GroupQueryAttentionOp } from './group-query-attention.js';
import { LINEAR_ATTENTION_OPS } from './linear-attention.js';
import { CDistOp, InverseOp } from './matrices.js';
import {
  EmbedLayerNormalizationOp,
  QEmbedLayerNormalizationOp,
  SkipLayerNormalizationOp,
  SkipSimplifiedLayerNormalizationOp,
} from './norms.js';
import { MicrosoftRotaryEmbeddingOp, MRotaryEmbeddingOp } from './rotary-embedding.js';
import { SparseAttentionOp } from './sparse-attention.js';
import { TokenizerOp } from './tokenizer.js';

export const MICROSOFT_OPS = [
  MicrosoftAttentionOp,
  MultiHeadAttentionOp,
  QAttentionOp,
  GroupQueryAttentionOp,
  SparseAttentionOp,
  MicrosoftRotaryEmbeddingOp,
  MRotaryEmbeddingOp,
  EmbedLayerNormalizationOp,
  SkipLayerNormalizationOp,
  SkipSimplifiedLayerNormalizationOp,
  FusedMatMulOp,
  FusedGemmOp,
  QEmbedLayerNormalizationOp,
  MoEOp,
  QMoEOp,
  InverseOp,
  CDistOp,
  TokenizerOp,
  ...ALIAS_OPS,
  ...GELU_OPS,
  ...LINEAR_ATTENTION_OPS,
] as const;
