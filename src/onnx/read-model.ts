/** From the bytes of a file to a `Model`. */
import { fail, OnnxgradError } from '../ir/errors.js';
import { Graph, type Value } from '../ir/graph.js';
import { Model } from '../ir/model.js';
import type { Tensor } from '../ir/tensor.js';
import type { ValueType } from '../ir/value-type.js';
import { UnknownOp } from '../ops/core/unknown-op.js';
import { judgeConstants, markParameters } from '../ops/core/weights.js';
import { bigIntOf, decode, type ModelBytes, numberOf, textOf } from './codec.js';
import type { ModelProto, ValueInfoProto } from './messages.js';
import { metadataIn } from './metadata.js';
import { type ModelOrigin, originOf, PARAMETER_KEY } from './origin.js';
import { GraphReader, ownInputs } from './read-graph.js';
import { readType } from './types.js';

/** What people get in place of a model, by how it starts. */
const MISTAKES: readonly [start: RegExp, what: string][] = [
  [/^version https:\/\/git-lfs/, 'a Git LFS pointer, not the model. Fetch that with `git lfs pull`'],
  [/^\s*<(!doctype|html|head|body|\?xml)/i, 'a web page, not a model. Use the link to the raw file'],
  [/^\s*\{\s*"/, 'JSON, not a model'],
  [/^PK\p{Cc}\p{Cc}/u, 'a zip archive, such as a PyTorch checkpoint. Unpack it, or export it to ONNX'],
  [/^.{4}ORTM/s, "in onnxruntime's own .ort format. Use the .onnx file that it was made from"],
];
const LONGEST_START = 256;
const NEWEST_IR_VERSION = 14;

export function decodeModel(bytes: Uint8Array, weights?: ModelBytes['weights']): ModelProto {
  if (bytes.length === 0) fail('INVALID_FILE', 'it is empty.');
  const start = textOf(bytes.subarray(0, LONGEST_START));
  for (const [pattern, what] of MISTAKES) if (pattern.test(start)) fail('INVALID_FILE', `it is ${what}.`);
  const file = decode('ModelProto', bytes, weights);
  if (!file.graph) fail('INVALID_FILE', 'it holds no graph: it is cut short, or no ONNX model.');
  if (file.opsetImport.length === 0 && numberOf(file.irVersion) >= 3) {
    fail('INVALID_FILE', 'it imports no opset: it is cut short, or was written without one.');
  }
  return file;
}

/** The declared type, unless that says less than the inferred one or contradicts it. */
function portType(declared: ValueType, { type }: Value): ValueType | undefined {
  if (declared.kind !== 'tensor') return declared.kind === 'unknown' ? undefined : declared;
  if (type.kind === 'unknown') return declared;
  return type.kind === 'tensor' && type.dtype === declared.dtype && declared.shape ? declared : undefined;
}

function weightsOf(graph: Graph): Value[] {
  const reasons = judgeConstants(graph);
  return graph.constants.filter((value) => {
    const stated = originOf(value).tensor?.metadataProps?.find(({ key }) => key === PARAMETER_KEY);
    // A constant with no origin was made by an upgrade.
    return stated ? stated.value === 'true' : reasons.has(value) && !reasons.get(value) && value.origin !== undefined;
  });
}

/** External data has to be read into the file's tensors before. */
export function readModel(file: ModelProto): Model {
  const reader = new GraphReader(file);
  const graph = reader.read(numberOf(file.irVersion));
  markParameters(weightsOf(graph));
  const outputs = file.graph.output.map(({ name, type }, position) => ({
    name,
    type: portType(readType(type), graph.outputs[position]),
  }));
  const asRead = new Map(graph.constants.map(({ name, constant }) => [name, new WeakRef(constant as Tensor)]));
  const origin: ModelOrigin = { file, metadata: metadataIn(file), slots: reader.constants.takeSlots(), asRead };
  return new Model(graph, { outputs, origin, keepsNodes: true });
}

/**
 * A file of an IR version that is not known here may follow other rules, so what cannot be read in it need not be wrong.
 * Its graph then becomes one unknown op: the model shows its ports and can be saved, and says why it cannot run.
 */
export function readAsUnknown(file: ModelProto, error: unknown): Model {
  const version = bigIntOf(file.irVersion);
  const isKnown = version >= 0 && version <= NEWEST_IR_VERSION;
  if (isKnown || !(error instanceof OnnxgradError) || error.code === 'LIMIT_EXCEEDED') throw error;
  const graph = new Graph();
  const portOf = ({ name, type }: ValueInfoProto) => ({ name, type: readType(type) });
  const inputs = ownInputs(file.graph)
    .map(portOf)
    .map(({ name, type }) => graph.addInput(name, type));
  const outputs = file.graph.output.map(portOf);
  const op = new UnknownOp(
    { type: `IR version ${version}` },
    1,
    outputs.map(({ type }) => type),
    {},
  );
  graph.outputs = graph.addOp(Object.assign(op, { name: error.message }), inputs, outputs);
  const origin: ModelOrigin = {
    file,
    metadata: metadataIn(file),
    slots: new Map(),
    asRead: new Map(),
    isUnread: true,
  };
  return new Model(graph, { outputs, origin, keepsNodes: true });
}
