/** Integer functions with every edge defined, in terms of instructions that never trap. */
import { DTYPES } from '../../ir/dtype.js';
import { Scalar } from '../../ir/scalar.js';
import { shiftRight } from './bits.js';
import { isNarrowInteger } from './casts.js';
import { retype, unguarded } from './marks.js';

const isSigned = (x: Scalar) => DTYPES[x.type].kind === 'int';

function divide(kind: 'div' | 'rem', a: Scalar, b: Scalar): Scalar | undefined {
  if (b.kind === 'constant' && b.value >= 1) return undefined;
  // The least integer over -1 overflows, and traps like a division by zero.
  const isMinusOne = isSigned(b) ? b.equal(-1) : Scalar.constant(0, 'bool');
  const result = unguarded(a.binary(kind, b.equal(0).or(isMinusOne).select(1, b)));
  return kind === 'rem' ? result : b.equal(0).select(0, isMinusOne.select(a.neg(), result));
}

function shift(kind: 'shiftLeft' | 'shiftRight', a: Scalar, count: Scalar): Scalar | undefined {
  const { bits } = DTYPES[a.type];
  if (bits >= 32 && count.kind === 'constant' && count.value >= 0 && count.value < bits) return undefined;
  const wide = (x: Scalar) => (bits < 32 ? retype(x, 'int32') : x);
  const shifted = unguarded(wide(a).binary(kind, wide(count).and(bits - 1))).cast(a.type);
  return count.greaterOrEqual(0).and(count.less(bits)).select(shifted, 0);
}

/** By repeated squaring. A negative power truncates to 0, unless the base is 1 or -1. */
function power(base: Scalar, exponent: Scalar): Scalar {
  const isKnown = exponent.kind === 'constant' && exponent.value >= 0;
  const steps = isKnown ? exponent.value.toString(2).length : DTYPES[base.type].bits;
  let result = base.like(1);
  let square = base;
  for (let bit = 0; bit < steps; bit++) {
    result = shiftRight(exponent, bit).and(1).equal(0).select(result, result.mul(square));
    square = square.square();
  }
  return isSigned(base) ? exponent.less(0).and(base.abs().equal(1).not()).select(0, result) : result;
}

export function simplifyInteger(node: Scalar): Scalar | undefined {
  const { kind, type, operands } = node;
  const [a, b] = operands;
  if (kind === 'input' || kind === 'constant') return undefined;
  if (kind === 'shiftLeft' || kind === 'shiftRight') return shift(kind, a, b);
  const computeAs = (wide: 'int32' | 'float64') => {
    const widened = operands.map((operand) => operand.cast(wide));
    return Scalar.of(kind, wide, widened).cast(type);
  };
  if (isNarrowInteger(type)) return computeAs('int32');
  switch (kind) {
    case 'add':
    case 'sub':
    case 'mul':
    case 'and':
    case 'or':
    case 'xor':
    case 'not':
      return undefined;
    case 'floor':
    case 'ceil':
    case 'round':
      return a;
    case 'neg':
      return a.from(0);
    case 'abs':
      return isSigned(a) ? a.less(0).select(a.neg(), a) : a;
    case 'sign':
      return a.less(0).select(-1, a.min(1));
    case 'min':
      return a.less(b).select(a, b);
    case 'max':
      return a.less(b).select(b, a);
    case 'div':
    case 'rem':
      return divide(kind, a, b);
    case 'pow':
      return power(a, b);
    default:
      return computeAs('float64');
  }
}
