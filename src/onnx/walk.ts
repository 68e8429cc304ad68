/** Finds and replaces the tensors of a file, wherever they sit. */
import { changed } from './codec.js';
import type { AttributeProto, GraphProto, ModelProto, NodeProto, SparseTensorProto, TensorProto } from './messages.js';

export interface Replacements {
  tensor(proto: TensorProto): TensorProto;
  /** Tried before the walk goes inside. */
  node?(proto: NodeProto): NodeProto | undefined;
  /** Tried before the walk goes inside. */
  graph?(proto: GraphProto): GraphProto;
}

/** A copy of a file with some parts replaced. What holds none of them is shared. */
export function mapTensors(file: ModelProto, replace: Replacements): ModelProto {
  const { tensor } = replace;
  const sparse = (proto: SparseTensorProto) =>
    changed(proto, { values: proto.values && tensor(proto.values), indices: proto.indices && tensor(proto.indices) });
  const holdsAny = ({ t, g, sparseTensor, tensors, graphs, sparseTensors }: AttributeProto) =>
    t || g || sparseTensor || tensors?.length || graphs?.length || sparseTensors?.length;
  const attribute = (proto: AttributeProto): AttributeProto =>
    changed(proto, {
      t: proto.t && tensor(proto.t),
      g: proto.g && graph(proto.g),
      sparseTensor: proto.sparseTensor && sparse(proto.sparseTensor),
      tensors: proto.tensors?.map(tensor),
      graphs: proto.graphs?.map(graph),
      sparseTensors: proto.sparseTensors?.map(sparse),
    });
  const node = (proto: NodeProto): NodeProto =>
    replace.node?.(proto) ??
    (proto.attribute.some(holdsAny) ? changed(proto, { attribute: proto.attribute.map(attribute) }) : proto);
  const graph = (given: GraphProto): GraphProto => {
    const proto = replace.graph?.(given) ?? given;
    return changed(proto, {
      initializer: proto.initializer.map(tensor),
      sparseInitializer: proto.sparseInitializer.map(sparse),
      node: proto.node.map(node),
    });
  };
  return changed(file, {
    graph: graph(file.graph),
    functions: file.functions.map((one) =>
      changed(one, { node: one.node.map(node), attributeProto: one.attributeProto.map(attribute) }),
    ),
  });
}

export function tensorsOf(file: ModelProto): TensorProto[] {
  const found: TensorProto[] = [];
  mapTensors(file, {
    tensor(proto) {
      found.push(proto);
      return proto;
    },
  });
  return found;
}
