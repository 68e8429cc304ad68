/** The phases of a step as jobs, bound to a trainer's variables. */
import type { DType } from '../../ir/dtype.js';
import { extract } from '../../ir/extract.js';
import type { Value } from '../../ir/graph.js';
import type { Tensor } from '../../ir/tensor.js';
import { tensorOf } from '../../ir/tensor-tools.js';
import { tensorType } from '../../ir/value-type.js';
import { recognize } from '../../passes/recognize/index.js';
import type { Variable } from '../../runtime/backend.js';
import { jobOf } from '../../runtime/engine.js';
import type { Job } from '../../runtime/job.js';
import type { Objective } from './objective.js';
import {
  appendAccumulation,
  appendGradientPhase,
  appendSquaredNorm,
  appendStatisticFaults,
  appendUpdatePhase,
  commitStatistics,
  type GradientPart,
  makeTableGradientsSparse,
  StepBuilder,
} from './phases.js';
import { cellName, type Setup } from './setup.js';

/** Gives the variable of each cell. */
export type Variables = Pick<ReadonlyMap<string, Variable>, 'get'>;

/** A job that takes a batch. */
export interface BatchProgram extends Pick<Objective, 'batch' | 'weighted'> {
  readonly job: Job;
}

export function bind(b: StepBuilder, results: readonly Value[], variables: Variables): Job {
  const bound = new Map(Array.from(b.reads, ([name, input]) => [input, variables.get(name)]));
  return jobOf(extract(b.graph, { outputs: [...results, ...b.writes.values()] }).graph, {
    reads: b.graph.inputs.map((input) => bound.get(input)),
    writes: [...results.map(() => undefined), ...Array.from(b.writes.keys(), (name) => variables.get(name))],
  });
}

/** Once the backward pass reads the parts of an op, it is too late to join them. */
export function recognized(setup: Setup, objective: Objective): Objective {
  if (!setup.recognizes) return objective;
  const { graph, fetches } = objective;
  const found = recognize(
    graph,
    fetches.map(({ value }) => value),
  );
  if (!found) return objective;
  const moved = fetches.map((fetch) => ({ ...fetch, value: found.copies.get(fetch.value) as Value }));
  return { ...objective, graph: found.graph, fetches: moved };
}

/**
 * Gives the objective's results, the batch's count if there are rounds, the faults in the running statistics if there
 * are any, the gradients' squared norm, and what is fetched. It changes scratch cells alone.
 */
export function gradientProgram(setup: Setup, objective: Objective, variables: Variables): BatchProgram {
  const b = new StepBuilder(setup);
  const { results, fetched } = appendGradientPhase(b, recognized(setup, objective));
  makeTableGradientsSparse(b);
  if (setup.statistics.length > 0) results.push(appendStatisticFaults(b));
  const { batch, weighted } = objective;
  return { batch, weighted, job: bind(b, [...results, appendSquaredNorm(b, 'gradient'), ...fetched], variables) };
}

export function forwardProgram(
  setup: Setup,
  { graph, batch, weighted }: Objective,
  variables: Variables,
): BatchProgram {
  const reads = [...batch.map(() => undefined), ...setup.held.map((name) => variables.get(name))];
  return { batch, weighted, job: jobOf(graph, { reads }) };
}

/** A job that takes no batch, but scalars that follow from a `Moment`. */
export interface ScalarProgram<Moment> {
  readonly job: Job;
  scalarsAt(moment: Moment): Tensor[];
}

/** Adds a scalar input, and says how it is computed. */
type Feed<Moment> = (type: DType, compute: (moment: Moment) => number | boolean) => Value;

function scalarProgram<Moment>(
  setup: Setup,
  variables: Variables,
  build: (b: StepBuilder, fed: Feed<Moment>) => void,
): ScalarProgram<Moment> {
  const b = new StepBuilder(setup);
  b.phase = 'update';
  const sources: ((moment: Moment) => Tensor)[] = [];
  build(b, (type, compute) => {
    sources.push((moment) => tensorOf(type, [compute(moment)], []));
    return b.graph.addInput(b.freshName('scalar'), tensorType(type, []));
  });
  return { job: bind(b, [], variables), scalarsAt: (moment) => sources.map((source) => source(moment)) };
}

export interface AccumulationMoment {
  readonly isFirst: boolean;
  /** Of the new batch, in all that the round has counted. */
  readonly share: number;
}

export function accumulationProgram(setup: Setup, variables: Variables): ScalarProgram<AccumulationMoment> {
  return scalarProgram(setup, variables, (b, fed) => {
    const types = new Set(setup.weights.map((name) => b.read(cellName(name, 'gradient')).dtype));
    const shares = new Map(Array.from(types, (type) => [type, fed(type, ({ share }) => share)]));
    const isFirst = fed('bool', (moment) => moment.isFirst);
    appendAccumulation(b, isFirst, (type) => shares.get(type) as Value);
    commitStatistics(b);
  });
}

/** Gives the squared norm of a round's mean gradient. */
export function roundNormJob(setup: Setup, variables: Variables): Job {
  const b = new StepBuilder(setup);
  b.phase = 'update';
  return bind(b, [appendSquaredNorm(b, 'accumulated')], variables);
}

/** Gives each weight's gradient. */
export function gradientsJob(setup: Setup, part: GradientPart, variables: Variables): Job {
  const b = new StepBuilder(setup);
  const gradients = setup.weights.map((name) => b.readGradient(name, part));
  return bind(b, gradients, variables);
}

export interface UpdateMoment {
  /** How many updates came before. */
  readonly updates: number;
  readonly scale: number;
}

export function updateProgram(setup: Setup, variables: Variables): ScalarProgram<UpdateMoment> {
  return scalarProgram(setup, variables, (b, fed) => {
    appendUpdatePhase(b, {
      clock: (group, type) => ({
        rate: fed(type, ({ updates }) => setup.groups[group].rate(updates)),
        count: () => fed(type, ({ updates }) => updates + 1),
        correction: (beta) => fed(type, ({ updates }) => 1 - beta ** (updates + 1)),
      }),
      scale: (type) => fed(type, ({ scale }) => scale),
    });
    if (setup.accumulate === 1) commitStatistics(b);
  });
}
