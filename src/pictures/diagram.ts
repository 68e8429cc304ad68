/** A model as boxes and arrows. */

import { counted, formatCount, printable } from '../data/wording.js';
import type { Op, Value } from '../ir/graph.js';
import type { Model } from '../ir/model.js';
import { formatShape, sizeOf } from '../ir/shape.js';
import { formatType } from '../ir/value-type.js';
import { GradOp } from '../ops/core/grad-op.js';
import { commonText, familiesOf, weightCounts } from './contents.js';
import { type Folding, type Group, group, isLoss } from './folding.js';
import { dataOps, GRADIENT, NEXT_STATE, type Part, type Placed, place, sharedDepth } from './scopes.js';

export interface Box {
  readonly id: string;
  readonly kind: Part | 'port';
  /** A title, and details. */
  readonly lines: readonly string[];
  readonly isFolded: boolean;
  /** The innermost scope that has all its nodes. */
  readonly scope?: string;
  /** The box of the forward pass that this one stands level with, and in which column to its right. */
  readonly beside?: { readonly id: string; readonly lane: number };
}

export interface Arrow {
  readonly from: string;
  readonly to: string;
  readonly label: string;
  /** A forward value that a later part reads. */
  readonly isSaved: boolean;
}

export interface Diagram {
  readonly boxes: readonly Box[];
  readonly arrows: readonly Arrow[];
}

export const COLOURS: Readonly<Record<Box['kind'], { readonly fill: string; readonly line: string }>> = {
  port: { fill: '#f2f2f2', line: '#777777' },
  forward: { fill: '#dceafb', line: '#1f5fae' },
  backward: { fill: '#fde6d2', line: '#c9590a' },
  update: { fill: '#dff2df', line: '#2b7d35' },
};

const TYPES_NAMED = 3;
const LONGEST_LINE = 44;
/** A mask that goes to more boxes than this, or a cache that comes from more, gets one arrow for them all. */
const MOST_ARROWS = 5;
const LANES = { forward: 0, backward: 1, update: 2 };

/** The end of a name says the most. */
const shortened = (line: string): string => {
  const characters = [...printable(line)];
  return characters.length > LONGEST_LINE ? `…${characters.slice(1 - LONGEST_LINE).join('')}` : characters.join('');
};

function summaryOf(ops: readonly Op[]): string {
  const counts = new Map<string, number>();
  for (const { definition } of ops) counts.set(definition.type, (counts.get(definition.type) ?? 0) + 1);
  const types = [...counts].sort((a, b) => b[1] - a[1]).map(([type]) => type);
  if (ops.length === 1) return types[0];
  const naming = (count: number) =>
    `${counted(ops.length, 'node')}: ${[...types.slice(0, count), ...(types.length > count ? ['…'] : [])].join(', ')}`;
  let count = TYPES_NAMED;
  while (count > 1 && naming(count).length > LONGEST_LINE) count--;
  return naming(count);
}

const ownersIn = ({ members }: Group): Op[] => [...new Set(members.map(({ owner }) => owner))];

function linesOf(one: Group, name: string, counts: ReadonlyMap<Value, number>): string[] {
  const ops = one.members.map(({ op }) => op);
  const read = (one.beside ?? one).members.flatMap(({ reads }) => reads);
  const weights = [...new Set(read)].filter((value) => counts.has(value));
  if (one.part === 'update') {
    const title = !one.beside
      ? name
      : weights.length > 2
        ? counted(weights.length, 'tensor')
        : weights.map((x) => x.name.split('.').slice(-2).join('.')).join(', ');
    return [title, summaryOf(ops)];
  }
  const standsFor = ownersIn(one.beside ?? one);
  const lone = standsFor.length === 1 ? standsFor[0].definition.type : undefined;
  if (one.part === 'backward') return [lone && one.beside ? `${lone} gradient` : name, summaryOf(ops)];
  const size = weights.reduce((sum, value) => sum + (counts.get(value) ?? 0), 0);
  return [
    ...(lone ? [lone, name] : [name, summaryOf(standsFor)]),
    ...(size > 0 ? [`${formatCount(size)} weights`] : []),
  ];
}

function scopeOf({ members }: Group): string {
  const paths = members.map(({ path }) => path);
  return paths[0].slice(0, sharedDepth(paths)).join('/');
}

/** Keeps the first arrow from a box that has many, and the last arrow to a port that has many. */
function thinned(arrows: readonly Arrow[], boxes: readonly Box[]): Arrow[] {
  const kinds = new Map(boxes.map(({ id, kind }) => [id, kind]));
  const fans = new Map<string, Arrow[]>();
  const add = (key: string, arrow: Arrow) => fans.set(key, [...(fans.get(key) ?? []), arrow]);
  for (const arrow of arrows) {
    if (kinds.get(arrow.to) === 'port') add(`to ${arrow.to}`, arrow);
    else add(`from ${arrow.from} ${kinds.get(arrow.to)}`, arrow);
  }
  return [...fans].flatMap(([key, fan]) => {
    if (fan.length <= MOST_ARROWS) return fan;
    const isInwards = key.startsWith('to');
    // What would have no arrow left would float to the top.
    const isOnlyWay = (arrow: Arrow) =>
      !isInwards && arrows.every(({ from, to }) => to !== arrow.to || from === arrow.from);
    const shown = fan.filter((arrow, i) => i === (isInwards ? fan.length - 1 : 0) || isOnlyWay(arrow));
    if (shown.length === fan.length) return fan;
    return shown.with(0, { ...shown[0], label: `and ${isInwards ? 'from' : 'to'} ${fan.length - shown.length} more` });
  });
}

class Drawing {
  readonly boxes: Box[] = [];
  readonly arrows = new Map<string, Arrow>();
  /** The box that each value comes out of. */
  readonly sources = new Map<Value, Box>();

  /** @param all Whether every node and every arrow is shown. */
  constructor(private readonly all: boolean) {}

  add(kind: Box['kind'], lines: readonly string[], more: Partial<Box> = {}, partner?: Box, lane = 1): Box {
    const beside = partner && !this.all ? { id: partner.id, lane } : undefined;
    const shown = [...new Set(lines)].filter(Boolean).map(shortened);
    const box = { id: `n${this.boxes.length}`, kind, lines: shown, isFolded: false, beside, ...more };
    this.boxes.push(box);
    return box;
  }

  connect(value: Value, to: Box): void {
    const from = this.sources.get(value);
    if (!from || from === to || this.arrows.has(`${from.id} ${to.id}`)) return;
    const isForwardValue = from.kind === 'forward' || (from.kind === 'port' && !GRADIENT.test(value.name));
    const isSaved = isForwardValue && (to.kind === 'backward' || to.kind === 'update');
    // Beside each other, what a box keeps for its gradient needs one arrow, and the step's bookkeeping none.
    const isClutter = isSaved
      ? !!to.beside || to.kind === 'update'
      : from.kind === 'update' || (to.kind === 'update' && to.beside?.id !== from.beside?.id);
    if (isClutter && !this.all) return;
    const shape = value.maybeShape;
    const showsShape = from.kind === 'forward' && to.kind === 'forward' && shape?.some((dim) => dim !== null);
    const label = showsShape ? shortened(formatShape(shape)) : '';
    this.arrows.set(`${from.id} ${to.id}`, { from: from.id, to: to.id, label, isSaved });
  }

  finish(): Diagram {
    const { boxes } = this;
    const arrows = [...this.arrows.values()];
    const kept = boxes.flatMap(({ id, kind, beside }) =>
      kind === 'backward' && beside ? [{ from: beside.id, to: id, label: '', isSaved: true }] : [],
    );
    return { boxes, arrows: [...(this.all ? arrows : thinned(arrows, boxes)), ...kept] };
  }
}

interface NamedValue {
  readonly name: string;
  readonly value: Value;
}

/** Gives the box of each port. That of a gradient stands beside its value's. */
function drawPorts(drawing: Drawing, ports: readonly NamedValue[], all: boolean): Map<NamedValue, Box> {
  const families = all ? ports.map((port) => ({ name: port.name, members: [port] })) : familiesOf(ports);
  const byName = new Map<string, Box>();
  const boxOf = new Map<NamedValue, Box>();
  for (const { name, members } of families.sort(
    (a, b) => Number(GRADIENT.test(a.name)) - Number(GRADIENT.test(b.name)),
  )) {
    const type = commonText(members.map(({ value }) => formatType(value.type)));
    const lines = members.length > 1 ? [name, counted(members.length, 'tensor'), type] : [name, type];
    const box = drawing.add(
      'port',
      lines,
      {},
      GRADIENT.test(name) ? byName.get(name.replace(GRADIENT, '')) : undefined,
    );
    byName.set(name, box);
    for (const port of members) boxOf.set(port, box);
  }
  return boxOf;
}

/** Gives the box of each node. */
function drawNodes(
  drawing: Drawing,
  nodes: readonly Placed[],
  groupOf: Map<Op, Group>,
  counts: Map<Value, number>,
  shared: number,
): Map<Op, Box> {
  const boxes = new Map<Group | undefined, Box>();
  for (const one of new Set(groupOf.values())) {
    const name = (one.scope.length > shared ? one.scope.slice(shared) : one.scope).join('/');
    const isFolded = (one.part === 'forward' ? ownersIn(one) : one.members).length > 1;
    const more = { isFolded, scope: one.part === 'forward' ? scopeOf(one) : undefined };
    boxes.set(one, drawing.add(one.part, linesOf(one, name, counts), more, boxes.get(one.beside), LANES[one.part]));
  }
  return new Map(nodes.map(({ op }) => [op, boxes.get(groupOf.get(op)) as Box]));
}

/** `source` is the model that `model` was derived from, whose nodes stand for their pieces. */
export function diagramOf(model: Model, source: Model, folding: Folding): Diagram {
  const { graph, outputs } = model;
  const { all = false } = folding;
  // An exported step is fed its weights and the optimizer's state, and gives their next values.
  const isStep = outputs.some(({ name }) => name === 'steps.next');
  const state = new Set(isStep ? outputs.map(({ name }) => /^(.*)\.next$/s.exec(name)?.[1]) : []);
  const fedWeights = graph.inputs.filter(({ name }) => state.has(name));
  const counts = new Map([...weightCounts(model), ...fedWeights.map((value) => [value, sizeOf(value.dims)] as const)]);

  const placed = place(model, source);
  const shown = dataOps(model, placed);
  const nodes = placed.filter(({ op }) => all || shown.has(op) || op instanceof GradOp);
  const groupOf = group(nodes, new Set(fedWeights.map(({ name }) => name)), folding);
  const paths = nodes.flatMap(({ part, path }) => (part === 'forward' && !isLoss(path) ? [path] : []));
  const drawing = new Drawing(all);
  const boxOf = drawNodes(drawing, nodes, groupOf, counts, all ? 0 : sharedDepth(paths));

  const readers = new Map<string, Box>();
  for (const { op, part, reads } of nodes.toReversed())
    for (const { name, isParameter } of part === 'forward' && !all ? reads : [])
      if (isParameter) readers.set(`${name}.grad`, boxOf.get(op) as Box);
  const inputs = graph.inputs.filter(({ name }) => !state.has(name)).map((value) => ({ name: value.name, value }));
  const results = outputs
    .map(({ name }, i) => ({ name, value: graph.outputs[i] }))
    .filter(({ name }) => all || !(isStep && NEXT_STATE.test(name)));
  const portOf = drawPorts(drawing, [...inputs, ...results.filter(({ name }) => !readers.has(name))], all);

  // The gradients of weights stand beside the box that reads those weights.
  for (const reader of new Set(readers.values())) {
    const gradients = results.filter(({ name }) => readers.get(name) === reader);
    if (gradients.length === 0) continue;
    const lines = gradients.length > 2 ? [counted(gradients.length, 'gradient')] : gradients.map(({ name }) => name);
    const box = drawing.add('port', lines, {}, reader, LANES.update);
    for (const port of gradients) portOf.set(port, box);
  }

  for (const port of inputs) drawing.sources.set(port.value, portOf.get(port) as Box);
  for (const [op, box] of boxOf) for (const value of op.outputs) drawing.sources.set(value, box);
  for (const { op, reads } of nodes) for (const value of reads) drawing.connect(value, boxOf.get(op) as Box);
  for (const port of results) drawing.connect(port.value, portOf.get(port) as Box);
  return drawing.finish();
}
