/** Gathering and scattering slices that tuples of indices name. Both flatten the tuples into row numbers. */

import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { ANY, COMPUTABLE } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { range, repeat, unifyShapes } from '../../ir/shape.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import {
  declareShape,
  dimOf,
  iota,
  joinSizes,
  reshapeTo,
  type Size,
  shapeOf,
  sizeAs,
  sizeMath,
  zerosOfShape,
} from '../core/shape-tools.js';
import type { FileNode } from '../core/upgrade.js';
import { SCATTER_REDUCTION, scatteredMean } from './elements.js';

/** How many indices a tuple has. */
function tupleLength(x: Value, indices: Value, batchDims: number): number {
  if (batchDims < 0 || batchDims >= indices.rank) {
    fail('SHAPE_MISMATCH', `the indices need ${batchDims} batch axes and one for their tuples.`);
  }
  const length = indices.shape.at(-1);
  if (typeof length !== 'number') fail('UNKNOWN_SHAPE', `the last axis of ${indices} is known only at run time.`);
  if (batchDims + length > x.rank) fail('SHAPE_MISMATCH', `tuples of ${length} indices are too long for the data.`);
  return length;
}

const sizeOfAxes = (b: GraphBuilder, x: Value, start: number, end = x.rank): Size =>
  sizeMath(b, 'mul', 1, ...range(start, end).map((axis) => dimOf(b, x, axis)));

/** The row that each tuple names, once the batch axes and the indexed axes of `x` are flattened into one. */
function rowsOf(b: GraphBuilder, x: Value, indices: Value, batchDims: number): Value {
  const end = batchDims + tupleLength(x, indices, batchDims);
  const starts = (count: Size, axis: number) => b.mul(iota(b, count), sizeAs(b, sizeOfAxes(b, x, axis, end)));
  const batchShape = [shapeOf(b, x, 0, batchDims), ...repeat(1, indices.rank - batchDims - 1)];
  const terms = range(batchDims, end).map((axis) =>
    // Looking each index up in a table of its axis resolves a negative one, and refuses one that is out of range.
    b.gather(starts(dimOf(b, x, axis), axis + 1), b.gather(indices, axis - batchDims, { axis: -1 })),
  );
  if (terms.length === 0) terms.push(zerosOfShape(b, shapeOf(b, indices, 0, -1), 'int64'));
  if (batchDims > 0) terms.push(reshapeTo(b, starts(sizeOfAxes(b, x, 0, batchDims), batchDims), batchShape));
  return terms.reduce((sum, term) => b.add(sum, term));
}

/** Opset 29 also takes int32. */
function withLongIndices(b: GraphBuilder, node: FileNode): FileNode {
  const indices = node.inputs[1];
  const isShort = indices?.type.kind === 'tensor' && indices.dtype === 'int32';
  return isShort ? { ...node, inputs: node.inputs.with(1, b.cast(indices, { to: 'int64' })) } : node;
}

export class GatherNDOp extends Op<typeof GatherNDOp.definition> {
  static readonly definition = define({
    type: 'GatherND',
    since: [11, 12, 13, 29],
    inputs: ['x: T', 'indices: int64'],
    outputs: ['y: T'],
    types: { T: ANY },
    attributes: { batch_dims: attribute.int(0) },
  });

  static readonly upgrade = withLongIndices;

  override setup({ x, indices }: Inputs<GatherNDOp>): ValueType[] {
    const { batchDims } = this.attrs;
    const end = batchDims + tupleLength(x, indices, batchDims);
    const batch = unifyShapes(x.shape.slice(0, batchDims), indices.shape.slice(0, batchDims));
    return [tensorType(x.dtype, [...batch, ...indices.shape.slice(batchDims, -1), ...x.shape.slice(end)])];
  }

  override expand(b: GraphBuilder, { x, indices }: Inputs<GatherNDOp>): Value[] {
    const { batchDims } = this.attrs;
    const end = batchDims + tupleLength(x, indices, batchDims);
    const rows = reshapeTo(b, x, [sizeOfAxes(b, x, 0, end), shapeOf(b, x, end)]);
    return [b.gather(rows, rowsOf(b, x, indices, batchDims))];
  }
}

export class ScatterNDOp extends Op<typeof ScatterNDOp.definition> {
  static readonly definition = define({
    type: 'ScatterND',
    since: [11, 13, 16, 18, 29],
    inputs: ['x: T', 'indices: int64', 'updates: T'],
    outputs: ['y: T'],
    types: { T: [...COMPUTABLE, 'string'] },
    attributes: { reduction: SCATTER_REDUCTION },
  });

  static upgrade(b: GraphBuilder, node: FileNode): FileNode | readonly Value[] {
    return scatteredMean(b, ScatterNDOp, withLongIndices(b, node));
  }

  override setup({ x, indices, updates }: Inputs<ScatterNDOp>): ValueType[] {
    if (x.maybeShape && typeof indices.maybeShape?.at(-1) === 'number') {
      declareShape(updates, [...indices.shape.slice(0, -1), ...x.shape.slice(tupleLength(x, indices, 0))]);
    }
    return [x.type];
  }

  override expand(b: GraphBuilder, { x, indices, updates }: Inputs<ScatterNDOp>): Value[] {
    const end = tupleLength(x, indices, 0);
    const count = sizeOfAxes(b, indices, 0, indices.rank - 1);
    const width = sizeOfAxes(b, x, end);
    const rows = b.expand(reshapeTo(b, rowsOf(b, x, indices, 0), [count, 1]), joinSizes(b, [count, width]));
    const table = reshapeTo(b, x, [sizeOfAxes(b, x, 0, end), width]);
    const scattered = b.scatterElements(table, rows, reshapeTo(b, updates, [count, width]), this.attrs);
    return [reshapeTo(b, scattered, [shapeOf(b, x)])];
  }
}
