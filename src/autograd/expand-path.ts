/** Replaces each op on the gradient's path that has no grad ops by its expansion, until all that are left have some. */
import { GraphBuilder } from '../ir/builder.js';
import { blaming, OnnxgradError } from '../ir/errors.js';
import type { Graph, Op, Value } from '../ir/graph.js';
import { describe } from '../ir/inference.js';
import { checkLimit } from '../ir/limits.js';
import { replay } from '../ir/rebuild.js';
import { refineType } from './arithmetic.js';
import { expansionTags, findPath, isExpandedOn, isOnPath, varyingInputs } from './path.js';

export interface Copy {
  readonly graph: Graph;
  copyOf(value: Value): Value;
}

/** Inference alone can know less than the source does, which may hold what a file declared. */
export const copyTyped = (b: GraphBuilder, op: Op, inputs: Op['inputs']): Value[] =>
  b.copy(op, inputs).map((copy, position) => refineType(copy, op.outputs[position].type));

/** Gives nothing if the expansion has to wait for a plan. The ops that it has added by then stay unused. */
function expandOnce(b: GraphBuilder, op: Op, inputs: Op['inputs'], path: ReadonlySet<Value>): Value[] | undefined {
  const start = b.graph.ops.length;
  const expand = () => (op.expand as NonNullable<Op['expand']>).call(op, b, op.nameInputs(inputs));
  let results: readonly Value[];
  try {
    results = b.tagging(expansionTags(op, varyingInputs(op, path)), () => blaming(() => describe(op, inputs), expand));
  } catch (error) {
    if (error instanceof OnnxgradError && error.code === 'UNKNOWN_SHAPE') return undefined;
    throw error;
  }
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
  const waiting = new Set<Op | undefined>();
  for (let round = 0; ; round++) {
    const { graph, copyOf } = copy;
    const path = findPath(graph, of.map(copyOf), wrt.map(copyOf));
    const isComposite = (op: Op) => isExpandedOn(op, path) && isOnPath(op, path);
    if (graph.ops.every((op) => waiting.has(op) || !isComposite(op))) return copy;
    checkLimit('nesting', round, 'the depth of expansions within expansions');
    const b = Object.assign(new GraphBuilder(), { lenient });
    b.reserveNames(graph.ops.map(({ name }) => name));
    const next = replay(graph, b, {
      op(op, inputs) {
        const expanded = isComposite(op) ? expandOnce(b, op, inputs, path) : undefined;
        const results = expanded ?? copyTyped(b, op, inputs);
        if (!expanded && isComposite(op)) waiting.add(results[0].producer);
        return results;
      },
    });
    copy = { graph: b.graph, copyOf: (value) => next(copyOf(value)) };
  }
}
