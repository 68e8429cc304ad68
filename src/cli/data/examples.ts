/** Feeds with a row for each example, from what was matched to a model's inputs. */

import type { CsvOptions } from '../../data/formats/csv-layout.js';
import { type DType, isDType, isFloat } from '../../ir/dtype.js';
import { fail, quote } from '../../ir/errors.js';
import type { Model, Port } from '../../ir/model.js';
import { formatShape, isStatic, range, type Shape } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { broadcastTo, reshaped, transposed } from '../../ir/tensor-tools.js';
import { expectsNaN } from '../../toolkit.js';
import type { NamedArray } from './arrays.js';
import type { ColumnFlags } from './columns.js';
import { applyScaling, checkFinite, convert, type Scaling, shapeRows } from './conform.js';
import type { Gathered, Matched } from './sources.js';

export type DataFlags = CsvOptions & ColumnFlags & Scaling;

/** Keys of the model's metadata, each with a JSON list of names. */
export const CLASSES_KEY = 'onnxgrad.classes';
export const COLUMNS_KEY = 'onnxgrad.columns';

export function namesIn(model: Model, key: string): string[] | undefined {
  try {
    const names: unknown = JSON.parse(model.metadata.get(key) ?? '');
    return Array.isArray(names) && names.every((name) => typeof name === 'string') ? names : undefined;
  } catch {
    return undefined;
  }
}

/** The inputs whose missing values the model deals with itself. */
export const inputsWithGaps = ({ graph }: Model): Set<string> =>
  new Set(graph.inputs.filter(expectsNaN).map(({ name }) => name));

export const textInputsOf = ({ inputs }: Model): Set<string> =>
  new Set(inputs.filter(({ type }) => type === 'string').map(({ name }) => name));

export const formatPort = ({ type, shape }: Port): string =>
  isDType(type) ? type + formatShape(shape ?? undefined) : type;

export const typeOf = ({ name, type }: Port): DType =>
  isDType(type)
    ? type
    : fail('TYPE_MISMATCH', `The input ${quote(name)} is a ${type}, which only a .pb file can feed to \`run\`.`);

/** The batch is the first input's first axis. A recurrent state, such as [2, batch, 128], has it elsewhere. */
export function batchAxisOf(model: Model, { shape }: Port): number {
  const batch = model.inputs.find((input) => input.shape?.length)?.shape?.[0];
  return typeof shape?.[0] === 'number' ? Math.max(0, shape.indexOf(batch ?? null)) : 0;
}

export const rowShapesOf = (model: Model): Map<string, Shape | undefined> =>
  new Map(model.inputs.map((port) => [port.name, port.shape?.toSpliced(batchAxisOf(model, port), 1)]));

/** Rows first, as the data has them, become the batch axis. */
export function withBatchAt(x: Tensor, axis: number): Tensor {
  return axis === 0 ? x : transposed(x, range(1, x.dims.length).toSpliced(axis, 0, 0));
}

/** `shape` with each free axis as long as it is in the other inputs. */
export function filled(
  model: Model,
  fill: NamedArray,
  port: Port,
  shape: Shape,
  others: ReadonlyMap<string, Tensor>,
): Tensor {
  const sizes = new Map(
    model.inputs
      .flatMap(({ name, shape: its }) =>
        (its ?? []).flatMap((dim, axis) => (others.has(name) ? [[dim, others.get(name)?.dims[axis]] as const] : [])),
      )
      .reverse(),
  );
  const dims = shape.map((dim) => (typeof dim === 'number' ? dim : (sizes.get(dim) ?? null)));
  if (!isStatic(dims))
    fail('SHAPE_MISMATCH', `${fill.source} cannot fill ${formatPort(port)}, whose size is free. Give a file.`);
  return broadcastTo(convert(fill, typeOf(port)), dims);
}

export function refuseMissing(port: Port, flag: string): never {
  const advice = `Give ${flag} ${port.name}=FILE, or ${port.name}=0 to fill it with a number.`;
  return fail('INVALID_FEED', `Nothing feeds the input ${quote(port.name)}, ${formatPort(port)}. ${advice}`);
}

export function checkSameRows(arrays: readonly NamedArray[]): number {
  const [first, ...rest] = arrays.filter(({ tensor }) => tensor.dims.length > 0);
  const rows = first?.tensor.dims[0] || fail('INVALID_DATA', `${first?.source ?? 'The data'} has no rows.`);
  for (const { source, tensor } of rest) {
    if (tensor.dims[0] !== rows)
      fail('INVALID_DATA', `${first.source} has ${rows} rows, but ${source} has ${tensor.dims[0]}.`);
  }
  return rows;
}

/** Each input's data, with the rows on the first axis. A scalar input has none. */
export function examplesOf(
  model: Model,
  { fills }: Gathered,
  { arrays }: Matched,
  flags: Scaling,
  notes: string[],
): Map<string, Tensor> {
  const shapes = rowShapesOf(model);
  const gaps = inputsWithGaps(model);
  const feeds = new Map<string, Tensor>();
  for (const port of model.inputs.filter(({ name }) => !fills.has(name))) {
    const array = arrays.get(port.name) ?? refuseMissing(port, '--data');
    const x = convert(array, typeOf(port));
    checkFinite(array, x, { infinity: true, nan: gaps.has(port.name) });
    if (port.shape?.length === 0) {
      feeds.set(
        port.name,
        x.size === 1
          ? reshaped(x, [])
          : fail('SHAPE_MISMATCH', `The input ${quote(port.name)} is one number, but ${array.source} has ${x.size}.`),
      );
      continue;
    }
    if (array.tensor.type === 'uint8' && isFloat(x.type) && flags.scale === undefined && !flags.std)
      notes.push(`${array.source} holds bytes, which are fed as 0 to 255. For 0 to 1, give --scale 1/255.`);
    feeds.set(
      port.name,
      applyScaling(shapeRows(array, x, shapes.get(port.name), `the input ${quote(port.name)}`, notes), flags),
    );
  }
  const rows = checkSameRows(
    [...arrays].flatMap(([role, array]) => (feeds.get(role as string)?.dims.length === 0 ? [] : [array])),
  );
  for (const port of model.inputs) {
    const fill = fills.get(port.name);
    if (fill)
      feeds.set(
        port.name,
        filled(model, fill, port, port.shape?.length ? [rows, ...(shapes.get(port.name) ?? [])] : [], feeds),
      );
  }
  return feeds;
}
