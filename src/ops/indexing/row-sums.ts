import { attribute, REQUIRED } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define, INTERNAL_DOMAIN } from '../../ir/definition.js';
import { type DType, FLOAT, INDEX } from '../../ir/dtype.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { unifyShapes } from '../../ir/shape.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import { castTo, int64s } from '../core/shape-tools.js';
import { scatterAdd } from './gather.js';

/** For each row of a table, how many of the indices name it. */
export function timesRead(b: GraphBuilder, indices: Value, rows: number): Value {
  return scatterAdd(b, b.expand(b.constant(1, 'float32'), b.shape(indices)), indices, int64s(b, [rows]), 0);
}

/** The gradient of a table's rows that were read. Its other rows hold anything, so a kernel need not touch them. */
export class RowSumsOp extends Op<typeof RowSumsOp.definition> {
  static readonly definition = define({
    domain: INTERNAL_DOMAIN,
    type: 'RowSums',
    since: [1],
    inputs: ['slices: T', 'indices: Tind'],
    outputs: ['sums: T'],
    types: { T: FLOAT, Tind: INDEX },
    attributes: { rows: attribute.int(REQUIRED), width: attribute.int(REQUIRED) },
  });

  override setup({ slices, indices }: Inputs<RowSumsOp>): ValueType[] {
    const { rows, width } = this.attrs;
    if (slices.maybeShape && indices.maybeShape) unifyShapes(slices.shape, [...indices.shape, width]);
    return [tensorType(slices.dtype, [rows, width])];
  }

  /** That of the whole gradient, from the rows that were read. One that was read twice counts half each time. */
  squaredNorm(b: GraphBuilder, type: DType): Value {
    const indices = this.inputs[1] as Value;
    const squares = b.reduceSumSquare(castTo(b, b.gather(this.outputs[0], indices), type), [-1], { keepdims: false });
    const repeats = castTo(b, b.gather(timesRead(b, indices, this.attrs.rows), indices), type);
    return b.reduceSum(b.div(squares, repeats), { keepdims: false });
  }

  override expand(b: GraphBuilder, { slices, indices }: Inputs<RowSumsOp>): Value[] {
    return [scatterAdd(b, slices, indices, int64s(b, [this.attrs.rows, this.attrs.width]), 0)];
  }
}
