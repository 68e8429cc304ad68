/** An op on quantized values is differentiated through its shadow: the same op on the same amounts, as floats. */

import type { GraphBuilder } from '../ir/builder.js';
import { fail } from '../ir/errors.js';
import type { Op, Value } from '../ir/graph.js';
import { isOp } from '../ir/match.js';
import { castTo } from '../ops/core/shape-tools.js';
import { isQuantized, isQuantizedType, isStraightThroughRound, takesFloats, varyingInputs } from './path.js';

/**
 * The op whose grad ops serve `op`: most often itself. A shadow is added to the graph, and stays only where its grad
 * ops read it.
 */
export function shadowOf(b: GraphBuilder, op: Op, path: ReadonlySet<Value>): Op {
  const producerOf = ([value]: readonly Value[]) => value.producer as Op;
  if (isStraightThroughRound(op)) return producerOf([b.identity(op.inputs[0] as Value)]);
  const carried = [...varyingInputs(op, path), ...op.outputs.filter((output) => path.has(output))];
  if (!op.getGradOps || op.definition.straightThrough || !carried.some(isQuantized)) return op;
  if (op.subgraphs.length > 0) fail('NO_GRADIENT', 'a quantized value enters its subgraph. Dequantize it before.');
  const inputs = op.inputs.map((input, position) =>
    input && isQuantized(input) && takesFloats(op, position) ? castTo(b, input, 'float32') : input,
  );
  const quantizes = isOp(op, 'Cast') && isQuantizedType(op.attrs.to);
  const shadow = quantizes ? op.withAttributes({ to: 'float32' }) : op.clone();
  shadow.name = b.freshName('shadow');
  return producerOf(b.copy(shadow, inputs));
}
