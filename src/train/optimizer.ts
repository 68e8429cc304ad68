/** What an optimizer is: for each group of weights, a rule that builds their update out of ordinary ops. */
import type { GraphBuilder } from '../ir/builder.js';
import { fail, quote } from '../ir/errors.js';
import type { Value } from '../ir/graph.js';
import { checkKeys } from '../ir/options.js';
import type { Schedule } from './schedules.js';
import { type Choices, type Selection, selectSome } from './selection.js';
import { checkNumber } from './settings.js';

/** The scalars that change from update to update. They are inputs, so that no change plans or compiles anything. */
export interface Clock {
  readonly rate: Value;
  /** The number of this update, from 1. */
  count(): Value;
  /** 1 - beta ^ count. In float32, the subtraction would leave few digits of it. */
  correction(beta: number): Value;
}

/** Gives the new weight. It reads the weight's state from `slots`, and puts the new state there. */
export type Update = (weight: Value, gradient: Value, slots: Record<string, Value>) => Value;

export interface Rule {
  /** The tensors that are kept for each weight, with the number that each is first filled with. */
  readonly slots: Readonly<Record<string, number>>;
  /** Does the scalar arithmetic, once for all weights. */
  begin(b: GraphBuilder, clock: Clock): Update;
}

/** What every optimizer takes. */
export interface CommonSettings {
  /** A number, or a function of the number of updates so far. */
  readonly learningRate?: number | Schedule;
  readonly weightDecay?: number;
}

/** An optimizer's settings, and other settings for some of the weights. */
export type OptimizerOptions<Settings> = Settings & {
  readonly groups?: readonly (Settings & { readonly parameters: Selection })[];
};

export interface Group {
  readonly weights: readonly string[];
  readonly rate: Schedule;
  readonly rule: Rule;
}

type Recipe = Omit<Group, 'weights'>;

/** Made by `sgd`, `adam` and the like. It holds no state, so trainers can share one. */
export class Optimizer {
  readonly #usual: Recipe;
  readonly #special: readonly (Recipe & { readonly parameters: Selection })[];

  /** @internal */
  constructor(
    readonly name: string,
    usual: Recipe,
    special: readonly (Recipe & { readonly parameters: Selection })[],
  ) {
    [this.#usual, this.#special] = [usual, special];
  }

  /** Puts each trained weight into one group. A group may also name weights that are frozen. @internal */
  group(trained: readonly string[], all: Choices): Group[] {
    const left = new Set(trained);
    const isTrained = new Set(trained);
    const groups = this.#special.map(({ parameters, rate, rule }, position) => {
      const weights = selectSome(`groups[${position}].parameters`, parameters, all).filter((name) =>
        isTrained.has(name),
      );
      for (const name of weights) {
        if (!left.delete(name)) fail('INVALID_ARGUMENT', `${quote(name)} is in two of the optimizer's groups.`);
      }
      return { weights, rate, rule };
    });
    return [{ ...this.#usual, weights: [...left] }, ...groups];
  }
}

function scheduleOf(rate: number | Schedule): Schedule {
  if (typeof rate === 'function')
    return (updates) => checkNumber(`the learning rate after ${updates} updates`, rate(updates), 'a number from 0 up');
  checkNumber('learningRate', rate, 'a number from 0 up');
  return () => rate;
}

export function makeOptimizer<Settings extends CommonSettings>(
  name: string,
  options: OptimizerOptions<Settings>,
  defaults: Required<Settings>,
  ruleFor: (settings: Required<Settings>) => Rule,
): Optimizer {
  checkKeys(name, options, [...Object.keys(defaults), 'groups']);
  const recipe = (group: Partial<Settings>): Recipe => {
    const keys = Object.keys(defaults) as (keyof Settings & string)[];
    const entries = keys.map((key) => {
      const value = group[key] ?? options[key] ?? defaults[key];
      if (key !== 'learningRate' && typeof defaults[key] === 'number') checkNumber(key, value, 'a number from 0 up');
      return [key, value];
    });
    const settings = Object.fromEntries(entries);
    return { rate: scheduleOf(settings.learningRate), rule: ruleFor(settings) };
  };
  const special = (options.groups ?? []).map((group) => {
    checkKeys(`a group of ${name}`, group, [...Object.keys(defaults), 'parameters']);
    return { ...recipe(group), parameters: group.parameters };
  });
  return new Optimizer(name, recipe({}), special);
}
