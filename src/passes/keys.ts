/** Text that is equal only for things that compute the same, for caches and for merging. */
import { Graph, type Op } from '../ir/graph.js';
import { scalarKey } from '../ir/scalar.js';
import { Tensor } from '../ir/tensor.js';
import { bytesOf } from '../ir/tensor-tools.js';
import { GradOp } from '../ops/core/grad-op.js';
import { formulaOf, isPointwise } from '../ops/elementwise/template.js';

const identities = new WeakMap<object, number>();
let identityCount = 0;

export function identityOf(thing: object): number {
  if (!identities.has(thing)) identities.set(thing, identityCount++);
  return identities.get(thing) as number;
}

/** Up to this size, constants are told apart by what they hold, and past it by which array they are. */
export const LARGEST_COMPARED = 64;

export const contentKey = (x: Tensor): string =>
  `${x.type}[${x.dims}]${x.type === 'string' ? JSON.stringify(x.data) : bytesOf(x).join()}`;

/** For a tensor that never changes. */
export const constantKey = (x: Tensor): string =>
  x.size <= LARGEST_COMPARED ? contentKey(x) : `${x.type}[${x.dims}]#${identityOf(x.data)}`;

function attributeKey(value: unknown): string {
  if (value instanceof Tensor) return constantKey(value);
  if (value instanceof Graph) return `#${identityOf(value)}`;
  if (Array.isArray(value)) return `[${value.map(attributeKey)}]`;
  return typeof value === 'string' || typeof value === 'object'
    ? JSON.stringify(value)
    : Object.is(value, -0)
      ? '-0'
      : String(value);
}

/** Gives nothing for an op that must not stand in for another. */
export function opKey(op: Op, inputs: Op['inputs']): string | undefined {
  if (op.definition.random || op.subgraphs.length > 0) return undefined;
  // A grad op may hold more than its attributes, unless it is one formula.
  if (op instanceof GradOp) return isPointwise(op) ? scalarKey([formulaOf(op, inputs)]) : undefined;
  return `${identityOf(op.constructor)}(${Object.values(op.attrs).map(attributeKey)})${op.outputCount}`;
}
