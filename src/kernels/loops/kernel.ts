/**
 * The one kernel behind all elementwise work, copies and reductions. Its axes are some outer ones, rows and columns.
 * A work item is a tile of rows and columns, and vectors run along the columns.
 */

import { computeType, type DType } from '../../ir/dtype.js';
import { inputReplacer, Scalar } from '../../ir/scalar.js';
import { type Combination, neutralElement } from '../../ops/reduce/reduce.js';
import {
  defineKernel,
  hasVectors,
  indices,
  type KernelBuilder,
  type Pointer,
  reads,
  type Span,
  vectorizes,
  writes,
} from '../language/index.js';
import type { ColumnLayout } from '../views.js';
import { type NestStep, nestKey, passesOf, readsOf } from './nest.js';

export interface LoopShape {
  readonly steps: readonly NestStep[];
  readonly operands: readonly { readonly type: DType; readonly layout: ColumnLayout }[];
  readonly outputs: readonly { readonly type: DType; readonly layout: ColumnLayout }[];
  readonly outerRank: number;
  /** A tile's reductions give a value for each of its rows, or else for each of its columns. */
  readonly reducesRows: boolean;
}

/** 16-bit floats are summed in float32. */
export const converted = (value: Scalar, type: DType): Scalar => (value.type === type ? value : value.cast(type));
export const neutral = (combination: Combination, type: DType): Scalar =>
  Scalar.constant(neutralElement(combination, type), type);

export function combine(combination: Combination, a: Scalar, b: Scalar): Scalar {
  return a.binary(a.type === 'bool' ? (combination === 'max' ? 'or' : 'and') : combination, b);
}

export function lanesOf(lanes: number, { steps, operands, outputs }: LoopShape): number {
  const isWide = vectorizes(steps.map(({ formula }) => formula)) && operands.every(({ type }) => hasVectors(type));
  return isWide && outputs.every(({ layout }) => layout !== 'strided') ? lanes : 1;
}

/** The full-sized values that a later pass reads. They wait in a row of scratch memory. */
export function keptValues({ steps, operands }: LoopShape): number[] {
  const passes = passesOf(steps, operands.length);
  const isKept = (value: number, pass: number) =>
    steps[value - operands.length]?.isReduced === false && passes[value] < pass;
  const kept = steps.flatMap(({ formula, reduction }, position) =>
    readsOf(formula).filter((value) => isKept(value, passes[operands.length + position] - (reduction ? 1 : 0))),
  );
  return [...new Set(kept)];
}

/** The pointers of one row of a tile, at the tile's first column. */
interface Row {
  readonly operands: readonly { readonly data: Pointer; readonly stride: Scalar }[];
  readonly outputs: readonly { readonly data: Pointer; readonly stride: Scalar }[];
  readonly scratch: readonly Pointer[];
  readonly width: Scalar;
}

function emitRow(k: KernelBuilder, shape: LoopShape, row: Row): void {
  const { steps, operands, reducesRows } = shape;
  const first = operands.length;
  const passes = passesOf(steps, first);
  const kept = keptValues(shape);
  const lanes = lanesOf(k.target.lanes, shape);
  let outputCount = 0;
  const numbered = steps.map((step, position) => ({
    ...step,
    value: first + position,
    slot: step.isOutput ? outputCount++ : -1,
  }));
  /** Values that are the same along the row. */
  const fixed = new Map<number, Scalar>();
  operands.forEach(
    ({ layout }, value) => void (layout === 'repeated' && fixed.set(value, row.operands[value].data.load())),
  );
  const fix = ({ value, slot }: (typeof numbered)[number], result: Scalar) => {
    fixed.set(value, k.let(result));
    if (slot >= 0) row.outputs[slot].data.store(0, converted(fixed.get(value) as Scalar, shape.outputs[slot].type));
  };

  // In a row of one column, an operand counts as contiguous although it is the same along the row.
  const fixedValue = (value: number) => fixed.get(value) ?? row.operands[value].data.load();

  for (let pass = 0; pass <= Math.max(...passes); pass++) {
    const now = numbered.filter(({ value, reduction }) => passes[value] === pass + (reduction ? 1 : 0));
    for (const step of now) {
      if (step.isReduced && !step.reduction) fix(step, inputReplacer(fixedValue)(step.formula));
    }
    const sweeping = now.filter(({ isReduced, reduction }) => reduction || !isReduced);
    if (sweeping.length === 0) continue;
    const totals = sweeping.map(({ reduction, formula }) =>
      reduction && !reducesRows ? k.local(neutral(reduction, computeType(formula.type)), lanes) : undefined,
    );
    k.forSpans(0, row.width, lanes, (column, span) => {
      const values = new Map(fixed);
      const load = (value: number): Scalar => {
        if (value >= first) return row.scratch[kept.indexOf(value)].load(column, span);
        const { data, stride } = row.operands[value];
        return operands[value].layout === 'strided'
          ? data.loadStrided(column.mul(stride), stride, span)
          : data.load(column, span);
      };
      // All loads come before any store, so that an output may take the place of an operand.
      for (const { value, formula } of sweeping) {
        const read = (input: number) => values.get(input) ?? (values.set(input, load(input)).get(input) as Scalar);
        values.set(value, inputReplacer(read)(formula));
      }
      sweeping.forEach(({ value, reduction, slot }, position) => {
        const result = values.get(value) as Scalar;
        const total = totals[position];
        if (reduction && total) {
          const term = k.masked(converted(result, total.value.type), span, neutral(reduction, total.value.type));
          total.set(combine(reduction, total.value, term));
        } else if (reduction) {
          const { data } = row.outputs[slot];
          data.store(column, combine(reduction, data.load(column, span), converted(result, data.type)), span);
        } else {
          if (kept.includes(value)) row.scratch[kept.indexOf(value)].store(column, result, wholeVector(span));
          if (slot < 0) return;
          const { data, stride } = row.outputs[slot];
          data.store(shape.outputs[slot].layout === 'strided' ? column.mul(stride) : column, result, span);
        }
      });
    });
    sweeping.forEach((step, position) => {
      const { reduction, slot, formula } = step;
      const total = totals[position];
      if (!reduction || !total) return;
      const result = k.reduce(total.value, (a, b) => combine(reduction, a, b));
      // A partial sum goes on in float32, to be rounded once at the end.
      fix(step, slot >= 0 && shape.outputs[slot].type !== formula.type ? result : converted(result, formula.type));
    });
  }
}

/** Scratch rows have room for a whole vector at their end. */
const wholeVector = ({ lanes }: Span): Span => ({ lanes });

export function loopKernel(shape: LoopShape) {
  const { steps, operands, outputs, outerRank, reducesRows } = shape;
  /** `tile` is the step from tile to tile, along the outer axes, down and across. */
  const moves = { tile: indices(outerRank + 2), row: 'index', column: 'index' } as const;
  const signature = {
    operands: operands.map(({ type }) => ({ data: reads(type), ...moves })),
    outputs: outputs.map(({ type }) => ({ data: writes(type), ...moves })),
    scratch: keptValues(shape).map((value) => writes(steps[value - operands.length].formula.type)),
    scratchPitch: 'index',
    grid: indices(outerRank + 2),
    size: { rows: 'index', columns: 'index' },
    tile: { rows: 'index', columns: 'index' },
  } as const;
  const ports = [...operands, ...outputs].map(({ type, layout }) => `${type} ${layout}`);
  const name = steps.some(({ reduction }) => reduction)
    ? 'reduce'
    : steps[0].formula.kind === 'input'
      ? 'copy'
      : 'elementwise';
  return defineKernel(name, `${outerRank} ${reducesRows} ${ports} ${nestKey(steps)}`, signature, (k, given) => {
    const scratch = given.scratch.map((data) => k.let(data.at(k.thread.mul(given.scratchPitch))));
    k.for(k.begin, k.end, (item) => {
      const position = k.unravel(item, given.grid);
      const extent = (along: 'rows' | 'columns', index: Scalar) =>
        k.let(given.size[along].sub(index.mul(given.tile[along])).min(given.tile[along]));
      const height = extent('rows', position[outerRank]);
      const width = extent('columns', position[outerRank + 1]);
      const open = (port: (typeof given.operands)[number]) => ({
        ...port,
        data: k.let(port.data.at(k.offset(position, port.tile))),
      });
      const inputs = given.operands.map(open);
      const results = given.outputs.map(open);
      steps
        .filter(({ isOutput }) => isOutput)
        .forEach(({ reduction }, slot) => {
          if (!reduction || !reducesRows) return;
          const { data } = results[slot];
          k.forSpans(0, width, lanesOf(k.target.lanes, shape), (column, span) =>
            data.store(column, neutral(reduction, data.type), span),
          );
        });
      k.for(0, height, (index) => {
        const inRow = ({ data, row, column }: (typeof inputs)[number]) => ({
          data: k.let(data.at(index.mul(row))),
          stride: column,
        });
        emitRow(k, shape, { operands: inputs.map(inRow), outputs: results.map(inRow), scratch, width });
      });
    });
  });
}
