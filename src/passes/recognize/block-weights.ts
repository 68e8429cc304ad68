/** A product with weights that DequantizeLinear makes from blocks, as MatMulNBits, which keeps them packed. */
import { byteLength, DTYPES, type DType } from '../../ir/dtype.js';
import { pack } from '../../ir/elements.js';
import type { Value } from '../../ir/graph.js';
import { sameShape } from '../../ir/shape.js';
import { Tensor } from '../../ir/tensor.js';
import { slotsOf, zeros } from '../../ir/tensor-tools.js';
import type { DequantizeLinearOp } from '../../ops/quantize/linear.js';
import { MatMulNBitsOp } from '../../ops/quantize/mat-mul-n-bits.js';
import type { TransposeOp } from '../../ops/shape/transpose.js';
import { any, type Captures, either, named, node, type Rule } from './pattern.js';

const LEVELS: readonly DType[] = ['uint2', 'int2', 'uint4', 'int4', 'uint8', 'int8'];
const WORD_BITS = 32;

/** Each line along `axis` of a matrix as a row of `length` unsigned codes, padded to whole bytes. */
function inRows(x: Tensor, axis: number, length: number): Tensor {
  const { bits, kind } = DTYPES[x.type];
  const levels = slotsOf(x) as Uint8Array;
  const lines = x.dims[1 - axis];
  const rowBytes = byteLength(x.type, length);
  const pitch = (rowBytes * 8) / bits;
  const [down, across] = axis === 0 ? [1, pitch] : [pitch, 1];
  const sign = kind === 'int' ? 2 ** (bits - 1) : 0;
  const codes = new Uint8Array(lines * pitch);
  for (let i = 0, from = 0; i < x.dims[0]; i++)
    for (let j = 0; j < x.dims[1]; j++) codes[i * down + j * across] = levels[from++] ^ sign;
  return new Tensor('uint8', pack(x.type, codes) as Uint8Array, [lines, rowBytes]);
}

function layoutOf({ floats, levels, turned }: Captures) {
  const { attrs, inputs } = floats.producer as DequantizeLinearOp;
  const depthAxis = turned ? 1 : 0;
  const { bits, kind } = DTYPES[levels.dtype];
  return { ...attrs, depthAxis, bits, isSigned: kind === 'int', zero: inputs[2] };
}

const matrix = (name: string) => any(name, ({ known }) => known?.dims.length === 2 && known.size > 1);
const dequantized = named('floats', node('DequantizeLinear', [matrix('levels'), matrix('scale')]));

export const BLOCK_WEIGHTS_RULE: Rule = {
  pattern: node('MatMul', [any('x'), either(dequantized, named('turned', node('Transpose', [dequantized])))]),
  accepts(captures) {
    const { floats, levels, scale, turned } = captures;
    const { axis, blockSize, depthAxis, bits, zero } = layoutOf(captures);
    const swaps = !turned || (turned.producer as TransposeOp).permutation(2)[0] === 1;
    const blocks = levels.dims.with(depthAxis, Math.ceil(levels.dims[depthAxis] / blockSize));
    const fits = [scale, zero].every((value) => !value || (value.known && sameShape(value.dims, blocks)));
    const isAlongDepth = swaps && fits && [depthAxis, depthAxis - 2].includes(axis);
    return (
      isAlongDepth &&
      LEVELS.includes(levels.dtype) &&
      (blockSize * bits) % WORD_BITS === 0 &&
      floats.dtype === scale.dtype
    );
  },
  replace(b, captures) {
    const { x, levels, scale } = captures;
    const { blockSize, depthAxis, bits, isSigned, zero } = layoutOf(captures);
    const outputs = levels.dims[1 - depthAxis];
    const blocks = scale.dims[depthAxis];
    const rowsOf = (value: Value, length: number) => b.adopt(inRows(value.known as Tensor, depthAxis, length));
    // Without zero points, MatMulNBits takes the middle of the range.
    const plainZeros = () => b.adopt(zeros('uint8', [outputs, byteLength(levels.dtype, blocks)]));
    return b.append(new MatMulNBitsOp({ K: levels.dims[depthAxis], N: outputs, blockSize, bits }), [
      x,
      rowsOf(levels, blocks * blockSize),
      depthAxis === 0 ? b.transpose(scale) : scale,
      zero ? rowsOf(zero, blocks) : isSigned ? undefined : plainZeros(),
    ])[0];
  },
};
