/**
 * Thin functions over the builder that make standard ONNX. Each takes a name, under which it puts its nodes and weights
 * (`fc1/weight`). Weights start as PyTorch's do.
 */
import type { GraphBuilder } from '../ir/builder.js';
import { blaming, fail, quote } from '../ir/errors.js';
import type { Value } from '../ir/graph.js';
import type { ParameterInit } from '../ir/initializers.js';
import { repeat, sizeOf } from '../ir/shape.js';
import { checkCount, checkKeys } from './settings.js';

/** How a layer's weight is drawn, in place of its default. */
type Drawing = Partial<Pick<ParameterInit, 'init' | 'scale'>>;
const DRAWING_KEYS = ['init', 'scale'];

function layer<T>(b: GraphBuilder, name: string, options: object, keys: readonly string[], build: () => T): T {
  if (typeof name !== 'string') fail('INVALID_ARGUMENT', 'A layer takes a builder, a name, its input and options.');
  return blaming(
    () => `The layer ${quote(name)}`,
    () => {
      checkKeys('it', options, keys);
      return b.scope(name, build);
    },
  );
}

function sizeAt(x: Value, axis: number): number {
  const size = x.shape.at(axis);
  return typeof size === 'number' ? size : fail('UNKNOWN_SHAPE', `axis ${axis} of ${x} must have a fixed size.`);
}

function drawn(
  b: GraphBuilder,
  name: string,
  x: Value,
  dims: number[],
  fanIn: number,
  { init, scale }: Drawing = {},
): Value {
  return b.parameter(name, {
    dims,
    type: x.dtype,
    init: init ?? 'uniform',
    scale: scale ?? (init ? 1 : fanIn ** -0.5),
  });
}

/** A bias starts at zero where the weight's drawing was chosen. */
const biasDrawing = ({ init }: Drawing): Drawing => (init ? { init: 'zeros' } : {});

/** `x · weight + bias` over the last axis, which becomes `units` long. */
export function dense(
  b: GraphBuilder,
  name: string,
  x: Value,
  options: Drawing & { units: number; bias?: boolean },
): Value {
  return layer(b, name, options, ['units', 'bias', ...DRAWING_KEYS], () => {
    const [inputs, units] = [sizeAt(x, -1), checkCount('units', options.units)];
    const product = b.matMul(x, drawn(b, 'weight', x, [inputs, units], inputs, options));
    return options.bias === false
      ? product
      : b.add(product, drawn(b, 'bias', x, [units], inputs, biasDrawing(options)));
  });
}

/** One number for all axes of space, or one for each. */
type PerAxis = number | readonly number[];

interface ConvOptions extends Drawing {
  channels: number;
  kernel: PerAxis;
  stride?: PerAxis;
  dilation?: PerAxis;
  /** Zeros on both sides, 0 by default. With a stride of 1, `'same'` keeps the size. */
  padding?: PerAxis | 'same';
  groups?: number;
  bias?: boolean;
}

/** A convolution of `[batch, channels, ...space]`, over as many axes of space as `x` has. */
export function conv(b: GraphBuilder, name: string, x: Value, options: ConvOptions): Value {
  const keys = ['channels', 'kernel', 'stride', 'dilation', 'padding', 'groups', 'bias', ...DRAWING_KEYS];
  return layer(b, name, options, keys, () => {
    const { channels, stride = 1, dilation = 1, padding = 0, groups = 1 } = options;
    if (x.rank < 3) fail('SHAPE_MISMATCH', `${x} needs axes of batch, channels and space.`);
    const perAxis = (given: PerAxis): number[] => (Array.isArray(given) ? given : repeat(given as number, x.rank - 2));
    const [kernel, dilations] = [perAxis(options.kernel).map((size) => checkCount('kernel', size)), perAxis(dilation)];
    const depth = checkCount('the number of input channels in a group', sizeAt(x, 1) / groups);
    const halves = kernel.map((size, axis) => ((size - 1) * dilations[axis]) / 2);
    const pads =
      padding === 'same'
        ? [...halves.map(Math.floor), ...halves.map(Math.ceil)]
        : [...perAxis(padding), ...perAxis(padding)];
    const fanIn = depth * sizeOf(kernel);
    const weight = drawn(b, 'weight', x, [checkCount('channels', channels), depth, ...kernel], fanIn, options);
    const bias = options.bias === false ? undefined : drawn(b, 'bias', x, [channels], fanIn, biasDrawing(options));
    return b.conv(x, weight, bias, { strides: perAxis(stride), dilations, pads, group: groups });
  });
}

/** Looks each id up in a table of `count` vectors of `size`. */
export function embedding(
  b: GraphBuilder,
  name: string,
  ids: Value,
  options: Drawing & { count: number; size: number },
): Value {
  return layer(b, name, options, ['count', 'size', ...DRAWING_KEYS], () => {
    const { count, size, init = 'normal', scale } = options;
    return b.gather(
      b.parameter('weight', { dims: [checkCount('count', count), checkCount('size', size)], init, scale }),
      ids,
    );
  });
}

const LSTM_GATES = 4;

/**
 * An LSTM over `[batch, positions, size]`. It gives the hidden state at each position, and the last one. With
 * `bidirectional`, both have the two directions side by side. `lengths` is an int32 `[batch]`, for padded rows.
 */
export function lstm(
  b: GraphBuilder,
  name: string,
  x: Value,
  options: { units: number; bidirectional?: boolean; lengths?: Value },
): { sequence: Value; last: Value } {
  return layer(b, name, options, ['units', 'bidirectional', 'lengths'], () => {
    const [units, directions] = [checkCount('units', options.units), options.bidirectional ? 2 : 1];
    const weight = (part: string, ...dims: number[]) => drawn(b, part, x, [directions, ...dims], units);
    // onnxruntime runs no LSTM with the batch first.
    const [all, last] = b.lstm(
      b.transpose(x, { perm: [1, 0, 2] }),
      weight('weight', LSTM_GATES * units, sizeAt(x, -1)),
      weight('recurrence', LSTM_GATES * units, units),
      weight('bias', 2 * LSTM_GATES * units),
      options.lengths,
      { hiddenSize: units, direction: directions === 2 ? 'bidirectional' : 'forward' },
    );
    return {
      sequence: b.reshape(b.transpose(all, { perm: [2, 0, 1, 3] }), [0, 0, directions * units]),
      last: b.reshape(b.transpose(last, { perm: [1, 0, 2] }), [0, directions * units]),
    };
  });
}
