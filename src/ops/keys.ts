/** Text that is equal only for things that compute the same, for caches and for merging. */
import { Graph, type Op } from '../ir/graph.js';
import { scalarKey } from '../ir/scalar.js';
import { Tensor } from '../ir/tensor.js';
import { bytesOf } from '../ir/tensor-tools.js';
import { formatType } from '../ir/value-type.js';
import { storageOf } from '../ir/weight.js';
import { GradOp } from './core/grad-op.js';
import { ElementWiseGradOp, formulaOf } from './elementwise/template.js';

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
  x.size <= LARGEST_COMPARED ? contentKey(x) : `${x.type}[${x.dims}]#${identityOf(storageOf(x))}`;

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

/** The fields that say where an op stands in a graph, and not what it computes. */
const PLACEMENT = new Set(['attrs', 'name', 'inputs', 'outputs', 'outputCount', 'owner', 'phase', 'tags', 'origin']);
const GRADIENT_WIRING = new Set(['forward', 'wiring']);

/** What an object of unknown make holds cannot be told, so it equals only itself. */
function fieldKey(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(fieldKey)}]`;
  const isOpaque = typeof value === 'function' || (typeof value === 'object' && value && !(value instanceof Tensor));
  return isOpaque ? `#${identityOf(value)}` : `${typeof value} ${attributeKey(value)}`;
}

/** Equal for two ops that do the same work on inputs of the same types. It does not tell one random draw from another. */
export function workKey(op: Op, inputs: Op['inputs']): string {
  if (op instanceof ElementWiseGradOp) return scalarKey([formulaOf(op, inputs)]);
  const isOwn = (name: string) => !PLACEMENT.has(name) && !(op instanceof GradOp && GRADIENT_WIRING.has(name));
  const fields = Object.entries(op).flatMap(([name, value]) => (isOwn(name) ? `${name}=${fieldKey(value)}` : []));
  const own = `${identityOf(op.constructor)}(${Object.values(op.attrs).map(attributeKey)})${op.outputCount} ${fields}`;
  if (!(op instanceof GradOp)) return own;
  const forward: Op = op.forward;
  return `${own} of ${workKey(forward, forward.inputs)} ${forward.inputs.map((input) => input && formatType(input.type))}`;
}

/** Gives nothing for an op that must not stand in for another. */
export function opKey(op: Op, inputs: Op['inputs']): string | undefined {
  if (op.definition.random || op.subgraphs.length > 0) return undefined;
  // The expansion of a grad op may read anything of its forward op.
  return op instanceof GradOp && !(op instanceof ElementWiseGradOp) ? undefined : workKey(op, inputs);
}
