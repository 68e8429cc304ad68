import { GraphBuilder } from '../ir/builder.js';
import { fail, quote } from '../ir/errors.js';
import { extract } from '../ir/extract.js';
import type { Value } from '../ir/graph.js';
import { Model } from '../ir/model.js';
import { tensorOf } from '../ir/tensor-tools.js';
import { appendGradients } from './gradient-pass.js';
import { isDifferentiable } from './path.js';
import type { Recompute } from './recompute.js';

/** What `differentiate` differentiates, and how it names and computes the gradients. */
export interface DifferentiateOptions {
  /** Outputs or inner values. The model's float outputs by default. */
  readonly of?: readonly string[];
  /** Inputs, weights or inner values. The model's parameters by default. */
  readonly wrt?: readonly string[];
  /** Ends the name of each new input and output. It is `'.grad'` by default. */
  readonly suffix?: string;
  /**
   * Which values the backward pass computes again instead of keeping them: those in the builder's `recompute` scopes
   * (`'marked'`, the default), those and others that save much memory (`'auto'`), or `'none'`.
   */
  readonly recompute?: Recompute;
}

const RECOMPUTE_MODES: readonly Recompute[] = ['marked', 'auto', 'none'];

function checkNames(model: Model<unknown, unknown>, option: string, names: readonly string[]): string[] {
  if (!Array.isArray(names) || names.length === 0) {
    fail('INVALID_ARGUMENT', `${quote(option)} must list the name of at least one float value.`);
  }
  for (const name of names) {
    const value = model.value(name);
    if (!isDifferentiable(value.type)) {
      fail('TYPE_MISMATCH', `${quote(option)} names ${value}, but only floats have gradients.`);
    }
  }
  return [...new Set(names)];
}

/** The names that `of` and `wrt` stand for, checked. @internal */
export function chooseValues(
  model: Model<unknown, unknown>,
  { of, wrt }: DifferentiateOptions,
): Record<'of' | 'wrt', string[]> {
  const floats = (names: readonly string[]) => names.filter((name) => isDifferentiable(model.value(name).type));
  return {
    of: checkNames(model, 'of', of ?? floats(model.outputs.map(({ name }) => name))),
    wrt: checkNames(model, 'wrt', wrt ?? floats([...model.parameters.keys()])),
  };
}

/** The names of the new inputs and outputs, which have to be free. @internal */
export function portNames(model: Model<unknown, unknown>, names: readonly string[], suffix: string): string[] {
  const ports = names.map((name) => name + suffix);
  const taken = new Set(model.values.keys());
  for (const port of ports) {
    if (taken.has(port)) {
      const advice = `Give another suffix, such as ${quote(`${suffix}2`)}, and name no value in both "of" and "wrt".`;
      fail('NAME_CLASH', `${quote(port)} would name two values. ${advice}`);
    }
    taken.add(port);
  }
  return ports;
}

/** The gradient of a scalar is 1, unless it is fed. */
function addSeed(b: GraphBuilder, name: string, value: Value): Value {
  if (value.maybeShape?.length !== 0) return b.graph.addInput(name, value.type);
  const one = b.graph.addConstant(name, tensorOf(value.dtype, [1], []));
  return Object.assign(one, { overridable: value.type, known: undefined });
}

/**
 * Makes a model that also computes gradients. For each `y` in `of` it takes `y.grad`, which is 1 by default for a
 * scalar. For each `x` in `wrt` it gives `x.grad`. It can be run, saved and differentiated like any other.
 */
export function differentiate(model: Model<unknown, unknown>, options: DifferentiateOptions = {}): Model {
  if (!(model instanceof Model)) fail('INVALID_ARGUMENT', 'differentiate needs a model, from loadModel or build.');
  const { suffix = '.grad', recompute = 'marked' } = options;
  if (!RECOMPUTE_MODES.includes(recompute)) {
    fail('INVALID_ARGUMENT', `"recompute" must be one of ${RECOMPUTE_MODES.join(', ')}, not ${recompute}.`);
  }
  const { of, wrt } = chooseValues(model, options);
  const ports = portNames(model, [...of, ...wrt], suffix);

  const b = new GraphBuilder();
  b.reserveNames([...model.values.keys(), ...ports]);
  const { copyOf, gradients } = appendGradients(b, model.graph, {
    of: of.map((name) => model.value(name)),
    wrt: wrt.map((name) => model.value(name)),
    seed: (value, position) => addSeed(b, ports[position], value),
    recompute,
  });
  const results = gradients.map((gradient, position) => {
    // A gradient may be a seed, or serve several values, so each port gets a value of its own.
    b.phase = 'backward';
    return Object.assign(b.identity(gradient), { name: ports[of.length + position] });
  });
  const seeds = b.graph.constants.filter(({ overridable }) => overridable);
  const { graph } = extract(b.graph, {
    outputs: [...model.graph.outputs.map(copyOf), ...results],
    keep: [...Array.from(model.graph.values(), copyOf), ...seeds],
  });
  const outputs = [...model.details.outputs, ...results.map(({ name }) => ({ name }))];
  return new Model(graph, { outputs, origin: model.details.origin });
}
