/** Functions of one number. */
import { FLOAT, INTEGER, NUMERIC, SIGNED } from '../../ir/dtype.js';
import type { Scalar, UnaryFunction } from '../../ir/scalar.js';
import { type UnaryPoint, unaryDefinition, unaryOp } from './template.js';

/** An op that is one of the scalar functions. */
const named = <Type extends string>(
  type: Type,
  since: readonly number[],
  derivative: ((point: UnaryPoint) => Scalar) | 'flat',
  types = FLOAT,
) => unaryOp(unaryDefinition(type, { since, types }), (x) => x.unary(type.toLowerCase() as UnaryFunction), derivative);

/** 1 - x², as a product, which stays exact near ±1. */
const oneMinusSquare = (x: Scalar): Scalar => x.from(1).mul(x.add(1));

export const Log1pOp = named('Log1p', [29], ({ x, dy }) => dy.div(x.add(1)));
// Far below zero, y + 1 would have lost the slope's digits.
export const Expm1Op = named('Expm1', [29], ({ x, dy }) => dy.mul(x.exp()));

export const MATH_OPS = [
  Log1pOp,
  Expm1Op,
  named('Sin', [7, 22], ({ x, dy }) => dy.mul(x.unary('cos'))),
  named('Cos', [7, 22], ({ x, dy }) => dy.mul(x.unary('sin')).neg()),
  named('Tan', [7, 22], ({ y, dy }) => dy.mul(y.square().add(1))),
  named('Asin', [7, 22], ({ x, dy }) => dy.div(oneMinusSquare(x).sqrt())),
  named('Acos', [7, 22], ({ x, dy }) => dy.div(oneMinusSquare(x).sqrt()).neg()),
  named('Atan', [7, 22], ({ x, dy }) => dy.div(x.square().add(1))),
  named('Sinh', [9, 22], ({ x, dy }) => dy.mul(x.unary('cosh'))),
  named('Cosh', [9, 22], ({ x, dy }) => dy.mul(x.unary('sinh'))),
  named('Tanh', [1, 6, 13], ({ y, dy }) => dy.mul(oneMinusSquare(y))),
  named('Asinh', [9, 22], ({ x, dy }) => dy.div(x.square().add(1).sqrt())),
  named('Acosh', [9, 22], ({ x, dy }) => dy.div(oneMinusSquare(x).neg().sqrt())),
  named('Atanh', [9, 22], ({ x, dy }) => dy.div(oneMinusSquare(x))),
  named('Exp', [1, 6, 13], ({ y, dy }) => dy.mul(y)),
  named('Log', [1, 6, 13], ({ x, dy }) => dy.div(x)),
  named('Sqrt', [1, 6, 13], ({ y, dy }) => dy.div(y.mul(2))),
  named('Erf', [9, 13], ({ x, dy }) =>
    dy.mul(
      x
        .square()
        .neg()
        .exp()
        .mul(2 / Math.sqrt(Math.PI)),
    ),
  ),
  named('Neg', [1, 6, 13], ({ dy }) => dy.neg(), [...FLOAT, ...SIGNED]),
  named('Sign', [9, 13], 'flat', NUMERIC),
  named('Floor', [1, 6, 13], 'flat'),
  named('Ceil', [1, 6, 13], 'flat'),
  named('Round', [11, 22], 'flat'),
  named('Not', [1], 'flat', ['bool']),
  unaryOp(unaryDefinition('BitwiseNot', { since: [18], types: INTEGER }), (x) => x.not(), 'flat'),
  unaryOp(
    unaryDefinition('Reciprocal', { since: [1, 6, 13], types: FLOAT }),
    (x) => x.reciprocal(),
    ({ y, dy }) => dy.mul(y.square()).neg(),
  ),
] as const;
