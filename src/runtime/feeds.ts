/** Holds what a user feeds against what a model takes. */
import { blaming, fail, OnnxgradError, quote, suggest } from '../ir/errors.js';
import type { Value } from '../ir/graph.js';
import { type Feed, toData } from '../ir/model.js';
import { type Data, isMap, Tensor } from '../ir/tensor.js';
import { formatType, typeOfData, typeOfEntry, type ValueType } from '../ir/value-type.js';

type Input = Pick<Value, 'name' | 'type'>;

function fits(data: Data, type: ValueType): boolean {
  if (type.kind === 'unknown') return true;
  if (type.kind === 'optional') return data === null || fits(data, type.element);
  if (type.kind === 'map') {
    const isEntry = ([key, value]: unknown[]) =>
      typeof key === typeOfEntry(type.key) && typeof value === typeOfEntry(type.value);
    return isMap(data) && [...data].every(isEntry);
  }
  if (type.kind !== 'tensor') {
    // Files often declare one shape for the tensors of a sequence, and then hold others.
    const element = type.element.kind === 'tensor' ? { ...type.element, shape: undefined } : type.element;
    return Array.isArray(data) && data.every((item) => fits(item, element));
  }
  if (!(data instanceof Tensor) || data.type !== type.dtype) return false;
  const { shape } = type;
  return (
    !shape ||
    (shape.length === data.dims.length &&
      shape.every((dim, axis) => typeof dim !== 'number' || dim === data.dims[axis]))
  );
}

function readFeed({ name, type }: Input, feed: Feed): Data {
  let data: Data;
  try {
    data = blaming(
      () => `The feed ${quote(name)}`,
      () => toData(feed),
    );
  } catch (error) {
    throw error instanceof OnnxgradError && error.code === 'INVALID_TENSOR'
      ? new OnnxgradError('INVALID_FEED', error.message)
      : error;
  }
  if (!fits(data, type))
    fail(
      'INVALID_FEED',
      `The input ${quote(name)} takes ${formatType(type)}, but was fed ${formatType(typeOfData(data))}.`,
    );
  return data;
}

/** Gives the data for each input, without copying it. */
export function readFeeds(inputs: readonly Input[], feeds: unknown): Data[] {
  if (
    typeof feeds !== 'object' ||
    feeds === null ||
    Array.isArray(feeds) ||
    feeds instanceof Tensor ||
    feeds instanceof Map
  ) {
    fail(
      'INVALID_FEED',
      `Feeds are an object with a tensor for each input: { ${inputs.map(({ name }) => quote(name)).join(', ')} }.`,
    );
  }
  const given = feeds as Record<string, Feed | undefined>;
  const names = new Set(inputs.map(({ name }) => name));
  for (const name of Object.keys(given)) {
    if (!names.has(name) && given[name] !== undefined)
      fail('INVALID_FEED', `There is no input ${quote(name)}. ${suggest(name, names)}`);
  }
  return inputs.map((input) => {
    const feed = Object.hasOwn(given, input.name) ? given[input.name] : undefined;
    if (feed !== undefined) return readFeed(input, feed);
    return input.type.kind === 'optional'
      ? null
      : fail('INVALID_FEED', `The input ${quote(input.name)}, ${formatType(input.type)}, was not fed.`);
  });
}

/**
 * A backward pass trusts that one name is one size, and so does not sum over such an axis. Fed as 1 here and as more
 * there, it would broadcast in silence. Other mismatches fail on their own, and many files use names loosely.
 */
export function checkNamedDims(inputs: readonly Input[], data: readonly Data[]): void {
  const seen = new Map<string, { size: number; input: string }>();
  inputs.forEach(({ name, type }, position) => {
    if (type.kind !== 'tensor') return;
    type.shape?.forEach((dim, axis) => {
      if (typeof dim !== 'string') return;
      const size = (data[position] as Tensor).dims[axis];
      const first = seen.get(dim) ?? { size, input: name };
      seen.set(dim, first);
      if (first.size !== size && (first.size === 1 || size === 1)) {
        fail(
          'INVALID_FEED',
          `The dimension ${quote(dim)} is ${first.size} in ${quote(first.input)}, but ${size} in ${quote(name)}.`,
        );
      }
    });
  });
}
