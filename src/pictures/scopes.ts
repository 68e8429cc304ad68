/** Where each node belongs: to which part of a training step, and to which scope of the network. */

import { ancestorsOf } from '../ir/extract.js';
import type { Graph, Op, Value } from '../ir/graph.js';
import type { Model } from '../ir/model.js';
import { modulesIn, pathOf } from '../onnx/modules.js';
import { measures } from '../ops/core/weight-flow.js';

export type Part = 'forward' | 'backward' | 'update';

export interface Placed {
  readonly op: Op;
  readonly part: Part;
  /** The node that this one is a piece of, or differentiates, or else itself. */
  readonly owner: Op;
  /** The owner's scopes, outermost first, and then its name. */
  readonly path: readonly string[];
  /** A value that a subgraph is handed stands for the outer one. A node with subgraphs reads their results. */
  readonly reads: readonly Value[];
}

export type Path = readonly string[];

/** How many scopes all of the paths start with. */
export function sharedDepth(paths: readonly Path[]): number {
  let depth = 0;
  while (paths.length > 0 && paths.every((path) => path.length > depth + 1 && path[depth] === paths[0][depth])) depth++;
  return depth;
}

export const NEXT_STATE = /\.next$|^finite$/;
export const GRADIENT = /\.grad$/;

/** Where no node names a scope, weights may: each node then goes with the latest weight that does. */
function pathsOf(ops: readonly Op[]): Map<Op, string[]> {
  const paths = new Map(ops.map((op) => [op, pathOf(op)]));
  if ([...paths.values()].some((path) => path.length > 1)) return paths;
  const weightsOf = (op: Op | undefined) =>
    op?.subgraphs.length === 0 ? op.inputs.filter((input) => input?.isParameter) : [];
  const scopeIn = (op: Op | undefined) =>
    weightsOf(op)
      .map((weight) => modulesIn(weight?.name ?? '').slice(0, -1))
      .find((scope) => scope.length > 0);
  let scope: string[] = [];
  for (const op of ops) {
    // A weight that was transposed for the file has lost its name, but the bias after it has not.
    const next = weightsOf(op).length > 0 ? op.outputs[0]?.uses[0]?.op : undefined;
    scope = scopeIn(op) ?? scopeIn(next) ?? scope;
    paths.set(op, [...scope, op.name]);
  }
  return paths;
}

/** The name of a backward node, or of a piece of an expansion, starts with the name of its node. */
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

/** Exporters put the whole way to a subgraph before the names of its nodes. */
function pathsWithin({ ops }: Graph): Map<Op, string[]> {
  const paths = pathsOf(ops);
  const shared = sharedDepth([...paths.values()].filter((path) => path.length > 1));
  return new Map(Array.from(paths, ([op, path]) => [op, path.length > 1 ? path.slice(shared) : path]));
}

/** The nodes in the subgraphs of a node, and then that node, all in a scope of its name. */
function withSubgraphs(node: Omit<Placed, 'reads'>, outerValues: Map<Value, Value | undefined>): Placed[] {
  const { op, part, path } = node;
  const outer = (value: Value | undefined) => (value && outerValues.has(value) ? outerValues.get(value) : value);
  const reading = (values: readonly (Value | undefined)[]) => values.flatMap((value) => outer(value) ?? []);
  const { subgraphs } = op;
  if (part !== 'forward' || subgraphs.length === 0) return [{ ...node, reads: reading(op.inputs) }];
  const inner = subgraphs.flatMap((graph) => {
    const own = op.inputs.slice(0, graph.inputs.length - graph.captureCount);
    const given = [...own, ...op.capturedBy(graph, op.inputs)];
    for (const [position, input] of graph.inputs.entries()) outerValues.set(input, outer(given[position]));
    const attribute = Object.keys(op.attrs).filter((name) => Reflect.get(op.attrs, name) === graph);
    const scope = subgraphs.length > 1 ? [...path, ...attribute] : path;
    return [...pathsWithin(graph)].flatMap(([op, rest]) =>
      withSubgraphs({ op, part, owner: op, path: [...scope, ...rest] }, outerValues),
    );
  });
  const reads = [
    ...op.inputs.slice(0, op.inputs.length - op.captureCount),
    ...subgraphs.flatMap(({ outputs }) => outputs),
  ];
  return [...inner, { ...node, path: [...path, ...path.slice(-1)], reads: reading(reads) }];
}

/** `source` is the model that `model` was derived from, or else `model` itself. */
export function place(model: Model, source: Model): Placed[] {
  const { ops } = model.graph;
  const partOf = partsOf(model);
  const forward = ops.filter((op) => partOf(op) === 'forward');
  const originals = source === model ? forward : source.graph.ops;
  const paths = pathsOf(originals);
  const [byName, others] = [originals, forward].map((list) => new Map(list.map((op) => [op.name, op])));
  const byResult = new Map(originals.flatMap((op) => op.outputs.map(({ name }) => [name, op] as const)));
  const outerValues = new Map<Value, Value | undefined>();
  return ops.flatMap((op) => {
    const part = partOf(op);
    const own = part === 'forward' ? (paths.has(op) ? op : byResult.get(op.outputs[0]?.name)) : undefined;
    const owner = own ?? ownerOf(op, byName) ?? (part === 'backward' ? ownerOf(op, others) : undefined) ?? op;
    const path = paths.get(owner) ?? pathOf(owner);
    const isBesideSubgraphs =
      owner !== op && owner.subgraphs.length > 0 && (part !== 'forward' || op.subgraphs.length === 0);
    return withSubgraphs(
      { op, part, owner, path: isBesideSubgraphs ? [...path, ...path.slice(-1)] : path },
      outerValues,
    );
  });
}

/** The nodes that work on data or on weights, and not only on shapes and constants. */
export function dataOps({ graph }: Model, nodes: readonly Placed[]): Set<Op> {
  const data = new Set([...graph.inputs, ...graph.constants.filter((value) => value.isParameter || value.overridable)]);
  const found = new Set<Op>();
  for (const { op, reads } of nodes) {
    const isResult = op.outputs.some((value) => graph.outputs.includes(value));
    if (!isResult && (measures(op) || !reads.some((value) => data.has(value)))) continue;
    found.add(op);
    for (const output of op.outputs) data.add(output);
  }
  return found;
}
