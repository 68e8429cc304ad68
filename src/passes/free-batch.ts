/** Undoes what an exporter bakes in when it is given one batch size. The result is a guess, to be checked by running. */
import type { GraphBuilder } from '../ir/builder.js';
import type { Op, Value } from '../ir/graph.js';
import { Model } from '../ir/model.js';
import { isStatic, normalizeAxis, sizeOf } from '../ir/shape.js';
import { tensorType } from '../ir/value-type.js';
import { dimOf, joinSizes, knownList, type Size, sizeMath } from '../ops/core/shape-tools.js';
import { type AnyModel, isOp, rewriteModel } from './rewrite-model.js';

/** The axis whose size was fixed in `before`, and is no longer in `after`. It is -1 if there is none. */
const freedAxis = (before: Value | undefined, after: Value | undefined): number =>
  after?.maybeShape?.findIndex(
    (dim, axis) => typeof dim !== 'number' && typeof before?.maybeShape?.[axis] === 'number',
  ) ?? -1;

/** The entry of a Reshape's target that an axis of its input goes into: the one with as many elements before it. */
function entryFor(op: Op, axis: number): number {
  const [from, to] = [(op.inputs[0] as Value).shape, op.outputs[0].maybeShape];
  const before = from.slice(0, axis);
  if (!isStatic(before) || !isStatic(to)) return axis === 0 ? 0 : -1;
  const holds = (dim: number, entry: number) => {
    const through = sizeOf(to.slice(0, entry + 1));
    return through > sizeOf(before) || (through === sizeOf(before) && dim === 1 && from[axis] === 1);
  };
  return to.findIndex(holds);
}

function freeReshape(b: GraphBuilder, op: Op, [x, shape]: Op['inputs']): Op['inputs'] | undefined {
  const [target, axis] = [knownList(shape), freedAxis(op.inputs[0], x)];
  if (!x || !target || axis < 0) return undefined;
  const entry = entryFor(op, axis);
  // 0 and -1 follow the input already.
  if (!(target[entry] > 0)) return undefined;
  const baked = (op.inputs[0] as Value).shape[axis] as number;
  const scaled = () =>
    target[entry] === baked
      ? dimOf(b, x, axis)
      : sizeMath(b, 'div', sizeMath(b, 'mul', dimOf(b, x, axis), target[entry]), baked);
  return [x, joinSizes(b, (target as Size[]).with(entry, target.includes(-1) ? scaled() : -1))];
}

function freeResize(b: GraphBuilder, op: Op, inputs: Op['inputs']): Op['inputs'] | undefined {
  const [x, sizes] = [inputs[0] as Value, knownList(inputs[3])];
  if (freedAxis(op.inputs[0], x) !== 0 || sizes?.length !== x.rank) return undefined;
  return inputs.with(3, joinSizes(b, [dimOf(b, x, 0), ...sizes.slice(1)]));
}

/** Repeats a value that has no batch of its own, such as a class token or a first state, for each row. */
function repeated(b: GraphBuilder, value: Value | undefined, axis: number, rows: Size): Value | undefined {
  const baked = value?.maybeShape?.[axis];
  if (!value || typeof baked !== 'number') return value;
  const row = baked === 1 ? value : b.slice(value, [0], [1], [axis]);
  const sizes = value.shape.map((_, other) => (other === axis ? rows : 1));
  return b.expand(row, joinSizes(b, sizes));
}

function freeConcat(b: GraphBuilder, op: Op, inputs: Op['inputs']): Op['inputs'] | undefined {
  const position = inputs.findIndex((input, at) => freedAxis(op.inputs[at], input) >= 0);
  if (position < 0) return undefined;
  const [batched, axis] = [inputs[position] as Value, freedAxis(op.inputs[position], inputs[position])];
  if (axis === normalizeAxis((op.attrs as { axis: number }).axis, batched.rank)) return undefined;
  return inputs.map((input) => repeated(b, input, axis, dimOf(b, batched, axis)));
}

/** Where LSTM, GRU and RNN take their first states. */
const FIRST_STATES = [5, 6];

function freeRecurrence(b: GraphBuilder, op: Op, inputs: Op['inputs']): Op['inputs'] | undefined {
  const axis = (op.attrs as { layout?: number | boolean }).layout ? 0 : 1;
  if (freedAxis(op.inputs[0], inputs[0]) !== axis) return undefined;
  const rows = dimOf(b, inputs[0] as Value, axis);
  return inputs.map((input, position) => (FIRST_STATES.includes(position) ? repeated(b, input, axis, rows) : input));
}

const REPAIRS: Readonly<Record<string, typeof freeReshape>> = {
  Reshape: freeReshape,
  Resize: freeResize,
  Concat: freeConcat,
  LSTM: freeRecurrence,
  GRU: freeRecurrence,
  RNN: freeRecurrence,
};

function withBatchSize(model: AnyModel, axes: ReadonlyMap<string, number>, size: number | string): Model {
  return rewriteModel(model as Model, {
    source(value, b) {
      const axis = axes.get(value.name);
      if (axis === undefined) return undefined;
      return b.graph.addInput(value.name, tensorType(value.dtype, value.shape.with(axis, size)));
    },
    op(op, inputs, b) {
      const isRepairable = typeof size === 'string' && isOp(op, ...Object.keys(REPAIRS));
      const repaired = isRepairable && REPAIRS[op.definition.type](b, op, inputs);
      return repaired ? b.copy(op, repaired) : undefined;
    },
  });
}

/** `axes` has the batch axis of each input that has one, and `baked` is the size that the model works for. */
export function freeBatch(model: AnyModel, axes: ReadonlyMap<string, number>, baked: number): Model {
  // An input may declare a free size although the nodes have one baked in. Pinning it shows where that size goes.
  const { graph, details } = withBatchSize(withBatchSize(model, axes, baked), axes, 'batch');
  const outputs = details.outputs.map(({ name }) => ({ name }));
  return new Model(graph, { ...details, outputs });
}
