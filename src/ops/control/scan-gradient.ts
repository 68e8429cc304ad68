/** The gradient of a Scan: one Scan goes forward again and keeps some of each trip's values, and one goes back over them. */

import type { GraphBuilder } from '../../ir/builder.js';
import { extract } from '../../ir/extract.js';
import type { Graph, Op, Value } from '../../ir/graph.js';
import { range, repeat } from '../../ir/shape.js';
import type { ValueType } from '../../ir/value-type.js';
import { addData, zerosLikeData } from '../core/data-arithmetic.js';
import { forwardIn, type GradInputs, GradOp, gradOut } from '../core/grad-op.js';
import type { BodyGradient } from './body-gradient.js';
import { type ScanStages, scanStages } from './scan-stages.js';
import { type Carry, pick } from './subgraph.js';

/** How a scan input is read, or a scan output written. */
export interface Walk {
  readonly axis: number;
  readonly reverse: boolean;
}

const FORWARD: Walk = { axis: 0, reverse: false };
const reversed = ({ axis, reverse }: Walk): Walk => ({ axis, reverse: !reverse });

interface ScanPlan {
  readonly states: readonly Value[];
  readonly inputs: readonly Value[];
  /** One for each input, or else all are read forward along their first axis. The same goes for `writes`. */
  readonly reads?: readonly Walk[];
  readonly writes?: readonly Walk[];
  readonly name?: string;
}

/** Adds a Scan. `trip` gives the next states and then the scan outputs, and so does the Scan. */
export type AppendScan = (
  b: GraphBuilder,
  plan: ScanPlan,
  trip: (b: GraphBuilder, states: readonly Value[], slices: readonly Value[]) => readonly Value[],
) => Value[];

interface DifferentiatedScan {
  readonly body: Graph;
  readonly carry: Carry;
  readonly reads: readonly Walk[];
  readonly writes: readonly Walk[];
  readonly gradient: BodyGradient;
  readonly appendScan: AppendScan;
}

export class ScanGradOp extends GradOp {
  constructor(
    forward: Op,
    private readonly scan: DifferentiatedScan,
  ) {
    super(forward);
  }

  override gradInputInfo() {
    const { carried, stacked } = this.scan.gradient;
    const all = range(0, this.forward.inputs.length).map(forwardIn);
    return { all, carried: carried.map(gradOut), stacked: stacked.map(gradOut) };
  }

  override gradOutToNonGradIn(): number[] {
    const { carried, captured, scanned } = this.scan.gradient;
    return [...carried, ...captured, ...scanned];
  }

  override setup({ all }: GradInputs<ScanGradOp>): ValueType[] {
    return pick(all, this.gradOutToNonGradIn()).map(({ type }) => type);
  }

  /** A stack for each kept value. It carries all that the forward Scan does, so that a plan can make one loop of the two. */
  private history(b: GraphBuilder, all: readonly Value[], { forward }: ScanStages): Value[] {
    const { body, carry, reads, appendScan } = this.scan;
    if (forward.outputs.length === 0) return [];
    const { count } = carry;
    const plan = { states: all.slice(0, count), inputs: all.slice(count, count + reads.length), reads };
    return appendScan(b, plan, (inner, states, slices) => {
      const inputs = [...states, ...slices, ...all.slice(count + reads.length)];
      const step = extract(body, { outputs: body.outputs.slice(0, count) }).graph;
      return [...inner.inline(step, inputs), ...inner.inline(forward, inputs)];
    }).slice(count);
  }

  override expand(b: GraphBuilder, { all, carried, stacked }: GradInputs<ScanGradOp>): Value[] {
    const { body, carry, gradient, reads, writes, appendScan } = this.scan;
    const { count } = carry;
    const stages = scanStages(body, gradient, count);
    const { summed, products } = stages;
    const history = this.history(b, all, stages);
    const plan = {
      states: [...carried, ...summed.map((at) => zerosLikeData(b, all[at]))],
      inputs: [...all.slice(count, count + reads.length), ...history, ...stacked],
      reads: [...reads, ...history.map(() => FORWARD), ...gradient.stacked.map((at) => writes[at - count])].map(
        reversed,
      ),
      writes: [...gradient.scanned.map((at) => reads[at - count]), ...products.map(() => FORWARD)].map(reversed),
    };
    const results = appendScan(b, plan, (inner, running, slices) => {
      const kept = slices.slice(reads.length, reads.length + history.length);
      const forward = [
        ...repeat(undefined, count),
        ...slices.slice(0, reads.length),
        ...all.slice(count + reads.length),
      ];
      const seeds = [...running.slice(0, carried.length), ...slices.slice(reads.length + history.length)];
      const gradients = inner.inline(stages.backward, [...forward, ...seeds, ...kept] as Value[]);
      const next = gradients.splice(0, carried.length);
      const parts = gradients.splice(gradient.scanned.length, summed.length);
      return [...next, ...parts.map((part, at) => addData(inner, running[carried.length + at], part)), ...gradients];
    });

    const ofCaptures = new Map(results.splice(carried.length, summed.length).map((sum, at) => [summed[at], sum]));
    const rows = (stack: Value) => b.flatten(stack, { axis: 2 });
    for (const [at, dy] of results.splice(carried.length + gradient.scanned.length).entries()) {
      const { capture, left } = products[at];
      ofCaptures.set(capture, b.matMul(b.transpose(rows(history[left])), rows(dy)));
    }
    return results.toSpliced(carried.length, 0, ...gradient.captured.map((at) => ofCaptures.get(at) as Value));
  }
}
