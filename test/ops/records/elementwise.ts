import { tensor } from '../../../src/node.js';
import { floats, type OpRecord } from '../record.js';

const methodOf = (op) => op[0].toLowerCase() + op.slice(1);
/** Long enough for a whole vector and a rest, on every backend. */
const DIMS = [3, 7];

const unary = (op, expected, { range = [], attributes = {}, ...rest } = {}): OpRecord => ({
  op,
  inputs: [floats(DIMS, ...range)],
  build: (b, x) => b[methodOf(op)](x, attributes),
  expected,
  ...rest,
});
const of = (op, inputs, expected, { attributes = {}, ...rest } = {}): OpRecord => ({
  op,
  inputs,
  build: (b, ...xs) => b[methodOf(op)](...xs, attributes),
  expected,
  ...rest,
});
const variadic = (op, expected): OpRecord => ({
  op,
  inputs: [floats([2, 1, 3]), floats([4, 1]), floats([])],
  build: (b, ...xs) => b[methodOf(op)](xs),
  expected,
});

const sigmoid = (x) => 1 / (1 + Math.exp(-x));
const softplus = (x) => Math.log1p(Math.exp(x));
const clamp = (x, low, high) => Math.min(Math.max(x, low), high);
/** By Simpson's rule, which shares nothing with the library's series. */
function erf(x, steps = 200) {
  let sum = 0;
  for (let i = 0; i <= steps; i++) sum += (i % steps === 0 ? 1 : 2 + 2 * (i % 2)) * Math.exp(-(((x * i) / steps) ** 2));
  return ((2 / Math.sqrt(Math.PI)) * sum * x) / (3 * steps);
}

const WHOLE = [-2, -1, 0, 1, 2];
const INSIDE_UNIT = { range: [-0.9, 0.9] };
const POSITIVE = { range: [0.2, 3] };
const AT_ZERO = { kinks: [0] };
const pair = [floats([2, 1, 5]), floats([3, 1])];
const ties = [tensor([1, 2, 3, Number.NaN]), tensor([[2], [3]])];
const flags = [tensor([true, false]), tensor([[true], [false]])];
const bits = [tensor([12, -7, 0], 'int32'), tensor([[10], [-1]], 'int32')];
const special = [tensor([0, Number.NaN, Infinity, -Infinity])];
const bytes = [tensor([1, 129, 255], 'uint8'), tensor([[1], [7]], 'uint8')];

export const records: OpRecord[] = [
  unary('Abs', Math.abs, AT_ZERO),
  ...['Sin', 'Cos', 'Atan', 'Sinh', 'Cosh', 'Tanh', 'Asinh', 'Exp'].map((op) => unary(op, Math[methodOf(op)])),
  ...['Tan', 'Asin', 'Acos', 'Atanh'].map((op) => unary(op, Math[methodOf(op)], INSIDE_UNIT)),
  ...['Log', 'Sqrt'].map((op) => unary(op, Math[methodOf(op)], POSITIVE)),
  ...['Floor', 'Ceil', 'Sign'].map((op) => unary(op, Math[methodOf(op)], { kinks: WHOLE })),
  unary('Acosh', Math.acosh, { range: [1.1, 3] }),
  unary('Erf', (x) => erf(x)),
  unary('Neg', (x) => -x),
  unary('Reciprocal', (x) => 1 / x, POSITIVE),
  of('Round', [tensor([-1.5, -0.4, 0.5, 1.5, 2.5, 2.6])], [-2, 0, 0, 2, 2, 3]),

  unary('Relu', (x) => Math.max(x, 0), AT_ZERO),
  unary('Sigmoid', sigmoid),
  unary('Softplus', softplus, { range: [-30, 30] }),
  unary('Softsign', (x) => x / (1 + Math.abs(x)), AT_ZERO),
  unary('LeakyRelu', (x) => (x > 0 ? x : 0.2 * x), { ...AT_ZERO, attributes: { alpha: 0.2 } }),
  unary('ThresholdedRelu', (x) => (x > 1 ? x : 0), { kinks: [1] }),
  unary('Elu', (x) => (x > 0 ? x : 2 * Math.expm1(x)), { ...AT_ZERO, attributes: { alpha: 2 } }),
  unary('Celu', (x) => (x > 0 ? x : 2 * Math.expm1(x / 2)), { ...AT_ZERO, attributes: { alpha: 2 } }),
  unary('Selu', (x) => 1.050701 * (x > 0 ? x : 1.6732632 * Math.expm1(x)), AT_ZERO),
  unary('HardSigmoid', (x) => clamp(0.2 * x + 0.5, 0, 1), { range: [-4, 4], kinks: [-2.5, 2.5] }),
  unary('HardSwish', (x) => x * clamp(x / 6 + 0.5, 0, 1), { range: [-5, 5], kinks: [-3, 3] }),
  unary('Swish', (x) => x * sigmoid(1.5 * x), { attributes: { alpha: 1.5 } }),
  unary('Mish', (x) => x * Math.tanh(softplus(x))),
  unary('Gelu', (x) => (x * (1 + erf(x * Math.SQRT1_2))) / 2),
  unary('Gelu', (x) => (x * (1 + Math.tanh(Math.sqrt(2 / Math.PI) * (x + 0.044715 * x ** 3)))) / 2, {
    title: 'by tanh',
    attributes: { approximate: 'tanh' },
  }),
  unary('Shrink', (x) => (Math.abs(x) > 0.5 ? x - 0.25 * Math.sign(x) : 0), {
    kinks: [-0.5, 0.5],
    attributes: { bias: 0.25 },
  }),
  {
    op: 'PRelu',
    inputs: [floats([2, 3, 4]), floats([3, 1])],
    build: (b, x, slope) => b.prelu(x, slope),
    expected: (x, slope) => (x > 0 ? x : slope * x),
    kinks: [0],
  },

  of('Add', pair, (a, b) => a + b),
  of('Add', [floats([0, 3]), floats([3])], undefined, { title: 'on an empty tensor' }),
  of('Sub', pair, (a, b) => a - b),
  of('Mul', pair, (a, b) => a * b),
  { op: 'Mul', title: 'by itself', inputs: [floats(DIMS)], build: (b, x) => b.mul(x, x), expected: (x) => x * x },
  of('Div', [pair[0], floats([3, 1], 0.5, 2)], (a, b) => a / b),
  of('Div', [tensor([7, -7], 'int64'), tensor(2, 'int64')], [3, -3], { title: 'on integers' }),
  of('Pow', [floats([2, 1, 5], 0.5, 2), pair[1]], (a, b) => a ** b),
  { op: 'Pow', title: 'to a constant', inputs: [floats(DIMS)], build: (b, x) => b.pow(x, 3), expected: (x) => x ** 3 },
  of('Mod', [pair[0], floats([3, 1], 0.5, 1)], (a, b) => a % b, { attributes: { fmod: true } }),
  of('Mod', [tensor([7, -7, 7], 'int32'), tensor([3, 3, -3], 'int32')], [1, 2, -2], { title: 'on integers' }),
  variadic('Sum', (a, b, c) => a + b + c),
  variadic('Mean', (a, b, c) => (a + b + c) / 3),
  variadic('Min', Math.min),
  variadic('Max', Math.max),

  of('Equal', ties, (a, b) => +(a === b)),
  of('Less', ties, (a, b) => +(a < b)),
  of('Greater', ties, (a, b) => +(a > b)),
  of('LessOrEqual', ties, (a, b) => +(a <= b)),
  of('GreaterOrEqual', ties, (a, b) => +(a >= b)),
  of('Not', [flags[0]], [false, true]),
  of('And', flags, (a, b) => a & b),
  of('Or', flags, (a, b) => a | b),
  of('Xor', flags, (a, b) => a ^ b),
  of('BitwiseNot', [bits[0]], (a) => ~a),
  of('BitwiseAnd', bits, (a, b) => a & b),
  of('BitwiseOr', bits, (a, b) => a | b),
  of('BitwiseXor', bits, (a, b) => a ^ b),
  of('BitShift', bytes, (a, b) => (a << b) & 255, { title: 'left', attributes: { direction: 'LEFT' } }),
  of('BitShift', bytes, (a, b) => a >> b, { title: 'right', attributes: { direction: 'RIGHT' } }),

  of('IsNaN', special, [false, true, false, false]),
  of('IsInf', special, [false, false, true, false], { attributes: { detectNegative: false } }),
  of('Where', [tensor([[true], [false], [true]]), floats([2, 1, 5]), floats([5])], (c, x, y) => (c ? x : y)),
  of('Clip', [floats(DIMS), floats([], -1, -0.5), floats([], 0.5, 1)], clamp),
  {
    op: 'Clip',
    title: 'from above alone',
    inputs: [floats(DIMS)],
    build: (b, x) => b.clip(x, undefined, 1),
    expected: (x) => Math.min(x, 1),
    kinks: [1],
  },

  unary('Cast', (x) => x, { attributes: { to: 'float64' } }),
  unary('Cast', Math.trunc, { title: 'to integers', attributes: { to: 'int32' } }),
  of('CastLike', [floats(DIMS), tensor(0, 'float64')], (x) => x),
  of('BitCast', [tensor([1, -2])], [0x3f800000, 0xc0000000], { attributes: { to: 'uint32' } }),
  unary('StopGradient', (x) => x, { noFiniteDifferences: 'its gradient is zero on purpose' }),
];
