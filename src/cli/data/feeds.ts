/** The feeds of one run: from files, or made up. */
import { isFloat } from '../../ir/dtype.js';
import { blamingLater, fail, quote, suggest } from '../../ir/errors.js';
import type { Model, Port } from '../../ir/model.js';
import { Random } from '../../ir/random.js';
import { formatShape, sizeOf } from '../../ir/shape.js';
import { checkDims, type Data, Tensor } from '../../ir/tensor.js';
import { reshaped, tensorOf } from '../../ir/tensor-tools.js';
import { freeBatchSize, type RunOptions } from '../../node.js';
import { bakedAxes, decodeData, FREED_NOTE } from '../../toolkit.js';
import { readBytes } from '../formats/index.js';
import type { NamedArray } from './arrays.js';
import { TARGET } from './columns.js';
import { applyScaling, convert, rowsFit, shapeRows, viewAs } from './conform.js';
import {
  batchAxisOf,
  COLUMNS_KEY,
  type DataFlags,
  filled,
  formatPort,
  inputsWithGaps,
  namesIn,
  rowShapesOf,
  textInputsOf,
  typeOf,
  withBatchAt,
} from './examples.js';
import { gather, match, parseSource, type Source } from './sources.js';

export const parseSources = (model: Model, texts: readonly string[] = []): Source[] =>
  texts.map((text) =>
    parseSource(
      text,
      model.inputs.map(({ name }) => name),
    ),
  );

function toFeed(model: Model, port: Port, array: NamedArray, flags: DataFlags, notes: string[]): Tensor {
  const x = convert(array, typeOf(port));
  const axis = batchAxisOf(model, port);
  const row = rowShapesOf(model).get(port.name);
  const whole = port.shape ? viewAs(x.dims, port.shape) : x.dims;
  if (whole && !array.rows) return applyScaling(reshaped(x, whole), flags);
  const rows = rowsFit(x, row) ? x : reshaped(x, [1, ...x.dims]);
  if ((!port.shape?.length && !whole) || !rowsFit(rows, row)) {
    fail(
      'SHAPE_MISMATCH',
      `${array.source} has the shape ${formatShape(x.dims)}, but the input ${quote(port.name)} takes ${formatPort(port)}.`,
    );
  }
  return port.shape?.length === 0
    ? reshaped(x, [])
    : withBatchAt(applyScaling(shapeRows(array, rows, row, quote(port.name), notes), flags), axis);
}

/** Inputs that no source feeds are left out. */
export async function readFeeds(
  model: Model,
  sources: readonly Source[],
  flags: DataFlags,
  notes: string[],
): Promise<Map<string, Data>> {
  const feeds = new Map<string, Data>();
  const containers = model.inputs.filter(({ type }) => type === 'sequence' || type === 'optional');
  const ownerOf = ({ role }: Source) =>
    containers.find(({ name }) => role === name || (role === undefined && model.inputs.length === 1));
  for (const source of sources) {
    const port = ownerOf(source);
    if (source.role === TARGET) fail('INVALID_ARGUMENT', 'A run takes no labels.');
    if (port)
      feeds.set(
        port.name,
        await blamingLater(
          () => quote(source.path),
          async () => decodeData(await readBytes(source.path), port.type as 'sequence'),
        ),
      );
  }
  const gathered = await gather(
    sources.filter((source) => !ownerOf(source)),
    flags,
  );
  const inputs = new Map([...rowShapesOf(model)].filter(([name]) => !containers.some((port) => port.name === name)));
  // A table's labels are found only to be left out.
  const target = gathered.tables.length > 0 ? { width: undefined, isOptional: true } : undefined;
  const wanted = {
    inputs,
    gaps: inputsWithGaps(model),
    texts: textInputsOf(model),
    target,
    knownColumns: namesIn(model, COLUMNS_KEY),
  };
  const { arrays } = match(gathered, wanted, flags, notes);
  const tensors = new Map<string, Tensor>();
  for (const port of model.inputs) {
    const array = arrays.get(port.name);
    if (array) tensors.set(port.name, toFeed(model, port, array, flags, notes));
  }
  for (const port of model.inputs) {
    const fill = gathered.fills.get(port.name);
    if (fill) tensors.set(port.name, filled(model, fill, port, port.shape ?? [], tensors));
  }
  return new Map([...feeds, ...tensors]);
}

/** The model, with its batch size freed if that is baked in and the feeds have another. */
export async function fittedTo(
  model: Model,
  feeds: Readonly<Record<string, Data>>,
  options: RunOptions,
  note: (text: string) => void,
): Promise<Model> {
  const axes = bakedAxes(model, feeds);
  if (!axes) return model;
  const freed = await freeBatchSize(model, { ...options, axes, sample: feeds });
  note(FREED_NOTE);
  return freed;
}

export interface SampleFlags {
  readonly input?: readonly string[];
  readonly dim?: ReadonlyMap<string, number>;
}

/** For a free axis other than the batch. It is enough for most stacks of strided convolutions. */
const FREE_SIZE = 32;

/** What the flags give, and made-up values for the other inputs. Integers are 1, which serves as index and as mask. */
export async function sampleFeeds(model: Model, flags: SampleFlags, notes: string[]): Promise<Map<string, Data>> {
  const feeds = await readFeeds(
    model,
    parseSources(model, flags.input).filter(({ number }) => number === undefined),
    {},
    notes,
  );
  const fills = new Map(parseSources(model, flags.input).map(({ role, number }) => [role, number]));
  const named = new Set(model.inputs.flatMap(({ shape }) => shape?.filter((dim) => typeof dim === 'string') ?? []));
  const sizes = new Map<unknown, number>(flags.dim);
  for (const name of flags.dim?.keys() ?? []) {
    if (!named.has(name) && name !== 'batch')
      fail('UNKNOWN_NAME', `No input has an axis ${quote(name)}. ${suggest(name, new Set(['batch', ...named]))}`);
  }
  for (const { name, shape } of model.inputs) {
    const x = feeds.get(name);
    if (x instanceof Tensor)
      for (const [axis, dim] of (shape ?? []).entries()) if (typeof dim === 'string') sizes.set(dim, x.dims[axis]);
  }
  const first = [...feeds.values()].find((x) => x instanceof Tensor && x.dims.length > 0) as Tensor | undefined;
  const batch = first?.dims[0] ?? sizes.get('batch');
  const firstAxis = model.inputs.find(({ shape }) => shape?.length)?.shape?.[0] ?? null;
  const random = new Random(0);
  for (const port of model.inputs.filter(({ name }) => !feeds.has(name))) {
    if (port.type === 'sequence' || port.type === 'optional') {
      feeds.set(port.name, port.type === 'sequence' ? [] : null);
      continue;
    }
    const type = typeOf(port);
    const batchAxis = batchAxisOf(model, port);
    const dims = (port.shape ?? [null]).map((dim, axis) =>
      axis === batchAxis && dim === firstAxis
        ? (sizes.get(dim) ?? batch ?? (typeof dim === 'number' ? dim : 1))
        : typeof dim === 'number'
          ? dim
          : (sizes.get(dim) ?? FREE_SIZE),
    );
    checkDims(type, dims);
    const fill = fills.get(port.name);
    const values = new Float64Array(sizeOf(dims)).map(() => fill ?? (isFloat(type) ? random.uniform() : 1));
    feeds.set(port.name, tensorOf(type, values, dims));
  }
  return feeds;
}
