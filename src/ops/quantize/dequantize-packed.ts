import { attribute, REQUIRED } from '../../ir/attributes.js';
import { define } from '../../ir/definition.js';
import { FLOAT, isFloat } from '../../ir/dtype.js';
import { fail, quote, suggest } from '../../ir/errors.js';
import { type Inputs, Op, type Tensors } from '../../ir/graph.js';
import { sizeOf } from '../../ir/shape.js';
import { checkDims, type Tensor } from '../../ir/tensor.js';
import { bytesOf, tensorOf } from '../../ir/tensor-tools.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import { declareShape } from '../core/shape-tools.js';
import { BLOCK_FORMATS } from './gguf-formats.js';

/** A tensor from the bytes that a GGUF file has for it. */
export class DequantizePackedOp extends Op<typeof DequantizePackedOp.definition> {
  static readonly definition = define({
    type: 'DequantizePacked',
    since: [29],
    inputs: ['x: uint8'],
    outputs: ['y: T'],
    types: { T: FLOAT },
    attributes: {
      format: attribute.string(REQUIRED),
      shape: attribute.ints(REQUIRED),
      output_dtype: attribute.dtype('float32'),
    },
  });

  /** A format that is not known here has a shape all the same, so that the model loads. */
  override setup({ x }: Inputs<DequantizePackedOp>): ValueType[] {
    const { format, shape, outputDtype } = this.attrs;
    if (!isFloat(outputDtype)) fail('TYPE_MISMATCH', `it gives floats, not ${outputDtype}.`);
    const block = BLOCK_FORMATS.get(format);
    if (block && (shape.at(-1) ?? 1) % block.elements !== 0) {
      fail('SHAPE_MISMATCH', `the last axis of [${shape}] must be whole blocks of ${block.elements}.`);
    }
    declareShape(x, [block ? (sizeOf(shape) / block.elements) * block.bytes : null]);
    return [tensorType(outputDtype, shape)];
  }

  override evaluate({ x }: Tensors<DequantizePackedOp>): Tensor[] {
    const { format, shape, outputDtype } = this.attrs;
    const { elements, bytes, at } =
      BLOCK_FORMATS.get(format) ??
      fail('UNSUPPORTED_OP', `the format ${quote(format)} is not supported. ${suggest(format, BLOCK_FORMATS.keys())}`);
    const payload = bytesOf(x);
    const values = new Float32Array(checkDims('float32', shape));
    for (let block = 0; block * elements < values.length; block++) {
      const fields = payload.subarray(block * bytes, (block + 1) * bytes);
      for (let i = 0; i < elements; i++) values[block * elements + i] = at(fields, i);
    }
    return [tensorOf(outputDtype, values, shape)];
  }
}
