/** The block formats of GGUF files, each as the value of one element of a block. */
import { minifloatValues } from '../../ir/minifloat.js';

export interface BlockFormat {
  readonly elements: number;
  readonly bytes: number;
  /** Element `i` of the block `q`. */
  at(q: Uint8Array, i: number): number;
}

const half = (q: Uint8Array, offset: number): number => minifloatValues('float16')[q[offset] | (q[offset + 1] << 8)];
const signed = (byte: number): number => (byte << 24) >> 24;

/** Field `i` of `bits` bits. A run of `width` bytes holds the lowest field of each of them first, then the next. */
function field(q: Uint8Array, offset: number, bits: number, width: number, i: number): number {
  const plane = Math.floor(i / width);
  const planes = 8 / bits;
  const byte = q[offset + Math.floor(plane / planes) * width + (i % width)];
  return (byte >> ((plane % planes) * bits)) & ((1 << bits) - 1);
}

const fiveBits = (q: Uint8Array, offset: number, i: number): number =>
  field(q, offset + 4, 4, 16, i) | (field(q, offset, 1, 1, i) << 4);

/** The element of a Q4_K or Q5_K block at a level. Each run of 32 has a scale and an offset of six bits. */
function scaledInRun(q: Uint8Array, i: number, level: number): number {
  const run = i >> 5;
  const sixBits = (kind: 0 | 1) => {
    const shared = q[4 + 4 * kind + (run % 4)];
    return run < 4 ? shared & 63 : ((q[8 + run] >> (4 * kind)) & 15) | ((shared >> 6) << 4);
  };
  return Math.fround(half(q, 0) * sixBits(0) * level) - half(q, 2) * sixBits(1);
}

/** A byte holds up to five digits of base 3, as a fraction of 256. The block has three runs of such bytes. */
function ternary(q: Uint8Array, i: number): number {
  const [first, offset, width] = i < 160 ? [0, 0, 32] : i < 240 ? [160, 32, 16] : [240, 48, 4];
  const shifted = q[offset + ((i - first) % width)] * 3 ** Math.floor((i - first) / width);
  return (((shifted & 255) * 3) >> 8) - 1;
}

/** The levels of the two "non-linear" 4-bit formats. */
const IQ4_LEVELS = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
/** These formats have no negative zero. */
const fp4 = (code: number): number => minifloatValues('float4e2m1')[code] + 0;
/** An unsigned float8e4m3fn, whose NaN counts as zero. */
const nvfp4Scale = (byte: number): number => (byte === 255 ? 480 : minifloatValues('float8e4m3fn')[byte & 127] || 0);

const format = (elements: number, bytes: number, at: BlockFormat['at']): BlockFormat => ({ elements, bytes, at });

export const BLOCK_FORMATS: ReadonlyMap<string, BlockFormat> = new Map(
  Object.entries({
    'gguf:q1_0': format(128, 18, (q, i) => half(q, 0) * (2 * field(q, 2, 1, 1, i) - 1)),
    'gguf:q2_0': format(64, 18, (q, i) => half(q, 0) * (field(q, 2, 2, 1, i) - 1)),
    'gguf:q4_0': format(32, 18, (q, i) => half(q, 0) * (field(q, 2, 4, 16, i) - 8)),
    'gguf:q4_1': format(32, 20, (q, i) => half(q, 0) * field(q, 4, 4, 16, i) + half(q, 2)),
    'gguf:q5_0': format(32, 22, (q, i) => half(q, 0) * (fiveBits(q, 2, i) - 16)),
    'gguf:q5_1': format(32, 24, (q, i) => half(q, 0) * fiveBits(q, 4, i) + half(q, 2)),
    'gguf:q8_0': format(32, 34, (q, i) => half(q, 0) * signed(q[2 + i])),
    'gguf:q8_1': format(32, 36, (q, i) => half(q, 0) * signed(q[4 + i])),
    'gguf:q2_k': format(
      256,
      84,
      (q, i) => half(q, 80) * (q[i >> 4] & 15) * field(q, 16, 2, 32, i) - half(q, 82) * (q[i >> 4] >> 4),
    ),
    'gguf:q3_k': format(256, 110, (q, i) => {
      const scale = (field(q, 96, 4, 8, i >> 4) | (field(q, 104, 2, 4, i >> 4) << 4)) - 32;
      return half(q, 108) * scale * (field(q, 32, 2, 32, i) + 4 * field(q, 0, 1, 32, i) - 4);
    }),
    'gguf:q4_k': format(256, 144, (q, i) => scaledInRun(q, i, field(q, 16, 4, 32, i))),
    'gguf:q5_k': format(256, 176, (q, i) => scaledInRun(q, i, field(q, 48, 4, 32, i) | (field(q, 16, 1, 32, i) << 4))),
    'gguf:q6_k': format(256, 210, (q, i) => {
      const level = (field(q, 0, 4, 64, i) | (field(q, 128, 2, 32, i) << 4)) - 32;
      return half(q, 208) * signed(q[192 + (i >> 4)]) * level;
    }),
    'gguf:q8_k': format(
      256,
      292,
      (q, i) => new DataView(q.buffer, q.byteOffset).getFloat32(0, true) * signed(q[4 + i]),
    ),
    'gguf:iq4_nl': format(32, 18, (q, i) => half(q, 0) * IQ4_LEVELS[field(q, 2, 4, 16, i)]),
    'gguf:iq4_xs': format(256, 136, (q, i) => {
      const scale = (field(q, 4, 4, 1, i >> 5) | (field(q, 2, 2, 1, i >> 5) << 4)) - 32;
      return half(q, 0) * scale * IQ4_LEVELS[field(q, 8, 4, 16, i)];
    }),
    'gguf:tq1_0': format(256, 54, (q, i) => half(q, 52) * ternary(q, i)),
    'gguf:tq2_0': format(256, 66, (q, i) => half(q, 64) * (field(q, 0, 2, 32, i) - 1)),
    'gguf:mxfp4': format(32, 17, (q, i) => 2 ** (q[0] - 127) * fp4(field(q, 1, 4, 16, i))),
    'gguf:nvfp4': format(64, 36, (q, i) => nvfp4Scale(q[i >> 4]) * fp4(field(q, 4, 4, 8, i))),
  }),
);
