/** Sums and zeros for gradients of any kind. That of a sequence is a sequence, and that of an optional an optional. */
import type { GraphBuilder } from '../../ir/builder.js';
import { isFloat } from '../../ir/dtype.js';
import type { Value } from '../../ir/graph.js';
import type { ValueType } from '../../ir/value-type.js';
import { zerosLike } from './shape-tools.js';

export const holdsFloats = (type: ValueType): boolean =>
  type.kind === 'tensor' ? isFloat(type.dtype) : 'element' in type && holdsFloats(type.element);

/** Applies `each` to the tensors that lie at one place in some values of one structure. */
function mapData(b: GraphBuilder, values: readonly Value[], each: (b: GraphBuilder, tensors: Value[]) => Value): Value {
  const [{ type }] = values;
  if (type.kind === 'sequence') return b.sequenceMap(values, (inner, items) => [each(inner, [...items])])[0];
  if (type.kind !== 'optional') return each(b, [...values]);
  const whenFull = (inner: GraphBuilder) => {
    const elements = values.map((value) => inner.optionalGetElement(value));
    return inner.optional(mapData(inner, elements, each));
  };
  return b.if(b.optionalHasElement(values[0]), whenFull, (inner) => inner.optional({ type: type.element }));
}

export const zerosLikeData = (b: GraphBuilder, x: Value): Value =>
  mapData(b, [x], (inner, [item]) => zerosLike(inner, item));

export const addData = (b: GraphBuilder, x: Value, y: Value): Value =>
  mapData(b, [x, y], (inner, [first, second]) => inner.add(first, second));
