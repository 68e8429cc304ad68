/** Ops that give the same elements in the same order, under another shape. All but Identity become a Reshape. */
import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder, PlanBuilder } from '../../ir/builder.js';
import { define, type OpDefinition } from '../../ir/definition.js';
import { ANY } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Tensors, type Value } from '../../ir/graph.js';
import {
  type Dim,
  formatShape,
  isStatic,
  normalizeAxes,
  normalizeAxis,
  productOf,
  range,
  repeat,
  type Shape,
  sizeOf,
  unifyDims,
} from '../../ir/shape.js';
import type { Data, Tensor } from '../../ir/tensor.js';
import { reshaped } from '../../ir/tensor-tools.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import { FirstInputGradOp, forwardInShape, type GradInputs, type GradOp, gradOut } from '../core/grad-op.js';
import { entriesOf, knownList, maybeEntries, reshapeLike, reshapeTo, shapeIn } from '../core/shape-tools.js';

type Input<T> = { readonly x: T };

abstract class ReshapingOp<D extends OpDefinition> extends Op<D> {
  protected abstract shapeOf(inputs: object): Shape;

  override setup(inputs: Input<Value>): ValueType[] {
    return [tensorType(inputs.x.dtype, this.shapeOf(inputs))];
  }

  override evaluate({ x }: Input<Tensor>): Tensor[] {
    return [reshaped(x, this.outputs[0].dims)];
  }

  override propagateEntries({ x }: Input<Value>): Shape | undefined {
    return maybeEntries(x);
  }

  override specialize(b: PlanBuilder, { x }: Input<Value>, [result]: readonly ValueType[]): Value[] | undefined {
    return [reshapeLike(b, x, result)];
  }

  override getGradOps(): GradOp[] {
    return [new ReshapeGradOp(this)];
  }
}

class ReshapeGradOp extends FirstInputGradOp {
  override gradInputInfo() {
    return { dy: gradOut(0), shape: forwardInShape(0) };
  }

  override expand(b: GraphBuilder, { dy, shape }: GradInputs<ReshapeGradOp>): Value[] {
    return [reshapeTo(b, dy, [shape])];
  }
}

/** The size that -1 stands for. Names that are on both sides cancel. */
function missingDim(whole: Shape, given: Shape): Dim {
  const names = whole.filter((dim) => typeof dim !== 'number');
  for (const dim of given) {
    if (typeof dim === 'number') continue;
    if (dim === null || !names.includes(dim)) return null;
    names.splice(names.indexOf(dim), 1);
  }
  const [total, part] = [whole, given].map((shape) => sizeOf(shape.filter((dim) => typeof dim === 'number')));
  if (names.length > 0) return names.length === 1 && total === part ? names[0] : null;
  if (total % part === 0) return total / part;
  // An empty tensor leaves the size open. It then takes the one that makes the other sizes match.
  const filled = (shape: Shape) => sizeOf(shape.filter((dim): dim is number => typeof dim === 'number' && dim !== 0));
  if (total === 0 && filled(whole) % filled(given) === 0) return filled(whole) / filled(given);
  return fail('SHAPE_MISMATCH', `${total} elements do not divide into parts of ${part}.`);
}

export class ReshapeOp extends ReshapingOp<typeof ReshapeOp.definition> {
  static readonly definition = define({
    type: 'Reshape',
    since: [1, 5, 13, 14, 19, 21, 23, 24, 25],
    inputs: ['x: T', 'shape: int64'],
    outputs: ['y: T'],
    types: { T: ANY },
    attributes: { allowzero: attribute.flag(false) },
    byValue: ['shape'],
    sizeInputs: ['shape'],
    movedToInput: { shape: 5 },
  });

  protected override shapeOf({ x, shape }: Inputs<ReshapeOp>): Shape {
    const from = x.maybeShape;
    const target = shapeIn(shape).map((dim, axis) => {
      if (dim !== 0 || this.attrs.allowzero) return dim;
      return from ? from[normalizeAxis(axis, from.length)] : null;
    });
    const open = target.indexOf(-1);
    if (open !== target.lastIndexOf(-1)) fail('SHAPE_MISMATCH', `the shape ${formatShape(target)} has -1 twice.`);
    if (open >= 0) target[open] = from ? missingDim(from, target.toSpliced(open, 1)) : null;
    if (isStatic(from) && isStatic(target) && sizeOf(from) !== sizeOf(target)) {
      fail('SHAPE_MISMATCH', `${sizeOf(from)} elements do not fit the shape ${formatShape(target)}.`);
    }
    return target;
  }

  override specialize(): undefined {}
}

export class FlattenOp extends ReshapingOp<typeof FlattenOp.definition> {
  static readonly definition = define({
    type: 'Flatten',
    since: [1, 9, 11, 13, 21, 23, 24, 25],
    inputs: ['x: T'],
    outputs: ['y: T'],
    types: { T: ANY },
    attributes: { axis: attribute.int(1) },
  });

  protected override shapeOf({ x }: Inputs<FlattenOp>): Shape {
    if (!x.maybeShape) return [null, null];
    const axis = this.attrs.axis === x.rank ? x.rank : normalizeAxis(this.attrs.axis, x.rank);
    return [productOf(x.shape.slice(0, axis)), productOf(x.shape.slice(axis))];
  }
}

export class SqueezeOp extends ReshapingOp<typeof SqueezeOp.definition> {
  static readonly definition = define({
    type: 'Squeeze',
    since: [1, 11, 13, 21, 23, 24, 25],
    inputs: ['x: T', 'axes?: int64'],
    outputs: ['y: T'],
    types: { T: ANY },
    byValue: ['axes'],
    movedToInput: { axes: 13 },
  });

  protected override shapeOf({ x, axes }: Inputs<SqueezeOp>): Shape {
    const given = axes ? knownList(axes) : [];
    if (!given) return repeat(null, Math.max(0, x.rank - entriesOf(axes as Value).length));
    if (given.length === 0) return x.dims.filter((dim) => dim !== 1);
    const dropped = normalizeAxes([...new Set(given)], x.rank);
    for (const axis of dropped) unifyDims(x.shape[axis], 1);
    return x.shape.filter((_, axis) => !dropped.includes(axis));
  }
}

export class UnsqueezeOp extends ReshapingOp<typeof UnsqueezeOp.definition> {
  static readonly definition = define({
    type: 'Unsqueeze',
    since: [1, 11, 13, 21, 23, 24, 25],
    inputs: ['x: T', 'axes: int64'],
    outputs: ['y: T'],
    types: { T: ANY },
    byValue: ['axes'],
    movedToInput: { axes: 13 },
  });

  protected override shapeOf({ x, axes }: Inputs<UnsqueezeOp>): Shape {
    const rank = x.rank + shapeIn(axes).length;
    const given = knownList(axes);
    if (!given) return repeat(null, rank);
    const added = normalizeAxes(given, rank);
    let next = 0;
    return range(0, rank).map((axis) => (added.includes(axis) ? 1 : x.shape[next++]));
  }
}

export class IdentityOp extends Op<typeof IdentityOp.definition> {
  static readonly definition = define({
    type: 'Identity',
    since: [1, 13, 14, 16, 19, 21, 23, 24, 25],
    inputs: ['x: any'],
    outputs: ['y: any'],
  });

  override setup({ x }: Inputs<IdentityOp>): ValueType[] {
    return [x.type];
  }

  override evaluate({ x }: Tensors<IdentityOp>): Data[] {
    return [x];
  }

  override propagateEntries({ x }: Inputs<IdentityOp>): Shape | undefined {
    return maybeEntries(x);
  }

  override specialize(_b: GraphBuilder, { x }: Inputs<IdentityOp>): Value[] {
    return [x];
  }

  override getGradOps(): GradOp[] {
    return [new IdentityGradOp(this)];
  }
}

class IdentityGradOp extends FirstInputGradOp {
  override gradInputInfo() {
    return { dy: gradOut(0) };
  }

  override expand(_b: GraphBuilder, { dy }: GradInputs<IdentityGradOp>): Value[] {
    return [dy];
  }
}

export const RESHAPE_OPS = [ReshapeOp, FlattenOp, SqueezeOp, UnsqueezeOp, IdentityOp] as const;
