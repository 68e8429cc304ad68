/** Where each node belongs: to which part of a training step, and to which scope of the network. */
import { ancestorsOf } from '../../ir/extract.js';
import type { Op, Value } from '../../ir/graph.js';
import type { Model } from '../../ir/model.js';
import { nodeMetadataOf } from '../../onnx/metadata.js';

export type Part = 'forward' | 'backward' | 'update';

export interface Placed {
  readonly op: Op;
  readonly part: Part;
  /** The forward node that a backward node differentiates. */
  readonly owner?: Op;
  /** Its scopes, outermost first, and then its own name. */
  readonly path: readonly string[];
}

export const NEXT_STATE = /\.next$|^finite$/;
export const GRADIENT = /\.grad$/;

/** PyTorch's newer exporter numbers its nodes, and keeps their modules in metadata, as a Python list. */
function pathOf(op: Op): string[] {
  const modules = nodeMetadataOf(op, 'pkg.torch.onnx.name_scopes')?.match(/(?<=[[ ]')[^']*/g);
  if (!modules) return op.name.split('/').filter(Boolean);
  const innermost = modules.at(-2)?.split(/\.(?!\d)/) ?? [];
  return [...innermost.filter(Boolean), op.name];
}

/** A backward node's name starts with its forward node's. */
function ownerOf({ name }: Op, forward: ReadonlyMap<string, Op>): Op | undefined {
  for (let end = name.lastIndexOf('/'); end > 0; end = name.lastIndexOf('/', end - 1)) {
    const owner = forward.get(name.slice(0, end));
    if (owner) return owner;
  }
  return undefined;
}

/** A file does not say which part a node is of, but the names of its outputs do. */
function partsOf({ graph, outputs }: Model): (op: Op) => Part {
  if (graph.ops.some(({ phase }) => phase !== 'forward'))
    return ({ phase }) => (phase === 'recompute' ? 'backward' : phase);
  const producersOf = (values: readonly Value[]) =>
    new Set(Array.from(ancestorsOf(values), ({ producer }) => producer));
  const isStep = outputs.some(({ name }) => name === 'steps.next');
  const plain = graph.outputs.filter((_, i) => !(isStep ? NEXT_STATE : GRADIENT).test(outputs[i].name));
  if (plain.length === outputs.length) return () => 'forward';
  const forward = producersOf(plain);
  const byName = new Map(graph.ops.filter((op) => forward.has(op)).map((op) => [op.name, op]));
  const backward = producersOf(graph.ops.flatMap((op) => (ownerOf(op, byName) ? op.outputs : [])));
  return (op) => (forward.has(op) ? 'forward' : !isStep || backward.has(op) ? 'backward' : 'update');
}

export function place(model: Model): Placed[] {
  const [{ ops }, partOf] = [model.graph, partsOf(model)];
  const forward = new Map(ops.filter((op) => partOf(op) === 'forward').map((op) => [op.name, op]));
  return ops.map((op) => {
    const part = partOf(op);
    const owner = part === 'backward' ? ownerOf(op, forward) : undefined;
    return { op, part, owner, path: pathOf(owner ?? op) };
  });
}

/** The nodes that work on data or on weights, and not only on shapes and constants. */
export function dataOps({ graph }: Model): Set<Op> {
  const data = new Set([...graph.inputs, ...graph.constants.filter((value) => value.isParameter || value.overridable)]);
  const found = new Set<Op>();
  for (const op of graph.ops) {
    const isMeasure = op.definition.type === 'Shape' || op.definition.type === 'Size';
    const isResult = op.outputs.some((value) => graph.outputs.includes(value));
    if (!isResult && (isMeasure || !op.inputs.some((input) => input && data.has(input)))) continue;
    found.add(op);
    for (const output of op.outputs) data.add(output);
  }
  return found;
}
