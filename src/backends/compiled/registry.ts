/** What a backend can run: its kernels, by op and element type. */

import { COMPUTABLE, type DType } from '../../ir/dtype.js';
import type { Op, Value } from '../../ir/graph.js';
import { Scalar } from '../../ir/scalar.js';
import type { Nest } from '../../kernels/loops/nest.js';
import type { Epilogue } from '../../kernels/matmul.js';
import type { OpenView } from '../../kernels/schedule.js';
import type { Size } from '../../kernels/sizes/tape.js';
import { RepeatOp } from '../../ops/control/repeat.js';
import { isPointwise } from '../../ops/elementwise/template.js';
import { FoldOp } from '../../ops/reduce/reduce.js';
import { SizeTensorOp } from '../../runtime/sizes/sizes.js';
import type { Role } from './fusion.js';
import type { OpenSizes } from './open-sizes.js';

export interface LoweringContext {
  readonly sizes: OpenSizes;
  readonly epilogue?: Epilogue<Size>;
}

/** How one backend runs one class of ops. `S` is that backend's schedule. */
export interface KernelEntry<S, O extends Op = Op> {
  readonly opClass: abstract new (...parameters: never[]) => O;
  /** The element types that the first input may have. */
  readonly types: readonly DType[];
  /** Turns down nodes that the kernel does not cover. */
  accepts?(op: O, inputs: Op['inputs']): boolean;
  /** Set if `lower` takes an epilogue, and then gives a view for each of its results. */
  readonly takesEpilogue?: boolean;
  lower(s: S, op: O, inputs: readonly OpenView[], context: LoweringContext): readonly OpenView[];
  /** For an op whose result starts with its first input: writes the rest of it, where that input lies in `whole` already. */
  append?(s: S, op: O, inputs: readonly OpenView[], whole: OpenView): void;
}

/** Elementwise ops and reductions need no entry: they become nests. */
export class KernelRegistry<S> {
  readonly #entries = new Map<unknown, KernelEntry<S>>();

  constructor(
    entries: readonly KernelEntry<S>[],
    /** As `runNest` of the CPU kernels. */
    readonly runNest: (
      s: S,
      nest: Nest<Size>,
      operands: readonly OpenView[],
      rowMajor: boolean,
    ) => OpenView[] | undefined,
    readonly nestTypes: readonly DType[] = COMPUTABLE,
  ) {
    for (const entry of entries) this.#entries.set(entry.opClass, entry);
  }

  /** Whether one kernel can read and write all these values. A device that binds only so many buffers says so here. */
  canBind(_s: S, _values: readonly Value[]): boolean {
    return true;
  }

  /** Whether a class of ops has a kernel for any type. */
  covers(opClass: { prototype: Op }): boolean {
    return this.#entries.has(opClass) || opClass.prototype instanceof FoldOp || isPointwise(opClass.prototype);
  }

  entryFor(op: Op, inputs: Op['inputs']): KernelEntry<S> | undefined {
    const entry = this.#entries.get(op.constructor);
    return entry?.types.includes((inputs[0] as Value).dtype) && (entry.accepts?.(op, inputs) ?? true)
      ? entry
      : undefined;
  }

  /** Sizes and loops need no kernel of their own. */
  runs(op: Op, inputs: Op['inputs']): boolean {
    return op instanceof SizeTensorOp || op instanceof RepeatOp || this.roleOf(op, inputs) !== undefined;
  }

  /** Gives nothing if there is no kernel. */
  roleOf(op: Op, inputs: Op['inputs'] = op.inputs): Role | undefined {
    const computes = (value: { dtype: DType } | undefined) => !value || this.nestTypes.includes(value.dtype);
    if (op instanceof FoldOp) return computes(inputs[0]) ? 'reduction' : undefined;
    if (isPointwise(op)) {
      if (!inputs.every(computes)) return undefined;
      return computes({ dtype: op.scalar(inputs.map((input, i) => input && Scalar.input(i, input.dtype))).type })
        ? 'pointwise'
        : undefined;
    }
    const entry = this.entryFor(op, inputs);
    return entry && (entry.takesEpilogue ? 'anchor' : 'alone');
  }
}
