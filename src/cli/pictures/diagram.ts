/** A model as boxes and arrows. */
import type { Op, Value } from '../../ir/graph.js';
import type { Model } from '../../ir/model.js';
import { formatShape, sizeOf } from '../../ir/shape.js';
import { formatType } from '../../ir/value-type.js';
import { counted, formatCount, printable } from '../terminal.js';
import { type Folding, type Group, group, isLoss, sharedDepth } from './folding.js';
import { dataOps, GRADIENT, NEXT_STATE, type Part, place } from './scopes.js';

export interface Box {
  readonly id: string;
  readonly kind: Part | 'port';
  /** A title, and details. */
  readonly lines: readonly string[];
  readonly isFolded: boolean;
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
  const named = `${types.slice(0, TYPES_NAMED).join(', ')}${types.length > TYPES_NAMED ? ', …' : ''}`;
  return ops.length === 1 ? named : `${counted(ops.length, 'node')}: ${named}`;
}

const ownersIn = ({ members }: Group): Op[] => [...new Set(members.map(({ owner }) => owner))];

function linesOf(one: Group, name: string, isWeight: (value: Value) => boolean): string[] {
  const ops = one.members.map(({ op }) => op);
  const read = (one.beside ?? one).members.flatMap(({ op }) => op.inputs);
  const weights = [...new Set(read)].filter((value): value is Value => !!value && isWeight(value));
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
  const size = weights.reduce((sum, { dims }) => sum + sizeOf(dims), 0);
  return [
    ...(lone ? [lone, name] : [name, summaryOf(standsFor)]),
    ...(size > 0 ? [`${formatCount(size)} weights`] : []),
  ];
}

/** `source` is the model that `model` was derived from, whose nodes stand for their pieces. */
export function diagramOf(model: Model, source: Model, folding: Folding): Diagram {
  const { graph, outputs } = model;
  const isStep = outputs.some(({ name }) => name === 'steps.next');
  const state = new Set(isStep ? outputs.map(({ name }) => /^(.*)\.next$/s.exec(name)?.[1]) : []);
  const isWeight = (value: Value) => value.isParameter || (!value.producer && state.has(value.name));
  const shown = dataOps(model);
  const nodes = place(model, source).filter(
    ({ op, part }) => folding.all || shown.has(op) || (part === 'backward' && op.definition.type.endsWith('Grad')),
  );
  const groupOf = group(nodes, new Set(graph.inputs.filter(isWeight).map(({ name }) => name)), folding);
  const shared = folding.all
    ? 0
    : sharedDepth(nodes.flatMap(({ part, path }) => (part === 'forward' && !isLoss(path) ? [path] : [])));

  const boxes: Box[] = [];
  const addBox = (kind: Box['kind'], lines: readonly string[], isFolded = false, partner?: Box, lane = 1): Box => {
    const beside = partner && !folding.all ? { id: partner.id, lane } : undefined;
    const box = {
      id: `n${boxes.length}`,
      kind,
      lines: [...new Set(lines)].filter(Boolean).map(shortened),
      isFolded,
      beside,
    };
    boxes.push(box);
    return box;
  };
  const boxOf = new Map<Group | undefined, Box>();
  for (const one of new Set(groupOf.values())) {
    const name = (one.scope.length > shared ? one.scope.slice(shared) : one.scope).join('/');
    const isFolded = (one.part === 'forward' ? ownersIn(one) : one.members).length > 1;
    boxOf.set(one, addBox(one.part, linesOf(one, name, isWeight), isFolded, boxOf.get(one.beside), LANES[one.part]));
  }

  // A gradient's port stands beside its value's. That of a weight stands beside the box that reads the weight.
  const ports = new Map<string, Box>();
  const weightGradients = new Map<Box, Value[]>();
  const inputs = graph.inputs.filter(({ name }) => !state.has(name)).map((value) => ({ name: value.name, value }));
  const results = outputs
    .map(({ name }, i) => ({ name, value: graph.outputs[i] }))
    .filter(({ name }) => folding.all || !(isStep && NEXT_STATE.test(name)));
  const portOf = new Map<object, Box>();
  for (const port of [...inputs, ...results].sort(
    (a, b) => Number(GRADIENT.test(a.name)) - Number(GRADIENT.test(b.name)),
  )) {
    const stem = GRADIENT.test(port.name) ? port.name.replace(GRADIENT, '') : '';
    const uses = model.parameters.has(stem) && !folding.all ? model.value(stem).uses : [];
    const reader = uses.map(({ op }) => boxOf.get(groupOf.get(op))).find((box) => box?.kind === 'forward');
    if (reader) weightGradients.set(reader, [...(weightGradients.get(reader) ?? []), port.value]);
    else {
      const box = addBox('port', [port.name, formatType(port.value.type)], false, ports.get(stem));
      ports.set(port.name, box);
      portOf.set(port, box);
    }
  }

  const arrows = new Map<string, Arrow>();
  const sources = new Map(inputs.map((port) => [port.value, portOf.get(port)]));
  const connect = (value: Value | undefined, to: Box | undefined) => {
    const from = value && (sources.get(value) ?? boxOf.get(groupOf.get(value.producer as Op)));
    if (!from || !to || from === to || arrows.has(`${from.id} ${to.id}`)) return;
    const isSaved =
      (from.kind === 'forward' || (from.kind === 'port' && !GRADIENT.test(value.name))) &&
      (to.kind === 'backward' || to.kind === 'update');
    // Beside each other, what a box keeps for its gradient needs one arrow, and the step's bookkeeping none.
    const isClutter = isSaved
      ? !!to.beside || to.kind === 'update'
      : from.kind === 'update' || (to.kind === 'update' && to.beside?.id !== from.beside?.id);
    if (isClutter && !folding.all) return;
    const shape = value.maybeShape;
    const label =
      from.kind === 'forward' && to.kind === 'forward' && shape?.some((dim) => dim !== null)
        ? shortened(formatShape(shape))
        : '';
    arrows.set(`${from.id} ${to.id}`, { from: from.id, to: to.id, label, isSaved });
  };
  for (const { op } of nodes) for (const input of op.inputs) connect(input, boxOf.get(groupOf.get(op)));
  for (const port of results) connect(port.value, portOf.get(port));
  for (const [reader, values] of weightGradients) {
    const box = addBox(
      'port',
      values.length > 2 ? [counted(values.length, 'gradient')] : values.map(({ name }) => name),
      false,
      reader,
      LANES.update,
    );
    for (const value of values) connect(value, box);
  }
  const kept = boxes.flatMap(({ id, kind, beside }) =>
    kind === 'backward' && beside ? [{ from: beside.id, to: id, label: '', isSaved: true }] : [],
  );
  return { boxes, arrows: [...arrows.values(), ...kept] };
}
