import { GraphBuilder } from '../ir/builder.js';
import { extract } from '../ir/extract.js';
import type { Graph, Op, Value } from '../ir/graph.js';
import { Model } from '../ir/model.js';
import { type Rewrite, replay } from '../ir/rebuild.js';
import { tensorType } from '../ir/value-type.js';

export type AnyModel = Model<unknown, unknown>;

/** Whether a node's name ends in a mark. Saving numbers the nodes of a part that is applied twice. */
export const isMarked = ({ name }: Op, mark: string): boolean => name.replace(/(_\d+)+$/, '').endsWith(mark);

/** As `replay`, but a rank that only the file declared is not lost. Declared sizes are, as a rewrite may change them. */
export function replayWithRanks(source: Graph, b: GraphBuilder, rewrite: Rewrite = {}): (value: Value) => Value {
  return replay(source, b, {
    source: rewrite.source,
    op: (op, inputs, _, copyOf) => {
      const made = rewrite.op?.(op, inputs, b, copyOf) ?? b.copy(op, inputs);
      op.outputs.forEach(({ type }, position) => {
        const copy = made[position];
        if (type.kind !== 'tensor' || copy.maybeShape) return;
        const shape = type.shape?.map(() => null);
        copy.type = tensorType(copy.type.kind === 'tensor' ? copy.dtype : type.dtype, shape);
      });
      return made;
    },
  });
}

/** A model with the same ports and other nodes. What the rewrite leaves without a use is dropped. */
export function rewriteModel<In, Out>(model: Model<In, Out>, rewrite: Rewrite, b = new GraphBuilder()): Model<In, Out> {
  const copyOf = replayWithRanks(model.graph, b, rewrite);
  // A value that never had a use is there to be named, as a loss for example.
  const loose = model.graph.ops.flatMap(({ outputs }) =>
    outputs.every(({ uses }) => uses.length === 0) ? outputs : [],
  );
  const { graph } = extract(b.graph, { outputs: model.graph.outputs.map(copyOf), keep: loose.map(copyOf) });
  return new Model(graph, { outputs: model.details.outputs, origin: model.details.origin });
}

/** Changes the graph: each constant among the keys of `names` takes its new name, unless another value has that. */
export function renameConstants(graph: Graph, names: ReadonlyMap<string, string>): void {
  const taken = new Set(Array.from(graph.values(), ({ name }) => name));
  for (const value of graph.constants) {
    const wanted = names.get(value.name);
    if (wanted === undefined || taken.has(wanted)) continue;
    value.name = wanted;
    taken.add(wanted);
  }
}
