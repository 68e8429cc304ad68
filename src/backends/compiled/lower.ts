/** Turns a graph of static shapes into steps, by a backend's table of kernels. */
import { COMPUTABLE, type DType } from '../../ir/dtype.js';
import type { Graph, Op, Value } from '../../ir/graph.js';
import { Scalar } from '../../ir/scalar.js';
import { sizeOf } from '../../ir/shape.js';
import type { Tensor } from '../../ir/tensor.js';
import { composed, type Nest } from '../../kernels/loops/nest.js';
import type { Epilogue } from '../../kernels/matmul.js';
import type { View } from '../../kernels/schedule.js';
import { reshapedView } from '../../kernels/views.js';
import { isPointwise } from '../../ops/elementwise/template.js';
import { FoldOp } from '../../ops/reduce/reduce.js';
import type { Bindings, Variable } from '../../runtime/backend.js';
import { type FusionRules, fuse, type Group, type Role, toNest } from './fusion.js';
import { bufferOf, type Recorder, type Step } from './steps.js';

/** How one backend runs one class of ops. `S` is that backend's schedule. */
export interface KernelEntry<S, O extends Op = Op> {
  readonly opClass: abstract new (...parameters: never[]) => O;
  /** The element types that the first input may have. */
  readonly types: readonly DType[];
  /** Turns down nodes that the kernel does not cover. */
  accepts?(op: O, inputs: Op['inputs']): boolean;
  /** Set if `lower` takes an epilogue, and then gives a view for each of its results. */
  readonly takesEpilogue?: boolean;
  lower(s: S, op: O, inputs: readonly View[], epilogue?: Epilogue): readonly View[];
}

/** A backend's kernels, by op and element type. Elementwise ops and reductions need no entry: they become nests. */
export class KernelRegistry<S> {
  readonly #entries = new Map<unknown, KernelEntry<S>>();

  constructor(
    entries: readonly KernelEntry<S>[],
    /** As `runNest` of the CPU kernels. */
    readonly runNest: (s: S, nest: Nest, operands: readonly View[], rowMajor: boolean) => View[] | undefined,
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

export interface Lowered<Call> {
  readonly steps: readonly Step<Call>[];
  /** Dense and row-major, for those that are no variables. */
  readonly inputs: readonly View[];
  readonly outputs: readonly View[];
  /** Each result that goes to a variable, dense and row-major, with that variable's own view. */
  readonly stores: readonly { readonly from: View; readonly to: View }[];
}

/** Past this, a kernel runs out of registers, and its compiler slows down. */
const MOST_FUSED_OPS = 40;

export function lower<Call, S extends Recorder<Call>>(
  graph: Graph,
  { reads, writes }: Bindings,
  s: S,
  kernels: KernelRegistry<S>,
  without: ReadonlySet<string>,
): Lowered<Call> {
  const views = new Map<Value, View>();
  const viewOf = (value: Value) => views.get(value) as View;
  const variableViews = new Map<object, View>();
  const source = ({ dtype, dims }: Value, variable: Variable | undefined): View => {
    const view = (variable && variableViews.get(variable)) ?? s.allocate(dtype, dims);
    if (variable) variableViews.set(variable, view);
    Object.assign(view.buffer, { isConstant: false, variable });
    return view;
  };
  for (const value of graph.constants) views.set(value, s.constant(value.constant as Tensor));
  for (const [position, value] of graph.inputs.entries()) views.set(value, source(value, reads[position]));

  const results = new Set(graph.outputs);
  const roles = new Map(graph.ops.map((op) => [op, kernels.roleOf(op)]));
  const roleOf = (op: Op): Role => {
    const role = roles.get(op) ?? 'alone';
    return role === 'anchor' && without.has('epilogues') ? 'alone' : role;
  };
  const rules: FusionRules = {
    roleOf,
    isConstant: (value) => s.isConstant(viewOf(value)),
    mostOps: without.has('fusion') ? 1 : MOST_FUSED_OPS,
    continuesReductions: true,
  };
  const bind = (values: readonly Value[], made: readonly View[]) =>
    values.forEach((value, position) => void views.set(value, reshapedView(made[position], value.dims) as View));

  function lowerAlone(op: Op, epilogue?: Epilogue): readonly View[] {
    const inputs = op.inputs.map((input) => input && viewOf(input));
    const entry = kernels.entryFor(op, op.inputs);
    if (entry) return entry.lower(s, op, inputs as View[], epilogue);
    const fallback = {
      op,
      inputs: inputs.map((view) => view && s.dense(view)),
      outputs: op.outputs.map(({ dtype, dims }) => s.allocate(dtype, dims)),
    };
    const touches = [
      ...fallback.inputs.flatMap((view) => (view ? [{ view, access: 'read' } as const] : [])),
      ...fallback.outputs.map((view) => ({ view, access: 'write' }) as const),
    ];
    if (op.definition.random) for (const view of fallback.outputs) bufferOf(view).isConstant = false;
    s.record({ fallback, touches, ops: [op] });
    return fallback.outputs;
  }

  function lowerGroup(group: Group): void {
    s.ops = group.ops;
    const head = group.ops.find((op) => roleOf(op) === 'anchor' || roleOf(op) === 'alone');
    const rest = group.ops.filter((op) => op !== head);
    if (head && rest.length === 0) {
      bind(head.outputs, lowerAlone(head));
      return;
    }
    const { nest, operands, outputs } = toNest(group, rest, roleOf, (value) => results.has(value), head?.outputs[0]);
    const read = head ? [...(head.inputs as Value[]), ...operands.slice(1)] : operands;
    if (group.ops.length > 1 && !kernels.canBind(s, [...read.filter(Boolean), ...outputs])) {
      fuse(group.ops, { ...rules, mostOps: Math.ceil(group.ops.length / 2) }).forEach(lowerGroup);
      return;
    }
    const symbols = operands.map(({ dtype }, position) => Scalar.input(position, dtype));
    const made = head
      ? lowerAlone(head, { operands: operands.slice(1).map(viewOf), results: composed(nest.steps, symbols) })
      : kernels.runNest(
          s,
          nest,
          operands.map(viewOf),
          outputs.every((value) => results.has(value)),
        );
    if (made) bind(outputs, made);
    else fuse(group.ops, { ...rules, continuesReductions: false }).forEach(lowerGroup);
  }

  fuse(graph.ops, rules).forEach(lowerGroup);

  const finished = graph.outputs.map((value) => {
    s.ops = value.producer ? [value.producer] : [];
    const view = s.dense(viewOf(value));
    const { variable } = bufferOf(view);
    if (!variable || !writes.includes(variable) || sizeOf(view.dims) === 0) return view;
    // It is the old contents of a variable that this run overwrites.
    const saved = s.allocate(view.dtype, view.dims);
    s.copy(view, saved);
    return saved;
  });
  return {
    steps: s.steps,
    inputs: graph.inputs.filter((_, position) => !reads[position]).map(viewOf),
    outputs: finished.filter((_, position) => !writes[position]),
    stores: graph.outputs.flatMap((value, position) => {
      const variable = writes[position];
      return variable ? [{ from: finished[position], to: source(value, variable) }] : [];
    }),
  };
}
