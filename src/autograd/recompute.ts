/** Computes forward values again where the backward pass needs them, so that they need not be kept until then. */
import { type GraphBuilder, RECOMPUTE_TAG } from '../ir/builder.js';
import type { Op, Value } from '../ir/graph.js';
import { chooseSegments } from './segments.js';

/** Where values are computed again: in the builder's `recompute` scopes, also where the pass sees fit, or nowhere. */
export type Recompute = 'marked' | 'auto' | 'none';

export const isRandom = (op: Op): boolean =>
  !!op.definition.random || op.subgraphs.some((graph) => graph.ops.some(isRandom));

function segmentsOf(ops: readonly Op[], mode: Recompute, path: ReadonlySet<Value>): Map<Op, unknown> {
  const segments: Map<Op, unknown> = mode === 'auto' ? chooseSegments(ops, path) : new Map();
  for (const op of mode === 'none' ? [] : ops) {
    const scope = op.tags.find((tag) => tag.startsWith(RECOMPUTE_TAG));
    if (scope) segments.set(op, scope);
  }
  return segments;
}

/** Gives the function from a forward value to the one that backward ops should read. Call it before adding any. */
export function recomputer(b: GraphBuilder, mode: Recompute, path: ReadonlySet<Value>): (value: Value) => Value {
  const segments = segmentsOf(b.graph.ops, mode, path);
  const order = new Map(Array.from(segments.keys(), (op) => [op, 0]));
  const dropped = new Set<Value>();
  b.graph.ops.forEach((op, position) => {
    if (!segments.has(op) || isRandom(op)) return;
    order.set(op, position);
    // What leaves its segment is kept, so that recomputing one segment never starts on another.
    const staysInside = ({ uses }: Value) => uses.every((use) => segments.get(use.op) === segments.get(op));
    for (const output of op.outputs) if (staysInside(output)) dropped.add(output);
  });
  const copies = new Map<Value, Value>();
  const isMissing = (value: Value | undefined): value is Value => !!value && dropped.has(value) && !copies.has(value);
  const current = (value: Value) => copies.get(value) ?? value;

  return (value) => {
    if (!isMissing(value)) return current(value);
    const needed = new Set([value.producer as Op]);
    for (const op of needed) for (const input of op.inputs) if (isMissing(input)) needed.add(input.producer as Op);
    const { phase } = b;
    b.phase = 'recompute';
    for (const op of [...needed].sort((x, y) => Number(order.get(x)) - Number(order.get(y)))) {
      const again = Object.assign(op.clone(), { name: b.freshName('recomputed'), tags: [] });
      const made = b.copy(
        again,
        op.inputs.map((input) => input && current(input)),
      );
      op.outputs.forEach((output, position) => {
        if (dropped.has(output)) copies.set(output, Object.assign(made[position], { type: output.type }));
      });
    }
    b.phase = phase;
    return current(value);
  };
}
