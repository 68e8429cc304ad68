import { blaming, fail, quote } from './errors.js';
import type { Graph, Value } from './graph.js';
import { bindTypes } from './signature.js';

/** Checks what every pass may rely on: one definition for each name, before its uses, and links that agree. */
export function verify(graph: Graph): void {
  const names = new Set<string>();
  const defined = new Map<Value, number>();
  const check = (holds: boolean, problem: () => string) => holds || fail('INVALID_GRAPH', problem());
  const define = (value: Value) => {
    check(value.graph === graph, () => `${value} belongs to another graph.`);
    check(!names.has(value.name), () => `two values are named ${quote(value.name)}.`);
    names.add(value.name);
    defined.set(value, 0);
  };
  for (const value of [...graph.inputs, ...graph.constants]) define(value);
  for (const op of graph.ops) {
    blaming(
      () => String(op),
      () => {
        for (const input of op.inputs) {
          if (!input) continue;
          check(defined.has(input), () => `it reads ${input} before that is computed.`);
          defined.set(input, (defined.get(input) ?? 0) + 1);
        }
        bindTypes(op, op.inputs);
        op.subgraphs.forEach(verify);
        for (const output of op.outputs) {
          check(output.producer === op, () => `${output} names another producer.`);
          define(output);
        }
      },
    );
  }
  for (const [value, readers] of defined) {
    const linked = value.uses.every(({ op, position }) => op.inputs[position] === value);
    check(linked && value.uses.length === readers, () => `the uses of ${value} are out of date.`);
  }
  for (const output of graph.outputs) check(defined.has(output), () => `nothing computes the output ${output}.`);
}
