/** Which outputs of a model feed which inputs of its next run, and what those start as. */

import { fail, quote, suggest } from '../../ir/errors.js';
import type { Value } from '../../ir/graph.js';
import { isOp } from '../../ir/match.js';
import type { Model } from '../../ir/model.js';
import { type Dim, normalizeAxis } from '../../ir/shape.js';
import { type Data, Tensor } from '../../ir/tensor.js';
import { zeros } from '../../ir/tensor-tools.js';
import { headSizeOf } from '../../ops/microsoft/kv-cache.js';

export interface Carried {
  readonly input: Value;
  readonly output: Value;
  readonly outputName: string;
}

const CACHE_INPUT = /^past_key_values\./;
/** What exporters call the axis along which a cache grows. */
const GROWING_NAME = /past|cache_?len|seq/i;

function cachePairs({ inputs }: Model<unknown, unknown>): [string, string][] {
  return inputs
    .filter(({ name }) => CACHE_INPUT.test(name))
    .map(({ name }) => [name, name.replace(CACHE_INPUT, 'present.')]);
}

export function carriedValues(
  model: Model<unknown, unknown>,
  carry: Readonly<Record<string, string>> | undefined,
): Carried[] {
  const pairs = carry ? Object.entries(carry) : cachePairs(model);
  if (pairs.length === 0)
    fail('INVALID_ARGUMENT', 'A stream needs something to carry. Give `carry: { input: output }`, by their names.');
  return pairs.map(([inputName, outputName]) => {
    const names = model.inputs.map(({ name }) => name);
    const input =
      model.graph.inputs[names.indexOf(inputName)] ??
      fail('UNKNOWN_NAME', `There is no input ${quote(inputName)} to carry a value to. ${suggest(inputName, names)}`);
    const output = model.value(outputName);
    if (input.type.kind !== 'tensor' || input.dtype === 'string')
      fail('TYPE_MISMATCH', `A stream carries tensors of numbers, not ${input}.`);
    if (output.type.kind !== 'unknown' && (output.type.kind !== 'tensor' || output.dtype !== input.dtype))
      fail('TYPE_MISMATCH', `${output} cannot be carried to ${input}.`);
    return { input, output, outputName };
  });
}

function grows(input: Value, axis: number): boolean {
  const isAppendedTo = input.uses.some(
    ({ op }) => isOp(op, 'Concat') && normalizeAxis(op.attrs.axis, input.rank) === axis,
  );
  return isAppendedTo || GROWING_NAME.test(String(input.shape[axis]));
}

/**
 * Empty along an axis that grows, and else zeros. Another open size is the one that a feed has under the same name. One
 * that is still open then is taken for the batch.
 */
export function startingState({ input }: Carried, fed: readonly Pick<Value, 'type'>[], data: readonly Data[]): Tensor {
  const ask = (what: string) =>
    fail('INVALID_ARGUMENT', `The ${what} of ${input} is open. Give the stream its \`initial\` value.`);
  if (!input.maybeShape) ask('rank');
  const feeds = fed.flatMap(({ type }, position) => {
    const given = data[position];
    return type.kind === 'tensor' && given instanceof Tensor ? [{ shape: type.shape ?? [], dims: given.dims }] : [];
  });
  const byName = (name: Dim) =>
    feeds.map(({ shape, dims }) => dims[shape.indexOf(name)]).find((size) => size !== undefined);
  const sizes = input.shape.map((dim, axis): Dim => {
    if (typeof dim === 'number') return dim;
    if (grows(input, axis)) return 0;
    return (dim === null ? undefined : byName(dim)) ?? (axis === input.rank - 1 ? headSizeOf(input) : null) ?? null;
  });
  const open = sizes.filter((size) => size === null).length;
  const batch = feeds.find(({ shape, dims }) => dims.length > 0 && typeof shape[0] !== 'number')?.dims[0];
  if (open > 1 || (open === 1 && batch === undefined)) ask('shape');
  return zeros(
    input.dtype,
    sizes.map((size) => (size ?? batch) as number),
  );
}
