/** Computes graphs of float16 or bfloat16 in float32. In training, small gradients then survive without loss scaling. */

import type { GraphBuilder } from '../ir/builder.js';
import { isHalf } from '../ir/dtype.js';
import type { Graph, Op, Value } from '../ir/graph.js';
import { isOp } from '../ir/match.js';
import { type Rewrite, rebuild } from '../ir/rebuild.js';
import { GradOp } from '../ops/core/grad-op.js';
import { castTo } from '../ops/core/shape-tools.js';

const isTensor = (value: Value | undefined): boolean => !value || value.type.kind === 'tensor';
export const isHalfValue = (value: Value | undefined): value is Value =>
  !!value && isTensor(value) && isHalf(value.dtype);
export const widen = (b: GraphBuilder, value: Value): Value =>
  isHalfValue(value) ? castTo(b, value, 'float32') : value;

/** Copies an op whose inputs have been widened, and widens its results. */
export function copyWide(b: GraphBuilder, op: Op, inputs: Op['inputs']): Value[] {
  if (isOp(op, 'Cast') && isHalfValue(op.outputs[0])) return [...b.copy(op.withAttributes({ to: 'float32' }), inputs)];
  // Subgraphs and sequences have their types written into them, and BitCast reads the very bits.
  const staysNarrow = op.subgraphs.length > 0 || isOp(op, 'BitCast') || ![...op.inputs, ...op.outputs].every(isTensor);
  const given = inputs.map((input, position) => {
    const original = op.inputs[position];
    return input && staysNarrow && isHalfValue(original) ? castTo(b, input, original.dtype) : input;
  });
  return b.copy(op, given).map((result) => widen(b, result));
}

const PRODUCTS = ['MatMul', 'Conv', 'ConvTranspose'] as const;
/** These say by their attributes, formulas or bodies that their values have 16 bits. */
const namesItsWidth = (op: Op): boolean =>
  op instanceof GradOp || op.subgraphs.length > 0 || isOp(op, 'Cast', 'BitCast');

/**
 * Kernels compute in float32 anyway. So what follows from a product of 16-bit floats stays in float32, rather
 * than being rounded and widened again around each op. A Cast still rounds, and so do the graph's outputs.
 */
export function keepActivationsWide(graph: Graph, into: GraphBuilder): Graph {
  const startsWide = (op: Op) => isOp(op, ...PRODUCTS) && isHalf(op.outputs[0].dtype);
  if (!graph.ops.some(startsWide)) return graph;
  const wide = new Map<Value | undefined, Value>();
  const rewrite: Rewrite = {
    op(op, inputs, b) {
      if (namesItsWidth(op) || !(startsWide(op) || op.inputs.some((input) => wide.has(input)))) return undefined;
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
