/** What `inspect` says of a model's float constants: which are weights, where those are, and why the others are none. */

import { counted, formatCount, listed } from '../data/wording.js';
import type { DType } from '../ir/dtype.js';
import type { Value } from '../ir/graph.js';
import type { Model } from '../ir/model.js';
import { type Dims, formatShape, sizeOf } from '../ir/shape.js';
import { judgeConstants, modulePathsOf, REASONS } from '../toolkit.js';
import { type Terminal, table } from './terminal.js';

interface Entry {
  readonly name: string;
  readonly type: DType;
  readonly dims: Dims;
  readonly size: number;
  /** The modules that read it. */
  readonly paths: readonly string[];
}

export interface Constants {
  readonly parameters: readonly Entry[];
  readonly constants: readonly (Entry & { readonly reason: string })[];
}

const ROWS_SHOWN = 12;

function entryOf(value: Value): Entry {
  const { name, dtype: type, dims } = value;
  return { name, type, dims, size: sizeOf(dims), paths: modulePathsOf(value) };
}

export function constantsOf({ graph }: Model): Constants {
  const others = [...judgeConstants(graph)].filter(([value]) => !value.isParameter);
  const constants = others.map(([value, reason]) => ({
    ...entryOf(value),
    reason: reason ? REASONS[reason] : 'the file does not have it as a weight',
  }));
  return {
    parameters: graph.constants.filter((value) => value.isParameter).map(entryOf),
    // The large ones are those worth a look.
    constants: constants.sort((a, b) => b.size - a.size),
  };
}

const cellsOf = ({ name, type, dims, size }: Entry): string[] => [name, type + formatShape(dims), formatCount(size)];

function printRows(terminal: Terminal, rows: readonly string[][], all: boolean): void {
  const shown = all ? rows : rows.slice(0, ROWS_SHOWN);
  if (shown.length > 0) terminal.print(table(shown, 2, 2));
  if (shown.length < rows.length) terminal.print(`  and ${rows.length - shown.length} more, which --all lists`);
}

export function printConstants(terminal: Terminal, { parameters, constants }: Constants, all: boolean): void {
  const total = (entries: readonly Entry[]) =>
    `${formatCount(entries.reduce((sum, { size }) => sum + size, 0))} in ${counted(entries.length, 'tensor')}`;
  terminal.print(`Parameters: ${total(parameters)}`);
  const weightRows = parameters.map((entry) => [...cellsOf(entry), listed(entry.paths)]);
  printRows(terminal, weightRows, all);
  if (constants.length === 0) return;
  terminal.print(`Float constants that are not trained: ${total(constants)}`);
  const otherRows = constants.map((entry) => [...cellsOf(entry), entry.reason]);
  printRows(terminal, otherRows, all);
}
