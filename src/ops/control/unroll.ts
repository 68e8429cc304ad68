/** Writing out a loop's trips, so that they are planned and fused like any other ops. */
import type { GraphBuilder } from '../../ir/builder.js';
import type { Graph, Value } from '../../ir/graph.js';
import { isStatic, range } from '../../ir/shape.js';
import { zerosOfShape } from '../core/shape-tools.js';
import type { Carry } from './subgraph.js';

/** Past these, planning the trips would cost more than running the body once for each. */
const MOST_NODES_OF_A_LOOP = 40_000;
const MOST_NODES_OF_A_GRAPH = 200_000;

const sizeWithSubgraphs = (graph: Graph): number =>
  graph.ops.reduce((size, op) => op.subgraphs.reduce((sum, inner) => sum + sizeWithSubgraphs(inner), size + 1), 0);

/** How many trips of this body are worth writing out. */
export function mostUnrolledTrips(b: GraphBuilder, body: Graph): number {
  const room = Math.min(MOST_NODES_OF_A_LOOP, MOST_NODES_OF_A_GRAPH - b.graph.ops.length);
  return Math.floor(room / (sizeWithSubgraphs(body) + body.inputs.length - body.captureCount + 1));
}

const READS_NO_DATA = ['Shape', 'Size', 'SequenceLength'];

/**
 * Whether a shape or a branch in a body depends on data, so that a plan would be cut on each trip. `isData` tells, for
 * each input, whether it is unknown to the plan on the first trip.
 */
export function cutsPlans(body: Graph, isData: readonly boolean[], { count, firstInput, firstOutput }: Carry): boolean {
  const data = new Set(body.inputs.filter((_, position) => isData[position]));
  for (let size = -1; size !== data.size; ) {
    size = data.size;
    for (const op of body.ops) {
      const { type, random, byValue } = op.definition;
      const positions = range(0, op.inputs.length).filter((at) => data.has(op.inputs[at] as Value));
      if (READS_NO_DATA.includes(type) || (positions.length === 0 && !random)) continue;
      if (positions.some((at) => op.needsValue(at, op.inputs.length))) return true;
      const isSized = op.inputs.every((input) => !input || isStatic(input.maybeShape));
      const growsByData = op.outputs.some((output) => output.maybeShape && !isStatic(output.maybeShape));
      if (isSized && growsByData && !byValue && !op.expand) return true;
      for (const output of op.outputs) data.add(output);
    }
    for (const at of range(0, count)) {
      if (data.has(body.outputs[firstOutput + at])) data.add(body.inputs[firstInput + at]);
    }
  }
  return false;
}

/** A backward pass reads the trips of a forward one. Handing it the very values lets their recomputation be merged. */
const stacks = new WeakMap<Value, { readonly axis: number; readonly parts: readonly Value[] }>();

export function stack(b: GraphBuilder, parts: readonly Value[], axis: number): Value {
  const stacked = b.concat(
    parts.map((part) => b.unsqueeze(part, [axis])),
    { axis },
  );
  stacks.set(stacked, { axis, parts });
  return stacked;
}

export function sliceOf(b: GraphBuilder, x: Value, axis: number, index: number): Value {
  const made = stacks.get(x);
  return made?.axis === axis ? made.parts[index] : b.squeeze(b.slice(x, [index], [index + 1], [axis]), [axis]);
}

/** The sizes of a scan output after no trips. Those that only a trip could tell are 0. */
export const dimsOfNoTrips = ({ maybeShape = [] }: Value, axis: number): number[] =>
  maybeShape
    .map((dim) => (typeof dim === 'number' ? dim : 0))
    .toSpliced(axis < 0 ? axis + maybeShape.length + 1 : axis, 0, 0);

export const emptyStack = (b: GraphBuilder, part: Value, axis: number): Value =>
  zerosOfShape(b, b.constant(dimsOfNoTrips(part, axis), 'int64'), part.dtype);
