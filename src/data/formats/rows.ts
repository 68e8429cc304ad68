/** What the readers of tables give. */
import type { Row } from './csv-layout.js';
import type { DecimalMark } from './numerals.js';

/** Cells of CSV are strings. Other formats also have numbers, booleans, `null`, lists and objects. */
export type Cell = unknown;

/** A table that is read piece by piece, as often as needed. */
export interface RowSource {
  /** A column without a name is called by its number, from 1. */
  readonly columns: readonly string[];
  /** What a message calls a row. */
  readonly unit: 'row' | 'line';
  /** Whether cells are text whatever they mean, as in CSV. */
  readonly isText: boolean;
  /** The number of the first row, if titles above it were left out. */
  readonly start?: number;
  /** For numbers that these columns hold as text. */
  decimalMark(columns: readonly number[]): DecimalMark;
  pieces(): AsyncIterable<readonly Row<Cell>[]>;
}

/** No row is this long, so the reader is in a quotation that never ends, or in a file of another kind. */
export const LONGEST_ROW = 2 ** 24;
