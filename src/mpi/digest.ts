/** Short texts that stand for models and data, so that ranks can compare theirs. */
import { createHash, type Hash } from 'node:crypto';
import { Graph } from '../ir/graph.js';
import { Tensor } from '../ir/tensor.js';
import { bytesOf } from '../ir/tensor-tools.js';

const DIGITS = 12;
/** Examples are the user's own objects, and may refer to each other. */
const DEEPEST = 8;

/** A graph's nodes and wiring, without what its constants hold. */
const outlineOf = ({ inputs, ops, outputs }: Graph): unknown => [
  [...inputs, ...outputs].map(({ name }) => name),
  ops.map((op) => [op.definition.type, op.attrs, op.inputs.map((input) => input?.name)]),
];

function add(hash: Hash, thing: unknown, depth: number, ancestors: Set<unknown>): void {
  if (typeof thing === 'function' || typeof thing === 'symbol') return;
  if (typeof thing !== 'object' || thing === null) hash.update(`${String(thing)};`);
  else if (ArrayBuffer.isView(thing)) hash.update(new Uint8Array(thing.buffer, thing.byteOffset, thing.byteLength));
  else if (thing instanceof Tensor)
    add(hash, [thing.type, thing.dims, thing.type === 'string' ? thing.data : bytesOf(thing)], 0, ancestors);
  else if (thing instanceof Graph)
    add(hash, [outlineOf(thing), thing.constants.map(({ constant }) => constant)], 0, ancestors);
  else if (Array.isArray(thing) && thing.every((item) => typeof item === 'number')) hash.update(`[${thing}]`);
  else if (depth < DEEPEST && !ancestors.has(thing)) {
    ancestors.add(thing);
    const items = Array.isArray(thing) || thing instanceof Map ? thing : Object.values(thing);
    for (const item of items) add(hash, item, depth + 1, ancestors);
    ancestors.delete(thing);
    hash.update(']');
  }
}

/** It finds mix-ups, and is no defence against forgery. */
export function digestOf(thing: unknown): string {
  const hash = createHash('sha1');
  add(hash, thing, 0, new Set());
  return hash.digest('hex').slice(0, DIGITS);
}

export const digestOfNodes = (graph: Graph): string => digestOf(outlineOf(graph));
