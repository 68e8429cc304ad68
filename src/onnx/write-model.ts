/** From a `Model` to the message of its file. */
import { fail } from '../ir/errors.js';
import { Model } from '../ir/model.js';
import type { Tensor } from '../ir/tensor.js';
import { attributeOf } from './attributes.js';
import { changed } from './codec.js';
import type { AttributeProto, ModelProto, NodeProto, TensorProto } from './messages.js';
import { describedBy } from './metadata.js';
import { chooseOpsets, irVersionFor, stateDefaults } from './opsets.js';
import type { Holder, ModelOrigin } from './origin.js';
import { writeTensor } from './tensors.js';
import { mapTensors } from './walk.js';
import { GraphWriter } from './write-graph.js';

function withAttributes(node: NodeProto, changes: readonly AttributeProto[] | undefined): NodeProto | undefined {
  const replaced = (old: AttributeProto) => changed(old, changes?.find(({ name }) => name === old.name) ?? {});
  return changes && changed(node, { attribute: node.attribute.map(replaced) });
}

/** The file that a model came from, with the model's constants. Gives nothing if a changed one has no place in it. */
function patchOrigin({ graph }: Model<unknown, unknown>, { file, slots, asRead }: ModelOrigin): ModelProto | undefined {
  const patches = new Map<Holder, TensorProto>();
  const attributes = new Map<Holder, AttributeProto[]>();
  let placed = 0;
  for (const { name, constant } of graph.constants) {
    const data = constant as Tensor;
    const slot = slots.get(name);
    if (slot) placed++;
    if (slot?.refill) patches.set(slot.holder, slot.refill(data));
    else if (asRead.get(name)?.deref() === data) continue;
    else if (slot?.attribute)
      attributes.set(slot.holder, [...(attributes.get(slot.holder) ?? []), slot.attribute(data)]);
    else if (slot) patches.set(slot.holder, writeTensor(data, 'dataType' in slot.holder ? slot.holder : undefined));
    else return undefined;
  }
  if (placed < slots.size) return undefined;
  // What was sparse, or a list of numbers, becomes a plain tensor when it changes.
  return mapTensors(file, {
    tensor: (proto) => patches.get(proto) ?? proto,
    node: (proto) =>
      patches.has(proto)
        ? changed(proto, { attribute: [attributeOf('value', 't', patches.get(proto))] })
        : withAttributes(proto, attributes.get(proto)),
    graph(proto) {
      const dense = proto.sparseInitializer
        .filter((one) => patches.has(one))
        .map((one) => changed(patches.get(one), { name: one.values?.name }));
      const sparseInitializer = proto.sparseInitializer.filter((one) => !patches.has(one));
      return changed(proto, { initializer: [...proto.initializer, ...dense], sparseInitializer });
    },
  });
}

/** The message shares the model's weights. */
export function writeModel(model: Model<unknown, unknown>): ModelProto {
  if (!(model instanceof Model)) fail('INVALID_ARGUMENT', 'only a Model can be saved. Is an `await` missing?');
  return describedBy(writeContents(model), model.details.origin?.metadata);
}

function writeContents(model: Model<unknown, unknown>): ModelProto {
  // A model that was built has at most metadata.
  const origin = 'file' in (model.details.origin ?? {}) ? (model.details.origin as ModelOrigin) : undefined;
  const patched = origin && model.details.keepsNodes ? patchOrigin(model, origin) : undefined;
  if (patched) return patched;
  if (origin?.isUnread) fail('UNSUPPORTED_OP', 'a model of an unknown IR version can only be saved unchanged.');
  const writer = new GraphWriter();
  const graph = writer.writeMain(model.graph, model.details.outputs);
  const opsets = chooseOpsets(writer.ops.values(), writer.types);
  for (const [node, op] of writer.ops) stateDefaults(node, op, opsets);
  return changed(origin?.file, {
    ...(origin ? {} : { producerName: 'onnxgrad' }),
    irVersion: irVersionFor(opsets),
    opsetImport: Array.from(opsets, ([domain, version]) => ({ domain, version })),
    graph,
    // The functions are inlined, and the steps of training name values that may be gone.
    functions: [],
    trainingInfo: [],
  });
}
