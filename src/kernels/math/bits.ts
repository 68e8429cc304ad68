/** Small pieces that the float32 functions share. */
import type { Scalar, ScalarLike } from '../../ir/scalar.js';
import { fma } from './marks.js';

export const SIGN_BIT = 0x80000000;
export const MANTISSA_BITS = 23;
export const MANTISSA_MASK = 0x7fffff;
export const EXPONENT_BIAS = 127;

export const bitsOf = (x: Scalar): Scalar => x.bitcast('uint32');
export const shiftLeft = (x: Scalar, count: ScalarLike): Scalar => x.binary('shiftLeft', count);
export const shiftRight = (x: Scalar, count: ScalarLike): Scalar => x.binary('shiftRight', count);
export const isNotANumber = (x: Scalar): Scalar => x.equal(x).not();

/** `value`, negated where the top bit of `bits` is set. */
export const flipSign = (value: Scalar, bits: Scalar): Scalar =>
  bitsOf(value).binary('xor', bits.and(SIGN_BIT)).bitcast('float32');

/** Extends a function of magnitudes to an odd function, which keeps the sign of zero. */
export const odd =
  (ofMagnitude: (magnitude: Scalar) => Scalar) =>
  (x: Scalar): Scalar =>
    flipSign(ofMagnitude(x.abs()), bitsOf(x));

/** Horner's rule. The coefficients start with the constant term. */
export function polynomial(x: Scalar, coefficients: readonly number[]): Scalar {
  return coefficients.map((value) => x.like(value)).reduceRight((sum, coefficient) => fma(sum, x, coefficient));
}
