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

/** Gives the groups in an order in which they can run: each where its last op was. */
export function fuse(ops: readonly Op[], rules: FusionRules): Group[] {
  const groupOf = new Map<Op | undefined, Group>();
  const reduced = new Set<Value>();

  const goesOn = ({ shape, reducedAxes = [] }: Group) =>
    rules.continuesReductions &&
    reducedAxes.length > 0 &&
    reducedAxes[0] > 0 &&
    reducedAxes[0] === shape.length - reducedAxes.length;

  const isOnlySummed = ({ outputs: [{ uses }] }: Op) =>
    uses.length > 0 && uses.every(({ op }) => rules.roleOf(op) === 'reduction');

  /** Whether `op`, whose own group is so far `own`, may share a kernel with `group`. */
  function fits(op: Op, own: Group, group: Group): boolean {
    if (!group.isOpen || group.level !== own.level || group.ops.length + own.ops.length > rules.mostOps) return false;
    const roles = [own.role, group.role];
    if (roles.includes('anchor') && (roles.includes('reduction') || own.role === group.role)) return false;
    if (own.reducedAxes && group.reducedAxes && !sameShape(own.reducedAxes, group.reducedAxes)) return false;
    // A term of a sum that cannot join would have to be stored for it. It goes with the sum instead.
    if (roles.includes('anchor') && isOnlySummed(op)) return false;
    const read = dataInputs(op, rules.roleOf(op)).filter((input) => groupOf.get(input.producer) === group);
    const readsReduced = read.filter((input) => reduced.has(input));
    if (readsReduced.length === 0)
      return sameShape(own.shape, group.shape) && !reduced.has(op.outputs[0]) === (rules.roleOf(op) !== 'reduction');
    if (
      !goesOn(group) ||
      rules.roleOf(op) === 'reduction' ||
      readsReduced.some((input) => input.rank !== group.shape.length)
    )
      return false;
    const isAlone = own.ops.length === 1;
    return (
      sameShape(own.shape, group.shape) ||
      (isAlone && readsReduced.length === read.length && sameShape(own.shape, keptShape(group)))
    );
  }

  for (const op of ops) {
    const role = rules.roleOf(op);
    const inputs = dataInputs(op, role);
    let own: Group = {
      ops: [op],
      role,
      shape: role === 'alone' ? [] : (role === 'reduction' ? inputs[0] : op.outputs[0]).shape,
      reducedAxes: role === 'reduction' ? axesOf(op) : undefined,
      level: rules.levelOf(op),
      isOpen: role !== 'alone',
    };
    if (role === 'reduction') reduced.add(op.outputs[0]);
    // The youngest first: its data is the likeliest to be in cache.
    const sources = [...new Set(inputs.flatMap((input) => groupOf.get(input.producer) ?? []))].reverse();
    for (const group of sources) {
      if ((role !== 'pointwise' && role !== 'reduction') || !fits(op, own, group)) {
        group.isOpen = false;
        continue;
      }
      if (!sameShape(own.shape, group.shape)) reduced.add(op.outputs[0]);
      group.ops.push(...own.ops);
      group.reducedAxes ??= own.reducedAxes;
      if (own.role !== 'pointwise') group.role = own.role;
      own = group;
      for (const member of own.ops) groupOf.set(member, own);
    }
    groupOf.set(op, own);
  }
  return ops.flatMap((op) => (groupOf.get(op)?.ops.at(-1) === op ? [groupOf.get(op) as Group] : []));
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
    const [inputs, [output]] = [op.inputs as Value[], op.outputs];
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
