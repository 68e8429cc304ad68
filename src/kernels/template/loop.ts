/**
 * Says what to compute at each position of some dims, as expressions over reads and reductions. On a GPU, elementwise
 * work, softmax, norms, pools, gathers and narrow products are all loops. The CPU runs its rarer pools this way.
 */

import { computeType, isFloat } from '../../ir/dtype.js';
import { inputReplacer, Scalar, scalarFolder } from '../../ir/scalar.js';
import { type Dims, range } from '../../ir/shape.js';
import type { Combination } from '../../ops/reduce/reduce.js';
import { broadcast } from '../axes.js';
import { converted } from '../loops/kernel.js';
import { isNotANumber } from '../math/bits.js';
import type { View } from '../schedule.js';
import { mapOperand, type Readable } from './readable.js';

export interface Reduction {
  readonly combination: Combination;
  readonly terms: Scalar;
  /** The pass over the reduced axes that computes it, from 0. */
  readonly pass: number;
}

export interface Write {
  readonly to: View;
  readonly value: Scalar;
  /** Whether it happens once for all positions of the reduced axes. */
  readonly isReduced: boolean;
}

export class Loop {
  readonly reads = new Map<Scalar, Readable>();
  readonly reductions = new Map<Scalar, Reduction>();
  readonly writes: Write[] = [];
  /** Where this holds, an index is out of range. Only for a loop that reduces nothing. */
  failure: Scalar | undefined;
  /** Set if neighbouring rows read much the same elements, as windows do, which then come from the cache. */
  isCached = false;
  /** After how many passes an expression can be computed. */
  readonly passesBefore = scalarFolder<number>((node, operands) =>
    Math.max((this.reductions.get(node)?.pass ?? -1) + 1, ...operands),
  );

  constructor(
    readonly name: string,
    readonly dims: Dims,
    readonly reducedAxes: readonly number[] = [],
    /** The axes from outermost to innermost in memory. Neighbouring threads go along the innermost. */
    readonly order: readonly number[] = range(0, dims.length),
  ) {}

  /** The operand is broadcast. */
  read(operand: Readable): Scalar {
    const symbol = Scalar.input(this.reads.size, operand.dtype);
    this.reads.set(
      symbol,
      mapOperand(operand, (view) => broadcast(view, this.dims)),
    );
    return symbol;
  }

  /** 16-bit floats give float32. */
  reduce(combination: Combination, terms: Scalar): Scalar {
    const symbol = Scalar.input(this.reductions.size, computeType(terms.type));
    const wide = converted(terms, symbol.type);
    this.reductions.set(symbol, { combination, terms: wide, pass: this.passesBefore(terms) });
    return symbol;
  }

  /** A reduced value goes to a view that has the loop's first axes, with size 1 for those among them that are reduced. */
  write(to: View, value: Scalar, isReduced = this.reductions.size > 0): this {
    const strides = this.dims.map((size, axis) => (to.dims[axis] === size ? to.strides[axis] : 0));
    this.writes.push({ to: { ...to, dims: this.dims, strides }, value, isReduced });
    return this;
  }
}

/** Copies an expression with its inputs replaced by those of a list. */
export const over = (inputs: readonly Scalar[]): ((formula: Scalar) => Scalar) =>
  inputReplacer((position) => inputs[position]);

/** A position that no element has. */
export const PAST_ALL = 2 ** 31 - 1;

/** NaN is the extreme wherever there is one. */
export function isExtreme(x: Scalar, extreme: Scalar): Scalar {
  const wide = converted(x, extreme.type);
  return isFloat(x.type) ? wide.equal(extreme).or(isNotANumber(wide)) : wide.equal(extreme);
}
