/** One node of a scalar expression as WGSL, once `simplify` has nothing left to do to it. */
import { type DType, isBigInt, isFloat } from '../../../ir/dtype.js';
import type { Scalar } from '../../../ir/scalar.js';
import { constantValue } from '../../../kernels/language/lower.js';
import { type RegisterType, registerType } from '../../../kernels/language/program.js';
import { isFused } from '../../../kernels/math/marks.js';
import { simplify } from '../../../kernels/math/simplify.js';

const TYPE_NAMES: Partial<Record<RegisterType, string>> = {
  float32: 'f32',
  int32: 'i32',
  uint32: 'u32',
  int64: 'vec2u',
  uint64: 'vec2u',
  bool: 'bool',
};

export const typeName = (type: DType): string => TYPE_NAMES[registerType(type)] as string;

type Templates = Partial<Record<Scalar['kind'], (a: string, b: string) => string>>;

const infix = (operator: string) => (a: string, b: string) => `${a} ${operator} ${b}`;
const call =
  (name: string) =>
  (...operands: string[]) =>
    `${name}(${operands.join(', ')})`;

const ARITHMETIC: Templates = { add: infix('+'), sub: infix('-'), mul: infix('*'), div: infix('/') };
const BITWISE: Templates = { and: infix('&'), or: infix('|'), xor: infix('^'), not: (a) => `~${a}` };

const ON_WORDS: Templates = {
  ...ARITHMETIC,
  ...BITWISE,
  ...{ rem: infix('%'), equal: infix('=='), less: infix('<'), lessOrEqual: infix('<=') },
  shiftLeft: (a, b) => `${a} << u32(${b})`,
  shiftRight: (a, b) => `${a} >> u32(${b})`,
};

const onLongs = (less: string): Templates => ({
  ...BITWISE,
  ...{ add: call('addLong'), sub: call('subLong'), mul: call('mulLong'), less: call(less) },
  equal: (a, b) => `all(${a} == ${b})`,
  lessOrEqual: (a, b) => `!${less}(${b}, ${a})`,
});

/** By the type of the operands. What is not here has no kernel. */
const TEMPLATES: Partial<Record<RegisterType, Templates>> = {
  float32: {
    ...ARITHMETIC,
    ...{ abs: call('abs'), floor: call('floor'), ceil: call('ceil'), round: call('round'), sqrt: call('sqrt') },
    ...{ equal: call('equalFloat'), less: call('lessFloat'), lessOrEqual: call('lessOrEqualFloat') },
    neg: (a) => `bitcast<f32>(bitcast<u32>(${a}) ^ 0x80000000u)`,
    min: (a, b) => `select(${a}, ${b}, lessFloat(${b}, ${a}))`,
    max: (a, b) => `select(${a}, ${b}, lessFloat(${a}, ${b}))`,
  },
  int32: ON_WORDS,
  uint32: ON_WORDS,
  int64: onLongs('lessSigned'),
  uint64: onLongs('lessUnsigned'),
  bool: { ...BITWISE, xor: infix('!='), not: (a) => `!${a}` },
};

function literal(node: Scalar): string {
  const value = constantValue(node);
  if (node.type === 'bool') return String(value === 1);
  if (typeof value === 'bigint') {
    const [low, high] = [value, value >> 32n].map((word) => `${BigInt.asUintN(32, word)}u`);
    return isBigInt(node.type) ? `vec2u(${low}, ${high})` : `bitcast<${typeName(node.type)}>(${low})`;
  }
  const [bits] = new Uint32Array(Float32Array.of(value).buffer);
  // A constant that is not finite is a compile error.
  return `bitcast<f32>(${bits}u${Number.isFinite(value) ? '' : ' ^ sizes.zero'})`;
}

function conversion(x: string, from: DType, to: DType): string {
  if (typeName(from) === typeName(to)) return x;
  if (isBigInt(from) && isFloat(to)) return `${from === 'int64' ? 'signedToFloat' : 'unsignedToFloat'}(${x})`;
  if (isBigInt(from)) return `${typeName(to)}(${x}.x)`;
  if (!isBigInt(to)) return `${typeName(to)}(${x})`;
  if (isFloat(from)) return `floatToLong(${x})`;
  return typeName(from) === 'u32' ? `vec2u(${x}, 0u)` : `bitcast<vec2u>(vec2i(${x}, ${x} >> 31u))`;
}

/** What the code of a node reads: a fused product is no value of its own. */
export const operandsOf = (node: Scalar): readonly Scalar[] =>
  isFused(node) ? [...node.operands[0].operands, node.operands[1]] : node.operands;

/** `operands` are the names of `operandsOf(node)`. Gives nothing if WGSL cannot compute it. */
export function expressionOf(node: Scalar, operands: readonly string[]): string | undefined {
  const { kind, type } = node;
  const [a, b, c] = operands;
  if (!typeName(type)) return undefined;
  if (kind === 'constant') return literal(node);
  if (kind === 'select') return `select(${c}, ${b}, ${a})`;
  if (kind === 'cast') return conversion(a, node.operands[0].type, type);
  if (kind === 'bitcast') return `bitcast<${typeName(type)}>(${a})`;
  if (isFused(node)) return `fma(${a}, ${b}, ${c})`;
  // The transcendental functions round by (x + c) - c, which a compiler with fast math would take for x.
  if (kind === 'sub' && isFloat(type) && ['add', 'sub'].includes(node.operands[0].kind)) return `opaque(${a}) - ${b}`;
  return TEMPLATES[registerType(node.operands[0].type)]?.[kind]?.(...(operands as [string, string]));
}

/** Whether WGSL can compute all of an expression. */
export function isExpressible(root: Scalar): boolean {
  const seen = new Set([root]);
  for (const node of seen) {
    const simpler = simplify(node);
    if (node.type === 'float64') return false;
    if (!simpler && node.kind !== 'input' && !expressionOf(node, ['a', 'b', 'c'])) return false;
    for (const next of simpler ? [simpler] : node.operands) seen.add(next);
  }
  return true;
}
