/**
 * float32 exp and log (within 1.5 ULP), expm1 and log1p (2.5 ULP) and pow (5 ULP; 2 for results near 1).
 * All polynomials in this folder are minimax fits of the relative error.
 */
import type { Scalar } from '../../ir/scalar.js';
import {
  bitsOf,
  EXPONENT_BIAS,
  flipSign,
  isNotANumber,
  MANTISSA_BITS,
  MANTISSA_MASK,
  polynomial,
  shiftLeft,
  shiftRight,
} from './bits.js';
import { fma } from './marks.js';

/** ln 2 in two parts. The first is so short that its product with any exponent is exact. */
const LN2_HIGH = 0.693359375;
const LN2_LOW = Math.LN2 - LN2_HIGH;
/** Adding this leaves a small number rounded to an integer, in the low bits of the sum. */
const ROUNDER = 1.5 * 2 ** MANTISSA_BITS;
const ROUNDER_BITS = 0x4b400000;
/** exp is 0 below the first of these, and infinite above the second. */
const EXP_LEAST = -104;
const EXP_GREATEST = 89;
const SQRT_HALF_BITS = 0x3f3504f3;

/** (e^r - 1 - r) / r^2, for |r| up to ln 2 / 2. */
const EXP = [0.49999997, 0.166665435, 0.0416672006, 0.00836653821, 0.00138825155];
/** (log(1 + f) - f) / f^2, for 1 + f from the root of 1/2 to that of 2. */
const LOG = [
  -0.5, 0.333333313, -0.250008225, 0.200012267, -0.166233569, 0.142017618, -0.131601945, 0.127615497, -0.0763442963,
];

const powerOfTwo = (n: Scalar) => shiftLeft(n.add(EXPONENT_BIAS), MANTISSA_BITS).bitcast('float32');

/** Finds n and p with e^(x + extra) = 2^n (1 + p), for a small `extra`. */
function splitExp(x: Scalar, extra?: Scalar): { n: Scalar; p: Scalar } {
  const shifted = fma(extra ? x.add(extra) : x, Math.LOG2E, ROUNDER);
  const whole = shifted.sub(ROUNDER);
  const exact = fma(whole, -LN2_HIGH, x);
  const r = fma(whole, -LN2_LOW, extra ? exact.add(extra) : exact);
  return { n: shifted.bitcast('int32').sub(ROUNDER_BITS), p: fma(polynomial(r, EXP), r.square(), r) };
}

/** In two steps, since 2^n itself may be out of range. */
function scale(value: Scalar, n: Scalar): Scalar {
  const half = shiftRight(n, 1);
  return value.mul(powerOfTwo(half)).mul(powerOfTwo(n.sub(half)));
}

export function exp(x: Scalar): Scalar {
  // Results that underflow are picked rather than computed: some processors are slow to find them.
  const vanishes = x.less(EXP_LEAST);
  const { n, p } = splitExp(vanishes.select(0, x.min(EXP_GREATEST)));
  return vanishes.select(0, scale(p.add(1), n));
}

/** Here n is -127, whose bits as a power of two are those of 0. */
const EXP_FLUSHED = -88;

/** For x up to 0, as in a softmax. Results below the least normal number are 0. */
export function expUpToZero(x: Scalar): Scalar {
  const { n, p } = splitExp(x.max(EXP_FLUSHED));
  const power = powerOfTwo(n);
  return fma(p, power, power);
}

/** For |x| up to 80. */
export function moderateExpm1(x: Scalar): Scalar {
  const { n, p } = splitExp(x);
  const power = powerOfTwo(n);
  return fma(p, power, power.sub(1));
}

export function expm1(x: Scalar): Scalar {
  const far = x.abs().greater(20);
  return x.equal(0).select(x, far.select(exp(x).sub(1), moderateExpm1(x)));
}

/** Finds x = 2^exponent * mantissa with the mantissa nearest to 1, for a positive finite x. */
function splitLog(x: Scalar): { exponent: Scalar; mantissa: Scalar } {
  const isDenormal = x.less(2 ** -126);
  const normal = isDenormal.select(x.mul(2 ** MANTISSA_BITS), x);
  const offset = normal.bitcast('int32').sub(SQRT_HALF_BITS);
  const exponent = shiftRight(offset, MANTISSA_BITS).cast('float32');
  return {
    exponent: isDenormal.select(exponent.sub(MANTISSA_BITS), exponent),
    mantissa: offset.and(MANTISSA_MASK).add(SQRT_HALF_BITS).bitcast('float32'),
  };
}

export function log(x: Scalar): Scalar {
  const { exponent, mantissa } = splitLog(x);
  const f = mantissa.sub(1);
  const small = fma(polynomial(f, LOG), f.square(), exponent.mul(LN2_LOW));
  const edge = x.equal(0).select(-Infinity, x.less(0).select(x.like(NaN), x));
  const isOrdinary = x.greater(0).and(x.less(Infinity));
  return isOrdinary.select(fma(exponent, LN2_HIGH, small.add(f)), edge);
}

export function log1p(x: Scalar): Scalar {
  const sum = x.add(1);
  const lost = x.sub(sum.sub(1)).div(sum);
  const corrected = log(sum).add(lost.abs().less(1).select(lost, 0));
  return sum.equal(1).select(x, corrected);
}

/** The leading 12 bits. The product of two such numbers is exact. */
const leading = (x: Scalar) => bitsOf(x).and(0xfffff000).bitcast('float32');

/** For a positive finite x. The logarithm has about 30 bits, as a large exponent magnifies its error. */
function positivePow(x: Scalar, y: Scalar): Scalar {
  const { exponent, mantissa } = splitLog(x);
  // log(m) = 2 atanh(s), with s = (m - 1) / (m + 1).
  const above = mantissa.sub(1);
  const below = mantissa.add(1);
  const s = above.div(below);
  const sHigh = leading(s);
  const belowHigh = leading(below);
  const belowLow = mantissa.sub(belowHigh.sub(1));
  const sLow = above.sub(sHigh.mul(belowHigh)).sub(sHigh.mul(belowLow)).div(below);
  const series = polynomial(s.square(), [2 / 3, 2 / 5, 2 / 7, 2 / 9, 2 / 11]);
  const rest = fma(exponent, LN2_LOW, fma(series, s.square().mul(s), sLow.mul(2)));
  const first = exponent.mul(LN2_HIGH);
  const second = sHigh.mul(2);
  const logHigh = leading(first.add(second).add(rest));
  const logLow = first.sub(logHigh).add(second).add(rest);

  const yHigh = leading(y);
  const { n, p } = splitExp(yHigh.mul(logHigh), fma(y, logLow, y.sub(yHigh).mul(logHigh)));
  const rough = y.mul(logHigh);
  return rough.less(EXP_LEAST).select(0, rough.greater(EXP_GREATEST).select(Infinity, scale(p.add(1), n)));
}

const PLAIN_POWERS = new Map<number | bigint, (x: Scalar) => Scalar>([
  [1, (x) => x],
  [2, (x) => x.square()],
  [3, (x) => x.square().mul(x)],
  [-1, (x) => x.reciprocal()],
  [0.5, (x) => x.equal(-Infinity).select(Infinity, x.sqrt().add(0))],
]);

/** The edges are those of C's `pow`. */
export function pow(x: Scalar, y: Scalar): Scalar {
  const plain = y.kind === 'constant' && PLAIN_POWERS.get(y.value);
  if (plain) return plain(x);
  const size = x.abs();
  const isWhole = (value: Scalar) => value.unary('floor').equal(value);
  const isExtreme = size.equal(0).or(size.equal(Infinity)).or(y.abs().equal(Infinity));
  const limit = size.greater(1).binary('xor', y.less(0)).select(x.like(Infinity), 0);
  const magnitude = size.equal(1).select(1, isExtreme.select(limit, positivePow(size, y)));
  const isOdd = isWhole(y).and(isWhole(y.mul(0.5)).not());
  const signed = isOdd.select(flipSign(magnitude, bitsOf(x)), magnitude);
  const isComplex = x.less(0).and(size.less(Infinity)).and(isWhole(y).not());
  const general = isComplex.or(isNotANumber(x)).or(isNotANumber(y)).select(NaN, signed);
  const exact = y.equal(1).select(x, y.equal(2).select(x.square(), general));
  return y.equal(0).or(x.equal(1)).select(1, exact);
}
