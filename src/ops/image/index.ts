import type { MethodsOf } from '../../ir/op-methods.js';
import { Col2ImOp, DeformConvOp } from './columns.js';
import { AffineGridOp, GridSampleOp } from './grid.js';
import { NonMaxSuppressionOp } from './non-max-suppression.js';
import { CenterCropPadOp, DepthToSpaceOp, SpaceToDepthOp } from './rearrange.js';
import { MaxRoiPoolOp, RoiAlignOp } from './regions.js';
import { ResizeOp, UpsampleOp } from './resize.js';

export const IMAGE_OPS = [
  Col2ImOp,
  DeformConvOp,
  AffineGridOp,
  GridSampleOp,
  NonMaxSuppressionOp,
  CenterCropPadOp,
  DepthToSpaceOp,
  SpaceToDepthOp,
  MaxRoiPoolOp,
  RoiAlignOp,
  ResizeOp,
  UpsampleOp,
] as const;

declare module '../../ir/builder.js' {
  interface OpMethods extends MethodsOf<typeof IMAGE_OPS> {}
}
