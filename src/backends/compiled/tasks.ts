/** What a segment works out once, for all sizes: which ops share a kernel, and which of those groups are alike. */
import { RECOMPUTE_TAG } from '../../ir/builder.js';
import type { Graph, Op, Value } from '../../ir/graph.js';
import { formatType } from '../../ir/value-type.js';
import { RepeatOp } from '../../ops/control/repeat.js';
import { identityOf } from '../../ops/keys.js';
import { dependsOnSizes, SizeTensorOp, sizedKey } from '../../runtime/sizes/sizes.js';
import { fuse, type Group, type Role } from './fusion.js';
import { Lowering, type LoweringRules } from './lower.js';
import type { KernelEntry, KernelRegistry } from './registry.js';
import { CONSTANT, EVERY_RUN, type Recorder } from './steps.js';

/** Past this, a kernel runs out of registers, and its compiler slows down. */
const MOST_FUSED_OPS = 40;

/** A group's ops, what they read from outside, and what they compute for the outside. */
interface Ports {
  readonly ops: readonly Op[];
  readonly operands: readonly Value[];
  readonly outputs: readonly Value[];
}

/** Work that tasks have in common, as those of a network's layers do. Its ports are those of the first such task. */
export interface Form<S extends Recorder<unknown>> extends Ports {
  readonly id: number;
  readonly level: number;
  readonly lowering: Lowering<S>;
  readonly append: KernelEntry<S>['append'];
}

/** A group of ops that share a kernel. */
export interface KernelTask<S extends Recorder<unknown>> extends Ports {
  readonly form: Form<S>;
}

export interface LoopTask<S extends Recorder<unknown>> {
  readonly loop: RepeatOp;
  readonly body: TaskList<S>;
  /** The level of the loop's results. */
  readonly level: number;
}

export interface TaskList<S extends Recorder<unknown>> {
  readonly graph: Graph;
  readonly tasks: readonly (KernelTask<S> | LoopTask<S>)[];
}

function portsOf({ ops }: Group, isResult: (value: Value) => boolean): Ports {
  const members = new Set<Op | undefined>(ops);
  const read = ops.flatMap(({ inputs }) => inputs.filter((input) => input !== undefined));
  const isUsedOutside = (value: Value) => isResult(value) || value.uses.some(({ op }) => !members.has(op));
  return {
    ops,
    operands: [...new Set(read.filter(({ producer }) => !members.has(producer)))],
    outputs: ops.flatMap(({ outputs }) => outputs.filter(isUsedOutside)),
  };
}

export class TaskPlanner<S extends Recorder<unknown>> {
  readonly #forms = new Map<string, Form<S>>();

  constructor(
    private readonly kernels: KernelRegistry<S>,
    private readonly without: ReadonlySet<string>,
  ) {}

  /** `level` is that of the run, or of the loop whose body the graph is. */
  plan(graph: Graph, level = EVERY_RUN, inputLevels: readonly number[] = []): TaskList<S> {
    const levels = new Map<Value | undefined, number>(graph.inputs.map((input, i) => [input, inputLevels[i] ?? level]));
    const levelOfValue = (value: Value | undefined) => levels.get(value) ?? CONSTANT;
    for (const op of graph.ops) {
      const varies = op.definition.random || op instanceof SizeTensorOp || op.outputs.some(dependsOnSizes);
      const least = op instanceof RepeatOp ? level : varies ? EVERY_RUN : CONSTANT;
      const own = op.inputs.reduce((highest, input) => Math.max(highest, levelOfValue(input)), least);
      for (const output of op.outputs) levels.set(output, own);
    }
    const rules = this.#rulesFor(graph, (op) => levelOfValue(op.outputs[0]));
    const tasks = fuse(graph.ops, rules).flatMap((group): TaskList<S>['tasks'] => {
      const [op] = group.ops;
      if (op instanceof SizeTensorOp) return [];
      if (!(op instanceof RepeatOp)) return [this.#taskOf(group, rules)];
      const formals = op.inputs.map((input, position) =>
        position < op.carriedCount ? level + 1 : levelOfValue(input),
      );
      return [{ loop: op, level, body: this.plan(op.body, level + 1, formals) }];
    });
    return { graph, tasks };
  }

  #rulesFor(graph: Graph, levelOf: (op: Op) => number): LoweringRules<S> {
    const { kernels, without } = this;
    const results = new Set(graph.outputs);
    const roleOf = (op: Op): Role => {
      const role = kernels.roleOf(op) ?? 'alone';
      return role === 'anchor' && without.has('epilogues') ? 'alone' : role;
    };
    const roles = new Map(graph.ops.map((op) => [op, roleOf(op)]));
    return {
      kernels,
      levelOf,
      roleOf: (op) => roles.get(op) as Role,
      isResult: (value) => results.has(value),
      mostOps: without.has('fusion') ? 1 : MOST_FUSED_OPS,
      continuesReductions: true,
    };
  }

  #taskOf(group: Group, rules: LoweringRules<S>): KernelTask<S> {
    const ports = portsOf(group, rules.isResult);
    const key = this.#formKey(group, ports, rules);
    let form = this.#forms.get(key);
    if (!form) {
      form = {
        ...ports,
        id: this.#forms.size,
        level: group.level,
        lowering: new Lowering(group, rules),
        append: this.kernels.entryFor(group.ops[0], group.ops[0].inputs)?.append,
      };
      this.#forms.set(key, form);
    }
    return { ...ports, form };
  }

  #formKey({ ops, level }: Group, { operands, outputs }: Ports, { isResult }: LoweringRules<S>): string {
    // The step of an op without a kernel holds that very op.
    if (!this.kernels.runs(ops[0], ops[0].inputs)) return `#${identityOf(ops[0])}`;
    const values = [...operands, ...ops.flatMap((op) => op.outputs)];
    const numbers = new Map<Value | undefined, number>(values.map((value, number) => [value, number]));
    const nodes = ops.map((op) => {
      const wiring = op.inputs.map((input) => numbers.get(input));
      const tags = op.tags.filter((tag) => !tag.startsWith(RECOMPUTE_TAG));
      return `${sizedKey(op, op.inputs)} ${wiring} ${tags} ${op.outputs.map(({ type }) => formatType(type))}`;
    });
    return `${level} ${nodes.join(';')} ${outputs.map((value) => `${numbers.get(value)} ${isResult(value)}`)}`;
  }
}
