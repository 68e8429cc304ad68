import type { Value } from '../../ir/graph.js';
import type { MethodsOf } from '../../ir/op-methods.js';
import { ITEM_OPS } from './items.js';
import { type MapBody, SequenceMapOp, sequenceMap } from './map.js';
import { OptionalGetElementOp, OptionalHasElementOp, OptionalOp } from './optional.js';
import { ConcatFromSequenceOp, SplitToSequenceOp } from './split-join.js';

export const SEQUENCE_OPS = [
  ...ITEM_OPS,
  SplitToSequenceOp,
  ConcatFromSequenceOp,
  SequenceMapOp,
  OptionalOp,
  OptionalHasElementOp,
  OptionalGetElementOp,
] as const;
export const SEQUENCE_METHODS = { sequenceMap };

declare module '../../ir/builder.js' {
  interface OpMethods extends MethodsOf<typeof SEQUENCE_OPS> {
    /** Runs `body` on the items at each position of some sequences. Gives a sequence for each of its results. */
    sequenceMap(inputs: readonly Value[], body: MapBody): Value[];
  }
}
