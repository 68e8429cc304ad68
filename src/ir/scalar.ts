/**
 * Scalar expressions: what an elementwise op does to one element. One expression serves the reference evaluator,
 * every code emitter, fusion, and the expansion of a derivative into ONNX ops.
 *
 * The meaning is the same everywhere:
 * - Integers wrap at their width. Integer `div` and `rem` truncate, and give 0 for a divisor of 0.
 * - float16 and bfloat16 are computed in float32. Only `cast` and the final store round to 16 bits.
 * - `min` and `max` give NaN if either side is NaN. `round` sends halves to even. `sign` of NaN is NaN.
 * - `and`, `or`, `xor` and `not` are logical on bool and bitwise on integers. A shift past the width gives 0.
 * - A `cast` from float to integer truncates; NaN gives 0. To 32 and 64 bits it saturates, and to narrower types it
 *   saturates to int32 and then wraps.
 */
import type { DType } from './dtype.js';

export type UnaryFunction =
  | ('neg' | 'abs' | 'sign' | 'floor' | 'ceil' | 'round' | 'sqrt' | 'not')
  | ('exp' | 'expm1' | 'log' | 'log1p' | 'erf')
  | ('sin' | 'cos' | 'tan' | 'asin' | 'acos' | 'atan' | 'sinh' | 'cosh' | 'tanh' | 'asinh' | 'acosh' | 'atanh');
export type BinaryFunction =
  ('add' | 'sub' | 'mul' | 'div' | 'rem' | 'pow' | 'min' | 'max') | ('and' | 'or' | 'xor' | 'shiftLeft' | 'shiftRight');
export type Comparison = 'equal' | 'less' | 'lessOrEqual';
/** `select` takes a condition and two choices. `cast` converts, and `bitcast` reinterprets, to the node's type. */
export type ScalarFunction = UnaryFunction | BinaryFunction | Comparison | 'select' | 'cast' | 'bitcast';

/** A plain number takes the type of the expression that it meets. */
export type ScalarLike = Scalar | number | bigint;

/** A formula for one element of an elementwise op. Its methods compute nothing: they build larger formulas. */
export class Scalar {
  private constructor(
    /** @internal */ readonly kind: ScalarFunction | 'input' | 'constant',
    readonly type: DType,
    /** @internal */ readonly operands: readonly Scalar[] = [],
    /** An input's position, or a constant's value: a bigint for 64-bit integers, and 0 or 1 for bool. @internal */
    readonly value: number | bigint = 0,
    /** What an emitter may do: round a sum and its product once, or leave out the operation's guards. @internal */
    readonly liberty?: 'fused' | 'unguarded',
  ) {}

  /** The same operation. A leaf has nothing to take liberties with. @internal */
  allowing(liberty: Scalar['liberty']): Scalar {
    return this.operands.length === 0 ? this : new Scalar(this.kind, this.type, this.operands, this.value, liberty);
  }

  /** @internal */
  static input(position: number, type: DType): Scalar {
    return new Scalar('input', type, [], position);
  }

  /** @internal */
  static constant(value: number | bigint, type: DType): Scalar {
    return new Scalar('constant', type, [], type === 'int64' || type === 'uint64' ? BigInt(value) : Number(value));
  }

  /** @internal */
  static of(kind: ScalarFunction, type: DType, operands: readonly Scalar[]): Scalar {
    return new Scalar(kind, type, operands);
  }

  /** A constant of this expression's type. */
  like(value: ScalarLike): Scalar {
    return value instanceof Scalar ? value : Scalar.constant(value, this.type);
  }

  unary(kind: UnaryFunction): Scalar {
    return Scalar.of(kind, this.type, [this]);
  }

  binary(kind: BinaryFunction, other: ScalarLike): Scalar {
    return Scalar.of(kind, this.type, [this, this.like(other)]);
  }

  compare(kind: Comparison, other: ScalarLike): Scalar {
    return Scalar.of(kind, 'bool', [this, this.like(other)]);
  }

  /** `ifTrue` where this condition holds, else `ifFalse`. At least one of them must be an expression. */
  select(ifTrue: ScalarLike, ifFalse: ScalarLike): Scalar {
    const typed = ifTrue instanceof Scalar ? ifTrue : (ifFalse as Scalar);
    return Scalar.of('select', typed.type, [this, typed.like(ifTrue), typed.like(ifFalse)]);
  }

  cast(type: DType): Scalar {
    return Scalar.of('cast', type, [this]);
  }

  /** @internal */
  bitcast(type: DType): Scalar {
    return Scalar.of('bitcast', type, [this]);
  }

  neg(): Scalar {
    return this.unary('neg');
  }

  abs(): Scalar {
    return this.unary('abs');
  }

  sqrt(): Scalar {
    return this.unary('sqrt');
  }

  exp(): Scalar {
    return this.unary('exp');
  }

  log(): Scalar {
    return this.unary('log');
  }

  not(): Scalar {
    return this.unary('not');
  }

  add(other: ScalarLike): Scalar {
    return this.binary('add', other);
  }

  sub(other: ScalarLike): Scalar {
    return this.binary('sub', other);
  }

  mul(other: ScalarLike): Scalar {
    return this.binary('mul', other);
  }

  div(other: ScalarLike): Scalar {
    return this.binary('div', other);
  }

  min(other: ScalarLike): Scalar {
    return this.binary('min', other);
  }

  max(other: ScalarLike): Scalar {
    return this.binary('max', other);
  }

  and(other: ScalarLike): Scalar {
    return this.binary('and', other);
  }

  or(other: ScalarLike): Scalar {
    return this.binary('or', other);
  }

  equal(other: ScalarLike): Scalar {
    return this.compare('equal', other);
  }

  less(other: ScalarLike): Scalar {
    return this.compare('less', other);
  }

  lessOrEqual(other: ScalarLike): Scalar {
    return this.compare('lessOrEqual', other);
  }

  greater(other: ScalarLike): Scalar {
    return this.like(other).less(this);
  }

  greaterOrEqual(other: ScalarLike): Scalar {
    return this.like(other).lessOrEqual(this);
  }

  /** `other` minus this. */
  from(other: ScalarLike): Scalar {
    return this.like(other).sub(this);
  }

  square(): Scalar {
    return this.mul(this);
  }

  reciprocal(): Scalar {
    return this.like(1).div(this);
  }
}

/** Gives a function that folds expressions bottom-up, visiting each shared node once over all its calls. */
export function scalarFolder<T>(visit: (node: Scalar, operands: T[]) => T): (root: Scalar) => T {
  const done = new Map<Scalar, T>();
  const fold = (node: Scalar): T => {
    if (!done.has(node)) done.set(node, visit(node, node.operands.map(fold)));
    return done.get(node) as T;
  };
  return fold;
}

/** Gives a function that copies expressions with each input replaced. */
export function inputReplacer(replace: (position: number, input: Scalar) => Scalar): (root: Scalar) => Scalar {
  return scalarFolder<Scalar>((node, operands) => {
    if (node.kind === 'input') return replace(Number(node.value), node);
    return node.kind === 'constant' ? node : Scalar.of(node.kind, node.type, operands);
  });
}

/** Text that is equal for two lists of expressions only if they compute the same: a key for caches. */
export function scalarKey(roots: readonly Scalar[]): string {
  const lines: string[] = [];
  const number = scalarFolder<number>((node, operands) => {
    const leaf = Object.is(node.value, -0) ? '-0' : node.value;
    return lines.push(`${node.kind}.${node.type}(${operands.length > 0 ? operands : leaf})`) - 1;
  });
  const results = roots.map(number);
  return `${lines.join('')}>${results}`;
}
