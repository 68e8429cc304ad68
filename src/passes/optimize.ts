import type { GraphBuilder } from '../ir/builder.js';
import { extract } from '../ir/extract.js';
import type { Graph } from '../ir/graph.js';
import { keepActivationInputs } from './activation-inputs.js';
import { mergeCommonSubexpressions } from './common-subexpressions.js';
import type { KernelSupport } from './dequantized.js';
import { keepActivationsWide } from './half-floats.js';
import { multiplyIntegers } from './integer-products.js';
import { mergeLoops } from './merged-loops.js';
import { joinMobileBlocks } from './mobile-blocks.js';
import { keepWeightsNarrow } from './narrow-weights.js';
import { skipNoOps } from './no-ops.js';
import { poolActivationGradients } from './pooled-gradients.js';
import { swapTransposedProducts } from './transposed-products.js';

/** What passes may know of the backend, and the names of those that are switched off. */
interface Optimizing {
  readonly backend: KernelSupport;
  readonly without: ReadonlySet<string>;
}

/** Rewrites of a plan's graph, in order. Each gives the graph, edited or copied into `b`, with its inputs as they are. */
const PASSES: Readonly<Record<string, (graph: Graph, b: GraphBuilder, backend: KernelSupport) => Graph>> = {
  'no-ops': skipNoOps,
  'wide-activations': keepActivationsWide,
  'common-subexpressions': mergeCommonSubexpressions,
  'merged-loops': mergeLoops,
  'transposed-products': swapTransposedProducts,
  'integer-products': multiplyIntegers,
  'narrow-weights': keepWeightsNarrow,
  'mobile-blocks': joinMobileBlocks,
  'pooled-gradients': poolActivationGradients,
  'activation-inputs': keepActivationInputs,
};

/** What `without` may name: the passes, and what the planner, the backends and `fit` do on their own. */
export const OPTIMIZATIONS: readonly string[] = [
  ...Object.keys(PASSES),
  'recognize',
  'open-sizes',
  'constant-folding',
  'fusion',
  'epilogues',
  'in-place',
  'winograd',
  'frozen-front',
  'sparse-gradients',
  'rounded-activations',
];

function withoutDeadCode(graph: Graph): Graph {
  const results = new Set(graph.outputs);
  const isDead = graph.ops.some(({ outputs }) =>
    outputs.every((value) => value.uses.length === 0 && !results.has(value)),
  );
  return isDead ? extract(graph).graph : graph;
}

/** Tests put a check here, which then sees the graph after every pass. */
export const passObservers: ((graph: Graph, pass: string) => void)[] = [];

export function optimize(source: Graph, { backend, without }: Optimizing, newBuilder: () => GraphBuilder): Graph {
  let graph = source;
  for (const observe of passObservers) observe(graph, 'specialize');
  for (const [name, pass] of Object.entries(PASSES)) {
    if (without.has(name)) continue;
    graph = withoutDeadCode(pass(graph, newBuilder(), backend));
    for (const observe of passObservers) observe(graph, name);
  }
  return graph;
}
