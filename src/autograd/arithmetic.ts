/** The zero and the sum of gradients, for every kind of value that can have one. */
import type { GraphBuilder } from '../ir/builder.js';
import { fail } from '../ir/errors.js';
import type { Value } from '../ir/graph.js';
import { tensorType, type ValueType } from '../ir/value-type.js';
import { addData, zerosLikeData } from '../ops/core/data-arithmetic.js';
import { shapeOf, zerosOfShape } from '../ops/core/shape-tools.js';
import { isQuantized } from './path.js';

export const gradientType = (value: Value): ValueType =>
  isQuantized(value) ? tensorType('float32', value.maybeShape) : value.type;

/** Adds to a value's type what `type`, which also describes it, knows better. */
export function refineType(value: Value, type: ValueType): Value {
  const own = value.type;
  if (own.kind !== 'tensor' || type.kind !== 'tensor') {
    if (type.kind !== 'unknown' && own.kind !== 'tensor') value.type = type;
  } else if (type.shape && (own.shape ?? type.shape).length === type.shape.length) {
    const shape = type.shape.map((dim, axis) => {
      const ownDim = own.shape?.[axis] ?? null;
      return typeof ownDim === 'number' ? ownDim : (dim ?? ownDim);
    });
    value.type = tensorType(own.dtype, shape);
  }
  return value;
}

export function zeroGradient(b: GraphBuilder, value: Value): Value {
  const type = gradientType(value);
  if (type.kind === 'unknown') fail('NO_GRADIENT', `the type of ${value} is not known.`);
  if (type.kind !== 'tensor') return zerosLikeData(b, value);
  return refineType(zerosOfShape(b, shapeOf(b, value), type.dtype), type);
}

export function addGradients(b: GraphBuilder, first: Value, second: Value): Value {
  return refineType(addData(b, first, second), first.type);
}
