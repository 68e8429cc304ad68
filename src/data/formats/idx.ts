/** The format of MNIST: two zero bytes, a type, a rank, the sizes, and then the elements, all big-endian. */
import { byteLength, type DType } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { range } from '../../ir/shape.js';
import { checkDims, type Tensor } from '../../ir/tensor.js';
import { tensorOfBytes } from '../../ir/tensor-tools.js';
import { swapBytes } from './npy.js';

// biome-ignore format: a table
const TYPES: Readonly<Record<number, DType>> = { 8: 'uint8', 9: 'int8', 11: 'int16', 12: 'int32', 13: 'float32', 14: 'float64' };
const WORD = 4;

export const isIdx = (bytes: Uint8Array): boolean =>
  bytes[0] === 0 && bytes[1] === 0 && bytes[2] in TYPES && bytes[3] > 0;

export function decodeIdx(bytes: Uint8Array): Tensor {
  const type = TYPES[bytes[2]];
  const rank = bytes[3];
  const start = WORD * (1 + rank);
  if (bytes.length < start) fail('INVALID_FILE', 'it is cut short within its header.');
  const view = new DataView(bytes.buffer, bytes.byteOffset);
  const dims = range(0, rank).map((axis) => view.getUint32(WORD * (1 + axis)));
  const wanted = byteLength(type, checkDims(type, dims));
  const body = bytes.subarray(start);
  if (body.length !== wanted)
    fail('INVALID_FILE', `it is cut short or damaged: its shape takes ${wanted} bytes, not ${body.length}.`);
  return swapBytes(tensorOfBytes(type, body, dims));
}
