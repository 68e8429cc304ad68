/** Ops that make a tensor of a size that an input gives. */
import { attribute, since } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { ANY, FLOAT, isFloat, isHalf } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Tensors, type Value } from '../../ir/graph.js';
import { checkLimit } from '../../ir/limits.js';
import { broadcastShapes, type Dim, range } from '../../ir/shape.js';
import { type Tensor, tensor } from '../../ir/tensor.js';
import { broadcastTo, elementsOf, reshaped, tensorOf } from '../../ir/tensor-tools.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import { FirstInputGradOp, forwardInShape, type GradInputs, GradOp, gradOut } from '../core/grad-op.js';
import { dimOf, iota, knownNumber, shapeIn, sumToShape } from '../core/shape-tools.js';

export class ExpandOp extends Op<typeof ExpandOp.definition> {
  static readonly definition = define({
    type: 'Expand',
    since: [8, 13],
    inputs: ['x: T', 'shape: int64'],
    outputs: ['y: T'],
    types: { T: ANY },
    byValue: ['shape'],
    sizeInputs: ['shape'],
  });

  override setup({ x, shape }: Inputs<ExpandOp>): ValueType[] {
    return [tensorType(x.dtype, broadcastShapes([x.shape, shapeIn(shape)]))];
  }

  override evaluate({ x }: Tensors<ExpandOp>): Tensor[] {
    return [broadcastTo(x, this.outputs[0].dims)];
  }

  override getGradOps(): GradOp[] {
    return [new ExpandGradOp(this)];
  }
}

class ExpandGradOp extends FirstInputGradOp {
  override gradInputInfo() {
    return { dy: gradOut(0), shape: forwardInShape(0) };
  }

  override expand(b: GraphBuilder, { dy, shape }: GradInputs<ExpandGradOp>): Value[] {
    return [sumToShape(b, dy, shape)];
  }
}

export class ConstantOfShapeOp extends Op<typeof ConstantOfShapeOp.definition> {
  static readonly definition = define({
    type: 'ConstantOfShape',
    since: [9, 20, 21, 23, 24, 25],
    inputs: ['shape: int64'],
    outputs: ['y: T'],
    types: { T: ANY },
    attributes: { value: attribute.tensor(tensor([0])) },
    byValue: ['shape'],
    sizeInputs: ['shape'],
    noGradient: true,
  });

  override expand(b: GraphBuilder, { shape }: Inputs<ConstantOfShapeOp>): Value[] {
    if (this.attrs.value.size !== 1) fail('INVALID_ATTRIBUTE', 'the attribute "value" must hold one element.');
    return [b.expand(b.adopt(reshaped(this.attrs.value, [])), shape)];
  }

  override lowestOpset(): number {
    return this.attrs.value.type === 'bfloat16' ? 20 : 9;
  }
}

export class RangeOp extends Op<typeof RangeOp.definition> {
  static readonly definition = define({
    type: 'Range',
    since: [11, 27],
    inputs: ['start: T', 'limit: T', 'delta: T'],
    outputs: ['y: T'],
    types: { T: ['int64', 'int32', 'int16', ...FLOAT] },
    attributes: { stash_type: since(27, attribute.dtype('float32')) },
    byValue: ['start', 'limit', 'delta'],
    sizeInputs: ['start', 'limit', 'delta'],
  });

  override setup(inputs: Inputs<RangeOp>): ValueType[] {
    const start = knownNumber(inputs.start);
    const limit = knownNumber(inputs.limit);
    const delta = knownNumber(inputs.delta);
    if (delta === 0) fail('SHAPE_MISMATCH', 'delta must not be 0.');
    let length: Dim = start === 0 && delta === 1 && limit === undefined ? (inputs.limit.entries?.[0] ?? null) : null;
    if (start !== undefined && limit !== undefined && delta !== undefined) {
      const [from, to] = [inputs.start, inputs.limit].map(({ known }) => elementsOf(known as Tensor)[0] as number);
      const round = inputs.start.dtype === 'float32' ? Math.fround : Number;
      length = Math.max(0, Math.ceil(round(Number(to - from)) / delta));
      checkLimit('tableLength', length, 'the length of its result');
    }
    return [tensorType(inputs.start.dtype, [length])];
  }

  override evaluate(inputs: Tensors<RangeOp>): Tensor[] {
    const { dtype, dims } = this.outputs[0];
    const start = elementsOf(inputs.start)[0];
    const delta = elementsOf(inputs.delta)[0];
    const at = (i: number) =>
      isFloat(dtype) ? Number(start) + i * Number(delta) : BigInt(start) + BigInt(i) * BigInt(delta);
    return [tensorOf(dtype, range(0, dims[0]).map(at), dims)];
  }

  override lowestOpset(): number {
    return isHalf(this.outputs[0].dtype) ? 27 : 11;
  }

  override getGradOps(): GradOp[] {
    return [new RangeGradOp(this)];
  }
}

class RangeGradOp extends GradOp {
  override gradInputInfo() {
    return { dy: gradOut(0) };
  }

  override gradOutToNonGradIn(): number[] {
    return [0, 2];
  }

  override expand(b: GraphBuilder, { dy }: GradInputs<RangeGradOp>): Value[] {
    const steps = iota(b, dimOf(b, dy, 0), dy.dtype);
    return [dy, b.mul(dy, steps)].map((terms) => b.reduceSum(terms, { keepdims: false }));
  }
}

export const EXPAND_OPS = [ExpandOp, ConstantOfShapeOp, RangeOp] as const;
