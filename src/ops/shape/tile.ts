import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { ANY } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { isStatic, productOf, repeat } from '../../ir/shape.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import { castTo, declareShape, int64s, reshapeTo, shapeIn, shapeOf } from '../core/shape-tools.js';
import type { FileNode } from '../core/upgrade.js';

export class TileOp extends Op<typeof TileOp.definition> {
  static readonly definition = define({
    type: 'Tile',
    since: [1, 6, 13],
    inputs: ['x: T', 'repeats: int64'],
    outputs: ['y: T'],
    types: { T: ANY },
    byValue: ['repeats'],
    sizeInputs: ['repeats'],
  });

  /** Opset 1 took one count and its axis, in the type of the data. */
  static upgrade(b: GraphBuilder, node: FileNode): FileNode {
    const [x, count, axis] = node.inputs;
    if (node.opset >= 6 || !x || !count || !axis) return node;
    const asVector = (value: Value) => b.reshape(castTo(b, value, 'int64'), [1]);
    const ones = b.expand(int64s(b, 1), b.shape(b.shape(x)));
    return { ...node, inputs: [x, b.scatterElements(ones, asVector(axis), asVector(count))] };
  }

  override setup({ x, repeats }: Inputs<TileOp>): ValueType[] {
    if (x.maybeShape) declareShape(repeats, [x.rank]);
    const counts = isStatic(repeats.maybeShape) ? shapeIn(repeats) : repeat(null, x.rank);
    if (counts.some((count) => Number(count) < 0))
      fail('SHAPE_MISMATCH', `the repeats [${counts}] must not be negative.`);
    return [
      tensorType(
        x.dtype,
        counts.map((count, axis) => productOf([count, x.maybeShape?.[axis] ?? null])),
      ),
    ];
  }

  /** Puts an axis of one before each axis, and broadcasts along those. */
  override expand(b: GraphBuilder, { x, repeats }: Inputs<TileOp>): Value[] {
    const shape = shapeOf(b, x);
    const interleaved = (counts: Value) =>
      b.reshape(b.concat([b.unsqueeze(counts, [1]), b.unsqueeze(shape, [1])], { axis: 1 }), [-1]);
    const spaced = reshapeTo(b, x, [interleaved(b.expand(int64s(b, 1), shapeOf(b, shape)))]);
    return [reshapeTo(b, b.expand(spaced, interleaved(repeats)), [b.mul(shape, repeats)])];
  }
}
