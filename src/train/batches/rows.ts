/** Tensors as lists of rows. */
import { DTYPES, type TypedArray } from '../../ir/dtype.js';
import { sizeOf } from '../../ir/shape.js';
import { Tensor } from '../../ir/tensor.js';
import { fillSlots, slotsOf } from '../../ir/tensor-tools.js';
import { takeAlong } from '../../ops/indexing/gather.js';

/** Below this many elements, a loop copies a row faster than a view and a block copy do. */
const SHORT_ROW = 16;

/** It may write over `spent`, an earlier result for the same `x`. */
export function takeRows(x: Tensor, rows: ArrayLike<number>, spent?: Tensor): Tensor {
  const width = sizeOf(x.dims.slice(1));
  if (x.type === 'string' || DTYPES[x.type].bits < 8 || width < SHORT_ROW) return takeAlong(x, 0, Array.from(rows));
  const from = x.data as Uint8Array;
  const to = (
    spent?.dims[0] === rows.length ? spent.data : new DTYPES[x.type].array(rows.length * width)
  ) as TypedArray;
  for (let i = 0; i < rows.length; i++)
    (to as Uint8Array).set(from.subarray(rows[i] * width, (rows[i] + 1) * width), i * width);
  return new Tensor(x.type, to, x.dims.with(0, rows.length));
}

export function joinRows(parts: readonly Tensor[]): Tensor {
  const rows = parts.reduce((sum, { dims }) => sum + dims[0], 0);
  return fillSlots(parts[0].type, parts[0].dims.with(0, rows), (to) => {
    let next = 0;
    for (const from of parts.map(slotsOf)) for (let i = 0; i < from.length; i++) to[next++] = from[i];
  });
}

/** The row, counted from 0, that an element is in. */
export const rowOf = ({ dims }: Tensor, element: number): number => Math.floor(element / sizeOf(dims.slice(1)));
