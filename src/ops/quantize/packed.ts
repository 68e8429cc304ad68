/** Weights that are packed several to a byte, with a scale for each block. A plan unpacks them once. */

import { alwaysStated, attribute, REQUIRED } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { DTYPES, FLOAT, INDEX, isFloat } from '../../ir/dtype.js';
import { fail, quote } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { normalizeAxis, range } from '../../ir/shape.js';
import { castTo, dimOf, joinSizes, reshapeTo, type Size, shapeOf, sizeMath, widened } from '../core/shape-tools.js';
import { type FileNode, withoutDefaults } from '../core/upgrade.js';
import { MICROSOFT } from './domain.js';
import { FLOAT8, spreadOver } from './linear.js';

/** Replaces each byte by the floats that `decode` gives for it, so that the last axis grows. */
export function unpacked(b: GraphBuilder, bytes: Value, decode: (byte: number) => number[]): Value {
  const rows = range(0, 256).map(decode);
  const values = b.gather(b.constant(rows, 'float32'), castTo(b, bytes, 'int32'));
  return reshapeTo(b, values, [shapeOf(b, bytes, 0, -1), sizeMath(b, 'mul', dimOf(b, bytes, -1), rows[0].length)]);
}

/** The fields of a byte, lowest first. */
export function fieldsOf(bits: number): (byte: number) => number[] {
  if (![2, 4, 8].includes(bits)) fail('INVALID_ATTRIBUTE', `the attribute "bits" must be 2, 4 or 8, not ${bits}.`);
  return (byte) => range(0, 8 / bits).map((field) => (byte >> (field * bits)) % 2 ** bits);
}

export const firstColumns = (b: GraphBuilder, x: Value, count: Size): Value =>
  b.slice(x, [0], joinSizes(b, [count]), [-1]);

const WEIGHT_LAYOUT = { K: attribute.int(REQUIRED), N: attribute.int(REQUIRED), block_size: attribute.int(REQUIRED) };

function checkPositive(sizes: Readonly<Record<string, number>>): void {
  for (const [name, size] of Object.entries(sizes)) {
    if (size <= 0) fail('INVALID_ATTRIBUTE', `the attribute ${quote(name)} must be positive, not ${size}.`);
  }
}

export class MatMulNBitsOp extends Op<typeof MatMulNBitsOp.definition> {
  static readonly definition = define({
    ...MICROSOFT,
    type: 'MatMulNBits',
    inputs: ['x: T', 'weights: uint8', 'scales: T', 'zeroPoints?: TZ', 'blockOf?: int32', 'bias?: T'],
    outputs: ['y: T'],
    types: { T: FLOAT, TZ: ['uint8', ...FLOAT] },
    // onnxruntime 1.21 requires `bits`.
    attributes: { ...WEIGHT_LAYOUT, bits: alwaysStated(attribute.int(4)), accuracy_level: attribute.int(0) },
  });

  static upgrade(_b: GraphBuilder, node: FileNode): FileNode {
    return withoutDefaults(node, { weight_prepacked: 0 });
  }

  /** `accuracy_level` allows the input to be rounded. It never is here. */
  override expand(b: GraphBuilder, { x, weights, scales, zeroPoints, blockOf, bias }: Inputs<MatMulNBitsOp>): Value[] {
    const { K: depth, N: outputs, blockSize, bits } = this.attrs;
    checkPositive({ K: depth, N: outputs, block_size: blockSize });
    // Empty weights stand for a projection that is left out, such as an adapter's until one is fed.
    if (weights.maybeShape?.includes(0)) {
      return [b.expand(bias ?? b.constant(0, x.dtype), joinSizes(b, [shapeOf(b, x, 0, -1), outputs]))];
    }
    const [blocks, wide] = [Math.ceil(depth / blockSize), widened(b, x)];
    const rows = (value: Value) => b.reshape(value, [outputs, -1]);
    const fields = (bytes: Value) => castTo(b, unpacked(b, rows(bytes), fieldsOf(bits)), wide.dtype);
    const spread = (parameter: Value) => {
      const perBlock = b.reshape(parameter, [outputs, blocks, 1]);
      return blockOf ? b.gather(perBlock, blockOf, { axis: 1 }) : perBlock;
    };
    const padded = b.reshape(fields(weights), [outputs, blocks, blockSize]);
    const levels = blockOf ? b.unsqueeze(firstColumns(b, rows(padded), dimOf(b, blockOf, 0)), [2]) : padded;
    const offsets =
      zeroPoints &&
      (isFloat(zeroPoints.dtype) ? castTo(b, zeroPoints, wide.dtype) : firstColumns(b, fields(zeroPoints), blocks));
    const matrix = b.mul(b.sub(levels, offsets ? spread(offsets) : 2 ** (bits - 1)), spread(widened(b, scales)));
    const product = b.matMul(wide, b.transpose(firstColumns(b, rows(matrix), depth)));
    return [castTo(b, bias ? b.add(product, widened(b, bias)) : product, x.dtype)];
  }
}

const FP4_MAGNITUDES = [0, 1 / 192, 2 / 3, 1, 1 / 3, 1 / 2, 1 / 6, 1 / 4];
/** The sixteen values of bitsandbytes' two 4-bit types: FP4, and NF4 of the QLoRA paper. */
const CODE_BOOKS = [
  [...FP4_MAGNITUDES, ...FP4_MAGNITUDES.map((magnitude) => -magnitude)],
  [
    -1, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453, -0.28444138169288635, -0.18477343022823334,
    -0.09105003625154495, 0, 0.07958029955625534, 0.16093020141124725, 0.24611230194568634, 0.33791524171829224,
    0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1,
  ],
];

export class MatMulBnb4Op extends Op<typeof MatMulBnb4Op.definition> {
  static readonly definition = define({
    ...MICROSOFT,
    type: 'MatMulBnb4',
    inputs: ['x: T', 'weights: uint8', 'scales: T'],
    outputs: ['y: T'],
    types: { T: FLOAT },
    attributes: {
      ...WEIGHT_LAYOUT,
      quant_type: attribute.int(REQUIRED),
      training_mode: attribute.flag(false),
      transB: attribute.flag(true),
    },
  });

  override expand(b: GraphBuilder, { x, weights, scales }: Inputs<MatMulBnb4Op>): Value[] {
    const { K: depth, N: outputs, blockSize, quantType, transB } = this.attrs;
    checkPositive({ K: depth, N: outputs, block_size: blockSize });
    const book = CODE_BOOKS[quantType] ?? fail('INVALID_ATTRIBUTE', 'the attribute "quant_type" must be 0 or 1.');
    const wide = widened(b, x);
    const decoded = unpacked(b, b.reshape(weights, [-1]), (byte) => [book[byte >> 4], book[byte & 15]]);
    const levels = castTo(b, firstColumns(b, decoded, outputs * depth), wide.dtype);
    const flat = b.mul(levels, spreadOver(b, levels, b.reshape(widened(b, scales), [-1]), { axis: 0, blockSize }));
    const matrix = b.reshape(flat, [outputs, depth]);
    return [castTo(b, b.matMul(wide, transB ? b.transpose(matrix) : matrix), x.dtype)];
  }
}

export class GatherBlockQuantizedOp extends Op<typeof GatherBlockQuantizedOp.definition> {
  static readonly definition = define({
    ...MICROSOFT,
    type: 'GatherBlockQuantized',
    inputs: ['x: T1', 'indices: Tind', 'scales: T', 'zeroPoints?: T1'],
    outputs: ['y: T'],
    types: { T1: ['uint8', 'uint4', 'int4', ...FLOAT8, 'float4e2m1'], Tind: INDEX, T: FLOAT },
    attributes: {
      bits: attribute.int(4),
      block_size: attribute.int(128),
      gather_axis: attribute.int(0),
      quantize_axis: attribute.int(1),
    },
  });

  /** Where it can, it gathers first, so that a large table stays small. */
  override expand(b: GraphBuilder, { x, indices, scales, zeroPoints }: Inputs<GatherBlockQuantizedOp>): Value[] {
    const { bits, blockSize, gatherAxis, quantizeAxis } = this.attrs;
    const holdsFloats = DTYPES[x.dtype].kind === 'float';
    // Floats may have one block along the whole axis.
    const isOneBlock = holdsFloats && blockSize === 0;
    if (!isOneBlock) checkPositive({ block_size: blockSize });
    const [axis, blockAxis] = [gatherAxis, quantizeAxis].map((given) => normalizeAxis(given, x.rank));
    const isPacked = x.dtype === 'uint8';
    const gathersFirst = axis !== blockAxis && !(isPacked && axis === x.rank - 1);
    const taken = (table: Value) => (gathersFirst ? b.gather(table, b.reshape(indices, [-1]), { axis }) : table);
    // The scales of floats may also be shared along the other axes.
    const otherSizes = () =>
      joinSizes(
        b,
        range(0, x.rank).map((at) => (at === blockAxis ? 1 : dimOf(b, x, at))),
      );
    const factors = taken(holdsFloats ? b.expand(widened(b, scales), otherSizes()) : widened(b, scales));
    const inWholeBytes = (table: Value) =>
      DTYPES[table.dtype].bits < 8 ? castTo(b, table, holdsFloats ? 'float16' : 'int8') : table;
    const levelsOf = (table: Value) =>
      castTo(b, isPacked ? unpacked(b, taken(table), fieldsOf(bits)) : taken(inWholeBytes(table)), factors.dtype);
    const levels = levelsOf(x);
    const spread = (parameter: Value) =>
      isOneBlock ? parameter : spreadOver(b, levels, parameter, { axis: blockAxis, blockSize });
    const offsets = zeroPoints && spread(firstColumns(b, levelsOf(zeroPoints), dimOf(b, factors, -1)));
    const values = castTo(
      b,
      b.mul(b.sub(levels, offsets ?? (isPacked ? 2 ** (bits - 1) : 0)), spread(factors)),
      scales.dtype,
    );
    if (!gathersFirst) return [b.gather(values, indices, { axis })];
    return [reshapeTo(b, values, [shapeOf(b, values, 0, axis), shapeOf(b, indices), shapeOf(b, values, axis + 1)])];
  }
}
