/** Notes on expression nodes that emitters may act on. A marked node is still an ordinary expression. */
import type { DType } from '../../ir/dtype.js';
import type { Scalar, ScalarLike } from '../../ir/scalar.js';

/** `a * b + c`, rounded once where the target can. No other product is ever fused with a sum. */
export function fma(a: Scalar, b: ScalarLike, c: ScalarLike): Scalar {
  const sum = a.mul(b).add(c);
  return sum.type === 'float32' ? sum.allowing('fused') : sum;
}

export const isFused = (node: Scalar): boolean => node.liberty === 'fused';

/** Promises that the machine's own instruction is right for this node's operands, so that it needs no guard. */
export const unguarded = (node: Scalar): Scalar => node.allowing('unguarded');

export const isUnguarded = (node: Scalar): boolean => node.liberty === 'unguarded';

/** The same register under another type, such as a float16 as the float32 that holds it. Nothing is rounded. */
export const retype = (value: Scalar, type: DType): Scalar =>
  value.type === type ? value : unguarded(value.cast(type));
