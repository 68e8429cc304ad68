/** Finds the two sides that a made loss compares, each given by its name or as a value. */
import type { GraphBuilder } from '../../ir/builder.js';
import type { DType } from '../../ir/dtype.js';
import { blaming, fail } from '../../ir/errors.js';
import { Value } from '../../ir/graph.js';
import { isOp } from '../../ir/match.js';
import { formatShape, normalizeAxis, range, type Shape, unifyShapes } from '../../ir/shape.js';
import { tensorType } from '../../ir/value-type.js';
import { castTo, reshapeTo, shapeOf } from '../../ops/core/shape-tools.js';
import { type ClassComparison, scopeOf, type Target, type Values } from './measure.js';

export const valueFor = (values: Values, given: string | Value): Value =>
  given instanceof Value ? given : values[given];

/** A column and a plain list serve alike, as they do in a batch. */
function checkFits(target: Value, wanted: Shape): void {
  const rank = Math.max(target.maybeShape?.length ?? 0, wanted.length);
  const padded = (shape: Shape) => range(0, rank).map((axis) => (axis < shape.length ? shape[axis] : 1));
  blaming(
    () => `The target ${target} must have the shape ${formatShape(wanted)}`,
    () => target.maybeShape && unifyShapes(padded(target.shape), padded(wanted)),
  );
}

export function outputOf(values: Values, comparison: ClassComparison): Value {
  const scope = scopeOf(values);
  scope.comparison ??= comparison;
  return valueFor(values, comparison.output ?? scope.firstOutput);
}

/** A target that is named is an input of the model, one that another loss has declared, or else a new one. */
function targetOf(
  b: GraphBuilder,
  values: Values,
  name: string | Value,
  type: DType,
  shape: Shape,
  target: Target = {},
): Value {
  if (name instanceof Value) {
    checkFits(name, shape);
    return castTo(b, name, type);
  }
  const existing = b.graph.inputs.find((input) => input.name === name);
  if (existing) return castTo(b, existing, type);
  // Classifiers often have a value named "label" themselves, which is their guess and not the answer.
  b.reserveNames([name]);
  for (const value of b.graph.values()) if (value.name === name) value.name = b.freshName(name);
  scopeOf(values).targets.set(name, target);
  return b.graph.addInput(name, tensorType(type, shape));
}

/** The reshape refuses a target of another size, which arithmetic would broadcast. */
export const targetLike = (b: GraphBuilder, values: Values, name: string | Value, output: Value): Value =>
  reshapeTo(b, targetOf(b, values, name, output.dtype, output.shape), [shapeOf(b, output)]);

export function classAxis(output: Value, axis: number | undefined): number {
  const softmax = isOp(output.producer, 'Softmax', 'LogSoftmax')
    ? (output.producer?.attrs as { axis: number })
    : undefined;
  const found = normalizeAxis(axis ?? softmax?.axis ?? -1, output.rank);
  if (output.shape[found] === 1) {
    fail('SHAPE_MISMATCH', `${output} has one class on axis ${found}. Give "axis", or use binaryCrossEntropy.`);
  }
  return found;
}

/** As [positions, classes], the layout in which a softmax is fastest. */
export function asRows(b: GraphBuilder, x: Value, axis: number): Value {
  const last = axis === x.rank - 1 ? x : b.transpose(x, { perm: [...range(0, x.rank).toSpliced(axis, 1), axis] });
  return x.rank === 2 ? last : b.flatten(last, { axis: x.rank - 1 });
}

/** One label for each row of `asRows`. */
export function labelsFor(
  b: GraphBuilder,
  values: Values,
  output: Value,
  axis: number,
  options: ClassComparison,
): Value {
  const { target = 'label', ignoreIndex } = options;
  const size = output.shape[axis];
  const labels = { classes: typeof size === 'number' ? size : undefined, ignoreIndex };
  const given = targetOf(b, values, target, 'int64', output.shape.toSpliced(axis, 1), { labels });
  return given.rank === 1 ? given : b.reshape(given, [-1]);
}
