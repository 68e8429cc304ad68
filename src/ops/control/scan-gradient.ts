/** The gradient of a Scan: one Scan goes forward again and keeps each trip's states, and one goes back over them. */
import type { GraphBuilder } from '../../ir/builder.js';
import type { Graph, Op, Value } from '../../ir/graph.js';
import { range } from '../../ir/shape.js';
import type { ValueType } from '../../ir/value-type.js';
import { zerosLikeData } from '../core/data-arithmetic.js';
import { forwardIn, type GradInputs, GradOp, gradOut } from '../core/grad-op.js';
import type { BodyGradient } from './body-gradient.js';
import { type Carry, carriedInto, partOf, pick } from './subgraph.js';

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

  /** The states before each trip, of the carried values that the gradient reads. */
  private history(b: GraphBuilder, all: readonly Value[]): Value[] {
    const { body, carry, gradient, reads, appendScan } = this.scan;
    if (gradient.read.length === 0) return [];
    const { count } = carry;
    const kept = [...new Set([...gradient.read, ...carriedInto(body, gradient.read, carry)])];
    const plan = { states: pick(all, kept), inputs: all.slice(count, count + reads.length), reads };
    return appendScan(b, plan, (inner, states, slices) => {
      const before = range(0, count).map((at) => states[kept.indexOf(at)]);
      const inputs = [...before, ...slices, ...all.slice(count + reads.length)];
      return [...inner.inline(partOf(body, kept), inputs), ...pick(before, gradient.read)];
    }).slice(kept.length);
  }

  override expand(b: GraphBuilder, { all, carried, stacked }: GradInputs<ScanGradOp>): Value[] {
    const { carry, gradient, reads, writes, appendScan } = this.scan;
    const { count } = carry;
    const history = this.history(b, all);
    const plan = {
      states: [...carried, ...gradient.captured.map((at) => zerosLikeData(b, all[at]))],
      inputs: [...all.slice(count, count + reads.length), ...history, ...stacked],
      reads: [...reads, ...history.map(() => FORWARD), ...gradient.stacked.map((at) => writes[at - count])].map(
        reversed,
      ),
      writes: gradient.scanned.map((at) => reversed(reads[at - count])),
    };
    return appendScan(b, plan, (inner, running, slices) => {
      const [own, states] = [slices.slice(0, reads.length), slices.slice(reads.length, reads.length + history.length)];
      const before = range(0, count).map((at) => states[gradient.read.indexOf(at)]);
      const inputs = [...before, ...own, ...all.slice(count + reads.length)];
      const trip = gradient.trip(inner, inputs, running, slices.slice(reads.length + history.length));
      return [...trip.next, ...trip.slices];
    });
  }
}
