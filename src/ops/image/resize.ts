import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { COMPUTABLE, FLOAT, integerRange, isFloat } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { range } from '../../ir/shape.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import {
  FirstInputGradOp,
  forwardIn,
  forwardInShape,
  type GradInputs,
  type GradOp,
  gradOut,
  optional,
} from '../core/grad-op.js';
import {
  castTo,
  declareRank,
  entryOf,
  joinSizes,
  knownList,
  maybeEntries,
  shapeOf,
  widened,
} from '../core/shape-tools.js';
import { appendCurrentForm, type FileNode, withoutAttributes } from '../core/upgrade.js';
import { scatterAdd } from '../indexing/gather.js';
import { realTypeOf } from './interpolation.js';
import { type AxisTable, axisTables, RESIZE_ATTRIBUTES, unlessEmpty } from './resize-axes.js';

/** Up to this many taps are gathered one by one, so that weighting and adding them is one elementwise chain. */
const MOST_UNROLLED_TAPS = 4;

/** Gives a table the axes that come after its own in the data. */
const aligned = (b: GraphBuilder, table: Value, after: number): Value =>
  after > 0 ? b.unsqueeze(table, range(-after, 0)) : table;

function resample(b: GraphBuilder, x: Value, { axis, indices, weights }: AxisTable): Value {
  if (!weights) return b.gather(x, indices, { axis });
  const term = (at: Value, by: Value) => b.mul(b.gather(x, at, { axis }), aligned(b, by, x.rank - axis - 1));
  const [taps] = weights.shape;
  if (typeof taps !== 'number' || taps > MOST_UNROLLED_TAPS) {
    return b.reduceSum(term(indices, weights), [axis], { keepdims: false });
  }
  return range(0, taps)
    .map((tap) => term(b.gather(indices, tap), b.gather(weights, tap)))
    .reduce((sum, next) => b.add(sum, next));
}

function extrapolated(b: GraphBuilder, y: Value, tables: readonly AxisTable[], value: number): Value {
  return tables.reduce(
    (kept, { axis, isInside }) => (isInside ? b.where(aligned(b, isInside, y.rank - axis - 1), kept, value) : kept),
    y,
  );
}

export class ResizeOp extends Op<typeof ResizeOp.definition> {
  static readonly definition = define({
    type: 'Resize',
    since: [10, 11, 13, 18, 19],
    inputs: ['x: T1', 'roi?: T2', 'scales?: float32', 'sizes?: int64'],
    outputs: ['y: T1'],
    types: { T1: [...COMPUTABLE, 'string'], T2: FLOAT },
    attributes: RESIZE_ATTRIBUTES,
    byValue: ['scales', 'sizes'],
    sizeInputs: ['sizes'],
  });

  /** At opset 10, as onnxruntime reads it, `nearest` rounds down where an axis grows and up where it shrinks. */
  static upgrade(b: GraphBuilder, node: FileNode): FileNode | readonly Value[] {
    const [x, ...rest] = node.inputs;
    if (node.opset > 10) return { ...node, inputs: [x, ...rest.map(unlessEmpty)] };
    const [scales] = rest;
    const step = (data: Value | undefined, by: Value | undefined, rounding: string): FileNode => ({
      ...node,
      inputs: [data, undefined, by],
      attributes: { ...node.attributes, coordinate_transformation_mode: 'asymmetric', nearest_mode: rounding },
    });
    const isNearest = (node.attributes.mode ?? 'nearest') === 'nearest';
    if (!scales || !isNearest || knownList(scales)?.every((scale) => scale >= 1)) return step(x, scales, 'floor');
    const [shrunk] = appendCurrentForm(b, ResizeOp, { ...step(x, b.min([scales, 1]), 'ceil'), name: '' });
    return step(shrunk, b.max([scales, 1]), 'floor');
  }

  override lowestOpset(): number {
    return this.attrs.coordinateTransformationMode === 'half_pixel_symmetric' ? 19 : 18;
  }

  override lacksStandardForm(): boolean {
    return this.attrs.coordinateTransformationMode === 'tf_half_pixel_for_nn';
  }

  override expand(b: GraphBuilder, { x, ...target }: Inputs<ResizeOp>): Value[] {
    const { mode, axes, extrapolationValue } = this.attrs;
    const count = (unlessEmpty(target.sizes) ?? target.scales)?.maybeShape?.[0];
    if (!x.maybeShape && !axes?.length && typeof count === 'number') declareRank(x, count);
    if (mode !== 'nearest' && (x.dtype === 'string' || x.dtype === 'bool')) {
      fail('TYPE_MISMATCH', `${x.dtype} cannot be interpolated.`);
    }
    const type = realTypeOf(x);
    const tables = axisTables(b, this.attrs, { ...target, dims: x.shape, shape: shapeOf(b, x), type });
    const data = mode === 'nearest' || tables.length === 0 ? x : castTo(b, x, type);
    const resampled = tables.reduce((y, table) => resample(b, y, table), data);
    const y = extrapolated(b, resampled, tables, extrapolationValue);
    if (isFloat(x.dtype) || y.dtype === x.dtype) return [castTo(b, y, x.dtype)];
    const [least, greatest] = integerRange(x.dtype).map(Number);
    return [castTo(b, b.clip(b.round(y), least, greatest), x.dtype)];
  }

  override getGradOps(): GradOp[] {
    return [new ResizeGradOp(this)];
  }
}

/** Being a node of its own, it leaves to the plan which axes change. The scales and the region get no gradient. */
class ResizeGradOp extends FirstInputGradOp<ResizeOp> {
  override gradInputInfo() {
    const roi = optional(forwardIn(1));
    const scales = optional(forwardIn(2));
    const sizes = optional(forwardIn(3));
    return { dy: gradOut(0), shape: forwardInShape(0), roi, scales, sizes };
  }

  override setup({ dy, shape }: GradInputs<ResizeGradOp>): ValueType[] {
    return [tensorType(dy.dtype, maybeEntries(shape) ?? dy.maybeShape?.map(() => null))];
  }

  override expand(b: GraphBuilder, { dy, shape, ...target }: GradInputs<ResizeGradOp>): Value[] {
    const dims = maybeEntries(shape) ?? dy.shape.map(() => null);
    const tables = axisTables(b, this.attrs, { ...target, dims, shape, type: realTypeOf(dy) });
    const dx = tables.reduceRight(
      (y, { axis, indices, weights }) => {
        const slices = weights ? b.mul(b.unsqueeze(y, [axis]), aligned(b, weights, dims.length - axis - 1)) : y;
        const result = joinSizes(b, [shapeOf(b, y, 0, axis), entryOf(b, shape, axis), shapeOf(b, y, axis + 1)]);
        return scatterAdd(b, slices, indices, result, axis);
      },
      extrapolated(b, widened(b, dy), tables, 0),
    );
    return [castTo(b, dx, dy.dtype)];
  }
}

/** The name that Resize had at first. */
export class UpsampleOp extends Op {
  static readonly definition = define({
    type: 'Upsample',
    since: [1, 7, 9, 10],
    inputs: ['x: T', 'scales: float32'],
    outputs: ['y: T'],
    types: { T: ResizeOp.definition.types.T1 },
    attributes: { mode: attribute.oneOf('nearest', 'linear')('nearest') },
    method: false,
  });

  static upgrade(b: GraphBuilder, node: FileNode): readonly Value[] {
    const { mode = 'nearest', scales, height_scale: height, width_scale: width } = node.attributes;
    const listed = node.opset < 7 ? [1, 1, height, width] : scales;
    if (node.opset < 9 && !(Array.isArray(listed) && listed.every((scale) => typeof scale === 'number'))) {
      fail('INVALID_ATTRIBUTE', 'its scales must be given, as numbers.');
    }
    const attributes = {
      ...withoutAttributes(node, 'scales', 'height_scale', 'width_scale').attributes,
      mode: mode === 'bilinear' ? 'linear' : mode,
      coordinate_transformation_mode: 'asymmetric',
      nearest_mode: 'floor',
    };
    const inputs = [node.inputs[0], undefined, node.opset < 9 ? b.constant(listed as number[]) : node.inputs[1]];
    return appendCurrentForm(b, ResizeOp, { ...node, inputs, attributes });
  }
}
