/** The three classes that point at each other: values, the ops that make and use them, and the graphs they are in. */
import { type AttributeHelper, attributeHelper, resolveAttributes } from './attributes.js';
import {
  type Attributes,
  type GivenAttributes,
  type NamedPorts,
  type OpDefinition,
  opName,
  parsePort,
  portAt,
} from './definition.js';
import type { DType } from './dtype.js';
import { blaming, fail, quote } from './errors.js';
import { type Dims, isStatic, type Shape } from './shape.js';
import type { Data, Tensor } from './tensor.js';
import { formatType, typeOfData, type ValueType } from './value-type.js';

/** An edge of a graph: an input, a constant, or the result of an op. */
export class Value {
  /** @internal */ producer: Op | undefined;
  /** @internal */ readonly uses: { readonly op: Op; readonly position: number }[] = [];
  /** The data of an initializer. @internal */ constant: Tensor | undefined;
  /** Whether this constant is a weight, to be listed and trained. @internal */ isParameter = false;
  /** Set on a constant that a feed may override: the type that such a feed must have. @internal */
  overridable: ValueType | undefined;
  /** The data, where it follows from constants and static shapes. @internal */ known: Tensor | undefined;
  /** The entries of a shape that is held in a tensor, where only some are known. @internal */
  entries: Shape | undefined;
  /** What the file said of this value, which only `onnx` looks into. @internal */ origin: unknown;

  /** @internal */
  constructor(
    /** @internal */ readonly graph: Graph,
    public name: string,
    public type: ValueType,
  ) {}

  /** The element type of a tensor. */
  get dtype(): DType {
    if (this.type.kind === 'tensor') return this.type.dtype;
    return fail(
      this.type.kind === 'unknown' ? 'UNKNOWN_SHAPE' : 'TYPE_MISMATCH',
      `${this} is not known to be a tensor.`,
    );
  }

  /** The shape, unless the rank is unknown or the value is no tensor. */
  get maybeShape(): Shape | undefined {
    return this.type.kind === 'tensor' ? this.type.shape : undefined;
  }

  /** Throws if the rank is unknown. In `setup()`, that leaves the outputs' ranks unknown too. */
  get shape(): Shape {
    return this.maybeShape ?? fail('UNKNOWN_SHAPE', `the rank of ${this} is known only at run time.`);
  }

  get rank(): number {
    return this.shape.length;
  }

  /** The shape as numbers. Throws unless all are known, as they are by the time an op is evaluated. */
  get dims(): Dims {
    const { shape } = this;
    return isStatic(shape) ? shape : fail('UNKNOWN_SHAPE', `the shape of ${this} is known only at run time.`);
  }

  /** Takes over all that is known of another value's data. @internal */
  knowing({ known, entries }: Pick<Value, 'known' | 'entries'>): this {
    this.known = known;
    this.entries = entries;
    return this;
  }

  toString(): string {
    return `${formatType(this.type)} (${quote(this.name)})`;
  }
}

/** What the runtime lends to `evaluate()`. */
export interface EvaluateContext {
  /** Runs a subgraph on its own inputs, followed by those that it captures. @internal */
  runGraph(graph: Graph, inputs: readonly Data[]): Data[];
}

/** The part of a training step that a node belongs to. */
export type Phase = 'forward' | 'recompute' | 'backward' | 'update';

/** The values that an op's methods get, by the names in its definition. */
export type Inputs<O extends { definition: OpDefinition }> = NamedPorts<O['definition'], Value>;
/** The data that `evaluate()` gets, by the names in the op's definition. */
export type Tensors<O extends { definition: OpDefinition }> = NamedPorts<O['definition'], Tensor, Data>;

export interface OpClass<D extends OpDefinition = OpDefinition> {
  new (attributes: never): Op;
  readonly definition: D;
}

const NO_ATTRIBUTES = {};

/**
 * A node. A subclass has a static `definition`, and says what it computes by `setup()` and `evaluate()`, or by
 * `expand()`, or both. Its fields are copied by `clone()`, so they may not be `#private`.
 */
export abstract class Op<D extends OpDefinition = OpDefinition> {
  readonly attrs: Attributes<D>;
  name = '';
  /** An omitted input is `undefined`. The values that subgraphs capture come last. */
  inputs: readonly (Value | undefined)[] = [];
  outputs: readonly Value[] = [];
  /** How many outputs the node has, where its maker has said so. */
  outputCount: number | undefined;
  /** In a plan, the name of the model's node whose expansion this op is part of, or else its own. @internal */
  owner = '';
  /** @internal */ phase: Phase = 'forward';
  /** Marks for later passes, such as `recompute`. Expansions inherit them. @internal */
  tags: readonly string[] = [];
  /** What the file said of this node, which only `onnx` looks into. @internal */ origin: unknown;

  constructor(attributes?: GivenAttributes<D>) {
    const { definition } = new.target as unknown as Partial<OpClass>;
    const resolve = () => resolveAttributes(definition?.attributes ?? NO_ATTRIBUTES, attributes ?? NO_ATTRIBUTES);
    this.attrs = (definition ? blaming(() => opName(definition), resolve) : (attributes ?? {})) as Attributes<D>;
  }

  get definition(): D {
    return (this.constructor as OpClass<D>).definition;
  }

  /** Infers the outputs' types, and refuses inputs that do not fit. Without it, they are those of the expansion. */
  setup?(inputs: object): readonly ValueType[];

  /**
   * Computes the outputs plainly. `this.inputs` and `this.outputs` have static shapes by then, except for outputs
   * whose size depends on the data. It must not change its inputs, and may return them.
   */
  evaluate?(inputs: object, context: EvaluateContext): readonly Data[];

  /** The entries of the first output, for ops that shapes are computed with. @internal */
  propagateEntries?(inputs: object): Shape | undefined;

  /** The same op, not yet in any graph. */
  clone(): this {
    return Object.assign(Object.create(Object.getPrototypeOf(this)), this, { inputs: [], outputs: [] });
  }

  /** The same op with some attributes changed, not yet in any graph. @internal */
  withAttributes(changes: Readonly<Record<string, unknown>>): this {
    return Object.assign(this.clone(), { attrs: { ...this.attrs, ...changes } });
  }

  /** The graphs among its attributes, in the definition's order. @internal */
  get subgraphs(): Graph[] {
    return Object.values(this.attrs).filter((value) => value instanceof Graph);
  }

  /** How many of the last inputs are there because a subgraph captures them. @internal */
  get captureCount(): number {
    return this.subgraphs.reduce((count, graph) => count + graph.captureCount, 0);
  }

  /** Of a list that runs parallel to the inputs, the part that one subgraph captures. @internal */
  capturedBy<T>(subgraph: Graph, list: readonly (T | undefined)[]): T[] {
    const { subgraphs } = this;
    const later = subgraphs.slice(subgraphs.indexOf(subgraph)).reduce((count, graph) => count + graph.captureCount, 0);
    return list.slice(list.length - later, list.length - later + subgraph.captureCount) as T[];
  }

  /**
   * Names a list that runs parallel to the inputs. An op with subgraphs also gets the whole list as `all`, to pick
   * captures from. @internal
   */
  nameInputs<T>(list: readonly (T | undefined)[]): object {
    const hasSubgraphs = this.subgraphs.length > 0;
    const named: Record<string, unknown> = hasSubgraphs ? { all: list } : {};
    const own = hasSubgraphs ? list.slice(0, list.length - this.captureCount) : list;
    this.definition.inputs.forEach((text, position) => {
      const { name, variadic } = parsePort(text);
      named[name] = variadic ? own.slice(position) : own[position];
    });
    return named;
  }

  /** Whether the plan depends on the value of an input. @internal */
  needsValue(position: number, inputCount: number): boolean {
    const { byValue, inputs } = this.definition;
    if (!byValue || position >= inputCount - this.captureCount) return false;
    return byValue.includes(portAt(inputs, position)?.name ?? '');
  }

  /** Whether an input whose value is needed holds sizes, which a plan leaves open. @internal */
  takesSizes(position: number): boolean {
    const { sizeInputs, inputs } = this.definition;
    return sizeInputs?.includes(portAt(inputs, position)?.name ?? '') ?? false;
  }

  toString(): string {
    return `${opName(this.definition)} ${quote(this.name)}`;
  }
}

/** Declares an attribute that holds a subgraph. */
export const graphAttribute: AttributeHelper<Graph> = attributeHelper<Graph>('graph');

/** Ops in an order in which they can run. A subgraph is closed too: what it captures is among its inputs. */
export class Graph {
  name = '';
  readonly inputs: Value[] = [];
  readonly constants: Value[] = [];
  readonly ops: Op[] = [];
  outputs: readonly Value[] = [];
  /** How many of the last inputs stand for values of the graph around this one. */
  captureCount = 0;
  /** What the file said of this graph, which only `onnx` looks into. */
  origin: unknown;

  addInput(name: string, type: ValueType): Value {
    const value = new Value(this, name, type);
    this.inputs.push(value);
    return value;
  }

  addConstant(name: string, data: Tensor): Value {
    const value = new Value(this, name, typeOfData(data));
    value.constant = data;
    value.known = data;
    this.constants.push(value);
    return value;
  }

  /** Connects an op, without checking it. The builder is what checks. */
  addOp(op: Op, inputs: Op['inputs'], outputs: readonly Pick<Value, 'name' | 'type'>[]): readonly Value[] {
    op.inputs = inputs;
    inputs.forEach((input, position) => void input?.uses.push({ op, position }));
    op.outputs = outputs.map(({ name, type }) => {
      const value = new Value(this, name, type);
      value.producer = op;
      return value;
    });
    op.outputCount = outputs.length;
    this.ops.push(op);
    return op.outputs;
  }

  /**
   * Visits the ops in order. Where `standInsFor` gives values, which must be computed earlier, the users of that op's
   * outputs read those instead.
   */
  bypassOps(standInsFor: (op: Op) => readonly Value[] | undefined): void {
    const standIns = new Map<Value | undefined, Value>();
    for (const op of this.ops) {
      if (op.inputs.some((input) => standIns.has(input))) {
        op.inputs.forEach((input, position) => void standIns.get(input)?.uses.push({ op, position }));
        op.inputs = op.inputs.map((input) => standIns.get(input) ?? input);
      }
      standInsFor(op)?.forEach((standIn, position) => {
        standIns.set(op.outputs[position], standIn);
        op.outputs[position].uses.length = 0;
      });
    }
    this.outputs = this.outputs.map((value) => standIns.get(value) ?? value);
  }

  /**
   * Empties the graph, so that a value or an op that is still held does not keep all others alive.
   * A value keeps only a producer without inputs. @internal
   */
  dismantle(): void {
    for (const value of this.values()) {
      value.uses.length = 0;
      if (value.producer?.inputs.length) value.producer = undefined;
    }
    for (const list of [this.inputs, this.constants, this.ops]) list.length = 0;
    this.outputs = [];
  }

  *values(): Generator<Value> {
    yield* this.inputs;
    yield* this.constants;
    for (const op of this.ops) yield* op.outputs;
  }
}
