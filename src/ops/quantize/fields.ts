/** What the ops on weights that are packed several to a byte share. */
import { attribute, REQUIRED } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { fail, quote } from '../../ir/errors.js';
import type { Value } from '../../ir/graph.js';
import { range } from '../../ir/shape.js';
import { castTo, dimOf, joinSizes, reshapeTo, type Size, shapeOf, sizeMath } from '../core/shape-tools.js';

/** Replaces each byte by the floats that `decode` gives for it, so that the last axis grows. */
export function unpacked(b: GraphBuilder, bytes: Value, decode: (byte: number) => number[]): Value {
  const rows = range(0, 256).map(decode);
  const values = b.gather(b.constant(rows, 'float32'), castTo(b, bytes, 'int32'));
  return reshapeTo(b, values, [shapeOf(b, bytes, 0, -1), sizeMath(b, 'mul', dimOf(b, bytes, -1), rows[0].length)]);
}

/** The fields of a byte, lowest first. */
export function fieldsOf(bits: number): (byte: number) => number[] {
  if (![2, 4, 8].includes(bits)) fail('INVALID_ATTRIBUTE', `the attribute "bits" must be 2, 4 or 8, not ${bits}.`);
  return (byte) => range(0, 8 / bits).map((field) => (byte >> (field * bits)) % 2 ** bits);
}

export const firstColumns = (b: GraphBuilder, x: Value, count: Size): Value =>
  b.slice(x, [0], joinSizes(b, [count]), [-1]);

export const WEIGHT_LAYOUT = {
  K: attribute.int(REQUIRED),
  N: attribute.int(REQUIRED),
  block_size: attribute.int(REQUIRED),
};

export function checkPositive(sizes: Readonly<Record<string, number>>): void {
  for (const [name, size] of Object.entries(sizes)) {
    if (size <= 0) fail('INVALID_ATTRIBUTE', `the attribute ${quote(name)} must be positive, not ${size}.`);
  }
}
