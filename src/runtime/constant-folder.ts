/** Decides what is computed while planning, and remembers what was computed from weights. */
import { isFloat } from '../ir/dtype.js';
import type { Op } from '../ir/graph.js';
import { isStatic, sizeOf } from '../ir/shape.js';
import type { Data, Tensor } from '../ir/tensor.js';
import type { ValueType } from '../ir/value-type.js';
import { ExpandOp } from '../ops/shape/expand.js';
import { constantKey, LARGEST_COMPARED, opKey } from '../passes/keys.js';
import { RecentMap } from './recent.js';

/** Weights past this size are left to kernels, which are faster, and which the backend then runs only once too. */
const LARGEST_FOLDED_WEIGHT = 4096;
/** Tables made from shapes, such as masks, are folded up to this size, so that a new length needs no new kernel. */
const LARGEST_FOLDED_TABLE = 2 ** 22;
/** Several for each weight of a large model. */
const MOST_REMEMBERED = 16_384;

export class ConstantFolder {
  readonly #remembered = new RecentMap<string, readonly Data[]>(MOST_REMEMBERED);
  /** The data of results that owe nothing to a weight, and so differ from plan to plan. */
  readonly #tables = new WeakSet<object>();
  /** The data of large results that owe something to such a table. No other plan will ask for them again. */
  readonly #ofOnePlan = new WeakSet<object>();

  #isWeight(x: Tensor | undefined, above = LARGEST_COMPARED): boolean {
    return x !== undefined && x.size > above && !this.#tables.has(x.data);
  }

  /** Whether an op on known inputs is better left to the backend's kernel for it. */
  prefersKernel(op: Op, inputs: Op['inputs'], results: readonly ValueType[]): boolean {
    if (inputs.some((input) => this.#isWeight(input?.known, LARGEST_FOLDED_WEIGHT))) return true;
    const [first] = results;
    if (first.kind !== 'tensor' || !isStatic(first.shape)) return false;
    // As a view, a broadcast takes no memory. Integers are folded all the same, because shapes are made of them.
    return (op instanceof ExpandOp && isFloat(first.dtype)) || sizeOf(first.shape) > LARGEST_FOLDED_TABLE;
  }

  /** All plans get the same tensors from the same weights, so that the backend keeps one copy of each. */
  fold(op: Op, inputs: Op['inputs'], evaluate: () => readonly Data[]): readonly Data[] {
    const large = inputs.flatMap((input) => (input?.known && input.known.size > LARGEST_COMPARED ? [input.known] : []));
    const isTable = !large.some((x) => this.#isWeight(x));
    if (isTable || large.some(({ data }) => this.#tables.has(data) || this.#ofOnePlan.has(data))) {
      const results = evaluate();
      for (const result of results) (isTable ? this.#tables : this.#ofOnePlan).add((result as Tensor).data);
      return results;
    }
    const key = opKey(op, inputs);
    if (key === undefined) return evaluate();
    this.#remembered.trim();
    return this.#remembered.obtain(
      `${key} ${inputs.map((input) => input?.known && constantKey(input.known))}`,
      evaluate,
    );
  }
}
