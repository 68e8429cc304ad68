/** Ops that read a tensor's shape and not its data. */
import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { ANY } from '../../ir/dtype.js';
import { type Inputs, Op, type Tensors, type Value } from '../../ir/graph.js';
import { productOf, type Shape } from '../../ir/shape.js';
import { type Tensor, tensor } from '../../ir/tensor.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';

export class ShapeOp extends Op<typeof ShapeOp.definition> {
  static readonly definition = define({
    type: 'Shape',
    since: [1, 13, 15, 19, 21, 23, 24, 25],
    inputs: ['x: T'],
    outputs: ['shape: int64'],
    types: { T: ANY },
    attributes: { start: attribute.int(0), end: attribute.int() },
    noGradient: true,
  });

  override setup(inputs: Inputs<ShapeOp>): ValueType[] {
    return [tensorType('int64', [this.propagateEntries(inputs)?.length ?? null])];
  }

  override propagateEntries({ x }: Inputs<ShapeOp>): Shape | undefined {
    return x.maybeShape?.slice(this.attrs.start, this.attrs.end);
  }

  override evaluate({ x }: Tensors<ShapeOp>): Tensor[] {
    return [tensor(x.dims.slice(this.attrs.start, this.attrs.end), 'int64')];
  }
}

export class SizeOp extends Op<typeof SizeOp.definition> {
  static readonly definition = define({
    type: 'Size',
    since: [1, 13, 19, 21, 23, 24, 25],
    inputs: ['x: T'],
    outputs: ['size: int64'],
    types: { T: ANY },
    noGradient: true,
  });

  override setup(): ValueType[] {
    return [tensorType('int64', [])];
  }

  override propagateEntries({ x }: Inputs<SizeOp>): Shape | undefined {
    return x.maybeShape && [productOf(x.shape)];
  }

  override specialize(b: GraphBuilder, { x }: Inputs<SizeOp>): Value[] {
    return [b.reduceProd(b.shape(x), { keepdims: false })];
  }

  override evaluate({ x }: Tensors<SizeOp>): Tensor[] {
    return [tensor(x.size, 'int64')];
  }
}
