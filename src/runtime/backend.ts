/** All that the runtime needs of a backend. */
import type { DType } from '../ir/dtype.js';
import type { Graph, Op } from '../ir/graph.js';
import type { Dims } from '../ir/shape.js';
import type { Tensor } from '../ir/tensor.js';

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

/** The variables that stand for some of a graph's inputs and outputs, by position. */
export interface Bindings {
  readonly reads: readonly (Variable | undefined)[];
  /** An output is written as if at the end of a run: every op of that run reads the old contents. */
  readonly writes: readonly (Variable | undefined)[];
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

/** A graph of static shapes, compiled. Inputs and outputs that are bound to variables are left out of its lists. */
export interface Segment {
  /** The working memory that it plans, without constants and variables. */
  readonly arenaBytes: number;
  /**
   * It has read its inputs by the time it returns. A CPU backend gives a promise only if `mayWait` is set.
   * With `timings`, it adds each kernel's to that list.
   */
  run(inputs: readonly Tensor[], mayWait: boolean, timings?: KernelTiming[]): Tensor[] | Promise<Tensor[]>;
  /** Whether results are new memory, which can go to the user without a copy. */
  readonly ownsResults: boolean;
  dispose(): void;
}

export interface Backend {
  readonly name: BackendName;
  readonly threads: number;
  /** Why there are fewer threads than were asked for, if there are. */
  readonly threadsReason?: string;
  /** A backend that never needs to wait, for the bodies of loops. Without it, this one serves. */
  readonly host?: Backend;
  /** Whether the backend runs an op itself. Shapes are static, and `byValue` inputs known. */
  hasKernel(op: Op, inputs: Op['inputs']): boolean;
  /** Ops of the graph that have no kernel have an `evaluate()`, which the backend falls back on. */
  compile(graph: Graph, bindings: Bindings): Segment;
  createVariable(initial: Tensor): Variable;
  /** Frees its variables too. Its segments are disposed first. */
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
