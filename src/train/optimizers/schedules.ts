/** Learning rates as functions of the number of updates so far. */
import { checkKeys } from '../../ir/options.js';
import { checkCount, checkNumber } from '../settings.js';

/** A learning rate for each number of updates so far, starting from 0. */
export type Schedule = (updates: number) => number;

/** Rises in a line to `rate` over the first `updates`. A schedule that is given as `rate` starts after them. */
export function warmUp(rate: number | Schedule, options: { readonly updates: number }): Schedule {
  checkKeys('warmUp', options, ['updates']);
  const length = checkNumber('updates', options.updates, 'a whole number from 0 up');
  const after = typeof rate === 'function' ? rate : () => rate;
  return (updates) => (updates < length ? (after(0) * (updates + 1)) / length : after(updates - length));
}

/** Falls along half a cosine from `rate` to `to`, which is 0 by default, over `updates`. It then stays there. */
export function cosineDecay(rate: number, options: { readonly updates: number; readonly to?: number }): Schedule {
  checkKeys('cosineDecay', options, ['updates', 'to']);
  const length = checkCount('updates', options.updates);
  const to = checkNumber('to', options.to ?? 0, 'a number from 0 up');
  return (updates) => to + ((rate - to) * (1 + Math.cos(Math.PI * Math.min(updates / length, 1)))) / 2;
}

/** Multiplies `rate` by `factor`, which is 0.1 by default, each time that `every` more updates are done. */
export function stepDecay(rate: number, options: { readonly every: number; readonly factor?: number }): Schedule {
  checkKeys('stepDecay', options, ['every', 'factor']);
  const every = checkCount('every', options.every);
  const factor = checkNumber('factor', options.factor ?? 0.1, 'a number from 0 up');
  return (updates) => rate * factor ** Math.floor(updates / every);
}
