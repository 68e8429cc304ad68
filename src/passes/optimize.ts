import { extract } from '../ir/extract.js';
import type { Graph } from '../ir/graph.js';
import { mergeCommonSubexpressions } from './common-subexpressions.js';

/** Rewrites of a graph of static shapes, in order. Each edits the graph, and says whether it did. */
const PASSES: Readonly<Record<string, (graph: Graph) => boolean>> = {
  'common-subexpressions': mergeCommonSubexpressions,
};

/** What `without` may name: the passes, and what the planner and the backends do on their own. */
export const OPTIMIZATIONS: readonly string[] = [
  ...Object.keys(PASSES),
  'constant-folding',
  'fusion',
  'epilogues',
  'in-place',
];

export function optimize(source: Graph, without: ReadonlySet<string>): Graph {
  return Object.entries(PASSES).reduce(
    // Extracting drops the ops that a pass has left without a use.
    (graph, [name, pass]) => (!without.has(name) && pass(graph) ? extract(graph).graph : graph),
    source,
  );
}
