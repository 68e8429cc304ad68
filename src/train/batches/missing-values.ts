/** Tells a model that expects NaN in an input, as the mark of a missing value, from one that it would ruin. */

import type { Op, Value } from '../../ir/graph.js';
import { isOp } from '../../ir/match.js';
import { innerValueOf, isLayer, measures } from '../../ops/core/weight-flow.js';

/** They look for NaN, or give it a meaning. */
const HANDLERS: ReadonlySet<string> = new Set([
  'IsNaN',
  'Imputer',
  'LabelEncoder',
  'TreeEnsemble',
  'TreeEnsembleClassifier',
  'TreeEnsembleRegressor',
]);

function handles(op: Op, position: number): boolean {
  // `x == x` is the older way to ask for NaN, and a Where can drop it by a mask from elsewhere.
  if (isOp(op, 'Equal')) return op.inputs[0] === op.inputs[1];
  if (isOp(op, 'Where')) return position > 0;
  return HANDLERS.has(op.definition.type);
}

/** Whether an op that deals with NaN meets the input before a layer does. Any NaN that gets past it fails its step. */
export function expectsNaN(input: Value): boolean {
  const reached = new Set([input]);
  for (const value of reached) {
    for (const { op, position } of value.uses) {
      if (handles(op, position)) return true;
      if (isLayer(op) || measures(op)) continue;
      const inner = innerValueOf(op, position);
      for (const next of inner ? [inner] : op.outputs) reached.add(next);
    }
  }
  return false;
}
