/** The phases of a step as jobs, bound to a trainer's variables. */
import type { DType } from '../ir/dtype.js';
import { extract } from '../ir/extract.js';
import type { Value } from '../ir/graph.js';
import type { Tensor } from '../ir/tensor.js';
import { tensorOf } from '../ir/tensor-tools.js';
import { tensorType } from '../ir/value-type.js';
import type { Variable } from '../runtime/backend.js';
import { jobOf } from '../runtime/engine.js';
import type { Job } from '../runtime/planner.js';
import type { Objective } from './objective.js';
import {
  appendAccumulation,
  appendGradientPhase,
  appendSquaredNorm,
  appendUpdatePhase,
  commitStatistics,
  StepBuilder,
} from './phases.js';
import type { Setup } from './setup.js';

export type Variables = ReadonlyMap<string, Variable>;

/** A job that takes a batch. */
export interface Program extends Pick<Objective, 'batch' | 'weighted'> {
  readonly job: Job;
}

function bind(b: StepBuilder, results: readonly Value[], variables: Variables): Job {
  const bound = new Map(Array.from(b.reads, ([name, input]) => [input, variables.get(name)]));
  return jobOf(extract(b.graph, { outputs: [...results, ...b.writes.values()] }).graph, {
    reads: b.graph.inputs.map((input) => bound.get(input)),
    writes: [...results.map(() => undefined), ...Array.from(b.writes.keys(), (name) => variables.get(name))],
  });
}

/** Gives the objective's results, and then the gradients' squared norm. It changes scratch cells alone. */
export function gradientProgram(setup: Setup, objective: Objective, variables: Variables): Program {
  const b = new StepBuilder(setup);
  const results = appendGradientPhase(b, objective);
  const { batch, weighted } = objective;
  return { batch, weighted, job: bind(b, [...results, appendSquaredNorm(b, 'gradient')], variables) };
}

export function forwardProgram(setup: Setup, { graph, batch, weighted }: Objective, variables: Variables): Program {
  const reads = [...batch.map(() => undefined), ...setup.held.map((name) => variables.get(name))];
  return { batch, weighted, job: jobOf(graph, { reads }) };
}

/** Takes whether this is the first gradient of its round. Gives the squared norm of the sum. */
export function accumulationJob(setup: Setup, variables: Variables): Job {
  const b = Object.assign(new StepBuilder(setup), { phase: 'update' as const });
  appendAccumulation(b, b.graph.addInput('isFirst', tensorType('bool', [])));
  commitStatistics(b);
  return bind(b, [appendSquaredNorm(b, 'accumulated')], variables);
}

/** What the scalars of one update follow from. */
export interface Moment {
  /** How many updates came before. */
  readonly updates: number;
  readonly scale: number;
}

export interface UpdateProgram {
  readonly job: Job;
  scalarsAt(moment: Moment): Tensor[];
}

export function updateProgram(setup: Setup, variables: Variables): UpdateProgram {
  const b = Object.assign(new StepBuilder(setup), { phase: 'update' as const });
  const sources: ((moment: Moment) => Tensor)[] = [];
  const fed = (type: DType, compute: (moment: Moment) => number): Value => {
    sources.push((moment) => tensorOf(type, [compute(moment)], []));
    return b.graph.addInput(b.freshName('scalar'), tensorType(type, []));
  };
  appendUpdatePhase(b, {
    clock: (group, type) => ({
      rate: fed(type, ({ updates }) => setup.groups[group].rate(updates)),
      count: () => fed(type, ({ updates }) => updates + 1),
      correction: (beta) => fed(type, ({ updates }) => 1 - beta ** (updates + 1)),
    }),
    scale: (type) => fed(type, ({ scale }) => scale),
  });
  if (setup.accumulate === 1) commitStatistics(b);
  return { job: bind(b, [], variables), scalarsAt: (moment) => sources.map((source) => source(moment)) };
}
