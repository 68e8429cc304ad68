/** Gathers nodes into groups, few enough to read. */

import type { Op } from '../ir/graph.js';
import { isOp } from '../ir/match.js';
import { type Part, type Path, type Placed, sharedDepth } from './scopes.js';

export interface Folding {
  readonly depth?: number;
  readonly open?: RegExp;
  /** Scopes that show one level more, as `Box.scope` names them. */
  readonly unfolded?: readonly string[];
  readonly all?: boolean;
}

export interface Group {
  readonly part: Part;
  readonly scope: readonly string[];
  readonly members: Placed[];
  /** The forward group that this one differentiates, or whose weights it updates. */
  readonly beside?: Group;
}

/** The most boxes of the forward pass that the default depth leaves. */
const READABLE_BOXES = 32;
const FEW_BOXES = 4;
/** A chain of numbered layers reads as one thing, up to this length. */
const LONGEST_CHAIN = 200;
/** More nodes than this that lie in a scope beside inner scopes share one box. */
const FEW_LOOSE_NODES = 6;

/** Gives the scope that a node is folded into, or its own path if it stands alone. */
function foldAt(paths: readonly Path[], depth: number, foldsLeaves: boolean): (path: Path) => Path {
  const loose = new Map<string, number>();
  const parents = new Set<string>();
  for (const path of paths) {
    const scope = path.slice(0, -1).join('/');
    loose.set(scope, (loose.get(scope) ?? 0) + 1);
    for (let length = 1; length < path.length - 1; length++) parents.add(path.slice(0, length).join('/'));
  }
  const shared = sharedDepth(paths);
  return (path) => {
    if (path.length > depth) return path.slice(0, depth);
    const scope = path.slice(0, -1).join('/');
    const isCrowd = (loose.get(scope) ?? 0) > (parents.has(scope) ? FEW_LOOSE_NODES : 1);
    return foldsLeaves && isCrowd && path.length > shared + 1 ? path.slice(0, -1) : path;
  };
}

function readableFold(paths: readonly Path[]): (path: Path) => Path {
  if (paths.length <= READABLE_BOXES) return (path) => path;
  const deepest = paths.reduce((most, path) => Math.max(most, path.length), 1);
  const boxesAt = (depth: number) => new Set(paths.map(foldAt(paths, depth, true)).map(String));
  const kindsOf = (boxes: Set<string>) => new Set(Array.from(boxes, (box) => box.replace(/\d+/g, ''))).size;
  let depth = sharedDepth(paths) + 1;
  while (depth < deepest && boxesAt(depth + 1).size <= READABLE_BOXES) depth++;
  // One box for all the layers would say nothing.
  const next = boxesAt(depth + 1);
  const isChain = next.size <= LONGEST_CHAIN && kindsOf(next) <= READABLE_BOXES;
  return foldAt(paths, isChain && boxesAt(depth).size <= FEW_BOXES ? depth + 1 : depth, true);
}

function unfolding(fold: (path: Path) => Path, unfolded: ReadonlySet<string>): (path: Path) => Path {
  return (path) => {
    const depth = path.findLastIndex((_, length) => length > 0 && unfolded.has(path.slice(0, length).join('/'))) + 1;
    const scope = fold(path);
    if (depth <= scope.length) return scope;
    return depth < path.length ? path.slice(0, depth) : path;
  };
}

export const isLoss = (path: Path): boolean => path.length > 1 && path[0] === 'loss';

/** `weights` are those that update nodes are named after. A node that only hands a result on joins its producer. */
export function group(
  nodes: readonly Placed[],
  weights: ReadonlySet<string>,
  { depth, open, unfolded, all }: Folding,
): Map<Op, Group> {
  if (all) return new Map(nodes.map((node) => [node.op, { part: node.part, scope: [node.op.name], members: [node] }]));
  const owners = new Map(
    nodes.flatMap(({ part, owner, path }) => (part === 'forward' && !isLoss(path) ? [[owner, path]] : [])),
  );
  const paths = [...owners.values()];
  const fold = unfolding(depth ? foldAt(paths, depth, false) : readableFold(paths), new Set(unfolded));
  // Names need not be unique, so a node that stands alone is its own key.
  const keyOf = ({ owner, path }: Placed): [Op | string, Path] => {
    const scope = open?.test(path.join('/')) ? path : isLoss(path) ? ['loss'] : fold(path);
    return [scope === path ? owner : scope.join('/'), scope];
  };
  const groups: Record<Part, Map<unknown, Group>> = { forward: new Map(), backward: new Map(), update: new Map() };
  const readers = new Map<string, Group>();
  const groupOf = new Map<Op, Group>();
  const obtain = (part: Part, key: unknown, scope: Path, beside?: Group): Group => {
    const found = groups[part].get(key) ?? { part, scope, members: [], beside };
    groups[part].set(key, found);
    return found;
  };
  const find = (node: Placed): Group => {
    const { op, part, owner } = node;
    const [key, scope] = keyOf(node);
    const before = groupOf.get(op.inputs[0]?.producer as Op);
    if (part === 'forward') return obtain(part, key, scope);
    if (part === 'backward') {
      const beside = groups.forward.get(key);
      if (beside) return obtain(part, key, scope, beside);
      return owner === op && before?.part === part ? before : obtain(part, key, scope);
    }
    const reader = readers.get(op.name.slice(0, op.name.lastIndexOf('/')));
    if (reader) return obtain(part, reader, reader.scope, reader);
    return before?.part === 'forward' && isOp(op, 'Identity') ? before : obtain(part, 'shared', ['step']);
  };
  for (const node of nodes) {
    const found = find(node);
    found.members.push(node);
    groupOf.set(node.op, found);
    for (const input of node.part === 'forward' ? node.reads : [])
      if (weights.has(input.name) && !readers.has(input.name)) readers.set(input.name, found);
  }
  return groupOf;
}
