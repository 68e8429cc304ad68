/** Activation functions. At a kink, each takes the slope that PyTorch takes. */
import { attribute } from '../../ir/attributes.js';
import { FLOAT, isFloat, NUMERIC, SIGNED } from '../../ir/dtype.js';
import type { Scalar } from '../../ir/scalar.js';
import { unaryDefinition, unaryOp } from './template.js';

const { float, oneOf } = attribute;

const sigmoid = (x: Scalar): Scalar => x.neg().exp().add(1).reciprocal();
/** The exponential is of a number below zero, so that it cannot overflow. */
const softplus = (x: Scalar): Scalar => x.max(0).add(x.abs().neg().exp().unary('log1p'));
const clampToUnit = (x: Scalar): Scalar => x.min(1).max(0);
const isInside = (x: Scalar, low: number, high: number): Scalar => x.greater(low).and(x.less(high));
/** For the side below zero. Capping keeps the unused side finite, and so higher derivatives free of NaN. */
const cappedExp = (x: Scalar): Scalar => x.greater(0).select(0, x).exp();

const GELU_CUBIC = 0.044715;
const SQRT_2_OVER_PI = Math.sqrt(2 / Math.PI);

/** The normal distribution function, or its approximation by tanh. */
function normalCdf(x: Scalar, approximate: 'none' | 'tanh'): Scalar {
  if (approximate === 'none') return x.mul(Math.SQRT1_2).unary('erf').add(1).mul(0.5);
  return x.square().mul(GELU_CUBIC).add(1).mul(x).mul(SQRT_2_OVER_PI).unary('tanh').add(1).mul(0.5);
}

export const GeluOp = unaryOp(
  unaryDefinition('Gelu', { since: [20], types: FLOAT, attributes: { approximate: oneOf('none', 'tanh')('none') } }),
  (x, { approximate }) => x.mul(normalCdf(x, approximate)),
  ({ x, dy }, { approximate }) => {
    const cdf = normalCdf(x, approximate);
    const density =
      approximate === 'none'
        ? x
            .square()
            .mul(-0.5)
            .exp()
            .mul(SQRT_2_OVER_PI / 2)
        : cdf
            .mul(cdf.from(1))
            .mul(
              x
                .square()
                .mul(3 * GELU_CUBIC)
                .add(1),
            )
            .mul(2 * SQRT_2_OVER_PI);
    return dy.mul(cdf.add(x.mul(density)));
  },
);

class CeluOp extends unaryOp(
  unaryDefinition('Celu', { since: [12, 28], types: FLOAT, attributes: { alpha: float(1) } }),
  (x, { alpha }) => x.greater(0).select(x, x.div(alpha).unary('expm1').mul(alpha)),
  ({ x, dy }, { alpha }) => dy.mul(x.greater(0).select(0, x).div(alpha).exp()),
) {
  override lowestOpset(): number {
    return this.outputs[0].dtype === 'float32' ? 12 : 28;
  }
}

export const ACTIVATION_OPS = [
  GeluOp,
  unaryOp(
    unaryDefinition('Relu', { since: [1, 6, 13, 14], types: [...FLOAT, ...SIGNED] }),
    (x) => x.less(0).select(0, x),
    ({ y, dy }) => y.lessOrEqual(0).select(0, dy),
  ),
  unaryOp(unaryDefinition('Sigmoid', { since: [1, 6, 13], types: FLOAT }), sigmoid, ({ y, dy }) =>
    dy.mul(y).mul(y.from(1)),
  ),
  unaryOp(unaryDefinition('Softplus', { since: [1, 22], types: FLOAT }), softplus, ({ y, dy }) =>
    dy.mul(y.neg().unary('expm1').neg()),
  ),
  unaryOp(
    unaryDefinition('Softsign', { since: [1, 22], types: FLOAT }),
    (x) => x.div(x.abs().add(1)),
    ({ x, dy }) => dy.div(x.abs().add(1).square()),
  ),
  unaryOp(
    unaryDefinition('LeakyRelu', { since: [1, 6, 16], types: FLOAT, attributes: { alpha: float(0.01) } }),
    (x, { alpha }) => x.greater(0).select(x, x.mul(alpha)),
    ({ x, dy }, { alpha }) => x.greater(0).select(dy, dy.mul(alpha)),
  ),
  unaryOp(
    unaryDefinition('ThresholdedRelu', { since: [1, 10, 22], types: FLOAT, attributes: { alpha: float(1) } }),
    (x, { alpha }) => x.greater(alpha).select(x, 0),
    ({ x, dy }, { alpha }) => x.greater(alpha).select(dy, 0),
  ),
  unaryOp(
    unaryDefinition('Elu', { since: [1, 6, 22], types: FLOAT, attributes: { alpha: float(1) } }),
    (x, { alpha }) => x.greater(0).select(x, x.unary('expm1').mul(alpha)),
    ({ x, dy }, { alpha }) => x.greater(0).select(dy, dy.mul(cappedExp(x)).mul(alpha)),
  ),
  CeluOp,
  unaryOp(
    unaryDefinition('Selu', {
      since: [1, 6, 22],
      types: FLOAT,
      attributes: { alpha: float(1.6732631921768188), gamma: float(1.0507010221481323) },
    }),
    (x, { alpha, gamma }) => x.greater(0).select(x, x.unary('expm1').mul(alpha)).mul(gamma),
    ({ x, dy }, { alpha, gamma }) =>
      x
        .greater(0)
        .select(dy, dy.mul(cappedExp(x)).mul(alpha))
        .mul(gamma),
  ),
  unaryOp(
    unaryDefinition('HardSigmoid', {
      since: [1, 6, 22],
      types: FLOAT,
      attributes: { alpha: float(0.2), beta: float(0.5) },
    }),
    (x, { alpha, beta }) => clampToUnit(x.mul(alpha).add(beta)),
    ({ y, dy }, { alpha }) => isInside(y, 0, 1).select(dy.mul(alpha), 0),
  ),
  unaryOp(
    unaryDefinition('HardSwish', { since: [14, 22], types: FLOAT }),
    (x) => x.mul(clampToUnit(x.mul(1 / 6).add(0.5))),
    ({ x, dy }) => isInside(x, -3, 3).select(dy.mul(x.div(3).add(0.5)), x.less(0).select(0, dy)),
  ),
  unaryOp(
    unaryDefinition('Swish', { since: [24], types: FLOAT, attributes: { alpha: float(1) } }),
    (x, { alpha }) => x.mul(sigmoid(x.mul(alpha))),
    ({ x, dy }, { alpha }) => {
      const gate = x
        .mul(alpha / 2)
        .unary('tanh')
        .add(1)
        .mul(0.5);
      return dy.mul(gate).mul(x.mul(alpha).mul(gate.from(1)).add(1));
    },
  ),
  unaryOp(
    unaryDefinition('Mish', { since: [18, 22], types: FLOAT }),
    (x) => x.mul(softplus(x).unary('tanh')),
    ({ x, dy }) => {
      const soft = softplus(x);
      const gate = soft.unary('tanh');
      return dy.mul(gate.add(x.mul(gate.square().from(1)).mul(x.sub(soft).exp())));
    },
  ),
  unaryOp(
    unaryDefinition('Shrink', { since: [9], types: NUMERIC, attributes: { bias: float(0), lambd: float(0.5) } }),
    (x, { bias, lambd }) => {
      const real = isFloat(x.type) ? x : x.cast('float64');
      const shrunk = real
        .abs()
        .greater(lambd)
        .select(real.sub(real.unary('sign').mul(bias)), 0);
      return real === x ? shrunk : shrunk.cast(x.type);
    },
    ({ x, dy }, { lambd }) => x.abs().greater(lambd).select(dy, 0),
  ),
] as const;
