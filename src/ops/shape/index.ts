import type { Operand } from '../../ir/builder.js';
import type { Value } from '../../ir/graph.js';
import type { MethodsOf } from '../../ir/op-methods.js';
import { ConcatOp } from './concat.js';
import { EXPAND_OPS } from './expand.js';
import { ShapeOp, SizeOp } from './measure.js';
import { PadOp } from './pad.js';
import { RESHAPE_OPS } from './reshape.js';
import { SliceOp } from './slice.js';
import { SplitOp, type SplitOptions, split } from './split.js';
import { TileOp } from './tile.js';
import { TransposeOp } from './transpose.js';

export const SHAPE_OPS = [
  ShapeOp,
  SizeOp,
  TransposeOp,
  SliceOp,
  PadOp,
  ConcatOp,
  SplitOp,
  TileOp,
  ...RESHAPE_OPS,
  ...EXPAND_OPS,
] as const;
export const SHAPE_METHODS = { split };

declare module '../../ir/builder.js' {
  interface OpMethods extends MethodsOf<typeof SHAPE_OPS> {
    split(x: Operand, options: SplitOptions): Value[];
  }
}
