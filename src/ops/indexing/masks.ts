/** Ops that compare positions to pick between two values. */
import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { COMPUTABLE, FLOAT, INTEGER } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { normalizeAxis, repeat } from '../../ir/shape.js';
import { zeros } from '../../ir/tensor-tools.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import { castTo, declareRank, declareShape, iota, knownNumber, reshapeTo, shapeOf } from '../core/shape-tools.js';

/** For each element of the last two axes of `x`, how far it lies to the right of the main diagonal. */
function diagonals(b: GraphBuilder, x: Value): Value {
  const positions = (start: number, end?: number) => iota(b, shapeOf(b, x, start, end));
  return b.sub(positions(-1), b.unsqueeze(positions(-2, -1), [1]));
}

export class TriluOp extends Op<typeof TriluOp.definition> {
  static readonly definition = define({
    type: 'Trilu',
    since: [14],
    inputs: ['x: T', 'k?: int64'],
    outputs: ['y: T'],
    types: { T: [...COMPUTABLE, 'string'] },
    attributes: { upper: attribute.flag(true) },
  });

  override setup({ x }: Inputs<TriluOp>): ValueType[] {
    if (x.rank < 2) fail('SHAPE_MISMATCH', 'it takes matrices.');
    return [x.type];
  }

  override expand(b: GraphBuilder, { x, k }: Inputs<TriluOp>): Value[] {
    const kept = b[this.attrs.upper ? 'greaterOrEqual' : 'lessOrEqual'](diagonals(b, x), k ? b.reshape(k, []) : 0);
    return [b.where(kept, x, zeros(x.dtype, []))];
  }
}

export class EyeLikeOp extends Op<typeof EyeLikeOp.definition> {
  static readonly definition = define({
    type: 'EyeLike',
    since: [9, 22],
    inputs: ['like: T1'],
    outputs: ['y: T2'],
    types: { T1: COMPUTABLE, T2: COMPUTABLE },
    attributes: { dtype: attribute.dtype(), k: attribute.int(0) },
    noGradient: true,
  });

  override setup({ like }: Inputs<EyeLikeOp>): ValueType[] {
    return [tensorType(this.attrs.dtype ?? like.dtype, declareRank(like, 2).shape)];
  }

  override expand(b: GraphBuilder, { like }: Inputs<EyeLikeOp>): Value[] {
    return [castTo(b, b.equal(diagonals(b, like), this.attrs.k), this.attrs.dtype ?? like.dtype)];
  }
}

export class OneHotOp extends Op<typeof OneHotOp.definition> {
  static readonly definition = define({
    type: 'OneHot',
    since: [9, 11, 28],
    inputs: ['indices: T1', 'depth: T2', 'values: T3'],
    outputs: ['y: T3'],
    types: { T1: [...INTEGER, ...FLOAT], T2: [...INTEGER, ...FLOAT], T3: [...COMPUTABLE, 'string'] },
    attributes: { axis: attribute.int(-1) },
    byValue: ['depth'],
    sizeInputs: ['depth'],
  });

  override setup({ indices, depth, values }: Inputs<OneHotOp>): ValueType[] {
    declareShape(values, [2]);
    const classes = knownNumber(depth);
    const axis = normalizeAxis(this.attrs.axis, indices.rank + 1);
    return [
      tensorType(values.dtype, indices.shape.toSpliced(axis, 0, classes === undefined ? null : Math.trunc(classes))),
    ];
  }

  /** By the spec, an index that is out of range turns no element on. */
  override expand(b: GraphBuilder, { indices, depth, values }: Inputs<OneHotOp>): Value[] {
    const { axis } = this.attrs;
    const count = b.reshape(castTo(b, depth, 'int64'), []);
    const given = b.unsqueeze(castTo(b, indices, 'int64'), [axis]);
    const axesAfter = axis < 0 ? -axis - 1 : indices.rank - axis;
    const classes = reshapeTo(b, b.range(0, count, 1), [b.reshape(count, [1]), ...repeat(1, axesAfter)]);
    const isOn = b.equal(b.where(b.less(given, 0), b.add(given, count), given), classes);
    return [b.where(isOn, b.gather(values, 1), b.gather(values, 0))];
  }
}
