/** Decides what is computed while planning, and lets plans share what was computed from weights. */

import { isFloat } from '../ir/dtype.js';
import type { Op, Value } from '../ir/graph.js';
import { isOp } from '../ir/match.js';
import { isStatic, sizeOf } from '../ir/shape.js';
import type { Data } from '../ir/tensor.js';
import type { ValueType } from '../ir/value-type.js';
import { constantKey, LARGEST_COMPARED, opKey } from '../ops/keys.js';
import { isByte } from '../passes/dequantized.js';

/** Larger inputs and results are left to kernels, which are faster, and which the backend then runs only once too. */
const LARGEST_FOLDED_TENSOR = 4096;

/** Whether an op on known inputs is better left to the backend's kernel for it. */
export function prefersKernel(op: Op, inputs: Op['inputs'], [first]: readonly ValueType[]): boolean {
  if (inputs.some((input) => (input?.known?.size ?? 0) > LARGEST_FOLDED_TENSOR)) return true;
  // Passes look for quantized weights behind their Cast, however few they are.
  if (isOp(op, 'Cast') && isFloat(op.attrs.to) && isByte((inputs[0] as Value).dtype) && (inputs[0] as Value).rank > 1)
    return true;
  if (first.kind !== 'tensor' || !isStatic(first.shape)) return false;
  // As a view, a broadcast takes no memory. Integers are folded all the same, because shapes are made of them.
  return (isOp(op, 'Expand') && isFloat(first.dtype)) || sizeOf(first.shape) > LARGEST_FOLDED_TENSOR;
}

export class ConstantFolder {
  /** Each plan holds on to the results that it has asked for, so they go with the last such plan. */
  readonly #shared = new Map<string, WeakRef<readonly Data[]>>();
  readonly #forgotten = new FinalizationRegistry<string>((key) => {
    if (!this.#shared.get(key)?.deref()) this.#shared.delete(key);
  });

  /** All plans get the same tensors from the same weights, so that the backend keeps one copy of each. */
  fold(op: Op, inputs: Op['inputs'], evaluate: () => readonly Data[]): readonly Data[] {
    const own = inputs.some((input) => (input?.known?.size ?? 0) > LARGEST_COMPARED) ? opKey(op, inputs) : undefined;
    if (own === undefined) return evaluate();
    const key = `${own} ${inputs.map((input) => input?.known && constantKey(input.known))}`;
    const earlier = this.#shared.get(key)?.deref();
    if (earlier) return earlier;
    const results = evaluate();
    this.#shared.set(key, new WeakRef(results));
    this.#forgotten.register(results, key);
    return results;
  }
}
