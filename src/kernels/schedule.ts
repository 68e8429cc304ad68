/** What a kernel recipe sees of the runtime: it asks for memory and lists launches, and touches no data. */

import type { DType, TypedArray } from '../ir/dtype.js';
import type { Arguments, Kernel, Target } from './language/index.js';
import type { Size } from './sizes/tape.js';

/** A strided window on a buffer. The offset and strides count elements; a stride may be zero or negative. */
export interface View<U extends Size = number> {
  /** The schedule's own handle. */
  readonly buffer: object;
  readonly offset: Size<U>;
  readonly dims: readonly Size<U>[];
  readonly strides: readonly Size<U>[];
  readonly dtype: DType;
}

/** A view whose sizes may differ from run to run. */
export type OpenView = View<Size>;

export interface Work {
  /** How many independent items there are for threads to share. Nothing runs if there are none. */
  readonly count: Size;
  /** The time of the whole launch on one thread, roughly, in vector instructions. It decides on threads. */
  readonly cost: Size;
  /** For profiles. */
  readonly flops?: Size;
  /** Set if each position is read before it is written, so that an output may lie where an operand of its layout does. */
  readonly isPointwise?: boolean;
}

/** Puts the elements of a packed array back where they came from. */
export type Unpack = (packed: TypedArray, source: TypedArray) => void;

export interface Schedule {
  readonly target: Target;
  readonly threads: number;
  /** The optimizations that are switched off. */
  readonly without: ReadonlySet<string>;
  /** Dense memory with any contents. `axisOrder` lists the axes from outermost to innermost; row-major by default. */
  allocate<U extends Size = number>(dtype: DType, dims: readonly Size<U>[], axisOrder?: readonly number[]): View<U>;
  /** The same elements, dense in that order: the view itself if it is so already, else a copy. */
  dense<U extends Size = number>(view: View<U>, axisOrder?: readonly number[]): View<U>;
  /** Whether the contents outlast the run, or the trip of a loop. A launch that reads only such views is lifted out of it. */
  isConstant(view: OpenView): boolean;
  /** Says that `packed` holds the elements of `source`, which start its buffer, so that a weight need not be kept beside it. */
  notePacking(source: OpenView, packed: OpenView, unpack: Unpack): void;
  /** A view stands for the pointer to its element at `offset`. */
  launch<S>(kernel: Kernel<S>, args: Arguments<S, OpenView>, work: Work): void;
}
