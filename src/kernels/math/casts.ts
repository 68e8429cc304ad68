/** Conversions between element types, in terms of those that a processor does the same everywhere. */
import { DTYPES, type DType, integerRange, isFloat, isHalf, isInteger } from '../../ir/dtype.js';
import { Scalar } from '../../ir/scalar.js';
import { shiftLeft, shiftRight } from './bits.js';
import { bitsToHalf, halfToBits } from './half.js';
import { retype, unguarded } from './marks.js';

export const isNarrowInteger = (type: DType): boolean => isInteger(type) && DTYPES[type].bits < 32;

function wrap(int32: Scalar, type: DType): Scalar {
  const { kind, bits } = DTYPES[type];
  return retype(kind === 'uint' ? int32.and(2 ** bits - 1) : shiftRight(shiftLeft(int32, 32 - bits), 32 - bits), type);
}

function saturate(x: Scalar, type: DType): Scalar {
  const [least, greatest] = integerRange(type);
  const tooLarge = x.greaterOrEqual(Number(greatest + 1n));
  const tooSmall = x.lessOrEqual(Number(least));
  const safe = x.greater(Number(least)).and(tooLarge.not()).select(x, 0);
  return tooLarge.select(greatest, tooSmall.select(least, unguarded(safe.cast(type))));
}

/** Narrows a float64 so that a second rounding, to 16 bits, gives what a single one would: inexact results are odd. */
function roundToOdd(x: Scalar): Scalar {
  const nearest = x.cast('float32');
  const bits = nearest.bitcast('uint32');
  const back = nearest.cast('float64');
  const truncated = x.abs().less(back.abs()).select(bits.sub(1), bits);
  return back.equal(x).select(bits, truncated.or(1)).bitcast('float32');
}

export function simplifyCast(x: Scalar, to: DType): Scalar | undefined {
  if (isHalf(to)) return bitsToHalf(halfToBits(x.type === 'float64' ? roundToOdd(x) : x.cast('float32'), to), to);
  if (x.type === to) return x;
  if (isHalf(x.type)) return retype(x, 'float32').cast(to);
  if (isNarrowInteger(x.type)) return retype(x, 'int32').cast(to);
  if (x.type === 'bool') return x.select(Scalar.constant(1, to), 0);
  if (to === 'bool') return x.equal(0).not();
  if (isNarrowInteger(to)) return wrap(x.cast('int32'), to);
  return isFloat(x.type) && isInteger(to) ? saturate(x, to) : undefined;
}

export function simplifyBitcast(x: Scalar, to: DType): Scalar | undefined {
  if (x.type === to) return x;
  if (isHalf(x.type)) return halfToBits(x, x.type).bitcast(to);
  if (isHalf(to)) return bitsToHalf(x.cast('uint16'), to);
  return isFloat(x.type) || isFloat(to) ? undefined : x.cast(to);
}
