/** Measures the ranges that values take on sample data. */
import { fail, quote } from '../../ir/errors.js';
import type { Value } from '../../ir/graph.js';
import type { Feeds } from '../../ir/model.js';
import { numbersOf } from '../../ir/tensor-tools.js';
import type { AnyModel } from '../../passes/rewrite-model.js';
import type { RunOptions } from '../../runtime/engine.js';
import { Executor } from '../../runtime/executor.js';
import { type Dataset, sourceOf } from '../batches/data.js';
import { extendModel } from '../models/extend-model.js';

/** It always holds zero, which padding needs a level for. */
export type Range = [least: number, greatest: number];

/** By the values' names. */
export async function rangesOf(
  model: AnyModel,
  names: readonly string[],
  data: Dataset,
  options: RunOptions,
): Promise<Map<string, Range>> {
  const ranges = new Map(names.map((name): [string, Range] => [name, [0, 0]]));
  const keyOf = (name: string) => `${name}/range`;
  const measuring = extendModel(model, (b, values) => {
    const ends = (x: Value) => [b.reduceMin(x), b.reduceMax(x)].map((end) => b.reshape(end, [1]));
    return Object.fromEntries(names.map((name) => [keyOf(name), b.concat(ends(values[name]), { axis: 0 })]));
  });
  const [rows] = model.inputs[0]?.shape ?? [];
  const source = sourceOf(data, typeof rows === 'number' ? rows : undefined, []);
  const executor = await Executor.create(measuring, options);
  try {
    for await (const batch of source.batches(1, 0)) {
      // Training data will do: its targets are left out.
      const feeds = Object.fromEntries(measuring.inputs.map(({ name }) => [name, (batch as Feeds)?.[name]]));
      const results = await executor.run(feeds);
      for (const [name, [least, greatest]] of ranges) {
        const found = numbersOf(results[keyOf(name)]);
        if (!Number.isFinite(found[1] - found[0]))
          fail('INVALID_DATA', `${quote(name)} is not finite on the calibration data.`);
        ranges.set(name, [Math.min(least, found[0]), Math.max(greatest, found[1])]);
      }
    }
  } finally {
    executor.dispose();
  }
  return ranges;
}
