/** Writes the IR as standard ONNX. Names are unique across all scopes, so a captured value is just its outer name. */
import { isFloat } from '../ir/dtype.js';
import { ancestorsOf } from '../ir/extract.js';
import type { Graph, Op, Value } from '../ir/graph.js';
import { checkLimit } from '../ir/limits.js';
import type { ModelDetails } from '../ir/model.js';
import type { Tensor } from '../ir/tensor.js';
import { bytesOf } from '../ir/tensor-tools.js';
import type { ValueType } from '../ir/value-type.js';
import { StopGradientOp } from '../ops/core/stop-gradient.js';
import { UnknownOp } from '../ops/core/unknown-op.js';
import { attributeOf, writeAttribute } from './attributes.js';
import { changed } from './codec.js';
import { expansionOf, isSavedExpanded } from './expand.js';
import type { AttributeProto, GraphProto, NodeProto, TensorProto, ValueInfoProto } from './messages.js';
import { statedAttributes } from './opsets.js';
import { namesUsedBy } from './order.js';
import { originOf, PARAMETER_KEY, STOP_GRADIENT_KEY } from './origin.js';
import { isSeed, markSeed } from './seeds.js';
import { writeTensor } from './tensors.js';
import { withOpenRank, writeType } from './types.js';

/** Equal constants of expansions are written once, up to this size. */
const LARGEST_SHARED = 64;

class UniqueNames {
  readonly #taken = new Set<string>(['']);
  readonly #counts = new Map<string, number>();

  take(wanted: string): string {
    let name = wanted;
    while (this.#taken.has(name)) {
      const count = (this.#counts.get(wanted) ?? 0) + 1;
      this.#counts.set(wanted, count);
      name = `${wanted}_${count}`;
    }
    this.#taken.add(name);
    return name;
  }
}

/** One graph of the file, while it is written. */
interface Draft {
  readonly isMain: boolean;
  readonly nodes: NodeProto[];
  readonly constants: Map<string, Value>;
  readonly infos: ValueInfoProto[];
  readonly literals: Map<string, string>;
}

/** The name in the file of each value of one graph or expansion. */
type Names = Map<Value, string>;

function infoOf(name: string, type: ValueType, like?: ValueInfoProto): ValueInfoProto {
  return changed(like, { name, type: writeType(type, like?.type) });
}

function initializerOf([name, { constant, isParameter, origin }]: [string, Value]): TensorProto {
  const data = constant as Tensor;
  const proto = writeTensor(data, originOf({ origin }).tensor);
  const others = proto.metadataProps?.filter(({ key }) => key !== PARAMETER_KEY) ?? [];
  const mark = isParameter || isFloat(data.type) ? [{ key: PARAMETER_KEY, value: String(isParameter) }] : [];
  return Object.assign(proto, { name, metadataProps: [...others, ...mark] });
}

export class GraphWriter {
  readonly #valueNames = new UniqueNames();
  readonly #nodeNames = new UniqueNames();
  /** The op behind each node that stays. */
  readonly ops = new Map<NodeProto, Op>();
  /** The types of the ports and constants that were written. */
  readonly types: ValueType[] = [];

  writeMain(graph: Graph, ports: ModelDetails['outputs']): GraphProto {
    const names: Names = new Map();
    // One that is still known was an input only because an old IR version made it one, and shapes were inferred from it.
    const overridable = graph.constants.filter((value) => value.overridable && !value.known);
    for (const value of [...graph.inputs, ...overridable]) names.set(value, this.#valueNames.take(value.name));
    const isOpen = (position: number) => {
      const type = ports[position].type ?? graph.outputs[position].type;
      return type.kind === 'tensor' && !type.shape && !graph.inputs.includes(graph.outputs[position]);
    };
    const portNames = new Map<string, string>();
    ports.forEach(({ name }, position) => {
      const value = graph.outputs[position];
      if (portNames.has(name)) return;
      portNames.set(name, names.get(value) === name ? name : this.#valueNames.take(name));
      // No other node may read a port whose shape is only there for the checker.
      if (value.name === name && !names.has(value) && !(isOpen(position) && value.uses.length > 0)) {
        names.set(value, portNames.get(name) as string);
      }
    });
    for (const value of graph.values()) if (!names.has(value)) names.set(value, this.#valueNames.take(value.name));

    const draft = this.#writeBody(graph, names, true);
    const written = new Set<string>();
    const declared = new Map((graph.origin as GraphProto | undefined)?.output.map((info) => [info.name, info]));
    const output = ports.map((port, position) => {
      const value = graph.outputs[position];
      const name = portNames.get(port.name) as string;
      if (names.get(value) !== name && !written.has(name)) this.#addIdentity(draft, names.get(value) as string, name);
      written.add(name);
      const info = infoOf(name, port.type ?? value.type, declared.get(port.name) ?? originOf(value).info);
      return isOpen(position) && info.type?.tensorType ? changed(info, { type: withOpenRank(info.type) }) : info;
    });
    const input = [...graph.inputs, ...overridable].map((value) =>
      markSeed(infoOf(names.get(value) as string, value.overridable ?? value.type, originOf(value).info), value),
    );
    return this.#finish(graph, draft, input, output);
  }

  #writeSubgraph(graph: Graph, captured: readonly string[]): GraphProto {
    const own = graph.inputs.slice(0, graph.inputs.length - graph.captureCount);
    const given = [...own.map(({ name }) => this.#valueNames.take(name)), ...captured];
    const names: Names = new Map(graph.inputs.map((value, position) => [value, given[position]]));
    const draft = this.#writeBody(graph, names, false);
    // Runtimes want each output of a subgraph to come from a node of its own.
    const unclaimed = new Set(draft.nodes.flatMap(({ output }) => output));
    const declared = (graph.origin as GraphProto | undefined)?.output;
    const output = graph.outputs.map((value) => {
      const source = names.get(value) as string;
      const name = unclaimed.delete(source) ? source : this.#addIdentity(draft, source, this.#valueNames.take(source));
      return infoOf(
        name,
        value.type,
        declared?.find((info) => info.name === value.name),
      );
    });
    const input = own.map((value, position) => infoOf(given[position], value.type, originOf(value).info));
    return this.#finish(graph, draft, input, output);
  }

  #writeBody(graph: Graph, names: Names, isMain: boolean): Draft {
    const draft: Draft = { isMain, nodes: [], constants: new Map(), infos: [], literals: new Map() };
    this.#writeOps(draft, graph, names, 0);
    for (const value of [...graph.inputs, ...graph.outputs]) this.types.push(value.type);
    return draft;
  }

  #writeOps(draft: Draft, graph: Graph, names: Names, depth: number): void {
    checkLimit('nesting', depth, 'the nesting of expansions');
    for (const value of graph.constants) names.set(value, this.#addConstant(draft, value, names.get(value)));
    const needed = ancestorsOf(graph.outputs);
    for (const op of graph.ops) {
      if (!op.outputs.some((value) => needed.has(value))) continue;
      const inputs = op.inputs.map((input) => (input ? (names.get(input) as string) : ''));
      for (const value of op.outputs) if (!names.has(value)) names.set(value, this.#valueNames.take(value.name));
      if (isSavedExpanded(op)) this.#writeExpansion(draft, op, inputs, names, depth);
      else this.#writeNode(draft, op, inputs, names, needed);
    }
  }

  #addConstant(draft: Draft, value: Value, given: string | undefined): string {
    const data = value.constant as Tensor;
    const isShared = !given && data.size <= LARGEST_SHARED && data.type !== 'string' && !value.origin;
    const key = isShared ? `${data.type}[${data.dims}]${bytesOf(data)}` : '';
    const earlier = draft.literals.get(key);
    if (earlier) return earlier;
    const name = given ?? this.#valueNames.take(value.name);
    if (isShared) draft.literals.set(key, name);
    if (!isSeed(value)) draft.constants.set(name, value);
    return name;
  }

  #writeExpansion(draft: Draft, op: Op, inputs: readonly string[], names: Names, depth: number): void {
    const expansion = expansionOf(op, !draft.isMain);
    const given = inputs.filter(Boolean);
    const inner: Names = new Map(expansion.inputs.map((value, position) => [value, given[position]]));
    expansion.outputs = expansion.outputs.slice(0, op.outputs.length);
    expansion.outputs.forEach((result, position) => {
      if (result.producer && !inner.has(result)) inner.set(result, names.get(op.outputs[position]) as string);
    });
    if (op instanceof StopGradientOp) {
      expansion.ops[0].origin = { metadataProps: [{ key: STOP_GRADIENT_KEY, value: 'true' }] };
    }
    this.#writeOps(draft, expansion, inner, depth + 1);
    op.outputs.forEach((value, position) => void names.set(value, inner.get(expansion.outputs[position]) as string));
  }

  #writeNode(draft: Draft, op: Op, inputs: readonly string[], names: Names, needed: ReadonlySet<Value>): void {
    checkLimit('nodes', this.ops.size, 'the number of nodes');
    const origin = op.origin as NodeProto | undefined;
    const subgraph = (graph: unknown) => this.#writeSubgraph(graph as Graph, op.capturedBy(graph as Graph, inputs));
    const isUnknown = op instanceof UnknownOp;
    const isOmitted = (position: number) =>
      isUnknown && origin?.output[position] === '' && !needed.has(op.outputs[position]);
    const input = inputs.slice(0, inputs.length - op.captureCount);
    while (input.at(-1) === '') input.pop();
    // onnxruntime's QLinear kernels read the slot of a zero point even if it is left out, and abort without one.
    const { domain, type, inputs: ports } = op.definition;
    if (domain === 'com.microsoft' && type.startsWith('QLinear')) while (input.length < ports.length) input.push('');
    const node = changed(origin, {
      name: this.#nodeNames.take(op.name),
      opType: op.definition.type,
      domain: op.definition.domain,
      overload: isUnknown ? origin?.overload || undefined : undefined,
      input,
      output: op.outputs.map((value, position) => (isOmitted(position) ? '' : (names.get(value) as string))),
      attribute: isUnknown ? unknownAttributes(op, subgraph) : knownAttributes(op, subgraph),
    });
    draft.nodes.push(node);
    this.ops.set(node, op);
    for (const value of op.outputs) {
      const { info } = originOf(value);
      // Other runtimes infer types as well as onnxgrad does, except behind an op that they do not know either.
      if (info && (isUnknown || info.docString || info.metadataProps?.length)) {
        draft.infos.push(infoOf(names.get(value) as string, value.type, info));
      }
    }
  }

  #addIdentity(draft: Draft, from: string, to: string): string {
    const name = this.#nodeNames.take(`${to}/Identity`);
    draft.nodes.push({ name, opType: 'Identity', input: [from], output: [to], attribute: [] });
    return to;
  }

  /** Drops what no output needs: an expansion may read fewer inputs than its op has. */
  #finish(graph: Graph, draft: Draft, input: ValueInfoProto[], output: ValueInfoProto[]): GraphProto {
    const ports = new Set([...input, ...output].map(({ name }) => name));
    const used = new Set(ports);
    const node: NodeProto[] = [];
    for (const one of draft.nodes.toReversed()) {
      if (one.output.some((name) => name !== '' && used.has(name))) {
        for (const name of [...namesUsedBy(one), ...one.output]) used.add(name);
        node.push(one);
      } else this.ops.delete(one);
    }
    const constants = [...draft.constants].filter(([name, { isParameter }]) => isParameter || used.has(name));
    for (const [, { type }] of constants) this.types.push(type);
    return changed(graph.origin as GraphProto | undefined, {
      name: graph.name || (draft.isMain ? 'main' : this.#nodeNames.take('subgraph')),
      node: node.reverse(),
      initializer: constants.map(initializerOf),
      sparseInitializer: [],
      input,
      output,
      valueInfo: draft.infos.filter(({ name }) => used.has(name) && !ports.has(name)),
    });
  }
}

function knownAttributes(op: Op, subgraph: (graph: unknown) => GraphProto): AttributeProto[] {
  const before = (op.origin as NodeProto | undefined)?.attribute;
  return statedAttributes(op).map(({ name, spec: { kind }, value }) => ({
    ...(kind === 'graph' ? attributeOf(name, 'g', subgraph(value)) : writeAttribute(name, kind, value)),
    docString: before?.find((one) => one.name === name)?.docString || undefined,
  }));
}

function unknownAttributes(op: Op, subgraph: (graph: unknown) => GraphProto): AttributeProto[] {
  const graphs = op.attrs as Record<string, unknown>;
  return ((op.origin as NodeProto | undefined)?.attribute ?? []).map((proto) =>
    proto.g
      ? changed(proto, { g: subgraph(graphs[proto.name]), graphs: [] })
      : changed(proto, { graphs: proto.graphs?.map((_, position) => subgraph(graphs[`${proto.name}[${position}]`])) }),
  );
}
