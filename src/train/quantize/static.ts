/** Static int8: pairs of QuantizeLinear and DequantizeLinear, which runtimes fuse with the nodes between them. */
import type { GraphBuilder } from '../../ir/builder.js';
import type { Graph, Op, Value } from '../../ir/graph.js';
import { isOp } from '../../ir/match.js';
import { Tensor } from '../../ir/tensor.js';
import { numbersOf, tensorOf } from '../../ir/tensor-tools.js';
import { knownNumber } from '../../ops/core/shape-tools.js';
import type { Range } from './calibrate.js';
import { type LayerRewrite, matrixOf } from './layers.js';
import type { Weight, Weights } from './weights.js';

/** Which values become bytes. */
export interface Rounding {
  readonly layers: ReadonlySet<Op>;
  /** The values that are bytes for all their readers, each with the value whose range it has. */
  readonly results: ReadonlyMap<Value, Value>;
  /** The names of all values whose ranges are needed. */
  readonly measured: readonly string[];
}

/** They have integer kernels, and their results have ranges of their own. */
const COMBINING = ['Add', 'Concat', 'AveragePool', 'GlobalAveragePool'] as const;
/** Their results are some of their input's elements. */
const SELECTING = ['MaxPool', 'Flatten', 'Reshape', 'Transpose', 'Squeeze', 'Unsqueeze', 'Identity'] as const;
/** Leaves room in an int32 for the sums that a bias is added to. */
const GREATEST_BIAS = 2 ** 30;

const weightOf = (weights: Weights, op: Op, inputs: Op['inputs']): Weight | undefined =>
  isOp(op, 'Conv') ? weights.find(inputs[1], 0) : matrixOf(weights, op, inputs);

/** A quantizer whose range starts at zero does the work of these. */
const isRectifier = (op: Op | undefined): boolean =>
  isOp(op, 'Relu') || (isOp(op, 'Clip') && knownNumber(op?.inputs[1]) === 0);

/** Only a convolution needs its result rounded to be fast. A product's stays a float, which is more exact. */
export function chooseRounding(graph: Graph, weights: Weights): Rounding {
  const layers = new Set<Op>();
  const results = new Map<Value, Value>();
  const measured = new Set<Value>();
  for (const op of graph.ops) {
    const [x] = op.inputs as Value[];
    const [y] = op.outputs;
    const isLayer = weightOf(weights, op, op.inputs)?.source.dtype === 'float32';
    if (isLayer) {
      layers.add(op);
      measured.add(results.get(x) ?? x);
    }
    if (isOp(op, ...SELECTING) && results.has(x)) results.set(y, results.get(x) as Value);
    const combinesBytes = isOp(op, ...COMBINING) && op.inputs.every((input) => results.has(input as Value));
    if (!combinesBytes && !(isLayer && isOp(op, 'Conv'))) continue;
    const next = y.uses.length === 1 && !graph.outputs.includes(y) ? y.uses[0].op : undefined;
    const result = next && isRectifier(next) ? next.outputs[0] : y;
    results.set(result, result);
    measured.add(result);
  }
  return { layers, results, measured: Array.from(measured, ({ name }) => name) };
}

const scaleOf = ([least, greatest]: Range): number => Math.fround((greatest - least || 1) / 255);

/** For the nodes of the main graph. */
export function toStatic(weights: Weights, { layers, results }: Rounding, ranges: Map<string, Range>): LayerRewrite {
  const rangeOf = (original: Value) => ranges.get((results.get(original) ?? original).name) as Range;

  function rounded(b: GraphBuilder, x: Value, range: Range): Value {
    const scale = scaleOf(range);
    const zeroPoint = b.constant(Math.round(Math.abs(range[0]) / scale), 'uint8');
    return b.dequantizeLinear(b.quantizeLinear(x, scale, zeroPoint), scale, zeroPoint);
  }

  function layer(b: GraphBuilder, op: Op, inputs: Op['inputs']): readonly Value[] {
    const [given, , bias] = inputs as Value[];
    const original = op.inputs[0] as Value;
    const range = rangeOf(original);
    const x = results.has(original) ? given : weights.once(given, 'static', () => rounded(b, given, range));
    const weight = weightOf(weights, op, inputs) as Weight;
    const axis = isOp(op, 'Conv') || (op.attrs as { transB?: boolean }).transB ? 0 : 1;
    const isPerOutput = bias?.constant && bias.rank === 1 && bias.dims[0] === weight.source.dims[weight.axis];
    const offsets = isPerOutput ? Float64Array.from(numbersOf(bias.constant as Tensor)) : undefined;
    // A bias is counted in steps of the sums, which must not be so fine that it overflows.
    const floors = offsets?.map((offset) => Math.abs(offset) / scaleOf(range) / GREATEST_BIAS);
    const [levels, scales, zeroPoints] = weights.linear(b, weight, { axis, isFactor: true, floors });
    const w = b.dequantizeLinear(levels, scales, zeroPoints, { axis });
    if (!offsets) return b.copy(op, inputs.with(0, x).with(1, w));
    const steps = Float32Array.from(numbersOf(scales.constant as Tensor), (scale) => scale * scaleOf(range));
    const counts = offsets.map((offset, i) => Math.round(offset / steps[i]));
    const stored = weights.store(bias, '_quantized', tensorOf('int32', counts, bias.dims));
    const step = weights.store(bias, '_scale', new Tensor('float32', steps));
    return b.copy(op, [x, w, b.dequantizeLinear(stored, step, undefined, { axis: 0 })]);
  }

  return (op, inputs, b) => {
    const [y] = op.outputs;
    if (!results.has(y)) return layers.has(op) ? layer(b, op, inputs) : undefined;
    if (isRectifier(op)) return [rounded(b, inputs[0] as Value, rangeOf(y))];
    const made = layers.has(op) ? layer(b, op, inputs) : b.copy(op, inputs);
    return made.with(0, rounded(b, made[0], rangeOf(y)));
  };
}
