/** The optimizers, with PyTorch's formulas and defaults. A setting that is zero adds no op and no state. */
import type { GraphBuilder } from '../../ir/builder.js';
import { fail } from '../../ir/errors.js';
import type { Value } from '../../ir/graph.js';
import { checkNumber } from '../settings.js';
import {
  type Clock,
  type CommonSettings,
  makeOptimizer,
  type Optimizer,
  type OptimizerOptions,
  type Rule,
} from './optimizer.js';

/** `x + factor * y` */
const plus = (b: GraphBuilder, x: Value, factor: number, y: Value): Value =>
  factor === 0 ? x : b.add(x, b.mul(y, factor));

/** One step of a moving average that keeps `beta` of its past. */
const averaged = (b: GraphBuilder, past: Value, beta: number, x: Value): Value =>
  plus(b, b.mul(past, beta), 1 - beta, x);

export interface SgdSettings extends CommonSettings {
  readonly momentum?: number;
  readonly dampening?: number;
  readonly nesterov?: boolean;
}

/** Stochastic gradient descent. The learning rate is 0.001 by default, and there is no momentum. */
export function sgd(options: OptimizerOptions<SgdSettings> = {}): Optimizer {
  const defaults = { learningRate: 1e-3, weightDecay: 0, momentum: 0, dampening: 0, nesterov: false };
  return makeOptimizer<SgdSettings>(
    'sgd',
    options,
    defaults,
    ({ weightDecay, momentum, dampening, nesterov }): Rule => {
      if (nesterov && (momentum === 0 || dampening !== 0))
        fail('INVALID_ARGUMENT', 'nesterov needs a momentum, and no dampening.');
      return {
        slots: momentum ? { velocity: 0 } : {},
        begin(b, clock) {
          // The first gradient is not damped.
          const share = dampening ? b.sub(1, b.mul(b.sign(b.sub(clock.count(), 1)), dampening)) : undefined;
          return (weight, gradient, slots) => {
            let direction = plus(b, gradient, weightDecay, weight);
            if (momentum) {
              slots.velocity = plus(b, share ? b.mul(direction, share) : direction, momentum, slots.velocity);
              direction = nesterov ? plus(b, direction, momentum, slots.velocity) : slots.velocity;
            }
            return b.sub(weight, b.mul(direction, clock.rate));
          };
        },
      };
    },
  );
}

export interface LambSettings extends CommonSettings {
  readonly betas?: readonly [number, number];
  readonly epsilon?: number;
}

export interface AdamSettings extends LambSettings {
  readonly amsgrad?: boolean;
}

/** What Adam, AdamW and Lamb share: the ratio of the two moments. */
function moments({ betas, epsilon, amsgrad }: Required<LambSettings> & AdamSettings) {
  if (!Array.isArray(betas) || betas.length !== 2) fail('INVALID_ARGUMENT', 'betas must be a list of two numbers.');
  const [first, second] = betas.map((beta) => checkNumber('each of betas', beta, 'at least 0 and below 1'));
  return {
    slots: { mean: 0, meanSquare: 0, ...(amsgrad && { greatestSquare: 0 }) },
    /** Both bias corrections are moved into two scalars, which leaves one root and one division for each element. */
    begin(b: GraphBuilder, clock: Clock, factor: Value | number) {
      const root = b.sqrt(clock.correction(second));
      const scale = b.div(b.mul(root, factor), clock.correction(first));
      const floor = b.mul(root, epsilon);
      return (gradient: Value, slots: Record<string, Value>): Value => {
        slots.mean = averaged(b, slots.mean, first, gradient);
        slots.meanSquare = averaged(b, slots.meanSquare, second, b.mul(gradient, gradient));
        if (amsgrad) slots.greatestSquare = b.max([slots.greatestSquare, slots.meanSquare]);
        return b.div(b.mul(slots.mean, scale), b.add(b.sqrt(slots.greatestSquare ?? slots.meanSquare), floor));
      };
    },
  };
}

const ADAM_DEFAULTS = { learningRate: 1e-3, weightDecay: 0, betas: [0.9, 0.999], epsilon: 1e-8 } as const;

/** Adam. The learning rate is 0.001 by default. `weightDecay` is added to the gradient. */
export function adam(options: OptimizerOptions<AdamSettings> = {}): Optimizer {
  return makeOptimizer<AdamSettings>('adam', options, { ...ADAM_DEFAULTS, amsgrad: false }, (settings) => {
    const { slots, begin } = moments(settings);
    return {
      slots,
      begin(b, clock) {
        const change = begin(b, clock, clock.rate);
        return (weight, gradient, state) =>
          b.sub(weight, change(plus(b, gradient, settings.weightDecay, weight), state));
      },
    };
  });
}

/** Adam with `weightDecay`, 0.01 by default, applied to the weights themselves. */
export function adamw(options: OptimizerOptions<AdamSettings> = {}): Optimizer {
  const defaults = { ...ADAM_DEFAULTS, weightDecay: 0.01, amsgrad: false };
  return makeOptimizer<AdamSettings>('adamw', options, defaults, (settings) => {
    const { slots, begin } = moments(settings);
    return {
      slots,
      begin(b, clock) {
        const change = begin(b, clock, clock.rate);
        const kept = b.sub(1, b.mul(clock.rate, settings.weightDecay));
        return (weight, gradient, state) => b.sub(b.mul(weight, kept), change(gradient, state));
      },
    };
  });
}

/** Lamb (You et al., 2019): AdamW's step, scaled for each weight so that its norm is the rate times the weight's. */
export function lamb(options: OptimizerOptions<LambSettings> = {}): Optimizer {
  return makeOptimizer<LambSettings>('lamb', options, { ...ADAM_DEFAULTS, epsilon: 1e-6 }, (settings) => {
    const { slots, begin } = moments(settings);
    return {
      slots,
      begin(b, clock) {
        const change = begin(b, clock, 1);
        return (weight, gradient, state) => {
          const direction = plus(b, change(gradient, state), settings.weightDecay, weight);
          const [own, other] = [weight, direction].map((x) => b.sqrt(b.reduceSumSquare(x, { keepdims: false })));
          const trust = b.where(b.greater(b.min([own, other]), 0), b.div(own, other), 1);
          return b.sub(weight, b.mul(direction, b.mul(trust, clock.rate)));
        };
      },
    };
  });
}

export interface RmspropSettings extends CommonSettings {
  readonly alpha?: number;
  readonly epsilon?: number;
  readonly momentum?: number;
  readonly centered?: boolean;
}

/** RMSProp. The learning rate is 0.01 by default. */
export function rmsprop(options: OptimizerOptions<RmspropSettings> = {}): Optimizer {
  const defaults = { learningRate: 0.01, weightDecay: 0, alpha: 0.99, epsilon: 1e-8, momentum: 0, centered: false };
  return makeOptimizer<RmspropSettings>(
    'rmsprop',
    options,
    defaults,
    ({ weightDecay, alpha, epsilon, momentum, centered }) => {
      checkNumber('alpha', alpha, 'from 0 to 1');
      return {
        slots: { meanSquare: 0, ...(centered && { mean: 0 }), ...(momentum > 0 && { velocity: 0 }) },
        begin: (b, clock) => (weight, given, slots) => {
          const gradient = plus(b, given, weightDecay, weight);
          slots.meanSquare = averaged(b, slots.meanSquare, alpha, b.mul(gradient, gradient));
          if (centered) slots.mean = averaged(b, slots.mean, alpha, gradient);
          // Rounding can take the difference below zero.
          const variance = centered ? b.relu(b.sub(slots.meanSquare, b.mul(slots.mean, slots.mean))) : slots.meanSquare;
          const direction = b.div(gradient, b.add(b.sqrt(variance), epsilon));
          if (momentum) slots.velocity = plus(b, direction, momentum, slots.velocity);
          return b.sub(weight, b.mul(slots.velocity ?? direction, clock.rate));
        },
      };
    },
  );
}

export interface AdagradSettings extends CommonSettings {
  readonly lrDecay?: number;
  readonly initialAccumulatorValue?: number;
  readonly epsilon?: number;
}

/** Adagrad. The learning rate is 0.01 by default. */
export function adagrad(options: OptimizerOptions<AdagradSettings> = {}): Optimizer {
  const defaults = { learningRate: 0.01, weightDecay: 0, lrDecay: 0, initialAccumulatorValue: 0, epsilon: 1e-10 };
  return makeOptimizer<AdagradSettings>('adagrad', options, defaults, (settings) => ({
    slots: { sumOfSquares: settings.initialAccumulatorValue },
    begin(b, clock) {
      const { weightDecay, lrDecay, epsilon } = settings;
      const rate = lrDecay ? b.div(clock.rate, b.add(b.mul(b.sub(clock.count(), 1), lrDecay), 1)) : clock.rate;
      return (weight, given, slots) => {
        const gradient = plus(b, given, weightDecay, weight);
        slots.sumOfSquares = b.add(slots.sumOfSquares, b.mul(gradient, gradient));
        return b.sub(weight, b.div(b.mul(gradient, rate), b.add(b.sqrt(slots.sumOfSquares), epsilon)));
      };
    },
  }));
}
