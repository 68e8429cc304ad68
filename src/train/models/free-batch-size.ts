/** Frees a batch size that was baked into a model, and checks the result against the original. */
import { isFloat, isHalf } from '../../ir/dtype.js';
import { fail, OnnxgradError, quote } from '../../ir/errors.js';
import type { Value } from '../../ir/graph.js';
import type { Feeds, Model } from '../../ir/model.js';
import { Random } from '../../ir/random.js';
import { range, sameShape, sizeOf } from '../../ir/shape.js';
import { type Data, Tensor } from '../../ir/tensor.js';
import { numbersOf, tensorOf } from '../../ir/tensor-tools.js';
import { takeAlong } from '../../ops/indexing/gather.js';
import { bakesInOneRow, freeBatch } from '../../passes/free-batch.js';
import type { AnyModel } from '../../passes/rewrite-model.js';
import { inInferenceMode } from '../../passes/training-mode.js';
import type { RunOptions } from '../../runtime/engine.js';
import { Executor } from '../../runtime/executor.js';
import { type Batch, toBatch } from '../batches/batch.js';

/** How `freeBatchSize` finds the batch, and where it runs its check. */
export interface FreeBatchOptions extends RunOptions {
  /** The batch axis of each input that has one. By default it is the first axis of those as long as the first input. */
  readonly axes?: Readonly<Record<string, number>>;
  /** Inputs to check with, of any batch size. By default they are random. */
  readonly sample?: Feeds;
}

/** How many of the original's batches the check joins into one. */
const PARTS = 3;
/** Stands for the other free sizes, where there is no sample. */
const PROBE_SIZE = 32;
/** Of an output's largest magnitude. Kernels for other sizes round differently, and rows that mix differ by far more. */
const TOLERANCE = { wide: 1e-3, half: 2e-2 };

function leadingAxes({ inputs }: AnyModel): Record<string, number> {
  const first = inputs.find(({ shape }) => shape?.length)?.shape?.[0];
  return Object.fromEntries(
    inputs.filter(({ shape }) => shape?.length && shape[0] === first).map(({ name }) => [name, 0]),
  );
}

/** The axes along which a batch is not as long as the model demands, if a baked-in batch size explains them all. */
export function bakedAxes(model: AnyModel, batch: Batch): Record<string, number> | undefined {
  const misfits = model.inputs.flatMap(({ name, shape }) => {
    const x = batch[name];
    if (!(x instanceof Tensor) || x.dims.length !== shape?.length) return [];
    return shape.flatMap((dim, axis) =>
      typeof dim === 'number' && dim !== x.dims[axis] ? [{ name, axis, change: `${dim} ${x.dims[axis]}` }] : [],
    );
  });
  const axes = Object.fromEntries(misfits.map(({ name, axis }) => [name, axis]));
  const isOneSize = misfits.every(({ change }) => change === misfits[0].change);
  return isOneSize && misfits.length === Object.keys(axes).length && misfits.some(({ axis }) => axis === 0)
    ? axes
    : undefined;
}

/** As `bakesInOneRow`, for a batch. Gives nothing for one of a single row, which cannot tell. */
export function hidesBakedRow(model: AnyModel, batch: Batch): boolean | undefined {
  const axes = new Map(Object.entries(leadingAxes(model)));
  const dims = new Map(
    model.inputs.flatMap(({ name, shape }) => {
      const x = batch[name];
      return x instanceof Tensor && x.dims.length === shape?.length ? [[name, x.dims] as const] : [];
    }),
  );
  const isFree = (name: string) => typeof model.value(name).shape[0] !== 'number';
  if (![...axes.keys()].some(isFree)) return false;
  return [...axes.keys()].some((name) => (dims.get(name)?.[0] ?? 0) > 1) ? bakesInOneRow(model, dims, axes) : undefined;
}

export const FREED_NOTE =
  'The model is made for another batch size, so that was freed, and checked against the original.';

/** `rows` rows for an input: the sample's, over and over, or else random ones. */
function probeFor(input: Value, axis: number | undefined, rows: number, given: Data | undefined, random: Random): Data {
  if (given !== undefined && (axis === undefined || !(given instanceof Tensor))) return given;
  const dims =
    (given as Tensor | undefined)?.dims ?? input.shape.map((dim) => (typeof dim === 'number' ? dim : PROBE_SIZE));
  if (given instanceof Tensor && axis !== undefined && dims[axis] > 1) {
    return takeAlong(
      given,
      axis,
      range(0, rows).map((row) => row % dims[axis]),
    );
  }
  // Equal rows would hide that the model mixes them. As indices and as masks, 0 and 1 are both safe.
  const probed = axis === undefined ? dims : dims.with(axis, rows);
  const draw = () => (isFloat(input.dtype) ? random.uniform() : random.below(2));
  return tensorOf(input.dtype, Float64Array.from({ length: sizeOf(probed) }, draw), probed);
}

function compare(name: string, whole: Tensor, part: Tensor, position: number): void {
  const axis = whole.dims.findIndex((dim, other) => dim !== part.dims[other]);
  const length = part.dims[axis];
  const own =
    axis < 0
      ? whole
      : whole.dims[axis] === length * PARTS &&
        takeAlong(whole, axis, range(position * length, (position + 1) * length));
  if (!own || !sameShape(own.dims, part.dims))
    fail('SHAPE_MISMATCH', `the output ${quote(name)} does not grow with the batch.`);
  const got = Array.from(numbersOf(own));
  const wanted = Array.from(numbersOf(part));
  const largest = wanted.reduce((most, x) => (Number.isFinite(x) ? Math.max(most, Math.abs(x)) : most), 0);
  const allowed = largest * TOLERANCE[isHalf(part.type) ? 'half' : 'wide'];
  if (wanted.some((x, i) => Math.abs(x - got[i]) > allowed)) {
    fail('SHAPE_MISMATCH', `in a larger batch, a row gets another ${quote(name)} than it does from the original.`);
  }
}

async function check(
  original: AnyModel,
  freed: AnyModel,
  axes: ReadonlyMap<string, number>,
  baked: number,
  options: FreeBatchOptions,
): Promise<void> {
  const sample = toBatch(options.sample ?? {});
  const random = new Random(0);
  const probes = original.graph.inputs.map(
    (input) => [input.name, probeFor(input, axes.get(input.name), PARTS * baked, sample[input.name], random)] as const,
  );
  const partOf = (position: number) =>
    probes.map(([name, x]) => {
      const axis = axes.get(name);
      return [
        name,
        axis === undefined ? x : takeAlong(x as Tensor, axis, range(position * baked, (position + 1) * baked)),
      ] as const;
    });
  const run = async (model: AnyModel, batches: readonly (typeof probes)[]) => {
    const executor = await Executor.create(inInferenceMode(model as Model), { ...options, fallback: true });
    try {
      return await Promise.all(batches.map((feeds) => executor.run(Object.fromEntries(feeds) as Feeds)));
    } finally {
      executor.dispose();
    }
  };
  const [whole] = await run(freed, [probes]);
  for (const [position, part] of (await run(original, range(0, PARTS).map(partOf))).entries()) {
    // A scalar, such as a loss, sums up its batch and cannot be compared.
    for (const [name, x] of Object.entries(part))
      if (x instanceof Tensor && x.dims.length > 0) compare(name, whole[name], x, position);
  }
}

/**
 * The same model for any batch size. It is run beside the original, and refused unless each row gets the same outputs.
 * A trainer does this by itself when a batch needs it; call it to save a model whose batch size is free.
 */
export async function freeBatchSize<In, Out>(
  model: Model<In, Out>,
  options: FreeBatchOptions = {},
): Promise<Model<In, Out>> {
  const axes = new Map(Object.entries(options.axes ?? leadingAxes(model)));
  const sizes = Array.from(axes, ([name, axis]) => {
    const input = model.value(name);
    if (!model.graph.inputs.includes(input) || input.shape[axis] === undefined)
      fail('INVALID_ARGUMENT', `${input} is no input with an axis ${axis}.`);
    return input.shape[axis];
  });
  const baked = sizes.find((size) => typeof size === 'number') ?? 1;
  try {
    const freed = freeBatch(model, axes, baked);
    await check(model, freed, axes, baked, options);
    return freed as Model<In, Out>;
  } catch (cause) {
    if (!(cause instanceof OnnxgradError && ['SHAPE_MISMATCH', 'INDEX_OUT_OF_RANGE'].includes(cause.code))) throw cause;
    const advice = `Train on batches of ${baked}, and set "accumulate" for the effect of larger ones.`;
    throw new OnnxgradError(
      'SHAPE_MISMATCH',
      `The model's batch size of ${baked} cannot be freed: ${cause.message} ${advice}`,
      { cause },
    );
  }
}
