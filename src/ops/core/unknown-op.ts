import { type OpDefinition, opName } from '../../ir/definition.js';
import { quote } from '../../ir/errors.js';
import { type Graph, Op } from '../../ir/graph.js';
import type { ValueType } from '../../ir/value-type.js';
import { findOp } from './registry.js';

/**
 * A node of an op, an opset or an attribute that onnxgrad does not know. It can be inspected and saved, but has no way to run.
 * Its `attrs` are its subgraphs alone: the other attributes stay in its `origin`, as the file has them.
 */
export class UnknownOp extends Op {
  private readonly described: OpDefinition;

  /** `opset` is the version of the domain that the file imports, and `declared` the outputs' types as it states them. */
  constructor(
    { domain, type }: Pick<OpDefinition, 'domain' | 'type'>,
    readonly opset: number,
    readonly declared: readonly ValueType[],
    subgraphs: Readonly<Record<string, Graph>>,
    private readonly unknownAttribute?: string,
  ) {
    super(subgraphs);
    const ports = { inputs: ['...inputs?: any'], outputs: ['...outputs: any'] };
    // Nothing says that two such nodes give the same results, so they count as random and are never merged.
    this.described = { domain: domain || undefined, type, since: [opset], random: true, ...ports };
  }

  override get definition(): OpDefinition {
    return this.described;
  }

  /** What is missing: the op, or only this version or an attribute of it. */
  get label(): string {
    const { domain = '', type } = this.described;
    if (this.unknownAttribute !== undefined)
      return `${opName(this.described)} with the attribute ${quote(this.unknownAttribute)}`;
    const isKnown = findOp(domain, type, Infinity) !== undefined;
    return isKnown ? `${opName(this.described)} of opset ${this.opset}` : opName(this.described);
  }

  override setup(): readonly ValueType[] {
    return this.declared;
  }
}
