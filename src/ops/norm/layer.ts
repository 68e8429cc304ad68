/** Norms that take their statistics from each sample alone. 16-bit floats are computed in float32. */
import { attribute, REQUIRED } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { FLOAT } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { LIMITS } from '../../ir/limits.js';
import { normalizeAxis, padShape, range, unifyDims } from '../../ir/shape.js';
import {
  alongChannels,
  castTo,
  declareShape,
  dimOf,
  joinSizes,
  reshapeTo,
  shapeOf,
  sizeMath,
  widened,
} from '../core/shape-tools.js';
import type { FileNode } from '../core/upgrade.js';
import { StandardizeOp } from './standardize.js';

const epsilon = attribute.float(1e-5);
const TRAILING = { axis: attribute.int(-1), epsilon, stash_type: attribute.dtype('float32') };

/** Standardizes along the axes from `axis` on. */
function standardizeTrailing(
  b: GraphBuilder,
  x: Value,
  { axis, epsilon }: Record<'axis' | 'epsilon', number>,
  centers: boolean,
): { standard: Value; inverse: Value; mean(): Value } {
  if (!x.maybeShape && axis >= 0) {
    // How many axes there are is not known yet, so they become one.
    const rows = standardizeTrailing(b, b.flatten(x, { axis }), { axis: -1, epsilon }, centers);
    const kept = (statistic: Value) =>
      reshapeTo(b, statistic, [shapeOf(b, x, 0, axis), b.add(b.mul(shapeOf(b, x, axis), 0), 1)]);
    return {
      standard: reshapeTo(b, rows.standard, [shapeOf(b, x)]),
      inverse: kept(rows.inverse),
      mean: () => kept(rows.mean()),
    };
  }
  const rank = x.maybeShape?.length ?? LIMITS.rank;
  const op = new StandardizeOp({ axes: range(normalizeAxis(axis, rank) - rank, 0), epsilon, centers });
  const [standard, inverse] = b.append(op, [x]);
  return { standard, inverse, mean: () => op.mean(b, x) };
}

/** A scale or a bias may broadcast to the data, but not the other way round. */
function scaled(b: GraphBuilder, y: Value, scale: Value, bias?: Value): Value {
  for (const factor of [scale, bias]) {
    if (!factor?.maybeShape || !y.maybeShape) continue;
    if (factor.rank > y.rank) fail('SHAPE_MISMATCH', `${factor} has more axes than the data.`);
    padShape(factor.shape, y.rank).forEach((dim, axis) => void (dim === 1 || unifyDims(dim, y.shape[axis])));
  }
  const product = b.mul(y, castTo(b, scale, y.dtype));
  return bias ? b.add(product, castTo(b, bias, y.dtype)) : product;
}

export class LayerNormalizationOp extends Op<typeof LayerNormalizationOp.definition> {
  static readonly definition = define({
    type: 'LayerNormalization',
    // onnxruntime had the op in the default domain before ONNX did, and its optimizer writes it at any opset.
    since: [1, 17],
    inputs: ['x: T', 'scale: T', 'bias?: T'],
    outputs: ['y: T', 'mean?: U', 'inverseDeviation?: U'],
    types: { T: FLOAT, U: FLOAT },
    attributes: TRAILING,
  });

  override expand(b: GraphBuilder, { x, scale, bias }: Inputs<LayerNormalizationOp>): Value[] {
    const { stashType } = this.attrs;
    const { standard, inverse, mean } = standardizeTrailing(b, widened(b, x), this.attrs, true);
    const y = castTo(b, scaled(b, standard, scale, bias), x.dtype);
    if (this.outputCount === 1) return [y];
    return [y, castTo(b, mean(), stashType), castTo(b, inverse, stashType)];
  }
}

const RMS_DEFINITION = define({
  since: [23],
  inputs: ['x: T', 'scale: V'],
  outputs: ['y: V'],
  type: 'RMSNormalization',
  method: 'rmsNormalization',
  types: { T: FLOAT, V: FLOAT },
  attributes: TRAILING,
});

abstract class RootMeanSquareOp extends Op<typeof RMS_DEFINITION> {
  override expand(b: GraphBuilder, { x, scale }: Inputs<RootMeanSquareOp>): Value[] {
    const { stashType } = this.attrs;
    const { standard, inverse } = standardizeTrailing(b, widened(b, x), this.attrs, false);
    const y = castTo(b, scaled(b, standard, scale), scale.dtype);
    return this.outputCount === 1 ? [y] : [y, castTo(b, inverse, stashType)];
  }
}

export class RMSNormalizationOp extends RootMeanSquareOp {
  static readonly definition = RMS_DEFINITION;
}

/** onnxruntime's name for RMSNormalization. It is not in the standard, yet files have it in the default domain. */
export class SimplifiedLayerNormalizationOp extends RootMeanSquareOp {
  static readonly definition = define({
    ...RMS_DEFINITION,
    type: 'SimplifiedLayerNormalization',
    method: 'simplifiedLayerNormalization',
    since: [1],
    outputs: ['y: V', 'inverseDeviation?: U'],
    types: { ...RMS_DEFINITION.types, U: FLOAT },
  });
}

const PER_CHANNEL = { inputs: ['x: T', 'scale: T', 'bias: T'], outputs: ['y: T'], types: { T: FLOAT } } as const;

function scaledByChannel(b: GraphBuilder, y: Value, { x, scale, bias }: Inputs<InstanceNormalizationOp>): Value {
  const [factor, shift] = [scale, bias].map((vector) => {
    declareShape(vector, [x.shape[normalizeAxis(1, x.rank)]]);
    return alongChannels(b, vector, x.rank);
  });
  return castTo(b, scaled(b, y, factor, shift), x.dtype);
}

export class InstanceNormalizationOp extends Op<typeof InstanceNormalizationOp.definition> {
  static readonly definition = define({
    type: 'InstanceNormalization',
    since: [1, 6, 22],
    ...PER_CHANNEL,
    attributes: { epsilon },
  });

  override expand(b: GraphBuilder, inputs: Inputs<InstanceNormalizationOp>): Value[] {
    const standardize = new StandardizeOp({ axes: range(2, inputs.x.rank), epsilon: this.attrs.epsilon });
    return [scaledByChannel(b, b.append(standardize, [widened(b, inputs.x)])[0], inputs)];
  }
}

export class GroupNormalizationOp extends Op<typeof GroupNormalizationOp.definition> {
  static readonly definition = define({
    type: 'GroupNormalization',
    since: [18, 21],
    ...PER_CHANNEL,
    attributes: { epsilon, num_groups: attribute.int(REQUIRED), stash_type: attribute.dtype('float32') },
  });

  /** Before opset 21, each group had one scale and one bias. */
  static upgrade(b: GraphBuilder, node: FileNode): FileNode {
    const [x, ...factors] = node.inputs;
    if (node.opset >= 21 || !x) return node;
    const perChannel = (vector: Value) => {
      const repeats = joinSizes(b, [1, sizeMath(b, 'div', dimOf(b, x, 1), dimOf(b, vector, 0))]);
      return b.reshape(b.expand(b.unsqueeze(vector, [1]), repeats), [-1]);
    };
    return { ...node, inputs: [x, ...factors.map((vector) => vector && perChannel(vector))] };
  }

  override lowestOpset(): number {
    return 21;
  }

  override expand(b: GraphBuilder, inputs: Inputs<GroupNormalizationOp>): Value[] {
    const { x } = inputs;
    const { numGroups, epsilon } = this.attrs;
    const channels = dimOf(b, x, 1);
    if (numGroups < 1) fail('INVALID_ATTRIBUTE', `"num_groups" must be 1 or more, not ${numGroups}.`);
    if (typeof channels === 'number' && channels % numGroups !== 0) {
      fail('SHAPE_MISMATCH', `${channels} channels do not split into ${numGroups} groups.`);
    }
    const sizes = [dimOf(b, x, 0), numGroups, sizeMath(b, 'div', channels, numGroups), shapeOf(b, x, 2)];
    const standardize = new StandardizeOp({ axes: range(2, x.rank + 1), epsilon });
    const [standard] = b.append(standardize, [reshapeTo(b, widened(b, x), sizes)]);
    return [scaledByChannel(b, reshapeTo(b, standard, [shapeOf(b, x)]), inputs)];
  }
}
