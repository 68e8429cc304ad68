import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { ANY } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { normalizeAxis, range } from '../../ir/shape.js';
import { declareRank, declareShape, dimOf, iota, shapeOf } from '../core/shape-tools.js';

/** Writes each sample's new tokens into its cache, from a position of its own. */
export class TensorScatterOp extends Op<typeof TensorScatterOp.definition> {
  static readonly definition = define({
    type: 'TensorScatter',
    since: [24],
    inputs: ['cache: T', 'update: T', 'starts?: int64'],
    outputs: ['present: T'],
    types: { T: ANY },
    attributes: { axis: attribute.int(-2), mode: attribute.oneOf('linear', 'circular')('linear') },
  });

  override expand(b: GraphBuilder, { cache, update, starts }: Inputs<TensorScatterOp>): Value[] {
    const axis = normalizeAxis(this.attrs.axis, cache.rank);
    if (axis === 0) fail('INVALID_ATTRIBUTE', 'the axis must not be that of the batch.');
    declareShape(update, cache.shape.with(axis, null));
    const steps = b.unsqueeze(iota(b, dimOf(b, update, axis)), range(0, cache.rank).toSpliced(axis, 1));
    const linear = starts ? b.add(b.unsqueeze(declareRank(starts, 1), range(1, cache.rank)), steps) : steps;
    const positions = this.attrs.mode === 'circular' ? b.mod(linear, dimOf(b, cache, axis)) : linear;
    return [b.scatterElements(cache, b.expand(positions, shapeOf(b, update)), update, { axis })];
  }
}
