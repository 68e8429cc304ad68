/** From a node as a file has it, in any opset, to the one form that the rest of onnxgrad knows. */
import { type AttributeSpec, camelCase } from '../../ir/attributes.js';
import type { GraphBuilder, Operand } from '../../ir/builder.js';
import { type OpDefinition, parsePort } from '../../ir/definition.js';
import { dtypeOfCode } from '../../ir/dtype.js';
import { toBigInt } from '../../ir/elements.js';
import { fail, OnnxgradError, quote } from '../../ir/errors.js';
import type { OpClass, Value } from '../../ir/graph.js';
import type { ValueType } from '../../ir/value-type.js';

export interface FileNode {
  readonly name: string;
  /** The opset that the file imports for the node's domain. */
  readonly opset: number;
  /** Without what its subgraphs capture. */
  readonly inputs: readonly (Value | undefined)[];
  /**
   * By their ONNX names: numbers, strings, tensors, graphs, value types, or lists of those. An integer is a bigint
   * only where a number could not hold it.
   */
  readonly attributes: Readonly<Record<string, unknown>>;
  readonly outputCount: number;
}

export interface RegisteredOp<D extends OpDefinition = OpDefinition> extends OpClass<D> {
  /** Gives the node in the newest form, or else builds its results from other ops. It is called for every opset. */
  upgrade?(b: GraphBuilder, node: FileNode): FileNode | readonly Value[];
  /**
   * The types of a subgraph's own inputs, given those that it declares. `node` does not have its graph attributes yet.
   * @internal
   */
  subgraphInputs?(node: FileNode, declared: readonly ValueType[], attribute: string): readonly ValueType[];
}

declare module '../../ir/graph.js' {
  interface Op {
    /** The lowest opset that can express this node, where its definition does not tell. @internal */
    lowestOpset?(): number;
    /** Whether no current opset has this form of the op, so that its expansion is saved instead. @internal */
    lacksStandardForm?(): boolean;
  }
}

/** A file may be newer than this library, so its reader makes an unknown op of such a node. */
export class UnknownAttributeError extends OnnxgradError {
  constructor(readonly attribute: string) {
    super('INVALID_ATTRIBUTE', `there is no attribute ${quote(attribute)}.`);
  }
}

export function withoutAttributes(node: FileNode, ...names: readonly string[]): FileNode {
  const kept = Object.entries(node.attributes).filter(([name]) => !names.includes(name));
  return { ...node, attributes: Object.fromEntries(kept) };
}

/** For attributes whose other values have no meaning here: those stay, and so leave the node unknown. */
export function withoutDefaults(node: FileNode, defaults: Readonly<Record<string, number>>): FileNode {
  return withoutAttributes(node, ...Object.keys(defaults).filter((name) => node.attributes[name] === defaults[name]));
}

function convertAttribute(name: string, spec: AttributeSpec, value: unknown): unknown {
  const isInteger = (x: unknown): x is number | bigint => typeof x === 'bigint' || Number.isInteger(x);
  // Old exporters wrote this for no automatic padding.
  if (name === 'auto_pad' && value === '') return undefined;
  if (spec.kind === 'flag' && isInteger(value)) return value !== 0;
  if (spec.kind === 'dtype' && isInteger(value)) {
    if (value === 0 && !spec.required) return undefined;
    return (
      dtypeOfCode(Number(value)) ?? fail('INVALID_ATTRIBUTE', `${quote(name)} is ${value}: no supported element type.`)
    );
  }
  const convert = (x: unknown) => (isInteger(x) ? (spec.kind === 'bigints' ? BigInt(x) : Number(x)) : x);
  return Array.isArray(value) ? value.map(convert) : convert(value);
}

/** Adds a node that is in the newest form. */
export function appendCurrentForm(b: GraphBuilder, opClass: OpClass, node: FileNode): readonly Value[] {
  const { attributes: specs = {}, movedToInput = {}, inputs: ports } = opClass.definition;
  const operands: (Operand | undefined)[] = [...node.inputs];
  const attributes: [string, unknown][] = [];
  for (const [name, value] of Object.entries(node.attributes)) {
    if (Object.hasOwn(movedToInput, name) && node.opset < movedToInput[name]) {
      const position = ports.findIndex((port) => parsePort(port).name === name);
      const isIndex = /^(int64|Tind)$/.test(parsePort(ports[position]).constraint);
      const exact = (x: unknown) => (isIndex && typeof x === 'number' ? toBigInt(x) : x);
      operands[position] = (Array.isArray(value) ? value.map(exact) : exact(value)) as Operand;
    } else if (Object.hasOwn(specs, name)) {
      attributes.push([camelCase(name), convertAttribute(name, specs[name], value)]);
    } else throw new UnknownAttributeError(name);
  }
  const op = new opClass(Object.fromEntries(attributes) as never);
  op.name = node.name;
  return b.append(op, Array.from(operands), node.outputCount);
}

/** Adds a node of any opset. */
export function appendFileNode(b: GraphBuilder, opClass: RegisteredOp, node: FileNode): readonly Value[] {
  const upgraded = opClass.upgrade?.(b, node) ?? node;
  return 'opset' in upgraded ? appendCurrentForm(b, opClass, upgraded) : upgraded;
}
