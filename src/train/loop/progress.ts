/** All that `fit` has to remember, so that it can be resumed. */
import { fail } from '../../ir/errors.js';
import type { Tensor } from '../../ir/tensor.js';
import type { Scores, Totals } from './evaluate.js';

/** The means over an epoch's batches, each from before its update. */
export interface EpochResult extends Scores {
  /** Counted from 1. */
  readonly epoch: number;
  /** The scores on the validation data, after the epoch. */
  readonly validation?: Scores;
}

/** What a run reads. An id is missing where the data is a stream without a name, or a checkpoint does not say. */
export interface Reading {
  /** How the data is cut and ordered. */
  readonly layout: string;
  readonly dataId?: string;
  readonly validationId?: string;
}

/** Plain data, as it stands in a checkpoint. */
export interface Position extends Reading {
  readonly epochs: EpochResult[];
  /** The batches that are done of the epoch under way, and their totals. */
  batch: number;
  totals: Totals;
  /** What shuffles that epoch. */
  key?: number;
  best?: { readonly epoch: number; readonly score: number };
}

export interface Progress {
  position?: Position;
  bestWeights?: ReadonlyMap<string, Tensor>;
}

const differ = (one: string | undefined, other: string | undefined): boolean =>
  one !== undefined && other !== undefined && one !== other;

/** Refuses to go on from a position that means something else in this data. */
export function checkResumable(earlier: Position, now: Reading): void {
  if (earlier.layout !== now.layout) {
    fail('CHECKPOINT_MISMATCH', `The run to resume had ${earlier.layout}. This one has ${now.layout}.`);
  }
  if (differ(earlier.dataId, now.dataId)) {
    fail('CHECKPOINT_MISMATCH', 'The run to resume had other data: its values, their order or their scaling differ.');
  }
  if (earlier.best && differ(earlier.validationId, now.validationId)) {
    fail('CHECKPOINT_MISMATCH', 'The run to resume chose its best epoch on other validation data.');
  }
}
