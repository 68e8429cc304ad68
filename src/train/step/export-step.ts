/** A whole training step as one standard model. What a trainer decides between its jobs is decided here by ops. */
import { extract } from '../../ir/extract.js';
import type { Value } from '../../ir/graph.js';
import { Model } from '../../ir/model.js';
import { type Tensor, tensor } from '../../ir/tensor.js';
import { typeOfData } from '../../ir/value-type.js';
import { castTo } from '../../ops/core/shape-tools.js';
import type { Counters } from '../loop/counters.js';
import type { Objective } from './objective.js';
import {
  appendAccumulation,
  appendGradientPhase,
  appendSquaredNorm,
  appendStatisticFaults,
  appendUpdatePhase,
  CLIP_EPSILON,
  commitStatistics,
  StepBuilder,
} from './phases.js';
import type { Setup } from './setup.js';

/** A training step that any ONNX runtime can run in a loop. */
export interface ExportedStep {
  /**
   * It takes a batch and `state`. It gives `loss`, `finite`, and for each `name` of the state `name.next`, to be fed as
   * `name` in the next step. Where `finite` is false, the state is unchanged.
   */
  readonly model: Model;
  /** The weights, the optimizer's state, `steps` and `learningRate`, as they are now. Schedules set the last. */
  readonly state: Record<string, Tensor>;
}

/** Undoes the writes of `work` where `condition` is false. */
function onlyIf(b: StepBuilder, condition: Value, work: () => void): void {
  const before = new Map(b.writes);
  work();
  for (const [name, value] of b.writes) {
    if (value !== before.get(name)) b.writes.set(name, b.where(condition, value, before.get(name) ?? b.initial(name)));
  }
}

/** The state that is no cell: counters and learning rates. Each stays as it is, unless `next` gets another value. */
class Scalars {
  readonly state = new Map<string, Tensor>();
  readonly next = new Map<string, Value>();

  constructor(private readonly b: StepBuilder) {}

  add(name: string, data: Tensor): Value {
    const input = this.b.graph.addInput(name, typeOfData(data));
    this.state.set(name, data);
    this.next.set(name, input);
    return input;
  }
}

/** Whether to update now, from gradients of which squared norm, and after how many earlier updates. */
interface Decision {
  readonly isDue: Value;
  readonly squared: Value;
  readonly updates: Value;
}

/** Adds the batch to its round, if it is `finite`. */
function appendRound(b: StepBuilder, scalars: Scalars, now: Counters, finite: Value, count: Value): Decision {
  const updates = scalars.add('updates', tensor(now.updates, 'int64'));
  const batches = scalars.add('roundBatches', tensor(now.roundBatches, 'int64'));
  const counted = scalars.add('roundCount', tensor(now.roundCount, 'float64'));
  const earlier = b.where(b.greater(counted, 0), counted, b.mul(castTo(b, batches, 'float64'), count));
  const total = b.add(earlier, count);
  const share = b.div(count, total);
  onlyIf(b, finite, () => appendAccumulation(b, b.equal(batches, 0), (type) => castTo(b, share, type)));

  const squared = appendSquaredNorm(b, 'accumulated', 'float64');
  const isFull = b.and(finite, b.equal(batches, b.setup.accumulate - 1));
  const isDue = b.and(isFull, b.less(squared, Infinity));
  scalars.next.set('updates', b.add(updates, castTo(b, isDue, 'int64')));
  scalars.next.set('roundBatches', b.where(isFull, 0, b.add(batches, castTo(b, finite, 'int64'))));
  scalars.next.set('roundCount', b.where(isFull, 0, b.where(finite, total, counted)));
  return { isDue, squared, updates };
}

function appendUpdate(b: StepBuilder, rates: readonly Value[], { isDue, squared, updates }: Decision): void {
  const { clipNorm } = b.setup;
  const count = castTo(b, b.add(updates, 1), 'float64');
  const clipping = b.min([b.div(clipNorm ?? Infinity, b.add(b.sqrt(squared), CLIP_EPSILON)), 1]);
  onlyIf(b, isDue, () =>
    appendUpdatePhase(b, {
      clock: (group, type) => ({
        rate: castTo(b, rates[group], type),
        count: () => castTo(b, count, type),
        correction: (beta) => castTo(b, b.sub(1, b.pow(b.constant(beta, 'float64'), count)), type),
      }),
      scale: (type) => castTo(b, clipping, type),
    }),
  );
}

/** `kept` has the contents of each cell that is no scratch. */
export function exportStep(
  setup: Setup,
  objective: Objective,
  kept: ReadonlyMap<string, Tensor>,
  now: Counters,
): ExportedStep {
  const b = new StepBuilder(setup);
  const [loss, ...others] = appendGradientPhase(b, objective).results;
  const scalars = new Scalars(b);
  const steps = scalars.add('steps', tensor(now.steps, 'int64'));
  const rates = setup.groups.map(({ rate }, group) =>
    scalars.add(group === 0 ? 'learningRate' : `learningRate.${group}`, tensor(rate(now.updates), 'float64')),
  );

  // In float64, the square of no finite float32 overflows.
  const squared = appendSquaredNorm(b, 'gradient', 'float64');
  let finite = b.and(b.less(b.abs(loss), Infinity), b.less(squared, setup.largestSquare));
  if (setup.statistics.length > 0) finite = b.and(finite, b.equal(appendStatisticFaults(b), 0));
  onlyIf(b, finite, () => commitStatistics(b));
  const decision =
    setup.accumulate > 1
      ? appendRound(b, scalars, now, finite, castTo(b, others.at(-1) as Value, 'float64'))
      : { isDue: finite, squared, updates: steps };
  appendUpdate(b, rates, decision);
  scalars.next.set('steps', b.add(steps, castTo(b, finite, 'int64')));

  const state = new Map([...kept, ...scalars.state]);
  const results = [
    ['loss', loss] as const,
    ['finite', finite] as const,
    ...Array.from(state.keys(), (name) => [`${name}.next`, scalars.next.get(name) ?? b.read(name)] as const),
  ];
  // The model's inner values give way to the ports.
  const ports = new Set([...results.map(([name]) => name), ...state.keys()]);
  for (const value of b.graph.values()) {
    if ((value.producer || value.constant) && ports.has(value.name)) value.name = b.freshName(value.name);
  }
  const outputs = results.map(([name, value]) => Object.assign(b.identity(value), { name }));
  const model = new Model(extract(b.graph, { outputs }).graph, { outputs: results.map(([name]) => ({ name })) });
  return { model, state: Object.fromEntries(state) };
}
