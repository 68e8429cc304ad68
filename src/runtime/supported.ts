import { opName } from '../ir/definition.js';
import { fail, quote } from '../ir/errors.js';
import type { Graph, Op } from '../ir/graph.js';
import { UnknownOp } from '../ops/core/unknown-op.js';

/** The nodes that nothing here can run, in subgraphs too. */
function unsupportedOps(graph: Graph): Op[] {
  return graph.ops.flatMap((op) => [
    ...(op.evaluate || op.expand || op.specialize ? [] : [op]),
    ...op.subgraphs.flatMap(unsupportedOps),
  ]);
}

/** Throws one error that lists every missing op. */
export function checkSupported(graph: Graph): void {
  const missing = new Map<string, Op[]>();
  for (const op of unsupportedOps(graph)) {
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
