/** The float32 hyperbolic functions and their inverses, all within 4 ULP. */
import type { Scalar } from '../../ir/scalar.js';
import { odd } from './bits.js';
import { exp, log, log1p, moderateExpm1 } from './exponential.js';
import { fma } from './marks.js';

/** From here on, e^-x is lost beside e^x. */
const ONE_SIDED = 10;
/** From here on, 1 is lost beside x^2. */
const LARGE = 2 ** 13;

export const tanh = odd((x) => {
  const grown = moderateExpm1(x.min(ONE_SIDED).mul(2));
  return grown.div(grown.add(2));
});

/** e^x / 2, even where e^x overflows. */
function halfExp(x: Scalar): Scalar {
  const root = exp(x.mul(0.5));
  return root.mul(0.5).mul(root);
}

export const sinh = odd((x) => {
  const grown = moderateExpm1(x);
  return x.less(ONE_SIDED).select(grown.add(grown.div(grown.add(1))).mul(0.5), halfExp(x));
});

export function cosh(x: Scalar): Scalar {
  const grown = exp(x.abs());
  return grown.less(Infinity).select(grown.add(grown.reciprocal()).mul(0.5), halfExp(x.abs()));
}

export const asinh = odd((x) => {
  const excess = x.square().div(fma(x, x, 1).sqrt().add(1));
  return x.less(LARGE).select(log1p(x.add(excess)), log(x).add(Math.LN2));
});

export function acosh(x: Scalar): Scalar {
  const above = x.sub(1);
  const near = log1p(above.add(above.mul(x.add(1)).sqrt()));
  return x.less(1).select(NaN, x.less(LARGE).select(near, log(x).add(Math.LN2)));
}

export const atanh = odd((x) => x.greater(1).select(NaN, log1p(x.mul(2).div(x.from(1))).mul(0.5)));
