/** Where and how a quantized layer stores its weight. */
import { integerRange, isFloat, isInteger } from '../../ir/dtype.js';
import type { Op, Value } from '../../ir/graph.js';
import { isOp } from '../../ir/match.js';
import { normalizeAxis } from '../../ir/shape.js';
import { Tensor } from '../../ir/tensor.js';
import { numbersOf, reshaped, resized, tensorOf, transposed } from '../../ir/tensor-tools.js';
import type { MatMulNBitsOp } from '../../ops/quantize/mat-mul-n-bits.js';
import { dynamicProductIn, isProduct } from '../../passes/float-compute.js';
import { type Grid, packLevels, SEVEN_BITS, unpackLevels } from '../quantize/grid.js';

/** An input of a node. */
export type Slot = readonly [op: Op, position: number];

export interface StoredLevels {
  readonly levelsAt: Slot;
  readonly scalesAt: Slot;
  /** The nodes between those two and the layer's result. */
  readonly nodes: readonly Op[];
  readonly grid: Grid;
  readonly levels: ArrayLike<number>;
  /** Lays out a tensor that has the float weight's shape as the levels are. */
  arrange(x: Tensor): Tensor;
  encode(levels: Int32Array): Tensor;
}

export const valueAt = ([op, position]: Slot): Value => op.inputs[position] as Value;

/** The constant that a value is, perhaps in another shape. */
export const constantBehind = (value: Value | undefined): Value | undefined =>
  isOp(value?.producer, 'Reshape', 'Identity') ? constantBehind(value?.producer?.inputs[0]) : value;

export const dataOf = (value: Value | undefined): Tensor | undefined => constantBehind(value)?.constant;

function linearLevels(
  nodes: readonly Op[],
  [levelsAt, scalesAt, zerosAt]: readonly Slot[],
  { axis, blockSize }: { axis: number; blockSize?: number },
): StoredLevels | undefined {
  const stored = valueAt(levelsAt).constant;
  const scales = dataOf(valueAt(scalesAt));
  const zeros = valueAt(zerosAt) ? dataOf(valueAt(zerosAt)) : tensorOf('int8', [0], []);
  if (!stored || !scales || !zeros || !isInteger(stored.type)) return undefined;
  const { type, dims } = stored;
  const levels = numbersOf(stored);
  const isNarrow = type === 'int8' && (levels as Int8Array).every((level) => Math.abs(level) <= SEVEN_BITS);
  const [least, greatest] = isNarrow ? [-SEVEN_BITS, SEVEN_BITS] : integerRange(type).map(Number);
  const offsets = numbersOf(zeros);
  const grid = {
    dims,
    axis: scales.size === 1 ? undefined : normalizeAxis(axis, dims.length),
    blockSize,
    least,
    greatest,
    scales: numbersOf(scales),
    zeros: Array.from({ length: scales.size }, (_, group) => offsets[group % offsets.length]),
  };
  return { levelsAt, scalesAt, nodes, grid, levels, arrange: (x) => x, encode: (made) => tensorOf(type, made, dims) };
}

function packedLevels(op: MatMulNBitsOp): StoredLevels | undefined {
  const { K: depth, N: outputs, blockSize, bits } = op.attrs;
  const [, weights, scales, zeroPoints] = op.inputs.map(dataOf);
  const hasOwnOrder = !!op.inputs[4];
  if (!weights || !scales || (op.inputs[3] && !zeroPoints) || hasOwnOrder) return undefined;
  const blocks = Math.ceil(depth / blockSize);
  let zeros: ArrayLike<number> = new Uint8Array(scales.size).fill(2 ** (bits - 1));
  if (zeroPoints && isFloat(zeroPoints.type)) zeros = numbersOf(zeroPoints);
  else if (zeroPoints) {
    // Each row of them is padded to whole bytes.
    const fields = unpackLevels(numbersOf(zeroPoints), bits);
    zeros = numbersOf(resized(new Tensor('uint8', fields, [outputs, fields.length / outputs]), [outputs, blocks]));
  }
  const dims = [outputs, blocks * blockSize];
  return {
    levelsAt: [op, 1],
    scalesAt: [op, 2],
    nodes: [op],
    grid: { dims, axis: 1, blockSize, least: 0, greatest: 2 ** bits - 1, scales: numbersOf(scales), zeros },
    levels: unpackLevels(numbersOf(weights), bits),
    arrange: (x) => resized(transposed(x, [1, 0]), dims),
    encode: (levels) => reshaped(new Tensor('uint8', packLevels(levels, bits)), valueAt([op, 1]).dims),
  };
}

/** The positions of the weight, its scale and its zero point. */
const FUSED: Readonly<Record<string, readonly number[]>> = {
  MatMulIntegerToFloat: [1, 3, 5],
  DynamicQuantizeMatMul: [1, 2, 3],
};

const slotsIn = (op: Op, positions: readonly number[]): Slot[] => positions.map((position) => [op, position]);

/** Gives nothing for a float layer, or for a form that is not known here. */
export function storedLevelsOf(layer: Op): StoredLevels | undefined {
  if (isOp(layer, 'com.microsoft.MatMulNBits')) return packedLevels(layer);
  const fused = FUSED[layer.definition.type];
  if (fused) return linearLevels([layer], slotsIn(layer, fused), { axis: -1 });
  if (isProduct(layer)) {
    const source = layer.inputs[1]?.producer as Op;
    const cast = source?.inputs[0]?.producer as Op;
    // How `quantize` stores a convolution's filters, without zero points.
    if (isOp(layer, 'Conv') && isOp(source, 'Mul') && isOp(cast, 'Cast')) {
      const slots = [...slotsIn(cast, [0]), ...slotsIn(source, [1, 2])];
      return dataOf(source.inputs[1])?.dims[0] === valueAt([layer, 1]).dims[0]
        ? linearLevels([layer, source, cast], slots, { axis: 0 })
        : undefined;
    }
    if (!isOp(source, 'DequantizeLinear')) return undefined;
    return linearLevels([layer, source], slotsIn(source, [0, 1, 2]), source.attrs as { axis: number });
  }
  const dynamic = dynamicProductIn(layer.inputs);
  if (!dynamic) return undefined;
  const { product, cast, scales, position } = dynamic;
  const [levelsAt, zerosAt] = slotsIn(product, [1, 3]);
  const axis = isOp(product, 'ConvInteger') ? 0 : -1;
  return linearLevels([layer, product, cast, scales], [levelsAt, [scales, position], zerosAt], { axis });
}
