import type { GraphBuilder } from '../ir/builder.js';
import type { Graph, Op, Value } from '../ir/graph.js';
import { isOp } from '../ir/match.js';
import { type Rewrite, rebuild } from '../ir/rebuild.js';
import { ElementWiseGradOp } from '../ops/elementwise/template.js';
import { MaxPoolGradOp } from '../ops/pool/max.js';

/** For an activation's gradient that reads only a max pool's gradient and that pool's input: the two pool nodes. */
function poolBehind(op: Op): { pool: Op; gradient: Op } | undefined {
  if (!(op instanceof ElementWiseGradOp) || op.inputs.length !== 2) return undefined;
  const [dy, y] = op.inputs as Value[];
  const gradient = dy.producer;
  if (!(gradient instanceof MaxPoolGradOp) || gradient.inputs[0] !== y || dy.uses.length > 1) return undefined;
  const windowOf = ({ attrs }: Op) => JSON.stringify(attrs);
  const pool = y.uses.find((use) => isOp(use.op, 'MaxPool') && windowOf(use.op) === windowOf(gradient))?.op;
  return pool && op.forward.inputs.length === 1 && op.gradInputs[1].source === 'Out' ? { pool, gradient } : undefined;
}

/**
 * Only the maxima get a gradient, and their values are the pool's result. So the slope of the activation before a max
 * pool is taken there, on a fraction of the elements.
 */
export function poolActivationGradients(graph: Graph, into: GraphBuilder): Graph {
  if (!graph.ops.some(poolBehind)) return graph;
  const rewrite: Rewrite = {
    op(op, _inputs, b, copyOf) {
      const { pool, gradient } = poolBehind(op) ?? {};
      const pooled = pool && copyOf(pool.outputs[0]);
      if (!gradient || !pooled) return undefined;
      const [x, dy] = (gradient.inputs as Value[]).map(copyOf);
      return b.copy(gradient, [x, ...b.copy(op, [dy, pooled])]);
    },
  };
  return rebuild(graph, rewrite, into);
}
