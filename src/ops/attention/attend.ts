/** The core that every form of attention comes down to. Its kernels never store the scores. */
import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define, type GivenAttributes, INTERNAL_DOMAIN } from '../../ir/definition.js';
import { FLOAT } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { broadcastShapes, type Dim, unifyDims, unifyShapes } from '../../ir/shape.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import { forwardIn, forwardOut, type GradInputs, GradOp, gradOut, optional } from '../core/grad-op.js';
import { castTo, declareRank, dimOf, iota, joinSizes, shapeOf, swapAxes, widened } from '../core/shape-tools.js';
import { uniformFrom } from '../random/uniform.js';
import { checkShare, groupedMatMul, inGroups, maskBias, scaleOf, softcapped } from './heads.js';

/**
 * Queries, keys and values are [batch, heads, tokens, size]. The other tensors broadcast against the scores,
 * [batch, heads, queries, keys]. A query sees the keys from `first` up to `end`, and those two have one column.
 */
export type AttendInputs = Inputs<AttendOp>;
type Settings = AttendOp['attrs'];

export const computesInFloat32 = ({ attrs }: { attrs: Settings }): boolean =>
  (attrs.precision ?? 'float32') === 'float32';

function sizesOf({ q, k, v, bias, first, end }: AttendInputs, { grouped }: Settings) {
  const queries = declareRank(q, 4).shape;
  const keys = declareRank(k, 4).shape;
  const values = declareRank(v, 4).shape;
  if (bias && bias.rank > 4) fail('SHAPE_MISMATCH', `${bias} has more axes than the scores.`);
  const headsOf = (shape: readonly Dim[]) => (grouped ? 1 : shape[1]);
  const [batch, heads, rows, columns] = broadcastShapes([
    [...queries.slice(0, 3), keys[2]],
    ...[keys, values].map((shape) => [shape[0], headsOf(shape), 1, 1]),
    ...[bias, first, end].flatMap((x) => (x ? [x.shape] : [])),
  ]);
  const groups = grouped ? unifyDims(keys[1], values[1]) : heads;
  checkShare(heads, grouped ? groups : 1);
  return {
    ofQueries: [batch, heads, rows],
    ofKeys: [batch, groups, unifyDims(columns, values[2])],
    depth: unifyDims(queries[3], keys[3]),
    width: values[3],
  };
}

const timesShared = (b: GraphBuilder, { grouped }: Settings, x: Value, shared: Value): Value =>
  grouped ? groupedMatMul(b, x, shared) : b.matMul(x, shared);

/** Each step from the queries and the keys to the weights, in other ops. */
function stepsOf(b: GraphBuilder, { q, k, bias, first, end, randomKey }: AttendInputs, settings: Settings) {
  const { scale, softcap, precision = q.dtype, zeroesBlind, dropout } = settings;
  const scores = timesShared(b, settings, scale === 1 ? q : b.mul(q, scale), swapAxes(b, k));
  const capped = softcapped(b, scores, softcap);
  const keys = (first || end) && iota(b, dimOf(b, k, 2));
  const started = keys && first && b.greaterOrEqual(keys, first);
  const unended = keys && end && b.less(keys, end);
  const visible = started && unended ? b.and(started, unended) : (started ?? unended);
  // The sum of all masks is smaller than the scores, which then get one addition.
  const hidden = visible && maskBias(b, visible, q.dtype);
  const mask = bias && hidden ? b.add(bias, hidden) : (bias ?? hidden);
  const masked = mask ? b.add(capped, mask) : capped;
  // The softmax of a blind query goes over all keys meanwhile, so that no gradient gets a NaN.
  const blind =
    mask && zeroesBlind && b.equal(b.reduceMax(castTo(b, b.stopGradient(mask), precision), [-1]), -Infinity);
  const zeroed = (x: Value) => (blind ? b.where(blind, 0, x) : x);
  const finite = mask && blind ? b.add(capped, zeroed(mask)) : masked;
  const weights = castTo(b, b.softmax(castTo(b, finite, precision)), q.dtype);
  const isKept = randomKey && b.greaterOrEqual(uniformFrom(b, randomKey, weights), dropout);
  const dropped = (x: Value) => (isKept ? b.where(isKept, b.mul(x, 1 / (1 - dropout)), 0) : x);
  return { scores, capped, visible, masked, weights, zeroed, dropped };
}

export class AttendOp extends Op<typeof AttendOp.definition> {
  static readonly definition = define({
    domain: INTERNAL_DOMAIN,
    type: 'Attend',
    since: [1],
    inputs: ['q: T', 'k: T', 'v: T', 'bias?: T', 'first?: int64', 'end?: int64', 'randomKey?: uint32'],
    // For each query, the greatest score and 1 over the sum of the exponentials. The gradient's kernel starts from those.
    outputs: ['y: T', 'statistics?: T'],
    types: { T: FLOAT },
    attributes: {
      scale: attribute.float(1),
      softcap: attribute.float(0),
      // Each head of the keys serves a run of the queries' heads. Without this, heads broadcast.
      grouped: attribute.flag(false),
      // A query that sees no key gives zeros, and not NaN.
      zeroes_blind: attribute.flag(false),
      precision: attribute.dtype(),
      dropout: attribute.float(0),
    },
  });

  override setup(inputs: AttendInputs): ValueType[] {
    const { ofQueries, width } = sizesOf(inputs, this.attrs);
    return [width, 2].map((size) => tensorType(inputs.q.dtype, [...ofQueries, size]));
  }

  override expand(b: GraphBuilder, inputs: AttendInputs): Value[] {
    const { masked, weights, zeroed, dropped } = stepsOf(b, inputs, this.attrs);
    const y = zeroed(timesShared(b, this.attrs, dropped(weights), inputs.v));
    if (this.outputCount === 1) return [y];
    // The greatest score's exponential is 1, so its weight is 1 over the sum.
    const both = b.concat([b.reduceMax(masked, [3]), zeroed(b.reduceMax(weights, [3]))], { axis: 3 });
    return [y, b.expand(both, joinSizes(b, [shapeOf(b, y, 0, 3), 2]))];
  }

  override getGradOps(): GradOp[] {
    return [new AttendGradOp(this), new AttendGradBiasOp(this)];
  }
}

const GRADIENT_INPUTS = {
  dy: gradOut(0),
  q: forwardIn(0),
  k: forwardIn(1),
  v: forwardIn(2),
  bias: optional(forwardIn(3)),
  first: optional(forwardIn(4)),
  end: optional(forwardIn(5)),
  randomKey: optional(forwardIn(6)),
};

/** The forward steps once more, and the gradient of the masked scores. A plan computes those steps only once. */
function slopesOf(b: GraphBuilder, inputs: AttendInputs & { dy: Value }, settings: Settings) {
  const steps = stepsOf(b, inputs, settings);
  const dy = steps.zeroed(inputs.dy);
  const dWeights = steps.dropped(timesShared(b, settings, dy, swapAxes(b, inputs.v)));
  const slopes = b.mul(steps.weights, b.sub(dWeights, b.reduceSum(b.mul(dWeights, steps.weights), [3])));
  return { ...steps, dy, slopes };
}

export class AttendGradOp extends GradOp<AttendOp> {
  override readonly broadcasts = true;

  override gradInputInfo() {
    return { ...GRADIENT_INPUTS, y: forwardOut(0), statistics: forwardOut(1) };
  }

  override gradOutToNonGradIn(): number[] {
    return [0, 1, 2];
  }

  override setup(inputs: GradInputs<AttendGradOp>): ValueType[] {
    const { ofQueries, ofKeys, depth, width } = sizesOf(inputs, this.attrs);
    unifyShapes(declareRank(inputs.dy, 4).shape, [...ofQueries, width]);
    const shapes = [
      [...ofQueries, depth],
      [...ofKeys, depth],
      [...ofKeys, width],
    ];
    return shapes.map((shape) => tensorType(inputs.q.dtype, shape));
  }

  override expand(b: GraphBuilder, inputs: GradInputs<AttendGradOp>): Value[] {
    const { scale, softcap, grouped } = this.attrs;
    const { capped, weights, dropped, dy, slopes } = slopesOf(b, inputs, this.attrs);
    const tanh = softcap > 0 && b.div(capped, softcap);
    const dScores = tanh ? b.mul(slopes, b.sub(1, b.mul(tanh, tanh))) : slopes;
    // A bias may have more rows, or columns, than the one query or key that it meets.
    const [q, k] = [inputs.q, inputs.k].map((x, at) => b.expand(x, joinSizes(b, [dimOf(b, slopes, 2 + at), 1])));
    const rows = (x: Value) => (grouped ? inGroups(b, x, dimOf(b, k, 1)) : x);
    const overQueries = (left: Value, right: Value) => b.matMul(swapAxes(b, rows(left)), rows(right));
    return [
      b.mul(timesShared(b, this.attrs, dScores, k), scale),
      b.mul(overQueries(dScores, q), scale),
      overQueries(dropped(weights), dy),
    ];
  }
}

/** It is as large as the scores, so a kernel would save nothing. */
class AttendGradBiasOp extends GradOp<AttendOp> {
  override readonly broadcasts = true;

  override gradInputInfo() {
    return GRADIENT_INPUTS;
  }

  override gradOutToNonGradIn(): number[] {
    return [3];
  }

  override expand(b: GraphBuilder, inputs: GradInputs<AttendGradBiasOp>): Value[] {
    return [slopesOf(b, inputs, this.attrs).slopes];
  }
}

/**
 * Attention with grouped heads, in float32 for 16-bit floats. Without a scale, it is 1 over the root of a head's size.
 * `steps` is for an op that also shows its scores.
 */
export function attend(
  b: GraphBuilder,
  given: Pick<AttendInputs, 'q' | 'k' | 'v'> & Partial<AttendInputs>,
  settings: GivenAttributes<typeof AttendOp.definition>,
) {
  const wide = widened(b, declareRank(given.q, 4));
  const [k, v, bias] = [given.k, given.v, given.bias].map((x) => x && castTo(b, x, wide.dtype)) as Value[];
  const scale = scaleOf(b, wide, settings.scale);
  const q = typeof scale === 'number' ? wide : b.mul(wide, scale);
  const op = new AttendOp({ ...settings, grouped: true, scale: typeof scale === 'number' ? scale : 1 });
  const operands = [q, declareRank(k, 4), declareRank(v, 4), bias, given.first, given.end];
  return {
    result: (): Value => b.append(op, operands)[0],
    steps: () => stepsOf(b, op.nameInputs(operands) as AttendInputs, op.attrs),
  };
}
