/** Turns a graph, for one set of input shapes, into the three parts of a plan. */
import { opName } from '../ir/definition.js';
import { ancestorsOf, extract } from '../ir/extract.js';
import type { Graph, Op, Value } from '../ir/graph.js';
import type { Tensor } from '../ir/tensor.js';
import type { ValueType } from '../ir/value-type.js';
import { optimize } from '../passes/optimize.js';
import type { Backend, Bindings, Segment, Variable } from './backend.js';
import type { ConstantFolder } from './constant-folder.js';
import { Specializer } from './specializer.js';

/** A graph that is still to be planned. */
export interface Job extends Bindings {
  readonly graph: Graph;
  /** For each input, whether plans are made for its contents, and not only for its shape. */
  readonly byValue: readonly boolean[];
}

/** A node that runs on the reference backend, because the chosen one has no kernel for it. */
export interface Fallback {
  readonly node: string;
  readonly op: string;
  readonly reason: string;
}

/** Its values are those of the specialized graph. Each part reads constants, inputs and earlier parts' results. */
export interface Plan {
  /** One for each of the job's inputs that is not a variable. */
  readonly inputs: readonly Value[];
  readonly randomKeys: ReadonlyMap<Value, number | undefined>;
  readonly variables: ReadonlyMap<Value, Variable>;
  readonly compiled?: {
    readonly segment: Segment;
    readonly inputs: readonly Value[];
    readonly outputs: readonly Value[];
  };
  readonly hostOps: readonly Op[];
  /** What could not be planned yet. It gives the plan's results, from `results`. */
  readonly rest?: Job;
  readonly results: readonly Value[];
}

export interface PlanContext {
  readonly backend: Backend;
  readonly folder: ConstantFolder;
  readonly without: ReadonlySet<string>;
  /** May throw, to refuse the plan before anything is compiled. */
  noteFallbacks(fallbacks: readonly Fallback[]): void;
}

function fallbackOf(op: Op, { name }: Backend): Fallback {
  const types = new Set(
    [...op.inputs, ...op.outputs].flatMap((value) =>
      value ? [value.type.kind === 'tensor' ? value.dtype : value.type.kind] : [],
    ),
  );
  return {
    node: op.owner,
    op: opName(op.definition),
    reason: `${name} has no ${opName(op.definition)} kernel for ${[...types].join(', ')}`,
  };
}

/** Ops on constants alone run once, while planning, which is no fallback. */
function opsWithoutKernel(graph: Graph, backend: Backend): Op[] {
  const constant = new Set(graph.constants);
  return graph.ops.filter((op) => {
    if (op.definition.random || op.inputs.some((input) => input && !constant.has(input)))
      return !backend.hasKernel(op, op.inputs);
    for (const output of op.outputs) constant.add(output);
    return false;
  });
}

/** `given` has, for each input, its type, and its data where the plan is to be made for that. */
export function makePlan(job: Job, given: readonly { type: ValueType; data?: Tensor }[], context: PlanContext): Plan {
  const { backend, without } = context;
  const b = new Specializer(backend, context.folder, !without.has('constant-folding'));
  const inputs = given.map(({ type, data }, i) =>
    data ? b.adopt(data) : b.graph.addInput(job.graph.inputs[i].name, type),
  );
  const outputs = b.inline(job.graph, inputs);
  const variables = new Map(inputs.flatMap((value, i) => (job.reads[i] ? [[value, job.reads[i]] as const] : [])));

  const live = new Set(Array.from(ancestorsOf(outputs), (value) => value.producer));
  const hostOps = [...b.onHost].filter((op) => live.has(op));
  const postponed = [...b.postponed].filter((op) => live.has(op));
  const isIn = (ops: ReadonlySet<Op>) => (value: Value) => !!value.producer && ops.has(value.producer);
  const [isOnHost, isPostponed] = [isIn(b.onHost), isIn(b.postponed)];
  const readBy = (ops: readonly Op[]) => ops.flatMap((op) => op.inputs.filter((input) => input !== undefined));

  // A later part may still read a variable's old contents, so only the last part may overwrite those.
  const isLast = hostOps.length + postponed.length === 0;
  const writesNow = outputs.map((value, i) => {
    const target = job.writes[i];
    return !!target && (isLast || !(isOnHost(value) || isPostponed(value) || job.reads.includes(target)));
  });
  const left = outputs.filter((_, i) => !writesNow[i]);
  const leftWrites = outputs.flatMap((_, i) => (writesNow[i] ? [] : [job.writes[i]]));
  const hasRest = postponed.length > 0 || leftWrites.some(Boolean);
  const handedOn = [...new Set([...readBy(postponed), ...left])].filter(
    (value) => !value.constant && !isPostponed(value),
  );

  const computed = [...new Set([...readBy(hostOps), ...handedOn])].filter(
    (value) => value.producer && !isOnHost(value),
  );
  const stored = outputs.filter((_, i) => writesNow[i]);
  const needed = ancestorsOf([...computed, ...stored]);
  const sources = b.graph.inputs.filter((value) => needed.has(value));
  const graph = optimize(extract(b.graph, { inputs: sources, outputs: [...computed, ...stored] }).graph, without);
  if (backend.name !== 'reference') {
    const plain = [...opsWithoutKernel(graph, backend), ...hostOps.filter((op) => op.subgraphs.length === 0)];
    context.noteFallbacks(plain.map((op) => fallbackOf(op, backend)));
  }
  const bindings = {
    reads: sources.map((value) => variables.get(value)),
    writes: [...computed.map(() => undefined), ...job.writes.filter((_, i) => writesNow[i])],
  };
  const fed = (values: readonly Value[]) => values.filter((value) => !variables.has(value));
  return {
    inputs: fed(inputs),
    randomKeys: new Map([...b.randomKeys].filter(([key]) => needed.has(key) || handedOn.includes(key))),
    variables,
    compiled:
      graph.outputs.length > 0
        ? { segment: backend.compile(graph, bindings), inputs: fed(sources), outputs: computed }
        : undefined,
    hostOps,
    rest: hasRest
      ? {
          graph: extract(b.graph, { inputs: handedOn, outputs: left }).graph,
          byValue: handedOn.map((value) => b.awaited.has(value)),
          reads: handedOn.map((value) => (b.awaited.has(value) ? undefined : variables.get(value))),
          writes: leftWrites,
        }
      : undefined,
    results: hasRest ? handedOn.filter((value) => b.awaited.has(value) || !variables.has(value)) : left,
  };
}
