import type { GraphBuilder } from '../ir/builder.js';
import { isHalf } from '../ir/dtype.js';
import type { Graph, Op, Value } from '../ir/graph.js';
import { type Rewrite, rebuild } from '../ir/rebuild.js';
import { GradOp } from '../ops/core/grad-op.js';
import { isHalfValue, widen } from './widen.js';

const PRODUCTS = ['MatMul', 'Conv', 'ConvTranspose'];
/** These say by their attributes, formulas or bodies that their values have 16 bits. */
const staysNarrow = (op: Op): boolean =>
  op instanceof GradOp || op.subgraphs.length > 0 || ['Cast', 'BitCast'].includes(op.definition.type);

/**
 * Kernels compute in float32 anyway. So what follows from a product of 16-bit floats stays in float32, rather
 * than being rounded and widened again around each op. A Cast still rounds, and so do the graph's outputs.
 */
export function keepActivationsWide(graph: Graph, into: GraphBuilder): Graph {
  const startsWide = (op: Op) => PRODUCTS.includes(op.definition.type) && isHalf(op.outputs[0].dtype);
  if (!graph.ops.some(startsWide)) return graph;
  const wide = new Map<Value | undefined, Value>();
  const rewrite: Rewrite = {
    op(op, inputs, b) {
      if (staysNarrow(op) || !(startsWide(op) || op.inputs.some((input) => wide.has(input)))) return undefined;
      const results = b.copy(
        op,
        inputs.map((input, position) => input && (wide.get(op.inputs[position]) ?? widen(b, input))),
      );
      return op.outputs.map((output, position) => {
        if (!isHalfValue(output)) return results[position];
        wide.set(output, results[position]);
        return b.cast(results[position], { to: output.dtype });
      });
    },
  };
  return rebuild(graph, rewrite, into);
}
