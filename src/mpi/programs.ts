/**
 * The jobs of a batch that ranks share. Each rank scales the terms of its loss by what they are of the whole batch's, so
 * that the plain sum of the ranks' gradients is the gradient of one process.
 */
import { findPath } from '../autograd/path.js';
import { GraphBuilder } from '../ir/builder.js';
import type { DType } from '../ir/dtype.js';
import { extract } from '../ir/extract.js';
import type { Op, Value } from '../ir/graph.js';
import { isOp } from '../ir/match.js';
import { type Dims, sizeOf } from '../ir/shape.js';
import { tensorType } from '../ir/value-type.js';
import { castTo } from '../ops/core/shape-tools.js';
import { replayWithRanks } from '../passes/rewrite-model.js';
import { jobOf } from '../runtime/engine.js';
import type { Job } from '../runtime/job.js';
import { countLabels } from '../train/losses/count.js';
import type { Fetch } from '../train/step/fetches.js';
import type { Objective } from '../train/step/objective.js';
import { appendGradientPhase, appendSquaredNorm, appendStatisticFaults, StepBuilder } from '../train/step/phases.js';
import { type BatchProgram, bind, recognized, type Variables } from '../train/step/programs.js';
import type { Setup } from '../train/step/setup.js';
import { hasFixedSlope, isClassLoss, type Joint, Terms } from './terms.js';

export interface Term {
  readonly joint: Joint;
  readonly type: DType;
  readonly dims: Dims;
}

/** Its job takes the rank's rows, and gives the terms. */
export interface SharedProgram extends BatchProgram {
  readonly terms: readonly Term[];
  /** Takes the terms of the whole batch. Gives the objective's results. */
  readonly finish: Job;
}

/** A term of the loss. It enters a rank's loss as `offset + scale * term`, or without a gradient as `offset`. */
export interface LossTerm extends Term {
  readonly hasGradient: boolean;
  /** Its place among the results of `ahead`, if the gradient depends on its value for the whole batch. */
  readonly ahead: number | undefined;
}

/** Where a fetched value comes from: the rank's own rows, the sum over all ranks, or `finish`. */
export type FetchSource = 'own' | 'sum' | 'finish';

/**
 * Its job also takes the rank's share of the rows, and the offset and the scale of each term of the loss. It gives the
 * rank's loss before the terms, and what it fetches after them. It writes the rank's part of gradients and statistics.
 */
export interface SharedStep extends SharedProgram {
  /** Runs before it, on the rows alone. For most losses it only counts labels. */
  readonly ahead: Job;
  readonly lossTerms: readonly LossTerm[];
  readonly fetches: readonly FetchSource[];
}

/** The objective in a builder, with each mean of rows as a sum and a count. */
interface Parts {
  readonly b: GraphBuilder;
  readonly batch: readonly Value[];
  readonly held: readonly Value[];
  readonly results: readonly Value[];
  readonly statistics: readonly Value[];
  readonly fetches: readonly Fetch[];
  readonly terms: Terms;
}

/** A rank whose labels are all ignored has no mean, but it has a sum. */
function meanAsQuotient(b: GraphBuilder, op: Op, inputs: Op['inputs']): Value[] | undefined {
  const [x, axes] = inputs as Value[];
  if (isOp(op, 'ReduceMean')) {
    const sum = b.reduceSum(x, axes, { keepdims: op.attrs.keepdims });
    return [b.div(sum, castTo(b, b.div(b.size(x), sizeOf(op.outputs[0].dims)), x.dtype))];
  }
  if (!isClassLoss(op) || (op.attrs as { reduction: string }).reduction !== 'mean') return undefined;
  const summing = Object.assign(op.withAttributes({ reduction: 'sum' }), { outputCount: op.outputCount });
  const [sum, ...rest] = b.copy(summing, inputs);
  return [b.div(sum, castTo(b, countLabels(b, sum.producer as Op), sum.dtype)), ...rest];
}

function partsOf({ graph, batch, statistics, fetches }: Objective): Parts {
  const resultCount = graph.outputs.length - statistics.length;
  const wanted = [...graph.outputs.slice(0, resultCount), ...fetches.map(({ value }) => value)];
  const original = new Terms(graph, graph.inputs.slice(0, batch.length));
  const reductions = new Set(original.of(wanted.filter((value) => original.isReduced(value))));
  const b = new GraphBuilder();
  b.reserveNames(graph.ops.map(({ name }) => name));
  const copyOf = replayWithRanks(graph, b, {
    op: (op, inputs) => (reductions.has(op.outputs[0]) ? meanAsQuotient(b, op, inputs) : undefined),
  });
  const inputs = graph.inputs.map(copyOf);
  const outputs = graph.outputs.map(copyOf);
  return {
    b,
    batch: inputs.slice(0, batch.length),
    held: inputs.slice(batch.length),
    results: outputs.slice(0, resultCount),
    statistics: outputs.slice(resultCount),
    fetches: fetches.map((fetch) => ({ ...fetch, value: copyOf(fetch.value) })),
    terms: new Terms(b.graph, inputs.slice(0, batch.length)),
  };
}

function jobFor({ b, held }: Parts, variables: Variables, fed: readonly Value[], outputs: readonly Value[]): Job {
  const { graph } = extract(b.graph, { inputs: [...fed, ...held], outputs });
  return jobOf(graph, { reads: [...fed.map(() => undefined), ...held.map(({ name }) => variables.get(name))] });
}

const describe = (terms: Terms, value: Value): Term => ({
  joint: terms.jointOf(value) as Joint,
  type: value.dtype,
  dims: value.dims,
});

export function sharedEvaluation(objective: Objective, variables: Variables): SharedProgram {
  const parts = partsOf(objective);
  const terms = parts.terms.of(parts.results);
  return {
    batch: objective.batch,
    weighted: objective.weighted,
    job: jobFor(parts, variables, parts.batch, terms),
    terms: terms.map((value) => describe(parts.terms, value)),
    finish: jobFor(parts, variables, terms, parts.results),
  };
}

const LINEAR = ['Add', 'Sub', 'Sum', 'Mean', 'Neg', 'ReduceSum', 'ReduceMean', 'Concat', 'Gather'] as const;
const MOVING = ['Identity', 'Cast', 'Reshape', 'Flatten', 'Squeeze', 'Unsqueeze'] as const;

/** Whether the slope of the loss along these terms is the same whatever their values. */
function isLinearIn({ b, terms }: Parts, loss: Value, varying: readonly Value[]): boolean {
  const path = findPath(b.graph, [loss], varying);
  return terms.behind([loss]).every((value) => {
    const op = value.producer;
    if (!op || !path.has(value) || terms.jointOf(value)) return true;
    const [first, second] = op.inputs.map((input) => !!input && path.has(input));
    if (isOp(op, 'Mul')) return !(first && second);
    return isOp(op, 'Div') ? !second : isOp(op, ...LINEAR, ...MOVING);
  });
}

/** Gives what each value would be if the terms had these stand-ins. */
function substituting({ b, terms }: Parts, standIns: ReadonlyMap<Value, Value>): (value: Value) => Value {
  const copies = new Map(standIns);
  const copyOf = (value: Value): Value => {
    const op = value.producer;
    if (op && !copies.has(value) && terms.isReduced(value) && !terms.jointOf(value)) {
      const inputs = op.inputs.map((input) => input && copyOf(input));
      b.copy(op, inputs).forEach((copy, position) => void copies.set(op.outputs[position], copy));
    }
    return copies.get(value) ?? value;
  };
  return copyOf;
}

function sourceOf(terms: Terms, { value, isGradient }: Fetch): FetchSource {
  if (isGradient) return terms.hasRows(value) ? 'own' : 'sum';
  return terms.isReduced(value) ? 'finish' : 'own';
}

/** The rank's part of the loss, with the inputs that it adds to the builder, and the terms that have to be known first. */
function appendOwnLoss(parts: Parts, weightCount: number) {
  const { b, terms, held, fetches } = parts;
  const [loss] = parts.results;
  const asked = fetches.filter(({ isGradient }) => isGradient).map(({ value }) => value);
  const path = findPath(b.graph, [loss], [...held.slice(0, weightCount), ...asked]);
  const values = terms.of([loss]);
  const varying = values.filter((value) => path.has(value));
  const isLinear = isLinearIn(parts, loss, varying);
  const canWait = (value: Value) => isLinear && path.has(value) && hasFixedSlope(terms.jointOf(value) as Joint);
  const ahead = values.filter((value) => !canWait(value));

  const fed: Value[] = [];
  const feed = (type: DType, dims: Dims) => {
    fed.push(b.graph.addInput(b.freshName('replicas'), tensorType(type, dims)));
    return fed.at(-1) as Value;
  };
  const share = feed('float64', []);
  const standIn = (value: Value) => {
    const offset = feed(value.dtype, value.dims);
    return path.has(value) ? b.add(offset, b.mul(feed(value.dtype, value.dims), value)) : offset;
  };
  const copyOf = substituting(parts, new Map(values.map((value) => [value, standIn(value)])));
  const lossTerms = values.map((value) => ({
    ...describe(terms, value),
    hasGradient: path.has(value),
    ahead: canWait(value) ? undefined : ahead.indexOf(value),
  }));
  // By its share, so that a penalty on the weights counts once in the sum.
  const byShare = (value: Value) => b.mul(copyOf(value), castTo(b, share, value.dtype));
  return { fed, ahead, lossTerms, copyOf, byShare };
}

/** After the objective's results come the checks of the summed statistics and gradients, and what it fetches. */
function finishingJob(
  setup: Setup,
  variables: Variables,
  parts: Parts,
  terms: readonly Value[],
  outputs: readonly Value[],
): Job {
  const { graph } = extract(parts.b.graph, { inputs: [...terms, ...parts.held], outputs });
  const b = new StepBuilder(setup);
  const isHeld = new Set(graph.inputs.slice(terms.length));
  const copyOf = replayWithRanks(graph, b, { source: (value) => (isHeld.has(value) ? b.read(value.name) : undefined) });
  b.phase = 'update';
  const faults = setup.statistics.length > 0 ? [appendStatisticFaults(b)] : [];
  const checks = [...faults, appendSquaredNorm(b, 'gradient')];
  return bind(b, graph.outputs.map(copyOf).toSpliced(parts.results.length, 0, ...checks), variables);
}

export function sharedStep(setup: Setup, objective: Objective, variables: Variables): SharedStep {
  const parts = partsOf(recognized(setup, objective));
  const { b, batch, held, results } = parts;
  const sources = parts.fetches.map((fetch) => sourceOf(parts.terms, fetch));
  const finished = [...results, ...parts.fetches.filter((_, i) => sources[i] === 'finish').map(({ value }) => value)];
  const terms = parts.terms.of(finished);
  const { fed, ahead, lossTerms, copyOf, byShare } = appendOwnLoss(parts, setup.weights.length);
  const fetches = parts.fetches
    .filter((_, i) => sources[i] !== 'finish')
    .map((fetch) => ({ ...fetch, value: copyOf(fetch.value) }));
  const statistics = parts.statistics.map((value) => byShare(value));
  const { graph, copies } = extract(b.graph, {
    inputs: [...batch, ...fed, ...held],
    outputs: [byShare(results[0]), ...terms, ...statistics],
    keep: fetches.map(({ value }) => value),
  });

  const step = new StepBuilder(setup);
  const made = appendGradientPhase(step, {
    ...objective,
    graph,
    batch: [...objective.batch, ...fed.map(({ name, type }) => ({ name, type, expectsNaN: false }))],
    fetches: fetches.map((fetch) => ({ ...fetch, value: copies.get(fetch.value) as Value })),
  });
  return {
    batch: objective.batch,
    weighted: objective.weighted,
    job: bind(step, [...made.results, ...made.fetched], variables),
    terms: terms.map((value) => describe(parts.terms, value)),
    finish: finishingJob(setup, variables, parts, terms, finished),
    ahead: jobFor(parts, variables, batch, ahead),
    lossTerms,
    fetches: sources,
  };
}
