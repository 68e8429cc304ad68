/** A whole training step as one standard model. What a trainer decides between its jobs is decided here by ops. */
import type { DType } from '../ir/dtype.js';
import { extract } from '../ir/extract.js';
import type { Value } from '../ir/graph.js';
import { Model } from '../ir/model.js';
import { type Tensor, tensor } from '../ir/tensor.js';
import { typeOfData } from '../ir/value-type.js';
import { castTo } from '../ops/core/shape-tools.js';
import type { Objective } from './objective.js';
import {
  appendAccumulation,
  appendGradientPhase,
  appendSquaredNorm,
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

/** `kept` has the contents of each cell that is no scratch. */
export function exportStep(
  setup: Setup,
  objective: Objective,
  kept: ReadonlyMap<string, Tensor>,
  stepsDone: number,
): ExportedStep {
  const { accumulate, clipNorm, groups } = setup;
  const b = new StepBuilder(setup);
  const [loss] = appendGradientPhase(b, objective);
  const state = new Map(kept);
  const next = new Map<string, Value>();
  const counter = (name: string, data: Tensor): Value => {
    state.set(name, data);
    const input = b.graph.addInput(name, typeOfData(data));
    next.set(name, input);
    return input;
  };
  const steps = counter('steps', tensor(stepsDone, 'int64'));
  const rates = groups.map(({ rate }, group) =>
    counter(
      group === 0 ? 'learningRate' : `learningRate.${group}`,
      tensor(rate(Math.floor(stepsDone / accumulate)), 'float64'),
    ),
  );

  // In float64, the square of no finite float32 overflows.
  let squared = appendSquaredNorm(b, 'gradient', 'float64');
  const finite = b.less(b.abs(b.add(squared, castTo(b, loss, 'float64'))), Infinity);
  const position = b.mod(steps, accumulate);
  onlyIf(b, finite, () => {
    commitStatistics(b);
    if (accumulate > 1) appendAccumulation(b, b.equal(position, 0));
  });
  if (accumulate > 1) squared = appendSquaredNorm(b, 'accumulated', 'float64');
  const norm = b.div(b.sqrt(squared), accumulate);
  const clipping =
    clipNorm === undefined ? b.constant(1, 'float64') : b.min([b.div(clipNorm, b.add(norm, CLIP_EPSILON)), 1]);
  const count = castTo(b, b.add(b.div(steps, accumulate), 1), 'float64');
  const as = (type: DType, scalar: Value) => castTo(b, scalar, type);
  onlyIf(b, b.and(finite, b.equal(position, accumulate - 1)), () =>
    appendUpdatePhase(b, {
      clock: (group, type) => ({
        rate: as(type, rates[group]),
        count: () => as(type, count),
        correction: (beta) => as(type, b.sub(1, b.pow(b.constant(beta, 'float64'), count))),
      }),
      scale: (type) => as(type, b.div(clipping, accumulate)),
    }),
  );
  next.set('steps', b.add(steps, castTo(b, finite, 'int64')));

  const results = [
    ['loss', loss] as const,
    ['finite', finite] as const,
    ...Array.from(state.keys(), (name) => [`${name}.next`, next.get(name) ?? b.read(name)] as const),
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
