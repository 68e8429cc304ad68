/** Gathering and scattering single elements, by a tensor of indices along one axis. */
import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { ANY, COMPUTABLE, INDEX, isFloat, isHalf, NUMERIC } from '../../ir/dtype.js';
import type { Slots } from '../../ir/elements.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type OpClass, type Tensors, type Value } from '../../ir/graph.js';
import { scalarFunction } from '../../ir/scalar-evaluate.js';
import { type Dims, normalizeAxis, stridesOf, unifyShapes } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { copyOf, elementsOf, fillSlots, forEachOffset, numbersOf, slotsOf, tensorOf } from '../../ir/tensor-tools.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import {
  FirstInputGradOp,
  forwardIn,
  forwardInShape,
  forwardOut,
  type GradInputs,
  GradOp,
  gradOut,
} from '../core/grad-op.js';
import { castTo, declareRank, shapeOf, widened, zerosLike, zerosOfShape } from '../core/shape-tools.js';
import { appendCurrentForm, type FileNode } from '../core/upgrade.js';
import { resolveIndex } from './positions.js';

function checkIndexShape(x: Value, indices: Value, givenAxis: number): void {
  const axis = normalizeAxis(givenAxis, x.rank);
  declareRank(indices, x.rank).shape.forEach((dim, at) => {
    const size = x.shape[at];
    if (at !== axis && typeof dim === 'number' && typeof size === 'number' && dim > size) {
      fail('SHAPE_MISMATCH', `the indices are longer than the data along axis ${at}.`);
    }
  });
}

/** Visits each index, with the offset of the element of the data that it names. */
function forEachTarget(
  dims: Dims,
  indices: Tensor,
  givenAxis: number,
  visit: (target: number, i: number) => void,
): void {
  const axis = normalizeAxis(givenAxis, dims.length);
  const strides = stridesOf(dims);
  const values = numbersOf(indices);
  forEachOffset(indices.dims, strides.with(axis, 0), 0, (offset, i) =>
    visit(offset + resolveIndex(values[i], dims[axis]) * strides[axis], i),
  );
}

export class GatherElementsOp extends Op<typeof GatherElementsOp.definition> {
  static readonly definition = define({
    type: 'GatherElements',
    since: [11, 13],
    inputs: ['x: T', 'indices: Tind'],
    outputs: ['y: T'],
    types: { T: ANY, Tind: INDEX },
    attributes: { axis: attribute.int(0) },
  });

  override setup({ x, indices }: Inputs<GatherElementsOp>): ValueType[] {
    if (x.maybeShape) checkIndexShape(x, indices, this.attrs.axis);
    return [tensorType(x.dtype, indices.shape)];
  }

  override evaluate({ x, indices }: Tensors<GatherElementsOp>): Tensor[] {
    const from = slotsOf(x);
    const gathered = fillSlots(x.type, indices.dims, (to) =>
      forEachTarget(x.dims, indices, this.attrs.axis, (target, i) => {
        to[i] = from[target];
      }),
    );
    return [gathered];
  }

  override getGradOps(): GradOp[] {
    return [new GatherElementsGradOp(this)];
  }
}

class GatherElementsGradOp extends FirstInputGradOp<GatherElementsOp> {
  override gradInputInfo() {
    return { dy: gradOut(0), indices: forwardIn(1), shape: forwardInShape(0) };
  }

  override expand(b: GraphBuilder, { dy, indices, shape }: GradInputs<GatherElementsGradOp>): Value[] {
    return [b.scatterElements(zerosOfShape(b, shape, dy.dtype), indices, dy, { ...this.attrs, reduction: 'add' })];
  }
}

export const SCATTER_REDUCTION = attribute.oneOf('none', 'add', 'mul', 'max', 'min')('none');

/** The reduction "mean" of opset 29, as a sum and a count. The element that was there counts too. */
export function scatteredMean(b: GraphBuilder, scatter: OpClass, node: FileNode): FileNode | readonly Value[] {
  const [x, indices, updates] = node.inputs;
  if (node.attributes.reduction !== 'mean' || !x || !updates) return node;
  if (!NUMERIC.includes(x.dtype) || x.dtype !== updates.dtype)
    fail('TYPE_MISMATCH', 'a mean takes numbers of one type.');
  const type = isFloat(x.dtype) ? widened(b, x).dtype : x.dtype === 'uint64' ? x.dtype : 'int64';
  const attributes = { ...node.attributes, reduction: 'add' };
  const sumOf = (term: (of: Value) => Value) =>
    appendCurrentForm(b, scatter, { ...node, name: '', attributes, inputs: [term(x), indices, term(updates)] })[0];
  const sum = sumOf((of) => castTo(b, of, type));
  const count = sumOf((of) => b.expand(b.constant(1, type), shapeOf(b, of)));
  // Integers round down, where Div would round towards zero.
  return [castTo(b, b.div(isFloat(type) ? sum : b.sub(sum, b.mod(sum, count)), count), x.dtype)];
}

export class ScatterElementsOp extends Op<typeof ScatterElementsOp.definition> {
  static readonly definition = define({
    type: 'ScatterElements',
    since: [11, 13, 16, 18, 29],
    inputs: ['x: T', 'indices: Tind', 'updates: T'],
    outputs: ['y: T'],
    types: { T: [...COMPUTABLE, 'string'], Tind: INDEX },
    attributes: { axis: attribute.int(0), reduction: SCATTER_REDUCTION },
  });

  static upgrade(b: GraphBuilder, node: FileNode): FileNode | readonly Value[] {
    return scatteredMean(b, ScatterElementsOp, node);
  }

  override setup({ x, indices, updates }: Inputs<ScatterElementsOp>): ValueType[] {
    if (x.dtype === 'string' && this.attrs.reduction !== 'none') fail('TYPE_MISMATCH', 'strings cannot be reduced.');
    checkIndexShape(x, indices, this.attrs.axis);
    if (updates.maybeShape) unifyShapes(indices.shape, updates.shape);
    return [x.type];
  }

  override evaluate({ x, indices, updates }: Tensors<ScatterElementsOp>): Tensor[] {
    const { axis, reduction } = this.attrs;
    const result = (isHalf(x.type) ? elementsOf(x) : copyOf(x).data) as Slots;
    const values = elementsOf(updates);
    const combine = reduction === 'none' ? undefined : scalarFunction(reduction, x.type);
    forEachTarget(x.dims, indices, axis, (target, i) => {
      result[target] = combine ? combine(result[target] as number, values[i] as number) : values[i];
    });
    return [tensorOf(x.type, result, x.dims)];
  }

  override getGradOps(): GradOp[] {
    return [new ScatterElementsGradOp(this)];
  }
}

class ScatterElementsGradOp extends GradOp<ScatterElementsOp> {
  override gradInputInfo() {
    return { dy: gradOut(0), x: forwardIn(0), indices: forwardIn(1), updates: forwardIn(2), y: forwardOut(0) };
  }

  override gradOutToNonGradIn(): number[] {
    return [0, 2];
  }

  override expand(b: GraphBuilder, { dy, x, indices, updates, y }: GradInputs<ScatterElementsGradOp>): Value[] {
    const { axis, reduction } = this.attrs;
    const gather = (from: Value) => b.gatherElements(from, indices, { axis });
    const scatter = (into: Value, values: Value, how: typeof reduction) =>
      b.scatterElements(into, indices, values, { axis, reduction: how });
    const count = (condition: Value) => b.cast(condition, { to: x.dtype });
    if (reduction === 'none') return [scatter(dy, zerosLike(b, updates), 'none'), gather(dy)];
    if (reduction === 'add') return [dy, gather(dy)];
    if (reduction === 'mul') {
      // Each update's slope is the product of the others, which dividing gives only if it is not zero itself.
      const isZero = b.equal(updates, 0);
      const safe = b.where(isZero, 1, updates);
      const otherZeros = b.sub(gather(scatter(zerosLike(b, x), count(isZero), 'add')), count(isZero));
      const slope = b.div(gather(b.mul(dy, scatter(x, safe, 'mul'))), safe);
      return [scatter(dy, updates, 'mul'), b.where(b.equal(otherZeros, 0), slope, 0)];
    }
    const ownWins = count(b.equal(x, y));
    const updateWins = count(b.equal(updates, gather(y)));
    const share = b.div(dy, scatter(ownWins, updateWins, 'add'));
    return [b.mul(share, ownWins), b.mul(gather(share), updateWins)];
  }
}

/** The name that ScatterElements had at first. */
export class ScatterOp extends Op {
  static readonly definition = define({
    ...ScatterElementsOp.definition,
    type: 'Scatter',
    since: [9, 11],
    method: false,
  });

  static upgrade(b: GraphBuilder, node: FileNode): readonly Value[] {
    return appendCurrentForm(b, ScatterElementsOp, node);
  }
}
