/** The forward graph as it is trained: what changes comes in as inputs, and the loss and metrics go out. */
import { GraphBuilder } from '../../ir/builder.js';
import { computeType, type DType, isFloat } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { extract } from '../../ir/extract.js';
import type { Graph, Op, Value } from '../../ir/graph.js';
import type { Rewrite } from '../../ir/rebuild.js';
import { repeat } from '../../ir/shape.js';
import { tensorType } from '../../ir/value-type.js';
import { castTo } from '../../ops/core/shape-tools.js';
import { LinearModelOp } from '../../ops/ml/linear.js';
import { copyWide, isHalfValue, widen } from '../../passes/half-floats.js';
import { type AnyModel, replayWithRanks } from '../../passes/rewrite-model.js';
import { copyTraining, hasModes, isBatchNorm, STATISTICS } from '../../passes/training-mode.js';
import { expectsNaN } from '../batches/missing-values.js';
import { appendCount } from '../losses/count.js';
import { appendMeasure, type Loss, type MeasureScope, type Metrics, type Target, valuesOf } from '../losses/measure.js';
import { type Fetch, findFetches } from './fetches.js';

export interface ObjectiveRequest {
  /** In inference mode. */
  readonly model: AnyModel;
  /** The constants that become inputs: trained weights and running statistics. */
  readonly held: readonly string[];
  /** The nodes to put in training mode, by the name of their first output. */
  readonly training: ReadonlySet<string>;
  /** Without it, the graph gives the model's outputs. */
  readonly loss?: Loss | string;
  readonly metrics?: Metrics;
  /** The trained weights, if it is to give how much the batch counts in a round. */
  readonly countedFor?: readonly string[];
  /** The names of the values and gradients to give as well. */
  readonly fetched?: readonly string[];
}

/** What a batch must hold. */
export type BatchInput = Pick<Value, 'name' | 'type'> & {
  readonly target?: Target;
  readonly expectsNaN: boolean;
  readonly rowAxis?: number;
};

export interface Objective {
  /** It takes the batch, then what is held. It gives the results, the count if asked for, and the new statistics. */
  readonly graph: Graph;
  readonly batch: readonly BatchInput[];
  /** The results are the loss and each metric. Those marked here are followed by their weight. */
  readonly weighted: readonly boolean[];
  readonly statistics: readonly string[];
  readonly fetches: readonly Fetch[];
}

/**
 * The axis of the rows in each input: that of the size named like `batch`, or else like the first input's first. An
 * input has none if its first size is fixed, beside others that are free.
 */
function rowAxesOf(inputs: readonly Value[]): (number | undefined)[] {
  const shapes = inputs.map(({ maybeShape = [] }) => maybeShape);
  const sizes = shapes.flat();
  const batch = sizes.find((size) => /batch/i.test(`${size}`)) ?? sizes[0];
  const isFree = shapes.some((shape) => shape.length > 0 && typeof shape[0] !== 'number');
  return shapes.map((shape) => {
    if (typeof batch === 'string' && shape.includes(batch)) return shape.indexOf(batch);
    return isFree && typeof shape[0] === 'number' ? undefined : 0;
  });
}

function forTraining({ held, training }: ObjectiveRequest, statistics: Map<string, Value>): Rewrite {
  const names = new Set(held);
  return {
    source(value, b) {
      if (names.has(value.name)) return b.graph.addInput(value.name, tensorType(computeType(value.dtype), value.shape));
      if (!isHalfValue(value)) return undefined;
      return widen(b, value.constant ? b.adopt(value.constant) : b.graph.addInput(value.name, value.type));
    },
    op(op, inputs, b) {
      // So that a loss finds the logits behind its probabilities.
      if (op instanceof LinearModelOp) return op.expand?.(b, op.nameInputs(inputs));
      if (!hasModes(op) || !training.has(op.outputs[0].name)) return copyWide(b, op, inputs);
      if (!isBatchNorm(op)) return copyTraining(b, op, inputs);
      // A layer that is applied twice updates its statistics twice.
      const stored = STATISTICS.map((position) => (op.inputs[position] as Value).name);
      const latest = stored.map((name, i) => statistics.get(name) ?? inputs[STATISTICS[i]]);
      const results = copyTraining(b, op, [...inputs.slice(0, STATISTICS[0]), ...latest] as Op['inputs']);
      for (const [i, name] of stored.entries()) statistics.set(name, results[1 + i]);
      return results;
    },
  };
}

export function buildObjective(request: ObjectiveRequest): Objective {
  const { model, held, loss, metrics = {}, countedFor, fetched = [] } = request;
  const b = new GraphBuilder();
  const statistics = new Map<string, Value>();
  const copyOf = replayWithRanks(model.graph, b, forTraining(request, statistics));
  const outputs = model.graph.outputs.map((value, position) => {
    const copy = copyOf(value);
    const { shape } = model.outputs[position];
    if (shape && copy.type.kind === 'tensor' && !copy.maybeShape)
      copy.type = tensorType(copy.dtype, repeat(null, shape.length));
    return !loss && isHalfValue(value) ? castTo(b, copy, value.dtype) : copy;
  });

  const first = model.outputs.find(({ type }) => isFloat(type as DType)) ?? model.outputs[0];
  const scope: MeasureScope = { firstOutput: first.name, targets: new Map(), weights: new Map() };
  const named = new Map(Array.from(model.values, ([name, value]) => [name, copyOf(value)]));
  const values = valuesOf(named, scope);
  const measures = (loss ? [['loss', loss] as const, ...Object.entries(metrics)] : []).map(([name, measure]) =>
    appendMeasure(b, values, name, measure),
  );
  if (loss && !isFloat(measures[0].dtype)) fail('TYPE_MISMATCH', `the loss must be a float, but is ${measures[0]}.`);
  const results = loss ? measures.flatMap((value) => [value, scope.weights.get(value) ?? []].flat()) : outputs;

  const inputFor = (name: string) => copyOf(model.value(name));
  const heldInputs = held.map(inputFor);
  const isHeld = new Set(heldInputs);
  const fed = b.graph.inputs.filter((input) => !isHeld.has(input));
  if (countedFor) results.push(appendCount(b, measures[0], fed, countedFor.map(inputFor)));
  const fetches = fetched.length > 0 ? findFetches(fetched, named, measures[0]) : [];
  const { graph, copies } = extract(b.graph, {
    inputs: [...fed, ...heldInputs],
    outputs: [...results, ...statistics.values()],
    keep: fetches.map(({ value }) => value),
  });
  const rowAxes = rowAxesOf(fed);
  return {
    graph,
    batch: fed.map((input, position) => ({
      name: input.name,
      type: input.type,
      target: scope.targets.get(input.name),
      expectsNaN: expectsNaN(input),
      rowAxis: rowAxes[position],
    })),
    weighted: measures.map((value) => scope.weights.has(value)),
    statistics: [...statistics.keys()],
    fetches: fetches.map((fetch) => ({ ...fetch, value: copies.get(fetch.value) as Value })),
  };
}
