import { GraphBuilder } from './builder.js';
import type { Graph, Op, Value } from './graph.js';
import type { Tensor } from './tensor.js';

/** How a graph changes as it is copied. A hook that gives nothing leaves its subject as it is. */
export interface Rewrite {
  /** Stands in for an input or a constant. */
  source?(value: Value, b: GraphBuilder): Value | undefined;
  /** Stands in for an op, whose inputs have been copied. `copyOf` gives the copy of any earlier value. */
  op?(op: Op, inputs: Op['inputs'], b: GraphBuilder, copyOf: (value: Value) => Value): readonly Value[] | undefined;
}

/**
 * Copies a graph into a builder, and infers its types anew. Values keep their names, as do the results of what stands
 * in for an op. Gives the copy of each value; the builder's outputs are left to the caller.
 */
export function replay(source: Graph, b: GraphBuilder, rewrite: Rewrite = {}): (value: Value) => Value {
  const copies = new Map<Value, Value>();
  const copyOf = (value: Value) => copies.get(value) as Value;
  const named = new Set<Value>();
  const record = (value: Value, copy: Value) => {
    copies.set(value, copy);
    // What stands in may be an earlier value, which has a name to keep already.
    if (copy.producer && value.producer && !named.has(copy))
      Object.assign(copy, { name: value.name, origin: value.origin });
    named.add(copy);
  };
  b.reserveNames(Array.from(source.values(), ({ name }) => name));
  for (const op of b.graph.ops) for (const output of op.outputs) named.add(output);
  Object.assign(b.graph, { name: source.name, origin: source.origin });
  for (const value of [...source.inputs, ...source.constants]) {
    record(value, rewrite.source?.(value, b) ?? copySource(value, b.graph));
  }
  for (const op of source.ops) {
    const inputs = op.inputs.map((input) => input && copyOf(input));
    const firstNew = b.graph.ops.length;
    const made = b.expandOp(op, () => rewrite.op?.(op, inputs, b, copyOf)) ?? b.copy(op, inputs);
    if (op.owner) for (const added of b.graph.ops.slice(firstNew)) added.owner ||= op.owner;
    op.outputs.forEach((output, position) => void record(output, made[position]));
  }
  return copyOf;
}

function copySource(value: Value, graph: Graph): Value {
  const { name, type, constant, isParameter, overridable, origin } = value;
  const copy = constant ? graph.addConstant(name, constant as Tensor) : graph.addInput(name, type);
  return Object.assign(copy, { isParameter, overridable, origin }).knowing(value);
}

/** A rewritten copy of a whole graph. It may hold ops that nothing uses: `extract` drops those. */
export function rebuild(source: Graph, rewrite: Rewrite, b: GraphBuilder = new GraphBuilder()): Graph {
  const copyOf = replay(source, b, rewrite);
  b.graph.outputs = source.outputs.map(copyOf);
  b.graph.captureCount = source.captureCount;
  return b.graph;
}
