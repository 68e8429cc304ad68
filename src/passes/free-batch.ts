/** Undoes what an exporter bakes in when it is given one batch size. The result is a guess, to be checked by running. */
import type { GraphBuilder } from '../ir/builder.js';
import type { Op, Value } from '../ir/graph.js';
import { Model } from '../ir/model.js';
import type { Rewrite } from '../ir/rebuild.js';
import { normalizeAxis, repeat } from '../ir/shape.js';
import { tensorType } from '../ir/value-type.js';
import { dimOf, joinSizes, knownList, type Size, sizeMath } from '../ops/core/shape-tools.js';
import { startsState } from '../ops/core/weight-flow.js';
import { freedAxis, freeReshape, nameMergedAxis, outerOf } from './free-reshape.js';
import { type AnyModel, isOp, rewriteModel } from './rewrite-model.js';

/** Repeats an operand that has an entry for each head of the baked batch, such as a mask or a learned query. */
function freeHeads(b: GraphBuilder, op: Op, inputs: Op['inputs'], baked: number): Op['inputs'] | undefined {
  const position = inputs.findIndex((input, at) => freedAxis(op.inputs[at], input) === 0);
  const batched = inputs[position];
  const size = op.inputs[position]?.shape[0] as number;
  if (!batched || batched.rank < 3 || size === baked || outerOf(batched.shape[0]) > 1) return undefined;
  const heads = size / baked;
  return inputs.map((input) => {
    if (input?.maybeShape?.length !== batched.rank || input.shape[0] !== size) return input;
    const rows = sizeMath(b, 'div', dimOf(b, batched, 0), heads);
    const tiled = b.tile(b.slice(input, [0], [heads], [0]), joinSizes(b, [rows, ...repeat(1, input.rank - 1)]));
    tiled.type = tensorType(input.dtype, input.shape.with(0, batched.shape[0]));
    return tiled;
  });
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

/** A recurrent layer that is written as a Loop has its first states among the carried values. */
function freeLoop(b: GraphBuilder, op: Op, inputs: Op['inputs'], baked: number): Op['inputs'] | undefined {
  const batched = inputs.find((input) => input?.maybeShape?.includes('batch'));
  if (!batched) return undefined;
  const rows = dimOf(b, batched, batched.shape.indexOf('batch'));
  const isState = ({ maybeShape }: Value, position: number) =>
    startsState(op, position) && maybeShape?.length === 2 && maybeShape[0] === baked;
  return inputs.map((input, position) => (input && isState(input, position) ? repeated(b, input, 0, rows) : input));
}

const REPAIRS: Readonly<Record<string, typeof freeReshape>> = {
  Reshape: freeReshape,
  MatMul: freeHeads,
  Add: freeHeads,
  Resize: freeResize,
  Concat: freeConcat,
  Loop: freeLoop,
  LSTM: freeRecurrence,
  GRU: freeRecurrence,
  RNN: freeRecurrence,
};

function repair(b: GraphBuilder, op: Op, given: Op['inputs'], baked: number): readonly Value[] | undefined {
  if (!isOp(op, ...Object.keys(REPAIRS))) return undefined;
  const inputs = REPAIRS[op.definition.type](b, op, given, baked) ?? given;
  const results = b.copy(op, inputs);
  if (isOp(op, 'Reshape')) nameMergedAxis(op, given[0] as Value, results[0], baked);
  return results;
}

const withBatchSize =
  (axes: ReadonlyMap<string, number>, size: number | string): Rewrite['source'] =>
  (value, b) => {
    const axis = axes.get(value.name);
    if (axis === undefined) return undefined;
    return b.graph.addInput(value.name, tensorType(value.dtype, value.shape.with(axis, size)));
  };

/** `axes` has the batch axis of each input that has one, and `baked` is the size that the model works for. */
export function freeBatch(model: AnyModel, axes: ReadonlyMap<string, number>, baked: number): Model {
  // An input may declare a free size although the nodes have one baked in. Pinning it shows where that size goes.
  const pinned = rewriteModel(model, { source: withBatchSize(axes, baked) });
  const { graph, details } = rewriteModel(pinned, {
    source: withBatchSize(axes, 'batch'),
    op: (op, inputs, b) => repair(b, op, inputs, baked),
  });
  const outputs = details.outputs.map(({ name }) => ({ name }));
  return new Model(graph, { ...details, outputs });
}
