/** What an optimizer is: for each group of weights, a rule that builds their update out of ordinary ops. */
import type { GraphBuilder } from '../../ir/builder.js';
import { fail, quote } from '../../ir/errors.js';
import { Value } from '../../ir/graph.js';
import { checkKeys } from '../../ir/options.js';
import { sameShape } from '../../ir/shape.js';
import { checkNumber } from '../settings.js';
import { type Choices, type Selection, selectSome } from '../weights/selection.js';
import type { Schedule } from './schedules.js';

/** The scalars that change from update to update. They are inputs, so that no change plans or compiles anything. */
export interface Clock {
  /** The learning rate. */
  readonly rate: Value;
  /** The number of this update, from 1. */
  count(): Value;
  /** 1 - beta ^ count. In float32, the subtraction would leave few digits of it. */
  correction(beta: number): Value;
}

/** Gives the new weight. It reads the weight's state from `slots`, and puts the new state there. */
export type Update = (weight: Value, gradient: Value, slots: Record<string, Value>) => Value;

/** An optimizer's work for one group of weights. */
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

/**
 * Makes a function like `adam`, which takes the settings in `defaults`, and `groups`. `ruleFor` gets the settings of one
 * group, and gives the state to keep and the ops of an update.
 */
export function defineOptimizer<Settings extends { readonly learningRate: number }>(
  name: string,
  defaults: Settings,
  ruleFor: (settings: Omit<Settings, 'learningRate'>) => Rule,
): (
  options?: OptimizerOptions<Partial<Omit<Settings, 'learningRate'>> & Pick<CommonSettings, 'learningRate'>>,
) => Optimizer {
  if (typeof name !== 'string' || typeof defaults?.learningRate !== 'number' || typeof ruleFor !== 'function')
    fail(
      'INVALID_ARGUMENT',
      'defineOptimizer takes a name, defaults with a learningRate, and a function for the rule.',
    );
  return (options = {}) =>
    makeOptimizer<CommonSettings>(name, options, defaults as never, (settings) =>
      checkedRule(name, ruleFor(settings as never)),
    );
}

/** What else is kept for a weight. A slot cannot have one of these names. */
const OTHER_PARTS = ['gradient', 'accumulated', 'pending', 'best', 'ema'];

/** An update is written over the old contents, so a result of another type or shape must not get that far. */
function checkedRule(name: string, rule: Rule): Rule {
  const refuse = (problem: string) => fail('INVALID_ARGUMENT', `The optimizer ${quote(name)} ${problem}.`);
  if (typeof rule?.begin !== 'function' || !rule.slots) refuse('needs a rule with "slots" and "begin"');
  for (const [slot, first] of Object.entries(rule.slots)) {
    if (OTHER_PARTS.includes(slot) || slot.includes(':')) refuse(`cannot name a slot ${quote(slot)}`);
    checkNumber(`the first value of the slot ${quote(slot)}`, first, 'a finite number');
  }
  return {
    slots: rule.slots,
    begin(b, clock) {
      const update = rule.begin(b, clock);
      return (weight, gradient, slots) => {
        const next = update(weight, gradient, slots);
        const stray = Object.keys(slots).find((slot) => !Object.hasOwn(rule.slots, slot));
        if (stray) refuse(`sets the slot ${quote(stray)}, which it has not listed in "slots"`);
        for (const result of [next, ...Object.values(slots)]) {
          const fits =
            result instanceof Value && result.dtype === weight.dtype && sameShape(result.shape, weight.shape);
          if (!fits) refuse(`gives ${result} where it has to give the type and shape of ${weight}`);
        }
        return next;
      };
    },
  };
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
      if (key !== 'learningRate' && typeof defaults[key] === 'number')
        checkNumber(key, value, defaults[key] < 0 ? 'a finite number' : 'a number from 0 up');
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
