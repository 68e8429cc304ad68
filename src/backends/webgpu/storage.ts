/**
 * How elements lie in a GPU's memory. WGSL addresses nothing under 32 bits but `f16`, so narrow types take a word each
 * where shaders write them. The model's constants are only read, and stay as narrow as they are.
 */
import { byteLength, DTYPES, type DType, type TypedArray } from '../../ir/dtype.js';
import { type Dims, sizeOf } from '../../ir/shape.js';
import { Tensor } from '../../ir/tensor.js';
import { bytesOf, tensorOfBytes } from '../../ir/tensor-tools.js';

export const WORD_BYTES = 4;

export class Storage {
  /** @param hasFloat16 Whether the device has `shader-f16`. */
  constructor(readonly hasFloat16: boolean) {}

  isNativeHalf(type: DType): boolean {
    return type === 'float16' && this.hasFloat16;
  }

  /** Types under 8 bits stay packed: no kernel reads them. */
  isWidened(type: DType): boolean {
    return [8, 16].includes(DTYPES[type].bits) && !this.isNativeHalf(type);
  }

  byteLength(type: DType, count: number): number {
    return this.isWidened(type) ? count * WORD_BYTES : byteLength(type, count);
  }

  /** A whole number of words. It may be the tensor's own memory. */
  encode(x: Tensor): Uint8Array {
    return this.isWidened(x.type)
      ? new Uint8Array(new Int32Array(x.data as Uint8Array).buffer)
      : this.encodeConstant(x);
  }

  encodeConstant(x: Tensor): Uint8Array {
    const bytes = bytesOf(x);
    if (bytes.length % WORD_BYTES === 0) return bytes;
    const padded = new Uint8Array(Math.ceil(bytes.length / WORD_BYTES) * WORD_BYTES);
    padded.set(bytes);
    return padded;
  }

  /** Gives a tensor with memory of its own. */
  decode(type: DType, bytes: Uint8Array, dims: Dims): Tensor {
    if (!this.isWidened(type)) return tensorOfBytes(type, bytes, dims);
    const data: TypedArray = new DTYPES[type].array(sizeOf(dims));
    (data as Uint8Array).set(new Int32Array(bytes.buffer, bytes.byteOffset, data.length));
    return new Tensor(type, data, dims);
  }
}
