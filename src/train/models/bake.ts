import { Model } from '../../ir/model.js';
import { renameConstants, rewriteModel } from '../../passes/rewrite-model.js';
import { Executor } from '../../runtime/executor.js';

/**
 * Computes values that follow from constants alone, and stores them as weights. `names` has, for each one's name, the
 * name that the weight takes if nothing else still has it.
 */
export async function bake<In, Out>(
  model: Model<In, Out>,
  names: ReadonlyMap<string, string>,
): Promise<Model<In, Out>> {
  if (names.size === 0) return model;
  const executor = await Executor.create(model.extract({ outputs: [...names.keys()] }));
  const data = await executor.run({}).finally(() => executor.dispose());
  const { graph, details } = rewriteModel(model, {
    op(op, _, b) {
      const { name } = op.outputs[0] ?? {};
      if (!names.has(name)) return undefined;
      return [Object.assign(b.graph.addConstant(name, data[name]), { isParameter: true, known: undefined })];
    },
  });
  renameConstants(graph, names);
  return new Model(graph, details);
}
