/** Mixtures of experts: each token goes through the few two-layer networks that its router scores highest. */
import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { FLOAT } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import type { ValueType } from '../../ir/value-type.js';
import {
  castTo,
  declareRank,
  declareShape,
  dimOf,
  reshapeTo,
  shapeOf,
  sizeMath,
  swapAxes,
  widened,
} from '../core/shape-tools.js';
import { chosenRows } from '../linear/grouped-mat-mul.js';
import { fieldsOf, firstColumns, unpacked } from '../quantize/fields.js';
import { MICROSOFT } from './domain.js';

const MIXTURE = {
  k: attribute.int(1),
  normalize_routing_weights: attribute.flag(false),
  use_sparse_mixer: attribute.flag(false),
  activation_type: attribute.oneOf('relu', 'relu2', 'gelu', 'silu', 'swiglu', 'geglu', 'identity')('relu'),
  activation_alpha: attribute.float(1),
  activation_beta: attribute.float(0),
  swiglu_fusion: attribute.int(0),
  swiglu_limit: attribute.float(),
  swiglu_limit_after_activation: attribute.flag(false),
};
type Settings = MoEOp['attrs'];

/** Of a tensor with an entry for each expert, the entries that are computed with. */
type Take = (perExpert: Value) => Value;

interface Layer {
  /** [experts, outputs, inputs], in floats. */
  weights(take: Take): Value;
  readonly bias: Value | undefined;
}

interface Mixture {
  /** The first layer, the last, and one beside the first that multiplies its activation. */
  readonly layers: readonly [Layer, Layer, Layer | undefined];
  /** The experts of each token and their shares, [tokens, k]. */
  readonly choices: Value;
  readonly shares: Value;
}

/** The gate and what it multiplies, from one layer that gives both: by turns, or one after the other. */
function unfused(b: GraphBuilder, both: Value, fusion: number): Value[] {
  if (fusion === 2) return b.split(both, { axis: 2, numOutputs: 2 });
  if (fusion !== 1) fail('INVALID_ATTRIBUTE', `"swiglu_fusion" must be 0, 1 or 2, not ${fusion}.`);
  return [0, 1].map((first) => b.slice(both, [first], [Number.MAX_SAFE_INTEGER], [2], [2]));
}

function swiglu(b: GraphBuilder, gate: Value, linear: Value, settings: Settings): Value {
  const {
    activationAlpha: alpha,
    activationBeta,
    swigluLimit: limit = Infinity,
    swigluLimitAfterActivation,
  } = settings;
  const capped = (x: Value) => b.clip(x, undefined, limit);
  const swish = (x: Value) => b.mul(x, b.sigmoid(b.mul(x, alpha)));
  const opening = swigluLimitAfterActivation ? capped(swish(gate)) : swish(capped(gate));
  return b.mul(opening, b.add(b.clip(linear, -limit, limit), activationBeta));
}

function activated(b: GraphBuilder, first: Value, beside: Value | undefined, settings: Settings): Value {
  const { activationType: type, swigluFusion } = settings;
  if (type === 'swiglu' || type === 'geglu') {
    // Files from before the attribute was there are fused by turns.
    const [gate, linear] = beside ? [first, beside] : unfused(b, first, swigluFusion || 1);
    return type === 'swiglu' ? swiglu(b, gate, linear, settings) : b.mul(b.gelu(gate, { approximate: 'tanh' }), linear);
  }
  const activations = {
    relu: () => b.relu(first),
    relu2: () => b.mul(b.relu(first), first),
    gelu: () => b.gelu(first, { approximate: 'tanh' }),
    silu: () => b.mul(first, b.sigmoid(first)),
    identity: () => first,
  };
  return beside ? b.mul(activations[type](), beside) : activations[type]();
}

/** A few tokens fetch their experts. Many go through all of them, which takes more work but copies no weights. */
function mixed(
  b: GraphBuilder,
  x: Value,
  { layers, choices, shares }: Mixture,
  experts: Value,
  settings: Settings,
): Value {
  const { k } = settings;
  const tokens = dimOf(b, choices, 0);
  const width = dimOf(b, x, -1);
  const rows = reshapeTo(b, widened(b, x), [tokens, width]);
  const count = dimOf(b, experts, 0);
  const areFew = typeof tokens === 'number' && typeof count === 'number' && tokens * k < count;
  const take: Take = (perExpert) => (areFew ? b.gather(perExpert, b.reshape(choices, [-1])) : perExpert);
  const through = ({ weights, bias }: Layer, input: Value) => {
    const product = b.matMul(input, swapAxes(b, castTo(b, weights(take), rows.dtype)));
    return bias ? b.add(product, b.unsqueeze(widened(b, take(declareRank(bias, 2))), [1])) : product;
  };
  const onceForEachChoice = () =>
    reshapeTo(b, b.expand(b.unsqueeze(rows, [1]), [1, k, 1]), [sizeMath(b, 'mul', tokens, k), 1, width]);
  const input = areFew ? onceForEachChoice() : rows;
  const [first, last, beside] = layers;
  const results = through(last, activated(b, through(first, input), beside && through(beside, input), settings));
  const chosen = areFew ? reshapeTo(b, results, [tokens, k, width]) : chosenRows(b, results, choices);
  const sum = b.reduceSum(b.mul(chosen, b.unsqueeze(shares, [2])), [1], { keepdims: false });
  return castTo(b, reshapeTo(b, sum, [shapeOf(b, x)]), x.dtype);
}

function bestExperts(b: GraphBuilder, scores: Value, { k, useSparseMixer }: Settings): Value {
  if (useSparseMixer) fail('UNSUPPORTED_OP', '"use_sparse_mixer" is not supported.');
  return b.topK(declareRank(scores, 2), [k], { axis: 1 })[1];
}

const ofChosen = (b: GraphBuilder, x: Value, choices: Value): Value => b.gatherElements(x, choices, { axis: 1 });

export class MoEOp extends Op<typeof MoEOp.definition> {
  static readonly definition = define({
    ...MICROSOFT,
    type: 'MoE',
    inputs: ['x: T', 'scores: T', 'w1: T', 'bias1?: T', 'w2: T', 'bias2?: T', 'w3?: T', 'bias3?: T'],
    outputs: ['y: T'],
    attributes: MIXTURE,
  });

  override setup({ x, scores, w1 }: Inputs<MoEOp>): ValueType[] {
    declareShape(w1, [declareRank(scores, 2).shape[1], null, x.maybeShape?.at(-1) ?? null]);
    return [x.type];
  }

  override expand(b: GraphBuilder, { x, scores, w1, bias1, w2, bias2, w3, bias3 }: Inputs<MoEOp>): Value[] {
    const layer = (w: Value, bias: Value | undefined): Layer => ({ weights: (take) => take(declareRank(w, 3)), bias });
    const choices = bestExperts(b, scores, this.attrs);
    const logits = widened(b, scores);
    const shares = this.attrs.normalizeRoutingWeights
      ? b.softmax(ofChosen(b, logits, choices))
      : ofChosen(b, b.softmax(logits), choices);
    const layers = [layer(w1, bias1), layer(w2, bias2), w3 && layer(w3, bias3)] as const;
    return [mixed(b, x, { layers, choices, shares }, w1, this.attrs)];
  }
}

/** Levels of `bits` bits, with a scale for each row or for each block of a row. Zero points are packed as levels are. */
function dequantized(b: GraphBuilder, [packed, scales, zeros]: [Value, Value, Value?], bits: number): Value {
  const factors = widened(b, scales);
  const fields = (bytes: Value) => castTo(b, unpacked(b, bytes, fieldsOf(bits)), factors.dtype);
  const perBlock = (x: Value) => b.unsqueeze(x, scales.rank === 2 ? [2, 3] : [3]);
  const levels = fields(declareRank(packed, 3));
  const blocks = scales.rank === 2 ? 1 : dimOf(b, scales, 2);
  const size = sizeMath(b, 'div', dimOf(b, levels, 2), blocks);
  const offsets = zeros ? perBlock(firstColumns(b, fields(zeros), dimOf(b, scales, -1))) : 2 ** (bits - 1);
  const centered = b.sub(reshapeTo(b, levels, [shapeOf(b, levels, 0, 2), blocks, size]), offsets);
  return reshapeTo(b, b.mul(centered, perBlock(factors)), [shapeOf(b, levels)]);
}

export class QMoEOp extends Op<typeof QMoEOp.definition> {
  static readonly definition = define({
    ...MICROSOFT,
    type: 'QMoE',
    inputs: [
      ...(['x: T', 'scores: T', 'w1: Q', 'scales1?: S', 'bias1?: T', 'w2: Q', 'scales2?: S', 'bias2?: T'] as const),
      ...(['w3?: Q', 'scales3?: S', 'bias3?: T', 'zeros1?: Q', 'zeros2?: Q', 'zeros3?: Q', 'shares?: T'] as const),
      '...floatScales?: any',
    ],
    outputs: ['y: T'],
    types: { T: FLOAT, Q: ['uint8', 'float8e4m3fn'], S: [...FLOAT, 'float8e8m0', 'float8e4m3fn'] },
    attributes: {
      ...MIXTURE,
      quant_type: attribute.string('int'),
      expert_weight_bits: attribute.int(4),
      fc1_expert_weight_bits: attribute.int(),
      fc2_expert_weight_bits: attribute.int(),
      fc3_expert_weight_bits: attribute.int(),
      weights_prepacked: attribute.int(-1),
      // The shapes of the scales say the same.
      block_size: attribute.int(),
      // It allows the input to be rounded, which it never is here.
      accuracy_level: attribute.int(0),
    },
  });

  override setup({ x, scores, w1 }: Inputs<QMoEOp>): ValueType[] {
    declareShape(w1, [declareRank(scores, 2).shape[1], null, null]);
    return [x.type];
  }

  /** Unlike MoE's, the shares from `scores` always add up to 1, as in onnxruntime's kernel for the CPU. */
  private shares(b: GraphBuilder, { scores, shares }: Inputs<QMoEOp>, choices: Value): Value {
    if (!shares) return b.softmax(ofChosen(b, widened(b, scores), choices));
    const given = ofChosen(b, widened(b, shares), choices);
    if (!this.attrs.normalizeRoutingWeights) return given;
    const total = b.reduceSum(given, [1]);
    return b.div(given, b.where(b.equal(total, 0), 1, total));
  }

  override expand(b: GraphBuilder, inputs: Inputs<QMoEOp>): Value[] {
    const { quantType, weightsPrepacked, expertWeightBits } = this.attrs;
    if (quantType !== 'int' || weightsPrepacked === 1) {
      fail('UNSUPPORTED_OP', 'only integer weights that are not prepacked are supported. Export for the CPU.');
    }
    const layer = (position: 1 | 2 | 3): Layer => {
      const packed = inputs[`w${position}`] as Value;
      const scales = inputs[`scales${position}`] ?? fail('INVALID_GRAPH', `its layer ${position} has no scales.`);
      const zeros = inputs[`zeros${position}`];
      const bits = this.attrs[`fc${position}ExpertWeightBits`] ?? expertWeightBits;
      return {
        weights: (take) => dequantized(b, [take(packed), take(scales), zeros && take(zeros)], bits),
        bias: inputs[`bias${position}`],
      };
    };
    const choices = bestExperts(b, inputs.scores, this.attrs);
    const layers = [layer(1), layer(2), inputs.w3 && layer(3)] as const;
    return [mixed(b, inputs.x, { layers, choices, shares: this.shares(b, inputs, choices) }, inputs.w1, this.attrs)];
  }
}
