import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { FLOAT, INDEX } from '../../ir/dtype.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { isStatic, sizeOf } from '../../ir/shape.js';
import { declareRank, declareShape, dimOf, joinSizes, shapeOf, swapAxes } from '../core/shape-tools.js';

/** Each row, times the matrices that it chooses. */
export class GroupedMatMulOp extends Op<typeof GroupedMatMulOp.definition> {
  static readonly definition = define({
    type: 'GroupedMatMul',
    since: [29],
    inputs: ['x: T', 'weights: T', 'choices: Tind', 'bias?: T'],
    outputs: ['y: T'],
    types: { T: FLOAT, Tind: INDEX },
    attributes: { transB: attribute.flag(false) },
  });

  override expand(b: GraphBuilder, { x, weights, choices, bias }: Inputs<GroupedMatMulOp>): Value[] {
    const oriented = (matrices: Value) => (this.attrs.transB ? swapAxes(b, matrices) : matrices);
    const [groups] = declareRank(weights, 3).shape;
    declareShape(choices, [declareRank(x, 2).shape[0], null]);
    if (bias) declareShape(bias, [groups, weights.shape[this.attrs.transB ? 1 : 2]]);
    // A few rows fetch their matrices. Many go through all of them, which takes more work but copies no weights.
    const areFew = isStatic(choices.shape) && typeof groups === 'number' && sizeOf(choices.dims) < groups;
    const y = areFew
      ? b.squeeze(b.matMul(b.unsqueeze(x, [1, 2]), oriented(b.gather(weights, choices))), [2])
      : chosenRows(b, b.matMul(x, oriented(weights)), choices);
    return [bias ? b.add(y, b.gather(bias, choices)) : y];
  }
}

/** From the results of all groups, [groups, rows, columns], those of each row's choices: [rows, choices, columns]. */
export function chosenRows(b: GraphBuilder, results: Value, choices: Value): Value {
  const indices = b.expand(b.unsqueeze(choices, [2]), joinSizes(b, [shapeOf(b, choices), dimOf(b, results, 2)]));
  return b.gatherElements(swapAxes(b, results, 0, 1), indices, { axis: 1 });
}
