/** Weights that are packed several to a byte, with a scale for each block. */

import { attribute, REQUIRED } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { DTYPES, type DType, FLOAT, INDEX } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { normalizeAxis, range } from '../../ir/shape.js';
import { Tensor } from '../../ir/tensor.js';
import { numbersOf } from '../../ir/tensor-tools.js';
import { castTo, dimOf, joinSizes, reshapeTo, shapeOf, widened } from '../core/shape-tools.js';
import { MICROSOFT } from './domain.js';
import { checkPositive, fieldsOf, firstColumns, unpacked, WEIGHT_LAYOUT } from './fields.js';
import { FLOAT8, spreadOver } from './linear.js';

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

/** A table of 4-bit elements as the bytes that hold it, if its rows are whole bytes. A kernel can gather those. */
function asPairs({ dtype, known }: Value): Tensor | undefined {
  const length = known?.dims.at(-1) ?? 1;
  if (!known || DTYPES[dtype].bits !== 4 || length % 2 !== 0) return undefined;
  return new Tensor('uint8', known.data as Uint8Array, known.dims.with(-1, length / 2));
}

const pairIn = (type: DType) => (byte: number) => Array.from(numbersOf(new Tensor(type, Uint8Array.of(byte), [2])));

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
    const axis = normalizeAxis(gatherAxis, x.rank);
    const blockAxis = normalizeAxis(quantizeAxis, x.rank);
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
    const pairs = gathersFirst && axis !== x.rank - 1 ? asPairs(x) : undefined;
    const levels = pairs ? castTo(b, unpacked(b, taken(b.adopt(pairs)), pairIn(x.dtype)), factors.dtype) : levelsOf(x);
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
