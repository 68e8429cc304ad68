/** Finds the first node at which two backends disagree. */
import { quote } from '../../ir/errors.js';
import type { Op } from '../../ir/graph.js';
import type { Feeds, Model } from '../../ir/model.js';
import type { Data } from '../../ir/tensor.js';
import { differenceOf, type Tolerance } from './compare.js';

/** Computes the named values on one backend. */
export type Fetcher = (feeds: Feeds, names: readonly string[]) => Promise<Readonly<Record<string, Data>>>;

export interface Divergence {
  readonly node: string;
  readonly op: string;
  readonly message: string;
}

export async function firstDivergence(
  model: Model,
  feeds: Feeds,
  fetchers: readonly [Fetcher, Fetcher],
  tolerance: Tolerance,
): Promise<Divergence | undefined> {
  const firstAmong = async (ops: readonly Op[]): Promise<Divergence | undefined> => {
    const isNeeded = (value: Op['outputs'][number]) => value.uses.length > 0 || model.graph.outputs.includes(value);
    const values = ops.flatMap(({ outputs }) => outputs.filter(isNeeded));
    const names = values.map(({ name }) => name);
    const left = await fetchers[0](feeds, names);
    const right = await fetchers[1](feeds, names);
    for (const { name, producer } of values) {
      const difference = differenceOf(left[name], right[name], tolerance);
      if (difference && producer)
        return {
          node: producer.name,
          op: producer.definition.type,
          message: `${producer}, in ${quote(name)}: ${difference}`,
        };
    }
    return undefined;
  };
  // A value that is asked for is not fused away. So where asking for all hides the fault, ask for ever fewer.
  const { ops } = model.graph;
  for (let stride = 1; stride <= Math.max(1, ops.length); stride *= 2) {
    const found = await firstAmong(
      ops.filter((op, i) => (i + 1) % stride === 0 || op.outputs.some((value) => model.graph.outputs.includes(value))),
    );
    if (found)
      return stride === 1
        ? found
        : { ...found, message: `${found.message} (only when fused with the nodes before it)` };
  }
  return undefined;
}
