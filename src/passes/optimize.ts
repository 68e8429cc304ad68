import { extract } from '../ir/extract.js';
import type { Graph } from '../ir/graph.js';
import { keepActivationInputs } from './activation-inputs.js';
import { mergeCommonSubexpressions } from './common-subexpressions.js';
import { skipNoOps } from './no-ops.js';
import { poolActivationGradients } from './pooled-gradients.js';
import { swapTransposedProducts } from './transposed-products.js';
import { keepActivationsWide } from './wide-activations.js';

/** Rewrites of a graph of static shapes, in order. Each gives the graph, edited or copied, with its inputs as they are. */
const PASSES: Readonly<Record<string, (graph: Graph) => Graph>> = {
  'no-ops': skipNoOps,
  'wide-activations': keepActivationsWide,
  'common-subexpressions': mergeCommonSubexpressions,
  'transposed-products': swapTransposedProducts,
  'pooled-gradients': poolActivationGradients,
  'activation-inputs': keepActivationInputs,
};

/** What `without` may name: the passes, and what the planner and the backends do on their own. */
export const OPTIMIZATIONS: readonly string[] = [
  ...Object.keys(PASSES),
  'constant-folding',
  'fusion',
  'epilogues',
  'in-place',
  'winograd',
];

function withoutDeadCode(graph: Graph): Graph {
  const results = new Set(graph.outputs);
  const isDead = graph.ops.some(({ outputs }) =>
    outputs.every((value) => value.uses.length === 0 && !results.has(value)),
  );
  return isDead ? extract(graph).graph : graph;
}

export function optimize(source: Graph, without: ReadonlySet<string>): Graph {
  return Object.entries(PASSES).reduce(
    (graph, [name, pass]) => (without.has(name) ? graph : withoutDeadCode(pass(graph))),
    source,
  );
}
