/** The one form in which a plan multiplies floats with narrow weights. Backends keep those as narrow as they are. */
import { attribute, REQUIRED } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define, INTERNAL_DOMAIN } from '../../ir/definition.js';
import { DTYPES } from '../../ir/dtype.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { unifyDims } from '../../ir/shape.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import { declareShape } from '../core/shape-tools.js';
import { fieldsOf, firstColumns, unpacked } from './fields.js';
import { asFloat, BYTES, spreadOver } from './linear.js';

/**
 * x · W, where W[k, n] = (code - zero point) · scale. `codes` is [n, element], and its bytes may hold several codes, lowest
 * first. `scales` and `zeros` are [n, block]. The weights' shapes are numbers, and a block is whole 32-bit words.
 */
export class BlockMatMulOp extends Op<typeof BlockMatMulOp.definition> {
  static readonly definition = define({
    domain: INTERNAL_DOMAIN,
    type: 'BlockMatMul',
    since: [1],
    inputs: ['x: float32', 'codes: T', 'scales?: float32', 'zeros?: float32'],
    outputs: ['y: float32'],
    types: { T: [...BYTES, 'float16', 'bfloat16'] },
    attributes: {
      bits: attribute.int(REQUIRED),
      depth: attribute.int(REQUIRED),
      block_size: attribute.int(REQUIRED),
      /** Of all blocks, unless they have their own. */
      zero: attribute.int(0),
      /** Lets a kernel round x to int8, block by block. */
      allows_rounding: attribute.flag(false),
    },
  });

  /** The lengths of the last axis of x, and of the result. */
  protected lengths(columns: number): [number, number] {
    return [this.attrs.depth, columns];
  }

  override setup({ x, codes, scales, zeros }: Inputs<BlockMatMulOp>): ValueType[] {
    const [columns] = codes.dims;
    const [given, made] = this.lengths(columns);
    unifyDims(x.shape.at(-1) ?? 1, given);
    for (const parameter of [scales, zeros])
      if (parameter) declareShape(parameter, [columns, Math.ceil(this.attrs.depth / this.attrs.blockSize)]);
    return [tensorType('float32', [...x.shape.slice(0, -1), made])];
  }

  /** The transpose of W. */
  protected rows(b: GraphBuilder, { codes, scales, zeros }: Inputs<BlockMatMulOp>): Value {
    const { bits, depth, blockSize, zero } = this.attrs;
    const fields = bits < DTYPES[codes.dtype].bits ? unpacked(b, codes, fieldsOf(bits)) : asFloat(b, codes);
    const levels = firstColumns(b, fields, depth);
    const spread = (parameter: Value) => spreadOver(b, levels, parameter, { axis: 1, blockSize });
    const centred = b.sub(levels, zeros ? spread(zeros) : zero);
    return scales ? b.mul(centred, spread(scales)) : centred;
  }

  override expand(b: GraphBuilder, inputs: Inputs<BlockMatMulOp>): Value[] {
    return [b.matMul(inputs.x, b.transpose(this.rows(b, inputs)))];
  }
}

/** x · Wᵀ, as the gradient of that product needs it. */
export class BlockMatMulTransposedOp extends BlockMatMulOp {
  static override readonly definition = { ...BlockMatMulOp.definition, type: 'BlockMatMulTransposed' as 'BlockMatMul' };

  protected override lengths(columns: number): [number, number] {
    return [columns, this.attrs.depth];
  }

  override expand(b: GraphBuilder, inputs: Inputs<BlockMatMulOp>): Value[] {
    return [b.matMul(inputs.x, this.rows(b, inputs))];
  }
}
