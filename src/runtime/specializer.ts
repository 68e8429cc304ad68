/** The first stage of planning. */

import type { PlanBuilder, Repetition } from '../ir/builder.js';
import { opName } from '../ir/definition.js';
import { blaming, fail, OnnxgradError } from '../ir/errors.js';
import { ancestorsOf, extract } from '../ir/extract.js';
import { Graph, type Op, type Value } from '../ir/graph.js';
import { describe, type Inferred, isFoldable } from '../ir/inference.js';
import { type Dim, isStatic, type Shape, sizeOf } from '../ir/shape.js';
import { bindTypes } from '../ir/signature.js';
import { checkDims, type Data, type Tensor } from '../ir/tensor.js';
import type { ValueType } from '../ir/value-type.js';
import { RepeatOp } from '../ops/control/repeat.js';
import { RandomKeyOp } from '../ops/random/uniform.js';
import { knownItems } from '../ops/sequence/items.js';
import { computationKey } from '../passes/common-subexpressions.js';
import { optimize } from '../passes/optimize.js';
import { recognize } from '../passes/recognize/index.js';
import type { Backend } from './backend.js';
import { type ConstantFolder, prefersKernel } from './constant-folder.js';
import { evaluateOp } from './evaluate.js';
import { opsWithoutKernel } from './fallbacks.js';
import { SizedBuilder } from './sizes/builder.js';
import type { Sized, SizeInference } from './sizes/inference.js';
import { dependsOnSizes, type SizeTensor, SizeTensorOp, sizeTensorOf } from './sizes/sizes.js';

export interface PlanContext {
  readonly backend: Backend;
  readonly folder: ConstantFolder;
  readonly without: ReadonlySet<string>;
}

/** A loop that may end early gets room for all its trips, unless that is more elements than this. */
const MOST_SPARE_ROOM = 2 ** 24;

/** A body is copied once for each trip that is unrolled, and any graph once for each of its plans. */
const recognized = new WeakMap<Graph, Graph | undefined>();

/** Whether a value can live in a backend's memory. */
const isNumeric = (type: ValueType): boolean => type.kind === 'tensor' && type.dtype !== 'string';
/** Whether each size is there before any kernel runs. */
const isSized = (type: ValueType): boolean => type.kind === 'tensor' && !!type.shape?.every((dim) => dim !== null);
const hasCode = (error: unknown, code?: string): boolean =>
  error instanceof OnnxgradError && (code === undefined || error.code === code);

/**
 * Copies a graph into the ops that a backend runs. What follows from constants is computed on the spot, what follows from
 * sizes becomes a size tensor, and each other op is expanded until the backend has a kernel for it. Ops that must wait for
 * data are added as they are, and listed.
 */
export class Specializer extends SizedBuilder implements PlanBuilder {
  /** Ops that run in plain TypeScript once the compiled part has: sequences, strings, shapes that depend on data. */
  readonly onHost = new Set<Op>();
  /** Ops that can be planned only after those, or once the compiled part has given the values in `awaited`. */
  readonly postponed = new Set<Op>();
  readonly awaited = new Set<Value>();
  /** Inputs that the runtime feeds itself, each with the seed that its op asked for. */
  readonly randomKeys = new Map<Value, number | undefined>();
  readonly #sizeValues = new Map<SizeTensor, Value>();
  readonly #hostResults = new Map<string, readonly Value[]>();
  #owner: string | undefined;

  constructor(
    sizes: SizeInference,
    private readonly context: PlanContext,
    /** All that has been folded. Other plans can share it for as long as this one holds it. */
    readonly folded: (readonly Data[])[] = [],
  ) {
    super(sizes);
  }

  get runsLoops(): boolean {
    return this.context.backend.bindsSizes;
  }

  assumeEqual(left: Dim, right: Dim): boolean {
    return this.sizes.assumeEqual(left, right);
  }

  sizesOf(shape: Shape): Value {
    return this.sizeValue(this.sizes.tensorOfShape(shape));
  }

  /** The value that stands for a size tensor. It is a constant if no run can change it. */
  sizeValue(tensor: SizeTensor): Value {
    const fixed = this.sizes.fixedContents(tensor);
    if (fixed) return this.adopt(fixed);
    if (!this.#sizeValues.has(tensor)) {
      const op = Object.assign(new SizeTensorOp(tensor), { name: this.freshName('sizes') });
      this.#sizeValues.set(tensor, this.connect(op, [], this.infer(op, []))[0]);
    }
    return this.#sizeValues.get(tensor) as Value;
  }

  /** The main graph comes through here, and so does each branch and each body. */
  override inline(graph: Graph, inputs: readonly Value[]): Value[] {
    if (this.context.without.has('recognize')) return super.inline(graph, inputs);
    if (!recognized.has(graph)) recognized.set(graph, recognize(graph)?.graph);
    return super.inline(recognized.get(graph) ?? graph, inputs);
  }

  protected override place(op: Op, inputs: Op['inputs']): readonly Value[] {
    const outer = this.#owner;
    // A node that is copied from a subgraph is a node of the model too.
    op.owner ||= (op.origin ? undefined : outer) ?? op.name;
    this.#owner = op.owner;
    try {
      return this.#route(op, inputs);
    } finally {
      this.#owner = outer;
    }
  }

  #route(op: Op, inputs: Op['inputs']): readonly Value[] {
    const given = inputs.filter((input) => input !== undefined);
    const comesFrom = (ops: ReadonlySet<Op>, { producer }: Value) => !!producer && ops.has(producer);
    if (given.some((value) => comesFrom(this.postponed, value))) return this.#setAside(op, inputs, this.postponed);
    const needsHost = !!op.evaluate && given.some(({ type }) => !isNumeric(type));
    // A sequence whose items are values of the plan need not be waited for: its readers take those.
    const isLate = (value: Value) => comesFrom(this.onHost, value) && !knownItems(value);
    if (given.some(isLate)) return this.#setAside(op, inputs, needsHost ? this.onHost : this.postponed);
    const isData = (input: Value | undefined) => input && !input.known && !sizeTensorOf(input);
    const unknown = inputs.filter((input, position) => isData(input) && op.needsValue(position, inputs.length));
    if (unknown.length === 0) return this.#lowerOrPin(op, inputs, needsHost);
    for (const value of unknown) this.awaited.add(value as Value);
    return this.#setAside(op, inputs, this.postponed);
  }

  #setAside(op: Op, inputs: Op['inputs'], list: Set<Op>): readonly Value[] {
    // Their types are hints, which may come from a file's declarations. What is wrong shows once the data is there.
    const inferred = this.inferLoosely(op, inputs);
    list.add(op);
    return this.#add(op, inputs, inferred);
  }

  #add(op: Op, inputs: Op['inputs'], inferred: readonly Inferred[], graph = this.graph): readonly Value[] {
    return graph.addOp(op, inputs, this.portsFor(op, inferred));
  }

  /** An input as the guards so far leave it. With `pins`, it keeps the sample's shape and size contents from now on. */
  #settled(input: Value, pins: boolean): Value {
    if (!dependsOnSizes(input)) return input;
    if (pins) this.sizes.pin(input);
    this.sizes.settle(input);
    const tensor = sizeTensorOf(input);
    return tensor ? this.sizeValue(tensor) : input;
  }

  /** Values that shape the graph itself, such as axes, are pinned. So is all that an op turns out to need as numbers. */
  #lowerOrPin(op: Op, given: Op['inputs'], needsHost: boolean): readonly Value[] {
    const shapesGraph = (position: number) => op.needsValue(position, given.length) && !op.takesSizes(position);
    const inputs = given.map((input, position) => input && this.#settled(input, shapesGraph(position)));
    try {
      return this.#lower(op, inputs, needsHost);
    } catch (error) {
      if (!hasCode(error, 'UNKNOWN_SHAPE') || !inputs.some(dependsOnSizes)) throw error;
      const pinned = inputs.map((input) => input && this.#settled(input, true));
      return this.#lower(op, pinned, needsHost);
    }
  }

  #lower(op: Op, inputs: Op['inputs'], needsHost: boolean): readonly Value[] {
    if (op instanceof RandomKeyOp) {
      const key = this.graph.addInput(this.freshName('key'), op.setup()[0]);
      this.randomKeys.set(key, op.attrs.seed);
      return [key];
    }
    const subject = () => describe(op, inputs);
    const inferred = op.setup ? this.infer(op, inputs) : void blaming(subject, () => bindTypes(op, inputs));
    if (inferred?.every(({ known, contents }) => known ?? contents))
      return inferred.map((sized) => this.#valueOf(sized));
    const stated = (inferred ?? []).map(({ type }) => type);
    for (const type of op.subgraphs.length === 0 ? stated : []) {
      if (type.kind === 'tensor' && isStatic(type.shape))
        blaming(subject, () => checkDims(type.dtype, type.shape as number[]));
    }
    const rewritten = (method: 'specialize' | 'expand') =>
      blaming(
        () => String(op),
        () => this.expandOp(op, () => op[method]?.(this, op.nameInputs(inputs), stated)),
      )?.slice(0, op.outputCount);
    const specialized = op.specialize && rewritten('specialize');
    if (specialized) return specialized;

    // Only a `setup()` can check a run's sizes for a kernel.
    const isChecked = !!op.setup || !inputs.some(dependsOnSizes);
    const hasKernel =
      isChecked && !needsHost && op.subgraphs.length === 0 && this.context.backend.hasKernel(op, inputs);
    const isKnown = isFoldable(op, inputs);
    if (!hasKernel && !isKnown && op.expand) return rewritten('expand') as Value[];
    // An expansion of known inputs folds op by op, where there is no `evaluate()` to do it at once.
    if (!op.evaluate && op.expand && inputs.every((input) => !input || input.known))
      return rewritten('expand') as Value[];
    if (!hasKernel && !op.evaluate)
      fail('UNSUPPORTED_OP', `${subject()}: ${opName(op.definition)} has no implementation.`);

    const results = inferred ?? this.infer(op, inputs);
    const types = results.map(({ type }) => type);
    const leavesToKernel =
      hasKernel && (this.context.without.has('constant-folding') || prefersKernel(op, inputs, types));
    if (isKnown && types.every(({ kind }) => kind === 'tensor') && !leavesToKernel)
      return this.#fold(op, inputs, results);
    const fitsBackend =
      !needsHost && op.subgraphs.length === 0 && types.every((type) => isNumeric(type) && isSized(type));
    return fitsBackend ? this.#add(op, inputs, results) : this.#addOnHost(op, inputs, results);
  }

  /** Exporters write the same NonZero for each tensor that a mask selects from. As one op, it also gives one unknown size. */
  #addOnHost(op: Op, inputs: Op['inputs'], inferred: readonly Inferred[]): readonly Value[] {
    const key = this.context.without.has('common-subexpressions') ? undefined : computationKey(op, inputs);
    const twin = key && this.#hostResults.get(key);
    if (twin) return twin;
    this.onHost.add(op);
    const outputs = this.#add(op, inputs, inferred);
    if (key) this.#hostResults.set(key, outputs);
    return outputs;
  }

  #valueOf({ known, contents }: Sized): Value {
    return known ? this.adopt(known) : this.sizeValue(contents as SizeTensor);
  }

  #fold(op: Op, inputs: Op['inputs'], inferred: readonly Inferred[]): Value[] {
    // The copy is connected in a graph that is thrown away, to stand-ins, so that it is among no value's uses.
    const scratch = new Graph();
    const standIns = inputs.map((input) => input && scratch.addInput(input.name, input.type).knowing(input));
    this.#add(op, standIns, inferred, scratch);
    const data = inputs.map((input) => input?.known);
    const results = this.context.folder.fold(op, inputs, () => evaluateOp(op, data));
    this.folded.push(results);
    return inferred.map((_, position) => this.adopt(results[position] as Tensor));
  }

  repeat(loop: Repetition): readonly Value[] | undefined {
    if (!this.runsLoops || ![...loop.carried, ...loop.captures].every(({ type }) => isNumeric(type))) return undefined;
    const isPassed = (value: Value) => !value.known && !sizeTensorOf(value);
    const body = this.#planBody(loop, isPassed);
    if (!body) return undefined;
    const rows = body.outputs.slice(loop.carried.length);
    const room = (row: Value) => sizeOf(this.sizes.sample.dims([loop.limit ?? Infinity, ...row.shape]));
    if (!loop.isCounted && rows.some((row) => !(room(row) <= MOST_SPARE_ROOM))) return undefined;
    const op = Object.assign(new RepeatOp(body, loop), { name: this.freshName('Repeat'), owner: this.#owner });
    const inputs = [...loop.carried, ...loop.captures.filter(isPassed)];
    return this.#add(op, inputs, this.infer(op, inputs));
  }

  /** Gives nothing unless kernels alone run the body, and it keeps the shapes of what it carries. */
  #planBody({ carried, captures, trip }: Repetition, isPassed: (value: Value) => boolean): Graph | undefined {
    const { backend } = this.context;
    const inner = new Specializer(this.sizes, this.context, this.folded);
    inner.#owner = this.#owner;
    const input = ({ type }: Value) => inner.graph.addInput(inner.freshName('input'), type);
    const formals = carried.map(input);
    const captured = captures.map((value) => {
      if (isPassed(value)) return input(value);
      return inner.#valueOf({ ...value, contents: sizeTensorOf(value) });
    });
    try {
      inner.graph.outputs = trip(inner, formals, captured);
    } catch (error) {
      // If there is a trip at all, running it says what is wrong.
      if (hasCode(error)) return undefined;
      throw error;
    }
    const { outputs } = inner.graph;
    const waits = ({ producer }: Value) => !!producer && (inner.onHost.has(producer) || inner.postponed.has(producer));
    if (inner.randomKeys.size > 0 || [...ancestorsOf(outputs)].some(waits)) return undefined;
    const keepsShape = ({ dtype, shape }: Value, next: Value) =>
      isNumeric(next.type) &&
      next.dtype === dtype &&
      next.rank === shape.length &&
      shape.every((dim, axis) => this.assumeEqual(dim, next.shape[axis]));
    if (!carried.every((value, position) => keepsShape(value, outputs[position]))) return undefined;
    const body = optimize(extract(inner.graph).graph, this.context, () => new SizedBuilder(this.sizes));
    return opsWithoutKernel(body, backend).length === 0 ? body : undefined;
  }
}
