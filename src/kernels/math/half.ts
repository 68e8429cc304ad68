/** float16 and bfloat16 to and from their bits. Rounding is to nearest even, and needs no float32 denormals. */
import type { DType } from '../../ir/dtype.js';
import type { Scalar } from '../../ir/scalar.js';
import { bitsOf, isNotANumber, shiftLeft, shiftRight } from './bits.js';
import { retype } from './marks.js';

/** float16 has 13 fewer mantissa bits than float32, and a bias that is less by 112. */
const DROPPED_BITS = 13;
const REBIAS = 112 << 23;
const INFINITY = 0x7c00;
const LEAST_NORMAL = 0x0400;
/** Halfway from the greatest float16 to the next power of two. */
const OVERFLOW = 65520;

export function bitsToHalf(stored: Scalar, type: DType): Scalar {
  const bits = stored.cast('uint32');
  if (type === 'bfloat16') return retype(shiftLeft(bits, 16).bitcast('float32'), type);
  const magnitude = bits.cast('int32').and(0x7fff);
  const normal = shiftLeft(magnitude, DROPPED_BITS).add(REBIAS);
  const large = magnitude.less(INFINITY).select(normal, normal.add(REBIAS));
  const small = magnitude.cast('float32').mul(2 ** -24);
  const unsigned = magnitude.less(LEAST_NORMAL).select(bitsOf(small), large.cast('uint32'));
  return retype(unsigned.or(shiftLeft(bits.and(0x8000), 16)).bitcast('float32'), type);
}

function roundOff(bits: Scalar, count: number): Scalar {
  const isOdd = shiftRight(bits, count).and(1);
  return shiftRight(bits.add(2 ** (count - 1) - 1).add(isOdd), count);
}

/** Rounds a value that is held in float32 to the uint16 bits of `type`. */
export function halfToBits(value: Scalar, type: DType): Scalar {
  const x = retype(value, 'float32');
  const narrow = (bits: Scalar) => retype(bits.cast('int32'), 'uint16');
  if (type === 'bfloat16') return narrow(isNotANumber(x).select(0x7fc0, roundOff(bitsOf(x), 16)));
  const magnitude = x.abs();
  // The float32 numbers after 0.5 are spaced like float16's denormals, so adding it does the rounding.
  const small = bitsOf(magnitude.add(0.5)).and(0xffff);
  const normal = roundOff(bitsOf(magnitude).sub(REBIAS), DROPPED_BITS);
  const finite = magnitude.less(2 ** -14).select(small, magnitude.less(OVERFLOW).select(normal, INFINITY));
  return narrow(isNotANumber(x).select(0x7e00, finite.or(shiftRight(bitsOf(x), 16).and(0x8000))));
}
