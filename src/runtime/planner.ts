/** Turns a job into a plan, in four stages: specialize, partition, optimize, compile. */
import { byteLength } from '../ir/dtype.js';
import { OnnxgradError } from '../ir/errors.js';
import { ancestorsOf, extract } from '../ir/extract.js';
import type { Graph, Op, Value } from '../ir/graph.js';
import { LARGEST_FOLDED } from '../ir/inference.js';
import { type Data, isMap, Tensor } from '../ir/tensor.js';
import { tensorType, typeOfData } from '../ir/value-type.js';
import { optimize } from '../passes/optimize.js';
import type { Segment, State, Variable } from './backend.js';
import { type Fallback, fallbackOf, opsWithoutKernel } from './fallbacks.js';
import type { Job } from './job.js';
import { partition, type Result, type Variables } from './partition.js';
import { SizedBuilder } from './sizes/builder.js';
import { SizeInference } from './sizes/inference.js';
import type { Pattern, SizeProgram } from './sizes/program.js';
import { type PlanContext, Specializer } from './specializer.js';

/** One input of the run that a plan is made for. */
export interface Given {
  readonly data: Data | Variable | State;
  /** Set if the plan is only ever run on this very tensor. */
  readonly isConstant: boolean;
}

/** The part of a plan that its backend runs. */
export interface CompiledPart {
  readonly segment: Segment;
  readonly inputs: readonly Value[];
  readonly outputs: readonly Value[];
  readonly stored: readonly Result[];
}

/** Serves all runs whose sizes its program accepts. Its values are those of the specialized graph. */
export interface Plan {
  readonly program: SizeProgram;
  /** One for each of the job's inputs that is not a variable. */
  readonly inputs: readonly Value[];
  readonly randomKeys: ReadonlyMap<Value, number | undefined>;
  readonly variables: Variables;
  readonly compiled: CompiledPart | undefined;
  readonly hostOps: readonly Op[];
  /** What could not be planned yet. It gives the plan's results, from `results`. */
  readonly rest: Job | undefined;
  readonly results: readonly Value[];
  /** What the host ops and `results` take. */
  readonly usedLater: readonly Value[];
  /** Other plans share these for as long as this one holds them. */
  readonly folded: readonly (readonly Data[])[];
  /** About what keeping it costs, without the weights. */
  readonly heldBytes: number;
}

export interface PlanRequest extends PlanContext {
  /** May throw, to refuse the plan before anything is compiled. */
  noteFallbacks(fallbacks: readonly Fallback[]): void;
}

/** A node with its values, in the specialized graph and in the optimized one. Measured on transformers. */
const BYTES_OF_A_NODE = 4096;

/** Whether an input whose contents decide shapes is small enough to be a size tensor. Any other is a constant of its plan. */
export const isSizeTensor = (data: Tensor): boolean => data.size <= LARGEST_FOLDED && data.type !== 'string';

/** Adds the value of one input, and gives what later runs have to match. With `open`, its sizes are symbols. */
function addInput(b: Specializer, declared: Value, given: Given, byValue: boolean, open: boolean): [Value, Pattern?] {
  const { data } = given;
  if (given.isConstant) return [b.adopt(data as Tensor)];
  if (data === null || Array.isArray(data) || isMap(data)) {
    const type = declared.type.kind === 'unknown' ? typeOfData(data as Data) : declared.type;
    return [b.graph.addInput(declared.name, type)];
  }
  const { type, dims } = data as Tensor | Variable;
  if (byValue && data instanceof Tensor) {
    const contents = b.sizes.inputTensor(data, declared.entries);
    if (!open) b.sizes.pinTensor(contents);
    return [b.sizeValue(contents), { shape: dims, contents }];
  }
  const shape = open ? b.sizes.inputShape(dims, declared.maybeShape) : dims;
  return [b.graph.addInput(declared.name, tensorType(type, shape)), { shape }];
}

/** All of a plan but its segment, which is still a graph. */
type Draft = Omit<Plan, 'compiled'> & Omit<CompiledPart, 'segment' | 'inputs'> & { graph: Graph; sources: Value[] };

function draft(job: Job, given: readonly Given[], context: PlanContext, open: boolean): Draft {
  const sizes = new SizeInference();
  const b = new Specializer(sizes, context);
  b.reserveNames(job.graph.inputs.map(({ name }) => name));
  const inputs = job.graph.inputs.map((declared, position) => {
    const [value, pattern] = addInput(b, declared, given[position], job.byValue[position], open);
    sizes.program.inputs.push(pattern);
    return value;
  });
  const results = b.inline(job.graph, inputs).map((value, position) => ({ value, variable: job.writes[position] }));
  for (const value of b.graph.values()) sizes.settle(value);

  const variables = new Map(inputs.flatMap((value, i) => (job.reads[i] ? [[value, job.reads[i]] as const] : [])));
  const { computed, stored, hostOps, rest, handedOn } = partition(b, results, variables);

  const outputs = [...computed, ...stored.map(({ value }) => value)];
  const needed = ancestorsOf(outputs);
  const sources = b.graph.inputs.filter((value) => needed.has(value));
  const newBuilder = () => new SizedBuilder(sizes);
  const graph = optimize(extract(b.graph, { inputs: sources, outputs }).graph, context, newBuilder);
  newBuilder().guard(graph);

  const usedLater = [...new Set([...hostOps.flatMap((op) => op.inputs), ...handedOn])].filter((value) => !!value);
  const foldedBytes = b.folded.flat().map((data) => byteLength((data as Tensor).type, (data as Tensor).size) || 0);
  const heldBytes = foldedBytes.reduce((sum, bytes) => sum + bytes, BYTES_OF_A_NODE * (b.graph.ops.length + 1));
  // Large results cause a full collection every few runs, which takes as long as the heap is large.
  b.graph.dismantle();
  return {
    program: sizes.program,
    inputs: inputs.filter((value) => !variables.has(value)),
    randomKeys: new Map([...b.randomKeys].filter(([key]) => needed.has(key) || usedLater.includes(key))),
    variables,
    graph,
    sources,
    outputs: computed,
    stored,
    hostOps,
    rest,
    results: handedOn,
    usedLater,
    folded: b.folded,
    heldBytes,
  };
}

function draftForAnySizes(job: Job, given: readonly Given[], context: PlanContext): Draft {
  if (!context.backend.bindsSizes || context.without.has('open-sizes')) return draft(job, given, context, false);
  try {
    return draft(job, given, context, true);
  } catch (error) {
    if (!(error instanceof OnnxgradError)) throw error;
    // With numbers in place of symbols, the error names the shapes that the user fed.
    return draft(job, given, context, false);
  }
}

export function makePlan(job: Job, given: readonly Given[], request: PlanRequest): Plan {
  const { backend } = request;
  const { graph, sources, outputs, stored, ...plan } = draftForAnySizes(job, given, request);
  if (backend.compilesKernels) {
    const plain = [...opsWithoutKernel(graph, backend), ...plan.hostOps.filter((op) => op.subgraphs.length === 0)];
    request.noteFallbacks(plain.map((op) => fallbackOf(op, backend)));
  }
  if (graph.outputs.length === 0) return { ...plan, compiled: undefined };
  const segment = backend.compile(graph, {
    reads: sources.map((value) => plan.variables.get(value)),
    writes: [...outputs.map(() => undefined), ...stored.map(({ variable }) => variable)],
  });
  const inputs = sources.filter((value) => !plan.variables.has(value));
  return { ...plan, compiled: { segment, inputs, outputs, stored } };
}
