/** The one way to ask whether a node is an op that a file can name. `instanceof` is for families of ops, and for inner ones. */
import { type OpDefinition, opName } from './definition.js';
import type { Op } from './graph.js';

/** `ops/index.ts` fills it in, so that a name is checked, and a match narrows a node to its class. */
// biome-ignore lint/suspicious/noEmptyInterface: it is merged into.
export interface OpsByName {}

export type OpName = keyof OpsByName;

type NameOf<D extends OpDefinition> = D extends { domain: infer Domain extends string }
  ? `${Domain}.${D['type']}`
  : D['type'];

type InstanceOf<C extends { definition: OpDefinition }> = C extends new (
  attributes: never,
) => infer Instance
  ? Instance & Op<C['definition']>
  : never;

export type ByName<Classes extends { definition: OpDefinition }> = {
  [C in Classes as string extends NameOf<C['definition']> ? never : NameOf<C['definition']>]: InstanceOf<C>;
};

/** Without the mark, a class that adds nothing to `Op` would leave no type for the nodes that do not match. */
type Matched<Name extends OpName> = Op & OpsByName[Name] & { readonly isMatched: never };

/** An op outside the default domain has that before its name, as in `com.microsoft.MatMulNBits`. */
export function isOp<Name extends OpName>(op: Op | undefined, ...names: readonly Name[]): op is Matched<Name> {
  return !!op && names.includes(opName(op.definition) as Name);
}
