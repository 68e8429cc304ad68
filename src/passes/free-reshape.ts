/** Follows a batch that was baked in through Reshapes, which may merge it with other axes and split it off again. */
import type { GraphBuilder } from '../ir/builder.js';
import type { Op, Value } from '../ir/graph.js';
import { type Dim, type Dims, isStatic, range, type Shape, sameShape, sizeOf } from '../ir/shape.js';
import { tensorType } from '../ir/value-type.js';
import { dimOf, joinSizes, knownList, type Size, sizeMath } from '../ops/core/shape-tools.js';

/** The axis whose size was fixed in `before`, and is no longer in `after`. It is -1 if there is none. */
export const freedAxis = (before: Value | undefined, after: Value | undefined): number =>
  after?.maybeShape?.findIndex(
    (dim, axis) => typeof dim !== 'number' && typeof before?.maybeShape?.[axis] === 'number',
  ) ?? -1;

/**
 * An axis that the batch is merged into, such as `positions * batch` or `batch * heads`, gets a name that says how many
 * entries come before the batch. Shape inference then carries that to the Reshape that takes the axis apart.
 */
const mergedName = (outer: number, inner: number): string => `${outer}*batch*${inner}`;
export const outerOf = (dim: Dim): number => Number(/^(\d+)\*batch\*/.exec(String(dim))?.[1] ?? 1);

/** With the elements in a row, how many times the batch is gone through. */
function countBeforeBatch(original: Value, freed: Value, axis: number): number | undefined {
  const leading = original.shape.slice(0, axis);
  return isStatic(leading) ? sizeOf(leading) * outerOf(freed.shape[axis]) : undefined;
}

/** Only its name tells a batch that was merged with one position before it from a batch alone. */
const AFTER_ONE_POSITION = '1*batch';

/** How many axes of 1 come directly before an axis. */
function countOnesBefore(shape: Shape, axis: number): number {
  const ones = axis - 1 - shape.slice(0, axis).findLastIndex((dim) => dim !== 1);
  return shape[axis] === AFTER_ONE_POSITION ? ones + 1 : ones;
}

/** The entry of a Reshape's target that the batch goes into: the one with as many elements before it. */
function entryFor(to: Dims, before: number, onesBefore: number, baked: number): number {
  const next = to.findIndex((_, entry) => sizeOf(to.slice(0, entry + 1)) > before);
  const end = next < 0 ? to.length : next;
  if (baked > 1 || sizeOf(to.slice(0, end)) !== before) return next;
  // A batch of 1 lies between two entries. It is an entry of 1 there, after those that came before it in the input.
  const ones = range(0, end).filter((entry) => to[entry] === 1 && sizeOf(to.slice(0, entry)) === before);
  if (ones.length > onesBefore) return ones[onesBefore];
  // Or else it is merged: into the heads after it, but never into the features, which are last.
  return end > 0 && end >= to.length - 1 ? end - 1 : next;
}

/** tf2onnx writes a Transpose that only moves an axis of 1 as a Reshape. Gives where that axis goes. */
function movedAxis(from: Shape, axis: number, to: Dims): number {
  const others = from.toSpliced(axis, 1);
  if (from[axis] !== 1 || to[axis] === 1) return -1;
  return to.findIndex((dim, entry) => dim === 1 && sameShape(to.toSpliced(entry, 1), others));
}

export function freeReshape(
  b: GraphBuilder,
  op: Op,
  [x, shape]: Op['inputs'],
  baked: number,
): Op['inputs'] | undefined {
  const original = op.inputs[0] as Value;
  const target = knownList(shape);
  const axis = freedAxis(original, x);
  if (!x || !target || axis < 0) return undefined;
  const to = op.outputs[0].maybeShape;
  const before = countBeforeBatch(original, x, axis);
  let entry = axis === 0 ? 0 : -1;
  if (isStatic(to) && before !== undefined) {
    const moved = movedAxis(original.shape, axis, to);
    if (moved >= 0) {
      const perm = range(0, x.rank).toSpliced(axis, 1).toSpliced(moved, 0, axis);
      return [b.transpose(x, { perm }), joinSizes(b, to.with(moved, -1))];
    }
    entry = entryFor(to, before, countOnesBefore(x.shape, axis), baked);
  }
  // 0 and -1 follow the input already.
  if (!(target[entry] > 0)) return undefined;
  const size = original.shape[axis] as number;
  const scaled = () =>
    target[entry] === size
      ? dimOf(b, x, axis)
      : sizeMath(b, 'div', sizeMath(b, 'mul', dimOf(b, x, axis), target[entry]), size);
  return [x, joinSizes(b, (target as Size[]).with(entry, target.includes(-1) ? scaled() : -1))];
}

/** Gives the axis of a Reshape's result that has the batch in it its name. */
export function nameMergedAxis(op: Op, x: Value, result: Value, baked: number): void {
  const original = op.inputs[0] as Value;
  const to = op.outputs[0].maybeShape;
  const axis = freedAxis(original, x);
  const entry = freedAxis(op.outputs[0], result);
  if (axis < 0 || !isStatic(to) || entry < 0) return;
  if (result.shape.filter((dim) => typeof dim !== 'number').length > 1) return;
  const outer = (countBeforeBatch(original, x, axis) ?? Number.NaN) / sizeOf(to.slice(0, entry));
  const inner = to[entry] / outer / baked;
  if (!Number.isInteger(outer) || !Number.isInteger(inner)) return;
  let name = mergedName(outer, inner);
  if (to[entry] === baked) {
    const hasLostAxis = result.rank < x.rank && countOnesBefore(x.shape, axis) > countOnesBefore(to, entry);
    name = hasLostAxis ? AFTER_ONE_POSITION : 'batch';
  }
  result.type = tensorType(result.dtype, result.shape.with(entry, name));
}
