/** onnxruntime takes any shape for an input that is declared a scalar, and programs rely on that by feeding dims [1]. */
import type { Value } from '../ir/graph.js';
import { Model } from '../ir/model.js';
import { rebuild } from '../ir/rebuild.js';
import { repeat } from '../ir/shape.js';
import { tensorType } from '../ir/value-type.js';

type Fed = ReadonlyMap<string, { readonly dims?: readonly number[] } | undefined>;

/** The rank of each feed that has axes although its input is a scalar. */
export function ranksOfScalars({ inputs }: Model, feeds: Fed): Map<string, number> {
  const scalars = inputs.filter(({ shape }) => shape?.length === 0);
  const ranks = scalars.map(({ name }) => [name, feeds.get(name)?.dims?.length ?? 0] as const);
  return new Map(ranks.filter(([, rank]) => rank > 0));
}

/** The same model, with these ranks for some inputs. */
export function withRanks(model: Model, ranks: ReadonlyMap<string, number>): Model {
  const typeFor = (value: Value) => tensorType(value.dtype, repeat(null, ranks.get(value.name) ?? 0));
  const graph = rebuild(model.graph, {
    source: (value, b) => (ranks.has(value.name) ? b.graph.addInput(value.name, typeFor(value)) : undefined),
  });
  return new Model(graph, { outputs: model.outputs.map(({ name }) => ({ name })) });
}
