/** Each layer in the narrow form that onnxruntime runs fastest, without calibration. */
import type { GraphBuilder } from '../../ir/builder.js';
import type { Op, Value } from '../../ir/graph.js';
import { isOp } from '../../ir/match.js';
import { Tensor } from '../../ir/tensor.js';
import { tensorOf } from '../../ir/tensor-tools.js';
import { castTo } from '../../ops/core/shape-tools.js';
import { MatMulNBitsOp } from '../../ops/quantize/mat-mul-n-bits.js';
import { GatherBlockQuantizedOp } from '../../ops/quantize/packed.js';
import type { Weight, Weights } from './weights.js';

/** Gives what stands in for a node, or nothing to leave it as it is. */
export type LayerRewrite = (op: Op, inputs: Op['inputs'], b: GraphBuilder) => readonly Value[] | undefined;

/** The size for which onnxruntime's 4-bit kernels are tuned, and that its model builder takes. */
const BLOCK_SIZE = 32;
/** Lets a runtime round the input of MatMulNBits to bytes, which is several times as fast. */
const BYTE_ACCURACY = 4;

/** The weight of a MatMul or a Gemm. */
export function matrixOf(weights: Weights, op: Op, inputs: Op['inputs']): Weight | undefined {
  if (!isOp(op, 'MatMul', 'Gemm') || inputs[1]?.maybeShape?.length !== 2) return undefined;
  return weights.find(inputs[1], (op.attrs as { transB?: boolean }).transB ? 0 : 1);
}

const depthOf = ({ source, axis }: Weight): number => source.dims[1 - axis];

/** Integer products have none of Gemm's extras. The node keeps its place among the modules. */
function product(b: GraphBuilder, op: Op, inputs: Op['inputs'], multiply: (x: Value) => Value): Value {
  const { alpha = 1, beta = 1, transA } = op.attrs as { alpha?: number; beta?: number; transA?: boolean };
  const [x, , bias] = inputs as Value[];
  const scaled = (value: Value, factor: number) => (factor === 1 ? value : b.mul(value, factor));
  const result = multiply(transA ? b.transpose(x) : x);
  (result.producer as Op).name = `${op.name}_quant`;
  const y = scaled(castTo(b, result, x.dtype), alpha);
  return bias && beta !== 0 ? b.add(y, scaled(bias, beta)) : y;
}

function timesBytes(b: GraphBuilder, weights: Weights, x: Value, weight: Weight): Value {
  const round = () => b.dynamicQuantizeLinear(castTo(b, x, 'float32'));
  // What is rounded inside a subgraph is of no use outside it.
  const [bytes, scale, zeroPoint] = x.graph === b.graph ? weights.once(x, 'rounded', round) : round();
  const [levels, scales, zeroPoints] = weights.linear(b, weight, { axis: 1, isFactor: true });
  const sums = b.matMulInteger(bytes, levels, zeroPoint, zeroPoints);
  return b.mul(b.cast(sums, { to: 'float32' }), b.mul(scale, scales));
}

function timesNibbles(b: GraphBuilder, weights: Weights, x: Value, weight: Weight): Value {
  const sizes = { K: depthOf(weight), N: weight.source.dims[weight.axis], blockSize: BLOCK_SIZE };
  const op = new MatMulNBitsOp({ ...sizes, accuracyLevel: BYTE_ACCURACY });
  return b.append(op, [x, ...weights.nibbles(weight, BLOCK_SIZE)])[0];
}

/** Rows are looked up first. Their factors are relative to one scale, so that `dequantize` finds a table of floats. */
function rowsOfBytes(b: GraphBuilder, weights: Weights, indices: Value, table: Weight, isTied: boolean): Value {
  const { levels, scales } = weights.bytes(b, table, { axis: 0, isFactor: isTied });
  const typical = scales.toSorted()[scales.length >> 1];
  const factors = weights.once(table.source, `rows ${table.axis}`, () => {
    const relative = scales.map((scale) => scale / typical);
    return weights.store(table.source, '_row_scale', new Tensor('float32', relative, [scales.length, 1]));
  });
  const rows = b.mul(b.dequantizeLinear(b.gather(levels, indices), typical), b.gather(factors, indices));
  return castTo(b, rows, table.source.dtype);
}

function rowsOfNibbles(b: GraphBuilder, weights: Weights, indices: Value, table: Weight): Value {
  const [levels, scales] = weights.nibbles(table, BLOCK_SIZE);
  const rows = b.reshape(levels, [levels.dims[0], depthOf(table) / 2]);
  return b.append(new GatherBlockQuantizedOp({ blockSize: BLOCK_SIZE }), [rows, indices, scales])[0];
}

/**
 * For layers that have no fast integer kernel without calibration. onnxruntime computes a Cast and a Mul once, as it
 * loads, and a DequantizeLinear in every run.
 */
function withByteWeights(
  b: GraphBuilder,
  weights: Weights,
  op: Op,
  inputs: Op['inputs'],
): readonly Value[] | undefined {
  const isRecurrent = isOp(op, 'RNN', 'GRU', 'LSTM');
  if (!isRecurrent && !isOp(op, 'Conv', 'ConvTranspose')) return undefined;
  const axis = isRecurrent ? 1 : 0;
  const narrow = inputs.map((input, position) => {
    const weight = (position === 1 || (isRecurrent && position === 2)) && weights.find(input, axis);
    if (!weight) return input;
    const { dtype, dims } = weight.source;
    const { levels, scales } = weights.bytes(b, weight, { axis, isFactor: false });
    const shape = dims.map((size, at) => (at === axis ? size : 1));
    const factors = weights.store(weight.source, '_scale', tensorOf('float32', scales, shape));
    return castTo(b, b.mul(b.cast(levels, { to: 'float32' }), factors), dtype);
  });
  return b.copy(op, narrow);
}

/** `isTied` says of a table whether a product reads it too. */
export function toIntegers(weights: Weights, bits: 4 | 8, isTied: (table: Value) => boolean): LayerRewrite {
  return (op, inputs, b) => {
    const matrix = matrixOf(weights, op, inputs);
    if (matrix) {
      // Half a block of padding would take back what the narrower levels save.
      const times = bits === 4 && depthOf(matrix) >= BLOCK_SIZE / 2 ? timesNibbles : timesBytes;
      return [product(b, op, inputs, (x) => times(b, weights, x, matrix))];
    }
    const [data, indices] = inputs as Value[];
    const isLookup = isOp(op, 'Gather') && op.attrs.axis === 0 && data.maybeShape?.length === 2;
    const table = isLookup && weights.find(data, 0);
    if (!table) return withByteWeights(b, weights, op, inputs);
    if (bits === 4 && depthOf(table) % BLOCK_SIZE === 0) return [rowsOfNibbles(b, weights, indices, table)];
    return [rowsOfBytes(b, weights, indices, table, isTied(table.source))];
  };
}

/** Nodes go on computing in float32, which no processor does more slowly, and in which nothing new overflows. */
export function toHalves(weights: Weights): LayerRewrite {
  return (op, inputs, b) => {
    const halves = inputs.map((input) =>
      input?.constant && weights.find(input, 0) ? weights.halves(input) : undefined,
    );
    if (!halves.some(Boolean)) return undefined;
    // A table is widened only in the rows that are looked up.
    if (isOp(op, 'Gather')) return [castTo(b, b.copy(op, inputs.with(0, halves[0]))[0], 'float32')];
    const widened = (half: Value) => weights.once(half, 'widened', () => castTo(weights.b, half, 'float32'));
    return b.copy(
      op,
      halves.map((half, position) => (half ? widened(half) : inputs[position])),
    );
  };
}
