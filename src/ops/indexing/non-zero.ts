import { define } from '../../ir/definition.js';
import { COMPUTABLE } from '../../ir/dtype.js';
import { type Inputs, Op, type Tensors } from '../../ir/graph.js';
import { stridesOf } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { elementsOf, tensorOf } from '../../ir/tensor-tools.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';

export class NonZeroOp extends Op<typeof NonZeroOp.definition> {
  static readonly definition = define({
    type: 'NonZero',
    since: [9, 13],
    inputs: ['x: T'],
    outputs: ['positions: int64'],
    types: { T: [...COMPUTABLE, 'string'] },
    noGradient: true,
  });

  override setup({ x }: Inputs<NonZeroOp>): ValueType[] {
    return [tensorType('int64', [x.maybeShape?.length ?? null, null])];
  }

  override evaluate({ x }: Tensors<NonZeroOp>): Tensor[] {
    const values = elementsOf(x);
    const found: number[] = [];
    for (let i = 0; i < values.length; i++) if (values[i] || Number.isNaN(values[i])) found.push(i);
    const positions = new Int32Array(x.dims.length * found.length);
    let next = 0;
    for (const [axis, stride] of stridesOf(x.dims).entries()) {
      for (let i = 0; i < found.length; i++) positions[next++] = Math.floor(found[i] / stride) % x.dims[axis];
    }
    return [tensorOf('int64', positions, [x.dims.length, found.length])];
  }
}
