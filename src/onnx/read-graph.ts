/** Builds a file's graphs in the one current form: upgraded, with functions inlined and constants in the main graph. */

import { GraphBuilder } from '../ir/builder.js';
import { portAt } from '../ir/definition.js';
import { blaming, fail, OnnxgradError, quote } from '../ir/errors.js';
import type { Graph, Value } from '../ir/graph.js';
import { checkLimit } from '../ir/limits.js';
import { isOp } from '../ir/match.js';
import { tensorType, type ValueType } from '../ir/value-type.js';
import { findOp, NEWEST_OPSET } from '../ops/core/registry.js';
import { StopGradientOp } from '../ops/core/stop-gradient.js';
import { UnknownOp } from '../ops/core/unknown-op.js';
import { appendFileNode, type FileNode, type RegisteredOp, UnknownAttributeError } from '../ops/core/upgrade.js';
import { graphsIn, readAttribute } from './attributes.js';
import { changed } from './codec.js';
import { Constants } from './constants.js';
import { domainOf, Functions, readOpsets } from './functions.js';
import type { FunctionProto, GraphProto, ModelProto, NodeProto, ValueInfoProto } from './messages.js';
import { describeNode, inRunningOrder, namesDefinedIn } from './order.js';
import { STOP_GRADIENT_KEY, type ValueOrigin } from './origin.js';
import { bind, freeName, lookUp, type Scope, type ScopedAttribute } from './scope.js';
import { addInputOrSeed } from './seeds.js';
import { readTensor } from './tensors.js';
import { readType } from './types.js';

/** Up to this IR version every initializer had to be an input too, so being one says nothing of its use. */
const LAST_IR_WITH_ALL_INPUTS = 3;

/** A node with its references resolved. */
interface Call {
  readonly node: NodeProto;
  readonly name: string;
  readonly inputs: FileNode['inputs'];
  readonly attributes: ReadonlyMap<string, ScopedAttribute>;
}

const declarationsOf = ({ valueInfo, output, input }: GraphProto): Map<string, ValueInfoProto> =>
  new Map([...valueInfo, ...output, ...input].map((info) => [info.name, info]));

/** The inputs that are no initializers. */
export function ownInputs({ input, initializer, sparseInitializer }: GraphProto): ValueInfoProto[] {
  const given = new Set([...initializer, ...sparseInitializer.map(({ values }) => values)].map((one) => one?.name));
  return input.filter(({ name }) => !given.has(name));
}

/** Files often declare the sizes of the one batch that they were exported with, so only the rank is taken. */
function withDeclared(value: Value, declared: ValueType): ValueType {
  const { type, producer } = value;
  // The branches of an If may differ in rank, and exporters then declare that of one.
  const loosen = (one: ValueType): ValueType =>
    one.kind === 'tensor' ? tensorType(one.dtype, isOp(producer, 'If') ? undefined : one.shape?.map(() => null)) : one;
  if (type.kind === 'unknown') return loosen(declared);
  const lacksRank = type.kind === 'tensor' && !type.shape;
  return lacksRank && declared.kind === 'tensor' && declared.dtype === type.dtype ? loosen(declared) : type;
}

/** ONNX leaves names that start with two underscores to tools, and its first opsets had a hint about memory. */
const isMereNote = (attribute: string): boolean => attribute.startsWith('__') || attribute === 'consumed_inputs';

/** The first attribute that an op with subgraphs does not have. Of those ops, only Scan has lost one since. */
function strangeAttribute({ attributes }: Call, { definition }: RegisteredOp, opset: number): string | undefined {
  const isOld = (name: string) => definition.type === 'Scan' && opset < 9 && name === 'directions';
  const isKnown = (name: string) => Object.hasOwn(definition.attributes ?? {}, name) || isMereNote(name) || isOld(name);
  return [...attributes.keys()].find((name) => !isKnown(name));
}

export class GraphReader {
  readonly #main = new GraphBuilder();
  readonly constants = new Constants(this.#main);
  readonly #functions: Functions;
  #nodeCount = 0;
  #hasUnknownOps = false;

  constructor(readonly file: ModelProto) {
    this.#functions = new Functions(file.functions);
  }

  read(irVersion: number): Graph {
    const { graph: proto, opsetImport } = this.file;
    this.#functions.checkSize(proto.node);
    const b = this.#main;
    b.reserveNames(namesDefinedIn(proto));
    // Files from before IR 3 import nothing.
    const opsets = new Map([...(irVersion < 3 ? [['', 1] as const] : []), ...readOpsets(opsetImport)]);
    const scope = { b, values: new Map(), declared: declarationsOf(proto), opsets, path: '', prefix: '', depth: 0 };
    const inputs = ownInputs(proto).map((info) => addInputOrSeed(b.graph, info));
    this.#readSources(scope, proto, inputs);
    for (const { name, type } of proto.input) {
      const value = lookUp(scope, name);
      if (!value?.constant) continue;
      const declared = readType(type);
      value.overridable = declared.kind === 'unknown' ? value.type : declared;
      if (irVersion > LAST_IR_WITH_ALL_INPUTS) value.known = undefined;
    }
    b.graph.outputs = this.#readBody(scope, proto);
    return b.graph;
  }

  #readSources(scope: Scope, proto: GraphProto, inputs: readonly Value[]): void {
    ownInputs(proto).forEach((info, position) => {
      if (info.name === '') fail('INVALID_GRAPH', 'an input has no name.');
      bind(scope, info.name, Object.assign(inputs[position], { name: info.name, origin: { info } }));
    });
    for (const one of proto.initializer) this.constants.add(scope, one.name ?? '', readTensor(one), one);
    for (const one of proto.sparseInitializer)
      this.constants.add(scope, one.values?.name ?? '', this.constants.readSparse(one), one);
  }

  #readBody(scope: Scope, proto: GraphProto): Value[] {
    Object.assign(scope.b.graph, { name: proto.name, origin: proto });
    this.#readNodes(scope, proto.node);
    return proto.output.map(
      ({ name }) => lookUp(scope, name) ?? fail('INVALID_GRAPH', `the output ${quote(name)} has no value.`),
    );
  }

  #readNodes(scope: Scope, nodes: readonly NodeProto[]): void {
    // A graph that is passed to a function can be used many times, which no count beforehand sees.
    this.#nodeCount += nodes.length;
    checkLimit('nodes', this.#nodeCount, 'the number of nodes, with functions inlined,');
    checkLimit('nesting', scope.depth, 'the nesting of functions and subgraphs');
    for (const node of inRunningOrder(nodes)) {
      try {
        this.#readNode(scope, node);
      } catch (error) {
        // The builder names the nodes that it refuses itself.
        if (error instanceof OnnxgradError && !error.message.includes(`${node.opType} "`)) {
          error.message = `${describeNode(node)}: ${error.message}`;
        }
        throw error;
      }
    }
  }

  #readNode(scope: Scope, node: NodeProto): void {
    const attributes = new Map<string, ScopedAttribute>();
    for (const proto of node.attribute) {
      if (attributes.has(proto.name)) fail('INVALID_ATTRIBUTE', `the attribute ${quote(proto.name)} is given twice.`);
      if (proto.refAttrName && !scope.call) {
        fail('INVALID_ATTRIBUTE', `the attribute ${quote(proto.name)} refers to that of a function, outside of any.`);
      }
      const resolved = proto.refAttrName ? scope.call?.get(proto.refAttrName) : { proto, scope };
      if (resolved) attributes.set(proto.name, resolved);
    }
    if (node.opType === 'Constant' && domainOf(node) === '') {
      this.constants.addNode(scope, node, attributes);
      return;
    }
    const { b } = scope;
    const name = node.name ? scope.prefix + node.name : b.freshName(scope.prefix + node.opType);
    const call = { node, name, attributes, inputs: node.input.map((input) => lookUp(scope, input)) };
    const callee = this.#functions.calledBy(node);
    const start = b.graph.ops.length;
    const results = callee ? this.#inline(scope, call, callee) : this.#readOp(scope, call);
    if (!callee) this.constants.addAttributes(scope, node, results[0]?.producer);
    const unnamed = new Set(b.graph.ops.slice(start).flatMap((op) => op.outputs));
    node.output.forEach((output, position) => {
      if (output === '') return;
      const result = results[position] ?? fail('INVALID_GRAPH', `it has no output at position ${position}.`);
      // An upgrade or a function may give back an input, which keeps its own name.
      const value = unnamed.delete(result) ? result : b.identity(result);
      const info = scope.declared.get(output);
      value.name = scope.prefix ? freeName(b, scope.prefix + output) : output;
      value.origin = { info } satisfies ValueOrigin;
      if (info && !value.maybeShape) value.type = withDeclared(value, readType(info.type));
      if (value.producer) value.producer.origin ??= node;
      bind(scope, output, value);
    });
  }

  #inline(outer: Scope, { node, name, inputs, attributes }: Call, callee: FunctionProto): (Value | undefined)[] {
    if (inputs.length > callee.input.length) {
      fail('INVALID_GRAPH', `the function takes at most ${callee.input.length} inputs, not ${inputs.length}.`);
    }
    const call = new Map<string, ScopedAttribute>();
    const scope: Scope = {
      b: outer.b,
      values: new Map(),
      declared: new Map(),
      opsets: new Map([...outer.opsets, ...readOpsets(callee.opsetImport)]),
      path: `${outer.path}${name.slice(outer.prefix.length)}/`,
      prefix: `${name}/`,
      call,
      depth: outer.depth + 1,
    };
    for (const proto of callee.attributeProto) call.set(proto.name, { proto, scope });
    for (const [key, given] of attributes) call.set(key, given);
    callee.input.forEach((input, position) => void bind(scope, input, inputs[position]));
    this.#readNodes(scope, callee.node);
    return callee.output.slice(0, node.output.length).map((output) => lookUp(scope, output));
  }

  #readOp(scope: Scope, call: Call): readonly Value[] {
    const { node } = call;
    const domain = domainOf(node);
    if (node.opType === '' || !node.output.some(Boolean)) fail('INVALID_GRAPH', 'a node needs an op and an output.');
    const opset =
      scope.opsets.get(domain) ?? fail('INVALID_GRAPH', `the model imports no opset of ${quote(domain || 'ai.onnx')}.`);
    if (node.opType === 'Identity' && node.metadataProps?.some(({ key }) => key === STOP_GRADIENT_KEY)) {
      return this.#readKnownOp(scope, call, opset, StopGradientOp);
    }
    const opClass = domain === '' && opset > NEWEST_OPSET ? undefined : findOp(domain, node.opType, opset);
    if (!opClass) return this.#readUnknownOp(scope, call, opset);
    const hasSubgraphs = node.attribute.some(({ g }) => g);
    // A subgraph can be read only once, so these nodes are looked at beforehand.
    const stranger = hasSubgraphs ? strangeAttribute(call, opClass, opset) : undefined;
    if (stranger !== undefined) return this.#readUnknownOp(scope, call, opset, stranger);
    try {
      return this.#readKnownOp(scope, call, opset, opClass);
    } catch (error) {
      if (hasSubgraphs) throw error;
      if (error instanceof UnknownAttributeError) return this.#readUnknownOp(scope, call, opset, error.attribute);
      // An older form may need a type that an unknown op has hidden. The model cannot run anyway, but should load.
      const isHidden = error instanceof OnnxgradError && error.code === 'UNKNOWN_SHAPE' && this.#hasUnknownOps;
      if (isHidden) return this.#readUnknownOp(scope, call, opset);
      throw error;
    }
  }

  #readKnownOp(scope: Scope, call: Call, opset: number, opClass: RegisteredOp): readonly Value[] {
    const { node, name, inputs } = call;
    const isVariadic = portAt(opClass.definition.outputs, node.output.length)?.variadic;
    const outputCount = isVariadic ? node.output.length : node.output.findLastIndex(Boolean) + 1;
    const given = [...call.attributes].filter(([key]) => !isMereNote(key));
    const plain = given.flatMap(([key, { proto }]) => (proto.g ? [] : [[key, readAttribute(proto)] as const]));
    const fileNode = { name, opset, inputs, outputCount, attributes: Object.fromEntries(plain) };
    const graphs = given.flatMap(([key, { proto, scope: home }]) => {
      if (!proto.g) return [];
      const declared = ownInputs(proto.g).map(({ type }) => readType(type));
      const types = opClass.subgraphInputs?.(fileNode, declared, key) ?? declared;
      if (types.length !== declared.length) {
        fail('INVALID_GRAPH', `its ${quote(key)} must take ${types.length} inputs, not ${declared.length}.`);
      }
      return [[key, this.#readSubgraph(scope, home, `${name}/${key}`, proto.g, types)] as const];
    });
    return appendFileNode(scope.b, opClass, { ...fileNode, attributes: Object.fromEntries([...plain, ...graphs]) });
  }

  #readUnknownOp(
    scope: Scope,
    { node, name, inputs, attributes }: Call,
    opset: number,
    unknownAttribute?: string,
  ): readonly Value[] {
    this.#hasUnknownOps = true;
    const graphs = [...attributes].flatMap(([key, { proto, scope: home }]) =>
      graphsIn(proto).map((graph, position) => {
        const label = proto.g ? key : `${key}[${position}]`;
        const types = ownInputs(graph).map(({ type }) => readType(type));
        return [label, this.#readSubgraph(scope, home, `${name}/${label}`, graph, types)] as const;
      }),
    );
    const declared = node.output.map((output) => readType(scope.declared.get(output)?.type));
    const op = new UnknownOp(
      { domain: domainOf(node), type: node.opType },
      opset,
      declared,
      Object.fromEntries(graphs),
      unknownAttribute,
    );
    const attribute = [...attributes].map(([key, { proto }]) => changed(proto, { name: key }));
    Object.assign(op, { name, origin: changed(node, { attribute }) });
    return scope.b.append(op, inputs, declared.length);
  }

  /** `home` is where the graph was written, which is not `user` if it was passed to a function. */
  #readSubgraph(user: Scope, home: Scope, label: string, proto: GraphProto, types: readonly ValueType[]): Graph {
    const b = new GraphBuilder();
    b.reserveNames(namesDefinedIn(proto));
    const scope: Scope = {
      b,
      values: new Map(),
      declared: declarationsOf(proto),
      outer: home,
      opsets: home.opsets,
      path: `${user.path}${label.slice(user.prefix.length)}/`,
      prefix: '',
      call: home.call ?? (user.call && new Map()),
      depth: user.depth + 1,
    };
    const body = (_: GraphBuilder, inputs: readonly Value[]) => {
      this.#readSources(scope, proto, inputs);
      return this.#readBody(scope, proto);
    };
    return blaming(
      () => `in ${quote(label)}`,
      () => user.b.subgraph(types, body, b),
    );
  }
}
