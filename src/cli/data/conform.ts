/** Brings an array into the shape and the type that a port takes, where that can be done in only one way. */
import { DTYPES, type DType, integerRange, isFloat, isInteger } from '../../ir/dtype.js';
import { fail, quote } from '../../ir/errors.js';
import { type Dims, formatShape, range, type Shape, sizeOf } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { elementsOf, numbersOf, reshaped, tensorOf, transposed } from '../../ir/tensor-tools.js';
import { type NamedArray, placeOf } from './arrays.js';

export interface Scaling {
  readonly scale?: number;
  readonly mean?: readonly number[];
  readonly std?: readonly number[];
}

/** Colour, with or without alpha. */
const CHANNEL_COUNTS = [3, 4];

const matches = (dims: Dims, shape: Shape): boolean =>
  dims.length === shape.length && shape.every((dim, axis) => typeof dim !== 'number' || dim === dims[axis]);

/** The dims under which the same elements fit `shape`: with axes of size 1 added or dropped, unfolded, or flat. */
export function viewAs(dims: Dims, shape: Shape): Dims | undefined {
  if (matches(dims, shape)) return dims;
  const own = dims.filter((dim) => dim !== 1);
  const wanted = shape.filter((dim) => dim !== 1);
  let sizes = matches(own, wanted) ? own : undefined;
  // Any other reshape would mix the axes up.
  if (!sizes && (own.length <= 1 || wanted.length <= 1)) {
    const fixed = wanted.filter((dim) => typeof dim === 'number');
    const free = wanted.length - fixed.length;
    const rest = sizeOf(dims) / sizeOf(fixed);
    if (rest === 1 || (free === 1 && own.length <= 1 && Number.isInteger(rest)))
      sizes = wanted.map((dim) => (typeof dim === 'number' ? dim : rest));
  }
  let next = 0;
  return sizes && shape.map((dim) => (dim === 1 ? 1 : sizes[next++]));
}

/** How an image's three axes are turned, if it has its channels at the other end than `shape`. */
function channelMove(dims: Dims, shape: Shape): number[] | undefined {
  if (dims.length !== 3 || shape.length !== 3) return undefined;
  const move = CHANNEL_COUNTS.includes(shape[0] as number) ? [2, 0, 1] : [1, 2, 0];
  const moved = move.map((axis) => dims[axis]);
  return matches(moved, shape) && [shape[0], shape[2]].some((dim) => CHANNEL_COUNTS.includes(dim as number))
    ? move
    : undefined;
}

/** Without `shape`, any rows fit. */
export const rowsFit = ({ dims }: Tensor, shape: Shape | undefined): boolean =>
  dims.length > 0 && (!shape || !!viewAs(dims.slice(1), shape) || !!channelMove(dims.slice(1), shape));

/** `x` has the elements of `array`. `taker` is what a message calls the port. */
export function shapeRows(
  array: NamedArray,
  x: Tensor,
  shape: Shape | undefined,
  taker: string,
  notes: string[],
): Tensor {
  const [rows, ...dims] = x.dims;
  if (rows === undefined)
    fail('SHAPE_MISMATCH', `${array.source} is one value, but ${taker} takes a row for each example.`);
  if (!shape) return x;
  const view = viewAs(dims, shape);
  if (view) return reshaped(x, [rows, ...view]);
  const move = channelMove(dims, shape);
  if (move) {
    notes.push(
      `Moved the channels of ${array.source}: ${formatShape(dims)} becomes ${formatShape(move.map((axis) => dims[axis]))}.`,
    );
    return transposed(x, [0, ...move.map((axis) => axis + 1)]);
  }
  const has = array.columns ? `has ${sizeOf(dims)} values` : `has the shape ${formatShape(dims)}`;
  const first = array.rows?.[0] ?? 0;
  return fail(
    'SHAPE_MISMATCH',
    `${array.source}: row ${first}, like every row, ${has}, but ${taker} takes ${formatShape(shape)}.`,
  );
}

export const refuseElement = (array: NamedArray, element: number, problem: string): never => {
  const value = elementsOf(array.tensor)[element];
  return fail(
    'INVALID_DATA',
    `${placeOf(array, element)} holds ${typeof value === 'string' ? quote(value) : value}, ${problem}`,
  );
};

/** Refuses a value that the type cannot hold. Floats may round. */
export function convert(array: NamedArray, type: DType): Tensor {
  const x = array.tensor;
  if (x.type === type) return x;
  if ((x.type === 'string' || type === 'string') && x.size > 0) refuseElement(array, 0, `which is no ${type}.`);
  const values = elementsOf(x) as ArrayLike<number | bigint>;
  if (isInteger(type) || type === 'bool') {
    const [least, most] = type === 'bool' ? [0, 1] : integerRange(type);
    for (let i = 0; i < values.length; i++) {
      if (!(Number.isInteger(Number(values[i])) && values[i] >= least && values[i] <= most))
        refuseElement(array, i, `which is no ${type}.`);
    }
  }
  return tensorOf(type, type === 'float32' ? new Float32Array(numbersOf(x)) : values, x.dims);
}

/** `x` is `array`, converted, in which a number may have overflowed. An infinity of the file's own may be a mask's. */
export function checkFinite(array: NamedArray, x: Tensor, allowed: { infinity?: boolean; nan?: boolean } = {}): void {
  if (DTYPES[x.type].kind !== 'float' || DTYPES[array.tensor.type].bits === 8) return;
  const values = numbersOf(x);
  const given = numbersOf(array.tensor);
  for (let i = 0; i < values.length; i++) {
    if (Number.isFinite(values[i]) || (allowed.infinity && values[i] === given[i])) continue;
    if (allowed.nan && Number.isNaN(given[i])) continue;
    refuseElement(
      array,
      i,
      Number.isFinite(given[i]) ? `which is too large for ${x.type}.` : 'which cannot be learnt from.',
    );
  }
}

/** Channels are the first axis after the rows that is as long as the list. */
export function applyScaling(x: Tensor, { scale, mean, std }: Scaling): Tensor {
  if (!isFloat(x.type) || x.dims.length === 0 || (scale === undefined && !mean && !std)) return x;
  const channels = Math.max(mean?.length ?? 1, std?.length ?? 1);
  const axis = channels === 1 ? 0 : x.dims.indexOf(channels, 1);
  if (axis < 0 || [mean, std].some((list) => list && list.length !== 1 && list.length !== channels))
    fail(
      'INVALID_ARGUMENT',
      `--mean and --std need one number, or one for each channel of ${formatShape(x.dims.slice(1))}.`,
    );
  const [shifts, divisors] = [mean ?? [0], std ?? [1]].map((list) =>
    range(0, channels).map((i) => list[i % list.length]),
  );
  const from = numbersOf(x);
  const inner = sizeOf(x.dims.slice(axis + 1));
  const factor = scale ?? 1;
  const to = x.type === 'float32' ? new Float32Array(x.size) : new Float64Array(x.size);
  for (let start = 0, channel = 0; start < to.length; start += inner, channel = (channel + 1) % channels) {
    for (let i = start; i < start + inner; i++) to[i] = (from[i] * factor - shifts[channel]) / divisors[channel];
  }
  return tensorOf(x.type, to, x.dims);
}
