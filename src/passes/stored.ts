/** Values that follow from constants alone, such as a weight behind a Transpose or a DequantizeLinear. */
import { DTYPES } from '../ir/dtype.js';
import { ancestorsOf } from '../ir/extract.js';
import type { Graph, Value } from '../ir/graph.js';
import { sizeOf } from '../ir/shape.js';

export function storedValues(graph: Graph): Set<Value> {
  const stored = new Set(graph.constants);
  for (const op of graph.ops) {
    if (op.definition.random || !op.inputs.every((input) => !input || stored.has(input))) continue;
    for (const output of op.outputs) stored.add(output);
  }
  return stored;
}

/** The constant that a stored value goes by: the largest that it is made from, and of quantized levels if there are any. */
export function sourceOf(value: Value): Value {
  const constants = [...ancestorsOf([value])].filter(({ constant }) => constant);
  const levels = constants.filter(({ dtype }) => dtype !== 'bool' && DTYPES[dtype].bits <= 8);
  const size = ({ dims }: Value) => sizeOf(dims);
  return (levels.length > 0 ? levels : constants).toSorted((x, y) => size(y) - size(x))[0] ?? value;
}
