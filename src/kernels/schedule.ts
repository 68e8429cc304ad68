/** What a kernel recipe sees of the runtime: it asks for memory and lists launches, and touches no data. */
import type { DType } from '../ir/dtype.js';
import type { Arguments, Kernel, Target } from './language/index.js';

/** A strided window on a buffer. The offset and strides count elements; a stride may be zero or negative. */
export interface View {
  /** The schedule's own handle. */
  readonly buffer: object;
  readonly offset: number;
  readonly dims: readonly number[];
  readonly strides: readonly number[];
  readonly dtype: DType;
}

export interface Work {
  /** How many independent items there are for threads to share. Nothing runs if there are none. */
  readonly count: number;
  /** The time of the whole launch on one thread, roughly, in vector instructions. It decides on threads. */
  readonly cost: number;
  /** For profiles. */
  readonly flops?: number;
  /** Set if each position is read before it is written, so that an output may lie where an operand of its layout does. */
  readonly isPointwise?: boolean;
}

export interface Schedule {
  readonly target: Target;
  readonly threads: number;
  /** The optimizations that are switched off. */
  readonly without: ReadonlySet<string>;
  /** Dense memory with any contents. `axisOrder` lists the axes from outermost to innermost; row-major by default. */
  allocate(dtype: DType, dims: readonly number[], axisOrder?: readonly number[]): View;
  /** The same elements, dense in that order: the view itself if it is so already, else a copy. */
  dense(view: View, axisOrder?: readonly number[]): View;
  /** Whether the contents are known when planning. A launch that reads only such views runs once, at that time. */
  isConstant(view: View): boolean;
  /** A view stands for the pointer to its element at `offset`. */
  launch<S>(kernel: Kernel<S>, args: Arguments<S, View>, work: Work): void;
}
