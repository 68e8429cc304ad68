/** What losses and metrics are, and what the made ones may know of the graph that they are added to. */

import type { GraphBuilder } from '../../ir/builder.js';
import { fail, quote, suggest } from '../../ir/errors.js';
import { Value } from '../../ir/graph.js';
import { isOp, type OpName } from '../../ir/match.js';
import { MOVES } from '../../ops/core/weight-flow.js';

/** A model's inputs, weights, inner values and outputs, by name. */
export type Values = Readonly<Record<string, Value>>;

/** Adds a scalar to a model's graph. It may declare more inputs, which each batch must then feed. */
export type Loss = (b: GraphBuilder, values: Values) => Value;

/** Scalars to report for each epoch, by the name to report them under. Any loss is a metric too. */
export type Metrics = Readonly<Record<string, Loss | string>>;

/** An input that a made loss has declared. What is fed for it is converted and checked first. */
export interface Target {
  /** Set for class labels. */
  readonly labels?: { readonly classes: number | undefined; readonly ignoreIndex: number | undefined };
}

/** Which output is held against which input. */
export interface Comparison<Side = string | Value> {
  /** The name of an output or an inner value, or a value of the builder. The first float output by default. */
  readonly output?: Side;
  /** The name under which batches hold the right answers, or a value of the builder. */
  readonly target?: Side;
}

export interface ClassComparison extends Comparison {
  /** The axis of the classes: the last, or that of the Softmax that makes the output. */
  readonly axis?: number;
  /** A label that does not count, such as that of padding. */
  readonly ignoreIndex?: number;
  /** The target holds a probability for each class, in the output's shape, and not one label. */
  readonly softTargets?: boolean;
}

export interface MeasureScope {
  readonly firstOutput: string;
  readonly targets: Map<string, Target>;
  /** For a mean that is not over rows, how much it averages. Means of batches are combined by that. */
  readonly weights: Map<Value, Value>;
  /** What the first made loss compared, which metrics take as their default. */
  comparison?: ClassComparison;
}

/** A symbol, since any text could be the name of a value. */
const SCOPE = Symbol('scope');

/** `named` as a record, in which a name that does not exist is an error and not `undefined`. */
export function valuesOf(named: ReadonlyMap<string, Value>, scope?: MeasureScope): Values {
  return new Proxy(Object.fromEntries(named), {
    get(_, name) {
      if (typeof name === 'symbol') return name === SCOPE ? scope : undefined;
      return (
        named.get(name) ?? fail('UNKNOWN_NAME', `the model has no value ${quote(name)}. ${suggest(name, named.keys())}`)
      );
    },
  });
}

export const scopeOf = (values: Values): MeasureScope =>
  Reflect.get(values, SCOPE) ?? { firstOutput: Object.keys(values)[0], targets: new Map(), weights: new Map() };

export function appendMeasure(b: GraphBuilder, values: Values, subject: string, measure: Loss | string): Value {
  if (typeof measure !== 'string' && typeof measure !== 'function') {
    fail('INVALID_ARGUMENT', `${subject} must be a made one, such as crossEntropy(), a value's name or a function.`);
  }
  const result = typeof measure === 'string' ? values[measure] : b.scope(subject, () => measure(b, values));
  if (!(result instanceof Value))
    fail('INVALID_ARGUMENT', `the function for ${subject} must return a value of its builder.`);
  if (result.maybeShape?.some((dim) => typeof dim === 'number' && dim !== 1)) {
    fail('SHAPE_MISMATCH', `${subject} must be a scalar, but is ${result}. Take its mean.`);
  }
  return result.maybeShape?.length === 0 ? result : b.reshape(result, []);
}

/**
 * If `output` is the result of an op of this type, moved about at most: what `replace` makes of that op's input, moved
 * in the same way.
 */
export function behind(
  b: GraphBuilder,
  output: Value,
  type: OpName,
  replace: (x: Value, attributes: object) => Value,
): Value | undefined {
  const op = output.producer;
  if (op && isOp(op, type)) return replace(op.inputs[0] as Value, op.attrs);
  const inner = op && isOp(op, ...MOVES) && behind(b, op.inputs[0] as Value, type, replace);
  return op && inner ? b.append(Object.assign(op.clone(), { name: '' }), op.inputs.with(0, inner))[0] : undefined;
}

export function checkMetrics(metrics: Metrics): Metrics {
  if (typeof metrics === 'object' && metrics !== null && !Array.isArray(metrics)) return metrics;
  return fail('INVALID_ARGUMENT', 'metrics must be an object that names each one, such as { accuracy: accuracy() }.');
}
