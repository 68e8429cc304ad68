/** Folds a graph into boxes and arrows, few enough to read. */
import type { Op, Value } from '../../ir/graph.js';
import type { Model } from '../../ir/model.js';
import { formatShape } from '../../ir/shape.js';
import { formatType } from '../../ir/value-type.js';
import { counted, formatCount, printable } from '../terminal.js';
import { dataOps, GRADIENT, NEXT_STATE, type Part, type Placed, place } from './scopes.js';

export interface Box {
  readonly id: string;
  readonly kind: Part | 'port';
  /** A title, and details. */
  readonly lines: readonly string[];
  readonly isFolded: boolean;
}

export interface Arrow {
  readonly from: string;
  readonly to: string;
  readonly label: string;
  /** A forward value that a later part reads. */
  readonly isSaved: boolean;
  /** Gradients flow up, beside the forward pass. */
  readonly isUpward: boolean;
}

export interface Diagram {
  readonly boxes: readonly Box[];
  readonly arrows: readonly Arrow[];
}

export interface Folding {
  readonly depth?: number;
  readonly open?: RegExp;
  readonly all?: boolean;
}

export const COLOURS: Readonly<Record<Box['kind'], { readonly fill: string; readonly line: string }>> = {
  port: { fill: '#f2f2f2', line: '#777777' },
  forward: { fill: '#dceafb', line: '#1f5fae' },
  backward: { fill: '#fde6d2', line: '#c9590a' },
  update: { fill: '#dff2df', line: '#2b7d35' },
};

/** The most boxes of the forward pass that the default depth leaves. */
const READABLE_BOXES = 32;
/** With more weights, their updates or their gradients share one box. */
const FEW_WEIGHTS = 8;
/** More nodes than this that lie in a scope beside inner scopes share one box. */
const FEW_LOOSE_NODES = 6;
const TYPES_NAMED = 3;
const LONGEST_LINE = 48;

interface Group {
  readonly part: Part;
  readonly scope: readonly string[];
  readonly members: Placed[];
}

/** The end of a name says the most. */
const shortened = (line: string): string => {
  const characters = [...printable(line)];
  return characters.length > LONGEST_LINE ? `…${characters.slice(1 - LONGEST_LINE).join('')}` : characters.join('');
};

/** Gives the scope that a node is folded into, or its whole path if it stands alone. */
function folder(
  forward: readonly Placed[],
  depth: number,
  open?: RegExp,
): (path: readonly string[]) => readonly string[] {
  const loose = new Map<string, number>();
  const parents = new Set<string>();
  for (const { path } of forward) {
    const scope = path.slice(0, -1).join('/');
    loose.set(scope, (loose.get(scope) ?? 0) + 1);
    for (let length = 1; length < path.length - 1; length++) parents.add(path.slice(0, length).join('/'));
  }
  return (path) => {
    if (open?.test(path.join('/'))) return path;
    if (path.length > depth) return path.slice(0, depth);
    const scope = path.slice(0, -1).join('/');
    const isCrowd = depth < Infinity && parents.has(scope) && (loose.get(scope) ?? 0) > FEW_LOOSE_NODES;
    return isCrowd ? path.slice(0, -1) : path;
  };
}

function readableDepth(forward: readonly Placed[]): number {
  if (forward.length <= READABLE_BOXES) return Infinity;
  const deepest = forward.reduce((most, { path }) => Math.max(most, path.length), 1);
  const boxesAt = (depth: number) => {
    const fold = folder(forward, depth);
    return new Set(forward.map(({ path }) => fold(path).join('/'))).size;
  };
  let depth = 1;
  while (depth < deepest && (boxesAt(depth + 1) <= READABLE_BOXES || boxesAt(depth) <= 2)) depth++;
  return depth;
}

function group(nodes: readonly Placed[], weights: readonly string[], { depth, open, all }: Folding): Map<Op, Group> {
  const forward = nodes.filter(({ part }) => part === 'forward');
  const fold = folder(forward, all ? Infinity : (depth ?? readableDepth(forward)), open);
  const named = weights.length <= FEW_WEIGHTS ? weights : [];
  const groups = new Map<string, Group>();
  const groupOf = new Map<Op, Group>();
  const ids = new Map(nodes.map(({ op }, position) => [op, position]));
  for (const node of nodes) {
    const { op, part, owner, path } = node;
    const isOpen = all || (part !== 'forward' && open?.test(op.name));
    const scope = isOpen
      ? path
      : part === 'update'
        ? [named.find((name) => op.name.startsWith(`${name}/`)) ?? 'optimizer']
        : fold(path);
    // Names need not be unique, so a node that stands alone is told by its position.
    const key = JSON.stringify([part, scope === path ? ids.get(isOpen ? op : (owner ?? op)) : scope]);
    // The backward nodes of no forward node only hand a gradient on.
    const before = part === 'backward' && !owner && !isOpen ? groupOf.get(op.inputs[0]?.producer as Op) : undefined;
    const found = (before?.part === part ? before : groups.get(key)) ?? { part, scope, members: [] };
    if (found !== before) groups.set(key, found);
    found.members.push(node);
    groupOf.set(op, found);
  }
  return groupOf;
}

function linesOf({ part, scope, members }: Group, isWeight: (value: Value) => boolean, common: number): string[] {
  const ops = members.map(({ op }) => op);
  const owners = new Set(members.map(({ op, owner }) => owner ?? op));
  const name = (part === 'update' || scope.length <= common ? scope : scope.slice(common)).join('/');
  const [{ definition }] = owners;
  const counts = new Map<string, number>();
  for (const { definition: its } of ops) counts.set(its.type, (counts.get(its.type) ?? 0) + 1);
  const types = [...counts].sort((a, b) => b[1] - a[1]).map(([type]) => type);
  const summary = `${counted(ops.length, 'node')}: ${types.slice(0, TYPES_NAMED).join(', ')}${types.length > TYPES_NAMED ? ', …' : ''}`;
  const lines =
    ops.length === 1
      ? [types[0], name]
      : owners.size === 1
        ? [`${definition.type} gradient`, name, summary]
        : [name, summary];
  const weights = [...new Set(part === 'forward' ? ops.flatMap(({ inputs }) => inputs) : [])].filter(
    (x): x is Value => !!x && isWeight(x),
  );
  const size = weights.reduce(
    (sum, { shape }) => sum + shape.reduce((product: number, dim) => product * Number(dim), 1),
    0,
  );
  return [...new Set([...lines.filter(Boolean), ...(size > 0 ? [`${formatCount(size)} weights`] : [])])];
}

export function diagramOf(model: Model, folding: Folding): Diagram {
  const { graph, outputs } = model;
  const isStep = outputs.some(({ name }) => name === 'steps.next');
  const state = new Set(
    isStep ? outputs.filter(({ name }) => NEXT_STATE.test(name)).map(({ name }) => name.replace(NEXT_STATE, '')) : [],
  );
  const isWeight = (value: Value) => value.isParameter || (!value.producer && state.has(value.name));
  const shown = dataOps(model);
  const placed = place(model);
  const nodes = placed.filter(
    ({ op, part }) => folding.all || shown.has(op) || (part === 'backward' && op.definition.type.endsWith('Grad')),
  );
  const read = new Set(nodes.flatMap(({ op, part }) => (part === 'forward' ? op.inputs : [])));
  const groupOf = group(
    nodes,
    graph.inputs.filter((value) => read.has(value) && isWeight(value)).map(({ name }) => name),
    folding,
  );

  const groups = [...new Set(groupOf.values())];
  const scoped = groups
    .filter(({ part, scope }) => part === 'forward' && scope.length > 1 && scope[0] !== 'loss')
    .map(({ scope }) => scope);
  let common = 0;
  while (scoped.length > 0 && scoped.every((scope) => scope.length > common + 1 && scope[common] === scoped[0][common]))
    common++;
  const boxes: Box[] = [];
  const addBox = (kind: Box['kind'], lines: readonly string[], isFolded = false): Box =>
    boxes[boxes.push({ id: `n${boxes.length}`, kind, lines: lines.map(shortened), isFolded }) - 1];
  const inputs = new Map(
    graph.inputs
      .filter((value) => !state.has(value.name))
      .map((value) => [value, addBox('port', [value.name, formatType(value.type)])]),
  );
  const boxOf = new Map(
    groups.map((one) => [
      one,
      addBox(one.part, linesOf(one, isWeight, one.scope[0] === scoped[0]?.[0] ? common : 0), one.members.length > 1),
    ]),
  );

  const arrows = new Map<string, Arrow>();
  const connect = (value: Value, to: Box, part: Part | undefined) => {
    const from = inputs.get(value) ?? boxOf.get(groupOf.get(value.producer as Op) as Group);
    if (!from || from === to || arrows.has(`${from.id} ${to.id}`)) return;
    const isSeed = from.kind === 'port' && GRADIENT.test(value.name) && part === 'backward';
    const isSaved =
      (from.kind === 'forward' || from.kind === 'port') && part !== undefined && part !== 'forward' && !isSeed;
    const shape = value.maybeShape;
    const label =
      from.kind === 'forward' && part === 'forward' && shape?.some((dim) => dim !== null)
        ? shortened(formatShape(shape))
        : '';
    arrows.set(`${from.id} ${to.id}`, {
      from: from.id,
      to: to.id,
      label,
      isSaved,
      isUpward: isSeed || (from.kind === 'backward' && part === 'backward'),
    });
  };
  for (const { op, part } of nodes) {
    for (const input of op.inputs) if (input) connect(input, boxOf.get(groupOf.get(op) as Group) as Box, part);
  }
  const gradients = outputs.filter(({ name }) => GRADIENT.test(name));
  for (const [position, { name }] of outputs.entries()) {
    // Each box that makes a weight's gradient stands for it well enough.
    const isLeftOut =
      (isStep && NEXT_STATE.test(name)) ||
      (gradients.length > FEW_WEIGHTS && model.parameters.has(name.replace(GRADIENT, '')));
    const value = graph.outputs[position];
    if (!isLeftOut || folding.all) connect(value, addBox('port', [name, formatType(value.type)]), undefined);
  }
  return { boxes, arrows: [...arrows.values()] };
}
