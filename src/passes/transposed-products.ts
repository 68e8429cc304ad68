import type { GraphBuilder } from '../ir/builder.js';
import type { Graph, Op, Value } from '../ir/graph.js';
import { isOp } from '../ir/match.js';
import { type Rewrite, rebuild } from '../ir/rebuild.js';
import { swapAxes } from '../ops/core/shape-tools.js';

function transposedProduct(op: Op, graph: Graph): Op | undefined {
  if (!isOp(op, 'Transpose')) return undefined;
  const product = op.inputs[0] as Value;
  const isOnlyUse = product.uses.length === 1 && !graph.outputs.includes(product);
  const swaps = product.rank === 2 && op.permutation(2)[0] === 1;
  return isOp(product.producer, 'MatMul') && isOnlyUse && swaps ? product.producer : undefined;
}

/**
 * (AB)ᵀ becomes BᵀAᵀ. A product reads any strides at no cost, but its transposed result would have to be copied. This
 * is the gradient of every weight that is stored as [out, in].
 */
export function swapTransposedProducts(graph: Graph, into: GraphBuilder): Graph {
  if (!graph.ops.some((op) => transposedProduct(op, graph))) return graph;
  const rewrite: Rewrite = {
    op(op, _inputs, b, copyOf) {
      const product = transposedProduct(op, graph);
      if (!product) return undefined;
      const [left, right] = (product.inputs as Value[]).map((input) => swapAxes(b, copyOf(input)));
      return b.copy(product, [right, left]);
    },
  };
  return rebuild(graph, rewrite, into);
}
