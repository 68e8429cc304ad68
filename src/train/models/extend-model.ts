import { GraphBuilder } from '../../ir/builder.js';
import { fail } from '../../ir/errors.js';
import { extract } from '../../ir/extract.js';
import type { Value } from '../../ir/graph.js';
import { type Feeds, Model } from '../../ir/model.js';
import type { Tensor } from '../../ir/tensor.js';
import { replayWithRanks } from '../../passes/rewrite-model.js';
import { type Values, valuesOf } from '../losses/measure.js';

/**
 * Goes on building on a model. `build` gets a builder that holds it, and its values by name, and gives the new outputs.
 * What those do not need is cut off, inputs included. `seed` decides the new weights.
 */
export function extendModel<Out extends Record<string, Value>>(
  model: Model<unknown, unknown>,
  build: (b: GraphBuilder, values: Values) => Out,
  { seed }: { readonly seed?: number } = {},
): Model<Feeds, Record<keyof Out, Tensor>> {
  if (!(model instanceof Model)) fail('INVALID_ARGUMENT', 'extendModel needs a model, from loadModel or build.');
  const b = new GraphBuilder({ seed });
  const copyOf = replayWithRanks(model.graph, b);
  const built = b.build(
    build(b, valuesOf(new Map(Array.from(model.values, ([name, value]) => [name, copyOf(value)])))),
  );
  const inputs = built.graph.inputs.filter((input) => input.uses.length > 0 || built.graph.outputs.includes(input));
  const { graph } = extract(built.graph, { inputs, keep: built.graph.ops.flatMap(({ outputs }) => outputs) });
  return new Model(graph, { outputs: built.details.outputs, origin: model.details.origin });
}
