/** Notes on expression nodes that emitters may act on. A marked node is still an ordinary expression. */
import type { DType } from '../../ir/dtype.js';
import type { Scalar, ScalarLike } from '../../ir/scalar.js';

const fused = new WeakSet<Scalar>();
const machine = new WeakSet<Scalar>();

/** `a * b + c`, rounded once where the target can. No other product is ever fused with a sum. */
export function fma(a: Scalar, b: ScalarLike, c: ScalarLike): Scalar {
  const sum = a.mul(b).add(c);
  if (sum.type === 'float32') fused.add(sum);
  return sum;
}

export const isFused = (node: Scalar): boolean => fused.has(node);

/** Promises that the machine's own instruction is right for this node's operands, so that it needs no guard. */
export function unguarded(node: Scalar): Scalar {
  machine.add(node);
  return node;
}

export const isUnguarded = (node: Scalar): boolean => machine.has(node);

/** The same register under another type, such as a float16 as the float32 that holds it. Nothing is rounded. */
export const retype = (value: Scalar, type: DType): Scalar =>
  value.type === type ? value : unguarded(value.cast(type));
