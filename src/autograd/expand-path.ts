/** Replaces each op on the gradient's path that has no grad ops by its expansion, until all that are left have some. */
import { describe, GraphBuilder } from '../ir/builder.js';
import { blaming } from '../ir/errors.js';
import type { Graph, Op, Value } from '../ir/graph.js';
import { checkLimit } from '../ir/limits.js';
import { replay } from '../ir/rebuild.js';
import { refineType } from './arithmetic.js';
import { findPath, isOnPath, isQuantized, needsExpansion, STRAIGHT_THROUGH_TAG, varyingInputs } from './path.js';

export interface Copy {
  readonly graph: Graph;
  copyOf(value: Value): Value;
}

/** An op from quantized values to others, such as MatMulInteger, may compute in floats and round on the way back. */
const roundsAmounts = (op: Op, path: ReadonlySet<Value>): boolean =>
  !!op.definition.straightThrough || (varyingInputs(op, path).some(isQuantized) && op.outputs.some(isQuantized));

function expandOnce(b: GraphBuilder, op: Op, inputs: Op['inputs'], path: ReadonlySet<Value>): Value[] {
  const start = b.graph.ops.length;
  const results = blaming(
    () => describe(op, inputs),
    () =>
      b.tagging(roundsAmounts(op, path) ? [STRAIGHT_THROUGH_TAG] : [], () =>
        (op.expand as NonNullable<Op['expand']>).call(op, b, op.nameInputs(inputs)),
      ),
  );
  const unclaimed = new Set(b.graph.ops.slice(start).flatMap(({ outputs }) => outputs));
  // Each result needs a value of its own: to keep its name, and to get the gradient of its own uses alone.
  return op.outputs.map(({ type }, position) => {
    const result = results[position];
    return refineType(unclaimed.delete(result) && result.uses.length === 0 ? result : b.identity(result), type);
  });
}

/** Each round expands one level, so there are as many as expansions nest, however deep the graph is. */
export function expandPath(source: Graph, of: readonly Value[], wrt: readonly Value[], lenient: boolean): Copy {
  let copy: Copy = { graph: source, copyOf: (value) => value };
  for (let round = 0; ; round++) {
    const { graph, copyOf } = copy;
    const path = findPath(graph, of.map(copyOf), wrt.map(copyOf));
    const composites = new Set(graph.ops.filter((op) => needsExpansion(op) && isOnPath(op, path)));
    if (composites.size === 0) return copy;
    checkLimit('nesting', round, 'the depth of expansions within expansions');
    const b = Object.assign(new GraphBuilder(), { lenient });
    b.reserveNames(graph.ops.map(({ name }) => name));
    const next = replay(graph, b, {
      op: (op, inputs) => (composites.has(op) ? expandOnce(b, op, inputs, path) : undefined),
    });
    copy = { graph: b.graph, copyOf: (value) => next(copyOf(value)) };
  }
}
