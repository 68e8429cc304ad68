/** Depthwise convolutions over time, which carry the samples that the next call needs. */
import { attribute, since } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { FLOAT } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import {
  castTo,
  declareRank,
  declareShape,
  dimOf,
  iota,
  joinSizes,
  reshapeTo,
  type Size,
  shapeOf,
  sizeMath,
  swapAxes,
  widened,
} from '../core/shape-tools.js';
import { type FileNode, withoutDefaults } from '../core/upgrade.js';

const PORTS = {
  inputs: ['x: T', 'w: T', 'bias?: T', 'past?: T'],
  outputs: ['y: T', 'present: T'],
  types: { T: FLOAT },
} as const;
const ACTIVATION = attribute.oneOf('none', 'silu', 'swish')('none');

interface Convolved {
  readonly y: Value;
  /** The past, or zeros, and then the input. */
  readonly history: Value;
  /** How many samples a state has. */
  readonly kept: Size;
}

function convolve(
  b: GraphBuilder,
  { x, w, bias, past }: Inputs<CausalConvWithStateOp>,
  { activation, dilation }: CausalConvWithStateOp['attrs'],
): Convolved {
  if (dilation < 1) fail('INVALID_ATTRIBUTE', `"dilation" must be 1 or more, not ${dilation}.`);
  const [batch, channels] = declareRank(x, 3).shape;
  declareShape(w, [channels, 1, null]);
  const kept = sizeMath(b, 'mul', sizeMath(b, 'sub', dimOf(b, w, 2), 1), dilation);
  if (past) declareShape(past, [batch, channels, typeof kept === 'number' ? kept : null]);
  const history = past ? b.concat([past, x], { axis: 2 }) : b.pad(x, joinSizes(b, [0, 0, kept, 0, 0, 0]));
  const group = typeof channels === 'number' ? channels : w.dims[0];
  // One more sample, which is dropped again, lets a window fit even where the input is empty.
  const options = { group, dilations: [dilation], pads: [0, 1] };
  const y = b.slice(b.conv(widened(b, history), widened(b, w), bias && widened(b, bias), options), [0], [-1], [2]);
  return { y: castTo(b, activation === 'none' ? y : b.mul(y, b.sigmoid(y)), x.dtype), history, kept };
}

const lastState = (b: GraphBuilder, { y, history }: Convolved): Value =>
  b.slice(history, joinSizes(b, [dimOf(b, y, 2)]), [Number.MAX_SAFE_INTEGER], [2]);

export class CausalConvWithStateOp extends Op<typeof CausalConvWithStateOp.definition> {
  static readonly definition = define({
    type: 'CausalConvWithState',
    since: [27, 29],
    ...PORTS,
    attributes: { activation: ACTIVATION, dilation: since(29, attribute.int(1)) },
  });

  override expand(b: GraphBuilder, inputs: Inputs<CausalConvWithStateOp>): Value[] {
    const convolved = convolve(b, inputs, this.attrs);
    return [convolved.y, lastState(b, convolved)];
  }
}

/** The states after each of the last `window` samples, on a first axis. They are zeros where there are fewer samples. */
function lastStates(b: GraphBuilder, { y, history, kept }: Convolved, window: number): Value {
  const starts = b.unsqueeze(b.add(iota(b, window), sizeMath(b, 'sub', dimOf(b, y, 2), window - 1)), [1]);
  const states = b.gather(history, b.add(b.max([starts, 0]), iota(b, kept)), { axis: 2 });
  return b.transpose(b.where(b.greater(starts, 0), states, 0), { perm: [2, 0, 1, 3] });
}

export class MicrosoftCausalConvOp extends Op<typeof MicrosoftCausalConvOp.definition> {
  static readonly definition = define({
    domain: 'com.microsoft',
    type: 'CausalConvWithState',
    since: [1],
    ...PORTS,
    attributes: {
      activation: ACTIVATION,
      dilation: attribute.int(1),
      ndim: attribute.int(1),
      channels_last: attribute.flag(false),
      state_window: attribute.int(0),
    },
    method: false,
  });

  /** These choose forms that onnxruntime has only for CUDA. */
  static upgrade(_b: GraphBuilder, node: FileNode): FileNode {
    return withoutDefaults(node, {
      state_update_capacity: 0,
      state_channels_last: -1,
      state_length: 0,
      input_channel_offset: 0,
      input_channels: 0,
    });
  }

  override expand(b: GraphBuilder, { x, w, bias, past }: Inputs<MicrosoftCausalConvOp>): Value[] {
    const { ndim, channelsLast, stateWindow: window } = this.attrs;
    if (ndim !== 1) fail('UNSUPPORTED_OP', `only "ndim" 1 is supported, as in onnxruntime, not ${ndim}.`);
    // With the channels last, they may be spread over several axes.
    const inward = (value: Value) =>
      channelsLast ? swapAxes(b, reshapeTo(b, value, [shapeOf(b, value, 0, 2), dimOf(b, w, 0)])) : value;
    const outward = (value: Value) =>
      channelsLast
        ? reshapeTo(b, swapAxes(b, value), [shapeOf(b, value, 0, -2), dimOf(b, value, -1), shapeOf(b, x, 2)])
        : value;
    const state = past && inward(window > 0 ? b.gather(past, window - 1) : past);
    const convolved = convolve(b, { x: inward(x), w, bias, past: state }, this.attrs);
    return [convolved.y, window > 0 ? lastStates(b, convolved, window) : lastState(b, convolved)].map(outward);
  }
}
