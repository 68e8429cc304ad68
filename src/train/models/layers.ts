/**
 * Thin functions over the builder that make standard ONNX. Each takes a name, under which it puts its nodes and weights
 * (`fc1/weight`). Weights start as PyTorch's do.
 */
import type { GraphBuilder } from '../../ir/builder.js';
import { blaming, fail, quote } from '../../ir/errors.js';
import type { Value } from '../../ir/graph.js';
import type { ParameterInit } from '../../ir/initializers.js';
import { checkKeys } from '../../ir/options.js';
import { repeat, sizeOf } from '../../ir/shape.js';
import { dimOf, iota } from '../../ops/core/shape-tools.js';
import { TRAINS_SUFFIX } from '../../passes/training-mode.js';
import { checkCount, checkNumber } from '../settings.js';

/** How a layer's weight is drawn, in place of its default. */
type Drawing = Partial<Pick<ParameterInit, 'init' | 'scale'>>;
const DRAWING_KEYS = ['init', 'scale'];

interface Reusable {
  /** Takes the weights of the earlier call with this name. */
  reuse?: boolean;
}

function layer<T>(b: GraphBuilder, name: string, options: Reusable, keys: readonly string[], build: () => T): T {
  if (typeof name !== 'string') fail('INVALID_ARGUMENT', 'A layer takes a builder, a name, its input and options.');
  return blaming(
    () => `The layer ${quote(name)}`,
    () => {
      checkKeys('it', options, [...keys, 'reuse']);
      return b.scope(name, options.reuse ? () => b.reusing(build) : build);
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

const scaleAndBias = (b: GraphBuilder, x: Value, size: number): [Value, Value] => [
  b.parameter('weight', { dims: [size], init: 'ones', type: x.dtype }),
  b.parameter('bias', { dims: [size], init: 'zeros', type: x.dtype }),
];

/** `x · weight + bias` over the last axis, which becomes `units` long. */
export function dense(
  b: GraphBuilder,
  name: string,
  x: Value,
  options: Drawing & Reusable & { units: number; bias?: boolean },
): Value {
  return layer(b, name, options, ['units', 'bias', ...DRAWING_KEYS], () => {
    const inputs = sizeAt(x, -1);
    const units = checkCount('units', options.units);
    const product = b.matMul(x, drawn(b, 'weight', x, [inputs, units], inputs, options));
    return options.bias === false
      ? product
      : b.add(product, drawn(b, 'bias', x, [units], inputs, biasDrawing(options)));
  });
}

/** One number for all axes of space, or one for each. */
type PerAxis = number | readonly number[];

interface ConvOptions extends Drawing, Reusable {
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
    const kernel = perAxis(options.kernel).map((size) => checkCount('kernel', size));
    const dilations = perAxis(dilation);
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
  options: Drawing & Reusable & { count: number; size: number },
): Value {
  return layer(b, name, options, ['count', 'size', ...DRAWING_KEYS], () => {
    const { count, size, init = 'normal', scale } = options;
    return b.gather(
      b.parameter('weight', { dims: [checkCount('count', count), checkCount('size', size)], init, scale }),
      ids,
    );
  });
}

/** Zeroes a share `rate` of the elements, 0.5 by default, while a trainer runs it. Elsewhere it does nothing. */
export function dropout(b: GraphBuilder, name: string, x: Value, options: Reusable & { rate?: number } = {}): Value {
  return layer(b, name, options, ['rate'], () => {
    const rate = checkNumber('rate', options.rate ?? 0.5, 'at least 0 and below 1');
    return rate === 0 ? x : b.dropout(x, b.constant(rate), { name: `Dropout${TRAINS_SUFFIX}` });
  });
}

/** Normalizes each channel of axis 1 over the batch. `momentum` is PyTorch's: the new batch's share, 0.1 by default. */
export function batchNorm(
  b: GraphBuilder,
  name: string,
  x: Value,
  options: Reusable & { epsilon?: number; momentum?: number } = {},
): Value {
  return layer(b, name, options, ['epsilon', 'momentum'], () => {
    const channels = sizeAt(x, 1);
    const momentum = 1 - checkNumber('momentum', options.momentum ?? 0.1, 'from 0 to 1');
    const statistic = (part: string, init: 'zeros' | 'ones') =>
      Object.assign(b.parameter(part, { dims: [channels], init, type: x.dtype }), { isParameter: false });
    const attributes = { epsilon: options.epsilon, momentum, name: `BatchNormalization${TRAINS_SUFFIX}` };
    return b.batchNormalization(
      x,
      ...scaleAndBias(b, x, channels),
      statistic('mean', 'zeros'),
      statistic('variance', 'ones'),
      attributes,
    );
  });
}

/** Normalizes over the last axis. */
export function layerNorm(
  b: GraphBuilder,
  name: string,
  x: Value,
  options: Reusable & { epsilon?: number } = {},
): Value {
  return layer(b, name, options, ['epsilon'], () =>
    b.layerNormalization(x, ...scaleAndBias(b, x, sizeAt(x, -1)), { epsilon: options.epsilon }),
  );
}

/** Divides by the root mean square of the last axis, and scales. */
export function rmsNorm(b: GraphBuilder, name: string, x: Value, options: Reusable & { epsilon?: number } = {}): Value {
  return layer(b, name, options, ['epsilon'], () =>
    b.rmsNormalization(x, b.parameter('weight', { dims: [sizeAt(x, -1)], init: 'ones', type: x.dtype }), {
      epsilon: options.epsilon,
    }),
  );
}

/** Normalizes each of `groups` groups of the channels on axis 1, for each row by itself. */
export function groupNorm(
  b: GraphBuilder,
  name: string,
  x: Value,
  options: Reusable & { groups: number; epsilon?: number },
): Value {
  return layer(b, name, options, ['groups', 'epsilon'], () =>
    b.groupNormalization(x, ...scaleAndBias(b, x, sizeAt(x, 1)), {
      numGroups: options.groups,
      epsilon: options.epsilon,
    }),
  );
}

interface AttentionOptions extends Drawing, Reusable {
  heads: number;
  /** Whether each position sees only itself and those before it. */
  causal?: boolean;
  /** A bool `[batch, positions]`, which is false for keys that are padding. */
  mask?: Value;
  /** Where keys and values come from. By default it is `x` itself. */
  context?: Value;
  /** The dropout rate of the attention weights. */
  dropout?: number;
}

/** Far below any score, and yet finite in float16, so that a row that is all padding gives no NaN. */
const HIDDEN_SCORE = -6e4;

/** Multi-head attention over `[batch, positions, size]`, with its four projections. */
export function attention(b: GraphBuilder, name: string, x: Value, options: AttentionOptions): Value {
  return layer(b, name, options, ['heads', 'causal', 'mask', 'context', 'dropout', ...DRAWING_KEYS], () => {
    const { heads, causal, mask, context = x, dropout: rate = 0, init, scale } = options;
    if (x.rank !== 3) fail('SHAPE_MISMATCH', `${x} must be [batch, positions, size].`);
    const units = sizeAt(x, -1);
    const depth = checkCount('the size of a head', units / checkCount('heads', heads));
    const project = (part: string, source: Value, perm: number[]) =>
      b.transpose(b.reshape(dense(b, part, source, { units, init, scale }), [0, 0, heads, depth]), { perm });
    const query = project('query', x, [0, 2, 1, 3]);
    const key = project('key', context, [0, 2, 3, 1]);
    let scores = b.mul(b.matMul(query, key), depth ** -0.5);
    const showOnly = (visible: Value) => b.add(scores, b.where(visible, b.constant(0, x.dtype), HIDDEN_SCORE));
    if (causal)
      scores = showOnly(b.lessOrEqual(iota(b, dimOf(b, context, 1)), b.unsqueeze(iota(b, dimOf(b, x, 1)), [1])));
    if (mask) scores = showOnly(b.unsqueeze(mask, [1, 2]));
    const mixed = b.matMul(dropout(b, 'dropout', b.softmax(scores), { rate }), project('value', context, [0, 2, 1, 3]));
    return dense(b, 'output', b.reshape(b.transpose(mixed, { perm: [0, 2, 1, 3] }), [0, 0, units]), {
      units,
      init,
      scale,
    });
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
  options: Reusable & { units: number; bidirectional?: boolean; lengths?: Value },
): { sequence: Value; last: Value } {
  return layer(b, name, options, ['units', 'bidirectional', 'lengths'], () => {
    const units = checkCount('units', options.units);
    const directions = options.bidirectional ? 2 : 1;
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
