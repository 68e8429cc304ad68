import { opName } from '../ir/definition.js';
import { fail, quote } from '../ir/errors.js';
import type { Graph, Op, Value } from '../ir/graph.js';
import { UnknownOp } from '../ops/core/unknown-op.js';

/** The nodes that nothing here can run: this one, and those in its subgraphs. */
function unsupportedIn(op: Op): Op[] {
  const inner = op.subgraphs.flatMap((graph) => graph.ops.flatMap(unsupportedIn));
  return op.evaluate || op.expand || op.specialize ? inner : [op, ...inner];
}

/** A model is of use while one of its outputs can be computed. A run that fetches another fails then. */
export function checkSomeOutputSupported(graph: Graph): void {
  const blocked = new Set<Value | undefined>();
  for (const op of graph.ops) {
    if (unsupportedIn(op).length === 0 && !op.inputs.some((input) => blocked.has(input))) continue;
    for (const output of op.outputs) blocked.add(output);
  }
  if (graph.outputs.every((output) => blocked.has(output))) checkSupported(graph);
}

/** Throws one error that lists every missing op. */
export function checkSupported(graph: Graph): void {
  const missing = new Map<string, Op[]>();
  for (const op of graph.ops.flatMap(unsupportedIn)) {
    const name = op instanceof UnknownOp ? op.label : opName(op.definition);
    missing.set(name, missing.get(name) ?? []);
    missing.get(name)?.push(op);
  }
  if (missing.size === 0) return;
  const lines = Array.from(
    missing,
    ([name, [first, ...rest]]) =>
      `\n  ${name}: ${quote(first.name)}${rest.length > 0 ? ` and ${rest.length} more` : ''}`,
  );
  fail(
    'UNSUPPORTED_OP',
    `The model uses ops that are not known here. Define them with onnxgrad/extend, or cut them off with model.extract().${lines.join('')}`,
  );
}
