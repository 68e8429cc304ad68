/** Values that follow from constants alone, such as a weight behind a Transpose or a DequantizeLinear. */
import { ancestorsOf } from '../ir/extract.js';
import type { Graph, Value } from '../ir/graph.js';

export function storedValues(graph: Graph): Set<Value> {
  const stored = new Set(graph.constants);
  for (const op of graph.ops) {
    if (op.definition.random || !op.inputs.every((input) => !input || stored.has(input))) continue;
    for (const output of op.outputs) stored.add(output);
  }
  return stored;
}

/** The constant that a stored value goes by: the largest that it is made from. */
export function sourceOf(value: Value): Value {
  const size = ({ constant }: Value) => constant?.size ?? -1;
  return [...ancestorsOf([value])].reduce((largest, other) => (size(other) > size(largest) ? other : largest));
}
