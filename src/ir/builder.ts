import { opName } from './definition.js';
import { type DType, isDType } from './dtype.js';
import type { Element } from './elements.js';
import { blaming, fail, quote } from './errors.js';
import { Graph, type Op, type Phase, Value } from './graph.js';
import { foldIfSmall, type Inferred, inferOutputs, LARGEST_FOLDED } from './inference.js';
import { initialize, type ParameterInit } from './initializers.js';
import { checkLimit } from './limits.js';
import { type Feeds, Model, type TensorLike, toTensor } from './model.js';
import { withPorts } from './ports.js';
import { mixKey, Random } from './random.js';
import { type Dim, type Shape, sameShape } from './shape.js';
import { defaultOutputCount, literalType } from './signature.js';
import { type Nested, Tensor, tensor } from './tensor.js';
import { copyOf } from './tensor-tools.js';
import { formatType, tensorType, type ValueType } from './value-type.js';

declare module './graph.js' {
  interface Op {
    /** Builds the same results from other ops. It should also work where sizes are known only at run time. */
    expand?(b: GraphBuilder, inputs: object): readonly Value[];
    /**
     * Tried first when a plan is made. Each size is a number or a symbol by then, in `results` too, and `byValue` inputs
     * are known unless they hold sizes. Gives nothing to leave the op as it is. @internal
     */
    specialize?(b: PlanBuilder, inputs: object, results: readonly ValueType[]): readonly Value[] | undefined;
  }
}

/** A loop whose values keep their shapes from trip to trip. */
export interface Repetition {
  /** The first is a bool that says whether there is another trip, and the second counts the trips from 0. */
  readonly carried: readonly Value[];
  readonly captures: readonly Value[];
  /** The most trips that there can be. Without it, the body can stack nothing. */
  readonly limit: Dim | undefined;
  /** Whether there are always that many. */
  readonly isCounted: boolean;
  /** For each stack, whether it is filled from its last row up. */
  readonly reversed: readonly boolean[];
  /** Gives the next carried values, and then a row for each stack. */
  trip(b: PlanBuilder, carried: readonly Value[], captures: readonly Value[]): readonly Value[];
}

/** What the planner's builder can do besides. */
export interface PlanBuilder extends GraphBuilder {
  /** Whether the backend can run a loop by itself. */
  readonly runsLoops: boolean;
  /** Sizes of the plan, as an int64 vector. */
  sizesOf(shape: Shape): Value;
  /** Makes the plan hold only where two sizes are equal. Gives false if they differ in the run at hand. */
  assumeEqual(left: Dim, right: Dim): boolean;
  /** Gives the last carried values and the stacks, or nothing if the backend cannot run this loop by itself. */
  repeat(loop: Repetition): readonly Value[] | undefined;
}

/** What an op's input may be given as. Plain values become a constant of the type that the op expects there. */
export type Operand = Value | Tensor | Nested<Element>;

/** Starts the tag of the ops in one `recompute` scope. */
export const RECOMPUTE_TAG = 'recompute:';

/** The builder's method for each op. Each family of ops merges its own in, and so may a custom op. */
// biome-ignore lint/suspicious/noEmptyInterface: declaration merging fills it
export interface OpMethods {}
export interface GraphBuilder extends OpMethods {}

/** Builds a graph, and infers each value's type and shape as it goes, so that a mistake throws on its own line. */
// biome-ignore lint/suspicious/noUnsafeDeclarationMerging: registering an op installs its method
export class GraphBuilder {
  /** @internal */ readonly graph = new Graph();
  /** Given to the ops that are added from now on. @internal */ phase: Phase = 'forward';
  /** @internal */ tags: readonly string[] = [];
  /** Whether an op that cannot run on its inputs is let through, as in a branch that may never be taken. @internal */
  lenient = false;
  readonly #seed: number;
  readonly #names = new Set<string>();
  readonly #counts = new Map<string, number>();
  readonly #literals = new Map<string, Value>();
  readonly #givenNames = new Set<Value>();
  #prefix = '';
  #isReusing = false;
  #outer: GraphBuilder | undefined;
  /** For each outer value that this subgraph uses, the input that stands for it. */
  readonly #captures = new Map<Value, Value>();
  /** For each subgraph made here, the values of this graph that it captures. */
  readonly #captured = new WeakMap<Graph, readonly Value[]>();

  /** `seed` decides the parameters that the builder draws. It is 0 by default. */
  constructor({ seed = 0 }: { seed?: number } = {}) {
    this.#seed = seed;
  }

  /** Declares an input. An entry of `shape` is a size, a name such as `'batch'`, or `null`. */
  input(name: string, type: DType, shape: Shape): Value {
    if (!isDType(type))
      fail('INVALID_ARGUMENT', `the input ${quote(name)} has no element type: ${quote(String(type))}.`);
    const isDim = (dim: unknown) =>
      dim === null || (typeof dim === 'string' ? dim !== '' : Number.isInteger(dim) && Number(dim) >= 0);
    if (!Array.isArray(shape) || !shape.every(isDim)) {
      fail('INVALID_ARGUMENT', `the shape of the input ${quote(name)} must list sizes, names or null, not ${shape}.`);
    }
    checkLimit('rank', shape.length, `the rank of the input ${quote(name)}`);
    return this.graph.addInput(this.claimName(name), tensorType(type, [...shape]));
  }

  /** Adds a weight: a copy of a tensor, or one drawn from the builder's seed and the weight's name. */
  parameter(name: string, initial: TensorLike | ParameterInit): Value {
    if (this.#isReusing) return this.#earlierParameter(name, initial as ParameterInit);
    if (this.#outer) return this.#lift(this.#outer.parameter(this.#prefix + name, initial));
    const fullName = this.claimName(this.#prefix + name);
    const random = () => new Random(this.#seed, mixKey(...Array.from(fullName, (letter) => letter.charCodeAt(0))));
    const data = blaming(
      () => `the parameter ${quote(fullName)}`,
      () =>
        typeof initial === 'object' && 'init' in initial ? initialize(initial, random()) : copyOf(toTensor(initial)),
    );
    return Object.assign(this.graph.addConstant(fullName, data), { isParameter: true, known: undefined });
  }

  /** Runs `work`, in which `parameter` gives the weights that were added under those names before. @internal */
  reusing<T>(work: () => T): T {
    const outer = this.#isReusing;
    this.#isReusing = true;
    try {
      return work();
    } finally {
      this.#isReusing = outer;
    }
  }

  #earlierParameter(name: string, { dims, type = 'float32' }: ParameterInit): Value {
    const { builder, prefix } = this.outermost;
    const earlier = builder.graph.constants.find((value) => value.name === prefix + name);
    if (!earlier) fail('UNKNOWN_NAME', `there is no weight ${quote(prefix + name)} to reuse.`);
    if (earlier.dtype !== type || !sameShape(earlier.shape, dims))
      fail('SHAPE_MISMATCH', `it cannot reuse ${earlier}, as it needs ${formatType(tensorType(type, dims))}.`);
    return earlier;
  }

  /** The builder of the main graph, which holds the weights, and what their names start with here. @internal */
  get outermost(): { builder: GraphBuilder; prefix: string } {
    const { builder, prefix } = this.#outer?.outermost ?? { builder: this, prefix: '' };
    return { builder, prefix: prefix + this.#prefix };
  }

  /** Adds a constant that is not trained. Plain numbers are float32, unless `type` says otherwise. */
  constant(data: Tensor | Nested<Element>, type?: DType): Value {
    if (data instanceof Tensor) return this.adopt(copyOf(data));
    const made = tensor(data, type);
    if (made.size > LARGEST_FOLDED || made.type === 'string') return this.adopt(made);
    const key = `${made.type}[${made.dims}]${Array.from(made.data as ArrayLike<number>, (x) => (Object.is(x, -0) ? '-0' : x))}`;
    const value = this.#literals.get(key) ?? this.adopt(made);
    this.#literals.set(key, value);
    return value;
  }

  /** Adds a constant without copying its data, which must never change. @internal */
  adopt(data: Tensor): Value {
    return this.graph.addConstant(this.freshName('constant'), data);
  }

  /** Runs `work`, and puts `name/` before the names of the nodes and parameters that it adds. */
  scope<T>(name: string, work: () => T): T {
    const outer = this.#prefix;
    this.#prefix = `${outer}${name}/`;
    try {
      return work();
    } finally {
      this.#prefix = outer;
    }
  }

  /** @internal */
  scopedName(name: string): string {
    return this.#prefix + name;
  }

  /** Runs `work`, and marks the ops that it adds. @internal */
  tagging<T>(tags: readonly string[], work: () => T): T {
    const outer = this.tags;
    this.tags = [...new Set([...outer, ...tags])];
    try {
      return work();
    } finally {
      this.tags = outer;
    }
  }

  /**
   * Runs `work`, and marks the values inside it to be computed again in the backward pass instead of being kept.
   * Those that are used outside it are kept.
   */
  recompute<T>(work: () => T): T {
    return this.tagging([`${RECOMPUTE_TAG}${this.freshName('segment')}`], work);
  }

  /** Names a computed value, so that it can be fetched, differentiated or cut at. */
  named(name: string, value: Value): Value {
    if (!value.producer) fail('INVALID_ARGUMENT', `${value} is an input or a constant, and keeps its name.`);
    value.name = this.claimName(this.#prefix + name);
    this.#givenNames.add(value);
    return value;
  }

  /** Takes a name that has to be free. @internal */
  claimName(name: string): string {
    if (typeof name !== 'string' || name === '') fail('INVALID_ARGUMENT', 'a name must be a string that is not empty.');
    if (this.#names.has(name)) fail('NAME_CLASH', `the graph already has a value named ${quote(name)}.`);
    this.#names.add(name);
    return name;
  }

  /** Takes `name` if it is free, and else one like it. @internal */
  claimLike(name: string): string {
    let free = name;
    for (let count = 1; this.#names.has(free); count++) free = `${name}_${count}`;
    return this.claimName(free);
  }

  /** Keeps made-up names clear of these, which the caller then gives to values itself. @internal */
  reserveNames(names: Iterable<string>): void {
    for (const name of names) this.#names.add(name);
  }

  /** @internal */
  freshName(hint: string): string {
    const stem = this.#prefix + hint;
    let count = this.#counts.get(stem) ?? 0;
    while (this.#names.has(`${stem}_${count}`)) count++;
    this.#counts.set(stem, count + 1);
    return this.claimName(`${stem}_${count}`);
  }

  /**
   * Adds an op that is in no graph yet. The typed methods (`b.abs(x)`) call this; call it yourself to get an op's
   * optional outputs.
   */
  append(op: Op, operands: readonly (Operand | undefined)[], outputCount?: number): readonly Value[] {
    op.outputCount = outputCount ?? defaultOutputCount(op.definition);
    op.name ||= this.freshName(op.definition.type);
    op.phase = this.phase;
    op.tags = this.tags;
    const given = operands.map((operand) => (operand instanceof Tensor ? this.constant(operand) : operand));
    const values = given.map((operand) => (operand instanceof Value ? operand : undefined));
    const inputs = given.map((operand, position) => {
      if (operand === undefined || operand instanceof Value) return operand;
      return blaming(
        () => String(op),
        () => this.constant(operand, literalType(op.definition, position, values)),
      );
    });
    while (inputs.length > 0 && !inputs.at(-1)) inputs.pop();
    const captured = op.subgraphs.flatMap((graph) => this.capturesOf(graph));
    return this.place(
      op,
      [...inputs, ...captured].map((input) => input && this.#lift(input)),
    );
  }

  /** Adds a copy of an op of another graph. `inputs` has the values that its subgraphs capture too. @internal */
  copy(op: Op, inputs: Op['inputs']): readonly Value[] {
    const copy = op.clone();
    if (this.phase !== 'forward') copy.phase = this.phase;
    if (this.tags.length > 0) copy.tags = [...new Set([...op.tags, ...this.tags])];
    return this.place(
      copy,
      inputs.map((input) => input && this.#lift(input)),
    );
  }

  /** Adds the expansion of an op, in the op's name, phase and marks. @internal */
  expandOp<T>(op: Op, expand: () => T): T {
    const outer = [this.#prefix, this.phase, this.tags] as const;
    [this.#prefix, this.phase, this.tags] = [`${op.name}/`, op.phase, op.tags];
    try {
      return expand();
    } finally {
      [this.#prefix, this.phase, this.tags] = outer;
    }
  }

  /** Adds copies of a graph's ops, on these inputs. Gives its outputs. @internal */
  inline(graph: Graph, inputs: readonly Value[]): Value[] {
    const copies = new Map(graph.inputs.map((input, position) => [input, inputs[position]]));
    const copyOf = (value: Value) => copies.get(value) as Value;
    for (const value of graph.constants) copies.set(value, this.adopt(value.constant as Tensor));
    for (const op of graph.ops) {
      const made = this.copy(
        op,
        op.inputs.map((input) => input && copyOf(input)),
      );
      op.outputs.forEach((output, position) => void copies.set(output, keepRank(made[position], output)));
    }
    return graph.outputs.map(copyOf);
  }

  /** Every op passes through here. A subclass steps in to expand or to fold it. @internal */
  protected place(op: Op, inputs: Op['inputs']): readonly Value[] {
    return this.connect(op, inputs, this.infer(op, inputs));
  }

  /** @internal */
  protected connect(op: Op, inputs: Op['inputs'], inferred: readonly Inferred[]): readonly Value[] {
    const ports = this.portsFor(op, inferred);
    const outputs = this.graph.addOp(op, inputs, ports).map((value, position) => value.knowing(inferred[position]));
    foldIfSmall(op, this.lenient);
    return outputs;
  }

  /** @internal */
  protected portsFor(op: Op, inferred: readonly Inferred[]): Pick<Value, 'name' | 'type'>[] {
    checkLimit('nodes', this.graph.ops.length, 'the number of nodes');
    return inferred.map(({ type }) => ({ name: this.freshName(op.definition.type.toLowerCase()), type }));
  }

  /** @internal */
  protected infer(op: Op, inputs: Op['inputs'], lenient: boolean = this.lenient): readonly Inferred[] {
    return inferOutputs(op, inputs, lenient, inferByExpansion);
  }

  /**
   * Builds a graph for an attribute of an op that this builder is about to get. `body` may use values of the graphs
   * around it: they are captured. @internal
   */
  subgraph(
    inputs: readonly ValueType[],
    body: (b: GraphBuilder, inputs: readonly Value[]) => readonly Value[],
    inner: GraphBuilder = new GraphBuilder(),
  ): Graph {
    inner.#outer = this;
    inner.lenient = true;
    inner.phase = this.phase;
    inner.tags = this.tags;
    const formals = inputs.map((type) => inner.graph.addInput(inner.freshName('input'), type));
    inner.graph.outputs = body(inner, formals).map((output) => inner.#lift(output));
    inner.graph.captureCount = inner.#captures.size;
    this.#captured.set(inner.graph, [...inner.#captures.keys()]);
    return inner.graph;
  }

  /** The values of this graph that a subgraph made by `subgraph()` captures. @internal */
  capturesOf(graph: Graph): readonly Value[] {
    return this.#captured.get(graph) ?? fail('INVALID_GRAPH', 'a subgraph comes from another builder.');
  }

  #lift(value: Value): Value {
    if (value.graph === this.graph) return value;
    if (!this.#outer) fail('INVALID_GRAPH', `${value} comes from another builder.`);
    const outer = this.#outer.#lift(value);
    const input =
      this.#captures.get(outer) ?? this.graph.addInput(this.freshName('captured'), outer.type).knowing(outer);
    this.#captures.set(outer, input);
    return input;
  }

  /**
   * Makes a model that gives these values, under their keys. The builder can go on afterwards.
   * Listing the inputs under their names leaves out all others, and gives the model's feeds a type.
   */
  build<Out extends Record<string, Value>, In extends Record<string, Value> = never>(
    outputs: Out,
    { inputs }: { inputs?: In } = {},
  ): Model<[In] extends [never] ? Feeds : Record<keyof In, TensorLike>, Record<keyof Out, Tensor>> {
    const named = (record: Record<string, Value>) =>
      Object.entries(record ?? {}).map(([name, value]) => {
        if (!(value instanceof Value) || name === '')
          fail('INVALID_ARGUMENT', `${quote(name)} is no named value of a builder.`);
        return { name, value: this.#lift(value) };
      });
    const results = named(outputs);
    if (results.length === 0) fail('INVALID_ARGUMENT', 'a model needs at least one output: build({ name: value }).');
    const graph = withPorts(this.graph, inputs && named(inputs), results, this.#givenNames);
    return new Model(graph, { outputs: results.map(({ name }) => ({ name })) });
  }
}

/** A graph may know a rank that inference does not, from a later op that demands it. @internal */
export function keepRank(copy: Value, { maybeShape }: Value): Value {
  const { type } = copy;
  if (maybeShape && type.kind === 'tensor' && !type.shape) copy.type = { ...type, shape: maybeShape.map(() => null) };
  return copy;
}

function inferByExpansion(op: Op, inputs: Op['inputs']): readonly Inferred[] {
  const scratch = new GraphBuilder();
  const standIns = inputs.map((input) => input && scratch.graph.addInput(input.name, input.type).knowing(input));
  if (!op.expand) throw new TypeError(`${opName(op.definition)} needs a setup() or an expand()`);
  return op.expand(scratch, op.nameInputs(standIns));
}
