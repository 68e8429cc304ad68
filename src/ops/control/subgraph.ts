/** What the ops with subgraphs share: types, inlining, and the questions they ask of a body. */

import { GraphBuilder } from '../../ir/builder.js';
import { fail } from '../../ir/errors.js';
import { ancestorsOf, extract } from '../../ir/extract.js';
import { Graph, type Op, type Value } from '../../ir/graph.js';
import { isOp } from '../../ir/match.js';
import { rebuild } from '../../ir/rebuild.js';
import { range, type Shape } from '../../ir/shape.js';
import { type Data, Tensor } from '../../ir/tensor.js';
import { eitherType, formatType, tensorType, typeOfData, type ValueType } from '../../ir/value-type.js';
import { knownNumber } from '../core/shape-tools.js';

/** What is known of a value that a subgraph gets. */
export type Facts = { readonly type: ValueType; readonly known?: Tensor; readonly entries?: Shape };

/** Where the values that go from trip to trip are among a body's inputs and outputs. */
export interface Carry {
  readonly count: number;
  readonly firstInput: number;
  readonly firstOutput: number;
}

export const pick = <T>(list: readonly T[], positions: readonly number[]): T[] => positions.map((at) => list[at]);

export const ownInputCount = (graph: Graph): number => graph.inputs.length - graph.captureCount;

export function expectInputs(graph: Graph, count: number): void {
  if (ownInputCount(graph) !== count) {
    fail('INVALID_GRAPH', `its subgraph must take ${count} inputs, not ${ownInputCount(graph)}.`);
  }
}

/** Inference goes this many subgraphs deep and then trusts their types. Without a bound, nested loops multiply it. */
const DEEPEST_RETYPED = 3;
let retypingDepth = 0;

/** A copy of a subgraph with its types inferred anew, from these inputs. */
export function retyped(graph: Graph, inputs: readonly Facts[]): Graph {
  if (retypingDepth >= DEEPEST_RETYPED) return graph;
  const facts = new Map(graph.inputs.map((input, position) => [input, inputs[position]]));
  const source = (value: Value, b: GraphBuilder) => {
    const { type, known, entries } = facts.get(value) ?? {};
    return type && b.graph.addInput(value.name, type).knowing({ known, entries });
  };
  retypingDepth++;
  try {
    return rebuild(graph, { source }, Object.assign(new GraphBuilder(), { lenient: true }));
  } finally {
    retypingDepth--;
  }
}

/** As `eitherType`, where the two must be of one element type, and one of them may be an optional of the other. */
export function joinTypes(a: ValueType, b: ValueType): ValueType {
  if (a.kind === 'unknown' || b.kind === 'unknown') return looseType(a.kind === 'unknown' ? b : a);
  if (a.kind === 'optional' && b.kind !== 'optional') return joinTypes(a, { kind: 'optional', element: b });
  if (b.kind === 'optional' && a.kind !== 'optional') return joinTypes(b, a);
  const joined = eitherType(a, b);
  if (joined.kind === 'unknown') fail('TYPE_MISMATCH', `${formatType(a)} and ${formatType(b)} must be of one type.`);
  return joined;
}

/** The same type without any shape. */
export function looseType(type: ValueType): ValueType {
  if (type.kind === 'tensor') return tensorType(type.dtype);
  return 'element' in type ? { kind: type.kind, element: looseType(type.element) } : type;
}

/** The body with types that hold on every trip: those of the carried inputs are widened until a trip keeps them. */
export function settled(body: Graph, first: readonly Facts[], { count, firstInput, firstOutput }: Carry): Graph {
  const inputs = [...first];
  for (;;) {
    const typed = retyped(body, inputs);
    let changed = false;
    for (const at of range(0, count)) {
      const before = inputs[firstInput + at].type;
      const type = joinTypes(before, typed.outputs[firstOutput + at].type);
      changed ||= formatType(type) !== formatType(before) || isEmpty(type) !== isEmpty(before);
      inputs[firstInput + at] = { type };
    }
    if (!changed) return typed;
  }
}

const isEmpty = (type: ValueType): boolean => 'element' in type && type.empty === true;

/** The carried values that some outputs of a body depend on, within a trip or through any number of them. */
export function carriedInto(body: Graph, outputs: readonly number[], carry: Carry): number[] {
  let found: number[] = [];
  for (;;) {
    const roots = pick(body.outputs, [...outputs, ...found.map((at) => carry.firstOutput + at)]);
    const sources = ancestorsOf(roots);
    const next = range(0, carry.count).filter((at) => sources.has(body.inputs[carry.firstInput + at]));
    if (next.length === found.length) return found;
    found = next;
  }
}

/** What a graph needs for some of its outputs, on the same inputs. */
export const partOf = (graph: Graph, outputs: readonly number[]): Graph =>
  extract(graph, { outputs: pick(graph.outputs, outputs) }).graph;

/** An op's inputs with the shapes that its data has. */
export function standInsFor(op: Op, data: readonly (Data | undefined)[]): Value[] {
  const graph = new Graph();
  const standIn = (input: Value, given: Data | undefined) =>
    given instanceof Tensor ? graph.addInput(input.name, typeOfData(given)) : input;
  return op.inputs.map((input, position) => input && standIn(input, data[position])) as Value[];
}

/** The sizes of a scan output after no trips. Those that only a trip could tell are 0. */
export const dimsOfNoTrips = ({ maybeShape = [] }: Value, axis: number): number[] =>
  maybeShape
    .map((dim) => (typeof dim === 'number' ? dim : 0))
    .toSpliced(axis < 0 ? axis + maybeShape.length + 1 : axis, 0, 0);

export function draws(op: Op): boolean {
  const isIdle = isOp(op, 'Dropout') && (!op.inputs[2] || knownNumber(op.inputs[2]) === 0);
  return (!!op.definition.random && !isIdle) || op.subgraphs.some((graph) => graph.ops.some(draws));
}

export const isUsed = (input: Value): boolean => input.uses.length > 0 || input.graph.outputs.includes(input);
