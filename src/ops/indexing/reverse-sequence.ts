import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { ANY } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { range } from '../../ir/shape.js';
import type { ValueType } from '../../ir/value-type.js';
import { declareShape, dimOf, iota, shapeOf } from '../core/shape-tools.js';

export class ReverseSequenceOp extends Op<typeof ReverseSequenceOp.definition> {
  static readonly definition = define({
    type: 'ReverseSequence',
    since: [10, 28],
    inputs: ['x: T', 'lengths: int64'],
    outputs: ['y: T'],
    types: { T: ANY },
    attributes: { batch_axis: attribute.int(1), time_axis: attribute.int(0) },
  });

  override setup({ x, lengths }: Inputs<ReverseSequenceOp>): ValueType[] {
    const { batchAxis, timeAxis } = this.attrs;
    if (batchAxis + timeAxis !== 1 || batchAxis * timeAxis !== 0) {
      fail('INVALID_ATTRIBUTE', 'of "batch_axis" and "time_axis", one must be 0 and the other 1.');
    }
    if (x.rank < 2) fail('SHAPE_MISMATCH', 'it needs an axis of time and one of the batch.');
    declareShape(lengths, [x.shape[batchAxis]]);
    return [x.type];
  }

  override expand(b: GraphBuilder, { x, lengths }: Inputs<ReverseSequenceOp>): Value[] {
    const { batchAxis, timeAxis } = this.attrs;
    const steps = dimOf(b, x, timeAxis);
    const time = b.unsqueeze(iota(b, steps), [batchAxis]);
    const length = b.unsqueeze(lengths, [timeAxis]);
    const mirrored = b.where(b.less(time, length), b.sub(b.sub(length, 1), time), time);
    // A negative length is sent out of range, where the gather refuses it as it does one that is too long.
    const source = b.where(b.less(length, 0), steps, mirrored);
    const spread = b.expand(b.unsqueeze(source, range(2, x.rank)), shapeOf(b, x));
    return [b.gatherElements(x, spread, { axis: timeAxis })];
  }
}
