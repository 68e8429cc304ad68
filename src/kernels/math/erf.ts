/** The error function. */
import type { Scalar } from '../../ir/scalar.js';
import { polynomial } from './bits.js';

/** erf(x) / x as a quotient of polynomials in x^2, up to where erf rounds to 1. */
const NUMERATOR = [1.12837911, 0.19040592, 0.0527486578, 0.00376559491, 0.000284882466, 2.05009474e-6];
const DENOMINATOR = [1, 0.502075613, 0.11410889, 0.0149691729, 0.00116253051, 3.80917772e-5];
const SATURATED = 3.92;

/** float32, within 8 ULP, and never beyond 1. One quotient is several times faster than fits by range. */
export function erf(x: Scalar): Scalar {
  const quotient = x.mul(polynomial(x.square(), NUMERATOR)).div(polynomial(x.square(), DENOMINATOR));
  const isSaturated = x.abs().greater(SATURATED).or(quotient.abs().greater(1));
  return isSaturated.select(x.less(0).select(x.like(-1), 1), quotient);
}

const SATURATED_FLOAT64 = 5.93;
const SERIES_TERMS = 105;

/** Within about 1e-15, by a series with no cancellation. JavaScript has no erf to import. */
export function erfFloat64(x: Scalar): Scalar {
  const coefficients = [2 / Math.sqrt(Math.PI)];
  for (let n = 1; n < SERIES_TERMS; n++) coefficients.push((coefficients[n - 1] * 2) / (2 * n + 1));
  const sum = x.mul(polynomial(x.square(), coefficients)).mul(x.square().neg().exp());
  return x.abs().greater(SATURATED_FLOAT64).select(x.unary('sign'), sum.min(1).max(-1));
}
