/** Undoes what an exporter bakes in when it is given one batch size. The result is a guess, to be checked by running. */

import type { GraphBuilder } from '../ir/builder.js';
import { opName } from '../ir/definition.js';
import { OnnxgradError } from '../ir/errors.js';
import type { Op, Value } from '../ir/graph.js';
import { isOp } from '../ir/match.js';
import { Model } from '../ir/model.js';
import type { Rewrite } from '../ir/rebuild.js';
import { type Dims, normalizeAxis, repeat } from '../ir/shape.js';
import { tensorType } from '../ir/value-type.js';
import { dimOf, joinSizes, knownList, type Size, sizeMath } from '../ops/core/shape-tools.js';
import { startsState } from '../ops/core/weight-flow.js';
import { freedAxis, freeReshape, nameMergedAxis, outerOf } from './free-reshape.js';
import { type AnyModel, rewriteModel } from './rewrite-model.js';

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
  const x = inputs[0] as Value;
  const sizes = knownList(inputs[3]);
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
  const batched = inputs[position] as Value;
  const axis = freedAxis(op.inputs[position], inputs[position]);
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

const REPAIRS = new Map<string, typeof freeReshape>(
  Object.entries({
    Reshape: freeReshape,
    MatMul: freeHeads,
    Add: freeHeads,
    Resize: freeResize,
    Concat: freeConcat,
    Loop: freeLoop,
    LSTM: freeRecurrence,
    GRU: freeRecurrence,
    RNN: freeRecurrence,
  }),
);

function repair(b: GraphBuilder, op: Op, given: Op['inputs'], baked: number): readonly Value[] | undefined {
  const free = REPAIRS.get(opName(op.definition));
  if (!free) return undefined;
  const inputs = free(b, op, given, baked) ?? given;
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

/** The model with each input at a fixed size, or nothing if its shapes do not fit those. */
function pinnedTo(model: AnyModel, dims: ReadonlyMap<string, Dims>): AnyModel | undefined {
  const source: Rewrite['source'] = ({ name, type }, b) =>
    type.kind === 'tensor' && dims.has(name)
      ? b.graph.addInput(name, tensorType(type.dtype, dims.get(name)))
      : undefined;
  try {
    return rewriteModel(model, { source });
  } catch (error) {
    if (error instanceof OnnxgradError && error.code === 'SHAPE_MISMATCH') return undefined;
    throw error;
  }
}

/** Inference does not look into a Loop again, so its first states have to speak for it. */
const startsFromOneRow = (op: Op): boolean =>
  op.inputs.some(
    (input, position) => input?.maybeShape?.length === 2 && input.shape[0] === 1 && startsState(op, position),
  );

const hasOneRow = ({ maybeShape }: Value): boolean => (maybeShape?.length ?? 0) > 1 && maybeShape?.[0] === 1;

/**
 * Whether the inputs declare a free batch, while the nodes are made for one row. Shape inference tells: the shapes fit
 * for one row, and for these `dims` they do not, or some result stays one row.
 */
export function bakesInOneRow(
  model: AnyModel,
  dims: ReadonlyMap<string, Dims>,
  axes: ReadonlyMap<string, number>,
): boolean {
  const graph = pinnedTo(model, dims)?.graph;
  if (graph && !graph.outputs.some(hasOneRow) && !graph.ops.some(startsFromOneRow)) return false;
  const oneRow = Array.from(
    dims,
    ([name, own]) => [name, axes.has(name) ? own.with(axes.get(name) as number, 1) : own] as const,
  );
  return pinnedTo(model, new Map(oneRow)) !== undefined;
}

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
