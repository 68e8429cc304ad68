import type { Graph, Op, Value } from '../ir/graph.js';
import { constantKey, identityOf, opKey } from './keys.js';

/** Lets the first of several ops that compute the same serve the users of all. */
export function mergeCommonSubexpressions(graph: Graph): Graph {
  const first = new Map<string, Op>();
  const valueKey = (value: Value | undefined) =>
    value && (value.constant ? constantKey(value.constant) : identityOf(value));
  graph.bypassOps((op) => {
    const own = opKey(op, op.inputs);
    if (own === undefined) return undefined;
    // Merging a recomputed op with its original would keep the very value that it is there to drop.
    const key = `${op.phase === 'recompute'} ${own} ${op.inputs.map(valueKey).join(' ')}`;
    const twin = first.get(key);
    if (!twin) first.set(key, op);
    return twin?.outputs;
  });
  return graph;
}
