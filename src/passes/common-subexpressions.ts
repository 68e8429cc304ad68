import type { Graph, Op, Value } from '../ir/graph.js';
import { constantKey, identityOf, opKey } from '../ops/keys.js';

const valueKey = (value: Value | undefined) =>
  value && (value.constant ? constantKey(value.constant) : identityOf(value));

/** Equal for ops that compute the same. A random op has none. */
export function computationKey(op: Op, inputs: Op['inputs']): string | undefined {
  const own = opKey(op, inputs);
  // Merging a recomputed op with its original would keep the very value that it is there to drop.
  return own && `${op.phase === 'recompute'} ${own} ${inputs.map(valueKey).join(' ')}`;
}

/** Lets the first of several ops that compute the same serve the users of all. */
export function mergeCommonSubexpressions(graph: Graph): Graph {
  const first = new Map<string, Op>();
  graph.bypassOps((op) => {
    const key = computationKey(op, op.inputs);
    if (key === undefined) return undefined;
    const twin = first.get(key);
    if (!twin) first.set(key, op);
    return twin?.outputs;
  });
  return graph;
}
