/** The gradient of one trip of a Loop or a Scan. */
import type { GraphBuilder } from '../../ir/builder.js';
import { fail } from '../../ir/errors.js';
import { extract } from '../../ir/extract.js';
import type { Graph, Op, Value } from '../../ir/graph.js';
import { range } from '../../ir/shape.js';
import { addData, holdsFloats } from '../core/data-arithmetic.js';
import type { GradContext } from '../core/grad-op.js';
import { type Carry, carriedInto, draws, isUsed, ownInputCount } from './subgraph.js';

/** A subgraph's gradient computes its values again, so it would not see the random numbers that were drawn. */
export function subgraphGradient(context: GradContext, graph: Graph, of: number[], wrt: number[]): Graph {
  const gradient = extract(context.differentiate(graph, { of, wrt })).graph;
  refuseDraws(gradient);
  return gradient;
}

function refuseDraws(graph: Graph): void {
  const random = graph.ops.find(draws);
  if (random) fail('NO_GRADIENT', `${random} draws random numbers in a subgraph. Draw them outside, and pass them in.`);
}

export class BodyGradient {
  /** The carried values through which a gradient flows. */
  readonly carried: number[];
  /** The scan outputs that get a gradient, as positions among the op's outputs. */
  readonly stacked: number[];
  /** The scan inputs and the captures whose gradients are wanted, as positions among the body's inputs. */
  readonly scanned: number[];
  readonly captured: number[];
  /** The carried values that the gradient reads, so that their earlier states have to be kept. */
  readonly read: number[];
  /** Takes the body's inputs and the gradients of `carried` and `stacked`. Gives those of `carried`, `scanned` and `captured`. */
  readonly graph: Graph;

  constructor(context: GradContext, op: Op, body: Graph, carry: Carry) {
    const { count, firstInput, firstOutput } = carry;
    const flowing = range(0, op.outputs.length).filter((at) => context.flows(at));
    const inBody = (positions: number[]) => positions.map((at) => firstOutput + at);
    const sources = carriedInto(body, inBody(flowing), carry);
    this.carried = range(0, count).filter(
      (at) => holdsFloats(body.inputs[firstInput + at].type) && (flowing.includes(at) || sources.includes(at)),
    );
    this.stacked = flowing.filter((at) => at >= count);
    const missing = body.inputs.length - op.inputs.length;
    const wanted = range(firstInput + count, body.inputs.length).filter((at) => context.wants(at - missing));
    this.scanned = wanted.filter((at) => at < ownInputCount(body));
    this.captured = wanted.filter((at) => at >= ownInputCount(body));
    const wrt = [...this.carried.map((at) => firstInput + at), ...wanted];
    this.graph = subgraphGradient(context, body, inBody([...this.carried, ...this.stacked]), wrt);
    this.read = range(0, count).filter((at) => this.reads(firstInput + at));
    const replayed = [...this.read, ...carriedInto(body, inBody(this.read), carry)];
    const outputs = [...range(0, firstOutput), ...inBody(replayed)].map((at) => body.outputs[at]);
    refuseDraws(extract(body, { outputs }).graph);
  }

  reads(input: number): boolean {
    return isUsed(this.graph.inputs[input]);
  }

  /**
   * Adds one backward trip. `running` has the gradients of the carried values and then the sums for the captures, and
   * so has `next`. `slices` are the gradients of this trip's scan inputs.
   */
  trip(
    b: GraphBuilder,
    inputs: readonly (Value | undefined)[],
    running: readonly Value[],
    stacked: readonly Value[],
  ): { next: Value[]; slices: Value[] } {
    const count = this.carried.length;
    const gradients = b.inline(this.graph, [...(inputs as Value[]), ...running.slice(0, count), ...stacked]);
    const slices = gradients.splice(count, this.scanned.length);
    return { next: gradients.map((part, at) => (at < count ? part : addData(b, running[at], part))), slices };
  }
}
