/** Decides which ops share a kernel, and writes each such group as a nest. */
import type { Op, Value } from '../../ir/graph.js';
import { inputReplacer, Scalar } from '../../ir/scalar.js';
import { type Shape, sameShape } from '../../ir/shape.js';
import type { Nest } from '../../kernels/loops/nest.js';
import { formulaOf, type Pointwise } from '../../ops/elementwise/template.js';
import type { FoldOp, ReduceInputs } from '../../ops/reduce/reduce.js';

/** An `anchor` is a product that takes elementwise ops as its epilogue. */
export type Role = 'pointwise' | 'reduction' | 'anchor' | 'alone';

export interface Group {
  /** In an order in which they can run. */
  ops: Op[];
  role: Role;
  readonly shape: Shape;
  reducedAxes: readonly number[] | undefined;
  /** Work of another level stays apart, so that it runs no more often than it has to. */
  readonly level: number;
  /** Once an op outside has read one of its values, a group takes no more ops: that could make a cycle. */
  isOpen: boolean;
}

export interface FusionRules {
  roleOf(op: Op): Role;
  levelOf(op: Op): number;
  /** How many ops may share a kernel. */
  readonly mostOps: number;
  /** Whether ops may follow a reduction over the last axes in its kernel, as in a softmax or a norm. */
  readonly continuesReductions: boolean;
}

const axesOf = (op: Op): number[] => (op as FoldOp).reducedAxes(op.nameInputs(op.inputs) as ReduceInputs) as number[];
const keptShape = ({ shape, reducedAxes }: Group): Shape =>
  shape.map((size, axis) => (reducedAxes?.includes(axis) ? 1 : size));
const dataInputs = (op: Op, role: Role): Value[] =>
  (role === 'reduction' ? op.inputs.slice(0, 1) : op.inputs).filter((input) => input !== undefined);

/** Builds groups op by op. Each op starts as a group of its own, which then joins those of its inputs where it may. */
class Fuser {
  readonly #groups = new Map<Op | undefined, Group>();
  /** Values with one element for each row of their group: a reduction's result, and what follows from it alone. */
  readonly #perRow = new Set<Value>();

  constructor(private readonly rules: FusionRules) {}

  groupOf(op: Op | undefined): Group | undefined {
    return this.#groups.get(op);
  }

  add(op: Op): void {
    const role = this.rules.roleOf(op);
    const inputs = dataInputs(op, role);
    let own: Group = {
      ops: [op],
      role,
      shape: role === 'alone' ? [] : (role === 'reduction' ? inputs[0] : op.outputs[0]).shape,
      reducedAxes: role === 'reduction' ? axesOf(op) : undefined,
      level: this.rules.levelOf(op),
      isOpen: role !== 'alone',
    };
    if (role === 'reduction') this.#perRow.add(op.outputs[0]);
    // The youngest first: its data is the likeliest to be in cache.
    const sources = [...new Set(inputs.flatMap((input) => this.groupOf(input.producer) ?? []))].reverse();
    for (const group of sources) {
      if (this.#mayJoin(op, own, group)) own = this.#join(op, own, group);
      else group.isOpen = false;
    }
    const sibling = role === 'reduction' && own.ops.length === 1 && this.#siblingOf(inputs[0], own);
    this.#groups.set(op, sibling ? this.#join(op, own, sibling) : own);
  }

  /** A kernel that already reduces this value over the same axes, as for its least and then its greatest element. */
  #siblingOf(input: Value, own: Group): Group | undefined {
    const groups = input.uses.flatMap(({ op }) => (this.rules.roleOf(op) === 'reduction' && this.groupOf(op)) || []);
    return groups.find(
      (group) => this.#hasRoomFor(own, group) && haveOneKernel(own, group) && sameShape(own.shape, group.shape),
    );
  }

  #join(op: Op, own: Group, group: Group): Group {
    if (!sameShape(own.shape, group.shape)) this.#perRow.add(op.outputs[0]);
    group.ops.push(...own.ops);
    group.reducedAxes ??= own.reducedAxes;
    if (own.role !== 'pointwise') group.role = own.role;
    for (const member of own.ops) this.#groups.set(member, group);
    return group;
  }

  /** Whether `op`, whose own group is so far `own`, may share a kernel with `group`. */
  #mayJoin(op: Op, own: Group, group: Group): boolean {
    const role = this.rules.roleOf(op);
    // A product takes no prologue, so only what comes after an op can join it.
    if (role !== 'pointwise' && role !== 'reduction') return false;
    if (!this.#hasRoomFor(own, group) || !haveOneKernel(own, group)) return false;
    // A term of a sum that cannot join would have to be stored for it. It goes with the sum instead.
    if ([own.role, group.role].includes('anchor') && this.#isOnlySummed(op)) return false;
    const read = dataInputs(op, role).filter((input) => this.groupOf(input.producer) === group);
    return read.some((input) => this.#perRow.has(input))
      ? this.#continuesReduction(op, own, group, read)
      : this.#sweepsTheSameElements(op, own, group);
  }

  #hasRoomFor(own: Group, group: Group): boolean {
    return group.isOpen && group.level === own.level && group.ops.length + own.ops.length <= this.rules.mostOps;
  }

  #isOnlySummed({ outputs: [{ uses }] }: Op): boolean {
    return uses.length > 0 && uses.every(({ op }) => this.rules.roleOf(op) === 'reduction');
  }

  /** An elementwise op that has joined the results of another group's rows no longer runs for each element. */
  #sweepsTheSameElements(op: Op, own: Group, group: Group): boolean {
    const runsForEachRow = this.rules.roleOf(op) === 'pointwise' && this.#perRow.has(op.outputs[0]);
    return sameShape(own.shape, group.shape) && !runsForEachRow;
  }

  /** As in a softmax or a norm: the kernel goes over a row again while that is in cache. */
  #continuesReduction(op: Op, own: Group, group: Group, read: readonly Value[]): boolean {
    if (!this.rules.continuesReductions || !reducesWholeRows(group) || this.rules.roleOf(op) === 'reduction')
      return false;
    const perRow = read.filter((input) => this.#perRow.has(input));
    // Without its reduced axes, a result would broadcast along other axes than its own row.
    if (perRow.some((input) => input.rank !== group.shape.length)) return false;
    const staysPerRow = own.ops.length === 1 && perRow.length === read.length && sameShape(own.shape, keptShape(group));
    return staysPerRow || sameShape(own.shape, group.shape);
  }
}

/** A kernel has one product with its epilogue, or reductions over one set of axes, but never both. */
function haveOneKernel(first: Group, second: Group): boolean {
  if (first.role === 'anchor') return second.role === 'pointwise';
  if (second.role === 'anchor') return first.role === 'pointwise';
  return !first.reducedAxes || !second.reducedAxes || sameShape(first.reducedAxes, second.reducedAxes);
}

/** Whether it reduces the last axes, and leaves others for threads to share. */
function reducesWholeRows({ shape, reducedAxes = [] }: Group): boolean {
  return reducedAxes.length > 0 && reducedAxes[0] > 0 && reducedAxes[0] === shape.length - reducedAxes.length;
}

/** Gives the groups in an order in which they can run: each where its last op was. */
export function fuse(ops: readonly Op[], rules: FusionRules): Group[] {
  const fuser = new Fuser(rules);
  for (const op of ops) fuser.add(op);
  return ops.flatMap((op) => {
    const group = fuser.groupOf(op) as Group;
    return group.ops.at(-1) === op ? [group] : [];
  });
}

export interface Fused {
  /** Its dims are those that a run gives the group's shape. */
  readonly nest: Omit<Nest, 'dims'>;
  /** What the ops read from outside. `first` comes before all others. */
  readonly operands: readonly Value[];
  /** What is used outside, in the order of the nest's outputs. */
  readonly outputs: readonly Value[];
}

/** `ops` are those of the group that are pointwise or reduce. `isResult` tells the graph's own outputs. */
export function toNest(
  group: Group,
  ops: readonly Op[],
  roleOf: (op: Op) => Role,
  isResult: (value: Value) => boolean,
  first?: Value,
): Fused {
  const members = new Set<Op | undefined>(ops);
  const read = ops.flatMap((op) => dataInputs(op, roleOf(op)));
  const operands = [...new Set([...(first ? [first] : []), ...read.filter((input) => !members.has(input.producer))])];
  const results = ops.map((op) => op.outputs[0]);
  const numbers = new Map([...operands, ...results].map((value, number) => [value, number]));
  const isUsedOutside = (value: Value) => isResult(value) || value.uses.some(({ op }) => !members.has(op));
  const steps = ops.map((op) => {
    const inputs = op.inputs as Value[];
    const [output] = op.outputs;
    const reduction = roleOf(op) === 'reduction' ? (op as FoldOp).combination : undefined;
    const own = reduction ? Scalar.input(0, output.dtype) : formulaOf(op as Op & Pointwise);
    const formula = inputReplacer((position, { type }) => Scalar.input(numbers.get(inputs[position]) as number, type))(
      own,
    );
    return {
      formula,
      reduction,
      isReduced: !!reduction || !sameShape(output.shape, group.shape),
      isOutput: isUsedOutside(output),
    };
  });
  // A product that is used outside too is an output of its own epilogue.
  if (first && isUsedOutside(first)) {
    steps.push({ formula: Scalar.input(0, first.dtype), reduction: undefined, isReduced: false, isOutput: true });
    results.push(first);
  }
  const nest = { reducedAxes: group.reducedAxes ?? [], steps };
  return { nest, operands, outputs: results.filter((_, position) => steps[position].isOutput) };
}
