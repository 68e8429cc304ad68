import { ENCODER_OPS } from './encoders.js';
import { FEATURE_OPS } from './features.js';
import { TREE_OPS } from './trees.js';

export const ML_OPS = [...FEATURE_OPS, ...ENCODER_OPS, ...TREE_OPS] as const;
