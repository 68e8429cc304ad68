/** Tensors that remember where they came from, so that a message can point at a row. */
import { quote } from '../../ir/errors.js';
import type { Tensor } from '../../ir/tensor.js';
import { rowOf } from '../../toolkit.js';

export interface NamedArray {
  /** Its name in its file, or else the file's own. */
  readonly name: string;
  /** What a message calls it. */
  readonly source: string;
  readonly tensor: Tensor;
  /** For a part of a table: the spreadsheet's number of each row, and what a message calls each column. */
  readonly rows?: ArrayLike<number>;
  readonly columns?: readonly string[];
}

export function placeOf({ source, tensor, rows, columns }: NamedArray, element: number): string {
  const row = rowOf(tensor, element);
  if (rows && columns) return `${source}: row ${rows[row]}, column ${columns[element % columns.length]}`;
  return `${source}: row ${row} (counted from 0)`;
}

export const sourceOf = (path: string, key: string): string => (key ? `${quote(key)} in ${quote(path)}` : quote(path));
