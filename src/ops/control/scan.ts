import { attribute, REQUIRED } from '../../ir/attributes.js';
import type { GraphBuilder, PlanBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { fail } from '../../ir/errors.js';
import { type EvaluateContext, Graph, graphAttribute, Op, type Value } from '../../ir/graph.js';
import { type Dim, normalizeAxis, range, repeat, unifyDims, unifyShapes } from '../../ir/shape.js';
import type { Data, Tensor } from '../../ir/tensor.js';
import { zeros } from '../../ir/tensor-tools.js';
import { tensorType, typeOfData, type ValueType } from '../../ir/value-type.js';
import type { GradContext, GradOp } from '../core/grad-op.js';
import { castTo, dimOf, int64s, joinSizes, shapeOf, sizeMath, zerosOfShape } from '../core/shape-tools.js';
import type { FileNode } from '../core/upgrade.js';
import { takeAlong } from '../indexing/gather.js';
import { stackTensors } from '../shape/concat.js';
import { BodyGradient } from './body-gradient.js';
import { type AppendScan, ScanGradOp, type Walk } from './scan-gradient.js';
import { type Carry, dimsOfNoTrips, expectInputs, type Facts, retyped, standInsFor } from './subgraph.js';

type ScanInputs<T> = { readonly values: readonly T[]; readonly all: readonly T[] };

function withFirstAxisAt(b: GraphBuilder, x: Value, axis: number): Value {
  return b.transpose(x, { perm: range(1, x.rank).toSpliced(normalizeAxis(axis, x.rank), 0, 0) });
}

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

  private carry(): Carry {
    const { body, numScanInputs } = this.attrs;
    return { count: body.inputs.length - body.captureCount - numScanInputs, firstInput: 0, firstOutput: 0 };
  }

  private walks(): { reads: Walk[]; writes: Walk[] } {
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

  override specialize(b: PlanBuilder, { all }: ScanInputs<Value>): Value[] | undefined {
    const { count } = this.carry();
    const { reads, writes } = this.walks();
    const scanned = all.slice(count, count + reads.length);
    const axes = reads.map(({ axis }, at) => normalizeAxis(axis, scanned[at].rank));
    const [trips, ...others] = scanned.map(({ shape }, at) => shape[axes[at]]);
    if (!others.every((length) => b.assumeEqual(trips, length)))
      fail('SHAPE_MISMATCH', 'its scan inputs differ in length.');
    const limit = b.reshape(b.sizesOf([trips]), []);
    const results = b.repeat({
      carried: [b.greater(limit, 0), int64s(b, 0), ...all.slice(0, count)],
      captures: [limit, b.sub(limit, 1), ...all.slice(count)],
      limit: trips,
      isCounted: true,
      reversed: writes.map(({ reverse }) => reverse),
      trip: (inner, [, counter, ...states], [end, last, ...outer]) => {
        const slices = reads.map(({ reverse }, at) =>
          inner.gather(outer[at], reverse ? inner.sub(last, counter) : counter, { axis: axes[at] }),
        );
        const next = inner.add(counter, 1);
        const outputs = inner.inline(this.attrs.body, [...states, ...slices, ...outer.slice(reads.length)]);
        return [inner.less(next, end), next, ...outputs];
      },
    });
    return results?.slice(2).map((y, at) => (at < count ? y : withFirstAxisAt(b, y, writes[at - count].axis)));
  }

  override evaluate({ all }: ScanInputs<Data>, context: EvaluateContext): Data[] {
    const { reads, writes } = this.walks();
    const { count } = this.carry();
    const scanned = all.slice(count, count + reads.length) as Tensor[];
    const trips = scanned[0].dims.at(reads[0].axis) as number;
    let states = all.slice(0, count);
    const parts = writes.map((): Tensor[] => []);
    for (let trip = 0; trip < trips; trip++) {
      const slices = scanned.map((x, at) => {
        const axis = normalizeAxis(reads[at].axis, x.dims.length);
        return takeAlong(x, axis, [reads[at].reverse ? trips - 1 - trip : trip], x.dims.toSpliced(axis, 1));
      });
      const results = context.runGraph(this.attrs.body, [...states, ...slices, ...all.slice(count + reads.length)]);
      states.forEach((state, at) => void stateType(typeOfData(state), typeOfData(results[at])));
      states = results.slice(0, count);
      parts.forEach((list, at) => void list.push(results[count + at] as Tensor));
    }
    const stacked = writes.map(({ axis, reverse }, at) => {
      if (trips > 0) return stackTensors(reverse ? parts[at].reverse() : parts[at], axis);
      const part = this.typed(standInsFor(this, all)).body.outputs[count + at];
      return zeros(part.dtype, dimsOfNoTrips(part, axis));
    });
    return [...states, ...stacked];
  }

  override getGradOps(context: GradContext): GradOp[] {
    const { body } = this.attrs;
    const carry = this.carry();
    const gradient = new BodyGradient(context, this, body, carry);
    return [new ScanGradOp(this, { body, carry, gradient, appendScan, ...this.walks() })];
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

export const appendScan: AppendScan = (b, { states, inputs, reads, writes, name = '' }, trip) => {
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
};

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
