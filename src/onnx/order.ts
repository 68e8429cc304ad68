/** Puts a file's nodes in an order in which they can run. */
import { fail, quote } from '../ir/errors.js';
import { subgraphsOf } from './attributes.js';
import { textOf } from './codec.js';
import type { GraphProto, NodeProto } from './messages.js';

export const describeNode = (node: NodeProto): string =>
  node.name ? `${node.opType} ${quote(node.name)}` : `the ${node.opType} that makes ${quote(node.output[0] ?? '')}`;

export const namesDefinedIn = (graph: GraphProto): string[] => [
  ...graph.input.map(({ name }) => name),
  ...graph.initializer.map(({ name }) => name ?? ''),
  ...graph.sparseInitializer.map(({ values }) => values?.name ?? ''),
  ...graph.node.flatMap(({ output }) => output),
];

const captures = new WeakMap<GraphProto, readonly string[]>();

function capturesOf(graph: GraphProto): readonly string[] {
  let names = captures.get(graph);
  if (!names) {
    const own = new Set(namesDefinedIn(graph));
    const used = new Set([...graph.node.flatMap(namesUsedBy), ...graph.output.map(({ name }) => name)]);
    names = [...used].filter((name) => !own.has(name));
    captures.set(graph, names);
  }
  return names;
}

export function namesUsedBy(node: NodeProto): readonly string[] {
  if (node.attribute.length === 0) return node.input;
  // Gradient names the values that it reads in its attributes.
  const named =
    node.opType === 'Gradient' ? node.attribute.flatMap(({ s, strings = [] }) => (s?.length ? [s] : strings)) : [];
  return [...node.input, ...subgraphsOf(node).flatMap(capturesOf), ...named.map(textOf)];
}

/** Keeps the file's order where that works. A value that no node makes is left for the reader to look up. */
export function inRunningOrder(nodes: readonly NodeProto[]): NodeProto[] {
  const producers = new Map<string, NodeProto>();
  for (const node of nodes) for (const name of node.output) if (name) producers.set(name, node);
  const placed = new Set<NodeProto>();
  const waiting = new Set<NodeProto>();
  const visit = (node: NodeProto) => {
    waiting.add(node);
    return { node, names: namesUsedBy(node).values() };
  };
  for (const first of nodes) {
    const stack = placed.has(first) ? [] : [visit(first)];
    for (let top = stack.at(-1); top; top = stack.at(-1)) {
      const { done, value: name } = top.names.next();
      if (done) {
        placed.add(top.node);
        stack.pop();
        continue;
      }
      const producer = producers.get(name);
      if (!producer || placed.has(producer)) continue;
      if (waiting.has(producer)) {
        fail(
          'INVALID_GRAPH',
          `the graph has a cycle: ${describeNode(top.node)} reads ${quote(name)}, which depends on it.`,
        );
      }
      stack.push(visit(producer));
    }
  }
  return [...placed];
}
