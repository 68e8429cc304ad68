/** The gradient of a Loop: one Loop goes forward again, to count the trips and keep their states, and one goes back. */
import type { GraphBuilder } from '../../ir/builder.js';
import type { Graph, Op, Value } from '../../ir/graph.js';
import { range } from '../../ir/shape.js';
import type { ValueType } from '../../ir/value-type.js';
import { zerosLikeData } from '../core/data-arithmetic.js';
import { forwardIn, type GradInputs, GradOp, gradOut, optional } from '../core/grad-op.js';
import { int64s } from '../core/shape-tools.js';
import type { BodyGradient } from './body-gradient.js';
import { type Carry, carriedInto, ownInputCount, partOf, pick } from './subgraph.js';

interface LoopPlan {
  readonly trips?: Value;
  readonly cond?: Value;
  readonly carried: readonly Value[];
  /** The types that the carried values have on every trip. By default, those that they start with. */
  readonly types?: readonly ValueType[];
  readonly name?: string;
}

/** Adds a Loop. `trip` takes and gives what the body of an ONNX Loop does. */
export type AppendLoop = (
  b: GraphBuilder,
  plan: LoopPlan,
  trip: (b: GraphBuilder, inputs: readonly Value[]) => readonly Value[],
) => Value[];

interface DifferentiatedLoop {
  /** With the types that hold on every trip. */
  readonly body: Graph;
  readonly carry: Carry;
  readonly gradient: BodyGradient;
  readonly appendLoop: AppendLoop;
}

type All = readonly (Value | undefined)[];

/** Gives, inside the backward body, each carried value as it was before a trip. It lacks those that are not read. */
type Recall = (b: GraphBuilder, trip: Value) => All;

export class LoopGradOp extends GradOp {
  constructor(
    forward: Op,
    private readonly loop: DifferentiatedLoop,
  ) {
    super(forward);
  }

  override gradInputInfo() {
    const { body, gradient } = this.loop;
    // A Loop that carries nothing may have fewer inputs than its body. Its captures still come last.
    const missing = body.inputs.length - this.forward.inputs.length;
    return {
      own: range(0, ownInputCount(body) - missing).map((at) => optional(forwardIn(at))),
      captures: range(ownInputCount(body) - missing, this.forward.inputs.length).map(forwardIn),
      carried: gradient.carried.map(gradOut),
      stacked: gradient.stacked.map(gradOut),
    };
  }

  override gradOutToNonGradIn(): number[] {
    const { body, gradient } = this.loop;
    const missing = body.inputs.length - this.forward.inputs.length;
    return [...gradient.carried.map((at) => at + 2), ...gradient.captured.map((at) => at - missing)];
  }

  override setup({ own, captures }: GradInputs<LoopGradOp>): ValueType[] {
    return pick([...own, ...captures] as Value[], this.gradOutToNonGradIn()).map(({ type }) => type);
  }

  private typeOf(carried: number): ValueType {
    return this.loop.body.inputs[carried + 2].type;
  }

  /** The carried values that have to be computed to get these, and the condition. */
  private needed(wanted: readonly number[]): number[] {
    const { body, carry } = this.loop;
    return [...new Set([...wanted, ...carriedInto(body, [0, ...wanted.map((at) => at + 1)], carry)])];
  }

  /** Adds a forward trip of the carried values in `kept`. Gives the next condition, and then their next states. */
  private step(b: GraphBuilder, kept: number[], [trip, going, ...states]: All, captures: readonly Value[]): Value[] {
    const { body, carry } = this.loop;
    const before = range(0, carry.count).map((at) => (kept.includes(at) ? states[kept.indexOf(at)] : undefined));
    return b.inline(partOf(body, [0, ...kept.map((at) => at + 1)]), [trip, going, ...before, ...captures] as Value[]);
  }

  /** States of one shape are stacked, and others are kept in a sequence. */
  private record(b: GraphBuilder, [trips, cond, ...first]: All, captures: readonly Value[]): [Value, Recall] {
    const { carry, gradient, appendLoop } = this.loop;
    const tensors = gradient.read.filter((at) => this.typeOf(at).kind === 'tensor');
    const isFixed = (at: number) => this.loop.body.inputs[at + 2].maybeShape?.every((dim) => dim !== null);
    const fixed = tensors.filter(isFixed);
    const changing = tensors.filter((at) => !isFixed(at));
    const kept = this.needed(tensors);
    const lists = changing.map((at) => b.sequenceConstruct([first[at] as Value]));
    const plan = {
      trips,
      cond,
      carried: [...(pick(first, kept) as Value[]), ...lists, int64s(b, 0)],
      types: [
        ...kept.map((at) => this.typeOf(at)),
        ...changing.map((at): ValueType => ({ kind: 'sequence', element: this.typeOf(at) })),
        int64s(b, 0).type,
      ],
    };
    const results = appendLoop(b, plan, (inner, formals) => {
      const [going, ...next] = this.step(inner, kept, formals, captures);
      const grown = changing.map((at, list) =>
        inner.sequenceInsert(formals[2 + kept.length + list], next[kept.indexOf(at)]),
      );
      return [going, ...next, ...grown, inner.add(formals[0], 1), ...fixed.map((at) => formals[2 + kept.indexOf(at)])];
    }).slice(kept.length);
    const [count, ...stacks] = results.slice(changing.length);
    const recall: Recall = (inner, trip) =>
      range(0, carry.count).map((at) => {
        if (fixed.includes(at)) return inner.gather(stacks[fixed.indexOf(at)], trip);
        if (changing.includes(at)) return inner.sequenceAt(results[changing.indexOf(at)], trip);
        return gradient.read.includes(at) ? this.replay(inner, at, trip, first, captures) : undefined;
      });
    return [count, recall];
  }

  /** ONNX has no sequence of sequences to keep their states in, so the trips before this one run once more. */
  private replay(b: GraphBuilder, wanted: number, trips: Value, first: All, captures: readonly Value[]): Value {
    const kept = this.needed([wanted]);
    const plan = { trips, carried: pick(first, kept) as Value[], types: kept.map((at) => this.typeOf(at)) };
    return this.loop.appendLoop(b, plan, (inner, formals) =>
      this.step(inner, kept, formals, captures).with(0, formals[1]),
    )[0];
  }

  override expand(b: GraphBuilder, { own, captures, carried, stacked }: GradInputs<LoopGradOp>): Value[] {
    const { body, gradient, appendLoop } = this.loop;
    const [count, recall] = this.record(b, own, captures);
    const sums = gradient.captured.map((at) => zerosLikeData(b, captures[at - ownInputCount(body)]));
    const last = b.sub(count, 1);
    const types = [...gradient.carried.map((at) => this.typeOf(at)), ...sums.map(({ type }) => type)];
    return appendLoop(b, { trips: count, carried: [...carried, ...sums], types }, (inner, [i, going, ...running]) => {
      const trip = inner.sub(last, i);
      const inputs = [trip, going, ...recall(inner, trip), ...captures];
      const slices = stacked.map((dy) => inner.gather(dy, trip));
      return [going, ...gradient.trip(inner, inputs, running, slices).next];
    });
  }
}
