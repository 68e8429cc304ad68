/** A file's local functions, and what inlining them would cost. */
import { fail, quote } from '../ir/errors.js';
import { checkLimit } from '../ir/limits.js';
import { findOp } from '../ops/core/registry.js';
import { subgraphsOf } from './attributes.js';
import { numberOf } from './codec.js';
import type { FunctionProto, NodeProto, OpsetProto } from './messages.js';

/** The version that is imported of each domain. */
export type Opsets = ReadonlyMap<string, number>;

export const domainOf = ({ domain = '' }: { domain?: string }): string => (domain === 'ai.onnx' ? '' : domain);
export const readOpsets = (imports: readonly OpsetProto[]): Opsets =>
  new Map(imports.map((entry) => [domainOf(entry), numberOf(entry.version)]));

const keyOf = (domain: string, name: string, overload = ''): string => JSON.stringify([domain, name, overload]);

export class Functions {
  readonly #byKey: ReadonlyMap<string, FunctionProto>;
  /** `undefined` while a function is being counted. */
  readonly #sizes = new Map<FunctionProto, number | undefined>();

  constructor(functions: readonly FunctionProto[]) {
    this.#byKey = new Map(functions.map((one) => [keyOf(domainOf(one), one.name, one.overload), one]));
  }

  /** A file cannot redefine one of ONNX's own ops. */
  calledBy(node: NodeProto): FunctionProto | undefined {
    if (this.#byKey.size === 0 || (domainOf(node) === '' && findOp('', node.opType, Infinity))) return undefined;
    return this.#byKey.get(keyOf(domainOf(node), node.opType, node.overload));
  }

  /** Counts the nodes as they would be once inlined, without inlining them, and refuses too many. */
  checkSize(nodes: readonly NodeProto[], depth = 0): number {
    checkLimit('nesting', depth, 'the nesting of functions and subgraphs');
    let size = nodes.length;
    for (const node of nodes) {
      for (const graph of subgraphsOf(node)) size += this.checkSize(graph.node, depth + 1);
      const callee = this.calledBy(node);
      if (callee) size += this.#sizeOf(callee, depth + 1);
    }
    checkLimit('nodes', size, 'the number of nodes, with functions inlined,');
    return size;
  }

  #sizeOf(callee: FunctionProto, depth: number): number {
    if (!this.#sizes.has(callee)) {
      this.#sizes.set(callee, undefined);
      this.#sizes.set(callee, this.checkSize(callee.node, depth));
    }
    return this.#sizes.get(callee) ?? fail('INVALID_GRAPH', `the function ${quote(callee.name)} calls itself.`);
  }
}
