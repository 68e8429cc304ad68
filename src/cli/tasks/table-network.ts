/** The network for a raw table. It has an input for each column, and prepares them in its own nodes. */

import type { Op } from '../../ir/graph.js';
import { range } from '../../ir/shape.js';
import { GraphBuilder, layers, type Model, type Value } from '../../node.js';
import { castTo, findOp } from '../../toolkit.js';
import type { TableColumn } from '../task.js';
import { appendHead, type HeadSize, type Spread } from '../train/head.js';
import { type Feature, UNKNOWN } from './table-features.js';

/** Where the columns have been joined. Training feeds these, and so handles no strings. */
export const NUMBERS = 'table/numbers';
export const CODES = 'table/codes';

export interface NumberFeature extends Feature, Spread {
  readonly hasGaps: boolean;
}

export interface CategoryFeature extends Feature {
  readonly categories: readonly string[];
  readonly spellings: readonly (readonly string[])[];
}

/** Standardized, with the mean in each gap, and then a flag for each column that has gaps. */
function preparedNumbers(b: GraphBuilder, inputs: readonly Value[], features: readonly NumberFeature[]): Value[] {
  const numbers = b.named(NUMBERS, b.concat([...inputs], { axis: 1 }));
  const isGap = b.isNaN(numbers);
  const means = b.constant(features.map(({ mean }) => mean));
  const standardized = b.div(
    b.sub(b.where(isGap, means, numbers), means),
    features.map(({ std }) => std),
  );
  const withGaps = features.flatMap(({ hasGaps }, i) => (hasGaps ? [i] : []));
  return withGaps.length > 0
    ? [standardized, b.gather(castTo(b, isGap, 'float32'), withGaps, { axis: 1 })]
    : [standardized];
}

/** One-hot, and all zeros for a category that is not known. */
function preparedCategories(b: GraphBuilder, inputs: readonly Value[], features: readonly CategoryFeature[]): Value {
  const LabelEncoder = findOp('ai.onnx.ml', 'LabelEncoder', 2) as unknown as new (attributes: object) => Op;
  const encoded = features.map(({ categories, spellings }, i) => {
    const codes = new Map<string, bigint>();
    for (const [code, name] of categories.entries())
      for (const text of [name, ...spellings[code]]) codes.set(text, BigInt(code)).set(text.trim(), BigInt(code));
    const table = { keysStrings: [...codes.keys()], valuesInt64s: [...codes.values()], defaultInt64: UNKNOWN };
    return b.append(new LabelEncoder(table), [inputs[i]])[0];
  });
  const codes = b.named(CODES, b.concat(encoded, { axis: 1 }));
  const owners = features.flatMap(({ categories }, i) => categories.map(() => i));
  const wanted = features.flatMap(({ categories }) => range(0, categories.length));
  return castTo(b, b.equal(b.gather(codes, owners, { axis: 1 }), wanted), 'float32');
}

export function buildNetwork(
  features: { readonly numbers: readonly NumberFeature[]; readonly categories: readonly CategoryFeature[] },
  size: HeadSize,
  { hidden, seed }: { readonly hidden: readonly number[]; readonly seed: number },
): { model: Model; columns: TableColumn[] } {
  const { numbers, categories } = features;
  const b = new GraphBuilder({ seed });
  const all: Feature[] = [...numbers, ...categories];
  const output = 'classes' in size ? 'probabilities' : 'value';
  const taken = new Set(['', output, ...all.map(({ name }) => name)]);
  const columns = all.map(({ name, categories: its }) => {
    let input = name;
    // Only where the column's own name cannot be an input's.
    while ((name === '' || name === output) && taken.has(input)) input += '_';
    return { name, input, categories: its };
  });
  const inputs = columns.map(({ input, categories: its }) => b.input(input, its ? 'string' : 'float32', ['batch', 1]));
  const parts = [
    ...(numbers.length > 0 ? preparedNumbers(b, inputs.slice(0, numbers.length), numbers) : []),
    ...(categories.length > 0 ? [preparedCategories(b, inputs.slice(numbers.length), categories)] : []),
  ];
  let x = b.concat(parts, { axis: 1 });
  for (const [i, units] of hidden.entries()) x = b.relu(layers.dense(b, `hidden${i + 1}`, x, { units }));
  return { model: b.build(appendHead(b, x, size)), columns };
}

/** The part that is trained. */
export const coreOf = (model: Model): Model =>
  model.extract({ inputs: [NUMBERS, CODES].filter((name) => model.values.has(name)) });
