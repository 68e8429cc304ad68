import { REQUIRED } from '../../ir/attributes.js';
import { GraphBuilder, type PlanBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { fail } from '../../ir/errors.js';
import { type EvaluateContext, type Graph, graphAttribute, Op, type Value } from '../../ir/graph.js';
import { range } from '../../ir/shape.js';
import { type Data, type Tensor, tensor } from '../../ir/tensor.js';
import { zeros } from '../../ir/tensor-tools.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import type { GradContext, GradOp } from '../core/grad-op.js';
import { entriesOf, int64s, knownNumber } from '../core/shape-tools.js';
import type { FileNode } from '../core/upgrade.js';
import { stackTensors } from '../shape/concat.js';
import { BodyGradient } from './body-gradient.js';
import { onlyElement } from './if.js';
import { type AppendLoop, LoopGradOp } from './loop-gradient.js';
import {
  type Carry,
  carriedInto,
  dimsOfNoTrips,
  draws,
  expectInputs,
  isUsed,
  joinTypes,
  looseType,
  ownInputCount,
  partOf,
  retyped,
  settled,
  standInsFor,
} from './subgraph.js';
import { cutsPlans, mostUnrolledTrips } from './unroll.js';

interface LoopInputs<T, Any = T> {
  readonly trips: T | undefined;
  readonly cond: T | undefined;
  readonly carried: readonly Any[];
  readonly all: readonly Any[];
}

const TRIP = tensorType('int64', []);
const FLAG = tensorType('bool', []);

/** A body takes the trip's number and the condition first, and gives the next condition first. */
export class LoopOp extends Op<typeof LoopOp.definition> {
  static readonly definition = define({
    type: 'Loop',
    since: [1, 11, 13, 16, 19, 21, 23, 24, 25],
    inputs: ['trips?: int64', 'cond?: bool', '...carried: any'],
    outputs: ['...outputs: any'],
    attributes: { body: graphAttribute(REQUIRED) },
    byValue: ['trips'],
    sizeInputs: ['trips'],
    method: false,
  });

  /** Sizes may change from trip to trip. A rank is taken to stay, unless the body declares another. */
  static subgraphInputs({ inputs }: FileNode, declared: readonly ValueType[]): ValueType[] {
    return declared.map((type, at) => {
      if (at < 2) return at === 0 ? TRIP : tensorType('bool', inputs[1]?.maybeShape ?? []);
      const first = inputs[at]?.type;
      if (!first || first.kind === 'unknown') return looseType(type);
      if (first.kind !== 'tensor') return looseType(first);
      const rank = (type.kind === 'tensor' ? type.shape : undefined)?.length ?? first.shape?.length;
      return tensorType(first.dtype, rank === first.shape?.length ? first.shape?.map(() => null) : undefined);
    });
  }

  private get carry(): Carry {
    return { count: ownInputCount(this.attrs.body) - 2, firstInput: 2, firstOutput: 1 };
  }

  /** The body with the types that hold on all trips, for these inputs. */
  private typed({ cond, carried, all }: LoopInputs<Value>): Graph {
    const { body } = this.attrs;
    const own = [TRIP, tensorType('bool', cond?.maybeShape ?? []), ...carried.map(({ type }) => type)];
    return settled(body, [...own.map((type) => ({ type })), ...this.capturedBy(body, all)], this.carry);
  }

  override setup(inputs: LoopInputs<Value>): ValueType[] {
    const { trips, cond, carried } = inputs;
    expectInputs(this.attrs.body, carried.length + 2);
    if (this.attrs.body.outputs.length <= carried.length || carried.some((value) => !value)) {
      fail('INVALID_GRAPH', `its body must give a condition and each of ${carried.length} carried values.`);
    }
    const [next, ...results] = this.typed(inputs).outputs;
    joinTypes(FLAG, next.type);
    const most = trips && !cond ? knownNumber(trips) : undefined;
    return results.map((result, at) => {
      if (at >= carried.length) {
        return tensorType(
          result.dtype,
          result.maybeShape && [most === undefined ? null : Math.max(most, 0), ...result.shape],
        );
      }
      const first = carried[at].type;
      const isUnwrapped = first.kind === 'optional' && result.type.kind !== 'optional';
      return joinTypes(isUnwrapped ? first.element : first, result.type);
    });
  }

  /** The number of trips, where it follows from what is known and is at most `limit`. It tries the condition out. */
  private countTrips({ trips, cond, carried, all }: LoopInputs<Value>, limit: number): number | undefined {
    const most = trips ? knownNumber(trips) : Number.POSITIVE_INFINITY;
    if (most === undefined || (trips && !cond))
      return most !== undefined && most <= limit ? Math.max(most, 0) : undefined;
    const deciding = carriedInto(this.attrs.body, [0], this.carry);
    const part = partOf(this.attrs.body, [0, ...deciding.map((at) => at + 1)]);
    const trial = Object.assign(new GraphBuilder(), { lenient: true });
    const standIn = (value: Value) => trial.graph.addInput(value.name, value.type).knowing(value);
    const states = carried.map(standIn);
    const captures = this.capturedBy(this.attrs.body, all).map(standIn);
    let going = cond ? standIn(cond) : trial.constant(true, 'bool');
    for (let trip = 0; trip <= limit; trip++) {
      if (trip >= most || knownNumber(going) === 0) return trip;
      if (!going.known) break;
      const results = trial.inline(part, [trial.constant(trip, 'int64'), going, ...states, ...captures]);
      going = results[0];
      for (const [at, position] of deciding.entries()) states[position] = results[at + 1];
    }
    return undefined;
  }

  /** Whether the condition, if there is one, stays true whatever the data. */
  private alwaysGoesOn({ cond, carried, all }: LoopInputs<Value>): boolean {
    if (!cond) return true;
    if (knownNumber(cond) !== 1) return false;
    const facts = [{ type: TRIP }, cond, ...carried.map(({ type }) => ({ type }))];
    const part = partOf(this.attrs.body, [0]);
    return knownNumber(retyped(part, [...facts, ...this.capturedBy(this.attrs.body, all)]).outputs[0]) === 1;
  }

  override specialize(b: PlanBuilder, inputs: LoopInputs<Value>): Value[] | undefined {
    if (!b.runsLoops) return undefined;
    const isCounted = !!inputs.trips && this.alwaysGoesOn(inputs);
    const most = mostUnrolledTrips(b, this.attrs.body);
    const fixed = this.countTrips(isCounted ? { ...inputs, cond: undefined } : inputs, most);
    const limit = fixed === undefined ? inputs.trips && b.max([b.reshape(inputs.trips, []), 0]) : int64s(b, fixed);
    return this.repeated(b, inputs, limit, isCounted || fixed !== undefined) ?? this.unrolled(b, inputs, fixed);
  }

  /** The backend's own loop carries its flag and its counter first, and then what the body does. */
  private repeated(
    b: PlanBuilder,
    inputs: LoopInputs<Value>,
    limit: Value | undefined,
    isCounted: boolean,
  ): Value[] | undefined {
    const { body } = this.attrs;
    const { cond = b.constant(true, 'bool'), carried, all } = inputs;
    const goesOn = (on: GraphBuilder, flag: Value, counter: Value, end: Value | undefined) => {
      if (!end) return on.reshape(flag, []);
      return isCounted ? on.less(counter, end) : on.and(on.reshape(flag, []), on.less(counter, end));
    };
    const captures = this.capturedBy(body, all);
    const readsFlag = isUsed(body.inputs[1]) && isCounted && !inputs.cond;
    const results = b.repeat({
      carried: [goesOn(b, cond, int64s(b, 0), limit), int64s(b, 0), ...carried, ...(readsFlag ? [cond] : [])],
      captures: [...captures, ...(limit ? [limit] : [])],
      limit: limit && entriesOf(limit)[0],
      isCounted,
      reversed: body.outputs.slice(1 + carried.length).map(() => false),
      trip(inner, [, counter, ...states], outer) {
        // Where the condition counts, a trip only ever sees it true.
        const going = states[carried.length] ?? inner.reshape(inner.constant(true, 'bool'), cond.dims);
        const formals = [counter, going, ...states.slice(0, carried.length), ...outer.slice(0, captures.length)];
        const [flag, ...outputs] = inner.inline(body, formals);
        const next = inner.add(counter, 1);
        return [
          goesOn(inner, flag, next, outer[captures.length]),
          next,
          ...outputs.toSpliced(carried.length, 0, ...(readsFlag ? [flag] : [])),
        ];
      },
    });
    if (!results) return undefined;
    const stacks = results.slice(2 + carried.length + Number(readsFlag));
    const filled = (stack: Value) => (isCounted ? stack : b.slice(stack, [0], b.reshape(results[1], [1]), [0]));
    return [...results.slice(2, 2 + carried.length), ...stacks.map(filled)];
  }

  /** For values that change their shapes from trip to trip, and for sequences. */
  private unrolled(b: GraphBuilder, inputs: LoopInputs<Value>, trips: number | undefined): Value[] | undefined {
    const { body } = this.attrs;
    if (!trips || body.ops.some(draws)) return undefined;
    const captures = this.capturedBy(body, inputs.all);
    const isData = [false, false, ...[...inputs.carried, ...captures].map((value) => !value.known)];
    if (trips > 1 && cutsPlans(this.typed(inputs), isData, this.carry)) return undefined;
    let [going, ...states] = [inputs.cond ?? b.constant(true, 'bool'), ...inputs.carried];
    const parts = body.outputs.slice(1 + states.length).map((): Value[] => []);
    for (let trip = 0; trip < trips; trip++) {
      const results = b.inline(body, [b.constant(trip, 'int64'), going, ...states, ...captures]);
      [going, ...states] = results.splice(0, 1 + states.length);
      parts.forEach((list, at) => void list.push(b.unsqueeze(results[at], [0])));
    }
    return [...states, ...parts.map((list) => b.concat(list, { axis: 0 }))];
  }

  override evaluate({ trips, cond, carried, all }: LoopInputs<Tensor, Data>, context: EvaluateContext): Data[] {
    const { body } = this.attrs;
    const most = trips ? onlyElement(trips) : Number.POSITIVE_INFINITY;
    // The spec has a loop with a count and no condition ignore the condition that its body gives.
    const isCounted = trips && !cond;
    const captures = this.capturedBy(body, all);
    let [going, ...states]: Data[] = [cond ?? tensor(true, 'bool'), ...carried];
    const parts = range(1 + states.length, body.outputs.length).map((): Tensor[] => []);
    for (let trip = 0; trip < most && (isCounted || onlyElement(going as Tensor)); trip++) {
      const results = [...context.runGraph(body, [tensor(trip, 'int64'), going, ...states, ...captures])];
      [going, ...states] = results.splice(0, 1 + states.length);
      parts.forEach((list, at) => void list.push(results[at] as Tensor));
    }
    const stacked = parts.map((list, at) => {
      if (list.length > 0) return stackTensors(list, 0);
      const part = this.typed(this.nameInputs(standInsFor(this, all)) as LoopInputs<Value>).outputs[
        1 + states.length + at
      ];
      return zeros(part.dtype, dimsOfNoTrips(part, 0));
    });
    return [...states, ...stacked];
  }

  override getGradOps(context: GradContext): GradOp[] {
    const body = this.typed(this.nameInputs(this.inputs) as LoopInputs<Value>);
    const gradient = new BodyGradient(context, this, body, this.carry);
    return [new LoopGradOp(this, { body, carry: this.carry, gradient, appendLoop })];
  }
}

export const appendLoop: AppendLoop = (b, plan, trip) => {
  const { trips, cond, carried, types = carried.map(({ type }) => type), name = '' } = plan;
  const op = new LoopOp({ body: b.subgraph([TRIP, cond?.type ?? FLAG, ...types], trip) });
  op.name = name;
  return [...b.append(op, [trips, cond, ...carried])];
};
