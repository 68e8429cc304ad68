/** Holds a model's gradients against finite differences of its outputs. */
import { chooseValues, differentiate } from '../../autograd/differentiate.js';
import { isRandom } from '../../autograd/recompute.js';
import { GraphBuilder } from '../../ir/builder.js';
import { isFloat } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import type { Value } from '../../ir/graph.js';
import { type Feeds, Model, type Results, toData } from '../../ir/model.js';
import { Random } from '../../ir/random.js';
import { replay } from '../../ir/rebuild.js';
import { Tensor } from '../../ir/tensor.js';
import { numbersOf } from '../../ir/tensor-tools.js';
import type { RunOptions } from '../../runtime/engine.js';
import { Executor } from '../../runtime/executor.js';
import { widen, widenData } from './in-float64.js';

/** What `checkGradients` checks, and how strictly. */
export interface GradientCheckOptions extends Pick<RunOptions, 'backend' | 'threads'> {
  /** The model's float outputs by default. */
  readonly of?: readonly string[];
  /** The model's float inputs and its parameters by default. */
  readonly wrt?: readonly string[];
  /** Moves all of `wrt` at once, which takes two runs in all, not two for each. */
  readonly together?: boolean;
  /** About how far each element moves. It is 1e-6 by default. */
  readonly step?: number;
  /** The greatest relative error that passes. It is 1e-4 by default. */
  readonly tolerance?: number;
  /** Decides the random directions, and what random ops draw. It is 0 by default. */
  readonly seed?: number;
}

/** What `checkGradients` found. */
export interface GradientCheck {
  readonly passed: boolean;
  /** For each direction: the values that moved, and the slope by the gradient and by the finite difference. */
  readonly slopes: readonly {
    readonly wrt: readonly string[];
    readonly analytic: number;
    readonly numeric: number;
    readonly passed: boolean;
  }[];
}

/** The rounding error that is allowed for in a float64 output, relative to its size: some hundreds of roundings. */
const ROUNDING_NOISE = 256 * Number.EPSILON;

type Named = Record<string, Tensor>;
const byName = (names: readonly string[], make: (name: string) => Tensor): Named =>
  Object.fromEntries(names.map((name) => [name, make(name)]));
const mapTensor = (x: Tensor, change: (element: number) => number): Tensor =>
  new Tensor('float64', Float64Array.from(numbersOf(x), change), x.dims);

/** Sums a term over the elements of all tensors in `weights`. */
function weightedSum(weights: Named, terms: (name: string) => (weight: number, i: number) => number): number {
  return Object.entries(weights).reduce((total, [name, { data }]) => {
    const term = terms(name);
    return (data as Float64Array).reduce((sum, weight, i) => sum + term(weight, i), total);
  }, 0);
}

/** The model with one more input for each of `wrt`, which is added to that value. */
function withNudges(model: Model, of: readonly string[], wrt: readonly string[], suffix: string): Model {
  const b = new GraphBuilder();
  const nudge = (value: Value, copy: Value) =>
    wrt.reduce(
      (sum, name) => (model.value(name) === value ? b.add(sum, b.graph.addInput(name + suffix, value.type)) : sum),
      copy,
    );
  const moved = new Set(wrt.map((name) => model.value(name)));
  const copyOf = replay(model.graph, b, {
    source: (value) => {
      if (!moved.has(value)) return undefined;
      const { name, constant, overridable, type } = value;
      const copy = constant ? b.graph.addConstant(name, constant) : b.graph.addInput(name, type);
      return nudge(value, Object.assign(copy, { overridable, known: undefined }));
    },
    op: (op, inputs) => b.copy(op, inputs).map((copy, position) => nudge(op.outputs[position], copy)),
  });
  b.graph.outputs = of.map((name) => b.identity(copyOf(model.value(name))));
  return new Model(b.graph, { outputs: b.graph.outputs.map(({ name }) => ({ name })) });
}

/**
 * Checks a model's gradients at `feeds`, by central differences along random directions, on a float64 copy of the
 * model. A feed that sits on a kink may fail although the gradients are right.
 */
export async function checkGradients(
  model: Model<unknown, unknown>,
  feeds: Feeds,
  options: GradientCheckOptions = {},
): Promise<GradientCheck> {
  if (!(model instanceof Model)) fail('INVALID_ARGUMENT', 'checkGradients needs a model, from loadModel or build.');
  const { backend = 'reference', threads, step = 1e-6, tolerance = 1e-4, seed = 0 } = options;
  if (!(step > 0 && tolerance >= 0)) fail('INVALID_ARGUMENT', '"step" must be above 0, and "tolerance" not below.');
  const floats = (names: readonly string[]) =>
    names.filter((name) => {
      const { type } = model.value(name);
      return type.kind === 'tensor' && isFloat(type.dtype);
    });
  const { of, wrt } = chooseValues(model, {
    of: options.of ?? floats(model.outputs.map(({ name }) => name)),
    wrt: options.wrt ?? floats([...model.inputs.map(({ name }) => name), ...model.parameters.keys()]),
  });
  if (floats([...of, ...wrt]).length < of.length + wrt.length) {
    fail('TYPE_MISMATCH', 'checkGradients moves and compares tensors only, not sequences or optionals.');
  }

  const wide = new Model(widen(model.graph), { outputs: model.outputs.map(({ name }) => ({ name })) });
  const wideFeeds = Object.fromEntries(Object.entries(feeds).map(([name, feed]) => [name, widenData(toData(feed))]));
  let suffix = '.check';
  while ([...of, ...wrt].some((name) => wide.values.has(name + suffix))) suffix += '_';
  const suffixed = (tensors: Named) => Object.fromEntries(Object.entries(tensors).map(([key, x]) => [key + suffix, x]));
  const using = async <T>(subject: Model, work: (executor: Executor) => Promise<T>): Promise<T> => {
    const executor = await Executor.create(subject, { backend, threads, seed });
    return work(executor).finally(() => executor.dispose());
  };
  const random = new Random(seed);
  const draw = (like: Tensor) => mapTensor(like, () => random.normal());

  const center: Results = await using(wide, (executor) =>
    executor.run(wideFeeds, { outputs: [...new Set([...of, ...wrt])] }),
  );
  const weights = byName(of, (name) => draw(center[name]));
  const gradients = await using(differentiate(wide, { of, wrt, suffix }), (executor) =>
    executor.run({ ...wideFeeds, ...suffixed(weights) }),
  );
  const nudged = withNudges(wide, of, wrt, suffix);
  const still = byName(wrt, (name) => mapTensor(center[name], () => 0));

  return using(nudged, async (executor) => {
    const slopes: GradientCheck['slopes'][number][] = [];
    for (const names of options.together ? [wrt] : wrt.map((name) => [name])) {
      const direction = byName(names, (name) => draw(center[name]));
      const runAt = async (distance: number) => {
        const moves = byName(names, (name) => mapTensor(direction[name], (x) => x * distance));
        const run = (runner: Executor) => runner.run({ ...wideFeeds, ...suffixed({ ...still, ...moves }) });
        // Each executor's first run draws the same numbers.
        const results = await (nudged.graph.ops.some(isRandom) ? using(nudged, run) : run(executor));
        return (name: string) => numbersOf(results[nudged.outputs[of.indexOf(name)].name]);
      };
      const ahead = await runAt(step);
      const behind = await runAt(-step);
      // An output that does not move may be infinite, as a masked logit is.
      const numeric = weightedSum(weights, (name) => {
        const high = ahead(name);
        const low = behind(name);
        return (weight, i) => (high[i] === low[i] ? 0 : (weight * (high[i] - low[i])) / (2 * step));
      });
      const noise = weightedSum(weights, (name) => {
        const high = ahead(name);
        const low = behind(name);
        return (weight, i) =>
          high[i] === low[i] ? 0 : (Math.abs(weight) * (Math.abs(high[i]) + 1) * ROUNDING_NOISE) / step;
      });
      const analytic = weightedSum(direction, (name) => {
        const gradient = numbersOf(gradients[name + suffix]);
        return (weight, i) => weight * gradient[i];
      });
      const allowed = tolerance * Math.max(Math.abs(analytic), Math.abs(numeric)) + noise + ROUNDING_NOISE / step;
      slopes.push({
        wrt: names,
        analytic,
        numeric,
        passed: Math.abs(analytic - numeric) <= allowed && allowed < Infinity,
      });
    }
    return { passed: slopes.every(({ passed }) => passed), slopes };
  });
}
