/** Floats of 16 bits and fewer, to and from their bit patterns. */
import type { DType } from './dtype.js';

interface Format {
  readonly exponentBits: number;
  readonly mantissaBits: number;
  readonly bias: number;
  /** The pattern, without its sign, of the greatest finite value. */
  readonly greatest: number;
  readonly infinity?: number;
  readonly nan?: number;
}

const FORMATS: Partial<Record<DType, Format>> = {
  float16: { exponentBits: 5, mantissaBits: 10, bias: 15, greatest: 0x7bff, infinity: 0x7c00, nan: 0x7e00 },
  bfloat16: { exponentBits: 8, mantissaBits: 7, bias: 127, greatest: 0x7f7f, infinity: 0x7f80, nan: 0x7fc0 },
  float8e5m2: { exponentBits: 5, mantissaBits: 2, bias: 15, greatest: 0x7b, infinity: 0x7c, nan: 0x7e },
  float8e4m3fn: { exponentBits: 4, mantissaBits: 3, bias: 7, greatest: 0x7e, nan: 0x7f },
  // The "uz" types spend the pattern of negative zero on NaN.
  float8e5m2fnuz: { exponentBits: 5, mantissaBits: 2, bias: 16, greatest: 0x7f, nan: 0x80 },
  float8e4m3fnuz: { exponentBits: 4, mantissaBits: 3, bias: 8, greatest: 0x7f, nan: 0x80 },
  float6e2m3: { exponentBits: 2, mantissaBits: 3, bias: 1, greatest: 0x1f },
  float6e3m2: { exponentBits: 3, mantissaBits: 2, bias: 3, greatest: 0x1f },
  float4e2m1: { exponentBits: 2, mantissaBits: 1, bias: 1, greatest: 0x7 },
};

/** float8e8m0 is a bare exponent: no sign, no mantissa and no zero. */
const E8M0 = { bias: 127, greatest: 254, nan: 255 };

export interface Rounding {
  /** Whether a value too great for the type becomes its greatest finite value. */
  readonly saturate?: boolean;
  /** How float8e8m0 picks its power of two. */
  readonly roundMode?: 'up' | 'down' | 'nearest';
}

export const isMinifloat = (type: DType): boolean => type in FORMATS || type === 'float8e8m0';

export function roundHalfToEven(x: number): number {
  const rounded = Math.round(x);
  return rounded - x === 0.5 && rounded % 2 !== 0 ? rounded - 1 : rounded;
}

const doubleBits = new DataView(new ArrayBuffer(8));

/** The floor of the base-2 logarithm, which `Math.log2` can miss just below a power of two. */
function exponentOf(magnitude: number): number {
  doubleBits.setFloat64(0, magnitude);
  return ((doubleBits.getUint16(0) >> 4) & 0x7ff) - 1023;
}

function decode(type: DType, bits: number): number {
  const format = FORMATS[type];
  if (!format) return bits === E8M0.nan ? Number.NaN : 2 ** (bits - E8M0.bias);
  const { exponentBits, mantissaBits, bias } = format;
  const signBit = 1 << (exponentBits + mantissaBits);
  const sign = bits & signBit ? -1 : 1;
  const magnitude = bits & (signBit - 1);
  if (magnitude === format.infinity) return sign * Infinity;
  if (magnitude > format.greatest || bits === format.nan) return Number.NaN;
  const exponent = magnitude >> mantissaBits;
  const fraction = (magnitude & ((1 << mantissaBits) - 1)) / 2 ** mantissaBits;
  return sign * (exponent > 0 ? (1 + fraction) * 2 ** (exponent - bias) : fraction * 2 ** (1 - bias));
}

const tables = new Map<DType, Float32Array>();

/** The value of every bit pattern of a type. */
export function minifloatValues(type: DType): Float32Array {
  let table = tables.get(type);
  if (!table) {
    const format = FORMATS[type];
    const length = format ? 2 << (format.exponentBits + format.mantissaBits) : 256;
    table = Float32Array.from({ length }, (_, bits) => decode(type, bits));
    tables.set(type, table);
  }
  return table;
}

function encodeExponent(x: number, { saturate = true, roundMode = 'up' }: Rounding): number {
  if (Number.isNaN(x)) return E8M0.nan;
  const magnitude = Math.abs(x);
  const floor = exponentOf(magnitude);
  const excess = magnitude / 2 ** floor;
  const up = roundMode === 'up' ? excess > 1 : roundMode === 'nearest' && excess >= 1.5;
  const bits = floor + (up ? 1 : 0) + E8M0.bias;
  if (bits >= 0 && bits <= E8M0.greatest) return bits;
  return saturate ? Math.min(Math.max(bits, 0), E8M0.greatest) : E8M0.nan;
}

/** Gives the function from a number to the nearest bit pattern of a type, with ties to even. */
export function minifloatEncoder(type: DType, rounding: Rounding = {}): (x: number) => number {
  const format = FORMATS[type];
  if (!format) return (x) => encodeExponent(x, rounding);
  const { exponentBits, mantissaBits, bias, greatest, infinity, nan } = format;
  const signBit = 1 << (exponentBits + mantissaBits);
  const saturate = rounding.saturate ?? signBit < 256;
  const overflow = saturate ? greatest : (infinity ?? nan ?? greatest);
  return (x) => {
    if (Number.isNaN(x)) return nan ?? signBit;
    const exponent = Math.max(exponentOf(x), 1 - bias);
    // A mantissa that rounds up to the next power of two carries into the exponent by itself.
    const bits =
      ((exponent + bias - 1) << mantissaBits) + roundHalfToEven(Math.abs(x) * 2 ** (mantissaBits - exponent));
    if (bits === 0 && nan === signBit) return 0;
    return (x < 0 || Object.is(x, -0) ? signBit : 0) | (bits <= greatest ? bits : overflow);
  };
}
