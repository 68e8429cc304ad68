import { attribute, REQUIRED } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { fail } from '../../ir/errors.js';
import { type EvaluateContext, Graph, graphAttribute, Op, type Value } from '../../ir/graph.js';
import { type Dim, normalizeAxis, range, repeat, unifyDims, unifyShapes } from '../../ir/shape.js';
import type { Data, Tensor } from '../../ir/tensor.js';
import { zeros } from '../../ir/tensor-tools.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import { zerosLikeData } from '../core/data-arithmetic.js';
import { forwardIn, type GradContext, type GradInputs, GradOp, gradOut } from '../core/grad-op.js';
import { castTo, dimOf, joinSizes, shapeOf, sizeMath, zerosOfShape } from '../core/shape-tools.js';
import type { FileNode } from '../core/upgrade.js';
import { takeAlong } from '../indexing/gather.js';
import { stackTensors } from '../shape/concat.js';
import { BodyGradient } from './body-gradient.js';
import { type Carry, carriedInto, expectInputs, type Facts, partOf, pick, retyped } from './subgraph.js';
import { cutsPlans, dimsOfNoTrips, emptyStack, mostUnrolledTrips, sliceOf, stack } from './unroll.js';

type ScanInputs<T> = { readonly values: readonly T[]; readonly all: readonly T[] };

/** How a scan input is read, or a scan output written. */
export interface Walk {
  readonly axis: number;
  readonly reverse: boolean;
}

export const FORWARD: Walk = { axis: 0, reverse: false };
export const BACKWARD: Walk = { axis: 0, reverse: true };
const reversed = ({ axis, reverse }: Walk): Walk => ({ axis, reverse: !reverse });

const sliceType = (x: Value, axis: number): ValueType =>
  tensorType(x.dtype, x.maybeShape?.toSpliced(normalizeAxis(axis, x.rank), 1));

function walksOf(count: number, axes = repeat(0, count), directions = repeat(0, count)): Walk[] {
  if (axes.length !== count || directions.length !== count) {
    fail('INVALID_ATTRIBUTE', `it needs ${count} axes and directions, not ${axes.length} and ${directions.length}.`);
  }
  return axes.map((axis, at) => ({ axis, reverse: directions[at] !== 0 }));
}

export class ScanOp extends Op<typeof ScanOp.definition> {
  static readonly definition = define({
    type: 'Scan',
    since: [8, 9, 11, 16, 19, 21, 23, 24, 25],
    inputs: ['...values: any'],
    outputs: ['...outputs: any'],
    attributes: {
      body: graphAttribute(REQUIRED),
      num_scan_inputs: attribute.int(REQUIRED),
      scan_input_axes: attribute.ints(),
      scan_input_directions: attribute.ints(),
      scan_output_axes: attribute.ints(),
      scan_output_directions: attribute.ints(),
    },
    method: false,
  });

  static subgraphInputs({ opset, inputs, attributes }: FileNode, declared: readonly ValueType[]): ValueType[] {
    const values = inputs.slice(opset < 9 ? 1 : 0);
    const count = values.length - Number(attributes.num_scan_inputs);
    const axes = Array.isArray(attributes.scan_input_axes) ? attributes.scan_input_axes : [];
    return declared.map((type, at) => {
      const value = values[at];
      if (value?.type.kind !== 'tensor' || !value.maybeShape) return value?.type ?? type;
      const shape = value.shape.slice(opset < 9 ? 1 : 0);
      const axis = at < count ? undefined : normalizeAxis(Number(axes[at - count] ?? 0), shape.length);
      return tensorType(value.dtype, axis === undefined ? shape : shape.toSpliced(axis, 1));
    });
  }

  static upgrade(b: GraphBuilder, node: FileNode): FileNode | readonly Value[] {
    return node.opset < 9 ? scanEachSample(b, node) : node;
  }

  /** @internal */
  carry(): Carry {
    const { body, numScanInputs } = this.attrs;
    return { count: body.inputs.length - body.captureCount - numScanInputs, firstInput: 0, firstOutput: 0 };
  }

  /** @internal */
  walks(): { reads: Walk[]; writes: Walk[] } {
    const { body, numScanInputs, scanInputAxes, scanInputDirections, scanOutputAxes, scanOutputDirections } =
      this.attrs;
    const stacked = body.outputs.length - this.carry().count;
    return {
      reads: walksOf(numScanInputs, scanInputAxes?.slice(), scanInputDirections?.slice()),
      writes: walksOf(stacked, scanOutputAxes?.slice(), scanOutputDirections?.slice()),
    };
  }

  /** The body with the types that it has on these inputs, and the number of trips. */
  private typed(all: readonly Value[]): { body: Graph; trips: Dim } {
    const { count } = this.carry();
    const { reads } = this.walks();
    let trips: Dim = null;
    const facts = all.map((value, at): Facts => {
      const walk = reads[at - count];
      if (!walk) return at < count ? { type: value.type } : value;
      trips = unifyDims(trips, value.maybeShape?.at(walk.axis) ?? null);
      return { type: sliceType(value, walk.axis) };
    });
    return { body: retyped(this.attrs.body, facts), trips };
  }

  override setup({ values, all }: ScanInputs<Value>): ValueType[] {
    const { count } = this.carry();
    expectInputs(this.attrs.body, values.length);
    if (count < 0 || count >= values.length || count > this.attrs.body.outputs.length || values.some((x) => !x)) {
      fail('INVALID_GRAPH', `its body and its inputs do not fit ${this.attrs.numScanInputs} scan inputs.`);
    }
    const { body, trips } = this.typed(all);
    const stacked = this.walks().writes.map(({ axis }, at) => {
      const { dtype, maybeShape: shape } = body.outputs[count + at];
      return tensorType(dtype, shape?.toSpliced(normalizeAxis(axis, shape.length + 1), 0, trips));
    });
    return [...values.slice(0, count).map(({ type }, at) => stateType(type, body.outputs[at].type)), ...stacked];
  }

  /** Runs the trips on values or on data alike. Gives the last states, and the parts of each scan output in order. */
  private run<T>(
    all: readonly T[],
    trips: number,
    slice: (x: T, axis: number, index: number) => T,
    trip: (inputs: T[]) => T[],
  ): { states: T[]; parts: T[][] } {
    const { count } = this.carry();
    const { reads, writes } = this.walks();
    const captures = all.slice(count + reads.length);
    let states = all.slice(0, count);
    const parts = writes.map((): T[] => []);
    for (let i = 0; i < trips; i++) {
      const slices = reads.map(({ axis, reverse }, at) => slice(all[count + at], axis, reverse ? trips - 1 - i : i));
      const results = trip([...states, ...slices, ...captures]);
      states = results.slice(0, count);
      parts.forEach((list, at) => void list.push(results[count + at]));
    }
    return { states, parts: parts.map((list, at) => (writes[at].reverse ? list.reverse() : list)) };
  }

  override specialize(b: GraphBuilder, { all }: ScanInputs<Value>): Value[] | undefined {
    const { body, trips } = this.typed(all);
    if (typeof trips !== 'number' || trips > mostUnrolledTrips(b, body)) return undefined;
    const isData = all.map((value) => !value.known);
    if (cutsPlans(body, isData, this.carry())) return undefined;
    const { states, parts } = this.run(
      all,
      trips,
      (x, axis, index) => sliceOf(b, x, normalizeAxis(axis, x.rank), index),
      (inputs) => b.inline(this.attrs.body, inputs),
    );
    const stacked = this.walks().writes.map(({ axis }, at) =>
      trips > 0 ? stack(b, parts[at], axis) : emptyStack(b, body.outputs[states.length + at], axis),
    );
    return [...states, ...stacked];
  }

  override evaluate({ all }: ScanInputs<Data>, context: EvaluateContext): Data[] {
    const { reads, writes } = this.walks();
    const { count } = this.carry();
    const trips = (all[count] as Tensor).dims.at(reads[0].axis) as number;
    const slice = (data: Data, given: number, index: number) => {
      const x = data as Tensor;
      const axis = normalizeAxis(given, x.dims.length);
      return takeAlong(x, axis, [index], x.dims.toSpliced(axis, 1));
    };
    const { states, parts } = this.run(all, trips, slice, (inputs) => context.runGraph(this.attrs.body, inputs));
    const stacked = writes.map(({ axis }, at) => {
      if (trips > 0) return stackTensors(parts[at] as Tensor[], axis);
      const part = this.typed(this.inputs as Value[]).body.outputs[count + at];
      return zeros(part.dtype, dimsOfNoTrips(part, axis));
    });
    return [...states, ...stacked];
  }

  override getGradOps(context: GradContext): GradOp[] {
    return [new ScanGradOp(this, new BodyGradient(context, this, this.attrs.body, this.carry()))];
  }
}

/** The spec has each state keep its type and shape. */
function stateType(first: ValueType, next: ValueType): ValueType {
  if (first.kind !== 'tensor' || next.kind === 'unknown') return first;
  if (next.kind !== 'tensor' || next.dtype !== first.dtype) {
    fail('TYPE_MISMATCH', `a carried value must stay ${first.dtype}.`);
  }
  return tensorType(first.dtype, first.shape && next.shape ? unifyShapes(first.shape, next.shape) : first.shape);
}

export interface ScanPlan {
  readonly states: readonly Value[];
  readonly inputs: readonly Value[];
  /** One for each input, or else all are read forward along their first axis. The same goes for `writes`. */
  readonly reads?: readonly Walk[];
  readonly writes?: readonly Walk[];
  readonly name?: string;
}

/** `trip` gives the next states and then the scan outputs, and so does the Scan. */
export function appendScan(
  b: GraphBuilder,
  { states, inputs, reads, writes, name = '' }: ScanPlan,
  trip: (b: GraphBuilder, states: readonly Value[], slices: readonly Value[]) => readonly Value[],
): Value[] {
  const types = [...states.map(({ type }) => type), ...inputs.map((x, at) => sliceType(x, reads?.[at].axis ?? 0))];
  const body = b.subgraph(types, (inner, formals) =>
    trip(inner, formals.slice(0, states.length), formals.slice(states.length)),
  );
  const listed = (list?: number[]) => (list?.some((entry) => entry !== 0) ? list : undefined);
  const axes = (walks?: readonly Walk[]) => listed(walks?.map(({ axis }) => axis));
  const directions = (walks?: readonly Walk[]) => listed(walks?.map(({ reverse }) => Number(reverse)));
  const op = new ScanOp({
    body,
    numScanInputs: inputs.length,
    scanInputAxes: axes(reads),
    scanInputDirections: directions(reads),
    scanOutputAxes: axes(writes),
    scanOutputDirections: directions(writes),
  });
  op.name = name;
  return [...b.append(op, [...states, ...inputs])];
}

/** In opset 8 everything had a batch axis first, and each sample a length of its own. */
function scanEachSample(b: GraphBuilder, { inputs: [lengths, ...given], attributes }: FileNode): Value[] {
  const { body, num_scan_inputs: scanned, directions } = attributes;
  if (!(body instanceof Graph) || typeof scanned !== 'number' || scanned < 1 || scanned > given.length) {
    fail('INVALID_ATTRIBUTE', 'it needs a body, and a num_scan_inputs that its inputs can fill.');
  }
  expectInputs(body, given.length);
  if (given.includes(undefined)) fail('INVALID_GRAPH', 'only its first input may be left out.');
  const count = given.length - scanned;
  const reads = walksOf(scanned, undefined, Array.isArray(directions) ? directions : undefined);
  const captures = b.capturesOf(body);
  const inputs = [...(given as Value[]), ...(lengths ? [castTo(b, lengths, 'int64')] : [])];
  return appendScan(b, { states: [], inputs }, (each, _, sample) => {
    const length = lengths && each.reshape(sample[given.length], [1]);
    const whole = sample.slice(count, given.length);
    const inputs = length ? whole.map((x) => each.slice(x, [0], length, [0])) : whole;
    const results = appendScan(each, { states: sample.slice(0, count), inputs, reads }, (inner, states, slices) =>
      inner.inline(body, [...states, ...slices, ...captures]),
    );
    return results.map((y, at) => {
      if (!length || at < count) return y;
      const missing = sizeMath(each, 'sub', dimOf(each, whole[0], 0), length);
      const padding = zerosOfShape(each, joinSizes(each, [missing, shapeOf(each, y, 1)]), y.dtype);
      return each.concat([y, padding], { axis: 0 });
    });
  });
}

/** One Scan goes forward again and keeps each trip's states. Another then goes back over them. */
class ScanGradOp extends GradOp<ScanOp> {
  constructor(
    forward: ScanOp,
    private readonly gradient: BodyGradient,
  ) {
    super(forward);
  }

  override gradInputInfo() {
    const { carried, stacked } = this.gradient;
    const all = range(0, this.forward.inputs.length).map(forwardIn);
    return { all, carried: carried.map(gradOut), stacked: stacked.map(gradOut) };
  }

  override gradOutToNonGradIn(): number[] {
    const { carried, captured, scanned } = this.gradient;
    return [...carried, ...captured, ...scanned];
  }

  override setup({ all }: GradInputs<ScanGradOp>): ValueType[] {
    return pick(all, this.gradOutToNonGradIn()).map(({ type }) => type);
  }

  /** The states before each trip, of the carried values that the gradient reads. */
  private history(b: GraphBuilder, all: readonly Value[]): Value[] {
    const { forward, gradient } = this;
    if (gradient.read.length === 0) return [];
    const { count } = forward.carry();
    const { reads } = forward.walks();
    const kept = [...new Set([...gradient.read, ...carriedInto(forward.attrs.body, gradient.read, forward.carry())])];
    const plan = { states: pick(all, kept), inputs: all.slice(count, count + reads.length), reads };
    return appendScan(b, plan, (inner, states, slices) => {
      const before = range(0, count).map((at) => states[kept.indexOf(at)]);
      const inputs = [...before, ...slices, ...all.slice(count + reads.length)];
      return [...inner.inline(partOf(forward.attrs.body, kept), inputs), ...pick(before, gradient.read)];
    }).slice(kept.length);
  }

  override expand(b: GraphBuilder, { all, carried, stacked }: GradInputs<ScanGradOp>): Value[] {
    const { forward, gradient } = this;
    const { count } = forward.carry();
    const { reads, writes } = forward.walks();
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
