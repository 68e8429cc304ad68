/**
 * Rewrites any scalar expression, a node at a time, towards the few operations that every emitter has. What is left
 * beside arithmetic, comparisons, `select` and plain conversions is float `rem` and the float64 library functions.
 */
import { isHalf, isInteger } from '../../ir/dtype.js';
import { Scalar, type ScalarFunction } from '../../ir/scalar.js';
import { isNotANumber } from './bits.js';
import { simplifyBitcast, simplifyCast } from './casts.js';
import { erf, erfFloat64 } from './erf.js';
import { exp, expm1, log, log1p, pow } from './exponential.js';
import { acosh, asinh, atanh, cosh, sinh, tanh } from './hyperbolic.js';
import { simplifyInteger } from './integers.js';
import { isUnguarded, retype, unguarded } from './marks.js';
import { acos, asin, atan, cos, sin, tan } from './trigonometric.js';

type Rules = Partial<Record<Scalar['kind'], (a: Scalar, b: Scalar) => Scalar>>;

const isNumber = (x: Scalar) => x.kind === 'constant' && !Number.isNaN(x.value);
/** The processor's own min and max are right against such a constant: they only mind NaN and the sign of zero. */
const isBound = (x: Scalar) => isNumber(x) && x.value !== 0 && x.type === 'float32';
const orUndefined = (x: Scalar, otherwise: Scalar) => (isNumber(x) ? otherwise : isNotANumber(x).select(x, otherwise));
const isSame = (a: Scalar, b: Scalar) =>
  a === b || (a.kind === 'constant' && b.kind === 'constant' && Object.is(a.value, b.value));

/** A choice between the two sides of a comparison, as in Relu and Clip, is one instruction. */
function asBound([{ kind, operands }, beyond, otherwise]: readonly Scalar[]): Scalar | undefined {
  const [low, high] = operands;
  if (kind !== 'less' || low.type !== 'float32') return undefined;
  if (isSame(beyond, high) && isSame(otherwise, low)) return unguarded(otherwise.max(beyond));
  return isSame(beyond, low) && isSame(otherwise, high) ? unguarded(otherwise.min(beyond)) : undefined;
}

const FLOAT_RULES: Rules = {
  sign: (x) => x.greater(0).select(1, x.less(0).select(-1, x)),
  min: (a, b) => (isBound(b) ? unguarded(a.min(b)) : orUndefined(b, b.less(a).select(b, a))),
  max: (a, b) => (isBound(b) ? unguarded(a.max(b)) : orUndefined(a, b.less(a).select(a, b))),
};

const FLOAT32_RULES: Rules = {
  ...{ exp, expm1, log, log1p, pow, erf },
  ...{ sin, cos, tan, asin, acos, atan, sinh, cosh, tanh, asinh, acosh, atanh },
};

const FLOAT64_RULES: Rules = {
  erf: erfFloat64,
  // C gives 1 for these, and JavaScript NaN.
  pow: (x, y) => {
    const isOne = x.equal(1).or(x.equal(-1).and(y.abs().equal(Infinity)));
    return isOne.select(1, unguarded(x.binary('pow', y)));
  },
};

const LOGICAL: readonly ScalarFunction[] = ['and', 'or', 'xor', 'not'];

/** An expression that equals `node` and is nearer to the machine, or nothing if `node` is an instruction already. */
export function simplify(node: Scalar): Scalar | undefined {
  const { kind, type, operands } = node;
  if (kind === 'input' || kind === 'constant' || isUnguarded(node)) return undefined;
  if (kind === 'select') return type === 'float32' ? asBound(operands) : undefined;
  const [a, b] = operands;
  if (kind === 'cast') return simplifyCast(a, type);
  if (kind === 'bitcast') return simplifyBitcast(a, type);
  const all = (as: 'int32' | 'float32') => operands.map((operand) => operand.cast(as));
  if (kind === 'equal' || kind === 'less' || kind === 'lessOrEqual') {
    return a.type === 'bool' ? Scalar.of(kind, type, all('int32')) : undefined;
  }
  if (type === 'bool') return LOGICAL.includes(kind) ? undefined : Scalar.of(kind, 'int32', all('int32')).cast(type);
  if (isInteger(type)) return simplifyInteger(node);
  if (isHalf(type)) {
    // Constants stay constants, for the rules that look at them.
    const wide = operands.map((x) => (x.kind === 'constant' ? Scalar.constant(x.value, 'float32') : x.cast('float32')));
    return retype(Scalar.of(kind, 'float32', wide), type);
  }
  return (FLOAT_RULES[kind] ?? (type === 'float32' ? FLOAT32_RULES : FLOAT64_RULES)[kind])?.(a, b);
}
