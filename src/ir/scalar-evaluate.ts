/** The plain meaning of scalar expressions, which compiled kernels are tested against. */
import { computeType, DTYPES, type DType, integerRange, isBigInt, isHalf } from './dtype.js';
import { toBigInt } from './elements.js';
import { minifloatEncoder, minifloatValues, roundHalfToEven } from './minifloat.js';
import { type Scalar, type ScalarFunction, scalarFolder } from './scalar.js';
import type { Dims } from './shape.js';
import { checkDims, type Tensor } from './tensor.js';
import { broadcastTo, bytesOf, elementsOf, tensorOf, tensorOfBytes } from './tensor-tools.js';

type Numeric = number | bigint;
type Table<T> = Partial<Record<ScalarFunction, (a: T, b: T) => T>>;

/** Past this, erf is 1 to double precision. */
const ERF_SATURATES = 6;

/** By the series exp(-x²) Σ 2ⁿ x²ⁿ⁺¹ / (2n+1)!!, whose terms all have one sign, so that nothing cancels. */
function erf(x: number): number {
  if (!(Math.abs(x) < ERF_SATURATES)) return Math.sign(x);
  let sum = x;
  for (let n = 1, term = x; Math.abs(term) > Math.abs(sum) * Number.EPSILON; n++) {
    term *= (2 * x * x) / (2 * n + 1);
    sum += term;
  }
  return (2 / Math.sqrt(Math.PI)) * Math.exp(-x * x) * sum;
}

const { abs, sign, floor, ceil, sqrt, exp, expm1, log, log1p, min, max } = Math;
const { sin, cos, tan, asin, acos, atan, sinh, cosh, tanh, asinh, acosh, atanh } = Math;

const ON_FLOATS: Table<number> = {
  ...{ abs, sign, floor, ceil, sqrt, exp, expm1, log, log1p, min, max, erf },
  ...{ sin, cos, tan, asin, acos, atan, sinh, cosh, tanh, asinh, acosh, atanh },
  round: roundHalfToEven,
  neg: (a) => -a,
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  div: (a, b) => a / b,
  rem: (a, b) => a % b,
  // JavaScript differs from C where the base is ±1 and the exponent is not finite.
  pow: (a, b) => (a === 1 || (a === -1 && abs(b) === Infinity) ? 1 : a ** b),
};

const ON_SMALL_INTEGERS: Table<number> = {
  ...ON_FLOATS,
  mul: Math.imul,
  div: (a, b) => (b === 0 ? 0 : a / b),
  not: (a) => ~a,
  and: (a, b) => a & b,
  or: (a, b) => a | b,
  xor: (a, b) => a ^ b,
  shiftLeft: (a, b) => (b >>> 0 < 32 ? a << b : 0),
  shiftRight: (a, b) => (b >>> 0 < 32 ? floor(a / 2 ** b) : 0),
  pow: (a, b) => Number(BigInt.asIntN(32, integerPower(BigInt(a), BigInt(b)))),
};

function integerPower(base: bigint, exponent: bigint): bigint {
  if (exponent < 0n) return base === 1n || base === -1n ? base ** (exponent & 1n) : 0n;
  let result = 1n;
  for (let square = base, rest = exponent; rest > 0n; rest >>= 1n, square = BigInt.asIntN(64, square * square)) {
    if (rest & 1n) result = BigInt.asIntN(64, result * square);
  }
  return result;
}

const ON_BIG_INTEGERS: Table<bigint> = {
  neg: (a) => -a,
  abs: (a) => (a < 0n ? -a : a),
  sign: (a) => BigInt(sign(Number(a))),
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  div: (a, b) => (b === 0n ? 0n : a / b),
  rem: (a, b) => (b === 0n ? 0n : a % b),
  pow: integerPower,
  min: (a: bigint, b: bigint) => (a < b ? a : b),
  max: (a: bigint, b: bigint) => (a > b ? a : b),
  not: (a) => ~a,
  and: (a, b) => a & b,
  or: (a, b) => a | b,
  xor: (a, b) => a ^ b,
  shiftLeft: (a, b) => (b >= 0n && b < 64n ? a << b : 0n),
  shiftRight: (a, b) => (b >= 0n && b < 64n ? a >> b : 0n),
};

const ON_BOOLS: Table<number> = { ...ON_SMALL_INTEGERS, not: (a) => 1 - a };

const COMPARISONS: Table<Numeric> = {
  equal: (a, b) => +(a === b),
  less: (a, b) => +(a < b),
  lessOrEqual: (a, b) => +(a <= b),
};

/** What a binary or unary function does to values of a type, before they are wrapped or rounded to it. */
export function scalarFunction(kind: ScalarFunction, type: DType): (a: Numeric, b: Numeric) => Numeric {
  const integers = type === 'bool' ? ON_BOOLS : isBigInt(type) ? ON_BIG_INTEGERS : ON_SMALL_INTEGERS;
  const found = COMPARISONS[kind] ?? (DTYPES[type].kind === 'float' ? ON_FLOATS : integers)[kind];
  if (!found) throw new TypeError(`${kind} is not defined on ${type}`);
  return found as (a: Numeric, b: Numeric) => Numeric;
}

function converter(from: DType, to: DType): (a: Numeric) => Numeric {
  if (to === 'bool') return (a) => +(Number(a) !== 0);
  if (isHalf(to)) {
    const values = minifloatValues(to);
    const encode = minifloatEncoder(to);
    return (a) => values[encode(Number(a))];
  }
  if (DTYPES[to].kind === 'float') return Number;
  if (DTYPES[from].kind !== 'float') return isBigInt(to) ? BigInt : (a) => Number(BigInt.asIntN(32, BigInt(a)));
  if (isBigInt(to)) return (a) => toBigInt(a as number, to);
  const [least, greatest] = integerRange(to === 'uint32' ? to : 'int32').map(Number);
  return (a) => min(max(a as number, least), greatest);
}

/** The values of one node of an expression, at every position or, if it has one slot, for all of them. */
type Column = { [index: number]: Numeric; readonly length: number };

/** Storing into the type's own array does the wrapping and the rounding. */
const column = (type: DType, length: number): Column => new DTYPES[computeType(type)].array(length);

function compute(node: Scalar, [a, b = a, c = a]: Column[]): Column {
  const { kind, type, operands } = node;
  if (kind === 'bitcast') {
    const bytes = bytesOf(tensorOf(operands[0].type, a, [a.length]));
    return elementsOf(tensorOfBytes(type, bytes, [a.length])) as Column;
  }
  const result = column(type, max(a.length, b.length, c.length));
  // Masking the index with 0 repeats a lone value.
  const [maskA, maskB, maskC] = [a, b, c].map(({ length }) => (length === 1 ? 0 : -1));
  if (kind === 'select') {
    for (let i = 0; i < result.length; i++) result[i] = a[i & maskA] ? b[i & maskB] : c[i & maskC];
    return result;
  }
  const from = operands[0].type;
  const apply = kind === 'cast' ? converter(from, type) : scalarFunction(kind as ScalarFunction, from);
  for (let i = 0; i < result.length; i++) result[i] = apply(a[i & maskA], b[i & maskB]);
  return result;
}

/** Computes an expression at every position of `dims`, to which the inputs are broadcast. */
export function evaluateScalar(root: Scalar, inputs: readonly (Tensor | undefined)[], dims: Dims): Tensor {
  const size = checkDims(root.type, dims);
  if (size === 0) return tensorOf(root.type, [], dims);
  const values = scalarFolder<Column>((node, operands) => {
    if (node.kind === 'input') {
      const input = inputs[Number(node.value)] as Tensor;
      return elementsOf(input.size === 1 ? input : broadcastTo(input, dims)) as Column;
    }
    if (node.kind !== 'constant') return compute(node, operands);
    const constant = column(node.type, 1);
    constant[0] = node.value;
    return constant;
  })(root);
  return broadcastTo(tensorOf(root.type, values, values.length === size ? dims : []), dims);
}
