import type { DType } from './dtype.js';
import { fail, quote, suggest } from './errors.js';
import { extract } from './extract.js';
import type { Graph, Value } from './graph.js';
import { entriesIn } from './options.js';
import { printGraph } from './print.js';
import { type Shape, sameShape } from './shape.js';
import { type Data, isMap, type MapData, Tensor } from './tensor.js';
import { copyOf } from './tensor-tools.js';
import { formatType, typeOfData, type ValueType } from './value-type.js';

/** An input or an output of a model. */
export interface Port {
  readonly name: string;
  /** A tensor's element type, or what else the value is. */
  readonly type: DType | 'sequence' | 'optional' | 'map' | 'unknown';
  /** `null` where the rank is unknown or the value is no tensor. */
  readonly shape: Shape | null;
}

/** Anything with a tensor's three fields, such as a tensor of onnxruntime. */
export interface TensorLike {
  readonly type: string;
  readonly data: ArrayLike<number | bigint | string>;
  readonly dims: readonly number[];
}

/** What an input is fed: a tensor, an array for a sequence, a `Map`, or `null` for an empty optional. */
export type Feed = TensorLike | readonly Feed[] | MapData | null;
/** A model's inputs by name, where nothing more is known of them. */
export type Feeds = Readonly<Record<string, Feed>>;
/** A model's outputs by name, where nothing more is known of them. Give other types for sequences and optionals. */
export type Results = Record<string, Tensor>;

/** What a model hands on to those that are made from it. For a loaded one, `onnx` keeps the file here too. */
export interface Origin {
  readonly metadata: ReadonlyMap<string, string>;
}

export interface ModelDetails {
  /** The name of each of the graph's outputs, which need not be its value's, and its type as declared. */
  readonly outputs: readonly { readonly name: string; readonly type?: ValueType }[];
  readonly origin?: Origin;
  /** Whether the nodes are still those of `origin`, so that only constants can differ. */
  readonly keepsNodes?: boolean;
}

function toPort(name: string, type: ValueType): Port {
  return type.kind === 'tensor'
    ? { name, type: type.dtype, shape: type.shape ?? null }
    : { name, type: type.kind, shape: null };
}

declare const SIGNATURE: unique symbol;

/** A graph with its weights. No call changes a model. */
export class Model<In = Feeds, Out = Results> {
  /** Carries the types of the feeds and the results. It does not exist at run time. */
  declare readonly [SIGNATURE]?: { readonly inputs: In; readonly outputs: Out };
  /** The inputs that must be fed. */
  readonly inputs: readonly Port[];
  readonly outputs: readonly Port[];
  /** The weights by name, without constants that are none. The tensors are the model's own: do not write to them. */
  readonly parameters: ReadonlyMap<string, Tensor>;
  #valuesByName: Map<string, Value> | undefined;

  /** @internal */
  constructor(
    /** @internal */ readonly graph: Graph,
    /** @internal */ readonly details: ModelDetails,
  ) {
    this.inputs = graph.inputs.map(({ name, type }) => toPort(name, type));
    this.outputs = details.outputs.map(({ name, type }, position) =>
      toPort(name, type ?? graph.outputs[position].type),
    );
    this.parameters = new Map(
      graph.constants.flatMap(({ name, constant, isParameter }) => (isParameter && constant ? [[name, constant]] : [])),
    );
  }

  /** Every value of the main graph, under its own name and under those of the outputs that it is. @internal */
  get values(): ReadonlyMap<string, Value> {
    this.#valuesByName ??= new Map([
      ...Array.from(this.graph.values(), (value) => [value.name, value] as const),
      ...this.details.outputs.map(({ name }, position) => [name, this.graph.outputs[position]] as const),
    ]);
    return this.#valuesByName;
  }

  /** @internal */
  value(name: string): Value {
    return (
      this.values.get(name) ??
      fail('UNKNOWN_NAME', `the model has no value ${quote(name)}. ${suggest(String(name), this.values.keys())}`)
    );
  }

  /** The same model with other weights, or other constants. Each keeps its type and shape. */
  withParameters(changes: Readonly<Record<string, TensorLike>> | ReadonlyMap<string, TensorLike>): Model<In, Out> {
    const { graph, copies } = extract(this.graph, { keep: this.graph.values() });
    for (const [name, given] of changes instanceof Map ? changes : Object.entries(changes)) {
      const value = copies.get(this.value(name));
      if (!value?.constant)
        fail('UNKNOWN_NAME', `${quote(name)} is no parameter. ${suggest(name, this.parameters.keys())}`);
      const data = toTensor(given);
      if (data.type !== value.dtype || !sameShape(data.dims, value.shape)) {
        const code = data.type === value.dtype ? 'SHAPE_MISMATCH' : 'TYPE_MISMATCH';
        fail(code, `${value} cannot be replaced by ${formatType(typeOfData(data))}.`);
      }
      value.constant = copyOf(data);
      value.known &&= value.constant;
    }
    return new Model(graph, this.details);
  }

  /** The text that the model's file holds under keys, such as its author or its classes. */
  get metadata(): ReadonlyMap<string, string> {
    return new Map(this.details.origin?.metadata);
  }

  /** The same model with more metadata. An entry replaces the one of its key, and `undefined` removes that. */
  withMetadata(
    changes: Readonly<Record<string, string | undefined>> | ReadonlyMap<string, string | undefined>,
  ): Model<In, Out> {
    const metadata = new Map(this.metadata);
    for (const [key, text] of entriesIn('withMetadata', changes)) {
      if (text === undefined) metadata.delete(key);
      else if (typeof text === 'string') metadata.set(key, text);
      else fail('INVALID_ARGUMENT', `the metadata ${quote(key)} must be a string. Use JSON.stringify for other data.`);
    }
    return new Model(this.graph, { ...this.details, origin: { ...this.details.origin, metadata } });
  }

  /** The part of the model that computes `outputs` from `inputs`. Both may name inner values. */
  extract({ inputs, outputs }: { inputs?: readonly string[]; outputs?: readonly string[] }): Model {
    const names = [...new Set(outputs ?? this.outputs.map(({ name }) => name))];
    const cuts = inputs ? [...new Set(inputs.map((name) => this.value(name)))] : this.graph.inputs;
    let { graph } = extract(this.graph, { inputs: cuts, outputs: names.map((name) => this.value(name)) });
    if (!inputs) {
      const isNeeded = (value: Value) => value.uses.length > 0 || graph.outputs.includes(value);
      graph = extract(graph, { inputs: graph.inputs.filter(isNeeded) }).graph;
    }
    const ports = names.map((name) => this.details.outputs.find((port) => port.name === name) ?? { name });
    return new Model(graph, { outputs: ports, origin: this.details.origin });
  }

  /** The graph as text, a node to a line. */
  toString(): string {
    return printGraph(this.graph);
  }
}

/** Reads a tensor by its fields, without a copy. */
export function toTensor(given: TensorLike): Tensor {
  if (typeof given !== 'object' || !given?.data || !given.dims) {
    fail(
      'INVALID_TENSOR',
      'a tensor needs type, data and dims. Make one with tensor([...]) or new Tensor(type, data, dims).',
    );
  }
  return new Tensor(given.type as DType, given.data, given.dims);
}

export function toData(feed: Feed): Data {
  if (isMap(feed)) return feed;
  return feed === null ? null : Array.isArray(feed) ? feed.map(toData) : toTensor(feed as TensorLike);
}
