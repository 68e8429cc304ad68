/** Where a training stands. A round is the batches whose gradients make one update. */
export interface Counters {
  /** How many batches it has learnt from. */
  readonly steps: number;
  readonly updates: number;
  /** The batches of the round that is under way. */
  readonly roundBatches: number;
  /** What those count together. It is 0 where a checkpoint does not say: each then counts as the next batch does. */
  readonly roundCount: number;
}

export const NO_ROUND = { roundBatches: 0, roundCount: 0 } as const;
export const AT_START: Counters = { steps: 0, updates: 0, ...NO_ROUND };
