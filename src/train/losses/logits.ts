/** Finds the logits behind an output that holds probabilities. Taken for logits themselves, those would train badly. */
import type { GraphBuilder } from '../../ir/builder.js';
import type { Op, Value } from '../../ir/graph.js';
import { isOp } from '../../ir/match.js';
import { normalizeAxis } from '../../ir/shape.js';
import { numbersOf } from '../../ir/tensor-tools.js';
import { behind } from './measure.js';

/** Keeps logarithms and divisors from zero. It is a normal float32. */
export const TINY = 1e-30;

const axisOf = (attributes: object): number => (attributes as { axis: number }).axis;

/** Of two columns `total - x` and `x`, gives `x`. That is how scikit-learn's classifiers give two classes. */
function secondOfTwo(value: Value | undefined, total: number): Value | undefined {
  const op = value?.producer;
  if (!op || !isOp(op, 'Concat') || op.inputs.length !== 2) return undefined;
  const [first, second] = op.inputs as Value[];
  if (!isOp(first.producer, 'Sub')) return undefined;
  const [minuend, subtrahend] = (first.producer as Op).inputs as Value[];
  const isTotal = minuend.known?.size === 1 && numbersOf(minuend.known)[0] === total;
  return isTotal && subtrahend === second ? second : undefined;
}

/** The one logit that two columns of probabilities are made from. */
function binaryLogitOf(output: Value): Value | undefined {
  if (isOp(output.producer, 'Sigmoid')) return secondOfTwo(output.producer?.inputs[0], 0);
  const sigmoid = secondOfTwo(output, 1)?.producer;
  return isOp(sigmoid, 'Sigmoid') ? sigmoid?.inputs[0] : undefined;
}

const isL1Normalizer = (op: Op | undefined): boolean => isOp(op, 'ai.onnx.ml.Normalizer') && op.attrs.norm === 'L1';

/** Whether each row is divided by its sum, as the scores of one class against the rest are. */
function isNormalized({ producer }: Value): boolean {
  const divisor = isOp(producer, 'Div') ? producer?.inputs[1] : undefined;
  // A guard against zero may be added to the sum.
  const terms = isOp(divisor?.producer, 'Add') ? (divisor?.producer?.inputs ?? []) : [divisor];
  return isL1Normalizer(producer) || terms.some((term) => isOp(term?.producer, 'ReduceSum'));
}

/** `probabilities` says that the output holds them, although the graph does not show it. */
export function logitsOf(b: GraphBuilder, output: Value, axis: number, probabilities: boolean | undefined): Value {
  const op = output.producer;
  const input = op?.inputs[0] as Value;
  if (isL1Normalizer(op) && isOp(input.producer, 'Softmax')) return logitsOf(b, input, axis, true);
  if (op && isOp(op, 'Softmax') && normalizeAxis(axisOf(op.attrs), output.rank) === axis) return input;
  const logit = binaryLogitOf(output);
  if (logit) return b.concat([b.mul(logit, -0.5), b.mul(logit, 0.5)], { axis });
  // Log-probabilities are logits too, wherever the classes have been moved to.
  const moved = behind(b, output, 'Softmax', (x, attributes) => b.logSoftmax(x, { axis: axisOf(attributes) }));
  return moved ?? (probabilities || isNormalized(output) ? b.log(b.max([output, TINY])) : output);
}
