import { fail } from './errors.js';
import { Graph, type Op, type Value } from './graph.js';

/** The values that `roots` are computed from, themselves included. The search does not go behind `stops`. */
export function ancestorsOf(roots: Iterable<Value>, stops: ReadonlySet<Value> = new Set()): Set<Value> {
  const found = new Set(roots);
  const seen = new Set<Op>();
  // A set's iterator also visits what is added on the way, so deep graphs need no stack.
  for (const value of found) {
    if (!value.producer || stops.has(value) || seen.has(value.producer)) continue;
    seen.add(value.producer);
    for (const input of value.producer.inputs) if (input) found.add(input);
  }
  return found;
}

export interface Extraction {
  readonly graph: Graph;
  /** The copy of each value that was kept. */
  readonly copies: ReadonlyMap<Value, Value>;
}

/**
 * Copies what `outputs` need of a graph, with its types as they are. `inputs` may be any values, and become the
 * copy's inputs. Values in `keep` stay although no output needs them.
 */
export function extract(
  source: Graph,
  {
    inputs = source.inputs,
    outputs = source.outputs,
    keep = [],
  }: Partial<Record<'inputs' | 'outputs', readonly Value[]>> & { keep?: Iterable<Value> } = {},
): Extraction {
  const cuts = new Set(inputs);
  const needed = ancestorsOf([...outputs, ...keep], cuts);
  const graph = new Graph();
  graph.name = source.name;
  graph.origin = source.origin;
  if (inputs === source.inputs) graph.captureCount = source.captureCount;
  const copies = new Map<Value, Value>();
  const record = (value: Value, copy: Value) => copies.set(value, Object.assign(copy, { origin: value.origin }));
  const copyOf = (value: Value): Value =>
    copies.get(value) ?? fail('INVALID_GRAPH', `the outputs also need ${value}, which is not among the inputs.`);

  for (const value of inputs) record(value, graph.addInput(value.name, value.type));
  for (const value of source.constants) {
    if (!value.constant || !needed.has(value) || cuts.has(value)) continue;
    const { isParameter, overridable } = value;
    record(
      value,
      Object.assign(graph.addConstant(value.name, value.constant), { isParameter, overridable }).knowing(value),
    );
  }
  for (const op of source.ops) {
    if (!op.outputs.some((value) => needed.has(value) && !cuts.has(value))) continue;
    const ports = op.outputs.map((value) =>
      cuts.has(value) ? { name: `${value.name}.cut`, type: value.type } : value,
    );
    const made = graph.addOp(
      op.clone(),
      op.inputs.map((input) => input && copyOf(input)),
      ports,
    );
    op.outputs.forEach((value, position) => {
      if (!cuts.has(value)) record(value, made[position].knowing(value));
    });
  }
  graph.outputs = outputs.map(copyOf);
  return { graph, copies };
}
