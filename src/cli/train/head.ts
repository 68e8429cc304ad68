/** `--new-head`: finds a model's features, and puts a new last layer on them. */
import { fail, quote } from '../../ir/errors.js';
import type { Op, Value } from '../../ir/graph.js';
import { isOp } from '../../ir/match.js';
import { formatShape, range } from '../../ir/shape.js';
import { extendModel, type GraphBuilder, layers, type Model, type Values } from '../../node.js';
import { castTo, MOVES, storedValues, withFloatCompute } from '../../toolkit.js';
import type { TrainFlags } from './flags.js';
import { comparedIn } from './objective.js';

/** The mean and the spread of a number that is to be predicted. */
export interface Spread {
  readonly mean: number;
  readonly std: number;
}

export type HeadSize = { readonly classes: number } | Spread;

export const HEAD_WEIGHTS = ['head/weight', 'head/bias'];

interface Features {
  readonly name: string;
  readonly width: number;
  /** That of the channels. */
  readonly axis: number;
  readonly rank: number;
}

/** The layer that makes a value, but for its bias, its scale, a softmax and moves. */
function lastLayer(value: Value, stored: ReadonlySet<Value>): Op | undefined {
  const op = value.producer;
  const computed = op?.inputs.filter((input) => input && !stored.has(input)) as Value[];
  if (isOp(op, 'Gemm', 'MatMul', 'Conv')) return stored.has(op?.inputs[1] as Value) ? op : undefined;
  if (isOp(op, 'Softmax', 'LogSoftmax', 'Sigmoid', ...MOVES)) return lastLayer(op?.inputs[0] as Value, stored);
  return isOp(op, 'Add', 'Mul') && computed.length === 1 ? lastLayer(computed[0], stored) : undefined;
}

function inputOf(layer: Op): Features {
  const [x, weight] = layer.inputs as Value[];
  const { transB, group = 1 } = layer.attrs as { transB?: boolean; group?: number };
  if (isOp(layer, 'Conv')) return { name: x.name, width: weight.dims[1] * group, axis: 1, rank: weight.rank };
  const rank = isOp(layer, 'Gemm') ? 2 : x.rank;
  return { name: x.name, width: weight.dims[transB ? 1 : 0], axis: rank - 1, rank };
}

function findFeatures(model: Model, output: string | undefined): Features {
  const { name, value, row } = comparedIn(model, { output });
  const layer = output ? undefined : lastLayer(value, storedValues(model.graph));
  if (layer) return inputOf(layer);
  // Channels are first or last, and more than the positions of a last feature map.
  const sizeAt = (axis: number) => (typeof row?.[axis] === 'number' ? (row[axis] as number) : 0);
  const last = (row?.length ?? 0) - 1;
  const axis = sizeAt(last) > 0 && (last < 2 || sizeAt(last) > sizeAt(0)) ? last : 0;
  if (!row || sizeAt(axis) === 0) {
    const advice = 'Name a value with a fixed number of features with --output.';
    fail('UNKNOWN_SHAPE', `--new-head cannot go on ${quote(name)}, whose rows are ${formatShape(row)}. ${advice}`);
  }
  return { name, width: sizeAt(axis), axis: axis + 1, rank: row.length + 1 };
}

function pooled(b: GraphBuilder, x: Value, { axis, rank }: Features, mask: Value | undefined): Value {
  if (rank === 2) return x;
  if (!mask || rank !== 3 || axis !== 2)
    return b.reduceMean(
      x,
      range(1, rank).filter((one) => one !== axis),
      { keepdims: false },
    );
  const weights = b.unsqueeze(castTo(b, mask, 'float32'), [2]);
  const sum = (terms: Value) => b.reduceSum(terms, [1], { keepdims: false });
  return b.div(sum(b.mul(x, weights)), b.max([sum(weights), 1]));
}

/** Unless it is drawn at random, it starts at zero, so that the first steps send no noise into the layers below. */
export function appendHead(b: GraphBuilder, x: Value, size: HeadSize, isDrawn = false): Record<string, Value> {
  const units = 'classes' in size ? size.classes : 1;
  const y = layers.dense(b, 'head', x, { units, init: isDrawn ? undefined : 'zeros' });
  return 'classes' in size ? { probabilities: b.softmax(y) } : { value: b.add(b.mul(y, size.std), size.mean) };
}

/** Also gives what the head was put on, for the overview. */
export function withNewHead(
  given: Model,
  size: HeadSize,
  flags: Pick<TrainFlags, 'output' | 'seed'>,
  { isDrawn = false } = {},
): { model: Model; place: string } {
  // A quantized classifier is a plain product only in this form, and no gradient passes the other.
  const model = withFloatCompute(given);
  const features = findFeatures(model, flags.output);
  const body = model.extract({ outputs: [features.name] });
  const hasMask = body.inputs.some(({ name }) => name === 'attention_mask');
  const build = (b: GraphBuilder, values: Values) => {
    const x = pooled(
      b,
      castTo(b, values[features.name], 'float32'),
      features,
      hasMask ? values.attention_mask : undefined,
    );
    return appendHead(b, b.reshape(x, [-1, features.width]), size, isDrawn);
  };
  const how = features.rank === 2 ? '' : `, pooled${hasMask ? ' under the mask' : ''}`;
  return {
    model: extendModel(body, build, { seed: flags.seed }),
    place: `new, on the ${features.width} features of ${quote(features.name)}${how}`,
  };
}
