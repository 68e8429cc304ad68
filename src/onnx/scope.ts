import type { GraphBuilder } from '../ir/builder.js';
import { fail, OnnxgradError, quote } from '../ir/errors.js';
import type { Value } from '../ir/graph.js';
import type { Opsets } from './functions.js';
import type { AttributeProto, ValueInfoProto } from './messages.js';

/** An attribute, with the scope whose values its subgraphs can capture. */
export interface ScopedAttribute {
  readonly proto: AttributeProto;
  readonly scope: Scope;
}

/** The names of one graph, or of one call of a function, while it is read. */
export interface Scope {
  readonly b: GraphBuilder;
  /** `undefined` stands for an input that the call of a function left out. */
  readonly values: Map<string, Value | undefined>;
  readonly declared: ReadonlyMap<string, ValueInfoProto>;
  readonly outer?: Scope;
  readonly opsets: Opsets;
  /** The way here from the main graph, such as `if/then_branch/`. */
  readonly path: string;
  /** Goes before the names of nodes and values. Only the body of a function, which shares a graph, has one. */
  readonly prefix: string;
  /** Inside a function: the attributes of its call. */
  readonly call?: ReadonlyMap<string, ScopedAttribute>;
  readonly depth: number;
}

export function lookUp(scope: Scope, name: string): Value | undefined {
  if (name === '') return undefined;
  for (let at: Scope | undefined = scope; at; at = at.outer) if (at.values.has(name)) return at.values.get(name);
  return fail('INVALID_GRAPH', `the value ${quote(name)} is missing: no input, initializer or node gives it.`);
}

export function bind(scope: Scope, name: string, value: Value | undefined): void {
  if (scope.values.has(name)) fail('INVALID_GRAPH', `two values are named ${quote(name)}.`);
  scope.values.set(name, value);
}

/** `wanted`, or if that is taken, a name that starts like it. */
export function freeName(b: GraphBuilder, wanted: string): string {
  try {
    return b.claimName(wanted);
  } catch (error) {
    if (error instanceof OnnxgradError) return b.freshName(wanted);
    throw error;
  }
}
