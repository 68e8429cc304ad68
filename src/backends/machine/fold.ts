/** Integer arithmetic that needs no instruction, or a cheaper one. Kernels leave much of it in their addresses. */
import type { Operation } from '../../kernels/language/program.js';
import { bytesOf, integerOf, isReal, isSigned, type Value } from './values.js';

/** Makes values of the type and width of the operation that is being folded. */
export interface Maker {
  constant(value: bigint): Value;
  operate(operation: Operation, ...operands: Value[]): Value;
}

const ON_CONSTANTS: Partial<Record<Operation, (a: bigint, b: bigint) => bigint>> = {
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  shiftLeft: (a, b) => a << b,
};

const COMMUTATIVE: readonly Operation[] = ['add', 'mul', 'and', 'or', 'xor'];
const ZERO_IS_NEUTRAL: readonly Operation[] = ['add', 'sub', 'or', 'xor', 'shiftLeft', 'shiftRight'];

const isPowerOfTwo = (n: bigint) => n > 0n && (n & (n - 1n)) === 0n;
const log2 = (n: bigint) => BigInt(n.toString(2).length - 1);

/** A shift rounds down, and a division towards zero. So a negative number is first raised by the divisor less one. */
function divideByShifting(make: Maker, x: Value, divisor: bigint): Value {
  const count = make.constant(log2(divisor));
  if (!isSigned(x)) return make.operate('shiftRight', x, count);
  const sign = make.operate('shiftRight', x, make.constant(BigInt(8 * bytesOf(x) - 1)));
  const raised = make.operate('add', x, make.operate('and', sign, make.constant(divisor - 1n)));
  return make.operate('shiftRight', raised, count);
}

function foldWithConstant(make: Maker, operation: Operation, x: Value, constant: bigint): Value | undefined {
  if (constant === 0n && ZERO_IS_NEUTRAL.includes(operation)) return x;
  if (constant === 0n && operation === 'mul') return make.constant(0n);
  if (operation === 'sub') return make.operate('add', x, make.constant(-constant));
  // Only scalars have addresses and divisions.
  if (x.vector || !isPowerOfTwo(constant)) return undefined;
  if (operation === 'mul') return make.operate('shiftLeft', x, make.constant(log2(constant)));
  if (operation === 'div') return constant === 1n ? x : divideByShifting(make, x, constant);
  if (operation !== 'rem') return undefined;
  const divisor = make.constant(constant);
  return make.operate('sub', x, make.operate('mul', make.operate('div', x, divisor), divisor));
}

/** A simpler value that equals an operation with an integer result, if there is one. Constants end up on the right. */
export function fold(make: Maker, operation: Operation, operands: readonly Value[]): Value | undefined {
  const a = operands[0];
  if (isReal(a)) return undefined;
  const left = integerOf(a);
  if (operation === 'cast' || operation === 'splat') return left === undefined ? undefined : make.constant(left);
  if (operands.length !== 2) return undefined;
  const b = operands[1];
  const right = integerOf(b);
  if (right === undefined) {
    return left !== undefined && COMMUTATIVE.includes(operation) ? make.operate(operation, b, a) : undefined;
  }
  const compute = ON_CONSTANTS[operation];
  if (left !== undefined && compute) return make.constant(compute(left, right));
  return foldWithConstant(make, operation, a, right);
}
