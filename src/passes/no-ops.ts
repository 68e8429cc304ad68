import type { Graph, Op, Value } from '../ir/graph.js';
import { isOp } from '../ir/match.js';
import { sameShape } from '../ir/shape.js';
import { FoldOp } from '../ops/reduce/reduce.js';

/** An earlier value that equals the op's result. */
function sameValue(op: Op): Value | undefined {
  const input = op.inputs[0] as Value;
  const { shape } = op.outputs[0];
  if (isOp(op, 'Expand') || op instanceof FoldOp) return sameShape(input.shape, shape) ? input : undefined;
  if (!isOp(op, 'Reshape')) return undefined;
  const source = isOp(input.producer, 'Reshape') ? (input.producer.inputs[0] as Value) : undefined;
  return [input, source].find((value) => value && sameShape(value.shape, shape));
}

/** Skips reshapes, broadcasts and reductions that change nothing. They would keep their neighbours from fusing. */
export function skipNoOps(graph: Graph): Graph {
  graph.bypassOps((op) => {
    const same = sameValue(op);
    return same && [same];
  });
  return graph;
}
