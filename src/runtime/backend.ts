/** All that the runtime needs of a backend. */
import type { DType } from '../ir/dtype.js';
import type { Graph, Op } from '../ir/graph.js';
import type { Dims } from '../ir/shape.js';
import type { Tensor } from '../ir/tensor.js';
import type { Sizes } from './sizes/sizes.js';

/** Where a model runs. */
export type BackendName = 'native' | 'wasm' | 'webgpu' | 'reference';

/** A tensor that stays in the backend's memory from run to run: a weight in training, or an optimizer's state. */
export interface Variable {
  readonly type: DType;
  readonly dims: Dims;
  /** Gives a copy. */
  read(): Tensor | Promise<Tensor>;
  write(data: Tensor): void;
}

/**
 * A variable whose dims change from run to run: a stream's state. Its elements are the first along each axis of `storage`,
 * which has room to spare.
 */
export interface State {
  readonly type: DType;
  readonly dims: Dims;
  readonly storage: Variable;
  read(): Tensor | Promise<Tensor>;
  /** Makes room for what a run is about to write, and keeps the contents. */
  reserve(dims: Dims): void | Promise<void>;
  /** Says that the run has written it. */
  resize(dims: Dims): void;
}

export const isState = (variable: Variable | State | undefined): variable is State =>
  !!variable && 'storage' in variable;

export const storageOf = (variable: Variable | State): Variable => (isState(variable) ? variable.storage : variable);

/** The variables that stand for some of a graph's inputs and outputs, by position. */
export interface VariablePorts {
  readonly reads: readonly (Variable | State | undefined)[];
  /** An output is written as if at the end of a run: every op of that run reads the old contents. */
  readonly writes: readonly (Variable | State | undefined)[];
}

/** One kernel's part in a profile. */
export interface KernelTiming {
  readonly kernel: string;
  /** The nodes of the model whose work it does. */
  readonly nodes: readonly string[];
  readonly milliseconds: number;
  readonly flops: number;
  /** What it reads and writes. */
  readonly bytes: number;
}

/** The part of a plan that a backend runs, for any sizes. Inputs and outputs that are variables are left out of its lists. */
export interface Segment {
  /** The working memory that its latest run needed, which all of a backend's segments share. */
  readonly arenaBytes: number;
  /**
   * It has read its inputs by the time it returns. A CPU backend gives a promise only if `mayWait` is set.
   * With `timings`, it adds each kernel's to that list.
   */
  run(
    sizes: Sizes,
    inputs: readonly Tensor[],
    mayWait: boolean,
    timings?: KernelTiming[],
  ): Tensor[] | Promise<Tensor[]>;
  /** Whether results are new memory, which can go to the user without a copy. */
  readonly ownsResults: boolean;
  dispose(): void;
}

export interface Backend {
  readonly name: BackendName;
  readonly threads: number;
  /** Why there are fewer threads than were asked for, if there are. */
  readonly threadsReason?: string;
  /** Whether a run can end on the calling thread. */
  readonly runsSynchronously: boolean;
  /** What runs the bodies of the loops that stay in JavaScript: the backend itself, if it runs synchronously. */
  readonly subgraphBackend: Backend;
  /** Whether it generates kernels. If so, an op that it evaluates in plain TypeScript counts as a fallback. */
  readonly compilesKernels: boolean;
  /** Whether its segments may have symbols in their shapes, and loops among their ops. */
  readonly bindsSizes: boolean;
  /** Whether the backend runs an op itself. */
  hasKernel(op: Op, inputs: Op['inputs']): boolean;
  /** Ops of the graph that have no kernel have an `evaluate()`, which the backend falls back on. */
  compile(graph: Graph, ports: VariablePorts): Segment;
  createVariable(initial: Tensor): Variable;
  freeVariable(variable: Variable): void;
  /** Frees its variables and constants too. Its segments may be disposed afterwards. */
  dispose(): void;
}

export interface BackendOptions {
  readonly threads: number | undefined;
  /** The optimizations that are switched off. */
  readonly without: ReadonlySet<string>;
  /** An instruction set for `native` or `wasm` to keep to. */
  readonly target: string | undefined;
}

/** Throws a coded error that says why, if the backend cannot start here. */
export type BackendFactory = (options: BackendOptions) => Backend | Promise<Backend>;
