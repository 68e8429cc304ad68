/** An executor's own copy of a model's graph, which keeps neither the model nor its file in memory. */
import { extract } from '../ir/extract.js';
import { Graph } from '../ir/graph.js';
import { Tensor } from '../ir/tensor.js';
import { bytesOf, copyOf } from '../ir/tensor-tools.js';
import { Weight } from '../ir/weight.js';
import { UnknownOp } from '../ops/core/unknown-op.js';

/** A smaller constant is not worth letting go of. */
const LEAST_WEIGHT_BYTES = 64 * 1024;

/** The constants and known values of a graph, and the tensors among its attributes, its subgraphs' too. */
function* tensorsIn(graph: Graph): Generator<Tensor> {
  for (const { constant, known } of graph.values()) yield* [constant, known].filter((x) => x !== undefined);
  for (const attribute of graph.ops.flatMap(({ attrs }) => Object.values(attrs))) {
    if (attribute instanceof Graph) yield* tensorsIn(attribute);
    else if (attribute instanceof Tensor) yield attribute;
  }
}

/** With `isGivenUp`, the caller promises never to read the source's tensors again, so that they can be freed early. */
export function detached(source: Graph, isGivenUp = false): Graph {
  const plain = [...new Set(tensorsIn(source))].filter((x) => x.type !== 'string' && !(x instanceof Weight));
  const users = new Map<ArrayBufferLike, number>();
  for (const { buffer } of plain.map(bytesOf)) users.set(buffer, (users.get(buffer) ?? 0) + 1);
  const ownOf = (x: Tensor): Tensor => {
    const { byteLength, buffer } = bytesOf(x);
    if (byteLength >= LEAST_WEIGHT_BYTES) return new Weight(x, isGivenUp && users.get(buffer) === 1);
    // A view would keep the whole file.
    return byteLength < buffer.byteLength ? copyOf(x) : x;
  };
  return withTensors(source, new Map(plain.map((x) => [x, ownOf(x)])));
}

function withTensors(source: Graph, tensors: ReadonlyMap<Tensor, Tensor>): Graph {
  const own = (x: Tensor): Tensor => tensors.get(x) ?? x;
  const { graph } = extract(source, { keep: source.values() });
  graph.origin = undefined;
  // A subgraph knows the constants that it captures, and patterns look for them.
  for (const [position, input] of graph.inputs.entries()) input.knowing(source.inputs[position]);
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
      value instanceof Graph ? withTensors(value, tensors) : own(value as Tensor),
    ]);
    Object.assign(op, { attrs: { ...op.attrs, ...Object.fromEntries(copies) } });
  }
  return graph;
}
