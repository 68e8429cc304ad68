import { fail } from '../../ir/errors.js';

/** Counts a negative index from the end, and refuses one that is out of range. */
export function resolveIndex(index: number, length: number): number {
  if (!(index >= -length && index < length)) {
    fail('INDEX_OUT_OF_RANGE', `the index ${index} is out of range for an axis of length ${length}.`);
  }
  return index < 0 ? index + length : index;
}
