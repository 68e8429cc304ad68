/** When to write out the trips of a loop that kernels cannot run by themselves, and whose count the model fixes. */
import type { GraphBuilder } from '../../ir/builder.js';
import type { Graph, Value } from '../../ir/graph.js';
import { isStatic, range } from '../../ir/shape.js';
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
