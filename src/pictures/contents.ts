/** What a model holds, in a few figures: for its picture, for `inspect` and for the playground. */
import { opName, portAt } from '../ir/definition.js';
import { DTYPES } from '../ir/dtype.js';
import type { Graph, Op, Value } from '../ir/graph.js';
import type { Model, Port } from '../ir/model.js';
import { formatShape, sizeOf } from '../ir/shape.js';
import { UnknownOp } from '../ops/core/unknown-op.js';
import { carries, reaching } from '../ops/core/weight-flow.js';

/** More numbered ports than this, such as the caches of a decoder's layers, are shown as one. */
const FEW_PORTS = 4;

/** Ports whose names are the same up to a number. Any other port is a family of one. */
export function familiesOf<P extends { readonly name: string }>(ports: readonly P[]): { name: string; members: P[] }[] {
  const patternOf = (name: string) => name.replace(/\d.*?(\.grad)?$/s, '*$1');
  const alike = new Map<string, P[]>();
  for (const port of ports) alike.set(patternOf(port.name), [...(alike.get(patternOf(port.name)) ?? []), port]);
  return ports.flatMap((port) => {
    const name = patternOf(port.name);
    const members = alike.get(name) as P[];
    if (members.length <= FEW_PORTS) return [{ name: port.name, members: [port] }];
    return members[0] === port ? [{ name, members }] : [];
  });
}

export const commonText = (texts: readonly string[]): string => (new Set(texts).size === 1 ? texts[0] : 'various');

/** A name, a type and a shape for each family. */
export function portRows(ports: readonly Port[]): string[][] {
  return familiesOf(ports).map(({ name, members }) => [
    members.length > 1 ? `${name} (${members.length})` : name,
    commonText(members.map(({ type }) => type)),
    commonText(members.map(({ shape }) => (shape ? formatShape(shape) : ''))),
  ]);
}

const allOps = (graph: Graph): Op[] => graph.ops.flatMap((op) => [op, ...op.subgraphs.flatMap(allOps)]);

/** How often each op is there, subgraphs included, from the commonest down. */
export function opCounts({ graph }: Model): [name: string, count: number][] {
  const counts = new Map<string, number>();
  for (const op of allOps(graph)) {
    const name = op instanceof UnknownOp ? op.label : opName(op.definition);
    counts.set(name, (counts.get(name) ?? 0) + 1);
  }
  return [...counts].sort((a, b) => b[1] - a[1]);
}

const portName = (op: Op, position: number): string => portAt(op.definition.inputs, position)?.name ?? '';

/** How many weights a constant of quantized levels stands for. */
function levelCount({ dims, dtype, uses }: Value): number {
  const counts = uses.map(({ op }) => {
    const { K, N, bits, expertWeightBits } = op.attrs as Partial<Record<string, number>>;
    // Rows of blocks are padded.
    if (K && N) return K * N;
    return dtype === 'uint8' ? (sizeOf(dims) * 8) / (bits ?? expertWeightBits ?? 8) : sizeOf(dims);
  });
  return Math.max(...counts);
}

/** The number of weights in each constant that holds any: the trainable ones, and those that are quantized. */
export function weightCounts({ graph }: Model): Map<Value, number> {
  const takesGrid = (op: Op, position: number) => /zero|scale/i.test(portName(op, position));
  const grids = reaching(graph, takesGrid, (op, position) => carries(op, position) && !takesGrid(op, position));
  // Beside a scale, a constant of int32 is a bias. Anywhere else it holds sizes or indices.
  const biases = reaching(
    graph,
    (op, position) => /^(x|b|bias)$/.test(portName(op, position)) && op.inputs.some((_, other) => takesGrid(op, other)),
    () => false,
  );
  const holdsLevels = (value: Value) => {
    if (value.uses.length === 0 || grids.has(value) || sizeOf(value.dims) <= 1) return false;
    return value.dtype === 'int32'
      ? biases.has(value)
      : value.dtype !== 'bool' && value.dtype !== 'string' && DTYPES[value.dtype].bits <= 8;
  };
  const weights = graph.constants.filter((value) => value.isParameter || holdsLevels(value));
  return new Map(weights.map((value) => [value, value.isParameter ? sizeOf(value.dims) : levelCount(value)]));
}

export function weightTotals(model: Model): { all: number; trainable: number } {
  const totals = { all: 0, trainable: 0 };
  for (const [{ isParameter }, count] of weightCounts(model)) {
    totals.all += count;
    if (isParameter) totals.trainable += count;
  }
  return totals;
}
