/** float32 sin and cos (within 3 ULP for every finite argument), tan (5 ULP) and their inverses (3 ULP). */
import type { Scalar } from '../../ir/scalar.js';
import { bitsOf, flipSign, MANTISSA_BITS, MANTISSA_MASK, odd, polynomial, shiftLeft, shiftRight } from './bits.js';
import { fma } from './marks.js';

/** What follows the first term of each series, as a polynomial in x^2: up to pi/4, pi/4, 1 and 1/2. */
const SIN = [-0.166666552, 0.00833216123, -0.000195152839];
const COS = [-0.5, 0.0416666456, -0.00138873165, 2.44331568e-5];
const ATAN = [
  -0.333331525, 0.199937731, -0.142110541, 0.106660023, -0.075522095, 0.0432117991, -0.0163678862, 0.00292068138,
];
const ASIN = [0.166667521, 0.0749529749, 0.0454703569, 0.0241796076, 0.0421661623];

/** The binary digits of 2 / pi, with the point after the first word. */
const TWO_OVER_PI = [0, 0xa2f9836e, 0x4e441529, 0xfc2757d1, 0xf534ddc0, 0xdb629599, 0x3c439041, 0xfe5163ab];
/** The biased exponent for which the first digit of that table counts two quadrants. */
const FIRST_EXPONENT = 120;

const oddSeries = (x: Scalar, rest: readonly number[]) => fma(polynomial(x.square(), rest), x.square().mul(x), x);

/** The upper word of a product of uint32. */
function multiplyHigh(a: Scalar, b: Scalar): Scalar {
  const [aHigh, aLow, bHigh, bLow] = [a, b].flatMap((word) => [shiftRight(word, 16), word.and(0xffff)]);
  const first = aLow.mul(bHigh).add(shiftRight(aLow.mul(bLow), 16));
  const second = aHigh.mul(bLow).add(first.and(0xffff));
  return aHigh.mul(bHigh).add(shiftRight(first, 16)).add(shiftRight(second, 16));
}

/** The three words of 2 / pi that matter at this exponent. Earlier digits only add whole turns. */
function digitsFor(exponent: Scalar): Scalar[] {
  const position = exponent.sub(FIRST_EXPONENT);
  const word = shiftRight(position, 5);
  const bit = position.and(31);
  const words = [0, 1, 2, 3].map((next) =>
    [1, 2, 3, 4].reduce(
      (chosen, first) => word.equal(first).select(TWO_OVER_PI[first + next], chosen),
      word.like(TWO_OVER_PI[next]),
    ),
  );
  return [0, 1, 2].map((next) => shiftLeft(words[next], bit).or(shiftRight(words[next + 1], bit.from(32))));
}

/** Takes whole quadrants off a magnitude, in 64-bit fixed point (Payne and Hanek's method). */
function reduce(x: Scalar): { quadrant: Scalar; sine: Scalar; cosine: Scalar } {
  const fraction = bitsOf(x).and(MANTISSA_MASK);
  const mantissa = fraction.add(MANTISSA_MASK + 1);
  const [first, second, third] = digitsFor(shiftRight(bitsOf(x), MANTISSA_BITS));
  const middle = mantissa.mul(second);
  const low = middle.add(multiplyHigh(mantissa, third));
  // The low word is read as signed below, which borrows one from the high word.
  const carry = low.less(middle).cast('uint32').add(shiftRight(low, 31));
  const high = mantissa.mul(first).add(multiplyHigh(mantissa, second)).add(carry);
  const quadrant = shiftRight(high.add(2 ** 29), 30);
  const signed = (word: Scalar) => word.cast('int32').cast('float32');
  const turned = fma(signed(low), 2 ** -32, signed(high.sub(shiftLeft(quadrant, 30))));
  const isSmall = x.lessOrEqual(Math.PI / 4);
  const angle = isSmall.select(x, x.less(Infinity).select(turned.mul(Math.PI * 2 ** -31), NaN));
  return {
    quadrant: isSmall.select(0, quadrant),
    sine: oddSeries(angle, SIN),
    cosine: fma(polynomial(angle.square(), COS), angle.square(), 1),
  };
}

function sineAhead(x: Scalar, quadrants: number): Scalar {
  const { quadrant, sine, cosine } = reduce(x);
  const turned = quadrant.add(quadrants);
  return flipSign(turned.and(1).equal(0).select(sine, cosine), shiftLeft(turned, 30));
}

export const sin = odd((x) => sineAhead(x, 0));
export const cos = (x: Scalar): Scalar => sineAhead(x.abs(), 1);

export const tan = odd((x) => {
  const { quadrant, sine, cosine } = reduce(x);
  const isEven = quadrant.and(1).equal(0);
  return isEven.select(sine, cosine.neg()).div(isEven.select(cosine, sine));
});

export const atan = odd((x) => {
  const isSteep = x.greater(1);
  const angle = oddSeries(isSteep.select(x.reciprocal(), x), ATAN);
  return isSteep.select(angle.from(Math.PI / 2), angle);
});

/** asin(x) up to 1/2, and acos(x) / 2 beyond, where asin is too steep for a polynomial. */
const gentleArc = (x: Scalar) => oddSeries(x.greater(0.5).select(fma(x, -0.5, 0.5).sqrt(), x), ASIN);

export const asin = odd((x) => {
  const arc = gentleArc(x);
  return x.greater(0.5).select(fma(arc, -2, Math.PI / 2), arc);
});

export function acos(x: Scalar): Scalar {
  const arc = flipSign(gentleArc(x.abs()), bitsOf(x));
  const nearEnd = fma(arc, 2, x.less(0).select(x.like(Math.PI), 0));
  return x
    .abs()
    .greater(0.5)
    .select(nearEnd, arc.from(Math.PI / 2));
}
