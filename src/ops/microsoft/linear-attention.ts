/** onnxruntime's forms of linear attention, and the small ops that models put around it. */
import { attribute, REQUIRED } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { FLOAT } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { evenShare, unpackHeads } from '../attention/heads.js';
import { RECURRENCE_ATTRIBUTES, recur, repeatHeads } from '../attention/linear-attention.js';
import {
  castTo,
  declareRank,
  dimOf,
  joinSizes,
  reshapeTo,
  shapeOf,
  sizeMath,
  swapAxes,
  widened,
} from '../core/shape-tools.js';
import { SplitOp } from '../shape/split.js';
import { MICROSOFT } from './domain.js';

/** The last `window` entries of the first axis, with zeros before them where there are fewer. */
export function lastStates(b: GraphBuilder, states: Value, window: number): Value {
  const before = sizeMath(b, 'sub', window, dimOf(b, states, 0));
  return b.pad(states, joinSizes(b, [before, 0]), undefined, [0]);
}

class MicrosoftLinearAttentionOp extends Op<typeof MicrosoftLinearAttentionOp.definition> {
  static readonly definition = define({
    ...MICROSOFT,
    type: 'LinearAttention',
    inputs: ['q: T', 'k: T', 'v: T', 'past?: S', 'decay?: T', 'beta?: T'],
    outputs: ['y: T', 'present: S'],
    types: { T: FLOAT, S: FLOAT },
    attributes: {
      ...RECURRENCE_ATTRIBUTES,
      kv_num_heads: attribute.int(REQUIRED),
      q_num_heads: attribute.int(REQUIRED),
      state_window: attribute.int(0),
    },
  });

  /** Unlike ONNX's, its queries and keys may have fewer heads than the values. Those of the keys follow from their width. */
  override expand(b: GraphBuilder, { q, k, v, past, decay, beta }: Inputs<MicrosoftLinearAttentionOp>): Value[] {
    const { qNumHeads, kvNumHeads, stateWindow: window } = this.attrs;
    const resultHeads = Math.max(qNumHeads, kvNumHeads);
    const queries = unpackHeads(b, widened(b, q), qNumHeads);
    const keyHeads = evenShare(b, dimOf(b, declareRank(k, 3), 2), dimOf(b, queries, 3));
    const last = past && (window > 0 ? b.gather(declareRank(past, 5), window - 1) : past);
    const recurrence = {
      q: repeatHeads(b, queries, resultHeads),
      k: unpackHeads(b, widened(b, k), keyHeads),
      v: unpackHeads(b, widened(b, v), kvNumHeads),
      past: last && castTo(b, last, queries.dtype),
      decay: decay && unpackHeads(b, widened(b, decay), kvNumHeads),
      beta: beta && widened(b, declareRank(beta, 3)),
    };
    const { y, present, states } = recur(b, recurrence, this.attrs, window > 0);
    const packed = reshapeTo(b, y, [shapeOf(b, q, 0, 2), sizeMath(b, 'mul', resultHeads, dimOf(b, y, 3))]);
    const kept = states ? lastStates(b, swapAxes(b, states, 0, 1), window) : present;
    return [castTo(b, packed, q.dtype), castTo(b, kept, (past ?? q).dtype)];
  }
}

/** What keeps the length of a head of zeros from being divided by. */
const NORM_EPSILON = 1e-12;

/** Linear attention with its gates built in. Its state is [batch, heads, value size, key size]. */
export class GatedDeltaNetOp extends Op<typeof GatedDeltaNetOp.definition> {
  static readonly definition = define({
    ...MICROSOFT,
    type: 'GatedDeltaNet',
    inputs: [
      'q: T',
      'k?: T',
      'v?: T',
      'offsets?: int32',
      'decay?: G',
      'beta?: G',
      'past?: S',
      'logRate?: S',
      'gateBias?: S',
      'captureCounts?: int32',
      'isCapturing?: int32',
    ],
    outputs: ['y: T', 'present?: S', 'updates?: S'],
    types: { T: FLOAT, G: FLOAT, S: ['float32', 'float64'] },
    attributes: {
      ...RECURRENCE_ATTRIBUTES,
      beta_activation: attribute.oneOf('none', 'sigmoid')('none'),
      gate_activation: attribute.oneOf('none', 'softplus', 'qwen', 'sigmoid', 'kda')('none'),
      gate_lower_bound: attribute.float(-5),
      qk_l2_norm: attribute.flag(false),
      state_update_capacity: attribute.int(0),
    },
  });

  /** Queries, keys and values that come side by side on the last axis. The state tells their sizes. */
  private unpacked(b: GraphBuilder, packed: Value, past: Value): Value[] {
    const valueHeads = dimOf(b, past, 1);
    const valueSize = dimOf(b, past, 2);
    const keySize = dimOf(b, past, 3);
    const valueWidth = sizeMath(b, 'mul', valueHeads, valueSize);
    const keyWidth = sizeMath(b, 'div', sizeMath(b, 'sub', dimOf(b, packed, 2), valueWidth), 2);
    const parts = b.append(new SplitOp({ axis: 2 }), [packed, joinSizes(b, [keyWidth, keyWidth, valueWidth])], 3);
    const keyHeads = evenShare(b, keyWidth, keySize);
    return parts.map((part, at) => unpackHeads(b, part, at < 2 ? keyHeads : valueHeads));
  }

  /** `raw` is [batch, tokens, heads, 1 or key size]. */
  private decay(b: GraphBuilder, raw: Value, { logRate, gateBias }: Inputs<GatedDeltaNetOp>): Value {
    const { gateActivation, gateLowerBound } = this.attrs;
    if (gateActivation === 'none') return raw;
    if (!logRate || !gateBias) fail('INVALID_GRAPH', `the gate "${gateActivation}" needs a_log and dt_bias.`);
    const perHead = (x: Value) => b.reshape(x, joinSizes(b, [dimOf(b, raw, 2), -1]));
    const rate = b.exp(perHead(logRate));
    const shifted = b.add(raw, perHead(gateBias));
    if (gateActivation === 'softplus' || gateActivation === 'qwen') return b.neg(b.mul(rate, b.softplus(shifted)));
    return b.mul(b.sigmoid(b.mul(rate, shifted)), gateLowerBound);
  }

  override expand(b: GraphBuilder, inputs: Inputs<GatedDeltaNetOp>): Value[] {
    const { q, k, v, offsets, decay, beta, past } = inputs;
    const { qkL2Norm, betaActivation, stateUpdateCapacity } = this.attrs;
    if (offsets || stateUpdateCapacity > 0 || this.outputCount === 3) {
      fail('UNSUPPORTED_OP', 'ragged batches and captured updates are not supported. Export without paged attention.');
    }
    const hasBatchAxis = q.rank === (k ? 4 : 3);
    const state = () => declareRank(past ?? fail('INVALID_GRAPH', 'it needs an initial state to tell its sizes.'), 4);
    const batched = (x: Value) => {
      const wide = castTo(b, x, (past ?? widened(b, q)).dtype);
      if (hasBatchAxis) return wide;
      const batch = dimOf(b, state(), 0);
      return reshapeTo(b, wide, [batch, sizeMath(b, 'div', dimOf(b, x, 0), batch), shapeOf(b, x, 1)]);
    };
    const [queries, keys, values] = k && v ? [q, k, v].map(batched) : this.unpacked(b, batched(q), state());
    const unit = (x: Value) => (qkL2Norm ? b.div(x, b.sqrt(b.add(b.reduceSumSquare(x, [3]), NORM_EPSILON))) : x);
    const gates = decay && batched(decay);
    const rates = beta && batched(beta);
    const recurrence = {
      q: repeatHeads(b, unit(queries), dimOf(b, values, 2)),
      k: unit(keys),
      v: values,
      past: past && swapAxes(b, state()),
      decay: gates && this.decay(b, gates.rank === 3 ? b.unsqueeze(gates, [3]) : gates, inputs),
      beta: rates && (betaActivation === 'sigmoid' ? b.sigmoid(rates) : rates),
    };
    const { y, present } = recur(b, recurrence, this.attrs, false);
    const result = hasBatchAxis ? y : reshapeTo(b, y, [dimOf(b, q, 0), shapeOf(b, y, 2)]);
    return [castTo(b, result, q.dtype), swapAxes(b, present)];
  }
}

class LinearAttentionGateOp extends Op<typeof LinearAttentionGateOp.definition> {
  static readonly definition = define({
    ...MICROSOFT,
    type: 'LinearAttentionGate',
    inputs: ['gate: T', 'gateBias: F', 'decayScale: F', 'rate?: T'],
    outputs: ['decay: T', 'beta?: T'],
    types: { T: FLOAT, F: FLOAT },
  });

  override expand(b: GraphBuilder, { gate, gateBias, decayScale, rate }: Inputs<LinearAttentionGateOp>): Value[] {
    const decay = b.mul(decayScale, b.softplus(b.add(castTo(b, gate, gateBias.dtype), gateBias)));
    return [castTo(b, decay, gate.dtype), ...(rate ? [b.sigmoid(rate)] : [])];
  }
}

/** It normalizes each run of features that is as long as its scale. */
class GatedRMSNormOp extends Op<typeof GatedRMSNormOp.definition> {
  static readonly definition = define({
    ...MICROSOFT,
    type: 'GatedRMSNorm',
    inputs: ['x: T', 'scale: T', 'gate: T'],
    outputs: ['y: T'],
    attributes: { activation: attribute.oneOf('silu', 'swish', 'sigmoid')('silu'), epsilon: attribute.float(1e-5) },
  });

  override expand(b: GraphBuilder, { x, scale, gate }: Inputs<GatedRMSNormOp>): Value[] {
    const { activation, epsilon } = this.attrs;
    const size = dimOf(b, declareRank(scale, 1), 0);
    const heads = reshapeTo(b, widened(b, x), [shapeOf(b, x, 0, -1), evenShare(b, dimOf(b, x, -1), size), size]);
    const normalized = reshapeTo(b, b.rmsNormalization(heads, widened(b, scale), { epsilon }), [shapeOf(b, x)]);
    const wide = widened(b, gate);
    const opening = activation === 'sigmoid' ? b.sigmoid(wide) : b.mul(wide, b.sigmoid(wide));
    return [castTo(b, b.mul(normalized, opening), x.dtype)];
  }
}

class GatedAddOp extends Op<typeof GatedAddOp.definition> {
  static readonly definition = define({
    ...MICROSOFT,
    type: 'GatedAdd',
    inputs: ['x: T', 'gated: T', 'gate: T', 'gateWeight?: T'],
    outputs: ['y: T'],
  });

  override expand(b: GraphBuilder, { x, gated, gate, gateWeight }: Inputs<GatedAddOp>): Value[] {
    return [b.add(x, b.mul(gated, gateWeight ? b.sigmoid(b.matMul(gate, gateWeight)) : gate))];
  }
}

export const LINEAR_ATTENTION_OPS = [
  MicrosoftLinearAttentionOp,
  GatedDeltaNetOp,
  LinearAttentionGateOp,
  GatedRMSNormOp,
  GatedAddOp,
] as const;
