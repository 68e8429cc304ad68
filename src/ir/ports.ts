/** Cuts a model's graph out of a builder's, under the names that the user gave its inputs and outputs. */
import { fail, quote } from './errors.js';
import { extract } from './extract.js';
import type { Graph, Value } from './graph.js';

type NamedValues = readonly { readonly name: string; readonly value: Value }[];

/**
 * Without `inputs`, the copy has those of the source, and keeps the values in `named` although no output needs them.
 * A result keeps its own name if that was given to it, or if no op computes it.
 */
export function withPorts(
  source: Graph,
  inputs: NamedValues | undefined,
  outputs: NamedValues,
  named: ReadonlySet<Value>,
): Graph {
  const fed = inputs?.map(({ value }) => value);
  const { graph, copies } = extract(source, {
    inputs: fed,
    outputs: outputs.map(({ value }) => value),
    keep: fed ? [] : named,
  });
  const isFed = new Set(fed);
  const taken = new Map(Array.from(graph.values(), (value) => [value.name, value]));
  const renamed = new Set<Value>();
  for (const { name, value } of [...(inputs ?? []), ...outputs]) {
    const copy = copies.get(value) as Value;
    if ((taken.get(name) ?? copy) !== copy) fail('NAME_CLASH', `${quote(name)} is the name of another value.`);
    if (!renamed.has(copy) && (isFed.has(value) || (copy.producer && !named.has(value)))) copy.name = name;
    renamed.add(copy);
    taken.set(name, copy);
  }
  return graph;
}
