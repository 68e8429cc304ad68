import type { GraphBuilder } from '../ir/builder.js';
import type { Graph, Op, Value } from '../ir/graph.js';
import { type Rewrite, rebuild } from '../ir/rebuild.js';
import { sameShape, sizeOf } from '../ir/shape.js';
import { isPointwise } from '../ops/elementwise/template.js';

/** Several times as deep as any activation. Of a longer chain, computing it all again would save nothing. */
const DEEPEST_ACTIVATION = 32;

const isScalar = (value: Value): boolean => value.constant !== undefined && sizeOf(value.dims) === 1;
const isBackward = (op: Op): boolean => op.phase === 'backward';

/** For each forward value that is an elementwise function of one tensor alone, that tensor. */
function findRoots(graph: Graph): Map<Value, Value> {
  const roots = new Map<Value, Value>();
  const depths = new Map<Value, number>();
  for (const op of graph.ops) {
    if (!isPointwise(op) || isBackward(op)) continue;
    const tensors = op.inputs.filter((input): input is Value => !!input && !isScalar(input));
    const [root, ...others] = new Set(tensors.map((input) => roots.get(input) ?? input));
    if (!root || others.length > 0 || !sameShape(root.shape, op.outputs[0].shape)) continue;
    const depth = 1 + tensors.reduce((deepest, input) => Math.max(deepest, depths.get(input) ?? 0), 0);
    if (depth > DEEPEST_ACTIVATION) continue;
    roots.set(op.outputs[0], root);
    depths.set(op.outputs[0], depth);
  }
  return roots;
}

/**
 * Exporters take GELU, SiLU and their like apart, and the backward pass then reads several of the parts. This keeps only
 * the activation's input, and computes the parts again inside the gradient's kernel, as a gradient of the whole would.
 */
export function keepActivationInputs(graph: Graph, into: GraphBuilder): Graph {
  const roots = findRoots(graph);
  // A value that a product reads, say, is kept in any case.
  const isPart = ({ uses }: Value) => uses.some(({ op }) => isBackward(op)) && uses.every(({ op }) => isPointwise(op));
  const parts = [...roots.keys()].filter(isPart);
  const counts = new Map<Value | undefined, number>();
  for (const part of parts) counts.set(roots.get(part), (counts.get(roots.get(part)) ?? 0) + 1);
  const pays = (root: Value) => (counts.get(root) ?? 0) > 1 || root.uses.some(({ op }) => isBackward(op));
  const dropped = new Set(parts.filter((part) => pays(roots.get(part) as Value)));
  if (dropped.size === 0) return graph;

  const again = new Map<Value, Value>();
  const rewrite: Rewrite = {
    op(op, inputs, b, copyOf) {
      if (!isBackward(op) || !op.inputs.some((input) => input && dropped.has(input))) return undefined;
      const recompute = (value: Value): Value => {
        const producer = value.producer as Op;
        if (!roots.has(value)) return copyOf(value);
        if (!again.has(value)) {
          const [made] = b.copy(
            producer,
            producer.inputs.map((input) => input && recompute(input)),
          );
          (made.producer as Op).phase = 'recompute';
          again.set(value, made);
        }
        return again.get(value) as Value;
      };
      return b.copy(
        op,
        op.inputs.map((input, position) => (input && dropped.has(input) ? recompute(input) : inputs[position])),
      );
    },
  };
  return rebuild(graph, rewrite, into);
}
