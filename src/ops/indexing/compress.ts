import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { ANY } from '../../ir/dtype.js';
import { type Inputs, Op, type Tensors, type Value } from '../../ir/graph.js';
import { normalizeAxis } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { listOf, reshaped } from '../../ir/tensor-tools.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import { declareRank, int64s } from '../core/shape-tools.js';
import { takeAlong } from './gather.js';

const chosen = (condition: Tensor): number[] => listOf(condition).flatMap((flag, i) => (flag ? [i] : []));

export class CompressOp extends Op<typeof CompressOp.definition> {
  static readonly definition = define({
    type: 'Compress',
    since: [9, 11, 28],
    inputs: ['x: T', 'condition: bool'],
    outputs: ['y: T'],
    types: { T: ANY },
    attributes: { axis: attribute.int() },
  });

  override setup({ x, condition }: Inputs<CompressOp>): ValueType[] {
    const { axis } = this.attrs;
    const { known } = declareRank(condition, 1);
    const count = known ? chosen(known).length : null;
    return [tensorType(x.dtype, axis === undefined ? [count] : x.shape.with(normalizeAxis(axis, x.rank), count))];
  }

  override evaluate({ x, condition }: Tensors<CompressOp>): Tensor[] {
    const { axis } = this.attrs;
    const data = axis === undefined ? reshaped(x, [x.size]) : x;
    return [takeAlong(data, normalizeAxis(axis ?? 0, data.dims.length), chosen(condition))];
  }

  override expand(b: GraphBuilder, { x, condition }: Inputs<CompressOp>): Value[] {
    const { axis } = this.attrs;
    const positions = condition.known ? int64s(b, chosen(condition.known)) : b.squeeze(b.nonZero(condition), [0]);
    return [b.gather(axis === undefined ? b.reshape(x, [-1]) : x, positions, { axis })];
  }
}
