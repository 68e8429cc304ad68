/** The activations that a recurrent op may name. */
import type { GraphBuilder } from '../../ir/builder.js';
import { fail, quote, suggest } from '../../ir/errors.js';
import type { Value } from '../../ir/graph.js';

export type Activation = (b: GraphBuilder, x: Value) => Value;

interface Family {
  /** The defaults of alpha and beta, for as many of the two as it takes. */
  readonly defaults: readonly number[];
  apply(b: GraphBuilder, x: Value, alpha: number, beta: number): Value;
}

const family = (apply: Family['apply'], ...defaults: number[]): Family => ({ defaults, apply });

const FAMILIES: Readonly<Record<string, Family>> = {
  Relu: family((b, x) => b.relu(x)),
  Tanh: family((b, x) => b.tanh(x)),
  Sigmoid: family((b, x) => b.sigmoid(x)),
  Softsign: family((b, x) => b.softsign(x)),
  Softplus: family((b, x) => b.softplus(x)),
  LeakyRelu: family((b, x, alpha) => b.leakyRelu(x, { alpha }), 0.01),
  ThresholdedRelu: family((b, x, alpha) => b.thresholdedRelu(x, { alpha }), 1),
  Elu: family((b, x, alpha) => b.elu(x, { alpha }), 1),
  Affine: family((b, x, alpha, beta) => b.add(b.mul(x, alpha), beta), 1, 0),
  ScaledTanh: family((b, x, alpha, beta) => b.mul(b.tanh(b.mul(x, beta)), alpha), 1, 1),
  HardSigmoid: family((b, x, alpha, beta) => b.hardSigmoid(x, { alpha, beta }), 0.2, 0.5),
};

/** Each activation that has an alpha or a beta takes the next one from its list. */
export function activationsOf(
  names: readonly string[],
  alphas: readonly number[] = [],
  betas: readonly number[] = [],
): Activation[] {
  const lists = [[...alphas], [...betas]];
  const known = Object.keys(FAMILIES);
  return names.map((name) => {
    const key = known.find((other) => other.toLowerCase() === name.toLowerCase());
    if (!key) fail('INVALID_ATTRIBUTE', `there is no activation ${quote(name)}. ${suggest(name, known)}`);
    const [alpha, beta] = FAMILIES[key].defaults.map((fallback, at) => lists[at].shift() ?? fallback);
    return (b, x) => FAMILIES[key].apply(b, x, alpha, beta);
  });
}
