/** What a checkpoint holds, once it is read. */
import { fail } from '../../ir/errors.js';
import type { Tensor } from '../../ir/tensor.js';
import type { Counters } from '../loop/counters.js';
import type { Position } from '../loop/progress.js';

/** The part of a weight that has its value after the best epoch. */
export const BEST = 'best';

export interface SavedState extends Counters {
  readonly seed: number;
  readonly position: Position | undefined;
  /** The tensors that are constants of the model, and have changed although they are not trained. */
  readonly untrained: readonly string[];
}

export interface Saved {
  readonly state: SavedState;
  readonly tensors: ReadonlyMap<string, Tensor>;
}

const isCount = (value: number): boolean => Number.isSafeInteger(value) && value >= 0;

function isPosition(position: Position | null): boolean {
  const lists = [position?.epochs, position?.totals?.sums, position?.totals?.weights];
  return position !== null && isCount(position.batch) && lists.every(Array.isArray);
}

export function parseState(given: object): SavedState {
  const { steps, updates, roundBatches, roundCount, seed, position, untrained } = given as SavedState;
  const isSound =
    [steps, updates, roundBatches].every(isCount) &&
    [roundCount, seed].every(Number.isFinite) &&
    Array.isArray(untrained) &&
    (position === undefined || isPosition(position));
  if (!isSound) fail('INVALID_FILE', "the checkpoint's state is damaged.");
  return { steps, updates, roundBatches, roundCount, seed, position, untrained };
}
