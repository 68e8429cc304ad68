import { attribute, REQUIRED } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define, INTERNAL_DOMAIN } from '../../ir/definition.js';
import { FLOAT } from '../../ir/dtype.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { range } from '../../ir/shape.js';
import { forwardIn, type GradInputs, GradOp, gradOut } from '../core/grad-op.js';
import { alongChannels, castTo, declareShape, reshapeTo, shapeOf, widened } from '../core/shape-tools.js';
import { appendCurrentForm, type FileNode, withoutAttributes } from '../core/upgrade.js';
import { termsPer } from './standardize.js';

/** The trailing axes go first: theirs is the sum that fuses with the ops before it. */
function channelSums(b: GraphBuilder, x: Value): Value {
  const planes = x.rank > 2 ? b.reduceSum(x, range(2, x.rank), { keepdims: false }) : x;
  return b.reduceSum(planes, [0], { keepdims: x.rank === 1 });
}

const perElement = (b: GraphBuilder, sums: Value, x: Value): Value => b.div(sums, termsPer(b, x, sums));

/** Each use builds these anew, and planning merges the copies. The variance is the biased one. */
function statisticsOf(b: GraphBuilder, x: Value): Record<'mean' | 'centered' | 'variance', Value> {
  const mean = perElement(b, channelSums(b, x), x);
  const centered = b.sub(x, alongChannels(b, mean, x.rank));
  return { mean, centered, variance: perElement(b, channelSums(b, b.mul(centered, centered)), x) };
}

function normalized(b: GraphBuilder, centered: Value, deviation: Value, scale: Value, bias: Value): Value {
  const { rank } = centered;
  return b.add(b.mul(centered, alongChannels(b, b.div(scale, deviation), rank)), alongChannels(b, bias, rank));
}

export class BatchNormalizationOp extends Op<typeof BatchNormalizationOp.definition> {
  static readonly definition = define({
    type: 'BatchNormalization',
    since: [1, 6, 7, 9, 14, 15],
    inputs: ['x: T', 'scale: T1', 'bias: T1', 'mean: T2', 'variance: T2'],
    outputs: ['y: T', 'runningMean?: T2', 'runningVariance?: T2'],
    types: { T: FLOAT, T1: FLOAT, T2: FLOAT },
    attributes: {
      epsilon: attribute.float(1e-5),
      momentum: attribute.float(0.9),
      training_mode: attribute.flag(false),
    },
  });

  /** Before opset 14, a node trained if it had more outputs than one, and could give the batch's statistics too. */
  static upgrade(b: GraphBuilder, node: FileNode): FileNode | readonly Value[] {
    const [x, ...vectors] = node.inputs;
    if (node.opset >= 14 || !x) return node;
    const trains = node.outputCount > 1;
    const { attributes } = withoutAttributes(node, 'is_test', 'spatial');
    const current = { ...node, attributes: { ...attributes, training_mode: +trains }, outputCount: trains ? 3 : 1 };
    // With `spatial` off, each element of a sample is a channel of its own.
    const like = node.attributes.spatial === 0 && vectors.find((vector) => (vector?.maybeShape?.length ?? 1) > 1);
    const data = like ? b.flatten(x) : x;
    const inputs = like ? [data, ...vectors.map((vector) => vector && b.reshape(vector, [-1]))] : node.inputs;
    const results = [...appendCurrentForm(b, BatchNormalizationOp, { ...current, inputs })];
    if (node.outputCount > 3) {
      const { mean, variance } = statisticsOf(b, widened(b, data));
      results.push(castTo(b, mean, x.dtype), castTo(b, variance, x.dtype));
    }
    return results
      .slice(0, node.outputCount)
      .map((result, position) => (like ? reshapeTo(b, result, [shapeOf(b, position === 0 ? x : like)]) : result));
  }

  /** ONNX wants all three outputs of a node that trains, and only the first of one that does not. */
  override lacksStandardForm(): boolean {
    return this.outputs.length !== (this.attrs.trainingMode ? 3 : 1);
  }

  override expand(b: GraphBuilder, inputs: Inputs<BatchNormalizationOp>): Value[] {
    const { epsilon, momentum, trainingMode } = this.attrs;
    const x = widened(b, inputs.x);
    const [scale, bias, mean, variance] = [inputs.scale, inputs.bias, inputs.mean, inputs.variance].map((vector) => {
      declareShape(vector, [x.rank > 1 ? x.shape[1] : 1]);
      return castTo(b, vector, x.dtype);
    });
    if (!trainingMode) {
      const y = normalized(b, b.sub(x, alongChannels(b, mean, x.rank)), b.sqrt(b.add(variance, epsilon)), scale, bias);
      return [castTo(b, y, inputs.x.dtype), inputs.mean, inputs.variance];
    }
    const [y] = b.append(new NormalizeBatchOp({ epsilon }), [x, scale, bias]);
    const batch = statisticsOf(b, x);
    const moved = (from: Value, to: Value) =>
      castTo(b, b.add(b.mul(from, momentum), b.mul(to, 1 - momentum)), inputs.mean.dtype);
    return [castTo(b, y, inputs.x.dtype), moved(mean, batch.mean), moved(variance, batch.variance)];
  }
}

/** The first output of BatchNormalization in training. */
class NormalizeBatchOp extends Op<typeof NormalizeBatchOp.definition> {
  static readonly definition = define({
    domain: INTERNAL_DOMAIN,
    type: 'NormalizeBatch',
    since: [1],
    inputs: ['x: T', 'scale: T', 'bias: T'],
    outputs: ['y: T'],
    types: { T: FLOAT },
    attributes: { epsilon: attribute.float(REQUIRED) },
  });

  override expand(b: GraphBuilder, { x, scale, bias }: Inputs<NormalizeBatchOp>): Value[] {
    const { centered, variance } = statisticsOf(b, x);
    return [normalized(b, centered, b.sqrt(b.add(variance, this.attrs.epsilon)), scale, bias)];
  }

  override getGradOps(): GradOp[] {
    return [new NormalizeBatchGradOp(this)];
  }
}

/** The two sums that are the gradients of scale and bias are all that the gradient of `x` needs too. */
class NormalizeBatchGradOp extends GradOp<NormalizeBatchOp> {
  override gradInputInfo() {
    return { dy: gradOut(0), x: forwardIn(0), scale: forwardIn(1) };
  }

  override gradOutToNonGradIn(): number[] {
    return [0, 1, 2];
  }

  override expand(b: GraphBuilder, { dy, x, scale }: GradInputs<NormalizeBatchGradOp>): Value[] {
    const { centered, variance } = statisticsOf(b, x);
    const spread = (vector: Value) => alongChannels(b, vector, x.rank);
    const deviation = b.sqrt(b.add(variance, this.attrs.epsilon));
    const dScale = b.div(channelSums(b, b.mul(dy, centered)), deviation);
    const dBias = channelSums(b, dy);
    const along = b.mul(centered, spread(b.div(perElement(b, dScale, x), deviation)));
    const rest = b.sub(b.sub(dy, spread(perElement(b, dBias, x))), along);
    return [b.mul(rest, spread(b.div(scale, deviation))), dScale, dBias];
  }
}
