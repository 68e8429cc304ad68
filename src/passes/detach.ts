/** An executor's own copy of a model's graph, which keeps neither the model nor its file in memory. */
import { extract } from '../ir/extract.js';
import { Graph } from '../ir/graph.js';
import { Tensor } from '../ir/tensor.js';
import { bytesOf, copyOf } from '../ir/tensor-tools.js';
import { Weight } from '../ir/weight.js';
import { UnknownOp } from '../ops/core/unknown-op.js';

/** A smaller constant is not worth letting go of. */
const LEAST_WEIGHT_BYTES = 64 * 1024;

function detachedTensor(x: Tensor): Tensor {
  if (x.type === 'string') return x;
  const { byteLength, buffer } = bytesOf(x);
  if (byteLength >= LEAST_WEIGHT_BYTES) return new Weight(x);
  // A view would keep the whole file.
  return byteLength < buffer.byteLength ? copyOf(x) : x;
}

export function detached(source: Graph, tensors = new Map<Tensor, Tensor>()): Graph {
  const own = (x: Tensor): Tensor => {
    if (!tensors.has(x)) tensors.set(x, detachedTensor(x));
    return tensors.get(x) as Tensor;
  };
  const { graph } = extract(source, { keep: source.values() });
  graph.origin = undefined;
  for (const value of graph.values()) {
    value.origin = undefined;
    value.constant &&= own(value.constant);
    value.known &&= own(value.known);
  }
  for (const op of graph.ops) {
    if (op instanceof UnknownOp) continue;
    // A plan only asks whether a node is the model's own.
    op.origin &&= true;
    const held = Object.entries(op.attrs).filter(([, value]) => value instanceof Graph || value instanceof Tensor);
    if (held.length === 0) continue;
    const copies = held.map(([name, value]) => [
      name,
      value instanceof Graph ? detached(value, tensors) : own(value as Tensor),
    ]);
    Object.assign(op, { attrs: { ...op.attrs, ...Object.fromEntries(copies) } });
  }
  return graph;
}
